//! What the waiting room and the shop's passes look like on the wire.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BuyerId, ItemId, RoomPace, Timestamp, schema::Positive};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"item": "red-42"}))]
pub struct JoinBody {
    pub item: ItemId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RoomState {
    Waiting,
    Admitted,
    /// The turn was not claimed in time, or the pass has expired. Joining again gives a place at the back.
    Lapsed,
    /// The item is all paid, or the sale has ended.
    Closed,
}

/// Where one buyer stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RoomStatus {
    /// Absent for a buyer who came to a closed line.
    pub ticket: Option<String>,
    /// Absent once the sale has ended.
    pub item: Option<ItemId>,
    pub state: RoomState,
    /// People in front, while waiting. Unknown before the draw.
    pub ahead: Option<u32>,
    pub pass: Option<String>,
    /// It moves later if the sale is paused.
    pub pass_expires_at: Option<Timestamp>,
    /// When to ask again. It travels as a header.
    #[serde(skip)]
    pub retry_after_s: u32,
}

/// A room as its operator sees it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RoomReport {
    #[serde(flatten)]
    pub pace: RoomPace,
    /// Whether those who came before the start have been shuffled.
    pub drawn: bool,
    pub lines: Vec<LineReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LineReport {
    pub item: ItemId,
    #[serde(flatten)]
    pub counts: LineCounts,
}

/// Places in one line. `joined` is the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LineCounts {
    pub joined: u32,
    pub waiting: u32,
    /// Turns that can still be claimed.
    pub called: u32,
    /// Passes that can still be used.
    pub passes: u32,
    pub used: u32,
    pub lapsed: u32,
}

/// The body of `POST /admin/v1/sales/{sale}/passes`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"buyer": "u-17"}))]
pub struct PassBody {
    pub buyer: BuyerId,
    /// The sale's `room.pass_ttl_s` if it has one, else ten minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Positive>)]
    pub ttl_s: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IssuedPass {
    pub pass: String,
    pub expires_at: Timestamp,
}
