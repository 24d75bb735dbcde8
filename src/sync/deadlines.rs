//! Work on many unpaid orders by their deadline: expiring them, and extending them all. It needs only MySQL.

use std::time::Duration;

use super::Stores;
use crate::{
    model::{Problem, SaleId, Timestamp, Unavailable},
    mysql::{Items, OrderCursor},
    telemetry::metrics,
};

/// Holds the sale's lock for some tens of milliseconds, so that purchases go on between batches.
const BATCH: usize = 1998;

pub enum ExpiryProgress {
    Done,
    /// There may be more orders after this cursor.
    More(OrderCursor),
    /// The grace period after an outage lasts this much longer.
    Suspended(Duration),
}

impl Stores {
    /// Expires one batch of the orders that were due at the last heartbeat, by MySQL's clock.
    pub async fn expire(&self, sale: &SaleId, after: Option<OrderCursor>) -> Result<ExpiryProgress, Unavailable> {
        let Some(mut txn) = self.lock_if_there(sale, Items::NONE).await? else { return Ok(ExpiryProgress::Done) };
        let now = txn.ledger.now;
        let grace = txn.get_expiry_grace().await?;
        if now < grace.ends_at {
            txn.abandon().await;
            return Ok(ExpiryProgress::Suspended(grace.ends_at.since(now)));
        }
        let next = txn.load_due(now.min(grace.heartbeat_at), after, BATCH, true).await?;
        txn.lock_ordered_items().await?;
        let ids: Vec<_> = txn.ledger.orders().iter().map(|order| order.id).collect();
        let oldest = txn.ledger.orders().first().and_then(|order| order.expires_at);
        ids.iter().for_each(|id| txn.ledger.expire(*id));
        self.commit_and_go_on(txn).await?;
        metrics().orders_expired.inc_by(ids.len() as u64);
        oldest.inspect(|deadline| metrics().expiry_lag.observe(now.since(*deadline)));
        Ok(next.map_or(ExpiryProgress::Done, ExpiryProgress::More))
    }

    /// Moves every unpaid order's deadline to at least `to`, the earliest first, and counts those that moved.
    pub async fn extend_all(&self, sale: &SaleId, to: Timestamp) -> Result<usize, Problem> {
        let (mut after, mut extended) = (None, 0);
        loop {
            let mut txn = self.lock(sale, Items::NONE).await?;
            after = txn.load_due(to - Duration::from_millis(1), after, BATCH, false).await?;
            let ids: Vec<_> = txn.ledger.orders().iter().map(|order| order.id).collect();
            ids.iter().for_each(|id| txn.ledger.extend(*id, to));
            self.commit_batch(txn).await?;
            extended += ids.len();
            if after.is_none() {
                return Ok(extended);
            }
        }
    }
}
