//! One round of purchases against a new fleet. Most scenarios are rows that each change one field of a `Rush`.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use doorbuster::sandbox::{Process, Scratch, Signal};
use serde_json::json;

use crate::{
    admin::Admin,
    bench::{Bench, beside, wait},
    crowd::{Crowd, ITEM, Requests, SALE},
    delay::Delay,
    fleet::Fleet,
    load::{Outcome, WARM_UP},
    report::Sample,
};

pub const PLENTY: usize = 100_000_000;
/// Few enough to be sold during the warm-up.
pub const SCARCE: usize = 500;

/// Something that goes on during the round: a pause, and the call to make after each.
pub type Chore = (Duration, fn(&Admin) -> Result<()>);

pub const RESTOCKS: Chore = (Duration::from_millis(2), |admin| admin.restock(SALE, ITEM, 1));

#[derive(Clone, Copy)]
pub struct Rush<'a> {
    pub crowd: Crowd,
    pub stock: usize,
    /// The statuses that count.
    pub wanted: &'a [u16],
    /// With `api`, nothing writes to MySQL until the round is over.
    pub role: &'a str,
    pub replicas: usize,
    pub connections: usize,
    pub connection_per_request: bool,
    pub cluster: bool,
    /// Added to each round trip between a replica and a store.
    pub delay: Option<Duration>,
    pub settings: &'a [(&'a str, &'a str)],
    /// Address ranges and buyers on the blocklist, none of them the crowd's.
    pub blocked: usize,
    pub chore: Option<Chore>,
}

impl Rush<'_> {
    pub const DURABLE: Self = Self {
        crowd: Crowd::DURABLE,
        stock: PLENTY,
        wanted: &[201],
        role: "all",
        replicas: 1,
        connections: 1024,
        connection_per_request: false,
        cluster: false,
        delay: None,
        settings: &[],
        blocked: 0,
        chore: None,
    };
    pub const ACCEPTED: Self =
        Self { crowd: Crowd::ACCEPTED, wanted: &[202], role: "api", connections: 256, ..Self::DURABLE };
    pub const SOLD_OUT: Self = Self { stock: SCARCE, wanted: &[409], connections: 256, ..Self::DURABLE };

    /// For the warm-up, and a round at this rate.
    pub fn requests(&self, bench: &Bench, per_s: usize) -> Requests {
        self.crowd.purchases(0..self.warm_up() + bench.supply(per_s))
    }

    fn warm_up(&self) -> usize {
        WARM_UP.max(self.connections)
    }

    pub fn round(&self, bench: &Bench, requests: &Requests) -> Result<Sample> {
        self.watched(bench, requests, |_, load| load()).map(|(sample, _)| sample)
    }

    /// `watch` calls the timed load, and may read the fleet before and after.
    pub fn watched(
        &self,
        bench: &Bench,
        requests: &Requests,
        watch: impl FnOnce(&Fleet, &mut dyn FnMut() -> Result<(Sample, Outcome)>) -> Result<(Sample, Outcome)>,
    ) -> Result<(Sample, Outcome)> {
        let mut fleet = Fleet::new(bench, self.cluster)?;
        let _relays = self.configure(bench, &mut fleet)?;
        fleet.add(self.role, self.replicas)?;
        let worker = (self.role == "api").then(|| fleet.replica("worker")).transpose()?;
        for n in 0..self.blocked {
            fleet.admin().put(&format!("/blocklist/addresses/198.18.{n}.0%2F24"), &json!({}))?;
            fleet.admin().put(&format!("/blocklist/buyers/bot-{n}"), &json!({}))?;
        }
        fleet.open(self.crowd.sales, &self.crowd.sale(self.stock))?;

        let mut generator = fleet.connect(self.connections)?;
        generator.connection_per_request = self.connection_per_request;
        fleet.tally(generator.send_all(requests.iter().take(self.warm_up()))?);
        if self.stock == SCARCE {
            fleet.await_availability(SALE, "held")?;
        }
        worker.iter().try_for_each(|worker| wait(worker.process().stop()).map(drop))?;

        // Refused buyers may come again; a winner's second request would be a replay.
        let laps = if self.stock == SCARCE { usize::MAX } else { 1 };
        let mut timed = std::iter::repeat_n(requests.iter().skip(self.warm_up()), laps).flatten();
        let mut flood = || fleet.meter().rate(self.wanted, || generator.flood(&mut timed, bench.round()));
        let (sample, outcome) = watch(&fleet, &mut || {
            profiled(bench, &fleet, || match self.chore {
                Some((pause, chore)) => beside(pause, || chore(&fleet.admin()), &mut flood),
                None => flood(),
            })
        })?;
        let outcome = fleet.tally(outcome);

        worker.iter().try_for_each(|worker| wait(worker.restart()))?;
        fleet.close()?;
        Ok((sample, outcome))
    }

    fn configure(&self, bench: &Bench, fleet: &mut Fleet) -> Result<Vec<Delay>> {
        let mut settings = self.settings.iter().fold(fleet.settings.clone(), |all, (key, value)| all.set(key, value));
        let mut relays = Vec::new();
        if let Some(delay) = self.delay {
            let redis = &fleet.redis()[0];
            for (key, url, port) in
                [("redis.url", redis.url(), redis.port()), ("mysql.url", bench.mysql.url(), bench.mysql.port())]
            {
                settings = settings.set(key, relays.push_mut(Delay::to(port, delay)?).divert(&url));
            }
        }
        fleet.settings = settings;
        Ok(relays)
    }
}

fn profiled<T>(bench: &Bench, fleet: &Fleet, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(file) = &bench.options.perf else { return work() };
    let meter = fleet.meter();
    let pids: Vec<_> = [meter.servers, meter.redis, meter.mysql].concat().iter().map(u32::to_string).collect();
    let (mut command, scratch) = (Command::new("perf"), Scratch::new()?);
    command.args(["record", "-g", "-p", &pids.join(","), "-o"]).arg(file);
    let perf = Process::spawn(command, scratch.path().join("log"))?;
    let result = work();
    ensure!(perf.is_running(), "perf ended early: {}", perf.log_tail());
    perf.signal(Signal::SIGINT);
    wait(perf.wait(Duration::from_secs(60)))?;
    result
}
