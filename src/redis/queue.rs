//! Reading a sale's queue: in order for the keeper, whole for a rebuild, and by buyer for polling.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    Redis, SaleState, Stored, record,
    script::{pack, script},
};
use crate::model::{Backlog, Baskets, BuyerId, Cursor, Order, SaleId, Unavailable};

/// The orders of one reserve call. Every field may be missing, so that damage shows as an unreadable entry.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub epoch: u64,
    pub number: u64,
    /// The replica whose requests wait for these orders.
    pub origin: String,
    hash: ByteBuf,
    previous: ByteBuf,
    units: u64,
    at: i64,
    v1: Option<ByteBuf>,
}

fn parse_hash(text: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok()
}

impl Entry {
    /// The cursor after this entry, if the entry is the very next one after `cursor`.
    pub fn continues(&self, cursor: Cursor) -> Option<Cursor> {
        let linked = (self.epoch, self.number) == (cursor.epoch, cursor.number + 1)
            && parse_hash(&self.previous) == Some(cursor.hash);
        let hash = parse_hash(&self.hash).filter(|_| linked)?;
        Some(Cursor { epoch: self.epoch, number: self.number, hash, units: self.units })
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.v1.as_ref().map_or(0, |body| body.len())
    }

    pub fn orders(&self, sale: &SaleId, baskets: &mut Baskets) -> Option<Vec<Order>> {
        record::read_entry(self.v1.as_ref()?, sale, baskets, |_| true)
    }
}

#[derive(Debug, Deserialize)]
pub struct Taken {
    pub state: SaleState,
    pub entries: Vec<Entry>,
    now: i64,
}

impl Taken {
    pub fn backlog(&self) -> Backlog {
        self.state.backlog(self.now, self.entries.first().map(|entry| entry.at))
    }
}

#[derive(Serialize)]
struct After {
    epoch: u64,
    number: u64,
    hash: String,
    max_bytes: usize,
}

impl After {
    fn pack(cursor: Cursor, max_bytes: usize) -> Vec<u8> {
        pack(&Self { epoch: cursor.epoch, number: cursor.number, hash: format!("{:016x}", cursor.hash), max_bytes })
    }
}

#[derive(Serialize)]
struct OfBuyer<'a> {
    buyer: &'a BuyerId,
}

#[derive(Deserialize)]
struct Found {
    open: bool,
    entries: Vec<Entry>,
}

impl Redis {
    /// `cursor` must be one that MySQL has committed: the entries up to it are dropped.
    pub async fn take(
        &self,
        sale: &SaleId,
        cursor: Cursor,
        stored: Stored,
        max_bytes: usize,
    ) -> Result<Taken, Unavailable> {
        let announcements = stored.0.into_iter().flat_map(|(to, ids)| [self.0.keys.stored_channel(&to).into(), ids]);
        let args: Vec<_> = [After::pack(cursor, max_bytes)].into_iter().chain(announcements).collect();
        self.run(script!("take", "allow-oom"), self.0.keys.sale(sale, []), args).await
    }

    /// The entries after `cursor`'s epoch and number, linked or not.
    pub async fn salvage(&self, sale: &SaleId, cursor: Cursor, max_bytes: usize) -> Result<Vec<Entry>, Unavailable> {
        self.run(script!("salvage", "allow-oom"), self.0.keys.sale(sale, []), [After::pack(cursor, max_bytes)]).await
    }

    /// A buyer's orders that the queue still holds. Ask this before MySQL, or an order can pass between the two.
    pub async fn queued(&self, sale: &SaleId, buyer: &BuyerId) -> Result<Vec<Order>, Unavailable> {
        let call = pack(&OfBuyer { buyer });
        let found: Found = self.run(script!("queued", "allow-oom"), self.0.keys.sale(sale, []), [call]).await?;
        if !found.open {
            return Err(Unavailable::Loading);
        }
        let mut baskets = Baskets::default();
        let read =
            |entry: &Entry| record::read_entry(entry.v1.as_ref()?, sale, &mut baskets, |id| id == buyer.as_bytes());
        Ok(found.entries.iter().filter_map(read).flatten().collect())
    }
}
