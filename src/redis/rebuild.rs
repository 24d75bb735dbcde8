//! The caller of `rebuild.lua`: closes a sale, then replaces or removes its keys, one fenced step at a time.

use foldhash::HashMap;
use serde::Serialize;

use super::{
    Redis, record,
    script::{pack, pack_list, script},
};
use crate::model::{Counts, ItemId, Order, Sale, SaleId, Unavailable};

/// A closed sale. Each step fails with [`Unavailable::Loading`] if a later epoch has taken over.
pub struct Rebuild<'a> {
    redis: &'a Redis,
    sale: &'a SaleId,
    epoch: u64,
    step: u64,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action<'a> {
    Discard { item_prefix: String },
    Close,
    Remove { item_prefix: String },
    Wipe { item_prefix: String },
    Load,
    Open { channel: &'a str, version: u64, definition: String, applied: u64, items: &'a [(ItemId, Counts)] },
}

#[derive(Serialize)]
struct Call<'a> {
    sale: &'a SaleId,
    epoch: u64,
    step: u64,
    #[serde(flatten)]
    action: Action<'a>,
}

impl Redis {
    /// Stops purchases and changes. `epoch` must already be in MySQL.
    pub async fn close<'a>(&'a self, sale: &'a SaleId, epoch: u64) -> Result<Rebuild<'a>, Unavailable> {
        let mut rebuild = Rebuild { redis: self, sale, epoch, step: 0 };
        rebuild.send(&[], vec![rebuild.call(Action::Close)]).await?;
        Ok(rebuild)
    }

    /// Deletes a sale's keys, queue and all, unless a later epoch has them. Closing it first would write a key, which a
    /// caller that is then cut off would leave behind.
    pub async fn discard(&self, sale: &SaleId, epoch: u64) -> Result<(), Unavailable> {
        let mut rebuild = Rebuild { redis: self, sale, epoch, step: 0 };
        let item_prefix = self.0.keys.item_prefix(sale);
        rebuild.send(&[], vec![rebuild.call(Action::Discard { item_prefix })]).await
    }
}

impl Rebuild<'_> {
    /// Deletes every key for good.
    pub async fn remove(mut self) -> Result<(), Unavailable> {
        let item_prefix = self.redis.0.keys.item_prefix(self.sale);
        self.send(&[], vec![self.call(Action::Remove { item_prefix })]).await
    }

    /// Empties the sale, queue and all.
    pub async fn wipe(&mut self) -> Result<(), Unavailable> {
        let item_prefix = self.redis.0.keys.item_prefix(self.sale);
        self.send(&[], vec![self.call(Action::Wipe { item_prefix })]).await
    }

    /// Adds stored orders to their buyers' records and to the winners. At most a few thousand at a time.
    pub async fn load(&mut self, orders: &[Order]) -> Result<(), Unavailable> {
        if orders.is_empty() {
            return Ok(());
        }
        let mut records = HashMap::with_capacity_and_hasher(orders.len(), Default::default());
        for order in orders {
            let record = records.entry(&order.buyer).or_insert_with(|| Vec::with_capacity(96));
            record::write_slot(record, order);
            // Entry 0 is never in the queue.
            record.extend_from_slice(&[0; 4]);
        }
        let mut call = self.call(Action::Load);
        pack_list(&mut call, records.keys(), |part, buyer| part.extend_from_slice(buyer.as_bytes()));
        pack_list(&mut call, records.values(), |part, record| part.extend_from_slice(record));
        let digests = records.keys().flat_map(|buyer| buyer.digest().to_be_bytes()).collect();
        self.send(&[], vec![call, digests]).await
    }

    /// `applied` is the last change in the snapshot that everything was loaded from.
    pub async fn open(mut self, sale: &Sale, items: &[(ItemId, Counts)], applied: u64) -> Result<(), Unavailable> {
        let channel = &self.redis.0.keys.stock_channel;
        let action = Action::Open { channel, version: sale.version, definition: sale.to_json(), applied, items };
        self.send(items, vec![self.call(action)]).await
    }

    fn call(&self, action: Action) -> Vec<u8> {
        pack(&Call { sale: self.sale, epoch: self.epoch, step: self.step, action })
    }

    async fn send(&mut self, items: &[(ItemId, Counts)], args: Vec<Vec<u8>>) -> Result<(), Unavailable> {
        let keys = self.redis.0.keys.sale(self.sale, items.iter().map(|(item, _)| item));
        let stands: bool = self.redis.run(script!("rebuild", "allow-oom"), keys, args).await?;
        self.step += 1;
        if stands { Ok(()) } else { Err(Unavailable::Loading) }
    }
}
