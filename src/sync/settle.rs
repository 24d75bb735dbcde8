//! The two ways in which a sale leaves Redis: settled when it is over, and cleared away when it is deleted.
//!
//! The keys go before MySQL is marked. A crash in between costs one more rebuild, and never leaves keys behind.

use super::Stores;
use crate::{
    model::{Cursor, SaleId, Unavailable},
    mysql::Items,
};

impl Stores {
    /// If the sale turns out to have an unpaid order or a later end, it stays unsettled and its keeper loads it again.
    pub(super) async fn settle(&self, sale: &SaleId, seen: Cursor) -> Result<(), Unavailable> {
        let Some(fenced) = self.fence(sale, |head| head.cursor == seen && !head.deleted).await? else {
            return Ok(());
        };
        let closed = self.redis.close(sale, fenced.cursor.epoch).await?;
        self.salvage(&fenced).await?;
        closed.remove().await?;
        let Some(mut txn) = self.mysql.lock(sale, Items::All).await? else { return Ok(()) };
        let ledger = &mut txn.ledger;
        let all_paid = ledger.items.values().all(|row| row.counts.ordered == row.counts.paid);
        let over = ledger.head.cursor == fenced.cursor && ledger.head.ends_at <= ledger.now && all_paid;
        ledger.head.settled |= over;
        self.commit(txn).await?;
        if over {
            tracing::info!(%sale, "settled a sale");
            self.mysql.forget_changes(sale, fenced.change).await?;
        }
        Ok(())
    }

    /// Removes the keys and rows of a deleted sale. Its head stays, so that a namesake gets later epochs.
    /// The request that deletes it and its keeper may both be at this.
    pub async fn clear_away(&self, sale: &SaleId) -> Result<(), Unavailable> {
        if let Some(fenced) = self.fence(sale, |head| head.deleted).await? {
            self.redis.discard(sale, fenced.cursor.epoch).await?;
        }
        self.purge(sale).await
    }

    /// Each chunk is deleted under the sale's lock, so it can never be a namesake's rows.
    pub async fn purge(&self, sale: &SaleId) -> Result<(), Unavailable> {
        while let Some(mut txn) = self.mysql.lock(sale, Items::NONE).await? {
            if !txn.ledger.head.deleted || txn.ledger.head.settled {
                txn.abandon().await;
                break;
            }
            txn.ledger.head.settled = txn.purge().await?;
            self.commit(txn).await?;
        }
        Ok(())
    }
}
