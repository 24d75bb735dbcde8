//! A loopback port that stays ours while its server is down, so that the server can come back at the same address.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the ports that Linux and macOS give to outgoing connections, one of which could otherwise take ours.
const RANGE: Range<u16> = 12_000..32_000;
const ATTEMPTS: usize = 1_000;

#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is a lock that every sandbox on the machine honours and the kernel releases.
    _lock: UdpSocket,
}

impl Port {
    pub fn claim() -> Result<Self> {
        (0..ATTEMPTS).find_map(|_| Self::try_claim(rand::random_range(RANGE))).context("found no free loopback port")
    }

    fn try_claim(number: u16) -> Option<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        // Never listening itself: a child that another thread is forking would hold the socket for a moment.
        let probe = tokio::net::TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind((Ipv4Addr::LOCALHOST, number).into()).ok()?;
        Some(Self { number, _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}
