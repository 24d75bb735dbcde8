//! An order, its buyer, and the requests that are about one order.

use std::{ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Basket, BuyerId, Currency, ItemId, Key, Line, Object, OrderId, Payment, PaymentSummary, Problem, Reference, SaleId,
    Step, Timestamp, parse_json, schema::Amount,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Unpaid,
    Paid,
    Cancelled,
    Expired,
    Refunded,
    Failed,
}

impl Status {
    pub const ALL: [Status; 7] =
        [Self::Queued, Self::Unpaid, Self::Paid, Self::Cancelled, Self::Expired, Self::Refunded, Self::Failed];

    /// Whether the order holds its units and counts towards its buyer's limit.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Unpaid | Self::Paid)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Unpaid => "unpaid",
            Self::Paid => "paid",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::Refunded => "refunded",
            Self::Failed => "failed",
        }
    }
}

impl FromStr for Status {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Self::ALL.into_iter().find(|status| status.as_str() == text).ok_or(())
    }
}

/// Who a verified token says is buying.
#[derive(Clone, Debug, PartialEq)]
pub struct Buyer {
    pub id: BuyerId,
    pub name: Option<String>,
    pub email: Option<String>,
    pub address: Option<Object>,
}

impl From<BuyerId> for Buyer {
    fn from(id: BuyerId) -> Self {
        Self { id, name: None, email: None, address: None }
    }
}

/// An order's personal data: all that erasure removes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    pub name: Option<String>,
    pub email: Option<String>,
    pub address: Option<Object>,
    pub metadata: Option<Object>,
    /// The address that came with the payment. It is shown instead of the first, which earlier events keep.
    pub paid_address: Option<Object>,
}

impl Details {
    /// In bytes.
    pub fn size(&self) -> usize {
        let objects = [&self.address, &self.metadata].into_iter().flatten().map(Object::as_str);
        objects.chain(self.name.as_deref()).chain(self.email.as_deref()).map(str::len).sum()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub id: OrderId,
    pub sale: SaleId,
    pub buyer: BuyerId,
    pub key: Key,
    pub status: Status,
    pub currency: Currency,
    pub basket: Arc<Basket>,
    pub details: Details,
    /// The pass that this order spent. Never zero.
    pub pass: Option<u64>,
    /// The end of the payment window, which starts when MySQL stores the order.
    pub expires_at: Option<Timestamp>,
}

impl Order {
    pub fn address(&self) -> Option<&Object> {
        Object::select_address(self.details.paid_address.as_ref(), self.details.address.as_ref())
    }

    /// A failed order never had a payment window.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| self.status != Status::Failed)
    }

    pub fn document(&self) -> OrderDocument<'_> {
        OrderDocument {
            id: self.id,
            sale: &self.sale,
            buyer: &self.buyer,
            status: self.status,
            amount: self.basket.amount(),
            currency: &self.currency,
            items: &self.basket,
            name: self.details.name.as_deref(),
            email: self.details.email.as_deref(),
            address: self.address(),
            metadata: self.details.metadata.as_ref(),
            created_at: self.id.created_at(),
            expires_at: self.deadline(),
        }
    }
}

/// An order as the API shows it.
#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderDocument<'a> {
    id: OrderId,
    sale: &'a SaleId,
    buyer: &'a BuyerId,
    status: Status,
    #[schema(value_type = Amount)]
    amount: u64,
    currency: &'a Currency,
    #[schema(value_type = Vec<Line>)]
    items: &'a Basket,
    /// The token's `name` claim.
    name: Option<&'a str>,
    /// The token's `email` claim.
    email: Option<&'a str>,
    address: Option<&'a Object>,
    metadata: Option<&'a Object>,
    created_at: Timestamp,
    /// The end of the payment window, which starts when the order leaves the queue.
    expires_at: Option<Timestamp>,
}

impl Serialize for Order {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document().serialize(serializer)
    }
}

/// An order as its buyer receives it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BuyerOrder {
    #[serde(flatten)]
    #[schema(value_type = OrderDocument)]
    pub order: Order,
    /// Oldest first.
    pub payments: Vec<PaymentSummary>,
}

impl BuyerOrder {
    pub fn without_payments(order: Order) -> Self {
        Self { order, payments: Vec::new() }
    }
}

impl Deref for BuyerOrder {
    type Target = Order;

    fn deref(&self) -> &Order {
        &self.order
    }
}

/// An order with all that has happened to it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct OrderRecord {
    #[serde(flatten)]
    #[schema(value_type = OrderDocument)]
    pub order: Order,
    pub history: Vec<Step>,
    pub payments: Vec<Payment>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
pub struct OrderFilter {
    pub status: Option<Status>,
    pub buyer: Option<BuyerId>,
    /// A payment's reference.
    pub payment: Option<Reference>,
    /// By time of purchase.
    #[serde(default)]
    #[param(inline)]
    pub order: Direction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Asc,
    Desc,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"final": true}))]
pub struct Cancellation {
    /// If true, every later payment for the order is `refund_due`, even if its units are available.
    #[serde(default, rename = "final")]
    pub is_final: bool,
}

impl Cancellation {
    /// `body` may be empty.
    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        if body.trim_ascii().is_empty() { Ok(Self::default()) } else { parse_json(body) }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"expires_at": "2035-01-01T12:00:00Z"}))]
pub struct Extension {
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"restock": true}))]
pub struct Refund {
    /// Whether the units go back on sale. If not, they are written off the total.
    pub restock: bool,
}

/// The items that these orders name, each once.
pub fn items_of<'a>(orders: impl IntoIterator<Item = &'a Order>) -> Vec<ItemId> {
    let lines = orders.into_iter().flat_map(|order| order.basket.lines());
    lines.map(|line| &line.item).collect::<foldhash::HashSet<_>>().into_iter().cloned().collect()
}
