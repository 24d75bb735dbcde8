//! One sale's keeper: writes its queue to MySQL, verifies that the stores agree, and repairs them if not.
//!
//! Two keepers at once only waste work, since every write is a compare-and-set on the cursor in MySQL.

use std::{mem, time::Duration};

use tokio::time::Instant;

use super::{
    Stores,
    apply::BRIEFLY,
    rebuild::Cause,
    write::{ALONE_FROM_BYTES, Job, KnownBuyers, Writer, Written},
};
use crate::{
    model::{Baskets, Cursor, Head, Order, OrderId, SaleId, Timestamp, Unavailable},
    mysql::Lane,
    redis::{Batcher, Stored, Taken},
    telemetry::{Backlog, keeper_step, metrics},
};

/// How often MySQL is asked for changes that never reached Redis. It keeps returned stock within a second.
const LOOK_EVERY: Duration = Duration::from_millis(400);
/// After a failure batches start small again, so that a slow MySQL still makes headway.
const BATCH_BYTES: std::ops::RangeInclusive<usize> = 32 * 1024..=512 * 1024;
/// Lets orders that were accepted in the sale's last instant arrive before it is closed.
const SETTLE_AFTER: Duration = Duration::from_secs(1);

pub enum Progress {
    /// There may be more to do at once.
    Busy,
    /// Nothing to do for this long, unless an order is queued.
    Idle(Duration),
    /// The sale needs no keeper any more.
    Settled,
}

pub struct Keeper {
    stores: Stores,
    writer: Batcher<Writer>,
    sale: SaleId,
    reconcile_every: Duration,
    /// As last read or written. Forgotten at any doubt.
    head: Option<Head>,
    look_due: Instant,
    reconcile_due: Instant,
    applied_at_last_reconcile: u64,
    /// Committed, and announced with the next call to Redis.
    stored: Stored,
    known: KnownBuyers,
    /// Kept for as long as orders keep coming.
    baskets: Baskets,
    batch_bytes: usize,
    /// From an error until a write succeeds, so that a sale that cannot be written fails no other.
    alone: bool,
    backlog: Backlog,
}

/// Queue entries that continue the cursor.
#[derive(Default)]
struct Batch {
    to: Cursor,
    orders: Vec<Order>,
    bytes: usize,
    ids: Vec<(String, Vec<OrderId>)>,
}

impl Keeper {
    pub fn new(stores: Stores, writer: Batcher<Writer>, sale: SaleId, reconcile_every: Duration) -> Self {
        Self {
            stores,
            writer,
            sale,
            reconcile_every,
            head: None,
            look_due: Instant::now(),
            reconcile_due: Instant::now(),
            applied_at_last_reconcile: 0,
            stored: Stored::default(),
            known: KnownBuyers::default(),
            baskets: Baskets::default(),
            batch_bytes: *BATCH_BYTES.start(),
            alone: false,
            backlog: metrics().backlog.track(),
        }
    }

    /// One bounded step. After an error it can simply be called again.
    pub async fn step(&mut self) -> Result<Progress, Unavailable> {
        let progress = self.advance().await;
        if let Err(cause) = progress {
            // Either store may come back as another, so the counts are compared as soon as both answer.
            (self.batch_bytes, self.reconcile_due) = (*BATCH_BYTES.start(), Instant::now());
            self.alone = true;
            if cause != Unavailable::Redis
                && let Ok(reading) = self.stores.redis.read(&self.sale, 0, &[], None).await
            {
                self.report(reading.backlog());
            }
        }
        progress
    }

    async fn advance(&mut self) -> Result<Progress, Unavailable> {
        let (head, looked_at) = match self.head.take().filter(|_| Instant::now() < self.look_due) {
            Some(head) => (head, None),
            None => match self.stores.mysql.head(Lane::Background, &self.sale).await? {
                Some((head, now)) => (head, Some(now)),
                None => return Ok(Progress::Settled),
            },
        };
        if head.settled {
            return Ok(Progress::Settled);
        }
        if head.deleted {
            return self.stores.clear_away(&self.sale).await.map(|()| Progress::Busy);
        }
        let stored = mem::take(&mut self.stored);
        let taken = self.stores.redis.take(&self.sale, head.cursor, stored, self.batch_bytes).await?;
        self.report(taken.backlog());
        let applied = taken.state.applied;
        let batch = match verify(&head, taken, &mut self.baskets) {
            Ok(batch) => batch,
            Err(cause) => return self.rebuild(&head, cause).await,
        };
        if let Some(now) = looked_at {
            self.look_due = Instant::now() + LOOK_EVERY;
            if let Some(cause) = self.sweep(&head, applied).await? {
                return self.rebuild(&head, cause).await;
            }
            if batch.is_none() && self.is_over(&head, now).await? {
                let settling = self.stores.settle(&self.sale, head.cursor);
                return keeper_step("settle", &self.sale, settling).await.map(|()| Progress::Busy);
            }
        }
        let Some(batch) = batch else {
            (self.head, self.baskets) = (Some(head), Baskets::default());
            return Ok(Progress::Idle(self.look_due.saturating_duration_since(Instant::now())));
        };
        self.write(head.cursor, batch).await.map(|()| Progress::Busy)
    }

    async fn write(&mut self, from: Cursor, batch: Batch) -> Result<(), Unavailable> {
        let (sale, Batch { to, orders, bytes, ids }) = (self.sale.clone(), batch);
        let job = Job { sale: sale.clone(), from, to, orders, bytes, known: mem::take(&mut self.known), written: None };
        let Some(written) = keeper_step("write", &sale, self.store(job)).await? else { return Ok(()) };
        // The exceptions' waiters are not told. They become overdue, and are answered from their rows.
        for (origin, ids) in ids {
            let unpaid = ids.into_iter().filter(|id| !written.exceptions.contains(id));
            if self.stores.redis.is_own(&origin) {
                self.stores.waiters.stored(written.expires_at, unpaid);
            } else {
                self.stored.add(&origin, written.expires_at, unpaid);
            }
        }
        self.stores.apply_within(&sale, written.change, BRIEFLY).await;
        self.batch_bytes = (self.batch_bytes * 2).min(*BATCH_BYTES.end());
        (self.head, self.alone) = (Some(written.head), false);
        Ok(())
    }

    /// `None` if someone else has moved the cursor.
    async fn store(&mut self, mut job: Job) -> Result<Option<Written>, Unavailable> {
        let mut result = Ok(());
        if job.bytes < ALONE_FROM_BYTES && !self.alone {
            (job, result) = self.writer.submit(&(), job).await?;
        }
        if result.is_ok() && job.written.is_none() {
            result = self.stores.write(&mut job).await;
        }
        self.known = job.known;
        result.map(|()| job.written)
    }

    /// Applies changes that their committer could not, and now and then compares the counts.
    async fn sweep(&mut self, head: &Head, applied: u64) -> Result<Option<Cause>, Unavailable> {
        if !self.stores.catch_up(&self.sale, applied, head.change).await? {
            return Ok(Some(Cause::BrokenLink));
        }
        if Instant::now() < self.reconcile_due {
            return Ok(None);
        }
        self.reconcile_due = Instant::now() + self.reconcile_every;
        self.look_due = self.look_due.min(self.reconcile_due);
        let comparing = self.stores.compare(Lane::Background, &self.sale);
        let Some(comparison) = keeper_step("verify", &self.sale, comparing).await? else { return Ok(None) };
        comparison.redis.as_ref().map_err(|cause| *cause)?;
        if let Some(drift) = comparison.drift() {
            tracing::warn!(sale = %self.sale, drift, "Redis does not agree with MySQL");
            return Ok(Some(Cause::WrongCount));
        }
        if comparison.items.values().any(|row| row.counts.total != row.announced) {
            self.stores.record_outside_edits(&self.sale).await?;
        }
        let through = mem::replace(&mut self.applied_at_last_reconcile, applied);
        if through > 0 && through < applied {
            self.stores.mysql.forget_changes(&self.sale, through).await?;
        }
        Ok(None)
    }

    async fn is_over(&self, head: &Head, now: Timestamp) -> Result<bool, Unavailable> {
        if now < head.ends_at + SETTLE_AFTER {
            return Ok(false);
        }
        let counts = self.stores.mysql.counts(Lane::Background, &self.sale).await?;
        Ok(counts.is_some_and(|(_, items)| items.values().all(|row| row.counts.ordered == row.counts.paid)))
    }

    async fn rebuild(&mut self, head: &Head, cause: Cause) -> Result<Progress, Unavailable> {
        let rebuilding = self.stores.rebuild(&self.sale, head.cursor, cause);
        keeper_step("rebuild", &self.sale, rebuilding).await.map(|()| Progress::Busy)
    }

    fn report(&self, backlog: crate::model::Backlog) {
        self.backlog.set(backlog.orders, Duration::from_millis(backlog.age_ms));
    }
}

/// Checks that Redis continues exactly what MySQL has. One that was restored or failed over looks healthy and uses
/// the same numbers again, and only the running hash tells.
fn verify(head: &Head, taken: Taken, baskets: &mut Baskets) -> Result<Option<Batch>, Cause> {
    if !taken.state.open {
        return Err(Cause::of_closed(head));
    }
    if taken.entries.is_empty() {
        return if taken.state.newest() == head.cursor { Ok(None) } else { Err(Cause::BrokenLink) };
    }
    let mut batch = Batch { to: head.cursor, ..Batch::default() };
    for entry in taken.entries {
        batch.to = entry.continues(batch.to).ok_or(Cause::BrokenLink)?;
        let mut orders = entry.orders(&head.sale, baskets).ok_or(Cause::UnreadableEntry)?;
        batch.bytes += entry.size();
        batch.ids.push((entry.origin, orders.iter().map(|order| order.id).collect()));
        batch.orders.append(&mut orders);
    }
    Ok(Some(batch))
}
