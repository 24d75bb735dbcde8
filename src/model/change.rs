//! What one MySQL transaction asks of Redis. It is stored in the change log and read by `apply.lua`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{BuyerId, Counts, ItemId, OrderId};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Change {
    pub items: BTreeMap<ItemId, ItemChange>,
    pub orders: Vec<OrderChange>,
    /// A new version of the sale, with its JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sale: Option<(u64, String)>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.orders.is_empty() && self.sale.is_none()
    }
}

/// A change as the log holds it. A sale's changes are numbered without gaps.
#[derive(Clone, Debug)]
pub struct LoggedChange {
    pub number: u64,
    pub json: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ItemChange {
    /// Differences, never figures: Redis is ahead of MySQL by whatever is queued.
    pub by: Counts,
    pub added: bool,
    pub removed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OrderChange(pub BuyerId, pub OrderId, pub Fate);

/// What becomes of an order in its buyer's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Live,
    Dead,
    /// The order repeated a key. It has no row, and the key means the first order.
    Dropped,
}
