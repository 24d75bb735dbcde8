//! Writes queued orders to MySQL, many in one transaction, behind the stock and limit guards.
//!
//! A transaction costs as much as dozens of orders, so a replica's keepers share one when their batches are small. It
//! waits for no sale's or item's row: a sale that is busy with payments, or held by an outside tool, goes on alone.

use std::{mem, slice, time::Duration};

use foldhash::HashSet;
use tokio::time::Instant;

use super::Stores;
use crate::{
    model::{
        BuyerId, Cursor, Head, Ledger, LoggedChange, Order, OrderId, SaleId, Status, Timestamp, Unavailable, items_of,
    },
    mysql::{IfLocked, Items, Joint},
    redis::Batches,
    telemetry::metrics,
};

/// A batch of this many bytes in the queue is worth a transaction, and a MySQL thread, of its own.
pub(super) const ALONE_FROM_BYTES: usize = 32 * 1024;
const MAX_JOINT_BYTES: usize = 512 * 1024;
const MAX_JOINT_SALES: usize = 256;
/// A keeper that takes over a larger sale looks every buyer up instead of reading them all under the lock.
const MAX_ORDERS_TO_READ: u64 = 200_000;
const MAX_KNOWN_BUYERS: usize = 8_000_000;

/// Hashes of all buyers who have a row, so that the guards need not look for a newcomer's earlier orders.
///
/// It comes from MySQL alone, and is trusted only while the sale's count of rows shows that nobody else has written.
#[derive(Default)]
pub struct KnownBuyers {
    /// The sale's first epoch and its count of rows.
    complete_at: Option<(u64, u64)>,
    hashes: HashSet<u32>,
}

impl KnownBuyers {
    fn is_complete(&self, head: &Head) -> bool {
        self.complete_at == Some((head.first_epoch, head.orders)) && self.hashes.len() <= MAX_KNOWN_BUYERS
    }

    fn must_read(&self, head: &Head) -> bool {
        !self.is_complete(head) && (1..=MAX_ORDERS_TO_READ).contains(&head.orders)
    }

    /// The buyers who may have orders already.
    async fn returning<'a>(
        &mut self,
        txn: &mut Joint,
        head: &Head,
        orders: &'a [Order],
    ) -> Result<Vec<&'a BuyerId>, Unavailable> {
        let buyers = orders.iter().map(|order| &order.buyer);
        if !self.is_complete(head) {
            *self = Self::default();
            if self.must_read(head) {
                self.hashes = txn.buyers(&head.sale).await?.iter().map(|buyer| buyer.digest() as u32).collect();
            } else if head.orders > 0 {
                return Ok(buyers.collect());
            }
            self.complete_at = Some((head.first_epoch, head.orders));
        }
        Ok(buyers.filter(|buyer| !self.hashes.insert(buyer.digest() as u32)).collect())
    }

    fn committed(&mut self, head: &Head) {
        self.complete_at = self.complete_at.map(|_| (head.first_epoch, head.orders));
    }
}

/// One sale's orders, to be stored if its cursor still stands at `from`.
pub struct Job {
    pub sale: SaleId,
    pub from: Cursor,
    pub to: Cursor,
    pub orders: Vec<Order>,
    /// Their size in the queue.
    pub bytes: usize,
    pub known: KnownBuyers,
    /// Set once they are committed. A job that a transaction has left out is still whole, unless that failed.
    pub written: Option<Written>,
}

pub struct Written {
    pub head: Head,
    pub expires_at: Timestamp,
    /// The orders that did not become unpaid: failed, duplicates, or stored before.
    pub exceptions: HashSet<OrderId>,
    /// Returns their units to Redis.
    pub change: Option<LoggedChange>,
    unpaid: u64,
    failed: u64,
}

/// Runs the transactions that a replica's keepers share, one at a time.
pub struct Writer(pub Stores);

impl Batches for Writer {
    type Line = ();
    type Request = Job;
    /// A job comes back after a failure too, since its known buyers are costly to read again.
    type Reply = (Job, Result<(), Unavailable>);

    const NAME: &'static str = "write_batcher";
    const MAX_WAITING: usize = 16_384;
    const MAX_WAIT: Duration = Duration::from_secs(3);

    /// A sale can be here twice, if its keeper was replaced while a job waited.
    fn take<'a>(&self, waiting: impl Iterator<Item = &'a Job>) -> usize {
        let (mut bytes, mut sales) = (0, HashSet::default());
        let fits = |next: &&'a Job| {
            bytes += next.bytes;
            bytes <= MAX_JOINT_BYTES && sales.insert(&next.sale)
        };
        waiting.take(MAX_JOINT_SALES).take_while(fits).count()
    }

    async fn call(&self, (): &(), mut jobs: Vec<Job>) -> Result<Vec<Self::Reply>, Unavailable> {
        let result = self.0.write_together(&mut jobs, IfLocked::Skip).await;
        Ok(jobs.into_iter().map(|job| (job, result)).collect())
    }
}

impl Stores {
    /// Stores a job in a transaction of its own, unless someone else has moved the cursor.
    pub(super) async fn write(&self, job: &mut Job) -> Result<(), Unavailable> {
        self.write_together(slice::from_mut(job), IfLocked::Wait).await
    }

    async fn write_together(&self, jobs: &mut [Job], if_locked: IfLocked) -> Result<(), Unavailable> {
        let started = Instant::now();
        let (mut txn, mut jobs) = self.lock_for(jobs, if_locked).await?;
        let mut returning = Vec::new();
        for (at, Job { known, orders, .. }) in jobs.iter_mut().enumerate() {
            let head = txn.ledgers[at].head.clone();
            returning.push(known.returning(&mut txn, &head, orders).await?);
        }
        txn.load_orders_of(&returning).await?;

        let count: usize = jobs.iter().map(|job| job.orders.len()).sum();
        let decided: Vec<_> = txn.ledgers.iter_mut().zip(&mut jobs).map(|(ledger, job)| place(ledger, job)).collect();
        let changes = txn.commit().await?;

        for ((job, written), change) in jobs.into_iter().zip(decided).zip(changes) {
            metrics().orders_written.inc_by(written.unpaid);
            metrics().orders_failed.inc_by(written.failed);
            job.known.committed(&written.head);
            job.written = Some(Written { change, ..written });
        }
        if count > 0 {
            metrics().write_batch.observe(count);
            metrics().write_latency.observe(started.elapsed());
        }
        Ok(())
    }

    /// The transaction, and the job of each of its ledgers.
    async fn lock_for<'a>(
        &self,
        jobs: &'a mut [Job],
        if_locked: IfLocked,
    ) -> Result<(Joint, Vec<&'a mut Job>), Unavailable> {
        let items: Vec<_> = jobs.iter().map(|job| items_of(&job.orders)).collect();
        let wanted: Vec<_> = jobs.iter().zip(&items).map(|(job, items)| (&job.sale, Items::These(items))).collect();
        let mut txn = self.mysql.lock_together(&wanted, if_locked).await?;
        let (mut locked, mut ready) = (mem::take(&mut txn.ledgers).into_iter().peekable(), Vec::new());
        for job in jobs {
            let Some(ledger) = locked.next_if(|ledger| ledger.head.sale == job.sale) else { continue };
            let holds_others_up = if_locked == IfLocked::Skip && job.known.must_read(&ledger.head);
            if ledger.head.cursor == job.from && !ledger.head.deleted && !holds_others_up {
                txn.ledgers.push(ledger);
                ready.push(job);
            }
        }
        Ok((txn, ready))
    }
}

fn place(ledger: &mut Ledger, job: &mut Job) -> Written {
    let (mut exceptions, mut unpaid, mut failed) = (HashSet::default(), 0, 0);
    ledger.reserve(job.orders.len());
    for order in mem::take(&mut job.orders) {
        let id = order.id;
        match ledger.place(order) {
            Some(Status::Unpaid) => unpaid += 1,
            status => {
                failed += u64::from(status.is_some());
                exceptions.insert(id);
            }
        }
    }
    ledger.head.cursor = job.to;
    let expires_at = ledger.now + ledger.head.payment_window;
    Written { head: ledger.head.clone(), expires_at, exceptions, change: None, unpaid, failed }
}
