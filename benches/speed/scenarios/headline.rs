//! The three rates that matter most, each beside the usual ways to get them.

use std::cell::RefCell;

use anyhow::Result;

use super::rush::{PLENTY, Rush, SCARCE};
use crate::{
    baselines::{self, Flow, Kind, sql},
    bench::{Bench, wait},
    fleet::Fleet,
    report::{By, Goal, OURS, Report, Sample},
};

pub const BARE: &str = "Bare handler";
const GATE: &str = "nginx gate";
const TEXTBOOK: &str = "Textbook flow";

pub fn durable(bench: &Bench, report: &mut Report) -> Result<()> {
    let requests = Rush::DURABLE.requests(bench, 100_000);
    bench.alternate(
        report,
        &[
            (OURS, &|| Rush::DURABLE.round(bench, &requests)),
            ("SKIP LOCKED", &|| sql::SKIP_LOCKED.rate(bench)),
            (TEXTBOOK, &|| sql::STORE_ORDER.rate(bench)),
        ],
    );
    report.ratio("Durable orders against SKIP LOCKED", [OURS, "SKIP LOCKED"], By::Value, Goal::AtLeast(8.0));
    report.ratio("Durable orders against the textbook flow", [OURS, TEXTBOOK], By::Value, Goal::None);
    Ok(())
}

pub fn accepted(bench: &Bench, report: &mut Report) -> Result<()> {
    let requests = Rush::ACCEPTED.requests(bench, 160_000);
    bench.alternate(
        report,
        &[
            (OURS, &|| Rush::ACCEPTED.round(bench, &requests)),
            (GATE, &|| baselines::round(bench, (Kind::Gate, PLENTY), 202, requests.iter())),
            (TEXTBOOK, &|| baselines::round(bench, (Kind::Actix(Flow::Textbook), PLENTY), 202, requests.iter())),
        ],
    );
    report.ratio("Accepted orders against the nginx gate", [OURS, GATE], By::Value, Goal::AtLeast(2.5));
    report.ratio("Accepted orders against the textbook flow", [OURS, TEXTBOOK], By::Value, Goal::None);
    report.ratio("Redis CPU per accepted order against the gate's", [OURS, GATE], By::RedisCpu, Goal::AtMost(0.2));
    Ok(())
}

pub fn sold_out(bench: &Bench, report: &mut Report) -> Result<()> {
    const UNCACHED: &str = "Sold-out answers that asked Redis";
    let requests = Rush::SOLD_OUT.requests(bench, 250_000);
    let counts = RefCell::new(Vec::new());
    let ours = || {
        let watched = Rush::SOLD_OUT.watched(bench, &requests, |fleet, load| {
            let (hits, commands) = counters(fleet)?;
            let (sample, outcome) = load()?;
            let (hits_after, commands_after) = counters(fleet)?;
            counts.borrow_mut().push((outcome.answers.len() as f64 - (hits_after - hits), commands_after - commands));
            Ok((sample, outcome))
        });
        Ok(watched?.0)
    };
    let gate = || {
        let lap = requests.iter().skip(SCARCE * 2);
        baselines::round(bench, (Kind::Gate, SCARCE), 409, requests.iter().chain(lap.cycle()))
    };
    bench.alternate(report, &[(OURS, &ours), (GATE, &gate), (BARE, &|| baselines::bare(bench, &requests))]);
    for (uncached, commands) in counts.take() {
        report.add(UNCACHED, Sample::of(uncached, ""));
        report.add("Redis commands in a round, background work included", Sample::of(commands, ""));
    }
    report.ratio("Sold-out answers against the nginx gate", [OURS, GATE], By::Value, Goal::AtLeast(1.1));
    report.ratio("Sold-out answers against the bare handler", [OURS, BARE], By::Value, Goal::None);
    report.bound(UNCACHED, Goal::AtMost(0.0));
    Ok(())
}

/// The replica's count of answers from its cache, and Redis's own count of commands, which bears it out.
fn counters(fleet: &Fleet) -> Result<(f64, f64)> {
    let hits = fleet.admin().counter("doorbuster_cache_hits_total")? as f64;
    Ok((hits, wait(fleet.redis()[0].info("total_commands_processed"))?.parse()?))
}
