//! Expires unpaid orders. Every worker replica does this: the sale's lock lets one win, and no Redis is needed.

use std::time::Duration;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};

use super::{Next, Worker};
use crate::{
    model::{SaleId, Unavailable},
    mysql::OrderCursor,
    sync::{ExpiryProgress, Stores},
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const SALES_AT_ONCE: usize = 4;

pub struct Expiry {
    stores: Stores,
    is_suspended: bool,
    /// Where each sale's sweep goes on.
    sweeps: HashMap<SaleId, OrderCursor>,
}

impl Expiry {
    pub fn new(stores: Stores) -> Self {
        Self { stores, is_suspended: false, sweeps: HashMap::default() }
    }
}

impl Worker for Expiry {
    const NAME: &'static str = "expiry";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        let (stores, before) = (&self.stores, &std::mem::take(&mut self.sweeps));
        let sales = stores.mysql.overdue_sales().await?;
        if !sales.is_empty() && before.is_empty() {
            // Expiry continues while Redis is unreachable.
            let min_grace = stores.redis.get_requested_expiry_grace().await.unwrap_or_default();
            stores.mysql.record_heartbeat(Duration::ZERO, min_grace).await?;
        }
        let expire = |sale: SaleId| async move { (stores.expire(&sale, before.get(&sale).copied()).await, sale) };
        let results: Vec<_> = stream::iter(sales).map(expire).buffer_unordered(SALES_AT_ONCE).collect().await;
        let mut failure = None;
        let mut remaining_grace = None;
        for (result, sale) in results {
            match result {
                Ok(ExpiryProgress::Done) => {}
                Ok(ExpiryProgress::More(cursor)) => _ = self.sweeps.insert(sale, cursor),
                Ok(ExpiryProgress::Suspended(remaining)) => remaining_grace = Some(remaining),
                Err(cause) => failure = Some(cause),
            }
        }
        if let Some(remaining) = remaining_grace.filter(|_| !self.is_suspended) {
            tracing::info!(grace_ms = remaining.as_millis() as u64, "holding expiry back after a MySQL outage");
        }
        self.is_suspended = remaining_grace.is_some();
        failure.map_or(Ok(if self.sweeps.is_empty() { Next::After(LOOK_EVERY) } else { Next::Now }), Err)
    }
}
