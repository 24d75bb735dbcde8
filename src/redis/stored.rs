//! The message by which a keeper tells a replica which of its orders MySQL has committed.

use foldhash::HashMap;

use crate::model::{OrderId, Timestamp};

/// The ids of committed orders, by the replica that waits for them.
#[derive(Debug, Default)]
pub struct Stored(pub(super) HashMap<String, Vec<u8>>);

impl Stored {
    /// Orders that one transaction stored share their deadline.
    pub fn add(&mut self, origin: &str, expires_at: Timestamp, ids: impl Iterator<Item = OrderId>) {
        let message = self.0.entry(origin.into()).or_insert_with(|| expires_at.ms().to_be_bytes().into());
        ids.for_each(|id| message.extend_from_slice(id.as_bytes()));
    }

    /// Reads the message that one replica gets.
    pub fn read(message: &[u8]) -> Option<(Timestamp, impl Iterator<Item = OrderId>)> {
        let (expires_at, ids) = message.split_first_chunk()?;
        let ids = ids.as_chunks().0.iter().copied().map(OrderId::from_bytes);
        Some((Timestamp::from_ms(i64::from_be_bytes(*expires_at)), ids))
    }
}
