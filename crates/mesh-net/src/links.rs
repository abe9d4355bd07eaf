//! The table of links. A link is a QUIC connection to a member, on which both ends have said hello.
//!
//! All links to one member lead to one process. Two nodes that dial each other at once keep both links, so that they
//! need not agree on which to close.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use mesh_core::ids::NodeId;
use mesh_proto::Ping;
use parking_lot::Mutex;
use quinn::{Connection, TransportConfig, VarInt};
use tokio::sync::Notify;
use tracing::debug;

use crate::frames::{self, Kind};

/// QUIC's close code for an ordinary end.
pub(crate) const CLOSED: VarInt = VarInt::from_u32(0);

pub(crate) fn transport_config() -> Arc<TransportConfig> {
    let mut transport = TransportConfig::default();
    // SWIM and the repairs find dead links, so idle ones need no traffic to stay open.
    transport.max_idle_timeout(None).mtu_discovery_config(None).initial_rtt(Duration::from_millis(100));
    transport.max_concurrent_uni_streams(1_u8.into()).max_concurrent_bidi_streams(3_u8.into());
    transport.datagram_receive_buffer_size(Some(64 << 10)).datagram_send_buffer_size(64 << 10);
    Arc::new(transport)
}

pub(crate) struct Link {
    pub node: NodeId,
    pub connection: Connection,
    /// Which process is at the other end.
    pub instance: u64,
    /// This node dialled it.
    pub is_outgoing: bool,
    /// The other end can take a whole state in parts.
    pub takes_parts: bool,
    /// A repair need not send this node's own records as well.
    pub is_pushing_backlog: AtomicBool,
    pub repair_wanted: Notify,
    pub check_wanted: Notify,
}

impl Link {
    /// The other end, with an IPv4 address in its plain form.
    pub fn address(&self) -> SocketAddr {
        let address = self.connection.remote_address();
        SocketAddr::new(address.ip().to_canonical(), address.port())
    }

    pub fn request_repair(&self) {
        self.repair_wanted.notify_one();
    }

    /// Has it closed unless it soon shows life. Closing it at once would cost a busy member a new handshake.
    pub fn doubt(&self) {
        self.check_wanted.notify_one();
    }

    /// Whether anything at all arrives in time.
    pub async fn shows_life(&self, timeout: Duration) -> bool {
        let arrived = || self.connection.stats().udp_rx.datagrams;
        let before = arrived();
        self.ping(timeout).await || arrived() > before
    }

    /// Whether the other end answers in time.
    pub async fn ping(&self, timeout: Duration) -> bool {
        let answer = tokio::time::timeout(timeout, self.exchange_pings()).await;
        let answer = answer.unwrap_or_else(|late| Err(late.into()));
        answer.inspect_err(|error| debug!(peer = %self.node, error = error.to_string(), "a ping failed")).is_ok()
    }

    async fn exchange_pings(&self) -> io::Result<()> {
        let (mut send, mut receive) = self.connection.open_bi().await?;
        frames::write(&mut send, Kind::Ping(Ping {})).await?;
        frames::read(&mut receive).await?;
        Ok(())
    }
}

/// Each member's links, the newest last. No list is empty.
#[derive(Default)]
pub(crate) struct Links(Mutex<BTreeMap<NodeId, Vec<Arc<Link>>>>);

impl Links {
    /// The newest link to `node`.
    pub fn to(&self, node: &NodeId) -> Option<Arc<Link>> {
        self.0.lock().get(node)?.last().cloned()
    }

    /// The newest link to each member.
    pub fn all(&self) -> Vec<Arc<Link>> {
        self.0.lock().values().filter_map(|links| links.last().cloned()).collect()
    }

    pub fn random(&self) -> Option<Arc<Link>> {
        let table = self.0.lock();
        let position = rand::random_range(0..table.len().max(1));
        table.values().nth(position)?.last().cloned()
    }

    /// The linked members, sorted.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.0.lock().keys().copied().collect()
    }

    /// How many members are linked.
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// Does nothing if `node` has no link. A new link starts with a repair anyway.
    pub fn request_repair(&self, node: &NodeId) {
        if let Some(link) = self.to(node) {
            link.request_repair();
        }
    }

    /// Replaces the links to another process with that key, and the one in the same direction.
    pub fn add(&self, new: &Arc<Link>) {
        self.close_where(&new.node, |old| old.instance != new.instance || old.is_outgoing == new.is_outgoing);
        self.0.lock().entry(new.node).or_default().push(new.clone());
    }

    pub fn close(&self, node: &NodeId) {
        self.close_where(node, |_| true);
    }

    pub fn close_all(&self) {
        for node in self.nodes() {
            self.close(&node);
        }
    }

    pub fn close_where(&self, node: &NodeId, should_close: impl Fn(&Arc<Link>) -> bool) {
        let mut table = self.0.lock();
        let Some(links) = table.get_mut(node) else { return };
        for link in links.extract_if(.., |link| should_close(link)) {
            link.connection.close(CLOSED, b"");
        }
        if links.is_empty() {
            table.remove(node);
        }
    }
}
