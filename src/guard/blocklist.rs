//! The blocklist as requests see it: a copy in memory, which a loader replaces whole.

use std::net::IpAddr;

use foldhash::HashSet;

use crate::model::{Blocked, BuyerId};

#[derive(Default)]
pub struct Blocklist {
    /// First and last addresses of ranges that do not overlap, in order.
    ranges: Vec<(IpAddr, IpAddr)>,
    buyers: HashSet<BuyerId>,
}

impl Blocklist {
    pub fn new(entries: Vec<Blocked>) -> Self {
        let Self { mut ranges, mut buyers } = Self::default();
        for entry in entries {
            match entry {
                Blocked::Range(range) => ranges.push((range.network(), range.broadcast())),
                Blocked::Buyer(buyer) => _ = buyers.insert(buyer),
            }
        }
        ranges.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        // Two CIDR ranges are either apart or one inside the other, and the outer one is now first.
        ranges.dedup_by(|inner, outer| inner.1 <= outer.1);
        Self { ranges, buyers }
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        let after = self.ranges.partition_point(|(first, _)| *first <= address);
        self.ranges[..after].last().is_some_and(|(_, last)| address <= *last)
    }

    pub fn has_buyer(&self, buyer: &BuyerId) -> bool {
        self.buyers.contains(buyer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_ranges_and_both_families_are_found_to_their_edges() {
        let ranges = ["10.1.0.0/16", "10.0.0.0/24", "10.0.0.0/8", "192.0.2.7/32", "2001:db8::/64"];
        let list = Blocklist::new(ranges.map(|range| Blocked::Range(range.parse().unwrap())).into());
        for address in ["10.0.0.0", "10.200.0.1", "10.255.255.255", "192.0.2.7", "2001:db8::ffff:1"] {
            assert!(list.has_address(address.parse().unwrap()), "{address}");
        }
        for address in ["9.255.255.255", "11.0.0.0", "192.0.2.8", "::a00:1", "2001:db8:0:1::"] {
            assert!(!list.has_address(address.parse().unwrap()), "{address}");
        }
    }
}
