//! Passes. One proves that its buyer was let in; that it is spent only once is up to the stores, which know its id.

use super::{Contents, Purpose, Seal};
use crate::model::{BuyerId, ItemId, Timestamp};

/// Marks the ids of the shop's passes. Every id stays under 2^53, and so is exact in Lua and in JSON.
const FROM_SHOP: u64 = 1 << 52;

#[derive(Clone, Debug, PartialEq)]
pub enum Pass {
    /// Good for any items.
    Shop { id: u64, expires_at: Timestamp },
    /// `until` is a time by the room's clock, which stands still during a pause.
    Room { id: u64, until: u64, item: ItemId },
}

impl Pass {
    pub fn from_shop(expires_at: Timestamp) -> Self {
        Self::Shop { id: FROM_SHOP | rand::random_range(0..FROM_SHOP), expires_at }
    }

    pub fn close(&self, seal: &Seal, buyer: &BuyerId) -> String {
        let (id, time, item) = match self {
            Self::Shop { id, expires_at } => (id, expires_at.ms() as u64, ""),
            Self::Room { id, until, item } => (id, *until, item.as_str()),
        };
        let parts = [&id.to_le_bytes()[..], &time.to_le_bytes(), item.as_bytes()];
        seal.close(Purpose::Pass, buyer, parts.into_iter().flatten().copied().collect::<Contents>())
    }

    pub fn open(seal: &Seal, buyer: &BuyerId, text: &[u8]) -> Option<Self> {
        let contents = seal.open(Purpose::Pass, buyer, text)?;
        let (id, rest) = contents.split_first_chunk()?;
        let (time, item) = rest.split_first_chunk()?;
        let (id, time) = (u64::from_le_bytes(*id), u64::from_le_bytes(*time));
        Some(match item {
            [] => Self::Shop { id, expires_at: Timestamp::from_ms(time as i64) },
            item => Self::Room { id, until: time, item: str::from_utf8(item).ok()?.parse().ok()? },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_opens_only_unchanged_for_its_buyer_and_sale() {
        let (seal, buyer) = (Seal::new(b"one sale"), "b".repeat(255).parse().unwrap());
        let item = "i".repeat(64).parse().unwrap();
        for pass in [Pass::from_shop(Timestamp::from_ms(9)), Pass::Room { id: 7, until: 9, item }] {
            let text = pass.close(&seal, &buyer).into_bytes();
            assert_eq!(Pass::open(&seal, &buyer, &text), Some(pass));
            assert_eq!(Pass::open(&seal, &"b".parse().unwrap(), &text), None);
            assert_eq!(Pass::open(&Seal::new(b"another sale"), &buyer, &text), None);
            assert_eq!(seal.open(Purpose::Ticket, &buyer, &text), None);
            for at in 0..text.len() {
                let mut changed = text.clone();
                changed[at] ^= 1;
                assert_eq!(Pass::open(&seal, &buyer, &changed), None);
            }
        }
    }
}
