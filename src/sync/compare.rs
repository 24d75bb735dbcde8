//! Sets Redis beside MySQL at the same change, so that they must differ by exactly the queue, even mid-sale.

use std::collections::BTreeMap;

use super::Stores;
use crate::{
    model::{Head, ItemId, ItemRow, ItemStock, SaleId, Stock, Unavailable},
    mysql::{Items, Lane},
    redis::Reading,
};

pub struct Comparison {
    pub head: Head,
    pub items: BTreeMap<ItemId, ItemRow>,
    /// Read after MySQL, with the items in the same order.
    pub redis: Result<Reading, Unavailable>,
}

impl Stores {
    /// `None` if there is no such sale.
    pub(super) async fn compare(&self, lane: Lane, sale: &SaleId) -> Result<Option<Comparison>, Unavailable> {
        for _ in 0..2 {
            match self.read_both(lane, sale).await? {
                Some(both) if both.redis.as_ref().is_ok_and(|redis| redis.state.applied != both.head.change) => {}
                level => return Ok(level),
            }
        }
        // Changes come too fast to catch both stores at one of them. The sale's lock stops them for a moment.
        let Some(txn) = self.mysql.lock(sale, Items::NONE).await? else { return Ok(None) };
        let both = self.read_both(lane, sale).await;
        txn.abandon().await;
        both
    }

    async fn read_both(&self, lane: Lane, sale: &SaleId) -> Result<Option<Comparison>, Unavailable> {
        let Some((head, items)) = self.mysql.counts(lane, sale).await? else { return Ok(None) };
        let ids: Vec<_> = items.keys().cloned().collect();
        let read = || async {
            let reading = self.redis.read(sale, head.version, &ids, None).await?;
            let loaded = reading.state.open && reading.state.epoch == head.cursor.epoch;
            if loaded { Ok(reading) } else { Err(Unavailable::Loading) }
        };
        let mut redis = if head.settled { Err(Unavailable::Loading) } else { read().await };
        if let Some(applied) = redis.as_ref().ok().map(|redis| redis.state.applied).filter(|at| *at < head.change) {
            redis = match self.catch_up(sale, applied, head.change).await {
                Ok(_) => read().await,
                Err(cause) => Err(cause),
            };
        }
        Ok(Some(Comparison { head, items, redis }))
    }

    /// The items are in the order of their ids.
    pub async fn stock(&self, sale: &SaleId) -> Result<Option<Stock>, Unavailable> {
        let Some(Comparison { items, redis, .. }) = self.compare(Lane::Admin, sale).await? else { return Ok(None) };
        let redis = redis.ok();
        let item = |(index, (id, row)): (usize, (ItemId, ItemRow))| {
            let (total, stored) = (row.announced, row.counts);
            let in_redis = redis.as_ref().and_then(|redis| redis.items.get(index));
            let queued = in_redis.map_or(0, |counts| (counts.ordered - stored.ordered).max(0));
            let available = (total - stored.ordered - queued).max(0);
            ItemStock { id, total, available, queued, unpaid: stored.ordered - stored.paid, paid: stored.paid }
        };
        let items = items.into_iter().enumerate().map(item).collect();
        let node = if redis.is_some() { self.redis.node(sale).await } else { None };
        Ok(Some(Stock { items, backlog: redis.map(|redis| redis.backlog()), node }))
    }
}

impl Comparison {
    /// What is wrong, if Redis was read and is not MySQL plus the queue.
    pub fn drift(&self) -> Option<String> {
        let (head, redis) = (&self.head, self.redis.as_ref().ok()?);
        let (applied, version) = (redis.state.applied, redis.state.version);
        if (applied, version) != (head.change, head.version) {
            let (change, ours) = (head.change, head.version);
            return Some(format!("Redis is at change {applied} and version {version}, MySQL at {change} and {ours}"));
        }
        let mut ahead = 0;
        for ((id, row), counts) in self.items.iter().zip(&redis.items) {
            if (counts.total, counts.paid) != (row.announced, row.counts.paid) || counts.ordered < row.counts.ordered {
                return Some(format!("'{id}' is {counts:?} in Redis and {:?} in MySQL", row.counts));
            }
            ahead += counts.ordered - row.counts.ordered;
        }
        let queued = redis.state.newest().units as i64 - head.cursor.units as i64;
        (ahead != queued).then(|| format!("Redis has {ahead} more units ordered than MySQL, but {queued} are queued"))
    }
}
