//! Every way in which a request can be turned down, each with its stable code and its status.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use super::schema::schema;

macro_rules! codes {
    ($($name:ident = $text:literal, $status:literal, $title:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Code {
            $(#[serde(rename = $text)] $name,)*
        }

        impl Code {
            /// In declaration order, so that `code as usize` indexes it.
            pub const ALL: &[Code] = &[$(Code::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Code::$name => $text,)* }
            }

            pub fn status(self) -> u16 {
                match self { $(Code::$name => $status,)* }
            }

            pub fn title(self) -> &'static str {
                match self { $(Code::$name => $title,)* }
            }
        }
    };
}

codes! {
    Blocked = "blocked", 403, "Blocked";
    RateLimited = "rate_limited", 429, "Too many requests";
    TooLarge = "too_large", 413, "Request too large";
    TooSlow = "too_slow", 408, "Request too slow";
    InvalidRequest = "invalid_request", 400, "Invalid request";
    IdempotencyKeyRequired = "idempotency_key_required", 400, "Idempotency key required";
    NotFound = "not_found", 404, "No such route";
    MethodNotAllowed = "method_not_allowed", 405, "Method not allowed";
    SaleNotFound = "sale_not_found", 404, "No such sale";
    ItemNotFound = "item_not_found", 404, "No such item";
    OrderNotFound = "order_not_found", 404, "No such order";
    PaymentNotFound = "payment_not_found", 404, "No such payment";
    BlockNotFound = "block_not_found", 404, "Not blocked";
    Unauthenticated = "unauthenticated", 401, "Not authenticated";
    Forbidden = "forbidden", 403, "Not allowed with this key";
    OrderFailed = "order_failed", 409, "Order failed";
    IdempotencyKeyReused = "idempotency_key_reused", 422, "Idempotency key reused";
    ReferenceReused = "reference_reused", 422, "Payment reference reused";
    NotStarted = "not_started", 409, "Sale not started";
    Ended = "ended", 409, "Sale ended";
    Paused = "paused", 409, "Sale paused";
    LimitReached = "limit_reached", 409, "Limit reached";
    SoldOut = "sold_out", 409, "Sold out";
    NotEnoughStock = "not_enough_stock", 409, "Not enough stock";
    PriceChanged = "price_changed", 409, "Price changed";
    PassRequired = "pass_required", 403, "Pass required";
    AddressRequired = "address_required", 422, "Address required";
    WrongStatus = "wrong_status", 409, "Wrong status";
    StockFixed = "stock_fixed", 409, "Opening stock is fixed";
    CurrencyImmutable = "currency_immutable", 409, "Currency is immutable";
    RehearsalFixed = "rehearsal_fixed", 409, "Rehearsal is fixed";
    BelowOrdered = "below_ordered", 409, "Below what is ordered";
    SaleHasOrders = "sale_has_orders", 409, "Sale has orders";
    PreconditionFailed = "precondition_failed", 412, "Sale has changed";
    Unavailable = "unavailable", 503, "Unavailable";
}

schema!(Code, {"type": "string", "enum": Code::ALL});

/// A request that was turned down. `http` renders it as an RFC 9457 document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub code: Code,
    pub detail: Cow<'static, str>,
    /// With `sold_out`: whether unpaid orders hold units.
    pub may_return: Option<bool>,
    /// With `limit_reached`: where the buyer's orders are.
    pub orders: Option<Box<str>>,
    /// With 429 and 503: when to come back, if not in a second.
    pub retry_after_s: Option<u32>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { code, detail: detail.into(), may_return: None, orders: None, retry_after_s: None }
    }

    /// Bad input, naming its field.
    pub fn invalid(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(Code::InvalidRequest, format!("{field}: {cause}"))
    }

    pub fn sale_not_found() -> Self {
        Self::new(Code::SaleNotFound, "there is no sale with this id")
    }

    pub fn item_not_found(item: &str) -> Self {
        Self::new(Code::ItemNotFound, format!("item: this sale has no item '{item}'"))
    }

    pub fn order_not_found() -> Self {
        Self::new(Code::OrderNotFound, "there is no such order in this sale")
    }
}

/// Nothing could be decided. What was asked may or may not have happened, and is safe to ask again.
///
/// It carries no text from a store, which is logged where it arises and never shown to a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("Redis cannot be used at the moment")]
    Redis,
    #[error("MySQL cannot be used at the moment")]
    Mysql,
    #[error("too much work is waiting")]
    Busy,
    #[error("the sale is being loaded")]
    Loading,
    #[error("too many orders are waiting to be stored")]
    Backlog,
    #[error("the order may still be queued")]
    Queued,
    #[error("stored data could not be read")]
    Unreadable,
}

impl From<Unavailable> for Problem {
    fn from(cause: Unavailable) -> Self {
        Self::new(Code::Unavailable, format!("{cause}; send the same request again"))
    }
}
