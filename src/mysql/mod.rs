//! All SQL. MySQL decides: whatever changes a sale does so in a [`Txn`] that holds the sale's lock.

mod audit;
mod binlog;
mod blocklist;
mod changes;
mod deployment;
mod events;
mod expiry_grace;
mod items;
mod migrate;
mod orders;
mod payments;
mod pool;
mod probe;
mod requirements;
mod room;
mod sales;
mod save;
mod snapshot;
mod sql;
mod txn;
mod webhooks;

pub use audit::Totals;
pub use binlog::{Binlog, BinlogError};
pub use blocklist::MAX_BLOCKS;
pub use expiry_grace::ExpiryGrace;
pub use items::Items;
pub use migrate::MigrationError;
pub use orders::OrderCursor;
pub use pool::{Lane, Mysql};
pub use probe::ServerFacts;
pub use requirements::ServerVariables;
pub use room::{LogPage, RoomId, RoomRow};
pub use sales::Listing;
pub use snapshot::Snapshot;
pub use txn::{IfLocked, Joint, Txn};
pub use webhooks::{Lease, Round, Suspension};
