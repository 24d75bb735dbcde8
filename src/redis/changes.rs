//! The caller of `apply.lua`: the only way in which a unit ever goes back on sale.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    Redis,
    script::{pack, script},
};
use crate::model::{ItemId, LoggedChange, SaleId, Unavailable};

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Applied {
    pub open: bool,
    /// The last change that Redis has.
    pub applied: u64,
}

#[derive(Serialize)]
struct Call<'a> {
    sale: &'a SaleId,
    number: u64,
    channel: &'a str,
    items: &'a [ItemId],
}

#[derive(Deserialize)]
struct Named {
    items: BTreeMap<ItemId, IgnoredAny>,
}

impl Redis {
    /// Does nothing unless the change is the next one.
    pub async fn apply(&self, sale: &SaleId, change: LoggedChange) -> Result<Applied, Unavailable> {
        let named: Named = serde_json::from_str(&change.json).map_err(|_| Unavailable::Unreadable)?;
        let items: Vec<_> = named.items.into_keys().collect();
        let call = Call { sale, number: change.number, channel: &self.0.keys.stock_channel, items: &items };
        let keys = self.0.keys.sale(sale, &items);
        self.run(script!("apply", "allow-oom"), keys, [pack(&call), change.json.into_bytes()]).await
    }
}
