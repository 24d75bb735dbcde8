//! Every key and channel name. All keys of a sale share one hash tag, so one script can hold them all in a cluster.

use crate::model::{ItemId, SaleId};

pub struct Keys {
    pub prefix: String,
    /// Carries `<sale>/<item>` when that item's stock hits zero or comes back, or the sale changes.
    pub stock_channel: String,
    /// Carries a sale's id when its empty queue gets an entry.
    pub wake_channel: String,
}

impl Keys {
    pub fn new(prefix: &str, stock_channel: &str) -> Self {
        Self { prefix: prefix.into(), stock_channel: stock_channel.into(), wake_channel: format!("{prefix}:queued") }
    }

    fn of_sale(&self, sale: &SaleId, name: &str) -> String {
        [&self.prefix, ":{", sale, "}:", name].concat()
    }

    pub fn state(&self, sale: &SaleId) -> String {
        self.of_sale(sale, "state")
    }

    pub fn item_prefix(&self, sale: &SaleId) -> String {
        self.of_sale(sale, "item:")
    }

    /// The `KEYS` of a script, in the order that `prelude.lua` names them.
    pub fn sale<'a>(&self, sale: &SaleId, items: impl IntoIterator<Item = &'a ItemId>) -> Vec<String> {
        let prefix = self.item_prefix(sale);
        let fixed = ["state", "buyers", "winners", "queue"].map(|name| self.of_sale(sale, name));
        fixed.into_iter().chain(items.into_iter().map(|item| [&prefix, item.as_str()].concat())).collect()
    }

    pub fn keeper_lock(&self, sale: &SaleId) -> String {
        self.of_sale(sale, "keeper")
    }

    /// Never written. `index` varies its hash slot.
    pub fn get_probe_key(&self, index: u32) -> String {
        format!("{}:{{*{index}}}:probe", self.prefix)
    }

    pub fn fleet_lock(&self, duty: &str) -> String {
        format!("{}:lock:{duty}", self.prefix)
    }

    /// The fleet's purchase outcomes, and one replica's last report. No sale's id has the tag's `*`.
    pub fn outcomes(&self, origin: &str) -> Vec<String> {
        vec![format!("{}:{{*}}:outcomes", self.prefix), format!("{}:{{*}}:outcomes:{origin}", self.prefix)]
    }

    /// Carries the ids of one replica's orders when MySQL has committed them.
    pub fn stored_channel(&self, origin: &str) -> String {
        format!("{}:stored:{origin}", self.prefix)
    }
}
