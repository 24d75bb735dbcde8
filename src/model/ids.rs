//! Ids and keys. Each is checked once, where it enters, and compared byte for byte from then on.

use std::{
    borrow::Borrow,
    fmt,
    ops::{Deref, RangeInclusive},
    str::FromStr,
};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{Code, Problem, Timestamp, schema::schema};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident, $rule:literal, $shape:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "CompactString")]
        pub struct $name(CompactString);

        schema!($name, $shape.schema($rule));

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<CompactString> for $name {
            type Error = Problem;

            fn try_from(text: CompactString) -> Result<Self, Problem> {
                if $shape.fits(&text) { Ok(Self(text)) } else { Err(Problem::new(Code::InvalidRequest, $rule)) }
            }
        }

        impl FromStr for $name {
            type Err = Problem;

            fn from_str(text: &str) -> Result<Self, Problem> {
                CompactString::new(text).try_into()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

#[derive(Clone, Copy)]
enum Shape {
    Name,
    Opaque,
    Currency,
}

impl Shape {
    fn bytes(self) -> RangeInclusive<usize> {
        match self {
            Self::Name => 1..=64,
            Self::Opaque => 1..=255,
            Self::Currency => 3..=3,
        }
    }

    #[inline]
    fn fits(self, text: &str) -> bool {
        self.bytes().contains(&text.len())
            && match self {
                Self::Name => text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)),
                Self::Opaque => true,
                Self::Currency => text.bytes().all(|byte| byte.is_ascii_alphabetic()),
            }
    }

    fn schema(self, rule: &str) -> serde_json::Value {
        let pattern = match self {
            Self::Name => Some("^[A-Za-z0-9._-]+$"),
            Self::Opaque => None,
            Self::Currency => Some("^[A-Za-z]+$"),
        };
        let ((least, most), description) = (self.bytes().into_inner(), format!("A{}.", &rule[1..]));
        json!({"type": "string", "minLength": least, "maxLength": most, "pattern": pattern, "description": description})
    }
}

text_id!(
    /// Safe as it is in a URL, a Redis key and a quoted SQL string.
    SaleId, "a sale id is 1 to 64 of A-Z, a-z, 0-9, '.', '_' and '-'", Shape::Name
);
text_id!(
    /// Safe as it is in a URL, a Redis key and a quoted SQL string.
    ItemId, "an item id is 1 to 64 of A-Z, a-z, 0-9, '.', '_' and '-'", Shape::Name
);
text_id!(
    /// The shop's own id for a buyer. It may hold any character.
    BuyerId, "a buyer id is 1 to 255 bytes", Shape::Opaque
);
text_id!(
    /// An idempotency key. It may hold any character.
    Key, "an Idempotency-Key is 1 to 255 bytes", Shape::Opaque
);
text_id!(
    /// The payment provider's id for a payment. It may hold any character.
    Reference, "a payment reference is 1 to 255 bytes", Shape::Opaque
);
text_id!(
    /// An ISO 4217 code, in the letter case in which it was given.
    Currency, "a currency is three letters, such as EUR", Shape::Currency
);

impl BuyerId {
    /// The short hash that stands for this buyer in the winners' log. A collision only costs a call to Redis.
    pub fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.as_bytes())
    }
}

impl Currency {
    pub fn to_uppercase(&self) -> Self {
        Self(self.0.to_uppercase())
    }

    /// Requires a current ISO 4217 currency. It is no part of parsing, as stored sales and payments may hold any code.
    pub fn check_iso_4217(&self) -> Result<(), Problem> {
        let cause = match iso_currency::Currency::from_code(&self.to_uppercase()) {
            None => "is not a current ISO 4217 code, such as EUR".into(),
            Some(currency) if currency.is_special() => "is an ISO 4217 code, but not of a currency".into(),
            // The crate marks VES as superseded, but ISO 4217 lists it beside VED.
            Some(iso_currency::Currency::VES) => return Ok(()),
            Some(currency) if currency.is_superseded().is_some() => {
                format!("is withdrawn from ISO 4217; use {}", currency.latest().code())
            }
            Some(_) => return Ok(()),
        };
        Err(Problem::invalid("currency", format_args!("{self} {cause}")))
    }
}

/// A UUIDv7. Ids are ordered by time, so MySQL appends them, and need no node id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OrderId(Uuid);

schema!(OrderId, {"type": "string", "format": "uuid", "description": "An order's id. Ids sort by time."});

impl OrderId {
    pub fn generate() -> Self {
        Self(Uuid::now_v7())
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    pub fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }

    /// The id as text, without an allocation.
    pub fn spell<'a>(&self, buffer: &'a mut [u8; 36]) -> &'a str {
        self.0.hyphenated().encode_lower(buffer)
    }

    /// When the id was made. This is the order's `created_at`, so every store and replica agrees on it.
    pub fn created_at(&self) -> Timestamp {
        Timestamp::from_ms((self.0.as_u128() >> 80) as i64)
    }
}

impl FromStr for OrderId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        Uuid::try_parse(text).map(Self).map_err(|_| Problem::order_not_found())
    }
}

impl fmt::Display for OrderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
