//! The task that keeps one sale's flags and winners in step with Redis. Nothing else ever sets a flag.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::{Cache, CachedSale, View, sale::Doubts};
use crate::{
    model::{Availability, ItemId, Timestamp},
    mysql::Lane,
    redis::{Position, Reading},
};

/// A flag outlives three missed refreshes, counted from when its read was sent.
const FLAG_LIFE: u32 = 4;
/// A read that failed may have been a message's, which is not to wait for a long `cache.refresh_ms`.
const RETRY_AFTER: Duration = Duration::from_millis(250);

struct Follower {
    cache: Arc<Cache>,
    sale: Arc<CachedSale>,
    position: Position,
    full_read_due: Instant,
}

pub async fn follow(cache: Arc<Cache>, sale: Arc<CachedSale>) {
    let mut follower =
        Follower { cache, sale: sale.clone(), position: Position::default(), full_read_due: Instant::now() };
    loop {
        sale.rounds.run(follower.round()).await;
        sale.rounds.rest(follower.full_read_due).await;
    }
}

impl Follower {
    async fn round(&mut self) {
        if self.sale.is_settled() {
            return self.rest_settled().await;
        }
        let mut doubts = std::mem::take(&mut *self.sale.doubts.lock());
        if doubts.all || doubts.items.is_empty() || self.full_read_due <= Instant::now() {
            doubts.all = true;
            self.full_read_due = Instant::now() + self.cache.refresh;
        }
        while self.read(&doubts).await {
            let newer = std::mem::take(&mut *self.sale.doubts.lock());
            doubts.all |= newer.all;
            doubts.items.extend(newer.items);
        }
    }

    /// Says whether to read again at once.
    async fn read(&mut self, doubts: &Doubts) -> bool {
        let (sale, view) = (self.sale.clone(), Arc::clone(&self.sale.view()));
        let version = view.offer.sale.version;
        let items: Vec<ItemId> = if doubts.all {
            view.offer.sale.item_ids().cloned().collect()
        } else {
            doubts.items.iter().filter(|item| view.offer.index_of(item).is_some()).cloned().collect()
        };
        let (sent, sent_at) = (Instant::now(), Timestamp::now());
        let reading = self.cache.redis.read(&sale.id, version, &items, Some(&self.position)).await;
        let Some((mut reading, page)) = reading.ok().and_then(|mut reading| {
            let page = reading.winners.take()?;
            Some((reading, page))
        }) else {
            // Redis is away or the sale is closed. Buyers are owed 503, not "sold out".
            let _writing = sale.doubts.lock();
            sale.clear_flags();
            self.full_read_due = self.full_read_due.min(Instant::now() + RETRY_AFTER);
            return false;
        };
        // Measured from the sending, it errs towards a later time, so that no start is missed and no call is late.
        sale.clock_offset_ms.store(reading.now().ms() - sent_at.ms(), Relaxed);
        // The old log's winners stay: one too many costs a call to Redis, and a request that has just seen a flag
        // must still find its buyer.
        if page.restarted {
            let _writing = sale.doubts.lock();
            sale.clear_flags();
            self.full_read_due = if doubts.all { self.full_read_due } else { Instant::now() };
        }
        sale.winners.write().extend(page.digests());
        self.position = page.position;
        if reading.state.version != version {
            let newer = reading.definition.take().and_then(|json| serde_json::from_str(&json).ok());
            newer.into_iter().for_each(|newer| sale.learn(newer));
            return sale.offer().sale.version > version;
        }
        if page.complete {
            self.set_flags(&view, &items, &reading, sent + self.cache.refresh * FLAG_LIFE);
        }
        !page.complete
    }

    fn set_flags(&self, view: &View, items: &[ItemId], reading: &Reading, until: Instant) {
        let (flags, since) = (&self.sale.flags, self.sale.doubts.lock());
        if since.all {
            return;
        }
        for (item, counts) in items.iter().zip(&reading.items) {
            let Some(index) = view.offer.index_of(item).filter(|_| !since.items.contains(item)) else { continue };
            let (before, now) = (view.availability(index), counts.availability());
            view.set_availability(index, now);
            if now != Availability::Available {
                flags.set(&view.item_flags[index], until.into_std());
            } else if before != Availability::Available {
                flags.clear(&view.item_flags[index]);
            }
        }
        let state = view.offer.sale.state(reading.now());
        if since.items.is_empty() && state.refusal().is_some() {
            flags.set(&view.state_flags[state as usize], until.into_std());
        }
    }

    /// A settled sale needs no flags and no winners, only its last stock for the sale document.
    async fn rest_settled(&mut self) {
        const UNTIL_NUDGED: Duration = Duration::from_secs(3600);
        self.sale.clear_flags();
        (*self.sale.winners.write(), self.position) = Default::default();
        let counts = self.cache.mysql.counts(Lane::Background, &self.sale.id).await;
        self.full_read_due =
            Instant::now() + if counts.is_ok() { UNTIL_NUDGED } else { self.cache.refresh * FLAG_LIFE };
        let view = self.sale.view();
        for (item, row) in counts.into_iter().flatten().flat_map(|(_, items)| items) {
            view.offer.index_of(&item).inspect(|index| view.set_availability(*index, row.counts.availability()));
        }
    }
}
