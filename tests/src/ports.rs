//! Loopback ports that stay a node's own, even while it is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the ephemeral range, so that no outgoing connection takes one.
const CANDIDATES: Range<u16> = 20_000..25_000;

/// A free TCP port. Holding the UDP port of the same number keeps other tests, in any process, off it.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        CANDIDATES
            .cycle()
            .skip(rand::random_range(0..CANDIDATES.len()))
            .take(CANDIDATES.len())
            .find_map(|number| Self::claim((Ipv4Addr::LOCALHOST, number).into()).ok())
            .expect("no free port")
    }

    fn claim(address: SocketAddr) -> std::io::Result<Self> {
        let claim = UdpSocket::bind(address)?;
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self(claim))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
