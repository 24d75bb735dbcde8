//! Finds the client's address behind proxies, believing only what a trusted proxy wrote.

use std::{
    net::{IpAddr, SocketAddr},
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use ipnet::IpNet;

use crate::model::Timestamp;

/// A client can trigger a warning with a forged header, so one per process could hide a later, real one.
const WARNING_INTERVAL_MS: i64 = 3_600_000;

/// Where a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub address: IpAddr,
    /// Every hop was trusted, so the address may stand for a whole crowd and is not rate-limited.
    pub trusted: bool,
    header_state: HeaderState,
}

/// Where the search of `http.client_address_header` stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum HeaderState {
    Exhausted,
    /// Earlier hops remain: the client forged them, or its address is that of an untrusted proxy.
    UnreadHops,
    InvalidHop,
}

impl Client {
    /// What the rate limit counts by. One IPv6 subscriber has a whole /64 to pick addresses from.
    pub(super) fn network(self) -> (bool, u64) {
        match self.address {
            IpAddr::V4(address) => (false, address.to_bits().into()),
            IpAddr::V6(address) => (true, (address.to_bits() >> 64) as u64),
        }
    }
}

pub struct Proxies {
    trusted: Vec<IpNet>,
    /// CloudFront always appends the port, without brackets, so `2001:db8::1:4711` is `2001:db8::1`.
    always_has_port: bool,
    next_warning_ms: AtomicI64,
}

impl Proxies {
    pub fn new(trusted: &[IpNet], header_name: &str) -> Self {
        let always_has_port = header_name.eq_ignore_ascii_case("CloudFront-Viewer-Address");
        Self { trusted: trusted.to_vec(), always_has_port, next_warning_ms: AtomicI64::new(0) }
    }

    /// The first untrusted address, walking from the peer back through the header. `lines` are the header's lines in
    /// the order received. Whatever a client writes there itself is to the left of its own address, and is never read.
    pub fn client<'a>(&self, peer: IpAddr, lines: impl DoubleEndedIterator<Item = &'a [u8]>) -> Client {
        let hops = lines.rev().flat_map(|line| line.rsplit(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
        let mut hops = hops.filter(|hop| !hop.is_empty());
        let mut address = peer.to_canonical();
        while self.trusted.iter().any(|range| range.contains(&address)) {
            match hops.next().map(|hop| self.parse_hop(hop)) {
                None => return Client { address, trusted: true, header_state: HeaderState::Exhausted },
                Some(Some(earlier)) => address = earlier.to_canonical(),
                // Charged to the proxy that passed it on: nonsense must not be a way around the limit.
                Some(None) => return Client { address, trusted: false, header_state: HeaderState::InvalidHop },
            }
        }
        let header_state = if hops.next().is_some() { HeaderState::UnreadHops } else { HeaderState::Exhausted };
        Client { address, trusted: false, header_state }
    }

    /// For a rate-limited `client`: logs the setting to change if its address may be a proxy's.
    pub fn warn_if_misconfigured(&self, client: Client, now: Timestamp) {
        let advice = match client.header_state {
            HeaderState::Exhausted => return,
            HeaderState::UnreadHops => {
                "forwards other addresses; if it is a load balancer or CDN, add it to http.trusted_proxies"
            }
            HeaderState::InvalidHop => {
                "is a trusted proxy that forwarded an invalid address; check http.client_address_header"
            }
        };
        let schedule_next = |due_ms| (now.ms() >= due_ms).then_some(now.ms() + WARNING_INTERVAL_MS);
        if self.next_warning_ms.fetch_update(Relaxed, Relaxed, schedule_next).is_ok() {
            tracing::warn!(address = %client.address, "an address over limits.per_address_rps {advice}");
        }
    }

    /// Reads `192.0.2.1` or `2001:db8::1`, with or without brackets and a port, or an element of `Forwarded`.
    fn parse_hop(&self, hop: &[u8]) -> Option<IpAddr> {
        let hop = str::from_utf8(hop).ok()?;
        let address = if self.always_has_port { parse_with_port(hop) } else { hop.parse().ok() };
        address.or_else(|| {
            let mut pairs = hop.split(';').filter_map(|pair| pair.trim().split_once('='));
            let node = pairs.find(|(name, _)| name.eq_ignore_ascii_case("for")).map_or(hop, |(_, node)| node);
            let node = node.trim_matches('"');
            node.trim_matches(['[', ']']).parse().ok().or_else(|| parse_with_port(node))
        })
    }
}

fn parse_with_port(text: &str) -> Option<IpAddr> {
    text.parse().map(|socket: SocketAddr| socket.ip()).ok().or_else(|| {
        let (address, port) = text.rsplit_once(':')?;
        port.parse::<u16>().ok().and(address.parse().ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, lines: &[&str]) -> Client {
        let proxies = Proxies::new(&["10.0.0.0/8".parse().unwrap()], "X-Forwarded-For");
        proxies.client(peer.parse().unwrap(), lines.iter().map(|line| line.as_bytes()))
    }

    #[test]
    fn the_client_is_the_first_untrusted_hop_from_the_right() {
        for (peer, lines, address, trusted) in [
            ("192.0.2.1", &["198.51.100.1"][..], "192.0.2.1", false),
            ("10.0.0.1", &[], "10.0.0.1", true),
            ("10.0.0.1", &["10.0.0.3, 10.0.0.2"], "10.0.0.3", true),
            ("10.0.0.1", &["198.51.100.1, 192.0.2.1,, 10.0.0.2"], "192.0.2.1", false),
            ("10.0.0.1", &["198.51.100.1", "192.0.2.1", "10.0.0.2"], "192.0.2.1", false),
            ("10.0.0.1", &["nonsense, 192.0.2.1"], "192.0.2.1", false),
            ("10.0.0.1", &["192.0.2.1, nonsense"], "10.0.0.1", false),
            ("::ffff:10.0.0.1", &["::ffff:192.0.2.1"], "192.0.2.1", false),
            ("10.0.0.1", &["192.0.2.1:4711"], "192.0.2.1", false),
            ("10.0.0.1", &["2001:db8::1:46532"], "2001:db8::1", false),
            ("10.0.0.1", &["2001:db8::1:4711"], "2001:db8::1:4711", false),
            ("10.0.0.1", &["[2001:db8::1]:4711"], "2001:db8::1", false),
            ("10.0.0.1", &["proto=https; For=\"[2001:db8::1]\", for=10.0.0.2"], "2001:db8::1", false),
        ] {
            let actual = client(peer, lines);
            assert_eq!((actual.address, actual.trusted), (address.parse().unwrap(), trusted), "{peer} {lines:?}");
        }
    }

    #[test]
    fn ipv6_is_counted_by_its_64_bit_prefix() {
        let network = |peer| client(peer, &[]).network();
        assert_eq!(network("2001:db8:0:1::1"), network("2001:db8:0:1:ffff::2"));
        assert_ne!(network("2001:db8:0:1::1"), network("2001:db8:0:2::1"));
        assert_ne!(network("0:0:c000:201::"), network("192.0.2.1"));
    }
}
