//! Writing statements as text and reading rows.
//!
//! A transaction sends several statements at a time, which prepared statements cannot do. Text from outside enters
//! a statement only through [`Literal`], as hexadecimal, so it stays data in every SQL mode and character set.

use std::fmt::{self, Display, Write};

use mysql_async::{Row, Value, from_value_opt, prelude::FromValue};

use crate::model::{BuyerId, ItemId, Key, Object, OrderId, Reference, SaleId, Timestamp};

/// MySQL's clock in milliseconds. Sessions run in UTC, where this has no ambiguous hour.
pub const NOW_MS: &str = "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)";

/// From 1,000 values on, MariaDB turns an `IN` list into a slower subquery.
pub const MAX_IN_LIST: usize = 999;

pub trait Literal {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    fn sql(&self) -> impl Display {
        fmt::from_fn(|f| self.write(f))
    }
}

impl Literal for [u8] {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("x'")?;
        let mut digits = [0; 128];
        for chunk in self.chunks(64) {
            let digits = &mut digits[..chunk.len() * 2];
            hex::encode_to_slice(chunk, digits).map_err(|_| fmt::Error)?;
            f.write_str(str::from_utf8(digits).map_err(|_| fmt::Error)?)?;
        }
        f.write_char('\'')
    }
}

macro_rules! literals {
    ($($($type:ty),+ => |$value:ident, $f:ident| $write:expr;)*) => {
        $($(impl Literal for $type {
            fn write(&self, $f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $value = self;
                $write
            }
        })+)*
    };
}

literals! {
    str, BuyerId, Key, Reference => |text, f| text.as_bytes().write(f);
    Object => |object, f| object.as_str().write(f);
    OrderId => |id, f| id.as_bytes().write(f);
    SaleId, ItemId => |name, f| write!(f, "'{name}'");
    u64, std::num::NonZeroU32 => |number, f| write!(f, "{number}");
    Value => |value, f| match value {
        Value::Bytes(bytes) => bytes.as_slice().write(f),
        number_or_null => f.write_str(&number_or_null.as_sql(false)),
    };
}

impl<T: Literal + ?Sized> Literal for &T {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).write(f)
    }
}

impl<T: Literal> Literal for Option<T> {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Some(value) => value.write(f),
            None => f.write_str("NULL"),
        }
    }
}

/// Values with commas between them, for `IN (…)`. There must be at least one.
pub fn list<T: Literal>(values: &[T]) -> impl Display {
    fmt::from_fn(move |f| {
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                f.write_char(',')?;
            }
            value.write(f)?;
        }
        Ok(())
    })
}

/// Statements that are sent together. The server stops at the first that fails.
#[derive(Default)]
pub struct Statements {
    pub(super) text: String,
    pub(super) count: usize,
}

impl Statements {
    pub fn add(&mut self, statement: impl Display) -> &mut Self {
        let separator = if self.count > 0 { ";" } else { "" };
        write!(self.text, "{separator}{statement}").expect("a string takes every write");
        self.count += 1;
        self
    }

    /// One statement for all the rows, or none if there are none.
    pub fn add_rows(&mut self, before: &str, rows: impl IntoIterator<Item = String>, after: &str) {
        let rows: Vec<_> = rows.into_iter().collect();
        if !rows.is_empty() {
            self.add(format_args!("{before} {} {after}", rows.join(",")));
        }
    }
}

/// A row's columns, taken from left to right. `None` means that a column is not what the schema says.
pub struct Fields(std::vec::IntoIter<Value>);

impl From<Row> for Fields {
    fn from(row: Row) -> Self {
        Self(row.unwrap().into_iter())
    }
}

impl Fields {
    pub fn get<T: FromValue>(&mut self) -> Option<T> {
        from_value_opt(self.0.next()?).ok()
    }

    pub fn parse<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.get::<String>()?.parse().ok()
    }

    pub fn order_id(&mut self) -> Option<OrderId> {
        self.get().map(OrderId::from_bytes)
    }

    pub fn time(&mut self) -> Option<Timestamp> {
        self.get().map(Timestamp::from_ms)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_slice(&self.get::<Vec<u8>>()?).ok()
    }

    pub fn object(&mut self) -> Option<Option<Object>> {
        self.get::<Option<String>>()?.map_or(Some(None), |text| Object::from_stored(text).map(Some))
    }
}
