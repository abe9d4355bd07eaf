//! The handle to one node's open port and everything that runs on it.
//!
//! A network serves one epoch of one mesh. Once it has stopped, it reads nothing more from the port.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::ids::{MeshId, NodeId};
use parking_lot::Mutex;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, ServerConfig, TokioRuntime};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use crate::client::Clients;
use crate::discovery::Discovery;
use crate::fleet::Fleet;
use crate::host::Host;
use crate::identity::Identity;
use crate::links::{self, Links};
use crate::listener::Listener;
use crate::shared::Shared;
use crate::sockets::Sockets;
use crate::strain::Strain;
use crate::swim::{self, Swim};
use crate::{client, dialer, greeting, push, repair, tls};

/// Time for SWIM's leave messages to be sent before the links close.
const LEAVE_SENT_AFTER: Duration = Duration::from_millis(30);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Config {
    pub identity: Identity,
    pub mesh: MeshId,
    pub incarnation: u64,
    pub mdns: bool,
    pub peers: Vec<String>,
    /// Set when this node admits the fleet's certificates.
    pub fleet: Option<Fleet>,
}

pub struct Network {
    shared: Arc<Shared>,
    endpoint: Endpoint,
}

impl Network {
    pub fn start(config: Config, sockets: &Sockets, host: Arc<dyn Host>) -> io::Result<Self> {
        let discovery = match config.mdns.then(|| start_mdns(&config, sockets.address)) {
            Some(started) => started.inspect_err(|error| warn!("mDNS is off: {error}")).ok(),
            None => None,
        };
        let shared = Arc::new(Shared {
            swim: Swim::new(config.identity.id(), config.incarnation, host.now()),
            strain: Strain::new(),
            repair_turns: Semaphore::new(repair::AT_ONCE),
            identity: config.identity,
            server_name: tls::server_name(config.mesh),
            instance: rand::random(),
            fleet: config.fleet,
            host,
            links: Links::default(),
            clients: Clients::default(),
            discovery: Mutex::new(discovery),
            static_addresses: Mutex::default(),
            push_wanted: Notify::new(),
            own_records_changed: watch::Sender::new(()),
            joining_parts: tokio::sync::Mutex::default(),
            members_changed: watch::Sender::new(()),
            wake_dialer: Notify::new(),
            redial: Notify::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        let endpoint = quic_endpoint(&shared, sockets.udp.try_clone()?)?;
        let tcp = tokio::net::TcpListener::from_std(sockets.tcp.try_clone()?)?;

        shared.spawn(Listener::new(shared.clone())?.listen(tcp));
        shared.spawn(greeting::accept_links(shared.clone(), endpoint.clone()));
        shared.spawn(dialer::dial_members(shared.clone(), endpoint.clone()));
        shared.spawn(swim::run(shared.clone()));
        shared.spawn(push::pace_pushes(shared.clone()));
        shared.spawn(client::close_unused(shared.clone()));
        shared.spawn(repair::repair_periodically(shared.clone()));
        if config.mdns {
            shared.spawn(dialer::announce_while_unlinked(shared.clone()));
        }
        if !config.peers.is_empty() {
            shared.spawn(dialer::dial_static_peers(shared.clone(), endpoint.clone(), config.peers));
        }
        Ok(Self { shared, endpoint })
    }

    /// With `apart` the call gets a stream of its own, so that its size holds up no other call.
    pub async fn call(&self, to: NodeId, request: Vec<u8>, apart: bool) -> io::Result<Vec<u8>> {
        self.shared.call(to, request, apart).await
    }

    /// Asks `to` for a task's log. The error's kind is `Unsupported` if that node is too old to know the call.
    pub async fn fetch_log(&self, to: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>> {
        self.shared.fetch_log(to, request).await
    }

    pub fn contact(&self, node: &NodeId) -> Contact {
        self.shared.swim.contact(node, self.shared.host.now())
    }

    pub fn is_linked(&self, node: &NodeId) -> bool {
        self.shared.links.to(node).is_some()
    }

    /// Whether `node` answers over QUIC.
    pub async fn ping(&self, node: &NodeId, timeout: Duration) -> bool {
        match self.shared.links.to(node) {
            Some(link) => link.ping(timeout).await,
            None => false,
        }
    }

    /// Whether mDNS has seen `node`.
    pub fn is_advertised(&self, node: &NodeId) -> bool {
        !self.shared.discovered_addresses(node).is_empty()
    }

    pub fn addresses_of(&self, node: &NodeId) -> Vec<SocketAddr> {
        self.shared.addresses_to_call(node).into_iter().collect()
    }

    pub fn uses_mdns(&self) -> bool {
        self.shared.discovery.lock().is_some()
    }

    /// Sends this node's latest records to every linked member.
    pub fn push(&self) {
        self.shared.push_wanted.notify_one();
    }

    /// For a machine that has just woken: checks every link, and seeks the members that have none without a pause.
    pub fn reconnect(&self) {
        self.shared.swim.reset(&self.shared);
        self.shared.redial.notify_one();
        dialer::announce(&self.shared);
    }

    /// Dials new members, and closes every connection of a removed one.
    pub fn members_changed(&self) {
        let shared = &self.shared;
        shared.clients.retain(|node| shared.host.is_member(node));
        for removed in shared.links.nodes().iter().filter(|node| !shared.host.is_member(node)) {
            shared.links.close(removed);
        }

        shared.members_changed.send_replace(());
        shared.wake_dialer.notify_one();
    }

    /// Closes everything. With `announce`, the others learn at once that this node is away.
    pub async fn stop(&self, announce: bool) {
        let shared = &self.shared;
        if announce && shared.links.count() > 0 {
            shared.own_records_changed.send_replace(());
            shared.swim.leave(shared);
            sleep(LEAVE_SENT_AFTER).await;
        }

        shared.stopping.cancel();
        shared.tasks.close();
        self.endpoint.set_server_config(None);
        self.endpoint.close(links::CLOSED, b"");
        shared.tasks.wait().await;

        shared.links.close_all();
        shared.clients.disconnect_all();
        shared.discovery.lock().take();
        if timeout(CLOSE_TIMEOUT, self.endpoint.wait_idle()).await.is_err() {
            debug!("some links had not finished closing; their peers will notice through SWIM");
        }
        if let Err(error) = self.release_port() {
            warn!(%error, "the port stays in use until its connections have closed");
        }
    }

    /// The endpoint may outlive its network, and must neither keep the port nor read packets meant for the next one.
    fn release_port(&self) -> io::Result<()> {
        let elsewhere = UdpSocket::bind("127.0.0.1:0")?;
        // quinn keeps reading its previous socket, so it takes a second move to drop that.
        self.endpoint.rebind(elsewhere.try_clone()?)?;
        self.endpoint.rebind(elsewhere)
    }
}

fn start_mdns(config: &Config, address: SocketAddr) -> io::Result<Discovery> {
    let mut discovery = Discovery::browse()?;
    let fleet = config.fleet.as_ref().map(|fleet| fleet.fingerprint.as_str());
    discovery.announce(config.identity.id(), address, fleet)?;
    Ok(discovery)
}

fn quic_endpoint(shared: &Shared, socket: UdpSocket) -> io::Result<Endpoint> {
    let tls = tls::server(&shared.identity, &shared.server_name, tls::GOSSIP, shared.trust_members())?;
    let crypto = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;

    let mut server = ServerConfig::with_crypto(Arc::new(crypto));
    server.transport_config(links::transport_config()).max_incoming(1_024).incoming_buffer_size_total(4 << 20);
    Endpoint::new(EndpointConfig::default(), Some(server), socket, Arc::new(TokioRuntime))
}
