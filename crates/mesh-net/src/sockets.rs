//! The node's port, and the addresses at which it and its peers can be reached.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::time::Duration;

use futures_util::future::join_all;
use socket2::{Domain, Socket, Type};
use tokio::net::lookup_host;
use tokio::time::timeout;
use tracing::debug;

/// A port that the system picks for TCP may be taken for UDP.
const RETRIES_FOR_ANY_PORT: usize = 20;
const ADDRESSES_ANNOUNCED: usize = 8;
const BACKLOG: i32 = 1_024;
/// Reserved for documentation, so only a default route leads there.
const BEYOND_THE_LAN: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(203, 0, 113, 1)), IpAddr::V6(Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 1))];
const GUEST_INTERFACES: [&str; 10] =
    ["br-", "bridge", "cni", "docker", "lxc", "lxd", "podman", "veth", "virbr", "vmnet"];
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

    /// `[::]` takes IPv4 as well, and on a machine without IPv6 stands for `0.0.0.0`.
    fn bind_once(mut address: SocketAddr) -> io::Result<Self> {
        if address.ip() == Ipv6Addr::UNSPECIFIED && Socket::new(Domain::IPV6, Type::DGRAM, None).is_err() {
            address.set_ip(Ipv4Addr::UNSPECIFIED.into());
        }

        let tcp = socket_for(address, Type::STREAM)?;
        tcp.set_reuse_address(true)?;
        tcp.bind(&address.into())?;
        tcp.listen(BACKLOG)?;
        tcp.set_nonblocking(true)?;
        let tcp = TcpListener::from(tcp);

        let address = tcp.local_addr()?;
        let udp = socket_for(address, Type::DGRAM)?;
        udp.bind(&address.into())?;
        Ok(Self { tcp, udp: udp.into(), address })
    }

    /// Where other machines might reach this port, the likeliest first.
    pub fn public_addresses(&self) -> Vec<SocketAddr> {
        if !self.address.ip().is_unspecified() {
            return vec![self.address];
        }

        let mut interfaces = if_addrs::get_if_addrs()
            .inspect_err(|error| debug!(%error, "the network interfaces could not be listed"))
            .unwrap_or_default();
        interfaces.retain(|it| is_dialable(&it.ip()) && (it.ip().is_ipv4() || self.address.is_ipv6()));
        let routed = BEYOND_THE_LAN.map(source_for);
        interfaces.sort_by_key(|it| (!routed.contains(&Some(it.ip())), is_for_guests(&it.name), it.ip()));

        let mut ips: Vec<_> = interfaces.iter().map(if_addrs::Interface::ip).collect();
        ips.dedup();
        if ips.is_empty() {
            ips.push(Ipv4Addr::LOCALHOST.into());
        }
        ips.into_iter().take(ADDRESSES_ANNOUNCED).map(|ip| SocketAddr::new(ip, self.address.port())).collect()
    }
}

fn socket_for(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}

/// The address from which this machine would send to `destination`, if it has a route. Connecting UDP sends nothing.
fn source_for(destination: IpAddr) -> Option<IpAddr> {
    let destination = SocketAddr::new(destination, 9);
    let socket = Socket::new(Domain::for_address(destination), Type::DGRAM, None).ok()?;
    socket.connect(&destination.into()).ok()?;
    Some(socket.local_addr().ok()?.as_socket()?.ip())
}

/// Whether the interface is named like one that leads only to this machine's containers or virtual machines.
fn is_for_guests(name: &str) -> bool {
    GUEST_INTERFACES.iter().any(|prefix| name.starts_with(prefix))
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
