//! One sale, filled once to 1,000,000 orders, for every figure that depends on size.

use anyhow::{Context, Result, ensure};

use super::{recovery, rush::PLENTY};
use crate::{
    bench::{Bench, timed, wait},
    crowd::{Crowd, SALE, buyer},
    fleet::Fleet,
    report::{By, Goal, Report, Sample},
};

/// Buys a second item, which stays on sale when the first is gone.
const SPARE: Crowd = Crowd { first_item: 1, ..Crowd::ACCEPTED };

pub fn sale(bench: &Bench, report: &mut Report) -> Result<()> {
    let (orders, round) = (bench.scaled(1_000_000), bench.scaled(20_000));
    let connections = bench.scaled(10_000);
    let stock = (orders + connections).max(2 * round * bench.options.rounds as usize + orders / 10 + connections);
    let mut sale = SPARE.sale(PLENTY);
    sale["items"][0]["stock"] = stock.into();
    let fleet = Fleet::selling(bench, 1, &sale)?;
    let empty = redis_bytes(&fleet)?;

    // The rounds straddle a tenth of the sale, and end at the whole of it.
    let measured = round * bench.options.rounds as usize;
    let rows = ["Orders at 1,000,000", "Orders at 100,000"];
    for (name, first) in
        [(rows[1], (orders / 10).saturating_sub(measured / 2)), (rows[0], stock - connections - measured)]
    {
        fleet.fill_to(first)?;
        let mut generator = fleet.connect(1024)?;
        for _ in 0..bench.options.rounds {
            let requests = Crowd::DURABLE.purchases(fleet.newcomers(round));
            report.add(name, fleet.meter().rate(&[201], || Ok(fleet.tally(generator.send_all(requests.iter())?)))?.0);
        }
    }
    report.ratio("CPU per order, 1,000,000 orders against 100,000", rows, By::AllCpu, Goal::AtMost(1.3));

    // The last units go over 10,000 connections, which are then refused from the cache.
    let mut generator = fleet.connect(connections)?;
    for _ in 0..3 {
        let requests = Crowd::DURABLE.purchases(fleet.newcomers(connections));
        fleet.tally(generator.send_all(requests.iter())?).only(&[201, 202, 409])?;
        fleet.await_availability(SALE, "held")?;
    }
    drop(generator);
    fleet.fill_to(stock)?;
    let memory = Sample::of(fleet.meter().peak_mb()?, " MB");
    report.check("Replica memory with 10,000 connections and 1,000,000 winners", memory, Goal::AtMost(300.0));
    let per_order = Sample::of((redis_bytes(&fleet)? - empty) / stock as f64, " bytes");
    report.check("Redis memory per written order", per_order, Goal::AtMost(200.0));

    search(bench, &fleet, report)?;
    walk(bench, &fleet, report, "Audit", || fleet.admin().audit(SALE))?;
    walk(bench, &fleet, report, "Export", || {
        let lines = fleet.admin().export(SALE)?;
        ensure!(lines == stock + 1, "the export of {stock} orders has {lines} lines");
        Ok(())
    })?;
    fleet.meter().reset_peak()?;
    let before = fleet.meter().peak_mb()?;
    recovery::rebuild(bench, &fleet, &SPARE, report, ("1,000,000", 15.0))?;
    report.add("Rebuild: growth of replica memory", Sample::of(fleet.meter().peak_mb()? - before, " MB"));
    fleet.close()
}

fn redis_bytes(fleet: &Fleet) -> Result<f64> {
    Ok(wait(fleet.redis()[0].info("used_memory"))?.parse()?)
}

/// Times something that reads every order, and notes how far the replica's memory rises meanwhile.
fn walk(bench: &Bench, fleet: &Fleet, report: &mut Report, what: &str, work: impl Fn() -> Result<()>) -> Result<()> {
    let (name, meter) = (format!("{what} of 1,000,000 orders"), fleet.meter());
    let done = bench.repeat(|| {
        meter.reset_peak()?;
        let before = meter.peak_mb()?;
        report.add(&name, Sample::seconds(timed(&work)?));
        report.add(&format!("{what}: growth of replica memory"), Sample::of(meter.peak_mb()? - before, " MB"));
        Ok(())
    });
    // The sale took long to fill, so the other figures are still taken.
    done.unwrap_or_else(|error| report.fail(what, &error));
    report.bound(&name, Goal::AtMost(15.0));
    Ok(())
}

fn search(bench: &Bench, fleet: &Fleet, report: &mut Report) -> Result<()> {
    const SLOWEST: &str = "The slowest admin page or search at 1,000,000 orders";
    let by_buyer = format!("/orders?buyer={}", buyer(fleet.granted() / 2));
    let found = fleet.admin().get(&format!("/sales/{SALE}{by_buyer}"))?;
    let id = found["data"][0]["id"].as_str().context("a winner's order was not found")?;
    // A filter that matches nothing is the one that scans furthest.
    let searches = [
        ("Stock", "/stock".into()),
        ("First page of orders", "/orders".into()),
        ("Unpaid orders", "/orders?status=unpaid".into()),
        ("Paid orders (none)", "/orders?status=paid".into()),
        ("Orders of a buyer", by_buyer),
        ("Order of a payment (none)", "/orders?payment=unknown".into()),
        ("One order with its history", format!("/orders/{id}")),
        ("Refunds due (none)", "/payments?outcome=refund_due".into()),
        ("Events from the middle", format!("/events?after={}", fleet.granted() / 2)),
    ];
    let mut slowest = Vec::new();
    for _ in 0..bench.options.rounds {
        let times = searches.iter().map(|(name, path)| {
            let took = timed(|| fleet.admin().get(&format!("/sales/{SALE}{path}")))?;
            report.add(name, Sample::ms(took));
            Ok(took)
        });
        slowest.extend(times.collect::<Result<Vec<_>>>()?.into_iter().max());
    }
    slowest.into_iter().for_each(|took| report.add(SLOWEST, Sample::ms(took)));
    report.bound(SLOWEST, Goal::AtMost(200.0));
    Ok(())
}
