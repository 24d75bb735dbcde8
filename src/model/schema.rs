//! JSON Schemas for the values whose rules a derive cannot see. The limits are the constants that the checks use.

use super::{MAX_AMOUNT, MAX_UNITS, sale};

/// Gives a type its schema, written as JSON.
macro_rules! schema {
    ($name:ident, $($json:tt)+) => {
        impl utoipa::ToSchema for $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                serde_json::from_value(serde_json::json!($($json)+)).expect("it is a JSON Schema")
            }
        }
    };
}
pub(super) use schema;

/// Types that exist only to be named in `#[schema(value_type = ...)]`.
macro_rules! stand_ins {
    ($($name:ident = $json:tt;)*) => {$(
        pub enum $name {}
        schema!($name, $json);
    )*};
}

stand_ins! {
    Amount = {"type": "integer", "format": "int64", "minimum": 0, "maximum": MAX_AMOUNT,
              "description": "Money, in the currency's smallest unit."};
    Units = {"type": "integer", "format": "int64", "minimum": 0, "maximum": MAX_UNITS};
    Delta = {"type": "integer", "format": "int64", "minimum": -MAX_UNITS, "maximum": MAX_UNITS};
    Count = {"type": "integer", "format": "int64", "minimum": 0, "maximum": u32::MAX};
    Positive = {"type": "integer", "format": "int64", "minimum": 1, "maximum": u32::MAX};
    PaymentWindow = {"type": "integer", "minimum": 1, "maximum": sale::MAX_PAYMENT_WINDOW_S};
    Name = {"type": "string", "minLength": 1, "maxLength": sale::MAX_NAME_CHARS};
    Text = {"type": "string", "maxLength": sale::MAX_TEXT_CHARS};
    Remark = {"type": "string", "maxLength": super::MAX_REASON_CHARS};
    WebUrl = {"type": "string", "maxLength": sale::MAX_TEXT_CHARS, "description": "An http or https URL."};
}
