//! What must work once the faults have healed: every free unit sells (P2), and every key gets its order back (P4).

use std::collections::BTreeSet;
use std::time::Instant;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use crate::counter::{CLIENT_TIMEOUT, Counter, ITEMS, POLL, with_pass};
use crate::history::{Ask, CURRENCY, OrderRow, PRICE, Purchase, Snapshot};
use crate::support::*;
use crate::world::REPLICAS;

/// Buys and pays until the rows show every unit as paid, with each replica selling at least one.
pub async fn sell_out(counter: &Counter<'_>) -> Result<(), String> {
    sell_what_is_left(counter, BTreeSet::new()).await?;
    // The crowd may have left nothing, and every replica has to show that it can sell.
    let restock = Ask::Adjust { key: "ending".into(), item: ITEMS[0].into(), delta: REPLICAS as i64 };
    eventually("a restock", async || counter.ask(0, restock.clone()).await.succeeded()).await;
    sell_what_is_left(counter, (0..REPLICAS).collect()).await
}

async fn sell_what_is_left(counter: &Counter<'_>, mut unproven: BTreeSet<usize>) -> Result<(), String> {
    let begun = Instant::now();
    loop {
        let rows = eventually_some("MySQL's rows", async || counter.snapshot().await.ok()).await;
        if rows.items.iter().all(|(item, row)| rows.units(item, |order| order.status == "paid") >= row.total) {
            return Ok(());
        }
        if begun.elapsed() > PATIENCE {
            return Err(format!("P2: {PATIENCE:?} after the last fault, units stay unsold: {:?}", rows.items));
        }
        let free = |item: &'static str| {
            vec![item; (rows.items[item].total - rows.units(item, OrderRow::is_live)).max(0) as usize]
        };
        let replicas: Vec<usize> =
            if unproven.is_empty() { (0..REPLICAS).collect() } else { unproven.iter().copied().collect() };
        let sales = ITEMS.into_iter().flat_map(free).zip(replicas.into_iter().cycle()).zip(buyers(&rows));
        let sold = join_all(sales.map(|((item, replica), buyer)| sell_one(counter, replica, buyer, item, begun))).await;
        unproven.retain(|replica| !sold.contains(&Some(*replica)));
        sleep(POLL).await;
    }
}

/// Those who held units and gave all of them back come first: their allowance must have returned too.
fn buyers(rows: &Snapshot) -> impl Iterator<Item = String> {
    let having =
        |live| rows.orders.values().filter(move |order| order.is_live() == live).map(|order| &order.purchase.buyer);
    let (dead, live): (BTreeSet<_>, BTreeSet<_>) = (having(false).collect(), having(true).collect());
    let returning: Vec<String> = dead.difference(&live).map(|buyer| buyer.to_string()).collect();
    returning.into_iter().chain(std::iter::repeat_with(|| format!("buyer-{}", uuid::Uuid::now_v7())))
}

async fn sell_one(counter: &Counter<'_>, replica: usize, buyer: String, item: &str, begun: Instant) -> Option<usize> {
    let (key, mut pass) = (uuid::Uuid::now_v7().to_string(), None);
    // A buyer has one place in a room, and a returning one's may be for the other item.
    let buyer = if counter.has_room { format!("buyer-{key}") } else { buyer };
    if counter.has_room {
        pass = Some(counter.pass(&buyer, item, || replica, || begun.elapsed() < PATIENCE).await?);
    }
    let purchase = Purchase { buyer, key: key.clone(), cart: [(item.into(), 1)].into() };
    let answer =
        counter.send(replica, Ask::Buy(purchase), CLIENT_TIMEOUT, |call| with_pass(call, pass.as_deref())).await;
    let order = answer.confirmed()?.0.into();
    counter.ask(replica, Ask::Pay { order, reference: key, amount: PRICE, currency: CURRENCY }).await;
    Some(replica)
}

/// Sends every stored purchase again, with no pass, to a sale that is sold out. The checker judges the answers.
pub async fn retry_every_key(counter: &Counter<'_>) -> Result<(), String> {
    let rows = eventually_some("MySQL's rows", async || counter.snapshot().await.ok()).await;
    let retries = rows.orders.iter().enumerate().map(async |(n, (id, row))| {
        let answer = eventually_some("an answer to a retry", async || {
            Some(counter.ask(n % REPLICAS, Ask::Buy(row.purchase.clone())).await).filter(|answer| !answer.is_unknown())
        })
        .await;
        let is_back = match &*row.status {
            "failed" => answer.code() == "order_failed",
            status => answer.shown() == Some((id, status)),
        };
        if is_back { Ok(()) } else { Err(format!("P4: order {id} is {}, and its retry got {answer:?}", row.status)) }
    });
    stream::iter(retries).buffer_unordered(8).collect::<Vec<_>>().await.into_iter().collect()
}
