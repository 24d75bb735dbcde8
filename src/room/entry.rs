//! What a room's log holds. An entry is a request that is judged when it is applied, in the log's order, by every
//! replica alike. So nobody holds a lock while deciding, and an entry that is written twice counts once.
//!
//! Entries are stored by the position of their fields: add a variant, never change one.

use serde::{Deserialize, Serialize};

use crate::model::ItemId;

/// Stands for a buyer in the log, which so holds no personal data. It is 64 keyed bits: in a full room, the odds that
/// any two people share one are 1 in 3 million.
pub type Alias = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Lines are numbered in the order in which they were first joined.
    pub line: u32,
    pub number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// Gives the buyer the last place in the item's line, if their place is still `leaving`.
    Join { buyer: Alias, item: ItemId, leaving: Option<Place> },
    /// Shuffles everyone who has joined, unless that has been done.
    Draw,
    /// Makes a pass of the buyer's turn, if it is their turn at that place.
    Claim { buyer: Alias, place: Place, until: u64 },
    /// One step of admission, if no other has been taken since it was planned.
    Step(Box<Step>),
}

/// How far admission has come. It changes only by steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub steps: u64,
    /// When the step was planned, in Unix milliseconds.
    pub at_ms: i64,
    /// The room's clock then, in milliseconds. Turns and passes lapse by it.
    pub clock: u64,
    /// Whether the clock ran on from then.
    pub running: bool,
    /// Thousandths of a turn that the pace allowed and that were not given out.
    pub credit: u64,
    /// How far the sale's orders have been searched for spent passes.
    pub orders_seen: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub mark: Mark,
    /// Ids of passes that orders have spent.
    pub spent: Vec<u64>,
    /// Lines, each with how many more people get their turn.
    pub calls: Vec<(u32, u32)>,
    /// When those turns lapse unless they are claimed.
    pub claim_by: u64,
}
