//! What a replica knows without asking a store: the sales, and which items are sold out.
//!
//! The cache may refuse and never grants. What it gives up is freshness: after a lost message it can refuse for up
//! to four `cache.refresh_ms`, where it would otherwise be wrong for a few milliseconds.

mod catalog;
mod document;
mod flags;
mod follow;
mod rounds;
mod sale;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use tokio::sync::watch;

pub use document::Document;
pub use rounds::Rounds;
pub use sale::{CachedSale, View};

use crate::{
    model::{Problem, SaleId, Unavailable},
    mysql::Mysql,
    redis::{Redis, Signal},
    telemetry::metrics,
};
use flags::Flags;

pub struct Cache {
    redis: Redis,
    mysql: Mysql,
    refresh: Duration,
    flags: Flags,
    sales: ArcSwap<HashMap<SaleId, Arc<CachedSale>>>,
    unsettled: watch::Sender<Vec<SaleId>>,
    catalog: Rounds,
    /// Whether the last look at MySQL's catalog succeeded.
    catalog_known: AtomicBool,
}

impl Cache {
    pub fn new(redis: Redis, mysql: Mysql, refresh: Duration) -> Self {
        Self {
            redis,
            mysql,
            refresh,
            flags: Flags::new(),
            sales: ArcSwap::default(),
            unsettled: watch::Sender::default(),
            catalog: Rounds::default(),
            catalog_known: AtomicBool::new(false),
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<CachedSale>> {
        self.sales.load().get(id).cloned()
    }

    /// An unknown id causes no store call. It only waits for a look at the catalog that was already asked for.
    pub async fn find(&self, id: &str) -> Result<Arc<CachedSale>, Problem> {
        if let Some(sale) = self.get(id) {
            return Ok(sale);
        }
        Box::pin(self.catalog.caught_up()).await;
        let missing = || if self.is_loaded() { Problem::sale_not_found() } else { Unavailable::Mysql.into() };
        self.get(id).ok_or_else(missing)
    }

    pub fn all(&self) -> Vec<Arc<CachedSale>> {
        self.sales.load().values().cloned().collect()
    }

    /// The sales that need a keeper.
    pub fn unsettled(&self) -> watch::Receiver<Vec<SaleId>> {
        self.unsettled.subscribe()
    }

    pub fn is_loaded(&self) -> bool {
        self.catalog_known.load(Relaxed)
    }

    /// Waits for a fresh look at the catalog. Callers at one time share one.
    pub async fn reread_catalog(&self) {
        self.catalog.fresh().await;
    }

    /// The subscriber's part: clears flags at once, and has the items read again.
    pub fn hear(&self, signal: Signal) {
        match signal {
            Signal::Stock(message) => {
                let (sale, item) = message.split_once('/').unwrap_or((message, ""));
                match self.get(sale) {
                    Some(sale) if !sale.is_settled() => sale.doubt_item(item),
                    _ => self.catalog.nudge(),
                }
            }
            Signal::Gap => {
                metrics().cache_resets.inc();
                self.sales.load().values().filter(|sale| !sale.is_settled()).for_each(|sale| sale.doubt_all());
            }
            Signal::Queued(_) | Signal::Stored(_) => {}
        }
    }
}
