//! The node as the ledger and the network see it, and the links that the two share.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::board::Contact;
use mesh_core::claim::Claim;
use mesh_core::gossip::{Delta, Gossip};
use mesh_core::ids::NodeId;
use mesh_core::level::Level;
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;
use mesh_ledger::{CallError, CallStream, Surroundings, Transport};
use mesh_net::{Host, Stranger};
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::exclusion::Exclusion;
use super::incarnation::Incarnation;
use super::{Foundation, door, task_logs};
use crate::changes::Topic;
use crate::edges::{Clock, Links};

/// One incarnation's links. While no port is open there are none, and every other node is silent.
pub(super) struct Peers {
    links: RwLock<Option<Arc<dyn Links>>>,
    started: Moment,
    clock: Arc<dyn Clock>,
}

impl Peers {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { links: RwLock::default(), started: clock.now(), clock }
    }

    pub fn links(&self) -> Option<Arc<dyn Links>> {
        self.links.read().clone()
    }

    pub fn connect(&self, links: Arc<dyn Links>) {
        *self.links.write() = Some(links);
    }

    pub async fn disconnect(&self, farewell: bool) {
        let links = self.links.write().take();
        if let Some(links) = links {
            links.stop(farewell).await;
        }
    }

    /// How long the others have had to make themselves heard.
    pub fn age(&self) -> Duration {
        self.clock.now().since(self.started)
    }

    pub fn contact(&self, node: &NodeId) -> Contact {
        self.links().map_or_else(|| Contact::Silent(self.age()), |links| links.contact(node))
    }

    pub fn presence(&self, node: &NodeId) -> Presence {
        match self.contact(node) {
            Contact::Silent(span) => Presence::Away(span),
            Contact::Current | Contact::Behind => Presence::Here,
        }
    }
}

pub(super) struct LedgerHost {
    base: Arc<Foundation>,
    peers: Arc<Peers>,
}

impl LedgerHost {
    pub fn new(base: &Arc<Foundation>, peers: &Arc<Peers>) -> Self {
        Self { base: base.clone(), peers: peers.clone() }
    }
}

#[async_trait]
impl Transport for LedgerHost {
    async fn call(&self, to: NodeId, request: Vec<u8>, stream: CallStream) -> Result<Vec<u8>, CallError> {
        let links = self.peers.links().ok_or_else(|| CallError("no port is open".into()))?;
        links.call(to, request, stream == CallStream::Apart).await.map_err(|error| CallError(error.to_string()))
    }
}

impl Surroundings for LedgerHost {
    fn now(&self) -> Moment {
        self.base.clock.now()
    }

    fn wall_time(&self) -> WallTime {
        self.base.clock.wall_time()
    }

    fn presence(&self, node: &NodeId) -> Presence {
        self.peers.presence(node)
    }

    fn highest_level(&self) -> Level {
        self.base.machine.highest_level
    }

    fn level_of(&self, node: &NodeId) -> Level {
        self.base.records.bulletin().level_of(node)
    }

    fn unlanded(&self, claim: &Claim) -> Vec<Target> {
        self.base.records.bulletin().unlanded(claim)
    }

    fn ensure_stopped(&self, claim: &Claim) -> bool {
        self.base.runs.ensure_stopped(claim)
    }
}

pub(super) struct NetworkHost {
    incarnation: Arc<Incarnation>,
    /// The members whose absence has been recorded.
    away: Mutex<BTreeSet<NodeId>>,
}

impl NetworkHost {
    pub fn new(incarnation: Arc<Incarnation>) -> Self {
        Self { incarnation, away: Mutex::default() }
    }
}

#[async_trait]
impl Host for NetworkHost {
    fn now(&self) -> Moment {
        self.incarnation.base.clock.now()
    }

    fn is_member(&self, node: &NodeId) -> bool {
        self.incarnation.ledger.is_member(node)
    }

    fn members(&self) -> Vec<(NodeId, Vec<SocketAddr>)> {
        let ledger = self.incarnation.ledger.ledger();
        ledger.members().iter().map(|(node, member)| (*node, member.profile.addresses.clone())).collect()
    }

    fn gossip(&self) -> MutexGuard<'_, Gossip> {
        self.incarnation.base.records.gossip()
    }

    fn merge(&self, delta: Delta) -> bool {
        self.incarnation.base.records.merge(delta)
    }

    fn contact_changed(&self, node: NodeId, reachable: bool) {
        let base = &self.incarnation.base;
        let is_news = if reachable { self.away.lock().remove(&node) } else { self.away.lock().insert(node) };
        if is_news && self.is_member(&node) && !self.incarnation.has_ended() {
            let ledger = self.incarnation.ledger.ledger();
            let (kind, what) = match reachable {
                true => ("node_back", "is back"),
                false if base.records.bulletin().is_asleep(&node) => ("node_away", "is asleep"),
                false => ("node_away", "is not answering"),
            };
            let text = format!("{} {what}", ledger.node_name(&node));
            base.journal.record_and_log(kind, text);
        }
        base.changes.publish(Topic::Peers);
    }

    fn found_to_be_a_clone(&self) {
        self.incarnation.exclude(Exclusion::Clone);
    }

    fn tip(&self) -> Vec<u8> {
        self.incarnation.ledger.tip()
    }

    fn is_forked_from(&self, node: NodeId, tip: &[u8]) -> bool {
        self.incarnation.ledger.is_forked_from(node, tip)
    }

    async fn answer(&self, from: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>> {
        self.incarnation.ledger.answer(from, &request).await
    }

    async fn answer_log_request(&self, from: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>> {
        task_logs::answer(&self.incarnation, from, &request).await
    }

    async fn answer_door(&self, stranger: Stranger, request: Vec<u8>) -> io::Result<Vec<u8>> {
        door::answer(&self.incarnation, stranger, &request).await
    }
}
