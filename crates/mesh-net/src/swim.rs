//! The failure detector: who is reachable, as foca's SWIM decides, and whether their records were repaired since.
//!
//! A member is current only if both hold. After this node has slept, nobody is until a new repair.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use foca::{AccumulatingRuntime, Foca, NoCustomBroadcast, OwnedNotification, PeriodicParams, PostcardCodec, Timer};
use mesh_core::board::Contact;
use mesh_core::ids::NodeId;
use mesh_core::time::Moment;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tracing::{debug, info};

use crate::links::Link;
use crate::shared::Shared;

/// A QUIC datagram is sure to hold a little more than this.
const LARGEST_PACKET: NonZeroUsize = NonZeroUsize::new(1_100).expect("not zero");
const GOSSIP_FANOUT: NonZeroUsize = NonZeroUsize::new(3).expect("not zero");
const EXPECTED_MEMBERS: NonZeroU32 = NonZeroU32::new(32).expect("not zero");
const ROUND: Duration = Duration::from_secs(1);
/// A suspected member gets the usual time to answer once for this many links.
const LINKS_PER_SUSPICION: usize = 50;
/// Each is answered with a whole packet.
const ANNOUNCEMENTS_PER_ROUND: usize = 4;
/// A gap this long between two turns of [`run`] means that this node slept or was frozen.
const SLEPT_AFTER: Duration = Duration::from_secs(3);

/// A member as SWIM knows it. Its fields are on the wire by position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct SwimId {
    node: NodeId,
    /// Raised to come back after being declared down.
    generation: u64,
}

impl foca::Identity for SwimId {
    type Addr = NodeId;

    fn renew(&self) -> Option<Self> {
        Some(Self { generation: self.generation + 1, ..*self })
    }

    fn addr(&self) -> NodeId {
        self.node
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self.generation > other.generation
    }
}

#[derive(Clone, Copy)]
struct PeerState {
    is_reachable: bool,
    since: Moment,
    /// A repair has begun and ended since then.
    is_repaired: bool,
}

/// What foca wants sent, scheduled and announced.
type Effects = AccumulatingRuntime<SwimId>;

struct Detector {
    foca: Foca<SwimId, PostcardCodec, SmallRng, NoCustomBroadcast>,
    /// By deadline, and then in the order in which they were set.
    timers: BTreeMap<(Instant, u64), Timer<SwimId>>,
    timers_set: u64,
}

impl Detector {
    fn new(me: SwimId) -> Self {
        let config = foca::Config {
            probe_period: Duration::from_secs(1),
            probe_rtt: Duration::from_millis(400),
            suspect_to_down_after: Duration::from_secs(3),
            max_packet_size: LARGEST_PACKET,
            periodic_gossip: Some(PeriodicParams { frequency: Duration::from_millis(500), num_members: GOSSIP_FANOUT }),
            periodic_announce: None,
            periodic_announce_to_down_members: None,
            ..foca::Config::new_lan(EXPECTED_MEMBERS)
        };
        let foca = Foca::new(me, config, rand::make_rng(), PostcardCodec);
        Self { foca, timers: BTreeMap::new(), timers_set: 0 }
    }

    fn receive(&mut self, packet: &[u8], effects: &mut Effects) -> Result<(), foca::Error> {
        let handled = self.foca.handle_data(packet, &mut *effects);
        // When foca hears that it was declared down, it rejoins and stops probing until the next packet. If none came,
        // every member would stay reachable for ever. An empty update starts the probes again.
        self.foca.apply_many(std::iter::empty(), false, effects)?;
        handled
    }

    fn fire_due_timers(&mut self, effects: &mut Effects) {
        while let Some(due) = self.timers.first_entry().filter(|timer| timer.key().0 <= Instant::now()) {
            if let Err(error) = self.foca.handle_timer(due.remove(), &mut *effects) {
                debug!(%error, "SWIM ignored a timer");
            }
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.keys().next().map(|(deadline, _)| *deadline)
    }
}

pub(crate) struct Swim {
    detector: Mutex<Detector>,
    /// Locked on its own and briefly, since every board reads it.
    peers: Mutex<BTreeMap<NodeId, PeerState>>,
    started: Moment,
    last_awake: Mutex<Moment>,
    timer_added: Notify,
}

impl Swim {
    pub fn new(me: NodeId, incarnation: u64, now: Moment) -> Self {
        Self {
            detector: Mutex::new(Detector::new(SwimId { node: me, generation: incarnation })),
            peers: Mutex::default(),
            started: now,
            last_awake: Mutex::new(now),
            timer_added: Notify::new(),
        }
    }

    pub fn contact(&self, node: &NodeId, now: Moment) -> Contact {
        let has_slept = self.has_slept(now);
        match self.peers.lock().get(node) {
            Some(PeerState { is_reachable: true, is_repaired: true, .. }) if !has_slept => Contact::Current,
            Some(PeerState { is_reachable: true, .. }) => Contact::Behind,
            Some(unreachable) => Contact::Silent(now.since(unreachable.since)),
            None => Contact::Silent(now.since(self.started)),
        }
    }

    pub fn reachable(&self) -> Vec<NodeId> {
        self.peers.lock().iter().filter(|(_, peer)| peer.is_reachable).map(|(node, _)| *node).collect()
    }

    pub fn reachable_count(&self) -> usize {
        self.peers.lock().values().filter(|peer| peer.is_reachable).count()
    }

    /// Notes a finished repair `with` one member. It also counts for the members that this node has no link to.
    pub fn note_repair(&self, shared: &Shared, with: NodeId, began: Moment) {
        let mut repaired = Vec::new();
        for (node, peer) in self.peers.lock().iter_mut() {
            let awaits_this_repair = peer.is_reachable && !peer.is_repaired && peer.since <= began;
            if awaits_this_repair && (*node == with || shared.links.to(node).is_none()) {
                peer.is_repaired = true;
                repaired.push(*node);
            }
        }

        for node in repaired {
            shared.host.contact_changed(node, true);
        }
    }

    pub fn announce_to(&self, shared: &Shared, peer: NodeId) {
        let id = SwimId { node: peer, generation: 0 };
        if let Err(error) = self.drive(shared, |detector, effects| detector.foca.announce(id, effects)) {
            debug!(%peer, %error, "SWIM did not announce this node; the next round repeats it");
        }
    }

    /// Hands the datagrams of `link` to foca until the link ends.
    pub async fn receive_from(&self, shared: &Shared, link: &Link) -> io::Result<Infallible> {
        loop {
            let packet = link.connection.read_datagram().await?;
            if let Err(error) = self.drive(shared, |detector, effects| detector.receive(&packet, effects)) {
                debug!(peer = %link.node, %error, "SWIM ignored a packet");
            }
        }
    }

    pub fn leave(&self, shared: &Shared) {
        if let Err(error) = self.drive(shared, |detector, effects| detector.foca.leave_cluster(effects)) {
            debug!(%error, "SWIM did not announce that this node leaves; the others' probes will show it");
        }
    }

    /// Runs `act` on the detector, and carries out its effects in order, whether or not it failed.
    fn drive<T>(&self, shared: &Shared, act: impl FnOnce(&mut Detector, &mut Effects) -> T) -> T {
        let mut effects = Effects::new();
        let mut detector = self.detector.lock();
        let result = act(&mut detector, &mut effects);

        while let Some((after, timer)) = effects.to_schedule() {
            let after = after * stretch_of(&timer, shared);
            detector.timers_set += 1;
            let key = (Instant::now() + after, detector.timers_set);
            detector.timers.insert(key, timer);
            self.timer_added.notify_one();
        }
        while let Some((to, packet)) = effects.to_send() {
            // Without a link the packet is lost, and SWIM probes through other members instead.
            if let Some(link) = shared.links.to(&to.node)
                && let Err(error) = link.connection.send_datagram(packet)
            {
                debug!(peer = %to.node, %error, "a SWIM packet was not sent");
            }
        }
        while let Some(notification) = effects.to_notify() {
            match notification {
                OwnedNotification::MemberUp(peer) => self.set_reachable(shared, peer.node, true),
                OwnedNotification::MemberDown(peer) => self.set_reachable(shared, peer.node, false),
                OwnedNotification::Rejoin(_) => info!("the others had declared this node down; it rejoins SWIM"),
                _ => {}
            }
        }
        result
    }

    fn set_reachable(&self, shared: &Shared, peer: NodeId, is_reachable: bool) {
        self.peers.lock().insert(peer, PeerState { is_reachable, since: shared.host.now(), is_repaired: false });
        if is_reachable {
            info!(%peer, "SWIM found a member reachable");
            shared.links.request_repair(&peer);
        } else {
            info!(%peer, "SWIM declared a member down");
            match shared.links.to(&peer) {
                Some(link) => link.doubt(),
                None => shared.clients.disconnect(&peer),
            }
        }

        shared.wake_dialer.notify_one();
        shared.host.contact_changed(peer, is_reachable);
    }

    fn has_slept(&self, now: Moment) -> bool {
        now.since(*self.last_awake.lock()) > SLEPT_AFTER
    }

    fn reset_if_slept(&self, shared: &Shared) {
        let now = shared.host.now();
        if self.has_slept(now) {
            self.reset(shared);
        }
        *self.last_awake.lock() = now;
    }

    /// After a sleep nothing known about others can be trusted, and a connection may not have survived.
    pub fn reset(&self, shared: &Shared) {
        info!("this node slept or was frozen, so it checks its connections");
        let now = shared.host.now();
        for peer in self.peers.lock().values_mut().filter(|peer| peer.is_reachable) {
            peer.since = now;
            peer.is_repaired = false;
        }
        shared.links.all().iter().for_each(|link| link.doubt());
        shared.clients.disconnect_all();
    }

    /// Repeats what a linked member still needs before it counts as current, in case the first try was lost.
    fn catch_up_linked_members(&self, shared: &Shared, now: Moment) {
        let mut silent = Vec::new();
        for link in shared.links.all() {
            match self.contact(&link.node, now) {
                Contact::Silent(_) => silent.push(link),
                Contact::Behind => link.request_repair(),
                Contact::Current => {}
            }
        }

        silent.shuffle(&mut rand::rng());
        for link in silent.iter().take(ANNOUNCEMENTS_PER_ROUND) {
            self.announce_to(shared, link.node);
            link.doubt();
        }
    }
}

fn stretch_of(timer: &Timer<SwimId>, shared: &Shared) -> u32 {
    match timer {
        // This is how a suspected member clears itself, so it never slows down.
        Timer::PeriodicGossip(_) => 1,
        // In a large mesh that takes more hops.
        Timer::ChangeSuspectToDown { .. } => {
            shared.stretch() * shared.links.count().div_ceil(LINKS_PER_SUSPICION).max(1) as u32
        }
        _ => shared.stretch(),
    }
}

pub(crate) async fn run(shared: Arc<Shared>) {
    let swim = &shared.swim;
    let mut next_round = Instant::now();
    loop {
        swim.reset_if_slept(&shared);
        if Instant::now() >= next_round {
            let now = shared.host.now();
            next_round = Instant::now() + now.until_next(ROUND);
            swim.catch_up_linked_members(&shared, now);
        }
        swim.drive(&shared, Detector::fire_due_timers);

        let next_timer = swim.detector.lock().next_deadline();
        let deadline = next_timer.map_or(next_round, |timer| timer.min(next_round));
        // The loop looks again either way, so it does not matter which came first.
        drop(timeout_at(deadline, swim.timer_added.notified()).await);
        shared.strain.note_lateness(deadline.elapsed(), shared.links.count());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(byte: u8) -> SwimId {
        SwimId { node: NodeId([byte; 32]), generation: 1 }
    }

    #[test]
    fn a_member_that_falls_silent_just_after_this_node_rejoined_is_declared_down() {
        let [mut here, mut there] = [1, 2].map(|byte| Detector::new(id(byte)));
        let [mut ours, mut theirs] = [Effects::new(), Effects::new()];
        here.foca.apply_many([foca::Member::alive(id(2))].into_iter(), false, &mut ours).unwrap();
        there.foca.apply_many([foca::Member::down(id(1))].into_iter(), false, &mut theirs).unwrap();

        here.foca.announce(id(2), &mut ours).unwrap();
        there.receive(&ours.to_send().unwrap().1, &mut theirs).unwrap();
        here.receive(&theirs.to_send().unwrap().1, &mut ours).unwrap();
        assert_eq!(here.foca.identity().generation, 2, "it has rejoined");

        for _ in 0..100 {
            let Some((_, timer)) = ours.to_schedule() else { break };
            here.foca.handle_timer(timer, &mut ours).unwrap();
        }
        assert!(std::iter::from_fn(|| ours.to_notify()).any(|news| news == OwnedNotification::MemberDown(id(2))));
    }
}
