//! The links between members, with the rules of `mesh-net` and none of its protocols.
//!
//! Only members of one epoch of one mesh talk, and two with different histories do not gossip. A member is in reach
//! while it answers probes, so a cut in either direction silences it, as it does a real link.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::board::Contact;
use mesh_core::gossip::{Delta, Version};
use mesh_core::ids::{MeshId, NodeId};
use mesh_core::time::Moment;
use mesh_net::{Config, Host, Stranger};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::network::{SimNetwork, machine_at};
use super::packets::{Body, Gossip, Packet, Route};
use crate::edges::Links;
use crate::planted::Bug;

const PROBE_EVERY: Duration = Duration::from_secs(1);
const SILENT_AFTER: Duration = Duration::from_secs(4);
/// A gap this long between two rounds means that this node slept or was frozen.
const SLEPT: Duration = Duration::from_secs(3);

pub struct SimLinks {
    network: SimNetwork,
    me: NodeId,
    mesh: MeshId,
    /// The host owns its links.
    host: Weak<dyn Host>,
    started: Moment,
    state: Mutex<State>,
    closed: CancellationToken,
}

#[derive(Default)]
struct State {
    last_round: Moment,
    peers: BTreeMap<NodeId, Peer>,
    pushed: Version,
    answering: BTreeMap<u64, AbortHandle>,
}

#[derive(Clone, Copy)]
struct Peer {
    machine: usize,
    standing: Standing,
    /// When it last answered, or when it was found silent.
    since: Moment,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Current,
    Behind,
    Silent,
}

impl SimLinks {
    pub fn start(network: SimNetwork, config: &Config, host: Arc<dyn Host>) -> Arc<Self> {
        let links = Arc::new(Self {
            network,
            me: config.identity.id(),
            mesh: config.mesh,
            host: Arc::downgrade(&host),
            started: host.now(),
            state: Mutex::new(State { last_round: host.now(), ..State::default() }),
            closed: CancellationToken::new(),
        });
        tokio::spawn(links.clone().keep_probing(host));
        links
    }

    pub fn close(&self) {
        self.closed.cancel();
        self.state.lock().answering.values().for_each(AbortHandle::abort);
    }

    fn host(&self) -> Option<Arc<dyn Host>> {
        self.host.upgrade().filter(|_| !self.closed.is_cancelled())
    }

    async fn keep_probing(self: Arc<Self>, host: Arc<dyn Host>) {
        while self.host().is_some() {
            for node in self.find_silent(host.now()) {
                host.contact_changed(node, false);
            }
            self.probe_members(&*host, |_| true);
            sleep(host.now().until_next(PROBE_EVERY)).await;
        }
    }

    /// Marks the members that have stopped answering. After a sleep of its own, this node first asks them again.
    fn find_silent(&self, now: Moment) -> Vec<NodeId> {
        let mut state = self.state.lock();
        let has_slept = now.since(state.last_round) > SLEPT;
        state.last_round = now;

        let mut silent = Vec::new();
        for (node, peer) in state.peers.iter_mut().filter(|(_, peer)| peer.standing != Standing::Silent) {
            if has_slept {
                *peer = Peer { standing: Standing::Behind, since: now, ..*peer };
            } else if now.since(peer.since) >= SILENT_AFTER {
                *peer = Peer { standing: Standing::Silent, since: now, ..*peer };
                silent.push(*node);
            }
        }
        silent
    }

    fn probe_members(&self, host: &dyn Host, is_wanted: impl Fn(&NodeId) -> bool) {
        for (node, addresses) in host.members().into_iter().filter(|(node, _)| *node != self.me && is_wanted(node)) {
            if let Ok(machine) = machine_at(&addresses) {
                self.probe(host, node, machine);
            }
        }
    }

    fn probe(&self, host: &dyn Host, node: NodeId, machine: usize) {
        let digest = host.gossip().digest();
        self.gossip(node, machine, Gossip::Probe { tip: host.tip(), digest });
    }

    fn gossip(&self, to: NodeId, machine: usize, gossip: Gossip) {
        self.network.send(machine, Body::Gossip(self.route_to(to), gossip));
    }

    fn broadcast(&self, gossip: &Gossip) {
        for (node, peer) in self.state.lock().peers.iter().filter(|(_, peer)| peer.standing != Standing::Silent) {
            self.gossip(*node, peer.machine, gossip.clone());
        }
    }

    fn route_to(&self, to: NodeId) -> Route {
        Route { mesh: self.mesh, from: self.me, to }
    }

    fn standing(&self, node: &NodeId) -> Standing {
        self.state.lock().peers.get(node).map_or(Standing::Silent, |peer| peer.standing)
    }

    fn set_standing(&self, host: &dyn Host, node: NodeId, machine: usize, standing: Standing) {
        let before = self.standing(&node);
        self.state.lock().peers.insert(node, Peer { machine, standing, since: host.now() });
        if before != standing {
            host.contact_changed(node, standing != Standing::Silent);
        }
    }

    pub fn receive(self: &Arc<Self>, packet: Packet) {
        let Some(host) = self.host() else { return };
        let admits = |route: &Route| route.mesh == self.mesh && route.to == self.me && host.is_member(&route.from);
        let machine = packet.from;
        match packet.body {
            Body::Call { id, route, request } if admits(&route) => {
                self.answer(machine, id, async move { host.answer(route.from, request).await.map(on_the_wire) });
            }
            Body::Knock { id, from, to, request } if to == self.me => {
                let stranger = Stranger { key: from, is_certified: false };
                self.answer(machine, id, async move { host.answer_door(stranger, request).await });
            }
            Body::Call { id, .. } | Body::Knock { id, .. } => {
                self.network.send(machine, Body::Answer { id, answer: Err("the handshake failed".into()) });
            }
            Body::HangUp { id } => self.state.lock().answering.remove(&id).iter().for_each(AbortHandle::abort),
            Body::Gossip(route, gossip) if admits(&route) => self.take_gossip(&*host, route.from, machine, gossip),
            Body::Gossip(..) | Body::Answer { .. } => {}
        }
    }

    fn answer(
        self: &Arc<Self>,
        machine: usize,
        id: u64,
        answering: impl Future<Output = io::Result<Vec<u8>>> + Send + 'static,
    ) {
        let links = self.clone();
        let task = tokio::spawn(async move {
            let answer = answering.await.map_err(|error| error.to_string());
            links.network.send(machine, Body::Answer { id, answer });
            links.state.lock().answering.remove(&id);
        });
        // A request that arrives twice is worked on twice, and closing the links must still end both.
        let mut state = self.state.lock();
        let slot = if state.answering.contains_key(&id) { fastrand::u64(..) } else { id };
        state.answering.insert(slot, task.abort_handle());
    }

    fn take_gossip(&self, host: &dyn Host, node: NodeId, machine: usize, gossip: Gossip) {
        let is_forked = |tip: &[u8]| !Bug::HistoriesNotCompared.is_planted() && host.is_forked_from(node, tip);
        match gossip {
            Gossip::Probe { tip, .. } | Gossip::Repair { tip, .. } if is_forked(&tip) => {}
            Gossip::Probe { mut digest, .. } => {
                digest.retain(|owner, _| host.is_member(owner));
                digest.iter().for_each(|(owner, version)| host.gossip().hear(*owner, *version));
                let deltas = host.gossip().deltas(&digest).collect();
                self.gossip(node, machine, Gossip::Repair { tip: host.tip(), deltas });
                if self.standing(&node) != Standing::Current {
                    self.probe(host, node, machine);
                }
            }
            Gossip::Repair { deltas, .. } => {
                for delta in deltas {
                    self.merge(host, delta);
                }
                self.set_standing(host, node, machine, Standing::Current);
            }
            Gossip::Push(delta) => {
                if !self.merge(host, delta) {
                    self.probe(host, node, machine);
                }
            }
            Gossip::Farewell => self.set_standing(host, node, machine, Standing::Silent),
        }
    }

    /// Returns `false` if `delta` left a gap.
    fn merge(&self, host: &dyn Host, delta: Delta) -> bool {
        delta.owner == self.me || !host.is_member(&delta.owner) || host.merge(delta)
    }
}

/// With the planted bug, a ledger's letter loses its tip: the field is renamed, and so passed over.
fn on_the_wire(mut letter: Vec<u8>) -> Vec<u8> {
    if Bug::HistoriesNotCompared.is_planted()
        && let Some(position) = letter.windows(4).position(|key| key == b"\xa3tip")
    {
        letter[position + 1] = b'_';
    }
    letter
}

#[async_trait]
impl Links for SimLinks {
    async fn call(&self, to: NodeId, request: Vec<u8>, _: bool) -> io::Result<Vec<u8>> {
        if !self.host().is_some_and(|host| host.is_member(&to)) {
            return Err(io::Error::other("not a member"));
        }
        let known = self.state.lock().peers.get(&to).map(|peer| peer.machine);
        let machine = known.map_or_else(|| machine_at(&self.addresses_of(&to)), Ok)?;
        let route = self.route_to(to);
        let calling = self.network.request(machine, |id| Body::Call { id, route, request: on_the_wire(request) });
        self.closed.run_until_cancelled(calling).await.unwrap_or_else(|| Err(io::Error::other("the links closed")))
    }

    async fn fetch_log(&self, _: NodeId, _: Vec<u8>) -> io::Result<Vec<u8>> {
        Err(io::Error::other("logs are not simulated"))
    }

    async fn ping(&self, node: &NodeId, _: Duration) -> bool {
        self.is_linked(node)
    }

    fn contact(&self, node: &NodeId) -> Contact {
        let now = self.host.upgrade().map_or(self.started, |host| host.now());
        let state = self.state.lock();
        let has_slept = now.since(state.last_round) > SLEPT;
        match state.peers.get(node) {
            Some(Peer { standing: Standing::Current, .. }) if !has_slept => Contact::Current,
            Some(Peer { standing: Standing::Current | Standing::Behind, .. }) => Contact::Behind,
            peer => Contact::Silent(now.since(peer.map_or(self.started, |peer| peer.since)) * self.network.haste()),
        }
    }

    fn is_linked(&self, node: &NodeId) -> bool {
        self.standing(node) != Standing::Silent
    }

    fn is_advertised(&self, _: &NodeId) -> bool {
        false
    }

    fn addresses_of(&self, node: &NodeId) -> Vec<SocketAddr> {
        let members = self.host().map(|host| host.members()).unwrap_or_default();
        members.into_iter().filter(|(member, _)| member == node).flat_map(|(_, addresses)| addresses).collect()
    }

    fn uses_mdns(&self) -> bool {
        false
    }

    fn push(&self) {
        let Some(host) = self.host() else { return };
        let pushed = self.state.lock().pushed;
        let delta = host.gossip().delta(&self.me, pushed);
        if let Some(delta) = delta {
            self.state.lock().pushed = delta.version;
            self.broadcast(&Gossip::Push(delta));
        }
    }

    fn members_changed(&self) {
        let Some(host) = self.host() else { return };
        let known: Vec<_> = self.state.lock().peers.keys().copied().collect();
        for node in known.iter().filter(|node| !host.is_member(node)) {
            self.state.lock().peers.remove(node);
        }
        self.probe_members(&*host, |node| !known.contains(node));
    }

    fn reconnect(&self) {
        if let Some(host) = self.host() {
            self.probe_members(&*host, |_| true);
        }
    }

    async fn stop(&self, farewell: bool) {
        if farewell {
            self.broadcast(&Gossip::Farewell);
        }
        if !self.closed.is_cancelled() {
            self.network.close_port();
        }
    }
}
