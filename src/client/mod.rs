//! The API's client. Each method is one request; whoever calls it decides whether to try again.

mod admin;
mod endpoint;
mod public;

use std::time::Duration;

pub use admin::{Admin, Download, Paid, Version};
pub use public::{Public, Purchase};
use serde::Deserialize;

use crate::model::{Basket, BuyerId, Code, Currency, OrderId, Status};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unusable(String),
    /// What was asked may or may not have happened.
    #[error("no whole answer from {origin}")]
    Unanswered {
        origin: String,
        #[source]
        cause: reqwest::Error,
    },
    #[error("{detail} ({})", code.as_str())]
    Refused { code: Code, detail: String, retry_after: Option<Duration> },
    /// An answer from something else, such as a balancer with no replica behind it.
    #[error("{origin} answered {status}, but not as Doorbuster does")]
    Foreign { origin: String, status: u16 },
}

impl Error {
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same request may get another answer later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Unusable(_) => false,
            Self::Unanswered { .. } => true,
            Self::Refused { code, .. } => matches!(code, Code::RateLimited | Code::Unavailable | Code::TooSlow),
            // A bare 408 comes from a balancer, or from actix when a connection's first request is late.
            Self::Foreign { status, .. } => matches!(status, 408 | 429 | 500..),
        }
    }
}

/// What a shop needs of an order to charge for it.
#[derive(Debug, Deserialize)]
pub struct Bill {
    pub id: OrderId,
    pub buyer: BuyerId,
    pub status: Status,
    pub amount: u64,
    pub currency: Currency,
    pub items: Basket,
}
