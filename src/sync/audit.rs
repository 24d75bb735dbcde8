//! The audit: no oversell, no lost unit and no lost payment, recomputed from the order rows of one snapshot.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use super::Stores;
use crate::{
    model::{Audit, Basket, Baskets, Check, Counts, ItemId, SaleId, Status, Unavailable, within_limits},
    mysql::{Lane, Snapshot, Totals},
};

const LONGEST_READ: Duration = Duration::from_secs(300);

/// What the order rows add up to.
#[derive(Default)]
struct Tally {
    items: HashMap<ItemId, Counts>,
    orders: u64,
    ever_paid: u64,
    refunded_count: u64,
    over_limit: u64,
}

impl Stores {
    /// `None` if there is no such sale.
    pub async fn audit(&self, sale: &SaleId) -> Result<Option<Audit>, Unavailable> {
        let Some(mut snapshot) = self.mysql.snapshot(Lane::Admin, sale, LONGEST_READ).await? else { return Ok(None) };
        let totals = snapshot.totals().await?;
        let tally = tally(&mut snapshot, &totals).await?;
        let mut checks = judge(&snapshot, &totals, &tally);
        snapshot.close().await;
        let Some(both) = self.compare(Lane::Admin, sale).await? else { return Ok(None) };
        let (fault, fine) = match both.redis {
            _ if both.head.settled => (None, "the sale is settled and has left Redis"),
            Ok(_) => (both.drift(), "Redis has exactly MySQL's counts plus the queue"),
            Err(Unavailable::Loading) => (Some("the sale is being loaded into Redis".into()), ""),
            Err(cause) => return Err(cause),
        };
        checks.push(check("no_lost_unit", fault, fine));
        Ok(Some(Audit { ok: checks.iter().all(|check| check.ok), checks }))
    }
}

async fn tally(snapshot: &mut Snapshot, totals: &Totals) -> Result<Tally, Unavailable> {
    let (mut tally, mut baskets) = (Tally::default(), Baskets::default());
    let (mut current, mut held) = (Vec::new(), Vec::<Arc<Basket>>::new());
    let scanning = snapshot.scan(|buyer, status, items| {
        if buyer != current {
            current = buyer;
            held.clear();
        }
        tally.orders += 1;
        tally.ever_paid += u64::from(matches!(status, Status::Paid | Status::Refunded));
        tally.refunded_count += u64::from(status == Status::Refunded);
        if status.is_live() {
            let basket = baskets.read(items)?;
            let item_limit = |item: &ItemId| totals.item_limits.get(item).copied();
            let within = within_limits(&basket, held.iter().map(|held| &**held), totals.limit_per_buyer, item_limit);
            tally.over_limit += u64::from(!within);
            for line in basket.lines() {
                let counts = tally.items.entry(line.item.clone()).or_default();
                counts.ordered += i64::from(line.quantity);
                counts.paid += if status == Status::Paid { line.quantity.into() } else { 0 };
            }
            held.push(basket);
        }
        Some(())
    });
    scanning.await?;
    Ok(tally)
}

fn judge(snapshot: &Snapshot, totals: &Totals, tally: &Tally) -> Vec<Check> {
    let items =
        || snapshot.items.iter().map(|(id, row)| (id, row.counts, tally.items.get(id).copied().unwrap_or_default()));
    let (held, total): (i64, i64) =
        (tally.items.values().map(|rows| rows.ordered).sum(), items().map(|item| item.1.total).sum());
    let oversold = items()
        .find(|(_, counts, rows)| rows.ordered > counts.total)
        .map(|(id, counts, rows)| format!("live orders hold {} units of '{id}', of {}", rows.ordered, counts.total));
    let over_limit = (tally.over_limit > 0).then(|| format!("{} orders pass their buyer's limit", tally.over_limit));
    let miscounted = items().find(|(_, counts, rows)| (counts.ordered, counts.paid) != (rows.ordered, rows.paid)).map(
        |(id, counts, rows)| {
            format!("'{id}' is counted as {counts:?}; its orders hold {}, {} paid", rows.ordered, rows.paid)
        },
    );
    let (orders, written) = (tally.orders, snapshot.head.orders);
    let lost_order = (orders != written).then(|| format!("{written} orders were stored, and {orders} are there"));
    let Totals { applied_payments, paid_by_payments, payments_without_order, refunds_due, events, .. } = *totals;
    let payments = format!(
        "{applied_payments} payments paid {paid_by_payments} of the {} paid orders, {} of them since refunded; \
         {refunds_due} refunds are due",
        tally.ever_paid, tally.refunded_count
    );
    let matched = applied_payments == tally.ever_paid && paid_by_payments == tally.ever_paid;
    let lost_payment = (payments_without_order > 0)
        .then(|| format!("{payments_without_order} payments have no order"))
        .or_else(|| (!matched).then(|| payments.clone()));
    let sequence = snapshot.head.sequence;
    let lost_event = (events != sequence).then(|| format!("the feed has {events} of {sequence} events"));
    vec![
        check("no_oversell", oversold, format!("live orders hold {held} of {total} units")),
        check("buyer_limits", over_limit, "no buyer holds more than the limit"),
        check("counters_match_orders", miscounted, "each item's counters equal the sums of its orders"),
        check("no_lost_order", lost_order, format!("all {orders} stored orders are there")),
        check("no_lost_payment", lost_payment, payments),
        check("no_lost_event", lost_event, format!("the feed has all {events} events")),
    ]
}

fn check(name: &str, fault: Option<String>, fine: impl Into<String>) -> Check {
    Check { name: name.into(), ok: fault.is_none(), detail: fault.unwrap_or_else(|| fine.into()) }
}
