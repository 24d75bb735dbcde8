//! How soon a sale sells again after a fault, and what a long outage does to a replica's memory.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use doorbuster::sandbox::Process;
use mysql_async::prelude::Queryable;

use super::rush::PLENTY;
use crate::{
    bench::{Bench, timed, until, wait},
    crowd::{Crowd, SALE},
    fleet::Fleet,
    report::{Goal, Report, Sample},
};

pub fn faults(bench: &Bench, report: &mut Report) -> Result<()> {
    dead_keeper(bench, report)?;
    outside_edit(bench, report)?;
    let fleet = Fleet::selling(bench, 1, &Crowd::DURABLE.sale(PLENTY))?;
    fleet.fill_to(bench.scaled(10_000))?;
    rebuild(bench, &fleet, &Crowd::ACCEPTED, report, ("10,000", 2.0))?;
    fleet.close()
}

/// How long newcomers have to try before one gets this status.
fn until_sold(fleet: &Fleet, crowd: &Crowd, status: u16) -> Result<Duration> {
    let mut generator = fleet.connect(1)?;
    until("a purchase to succeed", || Ok(fleet.buy(&mut generator, crowd)? == status))
}

fn dead_keeper(bench: &Bench, report: &mut Report) -> Result<()> {
    const REPLACED: &str = "A killed keeper is replaced and has written an order";
    let mut fleet = Fleet::new(bench, false)?;
    fleet.add("api", 1)?;
    let mut keeper = fleet.replica("worker")?;
    fleet.open(1, &Crowd::DURABLE.sale(PLENTY))?;
    until_sold(&fleet, &Crowd::DURABLE, 201)?;
    for _ in 0..bench.options.rounds {
        let successor = fleet.replica("worker")?;
        keeper.process().kill();
        report.add(REPLACED, Sample::seconds(until_sold(&fleet, &Crowd::DURABLE, 201)?));
        keeper = successor;
    }
    fleet.close()?;
    report.bound(REPLACED, Goal::AtMost(3.0));
    Ok(())
}

fn outside_edit(bench: &Bench, report: &mut Report) -> Result<()> {
    const ON_SALE: &str = "An outside edit of the stock is on sale, by the binlog";
    let (fleet, mut sql) = (Fleet::selling(bench, 1, &Crowd::DURABLE.sale(1))?, bench.sql()?);
    until_sold(&fleet, &Crowd::DURABLE, 201)?;
    for _ in 0..bench.options.rounds {
        fleet.await_availability(SALE, "held")?;
        wait(sql.exec_drop("UPDATE sale_items SET total = total + 1 WHERE sale_id = ?", (SALE,)))?;
        report.add(ON_SALE, Sample::ms(until_sold(&fleet, &Crowd::ACCEPTED, 202)?));
    }
    fleet.close()?;
    report.bound(ON_SALE, Goal::AtMost(500.0));
    Ok(())
}

/// Restarts Redis empty, and times from there to the next sale. The slow log gives Redis's longest call meanwhile.
pub fn rebuild(
    bench: &Bench,
    fleet: &Fleet,
    crowd: &Crowd,
    report: &mut Report,
    (size, goal_s): (&str, f64),
) -> Result<()> {
    let (time, call) = (format!("Rebuild of {size} orders"), format!("Slowest Redis call in a rebuild of {size}"));
    let redis = &fleet.redis()[0];
    bench.repeat(|| {
        // An order that is only queued would go with the data.
        fleet.drain(SALE)?;
        wait(redis.restart_empty())?;
        let took = timed(|| {
            wait(redis.command(&["CONFIG", "SET", "slowlog-log-slower-than", "100", "slowlog-max-len", "100000"]))?;
            until_sold(fleet, crowd, 202)
        })?;
        let log = wait(redis.command(&["SLOWLOG", "GET", "-1"]))?;
        let calls = log.as_array().context("SLOWLOG gave no list")?.iter().filter_map(|entry| entry[2].as_u64());
        report.add(&time, Sample::seconds(took));
        report.add(&call, Sample::ms(Duration::from_micros(calls.max().unwrap_or(0))));
        Ok(())
    })?;
    report.bound(&time, Goal::AtMost(goal_s));
    report.bound(&call, Goal::AtMost(50.0));
    Ok(())
}

pub fn redis_outage(bench: &Bench, report: &mut Report) -> Result<()> {
    let fleet = Fleet::selling(bench, 1, &Crowd::DURABLE.sale(PLENTY))?;
    outage(bench, &fleet, ("Redis", fleet.redis()[0].process()), report)
}

pub fn mysql_outage(bench: &Bench, report: &mut Report) -> Result<()> {
    let fleet = Fleet::selling(bench, 1, &Crowd::DURABLE.sale(PLENTY))?;
    outage(bench, &fleet, ("MySQL", bench.mysql.process()), report)
}

/// Freezes a store, which unlike a dead one lets calls pile up, while newcomers arrive with and without waiting.
fn outage(bench: &Bench, fleet: &Fleet, (name, store): (&str, &Process), report: &mut Report) -> Result<()> {
    fleet.fill_to(bench.scaled(10_000))?;
    let half = Duration::from_secs(300).mul_f64(bench.options.scale);
    let (mut generator, mut slowest) = (fleet.connect(1024)?, Duration::ZERO);
    let mut press = |what: &str| -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < half {
            for (crowd, count) in [(Crowd::DURABLE, 1024), (Crowd::ACCEPTED, bench.scaled(100_000))] {
                let requests = crowd.purchases(fleet.newcomers(count));
                let outcome = fleet.tally(generator.flood(requests.iter(), bench.round())?).only(&[202, 503])?;
                slowest = slowest.max(outcome.latency(1.0));
            }
        }
        let peak = Sample::of(fleet.meter().peak_mb()?, " MB");
        report.check(&format!("Replica memory {what} {name}'s outage"), peak, Goal::AtMost(300.0));
        Ok(())
    };
    store.freeze();
    let pressed = press("halfway through").and_then(|()| press("at the end of"));
    store.thaw();
    pressed?;
    report.add("The slowest answer meanwhile", Sample::ms(slowest));
    report.add("Until an order is committed again", Sample::seconds(until_sold(fleet, &Crowd::DURABLE, 201)?));
    fleet.close()
}
