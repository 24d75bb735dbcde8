//! A sale's definition: what an operator may write, and what state it is in at a given time.

use std::{collections::HashSet, num::NonZeroU32};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Code, Currency, ItemId, MAX_AMOUNT, MAX_UNITS, Problem, SaleId, Timestamp, json, parse_json,
    schema::{Amount, Count, Name, PaymentWindow, Positive, Text, Units, WebUrl},
};

const MAX_ITEMS: usize = 5000;
pub(super) const MAX_NAME_CHARS: usize = 255;
pub(super) const MAX_TEXT_CHARS: usize = 4000;
pub(super) const MAX_PAYMENT_WINDOW_S: u32 = 366 * 24 * 3600;

/// The body of `PUT /admin/v1/sales/{sale}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({
    "name": "Spring drop", "currency": "EUR",
    "starts_at": "2027-01-01T10:00:00+01:00", "ends_at": "2035-01-01T10:00:00+01:00",
    "items": [{"id": "red-42", "name": "Red, 42", "price": 12900, "stock": 800}],
}))]
pub struct SaleSpec {
    #[schema(value_type = Name)]
    pub name: String,
    /// A current ISO 4217 code. It cannot change once the sale has an order.
    pub currency: Currency,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
    /// An order that is not paid in this time expires.
    #[serde(default = "half_an_hour")]
    #[schema(value_type = PaymentWindow, default = half_an_hour)]
    pub payment_window_s: NonZeroU32,
    /// Live units of all items together.
    #[serde(default = "one")]
    #[schema(value_type = Positive, default = one)]
    pub limit_per_buyer: NonZeroU32,
    #[serde(default)]
    pub access: Access,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<RoomPace>,
    #[serde(default)]
    pub require_address: bool,
    /// Whether the public sale document shows each item's opening `stock`.
    #[serde(default)]
    pub show_stock: bool,
    /// Fixed at creation. A rehearsal sends no webhooks, and can be deleted with its orders.
    #[serde(default)]
    pub rehearsal: bool,
    /// The http or https URL to which the storefront sends buyers to sign in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<WebUrl>)]
    pub login_url: Option<String>,
    /// The http or https URL to which the storefront sends buyers to pay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<WebUrl>)]
    pub checkout_url: Option<String>,
    /// At most 5000.
    #[schema(min_items = 1)]
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub id: ItemId,
    #[schema(value_type = Name)]
    pub name: String,
    /// In the currency's minor unit.
    #[schema(value_type = Amount)]
    pub price: u64,
    /// The opening stock. The total is this plus the adjustments.
    #[schema(value_type = Units)]
    pub stock: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Positive>)]
    pub limit_per_buyer: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Text>)]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<WebUrl>)]
    pub image_url: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    #[default]
    Open,
    Pass,
    Room,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoomPace {
    #[schema(value_type = Count)]
    pub admit_per_s: u32,
    #[schema(value_type = Positive)]
    pub pass_ttl_s: NonZeroU32,
    /// How long a turn waits for its buyer's next poll.
    #[schema(value_type = Positive)]
    pub claim_s: NonZeroU32,
}

impl RoomPace {
    /// A turn never holds a unit for longer than a pass would, but always for longer than the shortest `Retry-After`.
    pub fn claim_window_s(self) -> u32 {
        self.claim_s.min(self.pass_ttl_s).get().max(2)
    }
}

impl Default for RoomPace {
    fn default() -> Self {
        Self {
            admit_per_s: 20,
            pass_ttl_s: const { NonZeroU32::new(120).unwrap() },
            claim_s: const { NonZeroU32::new(30).unwrap() },
        }
    }
}

fn half_an_hour() -> NonZeroU32 {
    const { NonZeroU32::new(1800).unwrap() }
}

fn one() -> NonZeroU32 {
    NonZeroU32::MIN
}

impl SaleSpec {
    /// What `GET` adds. It is dropped from a body, so that the answer can be sent back.
    pub const IGNORED: [&str; 5] = ["id", "version", "paused", "state", "settled"];

    /// Reads and checks a body.
    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        parse_json::<json::Shallow>(body)?;
        let mut value: Value = parse_json(body)?;
        let fields = value.as_object_mut().ok_or_else(|| Problem::invalid("body", "must be a JSON object"))?;
        fields.retain(|name, _| !Self::IGNORED.contains(&name.as_str()));
        let mut spec: Self = serde_path_to_error::deserialize(value).map_err(json::locate)?;
        spec.check()?;
        spec.currency = spec.currency.to_uppercase();
        if spec.access == Access::Room {
            spec.room.get_or_insert_default();
        }
        Ok(spec)
    }

    /// Rejects the ids `.` and `..`, which URL clients resolve as path segments, unless `stored` already has them.
    pub fn check_new_ids(&self, id: &SaleId, stored: Option<&SaleSpec>) -> Result<(), Problem> {
        let rule = "must not be '.' or '..', which cannot be part of a URL";
        let is_dot_segment = |id: &str| matches!(id, "." | "..");
        require("id", stored.is_some() || !is_dot_segment(id), rule)?;
        for (index, item) in self.items.iter().enumerate().filter(|(_, item)| is_dot_segment(&item.id)) {
            let is_stored = stored.is_some_and(|stored| stored.items.iter().any(|old| old.id == item.id));
            require(&format!("items[{index}].id"), is_stored, rule)?;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Problem> {
        check_name("name", &self.name)?;
        require("ends_at", self.ends_at > self.starts_at, "must be after starts_at")?;
        require("payment_window_s", self.payment_window_s.get() <= MAX_PAYMENT_WINDOW_S, "must be at most a year")?;
        check_url("login_url", &self.login_url)?;
        check_url("checkout_url", &self.checkout_url)?;
        let count = (1..=MAX_ITEMS).contains(&self.items.len());
        require("items", count, format_args!("a sale has 1 to {MAX_ITEMS} items"))?;
        let mut seen = HashSet::new();
        for (index, item) in self.items.iter().enumerate() {
            let field = |name| format!("items[{index}].{name}");
            require(&field("id"), seen.insert(&item.id), format_args!("'{}' is used twice", item.id))?;
            check_name(&field("name"), &item.name)?;
            require(&field("price"), item.price <= MAX_AMOUNT, format_args!("must be at most {MAX_AMOUNT}"))?;
            require(&field("stock"), item.stock <= MAX_UNITS as u64, format_args!("must be at most {MAX_UNITS}"))?;
            check_length(&field("description"), item.description.as_deref().unwrap_or(""), MAX_TEXT_CHARS)?;
            check_url(&field("image_url"), &item.image_url)?;
        }
        Ok(())
    }
}

fn require(field: &str, holds: bool, rule: impl std::fmt::Display) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::invalid(field, rule)) }
}

fn check_length(field: &str, text: &str, most: usize) -> Result<(), Problem> {
    require(field, text.chars().count() <= most, format_args!("must be at most {most} characters"))
}

fn check_name(field: &str, name: &str) -> Result<(), Problem> {
    require(field, !name.trim().is_empty(), "must not be empty")?;
    check_length(field, name, MAX_NAME_CHARS)
}

/// The storefront follows these, so a `javascript:` URL must never be stored.
fn check_url(field: &str, url: &Option<String>) -> Result<(), Problem> {
    let Some(url) = url else { return Ok(()) };
    check_length(field, url, MAX_TEXT_CHARS)?;
    let web = url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require(field, web, "must be an http or https URL")
}

/// A stored sale. `version` rises with every edit, pause and resume, and never restarts for an id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sale {
    pub id: SaleId,
    pub version: u64,
    pub paused: bool,
    #[serde(flatten)]
    pub spec: SaleSpec,
}

impl Sale {
    pub fn state(&self, now: Timestamp) -> State {
        if now < self.spec.starts_at {
            State::Scheduled
        } else if now >= self.spec.ends_at {
            State::Ended
        } else if self.paused {
            State::Paused
        } else {
            State::Open
        }
    }

    /// How many orders one buyer may leave behind, dead ones included. It bounds the buyer's record in Redis.
    pub fn max_orders_per_buyer(&self) -> u32 {
        self.spec.limit_per_buyer.get().saturating_add(100).min(1000)
    }

    pub fn item_ids(&self) -> impl Iterator<Item = &ItemId> {
        self.spec.items.iter().map(|item| &item.id)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a sale has only string keys")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Scheduled,
    Open,
    Paused,
    Ended,
}

impl State {
    /// Why a sale in this state takes no order.
    pub fn refusal(self) -> Option<Problem> {
        match self {
            State::Scheduled => Some(Problem::new(Code::NotStarted, "the sale has not started")),
            State::Open => None,
            State::Paused => Some(Problem::new(Code::Paused, "the sale is paused")),
            State::Ended => Some(Problem::new(Code::Ended, "the sale has ended")),
        }
    }
}

/// A sale as the admin API shows it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SaleStatus {
    pub state: State,
    /// Whether the sale is over and has left Redis.
    pub settled: bool,
    #[serde(flatten)]
    pub sale: Sale,
}
