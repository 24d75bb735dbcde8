//! The caller of `read.lua`: a sale's state and stock at one instant, for the cache and for reports.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    Redis,
    script::{pack, script},
};
use crate::model::{Backlog, Counts, Cursor, ItemId, SaleId, Timestamp, Unavailable};

const WINNERS_PAGE_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, Deserialize)]
pub struct SaleState {
    /// Zero if Redis does not know the sale.
    pub epoch: u64,
    /// False while the sale is missing, damaged or being rebuilt.
    pub open: bool,
    pub version: u64,
    /// The last change from MySQL.
    pub applied: u64,
    number: u64,
    hash: String,
    orders: u64,
    bytes: u64,
    units: u64,
    stored_orders: u64,
    stored_bytes: u64,
}

impl SaleState {
    /// The last entry that was queued.
    pub fn newest(&self) -> Cursor {
        let hash = u64::from_str_radix(&self.hash, 16).unwrap_or_default();
        Cursor { epoch: self.epoch, number: self.number, hash, units: self.units }
    }

    pub(super) fn backlog(&self, now: i64, oldest_at: Option<i64>) -> Backlog {
        Backlog {
            orders: self.orders.saturating_sub(self.stored_orders),
            bytes: self.bytes.saturating_sub(self.stored_bytes),
            age_ms: oldest_at.map_or(0, |at| (now - at).max(0) as u64),
        }
    }
}

/// How far a replica has read a winners' log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    epoch: u64,
    offset: u64,
    hash: String,
}

#[derive(Debug, Deserialize)]
pub struct WinnersPage {
    /// The log is not the one that was being read, and this page is its first.
    pub restarted: bool,
    /// No winner comes after this page.
    pub complete: bool,
    pub position: Position,
    digests: ByteBuf,
}

impl WinnersPage {
    pub fn digests(&self) -> impl Iterator<Item = u64> {
        self.digests.as_chunks().0.iter().map(|bytes| u64::from_be_bytes(*bytes))
    }
}

#[derive(Debug, Deserialize)]
pub struct Reading {
    pub state: SaleState,
    /// In the order asked for. Empty unless the sale is open and has the version asked for.
    pub items: Vec<Counts>,
    /// The sale as JSON, if it has another version.
    pub definition: Option<String>,
    pub winners: Option<WinnersPage>,
    now: i64,
    oldest_at: Option<i64>,
}

impl Reading {
    /// By Redis's clock.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_ms(self.now)
    }

    pub fn backlog(&self) -> Backlog {
        self.state.backlog(self.now, self.oldest_at)
    }
}

#[derive(Serialize)]
struct Call<'a> {
    version: u64,
    position: Option<&'a Position>,
    max_bytes: usize,
}

impl Redis {
    /// With a `position` it also reads on in the winners' log; without, the age of the backlog.
    pub async fn read(
        &self,
        sale: &SaleId,
        version: u64,
        items: &[ItemId],
        position: Option<&Position>,
    ) -> Result<Reading, Unavailable> {
        let call = Call { version, position, max_bytes: WINNERS_PAGE_BYTES };
        self.run(script!("read", "allow-oom"), self.0.keys.sale(sale, items), [pack(&call)]).await
    }
}
