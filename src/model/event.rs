//! Events: what the feed and the webhooks carry, and what a transaction records for them.

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{OneOfBuilder, Ref, RefOr, Schema},
};

use super::{OrderId, SaleId, Status, Timestamp, schema::schema};

macro_rules! event_types {
    ($($name:ident = $text:literal, $status:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum EventType {
            $(#[serde(rename = $text)] $name,)*
        }

        impl EventType {
            pub const ALL: &[EventType] = &[$(EventType::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(EventType::$name => $text,)* }
            }

            /// The status that an order has after this event, if the event is about an order.
            pub fn status(self) -> Option<Status> {
                match self { $(EventType::$name => $status,)* }
            }
        }
    };
}

event_types! {
    OrderCreated = "order.created", Some(Status::Unpaid);
    OrderPaid = "order.paid", Some(Status::Paid);
    OrderExtended = "order.extended", Some(Status::Unpaid);
    OrderCancelled = "order.cancelled", Some(Status::Cancelled);
    OrderExpired = "order.expired", Some(Status::Expired);
    OrderFailed = "order.failed", Some(Status::Failed);
    OrderRefunded = "order.refunded", Some(Status::Refunded);
    RefundDue = "payment.refund_due", None;
    StockAdjusted = "stock.adjusted", None;
    SaleUpdated = "sale.updated", None;
}

schema!(EventType, {"type": "string", "enum": EventType::ALL});

impl FromStr for EventType {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == text).ok_or(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub id: String,
    pub sale: SaleId,
    pub sequence: u64,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub timestamp: Timestamp,
    pub data: Box<RawValue>,
}

impl EventType {
    /// The name of the schema of this type's `data`.
    fn get_data_schema_name(self) -> &'static str {
        match self {
            Self::OrderCreated
            | Self::OrderPaid
            | Self::OrderExtended
            | Self::OrderCancelled
            | Self::OrderExpired
            | Self::OrderFailed
            | Self::OrderRefunded => "Order",
            Self::RefundDue => "Payment",
            Self::StockAdjusted => "Adjustment",
            Self::SaleUpdated => "Sale",
        }
    }
}

/// One named schema for each shape of `data`, so that `type` narrows `data` in a generated client.
fn build_variant_schemas() -> Vec<(String, RefOr<Schema>)> {
    let mut types_by_data = BTreeMap::<_, Vec<_>>::new();
    for event_type in EventType::ALL {
        types_by_data.entry(event_type.get_data_schema_name()).or_default().push(event_type);
    }
    let build_variant = |(data_name, event_types): (&str, Vec<_>)| {
        let schema = json!({
            "type": "object",
            "description": format!("`data` is the {} as it was after the event.", data_name.to_lowercase()),
            "required": ["id", "sale", "sequence", "type", "timestamp", "data"],
            "properties": {
                "id": {"type": "string", "description": "Unique across sales, the same in every delivery, and free of dots."},
                "sale": Ref::from_schema_name(SaleId::name()),
                "sequence": {"type": "integer", "format": "int64", "minimum": 1,
                             "description": "Counts up from 1 in each sale, with no gap."},
                "type": {"type": "string", "enum": event_types},
                "timestamp": Ref::from_schema_name(Timestamp::name()),
                "data": Ref::from_schema_name(data_name),
            },
        });
        (format!("{data_name}Event"), serde_json::from_value(schema).expect("the literal is a JSON Schema"))
    };
    types_by_data.into_iter().map(build_variant).collect()
}

impl PartialSchema for Event {
    fn schema() -> RefOr<Schema> {
        let variants = build_variant_schemas().into_iter().map(|(name, _)| Ref::from_schema_name(name));
        variants.fold(OneOfBuilder::new(), OneOfBuilder::item).into()
    }
}

impl ToSchema for Event {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.extend(build_variant_schemas());
    }
}

/// What is stored as an event's `data`.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// Only the status, which the type gives, and the deadline ever change. The rest is read from the order's row,
    /// so personal data is stored once and erased in one place.
    Order {
        id: OrderId,
        expires_at: Timestamp,
    },
    Json(String),
}

/// One line of an order's history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    #[serde(rename = "type")]
    pub kind: EventType,
    pub timestamp: Timestamp,
}
