//! An item's counts, changes to its total, and the reports made of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ItemId, MAX_REASON_CHARS, MAX_UNITS, Problem, SaleId, Timestamp, parse_json,
    schema::{Delta, Remark},
};

/// Units of one item. `ordered` counts live orders and so includes `paid`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub total: i64,
    pub ordered: i64,
    pub paid: i64,
}

impl Counts {
    /// In Redis `ordered` can pass `total` for a moment, when a late payment or a cut overtakes queued orders.
    pub fn available(self) -> i64 {
        (self.total - self.ordered).max(0)
    }

    pub fn availability(self) -> Availability {
        if self.available() > 0 {
            Availability::Available
        } else if self.ordered > self.paid {
            Availability::Held
        } else {
            Availability::SoldOut
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    Available,
    /// Nothing is left, but unpaid orders hold units that may come back.
    Held,
    SoldOut,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"delta": 50, "reason": "second delivery"}))]
pub struct AdjustmentBody {
    /// Units to add, or if negative to take away. Never 0.
    #[schema(value_type = Delta)]
    pub delta: i64,
    #[serde(default)]
    #[schema(value_type = Remark)]
    pub reason: String,
}

impl AdjustmentBody {
    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        let body: Self = parse_json(body)?;
        if body.delta == 0 || body.delta.unsigned_abs() > MAX_UNITS as u64 {
            return Err(Problem::invalid("delta", format_args!("must be 1 to {MAX_UNITS} units, up or down")));
        }
        if body.reason.chars().count() > MAX_REASON_CHARS {
            return Err(Problem::invalid("reason", format_args!("must be at most {MAX_REASON_CHARS} characters")));
        }
        Ok(body)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Adjustment {
    pub sale: SaleId,
    pub item: ItemId,
    pub delta: i64,
    pub reason: String,
    /// The item's total after this adjustment.
    pub total: i64,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stock {
    pub items: Vec<ItemStock>,
    /// Absent while Redis cannot say. The items then show MySQL's figures, without queued orders.
    pub backlog: Option<Backlog>,
    /// The Redis server that holds the sale.
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ItemStock {
    pub id: ItemId,
    pub total: i64,
    pub available: i64,
    pub queued: i64,
    pub unpaid: i64,
    pub paid: i64,
}

/// What the queue holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Backlog {
    pub orders: u64,
    pub bytes: u64,
    pub age_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Audit {
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    pub detail: String,
}
