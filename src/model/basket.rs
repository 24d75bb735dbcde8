//! A priced cart: the snapshot of names and prices that an order keeps.
//!
//! A crowd buys the same few baskets, so each is spelt out once and shared by all the orders that have it.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    ItemId, MAX_AMOUNT, Problem,
    schema::{Amount, Positive},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Line {
    pub item: ItemId,
    pub name: String,
    #[schema(value_type = Positive)]
    pub quantity: u32,
    /// Of one unit, in the currency's smallest unit, when the order was placed.
    #[schema(value_type = Amount)]
    pub price: u64,
}

#[derive(Debug)]
pub struct Basket {
    lines: Vec<Line>,
    amount: u64,
    json: Box<RawValue>,
    cart: String,
}

impl Basket {
    pub fn new(lines: Vec<Line>) -> Result<Self, Problem> {
        let amount: u128 = lines.iter().map(|line| u128::from(line.price) * u128::from(line.quantity)).sum();
        if amount > u128::from(MAX_AMOUNT) {
            return Err(Problem::invalid("items", format_args!("price times quantity is over {MAX_AMOUNT}")));
        }
        let mut parts: Vec<_> = lines.iter().map(|line| format!("{}:{}", line.item, line.quantity)).collect();
        parts.sort_unstable();
        let json = serde_json::value::to_raw_value(&lines).expect("a line has only string keys");
        Ok(Self { lines, amount: amount as u64, json, cart: parts.join(",") })
    }

    pub fn from_stored(json: &[u8]) -> Option<Self> {
        Self::new(serde_json::from_slice(json).ok()?).ok()
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn amount(&self) -> u64 {
        self.amount
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }

    /// `item:quantity` pairs in a fixed order and without prices. Two requests ask for the same if this is equal.
    pub fn cart(&self) -> &str {
        &self.cart
    }

    pub fn units(&self) -> u64 {
        self.lines.iter().map(|line| u64::from(line.quantity)).sum()
    }

    pub fn units_of(&self, item: &ItemId) -> u64 {
        self.lines.iter().filter(|line| line.item == *item).map(|line| u64::from(line.quantity)).sum()
    }
}

impl PartialEq for Basket {
    fn eq(&self, other: &Self) -> bool {
        self.lines == other.lines
    }
}

impl Serialize for Basket {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Basket {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// Reads stored baskets, each distinct one once.
#[derive(Default)]
pub struct Baskets {
    known: foldhash::HashMap<Box<[u8]>, Arc<Basket>>,
    bytes: usize,
}

impl Baskets {
    const MAX_BYTES: usize = 512 * 1024;

    pub fn read(&mut self, json: &[u8]) -> Option<Arc<Basket>> {
        if let Some(basket) = self.known.get(json) {
            return Some(basket.clone());
        }
        let basket = Arc::new(Basket::from_stored(json)?);
        if self.bytes >= Self::MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += json.len();
        self.known.insert(json.into(), basket.clone());
        Some(basket)
    }
}
