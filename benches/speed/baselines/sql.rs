//! The baselines that are MySQL alone: clients that call a prepared stored procedure in a loop, with no HTTP.

use std::{cell::RefCell, time::Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;

use crate::{
    bench::{Bench, wait},
    crowd::{buyer, key},
    load::{Answer, Outcome},
    meter::Meter,
    report::Sample,
};

const COMMITTED: u16 = 201;
const WARM_UP_CALLS: usize = 8;

pub struct Procedure {
    name: &'static str,
    clients: usize,
    /// Where each call leaves a row.
    table: &'static str,
    seed: Option<Seed>,
}

/// The rows that the calls need, one each.
struct Seed {
    into: &'static str,
    row: fn(usize) -> String,
}

const UNITS: Seed = Seed { into: "units", row: |n| format!("(1, {n})") };
const ORDERS: Seed = Seed { into: "orders", row: |n| format!("({n}, '{}', '{}', {n}, FALSE)", buyer(n), key(n)) };

pub const SKIP_LOCKED: Procedure = Procedure { name: "skip_locked", clients: 16, table: "orders", seed: Some(UNITS) };
pub const STORE_ORDER: Procedure = Procedure { name: "store_order", clients: 16, table: "orders", seed: None };
pub const PAY: Procedure = Procedure { name: "pay", clients: 16, table: "events", seed: Some(ORDERS) };
pub const PAY_UNORDERED: Procedure = Procedure { name: "pay_unordered", table: "payments", ..PAY };
pub const LONE_COMMIT: Procedure = Procedure { name: "commit_one_row", clients: 1, table: "commits", seed: None };

impl Procedure {
    pub fn rate(&self, bench: &Bench) -> Result<Sample> {
        Ok(self.round(bench)?.0)
    }

    pub fn round(&self, bench: &Bench) -> Result<(Sample, Outcome)> {
        let warm_up = self.clients * WARM_UP_CALLS;
        let calls = warm_up + bench.supply(20_000);
        self.prepare(bench, calls)?;
        let mut clients = Vec::new();
        for _ in 0..self.clients {
            let mut client = bench.sql()?;
            // The default level takes gap locks, on which SKIP LOCKED's clients would wait for each other.
            wait(client.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"))?;
            let statement = wait(client.prep(format!("CALL {}(?, ?, ?)", self.name)))?;
            clients.push((client, statement));
        }
        let mut call_all = |numbers: std::ops::Range<usize>, limit| {
            let (numbers, outcome, start) = (RefCell::new(numbers), RefCell::new(Outcome::default()), Instant::now());
            let next = || numbers.borrow_mut().next().filter(|_| start.elapsed() < limit);
            wait(try_join_all(clients.iter_mut().map(async |(client, statement)| {
                while let Some(n) = next() {
                    let sent = start.elapsed();
                    client.exec_drop(&*statement, (n, buyer(n), key(n))).await?;
                    outcome.borrow_mut().answers.push(Answer { status: COMMITTED, sent, received: start.elapsed() });
                }
                anyhow::Ok(())
            })))?;
            Ok(outcome.into_inner())
        };
        call_all(0..warm_up, std::time::Duration::MAX)?;
        let meter = Meter { mysql: vec![bench.mysql.process().pid()], ..Meter::default() };
        let (sample, outcome) = meter.rate(&[COMMITTED], || call_all(warm_up..calls, bench.round()))?;
        let (stored, made) = (bench.count(self.table)?, warm_up + outcome.answers.len());
        ensure!(stored == made, "{made} calls left {stored} rows in {}", self.table);
        Ok((sample, outcome))
    }

    fn prepare(&self, bench: &Bench, calls: usize) -> Result<()> {
        bench.empty_database()?;
        let mut sql = bench.sql()?;
        wait(sql.query_drop(include_str!("schema.sql")))?;
        let Some(Seed { into, row }) = self.seed else { return Ok(()) };
        for rows in (0..calls).map(row).collect::<Vec<_>>().chunks(10_000) {
            wait(sql.query_drop(format!("INSERT INTO {into} VALUES {}", rows.join(","))))?;
        }
        // A plan made for the empty table would scan it.
        Ok(wait(sql.query_drop(format!("ANALYZE TABLE {into}")))?)
    }
}
