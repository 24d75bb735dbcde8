//! What follows a purchase: payment notices and expiry.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mysql_async::prelude::Queryable;
use serde_json::{Value, json};

use super::rush::PLENTY;
use crate::{
    admin::ADMIN_KEY,
    baselines::sql,
    bench::{Bench, beside, until, wait},
    crowd::{Crowd, Requests, SALE, key},
    fleet::Fleet,
    load::Generator,
    report::{By, Goal, OURS, Report, Sample},
};

pub fn payments(bench: &Bench, report: &mut Report) -> Result<()> {
    const EACH: &str = "One transaction each";
    const UNORDERED: &str = "One transaction each, with no count and no event";
    bench.alternate(
        report,
        &[(OURS, &|| pay(bench)), (EACH, &|| sql::PAY.rate(bench)), (UNORDERED, &|| sql::PAY_UNORDERED.rate(bench))],
    );
    report.ratio("Payment notices against one transaction each", [OURS, EACH], By::Value, Goal::AtLeast(6.0));
    report.ratio("The same, if those keep no count and no event", [OURS, UNORDERED], By::Value, Goal::None);
    Ok(())
}

fn pay(bench: &Bench) -> Result<Sample> {
    let fleet = Fleet::selling(bench, 1, &Crowd::DURABLE.sale(PLENTY))?;
    let mut buyers = fleet.connect(1024)?;
    buyers.keep_bodies = true;
    let purchases = Crowd::DURABLE.purchases(0..bench.supply(25_000));
    let bought = fleet.tally(buyers.send_all(purchases.iter())?).only(&[201])?;

    // Buyers do not pay in the order in which they bought.
    let mut orders: Vec<_> = bought.bodies.iter().map(|(&n, body)| (key(n), body)).collect();
    orders.sort_unstable();
    let (mut notices, authorization) = (Requests::default(), format!("Authorization: Bearer {ADMIN_KEY}\r\n"));
    for (reference, order) in orders {
        let order: Value = serde_json::from_slice(order)?;
        let path =
            format!("/admin/v1/sales/{SALE}/orders/{}/payments", order["id"].as_str().context("an order has no id")?);
        let notice = json!({"reference": reference, "amount": order["amount"], "currency": "EUR"});
        notices.push("POST", &path, &authorization, &notice.to_string());
    }

    let mut shop = Generator::connect(&[fleet.replicas[0].admin_address()], 256)?;
    let (sample, outcome) = fleet.meter().rate(&[200], || shop.flood(notices.iter(), bench.round()))?;
    let answered = outcome.only(&[200])?.answers.len() as u64;
    until("every notice to have paid its order", || Ok(fleet.admin().stock(SALE, "paid")?[0] == answered))?;
    fleet.close()?;
    Ok(sample)
}

pub fn expiry(bench: &Bench, report: &mut Report) -> Result<()> {
    const RETURN: &str = "100,000 orders expiring at once are on sale again";
    let orders = bench.scaled(100_000);
    let others = Crowd { first_item: 1, ..Crowd::DURABLE };
    bench.repeat(|| {
        let mut sale = others.sale(PLENTY);
        sale["items"][0]["stock"] = orders.into();
        let fleet = Fleet::selling(bench, 1, &sale)?;
        fleet.fill_to(orders)?;
        // The API only moves deadlines later. One commit makes all of them due at the same instant.
        let mut sql = bench.sql()?;
        wait(sql.query_drop("UPDATE orders SET expires_at_ms = created_at_ms"))?;
        ensure!(sql.affected_rows() == orders as u64, "{} of {orders} deadlines were moved", sql.affected_rows());

        let (mut generator, mut slowest) = (fleet.connect(256)?, Duration::ZERO);
        let buy_another_item = || {
            let requests = others.purchases(fleet.newcomers(bench.scaled(200)));
            let outcome = fleet.tally(generator.pace(requests.iter(), bench.scaled(1000) as f64)?).only(&[201, 202])?;
            slowest = slowest.max(outcome.latency(1.0));
            Ok(())
        };
        let all_returned = || Ok(fleet.admin().stock(SALE, "available")?[0] == orders as u64);
        let took = beside(Duration::ZERO, buy_another_item, || until("the units to return", all_returned))?;
        ensure!(fleet.buy(&mut generator, &Crowd::ACCEPTED)? == 202, "a returned unit could not be bought");
        fleet.close()?;
        report.add(RETURN, Sample::seconds(took));
        report.add("The slowest of 1,000 purchases a second meanwhile", Sample::ms(slowest));
        Ok(())
    })?;
    report.bound(RETURN, Goal::AtMost(5.0));
    Ok(())
}
