//! `cargo bench`: Doorbuster beside its baselines, on private stores over loopback. docs/benchmarks.md has the method.

mod admin;
mod baselines;
mod bench;
mod chart;
mod crowd;
mod delay;
mod fleet;
mod load;
mod meter;
mod report;
mod scenarios;
mod signer;

use std::{fs, process::ExitCode, time::Instant};

use anyhow::{Context, Result};
use clap::Parser;

use bench::{Bench, Options};
use report::{Report, VERDICT_HEAD};
use scenarios::Group;

// The baselines that this executable serves get the product's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let Some(plan) = &options.serve {
        return baselines::serve(plan).map(|()| ExitCode::SUCCESS);
    }
    if options.list {
        scenarios::ALL.iter().for_each(|scenario| println!("{:14}{}", scenario.name, scenario.title));
        return Ok(ExitCode::SUCCESS);
    }
    let chosen = scenarios::choose(&options.scenarios)?;
    let bench = Bench::start(options)?;
    println!("{bench}");

    let (mut verdicts, mut failed, mut panels) = (Vec::new(), Vec::new(), Vec::new());
    for scenario in &chosen {
        let (mut report, start) = (Report::default(), Instant::now());
        if let Err(error) = (scenario.run)(&bench, &mut report) {
            report.fail(scenario.name, &error);
        }
        println!("\n## {} (`{}`, {} s)\n\n{report}", scenario.title, scenario.name, start.elapsed().as_secs());
        verdicts.append(&mut report.verdicts);
        if !report.failures.is_empty() {
            failed.push(scenario.name);
        } else if scenario.group == Group::Headline {
            panels.push((scenario.title, report));
            let path = &bench.options.chart;
            fs::write(path, chart::draw(&panels)).with_context(|| format!("writing {}", path.display()))?;
        }
    }
    if chosen.len() > 1 {
        println!("\n## Summary\n\n{VERDICT_HEAD}\n{}", verdicts.join("\n"));
    }
    if !panels.is_empty() {
        println!("\nThe chart is in {}.", bench.options.chart.display());
    }
    if !failed.is_empty() {
        println!("\nFailed: {}.", failed.join(", "));
    }
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
