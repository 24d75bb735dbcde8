//! Puts outside edits of the stock on sale at once. One replica follows the binlog, and the others stand by.
//!
//! Nothing depends on it: every keeper finds the same edits at its next reconcile.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Next, Worker, run};
use crate::{
    config::BinlogMode,
    model::Unavailable,
    mysql::{Binlog, BinlogError},
    sync::Stores,
    telemetry::Health,
};

const TRY_LOCK_EVERY: Duration = Duration::from_millis(500);
/// A privilege that is granted later takes effect without a restart.
const TRY_UNREADABLE_EVERY: Duration = Duration::from_secs(5);

/// Returns after `stop`, once the lock is released.
pub async fn follow_binlog(stores: Stores, mode: BinlogMode, stop: CancellationToken) {
    if mode == BinlogMode::Off {
        return stop.cancelled().await;
    }
    let lock = stores.redis.fleet_lock("binlog").only_while(stores.mysql.reachability());
    while let Some(taken) = stop.run_until_cancelled(lock.try_take()).await {
        if taken == Ok(true) {
            let required = (mode == BinlogMode::On).then(|| Health::new("mysql_binlog"));
            let follower = Follower { stores: stores.clone(), required, binlog: None, look_due: false, told: false };
            lock.hold(run(follower, stop.clone())).await;
        }
        stop.run_until_cancelled(sleep(TRY_LOCK_EVERY)).await;
    }
}

struct Follower {
    stores: Stores,
    /// With `sync.binlog = "on"`, a log that cannot be followed is an outage.
    required: Option<Health>,
    binlog: Option<Binlog>,
    /// Stays set until a look has succeeded.
    look_due: bool,
    /// Whether the log says that the binlog is unreadable.
    told: bool,
}

impl Worker for Follower {
    const NAME: &'static str = "binlog";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        if self.look_due {
            for sale in self.stores.mysql.edited_sales().await? {
                self.stores.record_outside_edits(&sale).await?;
            }
            self.look_due = false;
        }
        let Err(error) = self.await_reason_to_look().await else {
            self.look_due = true;
            return Ok(Next::Now);
        };
        self.binlog = None;
        self.required.as_ref().inspect(|health| health.failed(&error));
        let BinlogError::Unreadable(cause) = error else { return Err(Unavailable::Mysql) };
        if !std::mem::replace(&mut self.told, true) {
            tracing::info!(cause, "the binlog is not readable; outside edits are found every sync.reconcile_ms");
        }
        Ok(Next::After(TRY_UNREADABLE_EVERY))
    }
}

impl Follower {
    /// A new stream is one too: it begins at the log's end, past any edit that was made while nobody followed.
    async fn await_reason_to_look(&mut self) -> Result<(), BinlogError> {
        if let Some(binlog) = &mut self.binlog {
            return binlog.next_edit().await;
        }
        (self.binlog, self.told) = (Some(self.stores.mysql.binlog().await?), false);
        self.required.as_ref().inspect(|health| health.ok());
        tracing::info!("following the binlog");
        Ok(())
    }
}
