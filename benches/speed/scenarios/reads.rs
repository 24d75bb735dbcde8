//! What a crowd does before it buys: load the sale's pages, join the room and poll it.

use std::ops::Range;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    headline::BARE,
    rush::{PLENTY, Rush},
};
use crate::{
    admin::{HTTP, send},
    baselines,
    bench::{Bench, Rival, timed, until},
    crowd::{Crowd, ITEM, Requests, SALE, buyer},
    fleet::Fleet,
    load::{Generator, WARM_UP},
    report::{By, Goal, Report, Sample},
    signer::Signer,
};

const BARE_POLLS: &str = "Bare handler, sent the polls";
const NOT_YET: &str = "2098-01-01T00:00:00Z";

fn room_sale(starts_at: &str) -> Value {
    let mut sale = Crowd::DURABLE.sale(PLENTY);
    (sale["access"], sale["starts_at"]) = ("room".into(), starts_at.into());
    sale
}

fn started_room() -> Value {
    room_sale("2020-01-01T00:00:00Z")
}

fn authorization(signer: &Signer, n: usize) -> String {
    format!("Authorization: Bearer {}\r\n", signer.token(&buyer(n)))
}

fn joins(buyers: Range<usize>) -> Requests {
    let (mut requests, signer) = (Requests::default(), Signer::hs256());
    let (path, body) = (format!("/v1/sales/{SALE}/room"), json!({"item": ITEM}).to_string());
    buyers.for_each(|n| requests.push("POST", &path, &authorization(&signer, n), &body));
    requests
}

/// Joins the room with newcomers, and gives each one's poll.
fn polls(fleet: &Fleet, count: usize) -> Result<Requests> {
    let (mut generator, buyers) = (fleet.connect(256)?, fleet.newcomers(count));
    generator.keep_bodies = true;
    let joined = generator.send_all(joins(buyers.clone()).iter())?.only(&[200])?;
    let (mut requests, signer) = (Requests::default(), Signer::hs256());
    for (n, body) in buyers.zip(joined.bodies.values()) {
        let place: Value = serde_json::from_slice(body)?;
        let ticket = place["ticket"].as_str().context("a join gave no ticket")?;
        requests.push("GET", &format!("/v1/sales/{SALE}/room?ticket={ticket}"), &authorization(&signer, n), "");
    }
    Ok(requests)
}

/// A browser's request for a page; with `cached`, for one that it already has.
fn visit(fleet: &Fleet, path: &str, cached: bool) -> Result<Requests> {
    let mut headers = "Accept-Encoding: gzip\r\n".to_owned();
    if cached {
        let page = send(HTTP.get(format!("{}{path}", fleet.replicas[0].url())).header("Accept-Encoding", "gzip"))?;
        headers +=
            &format!("If-None-Match: {}\r\n", page.headers().get("etag").context("a page has no ETag")?.to_str()?);
    }
    let mut requests = Requests::default();
    requests.push("GET", path, &headers, "");
    Ok(requests)
}

pub fn pages(bench: &Bench, report: &mut Report) -> Result<()> {
    let fleet = Fleet::selling(bench, 1, &started_room())?;
    let document = format!("/v1/sales/{SALE}");
    let rows = [
        ("Sale document", 200, visit(&fleet, &document, false)?),
        ("Sale document, 304", 304, visit(&fleet, &document, true)?),
        ("Storefront, 304", 304, visit(&fleet, &format!("/sales/{SALE}"), true)?),
        // Enough people for each to stay under the per-buyer rate limit.
        ("Room poll", 200, polls(&fleet, bench.scaled(50_000).max(WARM_UP))?),
    ];
    let flood = |status: u16, requests: &Requests| {
        let (mut generator, mut requests) = (fleet.connect(256)?, requests.iter().cycle());
        generator.send_all(requests.by_ref().take(WARM_UP))?;
        Ok(fleet.meter().rate(&[status], || generator.flood(requests, bench.round()))?.0)
    };
    let rounds: Vec<_> = rows.iter().map(|(name, status, requests)| (*name, || flood(*status, requests))).collect();
    let mut rivals: Vec<Rival> = rounds.iter().map(|(name, round)| (*name, round as _)).collect();
    let (bare, bare_polls) = (|| baselines::bare(bench, &rows[0].2), || baselines::bare(bench, &rows[3].2));
    rivals.extend([(BARE, &bare as _), (BARE_POLLS, &bare_polls as _)]);
    bench.alternate(report, &rivals);
    fleet.close()?;
    for ((name, ..), bare) in rows.iter().zip([BARE, BARE, BARE, BARE_POLLS]) {
        report.ratio(&format!("{name}, against the bare handler"), [name, bare], By::Value, Goal::AtLeast(0.8));
    }
    Ok(())
}

pub fn room(bench: &Bench, report: &mut Report) -> Result<()> {
    let (arrivals, purchases) = (joins(0..WARM_UP + bench.supply(50_000)), Rush::ACCEPTED.requests(bench, 50_000));
    let join = || {
        let mut fleet = Fleet::new(bench, false)?;
        fleet.add("all", 1)?;
        fleet.open(1, &room_sale(NOT_YET))?;
        let (mut generator, mut arrivals) = (fleet.connect(256)?, arrivals.iter());
        generator.send_all(arrivals.by_ref().take(WARM_UP))?.only(&[200])?;
        let (sample, outcome) = fleet.meter().rate(&[200], || generator.flood(arrivals, bench.round()))?;
        await_joined(&fleet, WARM_UP + outcome.only(&[200])?.answers.len())?;
        Ok(sample)
    };
    bench.alternate(report, &[("Joins", &join), ("Accepted orders", &|| Rush::ACCEPTED.round(bench, &purchases))]);
    report.ratio("Room joins against accepted orders", ["Joins", "Accepted orders"], By::Value, Goal::AtLeast(1.0));
    open_room(bench, report)
}

fn await_joined(fleet: &Fleet, people: usize) -> Result<()> {
    let joined = || Ok(fleet.admin().get(&format!("/sales/{SALE}/room"))?["lines"][0]["joined"] == people);
    until("the room to hold everyone who joined", joined).map(drop)
}

/// From moving the sale's start into the past until a poll gives a place in the line.
fn open_room(bench: &Bench, report: &mut Report) -> Result<()> {
    let fleet = Fleet::selling(bench, 1, &room_sale(NOT_YET))?;
    let (mut generator, part) = (fleet.connect(1024)?, bench.scaled(99_900));
    for _ in 0..10 {
        generator.send_all(joins(fleet.newcomers(part)).iter())?.only(&[200])?;
    }
    let watchers = polls(&fleet, 1000)?;
    await_joined(&fleet, 10 * part + 1000)?;

    let (mut generator, mut watchers) =
        (Generator::connect(&[fleet.replicas[0].address()], 1)?, watchers.iter().cycle());
    let has_a_place = || {
        let poll = generator.send_all(watchers.by_ref().take(1))?.only(&[200])?;
        Ok(serde_json::from_str::<Value>(&poll.examples[&200])?["ahead"].is_u64())
    };
    let took = timed(|| {
        fleet.admin().put(&format!("/sales/{SALE}"), &started_room())?;
        until("the draw", has_a_place)
    })?;
    fleet.close()?;
    report.check("A room of 1,000,000 opens", Sample::seconds(took), Goal::AtMost(2.0));
    report.add("Its replica's peak memory", Sample::of(fleet.meter().peak_mb()?, " MB"));
    Ok(())
}
