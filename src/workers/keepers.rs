//! Gives every unsettled sale one keeper in the fleet: each worker replica stands by, and the lock picks one.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Next, Worker, run};
use crate::{
    model::{SaleId, Unavailable},
    redis::{Batcher, Signal},
    sync::{Keeper, Progress, Stores, Writer},
};

/// The first tries are quick, because the request that creates a sale holds its lock for a moment.
const TRY_EVERY: std::ops::RangeInclusive<Duration> = Duration::from_millis(5)..=Duration::from_millis(250);
/// A replica hangs back this long for each sale that it keeps, so that sales spread over the fleet.
const RESTRAINT: Duration = Duration::from_millis(3);

pub struct Keepers {
    stores: Stores,
    writer: Batcher<Writer>,
    reconcile_every: Duration,
    /// The sales that this replica keeps.
    kept: Mutex<HashMap<SaleId, Arc<Notify>>>,
}

struct Keeping {
    keeper: Keeper,
    queued: Arc<Notify>,
}

impl Worker for Keeping {
    const NAME: &'static str = "keeper";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        Ok(match self.keeper.step().await? {
            Progress::Busy => Next::Now,
            Progress::Idle(rest) => Next::After(rest),
            Progress::Settled => Next::Done,
        })
    }

    async fn woken(&mut self) {
        self.queued.notified().await;
    }
}

impl Keepers {
    pub fn new(stores: Stores, reconcile_every: Duration) -> Self {
        Self { writer: Batcher::new(Writer(stores.clone())), stores, reconcile_every, kept: Mutex::default() }
    }

    pub fn hear(&self, signal: Signal) {
        match signal {
            Signal::Queued(sale) => drop(self.kept.lock().get(sale).inspect(|queued| queued.notify_one())),
            Signal::Gap => self.kept.lock().values().for_each(|queued| queued.notify_one()),
            Signal::Stock(_) | Signal::Stored(_) => {}
        }
    }

    /// Returns after `stop`, once the locks are released.
    pub async fn run(self: Arc<Self>, mut unsettled: watch::Receiver<Vec<SaleId>>, stop: CancellationToken) {
        let (mut tasks, mut standing_by) = (JoinSet::new(), HashMap::<SaleId, DropGuard>::default());
        loop {
            let mut before = std::mem::take(&mut standing_by);
            for sale in unsettled.borrow_and_update().iter() {
                let guard = before.remove(sale).unwrap_or_else(|| {
                    let stop = stop.child_token();
                    tasks.spawn(self.clone().stand_by(sale.clone(), stop.clone()));
                    stop.drop_guard()
                });
                standing_by.insert(sale.clone(), guard);
            }
            drop(before);
            while tasks.try_join_next().is_some() {}
            if !matches!(stop.run_until_cancelled(unsettled.changed()).await, Some(Ok(()))) {
                break;
            }
        }
        drop(standing_by);
        while tasks.join_next().await.is_some() {}
    }

    async fn stand_by(self: Arc<Self>, sale: SaleId, stop: CancellationToken) {
        let lock = self.stores.redis.keeper_lock(&sale).only_while(self.stores.mysql.reachability());
        let mut pause = Duration::ZERO;
        loop {
            let restraint = (RESTRAINT * self.kept.lock().len() as u32).min(*TRY_EVERY.end());
            let trying = async {
                sleep(pause + restraint).await;
                lock.try_take().await
            };
            match stop.run_until_cancelled(trying).await {
                None => return,
                Some(Ok(true)) => {
                    let queued = Arc::new(Notify::new());
                    self.kept.lock().insert(sale.clone(), queued.clone());
                    let keeper =
                        Keeper::new(self.stores.clone(), self.writer.clone(), sale.clone(), self.reconcile_every);
                    lock.hold(run(Keeping { keeper, queued: queued.clone() }, stop.clone())).await;
                    self.kept.lock().retain(|_, other| !Arc::ptr_eq(other, &queued));
                    pause = *TRY_EVERY.end();
                }
                Some(_) => pause = (pause * 2).clamp(*TRY_EVERY.start(), *TRY_EVERY.end()),
            }
        }
    }
}
