//! Purchases with one thing changed, each beside the run that it differs from.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener},
    thread,
    time::Duration,
};

use anyhow::Result;
use serde_json::json;

use super::rush::{Chore, RESTOCKS, Rush, SCARCE};
use crate::{
    baselines::{Baseline, Flow, Kind},
    bench::{Bench, Rival},
    crowd::{Crowd, SALE},
    load::WARM_UP,
    report::{By, Goal, Report},
    signer::Signer,
};

const DURABLE: Rush = Rush::DURABLE;
const PLAIN: &str = "Durable orders, plain";
/// These tables have many rows, so a round of orders stops at this many a second of `--seconds`.
const ORDERS: usize = 30_000;

/// What the console asks for while it shows a sale.
const CONSOLE: Chore = (Duration::from_secs(1), |admin| {
    admin.get("/outcomes")?;
    ["", "/stock", "/webhooks", "/orders?limit=25"]
        .iter()
        .try_for_each(|path| admin.get(&format!("/sales/{SALE}{path}")).map(drop))
});

fn buying(crowd: Crowd) -> Rush<'static> {
    Rush { crowd, ..DURABLE }
}

fn alternate(bench: &Bench, report: &mut Report, rows: &[(&str, Rush)]) {
    let round = |rush: Rush| {
        let per_s = if rush.stock == SCARCE { 100_000 } else { ORDERS };
        rush.round(bench, &rush.requests(bench, per_s))
    };
    let rounds: Vec<_> = rows.iter().map(|&(name, rush)| (name, move || round(rush))).collect();
    bench.alternate(report, &rounds.iter().map(|(name, round)| (*name, round as _)).collect::<Vec<Rival>>());
}

pub fn untuned(bench: &Bench, report: &mut Report) -> Result<()> {
    let collector = Baseline::start(bench, Kind::Actix(Flow::Bare), 0)?;
    let collector = format!("http://{}", collector.address());
    let scrapes: Chore = (Duration::from_secs(1), |admin| admin.metrics().map(drop));
    let rows = [
        (PLAIN, DURABLE),
        ("Carts of 3 lines", buying(Crowd { items: 12, lines: 3, ..Crowd::DURABLE })),
        ("An address and metadata", buying(Crowd { with_address: true, ..Crowd::DURABLE })),
        ("Buyer ids of 255 bytes", buying(Crowd { buyer_bytes: 255, ..Crowd::DURABLE })),
        ("Buyers who order 4 times", buying(Crowd { orders_each: 4, ..Crowd::DURABLE })),
        ("A restock every few ms", Rush { chore: Some(RESTOCKS), ..DURABLE }),
        ("A connection per request", Rush { connection_per_request: true, ..DURABLE }),
        ("10,000 connections", Rush { connections: bench.scaled(10_000), ..DURABLE }),
        ("Redis Cluster", Rush { cluster: true, ..DURABLE }),
        ("1 ms to each store and back", Rush { delay: Some(Duration::from_millis(1)), ..DURABLE }),
        ("An open console", Rush { chore: Some(CONSOLE), ..DURABLE }),
        (
            "Spans exported, metrics scraped",
            Rush { settings: &[("telemetry.otlp_url", &collector)], chore: Some(scrapes), ..DURABLE },
        ),
        ("Binlog reader off", Rush { settings: &[("sync.binlog", "off")], ..DURABLE }),
    ];
    alternate(bench, report, &rows);
    for (name, _) in &rows[1..rows.len() - 1] {
        let goal = match *name {
            "An open console" => Goal::AtLeast(0.95),
            "Spans exported, metrics scraped" => Goal::AtLeast(0.97),
            _ => Goal::None,
        };
        report.ratio(&format!("{name}, against plain"), [name, PLAIN], By::Value, goal);
    }
    report.ratio("Binlog reader on against off", [PLAIN, "Binlog reader off"], By::Value, Goal::AtLeast(0.9));
    Ok(())
}

pub fn growth(bench: &Bench, report: &mut Report) -> Result<()> {
    const EQUAL_LOAD: &str = "1 replica with the 128 connections that each of 8 has";
    let items = |items| buying(Crowd { items, ..Crowd::DURABLE });
    let sales = |sales| buying(Crowd { sales, ..Crowd::DURABLE });
    let replicas = |replicas| Rush { replicas, ..DURABLE };
    alternate(
        bench,
        report,
        &[
            ("100 items", items(100)),
            ("1,000 items", items(1000)),
            ("10 sales", sales(10)),
            ("100 sales", sales(100)),
            ("1 replica", replicas(1)),
            ("3 replicas", replicas(3)),
            ("8 replicas", replicas(8)),
            (EQUAL_LOAD, Rush { connections: 128, ..DURABLE }),
        ],
    );
    let within = Goal::AtMost(1.3);
    report.ratio("CPU per order, 1,000 items against 100", ["1,000 items", "100 items"], By::AllCpu, within);
    report.ratio("CPU per order, 100 sales against 10", ["100 sales", "10 sales"], By::AllCpu, within);
    for (store, by) in [("Redis", By::RedisCpu), ("MySQL", By::MysqlCpu)] {
        for (one, how) in [("1 replica", "the same crowd"), (EQUAL_LOAD, "the same load on each")] {
            let name = format!("{store} CPU per order, 8 replicas against 1, {how}");
            report.ratio(&name, ["8 replicas", one], by, Goal::AtMost(1.0));
        }
    }
    Ok(())
}

pub fn guards(bench: &Bench, report: &mut Report) -> Result<()> {
    let forwarded = |rush: Rush<'static>| Rush { crowd: Crowd { forwarded: true, ..rush.crowd }, ..rush };
    let on = |rush| Rush { settings: &[("limits.total_rps", "10000000")], blocked: 25, ..forwarded(rush) };
    let off =
        |rush| Rush { settings: &[("limits.per_address_rps", "0"), ("limits.per_buyer_rps", "0")], ..forwarded(rush) };
    let rows = [
        ("Accepted, guards on", on(Rush::ACCEPTED)),
        ("Accepted, guards off", off(Rush::ACCEPTED)),
        ("Sold out, guards on", on(Rush::SOLD_OUT)),
        ("Sold out, guards off", off(Rush::SOLD_OUT)),
        // The few winners' later requests are replays.
        (
            "Sold out, a restock every few ms",
            Rush { chore: Some(RESTOCKS), wanted: &[200, 201, 409], ..on(Rush::SOLD_OUT) },
        ),
    ];
    alternate(bench, report, &rows);
    report.ratio("Accepted orders, guards on against off", [rows[0].0, rows[1].0], By::Value, Goal::AtLeast(0.95));
    report.ratio("Sold-out answers, guards on against off", [rows[2].0, rows[3].0], By::Value, Goal::AtLeast(0.95));
    report.ratio("Answers amid restocks against plain sold out", [rows[4].0, rows[2].0], By::Value, Goal::None);
    Ok(())
}

/// Signing with RSA is slow, so these rounds are short and share their requests.
pub fn tokens(bench: &Bench, report: &mut Report) -> Result<()> {
    let signers = [Signer::hs256(), Signer::rs256()?, Signer::es256()?];
    let url = serve_forever(json!({"keys": [signers[1].jwk, signers[2].jwk]}).to_string())?;
    let settings = [
        ("auth.jwks_url", url.as_str()),
        ("auth.issuer", "shop"),
        ("auth.audience", "drops"),
        ("auth.buyer_secret", "[]"),
    ];
    let public = Rush { settings: &settings, ..Rush::ACCEPTED };
    let [hs256, rs256, es256] =
        signers.map(|signer| Crowd::ACCEPTED.purchases_signed(&signer, 0..WARM_UP + bench.supply(5000)));
    bench.alternate(
        report,
        &[
            ("HS256", &|| Rush::ACCEPTED.round(bench, &hs256)),
            ("RS256", &|| public.round(bench, &rs256)),
            ("ES256", &|| public.round(bench, &es256)),
        ],
    );
    for name in ["RS256", "ES256"] {
        report.ratio(&format!("Accepted orders, {name} against HS256"), [name, "HS256"], By::Value, Goal::None);
    }
    Ok(())
}

/// Answers every request with `document` until the run ends, and gives its URL.
fn serve_forever(document: String) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}/jwks.json", listener.local_addr()?);
    let answer =
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{document}", document.len());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(answer.as_bytes());
        }
    });
    Ok(url)
}
