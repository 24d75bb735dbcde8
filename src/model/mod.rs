//! Validated types, wire types and pure rules. Nothing here does I/O.

mod basket;
mod block;
mod change;
mod event;
mod ids;
mod json;
mod ledger;
mod offer;
mod order;
mod page;
mod payment;
mod problem;
mod public;
mod purchase;
mod room;
mod rule;
mod sale;
mod schema;
mod spreadsheet;
mod stock;
mod timestamp;
mod webhook;

pub use basket::{Basket, Baskets, Line};
pub use block::{Block, BlockBody, BlockKind, Blocked};
pub use change::{Change, Fate, ItemChange, LoggedChange, OrderChange};
pub use event::{Event, EventType, Step, Subject};
pub use ids::{BuyerId, Currency, ItemId, Key, OrderId, Reference, SaleId};
pub use json::{Object, parse_json};
pub use ledger::{Command, Cursor, Effects, Head, ItemRow, Ledger, Outcome};
pub use offer::Offer;
pub use order::{
    Buyer, BuyerOrder, Cancellation, Details, Direction, Extension, Order, OrderDocument, OrderFilter, OrderRecord,
    Refund, Status, items_of,
};
pub use page::{Page, Paging};
pub use payment::{Notice, Payment, PaymentOutcome, PaymentSummary, Reason, Receipt};
pub use problem::{Code, Problem, Unavailable};
pub use public::{PublicItem, PublicSale};
pub use purchase::{CartLine, MAX_BODY_BYTES, MAX_LINES, PurchaseBody};
pub use room::{IssuedPass, JoinBody, LineCounts, LineReport, PassBody, RoomReport, RoomState, RoomStatus};
pub use rule::{Refusal, Shelf, admit, sold_out, within_limits};
pub use sale::{Access, Item, RoomPace, Sale, SaleSpec, SaleStatus, State};
pub use spreadsheet::{csv_header, csv_rows};
pub use stock::{Adjustment, AdjustmentBody, Audit, Availability, Backlog, Check, Counts, ItemStock, Stock};
pub use timestamp::Timestamp;
pub use webhook::{Blame, Retry, WebhookBacklog, WebhookReplay, doubling_wait};

/// The largest amount of money: beyond it, JSON readers that use doubles would round.
pub const MAX_AMOUNT: u64 = (1 << 53) - 1;

/// The largest total of one item. Lua prints numbers with 14 digits.
pub const MAX_UNITS: i64 = 1_000_000_000_000;

/// The longest reason that an operator can give for an adjustment or a block.
const MAX_REASON_CHARS: usize = 1000;
