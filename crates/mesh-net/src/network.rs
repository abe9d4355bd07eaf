//! One node's open port, and everything that runs on it.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::ids::{MeshId, NodeId};
use parking_lot::Mutex;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, ServerConfig, TokioRuntime, TransportConfig};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::calls::Lines;
use crate::discovery::Discovery;
use crate::fleet::Fleet;
use crate::host::Host;
use crate::identity::Identity;
use crate::links::Links;
use crate::swim::Swim;
use crate::tls::{self, Trust};
use crate::{dialer, links, listener, repair, swim};

/// One port number, bound for TCP and for UDP. It can serve one [`Network`] after another.
pub struct Sockets {
    tcp: TcpListener,
    udp: UdpSocket,
    pub address: SocketAddr,
}

impl Sockets {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let bind = || {
            let tcp = TcpListener::bind(address)?;
            tcp.set_nonblocking(true)?;
            let address = tcp.local_addr()?;
            Ok(Self { udp: UdpSocket::bind(address)?, tcp, address })
        };
        // A port that the system picks for TCP may be taken for UDP.
        let retries = if address.port() == 0 { 20 } else { 0 };
        (0..retries).fold(bind(), |bound: io::Result<Self>, _| bound.or_else(|_| bind()))
    }

    /// Where other machines might reach this port.
    pub fn public_addresses(&self) -> Vec<SocketAddr> {
        if !self.address.ip().is_unspecified() {
            return vec![self.address];
        }
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let usable = |ip: &IpAddr| is_dialable(ip) && (ip.is_ipv4() || self.address.is_ipv6());
        let mut ips: Vec<_> = interfaces.iter().map(if_addrs::Interface::ip).filter(usable).collect();
        if ips.is_empty() {
            ips.push(std::net::Ipv4Addr::LOCALHOST.into());
        }
        ips.into_iter()
            .map(|ip| SocketAddr::new(ip, self.address.port()))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(8)
            .collect()
    }
}

/// Whether another machine could use `ip` as it stands.
pub(crate) fn is_dialable(ip: &IpAddr) -> bool {
    !ip.is_loopback() && !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// The addresses behind each `HOST:PORT` that resolves just now.
pub async fn resolve(peers: &[String]) -> Vec<SocketAddr> {
    let lookups =
        peers.iter().map(|peer| tokio::time::timeout(Duration::from_secs(2), tokio::net::lookup_host(peer.as_str())));
    futures_util::future::join_all(lookups).await.into_iter().flatten().flatten().flatten().collect()
}

pub struct Config {
    pub identity: Identity,
    pub mesh: MeshId,
    pub incarnation: u64,
    pub mdns: bool,
    pub peers: Vec<String>,
    /// Set when this node admits the fleet's certificates.
    pub fleet: Option<Fleet>,
}

pub(crate) struct Shared {
    pub identity: Identity,
    pub server_name: String,
    pub instance: u64,
    pub fleet: Option<Fleet>,
    pub host: Arc<dyn Host>,
    pub links: Links,
    pub lines: Lines,
    pub swim: Swim,
    pub static_addresses: Mutex<Vec<SocketAddr>>,
    pub written: watch::Sender<()>,
    pub redial: Notify,
    discovery: Mutex<Option<Discovery>>,
    members_changed: watch::Sender<()>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

pub struct Network {
    shared: Arc<Shared>,
    endpoint: Endpoint,
}

pub(crate) fn transport() -> Arc<TransportConfig> {
    let mut transport = TransportConfig::default();
    // SWIM and the repairs find dead links, so idle ones need no traffic to stay open.
    transport.max_idle_timeout(None).mtu_discovery_config(None).initial_rtt(Duration::from_millis(100));
    transport.max_concurrent_uni_streams(1_u8.into()).max_concurrent_bidi_streams(3_u8.into());
    transport.datagram_receive_buffer_size(Some(64 << 10)).datagram_send_buffer_size(64 << 10);
    Arc::new(transport)
}

impl Network {
    pub fn start(config: Config, sockets: &Sockets, host: Arc<dyn Host>) -> io::Result<Self> {
        let Config { identity, mesh, incarnation, mdns, peers, fleet } = config;
        let discovery = mdns.then(|| {
            let discovery = Discovery::browse()?;
            discovery.announce(
                identity.id(),
                sockets.address,
                fleet.as_ref().map(|fleet| fleet.fingerprint.as_str()),
            )?;
            io::Result::Ok(discovery)
        });
        let discovery =
            discovery.and_then(|started| started.inspect_err(|error| tracing::warn!("mDNS is off: {error}")).ok());
        let shared = Arc::new(Shared {
            swim: Swim::new(identity.id(), incarnation, host.now()),
            identity,
            server_name: tls::server_name(mesh),
            instance: rand::random(),
            fleet,
            host,
            links: Links::default(),
            lines: Lines::default(),
            static_addresses: Mutex::default(),
            written: watch::Sender::new(()),
            redial: Notify::new(),
            discovery: Mutex::new(discovery),
            members_changed: watch::Sender::new(()),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        let crypto = tls::server(&shared.identity, &shared.server_name, tls::GOSSIP, shared.trust_members())?;
        let mut server =
            ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(crypto).map_err(io::Error::other)?));
        server.transport_config(transport()).max_incoming(1_024).incoming_buffer_size_total(4 << 20);
        let endpoint =
            Endpoint::new(EndpointConfig::default(), Some(server), sockets.udp.try_clone()?, Arc::new(TokioRuntime))?;
        shared.spawn(listener::listen(shared.clone(), tokio::net::TcpListener::from_std(sockets.tcp.try_clone()?)?));
        shared.spawn(links::accept(shared.clone(), endpoint.clone()));
        shared.spawn(dialer::keep_dialling(shared.clone(), endpoint.clone()));
        shared.spawn(swim::run(shared.clone()));
        shared.spawn(repair::keep_repairing(shared.clone()));
        if !peers.is_empty() {
            shared.spawn(dialer::keep_static_peers(shared.clone(), endpoint.clone(), peers));
        }
        Ok(Self { shared, endpoint })
    }

    /// With `apart` it gets a stream of its own, so that its size holds up no other call.
    pub async fn call(&self, to: NodeId, request: Vec<u8>, apart: bool) -> io::Result<Vec<u8>> {
        self.shared.call(to, request, apart).await
    }

    pub fn contact(&self, node: &NodeId) -> Contact {
        self.shared.swim.contact(node, self.shared.host.now())
    }

    pub fn is_linked(&self, node: &NodeId) -> bool {
        self.shared.links.to(node).is_some()
    }

    /// Whether `node` answers over QUIC.
    pub async fn ping(&self, node: &NodeId, patience: Duration) -> bool {
        match self.shared.links.to(node) {
            Some(link) => link.answers(patience).await,
            None => false,
        }
    }

    pub fn is_advertised(&self, node: &NodeId) -> bool {
        self.shared.suggested(node).next().is_some()
    }

    pub fn addresses_of(&self, node: &NodeId) -> Vec<SocketAddr> {
        self.shared.addresses_to_call(node).into_iter().collect()
    }

    pub fn uses_mdns(&self) -> bool {
        self.shared.discovery.lock().is_some()
    }

    /// Sends this node's latest records to every linked member.
    pub fn push(&self) {
        self.shared.written.send_replace(());
    }

    /// Dials new members, and closes every connection of a removed one.
    pub fn members_changed(&self) {
        self.shared.lines.retain(|node| self.shared.host.is_member(node));
        let links = &self.shared.links;
        links.nodes().iter().filter(|node| !self.shared.host.is_member(node)).for_each(|node| links.close(node));
        self.shared.members_changed.send_replace(());
        self.shared.redial.notify_one();
    }

    /// Closes everything. With `farewell`, others learn at once that this node is away.
    pub async fn stop(&self, farewell: bool) {
        if farewell && !self.shared.links.all().is_empty() {
            self.shared.swim.leave(&self.shared);
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        self.shared.closing.cancel();
        self.shared.tasks.close();
        self.endpoint.set_server_config(None);
        self.endpoint.close(0_u8.into(), b"");
        self.shared.tasks.wait().await;
        self.shared.links.all().iter().for_each(|link| self.shared.links.close(&link.node));
        self.shared.lines.retain(|_| false);
        self.shared.discovery.lock().take();
        drop(tokio::time::timeout(Duration::from_millis(100), self.endpoint.wait_idle()).await);
        if let Err(error) = self.let_go_of_port() {
            tracing::warn!("the port stays in use until its connections have closed: {error}");
        }
    }

    /// The endpoint may outlive its network, and must neither keep the port nor read packets meant for the next one.
    fn let_go_of_port(&self) -> io::Result<()> {
        let elsewhere = UdpSocket::bind("127.0.0.1:0")?;
        // quinn keeps reading its previous socket, so it takes a second move to drop that.
        self.endpoint.rebind(elsewhere.try_clone()?)?;
        self.endpoint.rebind(elsewhere)
    }
}

impl Shared {
    pub fn spawn<T>(&self, task: impl Future<Output = T> + Send + 'static) {
        let closing = self.closing.clone();
        self.tasks.spawn(async move { drop(closing.run_until_cancelled(task).await) });
    }

    pub fn trust_members(&self) -> Trust {
        let host = self.host.clone();
        Trust::new(move |key, _| host.is_member(&key))
    }

    pub async fn until_removed(self: Arc<Self>, node: NodeId) {
        let mut changed = self.members_changed.subscribe();
        while self.host.is_member(&node) && changed.changed().await.is_ok() {}
    }

    /// Where mDNS has seen `node`.
    pub fn suggested(&self, node: &NodeId) -> impl Iterator<Item = SocketAddr> + use<> {
        self.discovery.lock().as_ref().map(|discovery| discovery.addresses(node)).unwrap_or_default().into_iter()
    }

    /// UDP may be blocked where TCP is not, and the other way round, so a link is only one more suggestion.
    pub fn addresses_to_call(&self, node: &NodeId) -> BTreeSet<SocketAddr> {
        let linked = self.links.to(node).map(|link| dialer::canonical(link.connection.remote_address()));
        let saved =
            self.host.members().into_iter().filter(|(member, _)| member == node).flat_map(|(_, addresses)| addresses);
        let unplaced = if linked.is_none() { self.static_addresses.lock().clone() } else { Vec::new() };
        linked.into_iter().chain(saved).chain(self.suggested(node)).chain(unplaced).collect()
    }
}
