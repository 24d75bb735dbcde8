//! CPU time and peak memory of the processes under load, from Linux's /proc.

use std::{collections::HashMap, fs};

use anyhow::{Context, Result, ensure};

use crate::{
    load::Outcome,
    report::{Cost, Sample},
};

/// The ids of the processes to charge.
#[derive(Default)]
pub struct Meter {
    pub servers: Vec<u32>,
    pub redis: Vec<u32>,
    pub mysql: Vec<u32>,
}

impl Meter {
    /// Runs `load`, and gives the rate and the cost of the answers that have the `wanted` status.
    pub fn rate(&self, wanted: &[u16], load: impl FnOnce() -> Result<Outcome>) -> Result<(Sample, Outcome)> {
        let groups = [&self.servers, &self.redis, &self.mysql];
        let before = groups.map(|pids| thread_times(pids));
        let outcome = load()?;
        let count = outcome.count(wanted);
        ensure!(count > 0, "no answer was {wanted:?}: {:?}", outcome.examples);
        let cpu_us = std::array::from_fn(|group| {
            let times = thread_times(groups[group]);
            let spent = times.iter().map(|(thread, ns)| ns.saturating_sub(*before[group].get(thread).unwrap_or(&0)));
            spent.sum::<u64>() as f64 / 1e3 / count as f64
        });
        let others = outcome.answers.iter().map(|answer| answer.status).filter(|status| !wanted.contains(status));
        let cost = Cost {
            cpu_us,
            p99_ms: outcome.latency(0.99).as_secs_f64() * 1e3,
            peak_mb: self.peak_mb()?,
            others: others.collect(),
        };
        Ok((Sample { value: count as f64 / outcome.elapsed().as_secs_f64(), unit: "/s", cost: Some(cost) }, outcome))
    }

    /// The most that any one server has had resident.
    pub fn peak_mb(&self) -> Result<f64> {
        self.servers.iter().try_fold(0.0, |most: f64, pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the server has exited")?;
            Ok(most.max(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6))
        })
    }

    /// Lowers each server's peak to what it has resident now.
    pub fn reset_peak(&self) -> Result<()> {
        self.servers.iter().try_for_each(|pid| Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?))
    }
}

/// Nanoseconds on a CPU, by thread. A process's own total counts in 10 ms ticks, too coarse for a short round.
fn thread_times(pids: &[u32]) -> HashMap<std::path::PathBuf, u64> {
    let threads = pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task"))).flatten().flatten();
    let time = |path: std::path::PathBuf| {
        let ns = fs::read_to_string(path.join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
        Some((path, ns))
    };
    threads.filter_map(|thread| time(thread.path())).collect()
}
