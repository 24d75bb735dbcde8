//! A ticket: one buyer's place in one line, signed. Any replica can answer it from memory, even one that has not yet
//! heard of the join.

use crate::{
    guard::{Contents, Purpose, Seal},
    model::{BuyerId, ItemId},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Ticket {
    pub item: ItemId,
    /// How many had joined the line before.
    pub number: u32,
    /// Joined after the draw, and so has `number` as its rank.
    pub late: bool,
}

impl Ticket {
    pub fn close(&self, seal: &Seal, buyer: &BuyerId) -> String {
        let mut contents = Contents::from_slice(&[self.late.into()]);
        contents.extend_from_slice(&self.number.to_le_bytes());
        contents.extend_from_slice(self.item.as_bytes());
        seal.close(Purpose::Ticket, buyer, contents)
    }

    pub fn open(seal: &Seal, buyer: &BuyerId, text: &str) -> Option<Self> {
        let contents = seal.open(Purpose::Ticket, buyer, text.as_bytes())?;
        let (late, rest) = contents.split_first()?;
        let (number, item) = rest.split_first_chunk()?;
        let item = str::from_utf8(item).ok()?.parse().ok()?;
        Some(Self { item, number: u32::from_le_bytes(*number), late: *late != 0 })
    }
}
