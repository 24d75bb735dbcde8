//! The fault run: a crowd shops in an open sale and a room sale while replicas, stores and connections fail at random.
//!
//!     FAULT_SEED=1 FAULT_RUNS=10 FAULT_COUNT=110 cargo test --test faults promises -- --nocapture
//!
//! Each run takes the next seed, and of every five seeds one runs under Sentinel and one on a Cluster.
//! A seed fixes the faults and the actors' choices, but not the machine's timing.
//! `FAULT_REPLICA` names another `doorbuster` executable to judge, and `FAULT_JOBS` how many runs go at once.

mod check;
mod check_tests;
mod counter;
mod crowd;
mod deployment;
mod ending;
mod faults;
mod history;
mod rows;
#[path = "../service/support/mod.rs"]
pub mod support;
mod world;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rand::prelude::*;
use tokio_util::sync::CancellationToken;

use counter::Counter;
use deployment::Layout;
use faults::Struck;
use history::{Ask, History, Ms, now};
use support::*;
use world::{SALES, World};

/// P6's bound, after which no replica may go by what it read from a rewound Redis.
const FLAG_LIFE: Duration = Duration::from_secs(1);

fn setting<T: FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name}: cannot read '{text}'"));
    std::env::var(name).map_or(default, parse)
}

#[tokio::test]
async fn the_promises_hold_through_random_faults() {
    let (first, runs, count) = (setting("FAULT_SEED", 1u64), setting("FAULT_RUNS", 1), setting("FAULT_COUNT", 24));
    let executable: PathBuf = setting("FAULT_REPLICA", BINARY.into());
    let (mut totals, mut broken) = (BTreeMap::<String, usize>::new(), Vec::new());
    println!("on {}", servers());
    let runs = stream::iter(first..first + runs).map(async |seed| (seed, run(&executable, seed, count).await));
    let mut runs = runs.buffer_unordered(setting("FAULT_JOBS", 2).max(1));
    while let Some((seed, (figures, findings))) = runs.next().await {
        let [faults, requests, orders] = ["faults", "requests", "orders"].map(|name| figures[name]);
        println!("seed {seed}: {faults} faults, {requests} requests, {orders} orders, {} findings", findings.len());
        findings.iter().take(10).for_each(|finding| println!("    {finding}"));
        broken.extend(findings.first().map(|_| seed));
        figures.into_iter().for_each(|(name, figure)| *totals.entry(name).or_default() += figure);
    }
    totals.iter().for_each(|(name, figure)| println!("{figure:>8} {name}"));
    assert!(broken.is_empty(), "promises were broken with the seeds {broken:?}");
}

async fn run(executable: &Path, seed: u64, count: usize) -> (BTreeMap<String, usize>, Vec<String>) {
    let mut random = StdRng::seed_from_u64(seed);
    // A slow reconcile leaves a rewind for the write's own checks to find; a quick one races with everything.
    let reconcile_ms = if seed.is_multiple_of(2) { 5000 } else { 500 };
    let adjust = |settings: Settings| settings.set("orders.wait_ms", 1000).set("sync.reconcile_ms", reconcile_ms);
    let layout = match seed % 5 {
        0 => Layout::Sentinel,
        3 => Layout::Cluster,
        _ => Layout::Standby,
    };
    let world = World::start(executable, layout, adjust).await;
    let counters = [Counter::open(&world, SALES[0], false).await, Counter::open(&world, SALES[1], true).await];

    let (plan, stop) = (faults::plan(&mut random, count, layout), CancellationToken::new());
    let crowds = join_all(counters.iter().map(|counter| crowd::run(counter, StdRng::from_rng(&mut random), &stop)));
    let faults = async {
        let _stops_the_crowds = stop.drop_guard_ref();
        eventually("both sales to sell", async || counters.iter().all(|counter| counter.wins() > 0)).await;
        faults::strike(&world, plan, || counters[0].wins()).await
    };
    let (struck, _) = tokio::join!(faults, crowds);

    // Sentinel and Cluster may fail over unasked, whenever the primary is slow.
    let rewound_from = if layout == Layout::Standby { struck.first_rewind() } else { Some(0) };
    let findings = join_all(counters.iter().map(|counter| judge(counter, rewound_from, reconcile_ms))).await.concat();
    let histories = counters.map(|counter| (counter.sale, counter.history.into_inner()));
    if !findings.is_empty() {
        println!(
            "the history and the logs of seed {seed} are in {}",
            keep(seed, &world, &struck, &histories).display()
        );
    }
    (figures(&struck, &histories), findings)
}

async fn judge(counter: &Counter<'_>, rewound_from: Option<Ms>, reconcile_ms: u64) -> Vec<String> {
    let detected = tokio::time::sleep(Duration::from_millis(reconcile_ms) + FLAG_LIFE);
    let (sold, ()) = tokio::join!(ending::sell_out(counter), detected);
    counter.history.lock().rewound = rewound_from.map(|from| (from, now()));
    let ended = match sold {
        Ok(()) => ending::retry_every_key(counter).await,
        unsold => unsold,
    };
    eventually("MySQL's rows", async || counter.snapshot().await.is_ok()).await;
    let findings = check::check(&counter.history.lock()).into_iter().chain(ended.err());
    findings.map(|finding| format!("{} sale: {finding}", counter.sale)).collect()
}

fn figures(struck: &Struck, histories: &[(&str, History)]) -> BTreeMap<String, usize> {
    let mut figures = BTreeMap::from([("faults".into(), struck.0.len()), ("orders".into(), 0)]);
    figures.extend(struck.counts().into_iter().map(|(kind, count)| (format!("faults: {kind:?}"), count)));
    let mut add = |name: String, count: usize| *figures.entry(name).or_default() += count;
    let healed = struck.0.iter().map(|fault| fault.3).max().unwrap_or_default();
    for (sale, history) in histories {
        let last = history.snapshots.last().unwrap();
        let purchases = || history.exchanges.iter().filter(|exchange| matches!(exchange.ask, Ask::Buy(_)));
        let at_risk = history.snapshots.iter().rfind(|rows| rows.ended < healed).map_or(0, |rows| rows.orders.len());
        add("requests".into(), history.exchanges.len());
        add("snapshots".into(), history.snapshots.len());
        add("orders".into(), last.orders.len());
        add(format!("orders: {sale} sale, during the faults"), at_risk);
        last.orders.values().for_each(|order| add(format!("orders: {}", order.status), 1));
        last.payments.values().for_each(|payment| add(format!("payments: {}", payment.outcome), 1));
        for exchange in purchases() {
            let status = exchange.status.map_or("no answer".into(), |status| status.to_string());
            add(format!("purchases: {status} {}", exchange.code()), 1);
        }
    }
    figures
}

fn keep(seed: u64, world: &World, struck: &Struck, histories: &[(&str, History)]) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{seed}"));
    std::fs::create_dir_all(&directory).unwrap();
    let write = |name: String, text: String| std::fs::write(directory.join(name), text).unwrap();
    write("faults.txt".into(), struck.0.iter().map(|fault| format!("{fault:?}\n")).collect());
    for (sale, history) in histories {
        write(format!("{sale}.json"), serde_json::to_string(history).unwrap());
    }
    for (n, member) in world.members.iter().enumerate() {
        write(format!("replica-{n}.log"), member.node.log());
    }
    directory
}
