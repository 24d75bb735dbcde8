//! Entries of the blocklist. An address or range has one spelling, so that it can be found and removed again.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BuyerId, MAX_REASON_CHARS, Problem, Timestamp, parse_json, schema::Remark};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlockKind {
    Addresses,
    Buyers,
}

impl BlockKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Addresses => "addresses",
            Self::Buyers => "buyers",
        }
    }
}

/// Who is blocked.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    Range(IpNet),
    Buyer(BuyerId),
}

impl Blocked {
    pub fn parse(kind: BlockKind, value: &str) -> Result<Self, Problem> {
        if kind == BlockKind::Buyers {
            return value.parse().map(Self::Buyer);
        }
        let range = value.parse().or_else(|_| value.parse::<IpAddr>().map(IpNet::from));
        let range =
            range.map_err(|_| Problem::invalid("value", "must be an address, or a range such as 192.0.2.0/24"))?;
        // Clients' addresses are compared as IPv4 even where a socket spells them `::ffff:192.0.2.1`.
        let unmapped = match range.network().to_canonical() {
            IpAddr::V4(address) if matches!(range, IpNet::V6(_)) => {
                range.prefix_len().checked_sub(96).and_then(|length| Ipv4Net::new(address, length).ok())
            }
            _ => None,
        };
        Ok(Self::Range(unmapped.map_or(range.trunc(), IpNet::V4)))
    }

    pub fn kind(&self) -> BlockKind {
        match self {
            Self::Range(_) => BlockKind::Addresses,
            Self::Buyer(_) => BlockKind::Buyers,
        }
    }

    pub fn value(&self) -> String {
        match self {
            Self::Range(range) if range.prefix_len() == range.max_prefix_len() => range.addr().to_string(),
            Self::Range(range) => range.to_string(),
            Self::Buyer(buyer) => buyer.to_string(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Block {
    pub kind: BlockKind,
    pub value: String,
    pub reason: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"reason": "resells"}))]
pub struct BlockBody {
    #[serde(default)]
    #[schema(value_type = Option<Remark>)]
    pub reason: Option<String>,
}

impl BlockBody {
    /// The body may be empty.
    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        let body: Self = if body.is_empty() { Self::default() } else { parse_json(body)? };
        if body.reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARS) {
            return Err(Problem::invalid("reason", format_args!("must be at most {MAX_REASON_CHARS} characters")));
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_or_range_has_one_spelling() {
        for (given, kept) in [
            ("192.0.2.7/32", "192.0.2.7"),
            ("192.0.2.7/24", "192.0.2.0/24"),
            ("::ffff:192.0.2.7", "192.0.2.7"),
            ("::ffff:192.0.2.7/120", "192.0.2.0/24"),
            ("2001:DB8:0::1/64", "2001:db8::/64"),
        ] {
            assert_eq!(Blocked::parse(BlockKind::Addresses, given).unwrap().value(), kept);
        }
        assert!(Blocked::parse(BlockKind::Addresses, "192.0.2.0/33").is_err());
    }
}
