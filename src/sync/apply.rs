//! Carries MySQL's changes to Redis: at once by whoever committed one, and otherwise by the keeper's sweep.

use std::time::Duration;

use tokio::time::timeout;

use super::Stores;
use crate::{
    model::{LoggedChange, SaleId, Unavailable},
    mysql::{Items, Txn},
    redis::CALL_TIMEOUT,
};

/// Batches of payments and expiries must keep their pace while Redis is frozen.
pub(super) const BRIEFLY: Duration = Duration::from_millis(300);

impl Stores {
    /// Commits, and then brings Redis up to date if it can be reached.
    pub async fn commit(&self, txn: Txn) -> Result<(), Unavailable> {
        self.commit_within(txn, CALL_TIMEOUT * 2).await
    }

    pub(super) async fn commit_batch(&self, txn: Txn) -> Result<(), Unavailable> {
        self.commit_within(txn, BRIEFLY).await
    }

    async fn commit_within(&self, txn: Txn, patience: Duration) -> Result<(), Unavailable> {
        let sale = txn.ledger.head.sale.clone();
        self.apply_within(&sale, txn.commit().await?, patience).await;
        Ok(())
    }

    /// Commits, and lets Redis apply the change while MySQL works on the next batch.
    pub(super) async fn commit_and_go_on(&self, txn: Txn) -> Result<(), Unavailable> {
        let (stores, sale, change) = (self.clone(), txn.ledger.head.sale.clone(), txn.commit().await?);
        tokio::spawn(async move { stores.apply_within(&sale, change, BRIEFLY).await });
        Ok(())
    }

    /// The change is in the log, so a failure here only leaves it to the sweep.
    pub(super) async fn apply_within(&self, sale: &SaleId, change: Option<LoggedChange>, patience: Duration) {
        if let Some(change) = change {
            let _ = timeout(patience, self.apply(sale, change)).await;
        }
    }

    async fn apply(&self, sale: &SaleId, change: LoggedChange) -> Result<bool, Unavailable> {
        let number = change.number;
        let redis = self.redis.apply(sale, change).await?;
        Ok(!redis.open || self.catch_up(sale, redis.applied, number).await?)
    }

    /// Applies the changes after `applied`, up to `wanted`. False if the log no longer reaches back that far.
    pub(super) async fn catch_up(&self, sale: &SaleId, mut applied: u64, wanted: u64) -> Result<bool, Unavailable> {
        while applied < wanted {
            let changes = self.mysql.changes(sale, applied).await?;
            if changes.first().is_none_or(|next| next.number != applied + 1) {
                return Ok(false);
            }
            for change in changes {
                if change.number == applied + 1 {
                    let redis = self.redis.apply(sale, change).await?;
                    if !redis.open {
                        return Err(Unavailable::Loading);
                    }
                    applied = redis.applied;
                }
            }
        }
        Ok(true)
    }

    /// Records each total that an outside tool has edited as an adjustment. Locking the items is all that it takes.
    pub async fn record_outside_edits(&self, sale: &SaleId) -> Result<(), Unavailable> {
        match self.mysql.lock(sale, Items::All).await? {
            Some(txn) => self.commit(txn).await,
            None => Ok(()),
        }
    }
}
