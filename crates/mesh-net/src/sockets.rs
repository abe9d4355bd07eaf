//! The node's port, and the addresses at which it and its peers can be reached.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tracing::debug;

/// A port that the system picks for TCP may be taken for UDP.
const RETRIES_FOR_ANY_PORT: usize = 20;
const ADDRESSES_ANNOUNCED: usize = 8;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// One port number, bound for TCP and for UDP. It can serve one [`Network`](crate::Network) after another.
pub struct Sockets {
    pub(crate) tcp: TcpListener,
    pub(crate) udp: UdpSocket,
    pub address: SocketAddr,
}

impl Sockets {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let retries = if address.port() == 0 { RETRIES_FOR_ANY_PORT } else { 0 };
        for _ in 0..retries {
            match Self::bind_once(address) {
                Ok(sockets) => return Ok(sockets),
                Err(error) => debug!(%address, %error, "a port could not be bound; trying another"),
            }
        }
        Self::bind_once(address)
    }

    fn bind_once(address: SocketAddr) -> io::Result<Self> {
        let tcp = TcpListener::bind(address)?;
        tcp.set_nonblocking(true)?;
        let address = tcp.local_addr()?;
        Ok(Self { udp: UdpSocket::bind(address)?, tcp, address })
    }

    /// Where other machines might reach this port.
    pub fn public_addresses(&self) -> Vec<SocketAddr> {
        if !self.address.ip().is_unspecified() {
            return vec![self.address];
        }

        let interfaces = if_addrs::get_if_addrs()
            .inspect_err(|error| debug!(%error, "the network interfaces could not be listed"))
            .unwrap_or_default();
        let is_usable = |ip: &IpAddr| is_dialable(ip) && (ip.is_ipv4() || self.address.is_ipv6());
        let mut ips: BTreeSet<_> = interfaces.iter().map(if_addrs::Interface::ip).filter(is_usable).collect();
        if ips.is_empty() {
            ips.insert(Ipv4Addr::LOCALHOST.into());
        }

        ips.into_iter().take(ADDRESSES_ANNOUNCED).map(|ip| SocketAddr::new(ip, self.address.port())).collect()
    }
}

/// Whether another machine could use `ip` as it stands.
pub(crate) fn is_dialable(ip: &IpAddr) -> bool {
    !ip.is_loopback() && !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// The addresses behind each `HOST:PORT` that resolves just now.
pub async fn resolve(peers: &[String]) -> Vec<SocketAddr> {
    join_all(peers.iter().map(|peer| resolve_one(peer))).await.concat()
}

async fn resolve_one(peer: &str) -> Vec<SocketAddr> {
    match timeout(LOOKUP_TIMEOUT, lookup_host(peer)).await.unwrap_or_else(|late| Err(late.into())) {
        Ok(addresses) => addresses.collect(),
        Err(error) => {
            debug!(peer, %error, "a static peer's name did not resolve");
            Vec::new()
        }
    }
}
