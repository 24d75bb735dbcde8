//! What the clients asked and were told, and what MySQL held meanwhile: all that the checker sees of a sale.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use serde_json::Value;

/// Milliseconds since 1970. Clients, replicas and stores share one machine, and so one clock.
pub type Ms = i64;

/// Units by item.
pub type Units = BTreeMap<String, i64>;

/// The price of every item, in the minor unit of [`CURRENCY`].
pub const PRICE: i64 = 1000;
pub const CURRENCY: &str = "EUR";

pub fn now() -> Ms {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as Ms
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct History {
    pub opening_stock: Units,
    pub limit_per_buyer: i64,
    pub item_limits: Units,
    pub exchanges: Vec<Exchange>,
    pub snapshots: Vec<Snapshot>,
    /// From the first rewind of Redis until the fleet has healed, the product may refuse a retry.
    pub rewound: Option<(Ms, Ms)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Purchase {
    pub buyer: String,
    pub key: String,
    pub cart: Units,
}

impl Purchase {
    pub fn compute_amount(&self) -> i64 {
        PRICE * self.cart.values().sum::<i64>()
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Ask {
    Buy(Purchase),
    Read {
        buyer: String,
        order: String,
    },
    Cancel {
        buyer: String,
        order: String,
    },
    Pay {
        order: String,
        reference: String,
        amount: i64,
        currency: &'static str,
    },
    /// `lost` are the units that leave the total: none with a restock.
    Refund {
        order: String,
        lost: Units,
    },
    /// Through the API, or by an outside edit.
    Adjust {
        key: String,
        item: String,
        delta: i64,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct Exchange {
    pub ask: Ask,
    pub replica: usize,
    pub sent: Ms,
    pub ended: Ms,
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub body: Value,
}

impl Exchange {
    pub fn succeeded(&self) -> bool {
        matches!(self.status, Some(200..300))
    }

    /// It may or may not have had its effect, now or later. A replica that wakes from SIGSTOP answers 408 on connections
    /// whose time to send a request ran out meanwhile.
    pub fn is_unknown(&self) -> bool {
        matches!(self.status, None | Some(408 | 500..))
    }

    pub fn is_win(&self) -> bool {
        matches!(self.ask, Ask::Buy(_)) && self.confirmed().is_some()
    }

    pub fn code(&self) -> &str {
        self.body["code"].as_str().unwrap_or_default()
    }

    /// The id and status of the order in the answer.
    pub fn shown(&self) -> Option<(&str, &str)> {
        let order = if matches!(self.ask, Ask::Pay { .. }) { &self.body["order"] } else { &self.body };
        order["id"].as_str().zip(order["status"].as_str()).filter(|_| self.succeeded())
    }

    /// The same, if the answer says that the order has been stored and was payable.
    pub fn confirmed(&self) -> Option<(&str, &str)> {
        self.shown().filter(|(_, status)| !matches!(*status, "queued" | "failed"))
    }
}

/// A sale's rows as one MySQL transaction saw them, at some moment from `begun` to `ended`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Snapshot {
    pub begun: Ms,
    pub ended: Ms,
    pub items: BTreeMap<String, ItemRow>,
    pub orders: BTreeMap<String, OrderRow>,
    pub payments: BTreeMap<String, PaymentRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ItemRow {
    pub total: i64,
    pub ordered: i64,
    pub paid: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct OrderRow {
    pub purchase: Purchase,
    pub status: String,
    pub expires_at: Ms,
}

impl OrderRow {
    pub fn is_live(&self) -> bool {
        matches!(&*self.status, "unpaid" | "paid")
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PaymentRow {
    pub order: String,
    /// It stays `applied` after the order's refund.
    pub outcome: String,
    pub amount: i64,
    pub currency: String,
}

impl Snapshot {
    /// How many units of an item the chosen orders have.
    pub fn units(&self, item: &str, chosen: impl Fn(&OrderRow) -> bool) -> i64 {
        self.orders.values().filter(|order| chosen(order)).filter_map(|order| order.purchase.cart.get(item)).sum()
    }
}
