//! Between the stores. MySQL decides; Redis is MySQL plus the queue, and can always be rebuilt.
//!
//! Two ordered logs join them: the queue carries orders to MySQL, and the changes carry everything else to Redis.
//! Each has a cursor that is stored together with its effect, so every step here can be repeated.

mod apply;
mod audit;
mod clerk;
mod compare;
mod deadlines;
mod keeper;
mod rebuild;
mod settle;
mod waiters;
mod write;

use std::sync::Arc;

pub use clerk::Clerk;
pub use deadlines::ExpiryProgress;
pub use keeper::{Keeper, Progress};
pub use waiters::{Commit, Waiters};
pub use write::Writer;

use crate::{
    model::{Problem, SaleId, Unavailable},
    mysql::{Items, Mysql, Txn},
    redis::Redis,
};

/// Both stores, and the requests that wait on the way from one to the other. A cheap handle.
#[derive(Clone)]
pub struct Stores {
    pub redis: Redis,
    pub mysql: Mysql,
    pub waiters: Arc<Waiters>,
}

impl Stores {
    pub fn new(redis: Redis, mysql: Mysql) -> Self {
        Self { redis, mysql, waiters: Arc::default() }
    }

    /// Starts a transaction on a sale that exists.
    pub async fn lock(&self, sale: &SaleId, items: Items<'_>) -> Result<Txn, Problem> {
        self.lock_if_there(sale, items).await?.ok_or_else(Problem::sale_not_found)
    }

    async fn lock_if_there(&self, sale: &SaleId, items: Items<'_>) -> Result<Option<Txn>, Unavailable> {
        match self.mysql.lock(sale, items).await? {
            Some(txn) if txn.ledger.head.deleted => {
                txn.abandon().await;
                Ok(None)
            }
            txn => Ok(txn),
        }
    }
}
