//! How long buyers wait: for returned stock, on an idle system, and in a spike.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};

use super::rush::{PLENTY, SCARCE};
use crate::{
    baselines::sql,
    bench::{Bench, timed, until},
    crowd::{Crowd, ITEM, Requests, SALE},
    fleet::Fleet,
    load::{Generator, quantile},
    report::{By, Goal, OURS, Report, Sample},
};

/// The replicas are tried one after another, so the time includes three purchases.
pub fn restock(bench: &Bench, report: &mut Report) -> Result<()> {
    const P99: &str = "Restock answered until 3 replicas have sold, p99";
    let fleet = Fleet::selling(bench, 3, &Crowd::ACCEPTED.sale(3))?;
    let generators = fleet.replicas.iter().map(|replica| Generator::connect(&[replica.address()], 1));
    let mut generators = generators.collect::<Result<Vec<_>>>()?;
    let mut sell_on_each = || {
        timed(|| {
            generators.iter_mut().try_for_each(|generator| {
                until("a replica to sell", || Ok(fleet.buy(generator, &Crowd::ACCEPTED)? == 202)).map(drop)
            })
        })
    };
    sell_on_each()?;
    for _ in 0..bench.options.rounds {
        let mut times = Vec::new();
        for _ in 0..bench.supply(100) {
            fleet.await_availability(SALE, "held")?;
            // Lets the keeper finish with the last three orders.
            thread::sleep(Duration::from_millis(5));
            fleet.admin().restock(SALE, ITEM, 3)?;
            times.push(sell_on_each()?);
        }
        report.add(P99, Sample::ms(quantile(times.clone(), 0.99)));
        report.add("The same, median", Sample::ms(quantile(times, 0.5)));
    }
    fleet.close()?;
    report.bound(P99, Goal::AtMost(10.0));
    Ok(())
}

pub fn lone(bench: &Bench, report: &mut Report) -> Result<()> {
    const COMMIT: &str = "One-row commit";
    let ours = || {
        let fleet = Fleet::selling(bench, 1, &Crowd::DURABLE.sale(PLENTY))?;
        let requests = Crowd::DURABLE.purchases(0..bench.supply(10_000));
        let outcome = fleet.tally(fleet.connect(1)?.flood(requests.iter(), bench.round())?).only(&[201])?;
        fleet.close()?;
        Ok(Sample::ms(outcome.latency(0.5)))
    };
    bench.alternate(
        report,
        &[(OURS, &ours), (COMMIT, &|| Ok(Sample::ms(sql::LONE_COMMIT.round(bench)?.1.latency(0.5))))],
    );
    report.ratio("A lone purchase against a lone commit, median time", [OURS, COMMIT], By::Value, Goal::AtMost(3.0));
    Ok(())
}

pub fn spike(bench: &Bench, report: &mut Report) -> Result<()> {
    const P99: &str = "100,000 buyers in 3 s for 500 units, p99";
    let (buyers, units) = (bench.scaled(100_000), bench.scaled(SCARCE));
    let requests = Crowd::DURABLE.purchases(0..buyers);
    let mut page = Requests::default();
    page.push("GET", &format!("/v1/sales/{SALE}"), "", "");
    for _ in 0..bench.options.rounds {
        let fleet = Fleet::selling(bench, 1, &Crowd::DURABLE.sale(units))?;
        let mut generator = fleet.connect(2048)?;
        // Buyers look at the sale before it starts. No purchase has warmed anything.
        generator.send_all(page.iter().cycle().take(2048))?;
        let arrive = || Ok(fleet.tally(generator.pace(requests.iter(), buyers as f64 / 3.0)?));
        let (rate, outcome) = fleet.meter().rate(&[201, 409], arrive)?;
        let mut outcome = outcome.only(&[201, 409])?;
        ensure!(fleet.granted() == units, "{} of {units} units were sold", fleet.granted());
        fleet.close()?;
        report.add("Answers", rate);
        report.add(P99, Sample::ms(outcome.latency(0.99)));
        outcome.answers.retain(|answer| answer.status == 201);
        report.add("The winners alone, p99", Sample::ms(outcome.latency(0.99)));
    }
    report.bound(P99, Goal::AtMost(20.0));
    Ok(())
}
