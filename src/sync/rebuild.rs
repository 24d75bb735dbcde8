//! Replaces what Redis has of a sale with what MySQL has. Loading a new sale is the same step.
//!
//! It can be cut off anywhere: the sale then stays closed, and the next rebuild starts over with a higher epoch.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Stores,
    write::{Job, KnownBuyers},
};
use crate::{
    model::{Baskets, Counts, Cursor, Head, SaleId, Unavailable},
    mysql::{Items, Lane},
    redis::Rebuild,
    telemetry::{keeper_step, metrics},
};

const SALVAGE_BYTES: usize = 256 * 1024;
/// Keeps each call to Redis to a few milliseconds.
const LOAD_ORDERS: usize = 2000;
const LOAD_STEP: Duration = Duration::from_secs(10);
/// How long an admin request waits for another replica to load its sale.
const LOAD_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    New,
    MissingKey,
    BrokenLink,
    WrongCount,
    UnreadableEntry,
}

impl Cause {
    pub fn of_closed(head: &Head) -> Self {
        if head.cursor.epoch == head.first_epoch { Self::New } else { Self::MissingKey }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::MissingKey => "missing_key",
            Self::BrokenLink => "broken_link",
            Self::WrongCount => "wrong_count",
            Self::UnreadableEntry => "unreadable_entry",
        }
    }
}

impl Stores {
    /// Loads a sale that an admin request has just created or reopened, or waits for its keeper to.
    pub async fn ensure_loaded(&self, sale: &SaleId) -> Result<(), Unavailable> {
        let (lock, started) = (self.redis.keeper_lock(sale), Instant::now());
        while started.elapsed() < LOAD_WAIT {
            let ours = lock.try_take().await?;
            let check = async {
                let Some((head, _)) = self.mysql.head(Lane::Admin, sale).await? else { return Ok(true) };
                let redis = self.redis.read(sale, head.version, &[], None).await?.state;
                if head.settled || head.deleted || (redis.open && redis.epoch == head.cursor.epoch) {
                    return Ok(true);
                }
                if ours {
                    keeper_step("rebuild", sale, self.rebuild(sale, head.cursor, Cause::of_closed(&head))).await?;
                }
                Ok(ours)
            };
            if if ours { lock.hold(check).await.unwrap_or(Ok(false))? } else { check.await? } {
                return Ok(());
            }
            sleep(Duration::from_millis(5)).await;
        }
        Err(Unavailable::Loading)
    }

    /// Does nothing if MySQL's cursor is no longer `seen`: what looked wrong was then another keeper's work.
    pub(super) async fn rebuild(&self, sale: &SaleId, seen: Cursor, cause: Cause) -> Result<(), Unavailable> {
        let started = Instant::now();
        let Some(head) = self.fence(sale, |head| head.cursor == seen && !head.deleted).await? else {
            return Ok(());
        };
        let closed = self.redis.close(sale, head.cursor.epoch).await?;
        metrics().rebuilds.with(cause.as_str()).inc();
        if cause != Cause::New {
            tracing::warn!(%sale, cause = cause.as_str(), "rebuilding a sale in Redis");
        }
        self.salvage(&head).await?;
        let orders = self.load(&head, closed).await?;
        tracing::info!(%sale, orders, took_ms = started.elapsed().as_millis() as u64, "loaded a sale into Redis");
        Ok(())
    }

    /// Raises the epoch in MySQL, which stops every earlier writer. Only then may the sale be closed in Redis.
    pub(super) async fn fence(
        &self,
        sale: &SaleId,
        still_wanted: impl Fn(&Head) -> bool,
    ) -> Result<Option<Head>, Unavailable> {
        // Redis can be ahead if MySQL itself was restored.
        let in_redis = self.redis.read(sale, 0, &[], None).await?.state.epoch;
        let Some(mut txn) = self.mysql.lock(sale, Items::NONE).await? else { return Ok(None) };
        let head = &mut txn.ledger.head;
        if head.settled || !still_wanted(head) {
            txn.abandon().await;
            return Ok(None);
        }
        head.cursor = Cursor::start_of(head.cursor.epoch.max(in_redis) + 1);
        let head = head.clone();
        self.commit(txn).await?;
        Ok(Some(head))
    }

    /// Writes whatever the closed queue holds, of any epoch of this sale. Orders that MySQL knows are passed over.
    pub(super) async fn salvage(&self, head: &Head) -> Result<(), Unavailable> {
        let (sale, mut known) = (&head.sale, KnownBuyers::default());
        let mut after = Cursor::start_of(head.first_epoch);
        loop {
            let entries = self.redis.salvage(sale, after, SALVAGE_BYTES).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            (after.epoch, after.number) = (last.epoch, last.number);
            let (mut orders, mut baskets) = (Vec::new(), Baskets::default());
            for entry in &entries {
                match entry.orders(sale, &mut baskets) {
                    Some(mut read) => orders.append(&mut read),
                    None => tracing::error!(%sale, entry.epoch, entry.number, "dropped an unreadable queue entry"),
                }
            }
            let (from, to) = (head.cursor, head.cursor);
            let mut job = Job { sale: sale.clone(), from, to, orders, bytes: 0, known, written: None };
            self.write(&mut job).await?;
            // Its change is not applied: the sale is closed, and will be loaded from what MySQL has now.
            job.written.ok_or(Unavailable::Loading)?;
            known = job.known;
        }
    }

    /// Everything comes from one snapshot, and Redis then follows the changes from that snapshot's number.
    pub(super) async fn load(&self, fenced: &Head, mut closed: Rebuild<'_>) -> Result<u64, Unavailable> {
        let snapshot = self.mysql.snapshot(Lane::Writes, &fenced.sale, LOAD_STEP).await?;
        let mut snapshot = snapshot.filter(|now| now.head.cursor == fenced.cursor).ok_or(Unavailable::Loading)?;
        closed.wipe().await?;
        let mut page = snapshot.orders(None, LOAD_ORDERS).await?;
        while !page.is_empty() {
            (page, ()) = tokio::try_join!(snapshot.orders(page.last(), LOAD_ORDERS), closed.load(&page))?;
        }
        // An outside edit that is not announced yet will arrive as a change.
        let counts =
            |(id, row): &(_, crate::model::ItemRow)| (Clone::clone(id), Counts { total: row.announced, ..row.counts });
        let items: Vec<_> = snapshot.items.iter().map(counts).collect();
        closed.open(&snapshot.sale, &items, snapshot.head.change).await?;
        let (applied, orders) = (snapshot.head.change, snapshot.head.orders);
        snapshot.close().await;
        if let Some((head, _)) = self.mysql.head(Lane::Background, &fenced.sale).await? {
            self.catch_up(&fenced.sale, applied, head.change).await?;
        }
        Ok(orders)
    }
}
