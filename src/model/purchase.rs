//! The body of a purchase, checked as far as it can be without knowing the sale.

use std::{cell::RefCell, num::NonZeroU32};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::{
    BuyerId, Code, ItemId, MAX_AMOUNT, Object, Problem, parse_json,
    schema::{Amount, Positive},
};

pub const MAX_BODY_BYTES: usize = 16 * 1024;
pub const MAX_LINES: usize = 20;
/// Enough for one line with the longest item id and an `expected_amount`, and for each item of the largest sale.
const MAX_KNOWN_BYTES: usize = 168;
const MAX_KNOWN_BODIES: usize = 8192;

type Cart = SmallVec<[CartLine; 1]>;

#[derive(Clone)]
struct CachedBody {
    items: Cart,
    expected_amount: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"items": [{"item": "red-42", "quantity": 1}]}))]
pub struct PurchaseBody {
    /// All or nothing. At most 20 lines; lines of one item are added up.
    #[schema(value_type = Vec<CartLine>, min_items = 1)]
    pub items: Cart,
    /// The total that the buyer was shown. If the cart costs anything else, the response is `price_changed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Amount>)]
    pub expected_amount: Option<u64>,
    /// Kept as given. If it is absent or holds no text, the token's `address` claim is taken.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "Object::unless_empty")]
    pub address: Option<Object>,
    /// Kept as given, for the shop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Object>,
    /// Only from the shop's back end. A buyer is named by the token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buyer: Option<BuyerId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CartLine {
    pub item: ItemId,
    #[serde(default = "one")]
    #[schema(value_type = Positive, default = one)]
    pub quantity: NonZeroU32,
}

fn one() -> NonZeroU32 {
    NonZeroU32::MIN
}

impl PurchaseBody {
    /// A crowd sends the same few bodies, so each thread remembers the short ones that are only a cart and its amount.
    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        thread_local!(static KNOWN: RefCell<HashMap<Box<[u8]>, CachedBody>> = RefCell::default());
        if body.len() > MAX_KNOWN_BYTES {
            return Self::parse(body);
        }
        KNOWN.with_borrow_mut(|known| {
            if let Some(CachedBody { items, expected_amount }) = known.get(body).cloned() {
                return Ok(Self { items, expected_amount, address: None, metadata: None, buyer: None });
            }
            let purchase = Self::parse(body)?;
            if let Self { items, expected_amount, address: None, metadata: None, buyer: None } = &purchase {
                if known.len() >= MAX_KNOWN_BODIES {
                    known.clear();
                }
                known.insert(body.into(), CachedBody { items: items.clone(), expected_amount: *expected_amount });
            }
            Ok(purchase)
        })
    }

    /// Lines of one item are added up, so that no check can be passed line by line.
    fn parse(body: &[u8]) -> Result<Self, Problem> {
        let mut purchase: Self = parse_json(body)?;
        if purchase.expected_amount > Some(MAX_AMOUNT) {
            return Err(Problem::invalid("expected_amount", format_args!("must be at most {MAX_AMOUNT}")));
        }
        match purchase.items.len() {
            0 => return Err(Problem::invalid("items", "needs at least one line")),
            1 => return Ok(purchase),
            2..=MAX_LINES => {}
            _ => return Err(Problem::new(Code::TooLarge, format!("items: a cart has at most {MAX_LINES} lines"))),
        }
        for line in std::mem::take(&mut purchase.items) {
            match purchase.items.iter_mut().find(|earlier| earlier.item == line.item) {
                Some(earlier) => {
                    let sum = earlier.quantity.checked_add(line.quantity.get());
                    earlier.quantity = sum.ok_or_else(|| Problem::invalid("items", "the quantity is too large"))?;
                }
                None => purchase.items.push(line),
            }
        }
        Ok(purchase)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_reads_the_same_the_second_time() {
        for rest in ["", r#","address":{"a":1}"#, r#","address":{}"#, r#","metadata":{}"#, r#","buyer":"ann""#, ","] {
            let body = format!(r#"{{"items":[{{"item":"a"}},{{"item":"b"}},{{"item":"a"}}]{rest}}}"#);
            let read = [PurchaseBody::parse, PurchaseBody::from_json, PurchaseBody::from_json];
            let [parsed, first, second] = read.map(|read| format!("{:?}", read(body.as_bytes())));
            assert_eq!([&first, &second], [&parsed; 2]);
        }
    }

    #[test]
    fn cached_body_keeps_expected_amount() {
        let item = "i".repeat(64);
        let body = format!(r#"{{"items":[{{"item":"{item}","quantity":1}}],"expected_amount":{MAX_AMOUNT}}}"#);
        assert!(body.len() <= MAX_KNOWN_BYTES);
        for _ in 0..2 {
            assert_eq!(PurchaseBody::from_json(body.as_bytes()).unwrap().expected_amount, Some(MAX_AMOUNT));
        }
    }
}
