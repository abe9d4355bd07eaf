//! Who is reachable, as foca decides, and whether their records have been repaired since.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use foca::{AccumulatingRuntime, Foca, NoCustomBroadcast, OwnedNotification, PeriodicParams, PostcardCodec, Timer};
use mesh_core::board::Contact;
use mesh_core::ids::NodeId;
use mesh_core::time::Moment;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::network::Shared;

/// A QUIC datagram is sure to hold a little more than this.
const LARGEST_PACKET: NonZeroUsize = NonZeroUsize::new(1_100).expect("not zero");
/// A gap this long between two ticks means that this node slept or was frozen.
const SLEPT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Peer {
    node: NodeId,
    /// Raised to come back after being declared down.
    life: u64,
}

impl foca::Identity for Peer {
    type Addr = NodeId;

    fn renew(&self) -> Option<Self> {
        Some(Self { life: self.life + 1, ..*self })
    }

    fn addr(&self) -> NodeId {
        self.node
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self.life > other.life
    }
}

#[derive(Clone, Copy)]
struct Standing {
    reachable: bool,
    since: Moment,
    repaired: bool,
}

struct Detector {
    foca: Foca<Peer, PostcardCodec, SmallRng, NoCustomBroadcast>,
    timers: BTreeMap<(Instant, u64), Timer<Peer>>,
    timers_set: u64,
}

pub(crate) struct Swim {
    detector: Mutex<Detector>,
    /// Locked on its own and briefly, since the board and the ledger read it under their locks.
    standings: Mutex<BTreeMap<NodeId, Standing>>,
    started: Moment,
    ticked: Mutex<Moment>,
    rescheduled: Notify,
}

impl Swim {
    pub fn new(me: NodeId, incarnation: u64, now: Moment) -> Self {
        let few = NonZeroUsize::MIN.saturating_add(2);
        let config = foca::Config {
            probe_period: Duration::from_secs(1),
            probe_rtt: Duration::from_millis(400),
            suspect_to_down_after: Duration::from_secs(3),
            max_packet_size: LARGEST_PACKET,
            periodic_gossip: Some(PeriodicParams { frequency: Duration::from_millis(500), num_members: few }),
            periodic_announce: None,
            periodic_announce_to_down_members: None,
            ..foca::Config::new_lan(NonZeroU32::MIN.saturating_add(31))
        };
        let foca = Foca::new(Peer { node: me, life: incarnation }, config, rand::make_rng(), PostcardCodec);
        Self {
            detector: Mutex::new(Detector { foca, timers: BTreeMap::new(), timers_set: 0 }),
            standings: Mutex::default(),
            started: now,
            ticked: Mutex::new(now),
            rescheduled: Notify::new(),
        }
    }

    pub fn contact(&self, node: &NodeId, now: Moment) -> Contact {
        let slept = now.since(*self.ticked.lock()) > SLEPT;
        match self.standings.lock().get(node) {
            Some(Standing { reachable: true, repaired: true, .. }) if !slept => Contact::Current,
            Some(Standing { reachable: true, .. }) => Contact::Behind,
            absent => Contact::Silent(now.since(absent.map_or(self.started, |standing| standing.since))),
        }
    }

    pub fn reachable(&self) -> Vec<NodeId> {
        self.standings.lock().iter().filter(|(_, standing)| standing.reachable).map(|(node, _)| *node).collect()
    }

    pub fn reachable_count(&self) -> usize {
        self.standings.lock().values().filter(|standing| standing.reachable).count()
    }

    /// A repair that `began` after a member came back has brought its records, or word of them.
    pub fn note_repair(&self, shared: &Shared, with: NodeId, began: Moment) {
        let mut repaired = Vec::new();
        for (node, standing) in
            self.standings.lock().iter_mut().filter(|(_, standing)| standing.reachable && !standing.repaired)
        {
            if standing.since <= began && (*node == with || shared.links.to(node).is_none()) {
                standing.repaired = true;
                repaired.push(*node);
            }
        }
        repaired.into_iter().for_each(|node| shared.host.contact_changed(node, true));
    }

    pub fn introduce(&self, shared: &Shared, node: NodeId) {
        self.drive(shared, |detector, runtime| detector.foca.announce(Peer { node, life: 0 }, runtime));
    }

    pub fn receive(&self, shared: &Shared, packet: &[u8]) {
        self.drive(shared, |detector, runtime| detector.foca.handle_data(packet, runtime));
    }

    pub fn leave(&self, shared: &Shared) {
        self.drive(shared, |detector, runtime| detector.foca.leave_cluster(runtime));
    }

    fn drive(
        &self,
        shared: &Shared,
        act: impl FnOnce(&mut Detector, &mut AccumulatingRuntime<Peer>) -> Result<(), foca::Error>,
    ) {
        let mut runtime = AccumulatingRuntime::new();
        let mut detector = self.detector.lock();
        // Packets meant for an earlier life are normal, and foca has already ignored them.
        drop(act(&mut detector, &mut runtime));
        while let Some((after, timer)) = runtime.to_schedule() {
            detector.timers_set += 1;
            let slot = (Instant::now() + after, detector.timers_set);
            detector.timers.insert(slot, timer);
            self.rescheduled.notify_one();
        }
        while let Some((to, packet)) = runtime.to_send() {
            shared.links.to(&to.node).inspect(|link| drop(link.connection.send_datagram(packet)));
        }
        while let Some(notification) = runtime.to_notify() {
            match notification {
                OwnedNotification::MemberUp(peer) => self.stand(shared, peer.node, true),
                OwnedNotification::MemberDown(peer) => self.stand(shared, peer.node, false),
                _ => {}
            }
        }
    }

    fn stand(&self, shared: &Shared, node: NodeId, reachable: bool) {
        self.standings.lock().insert(node, Standing { reachable, since: shared.host.now(), repaired: false });
        if reachable {
            shared.links.to(&node).inspect(|link| link.repair.notify_one());
        } else {
            shared.links.close(&node);
            shared.lines.hang_up(&node);
        }
        shared.redial.notify_one();
        shared.host.contact_changed(node, reachable);
    }

    /// After a sleep nothing known about others can be trusted, and no connection is likely to have survived.
    fn tick(&self, shared: &Shared) {
        let now = shared.host.now();
        if now.since(*self.ticked.lock()) > SLEPT {
            for standing in self.standings.lock().values_mut().filter(|standing| standing.reachable) {
                *standing = Standing { reachable: true, since: now, repaired: false };
            }
            shared.links.all().iter().for_each(|link| shared.links.close(&link.node));
            shared.lines.retain(|_| false);
        }
        *self.ticked.lock() = now;
    }
}

pub(crate) async fn run(shared: Arc<Shared>) {
    let swim = &shared.swim;
    let mut next_round = Instant::now();
    loop {
        swim.tick(&shared);
        if Instant::now() >= next_round {
            let now = shared.host.now();
            next_round = Instant::now() + now.until_next(Duration::from_secs(1));
            for node in shared.links.nodes() {
                match swim.contact(&node, now) {
                    Contact::Silent(_) => swim.introduce(&shared, node),
                    Contact::Behind => drop(shared.links.to(&node).inspect(|link| link.repair.notify_one())),
                    Contact::Current => {}
                }
            }
        }
        swim.drive(&shared, |detector, runtime| {
            while let Some(due) = detector.timers.first_entry().filter(|timer| timer.key().0 <= Instant::now()) {
                drop(detector.foca.handle_timer(due.remove(), &mut *runtime));
            }
            Ok(())
        });
        let next_timer = swim.detector.lock().timers.first_key_value().map(|((at, _), _)| *at);
        drop(timeout_at(next_timer.map_or(next_round, |at| at.min(next_round)), swim.rescheduled.notified()).await);
    }
}
