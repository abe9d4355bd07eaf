//! What travels between machines, on a network that delays, reorders, drops and repeats, and can be cut either way.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use mesh_core::gossip::{Delta, Digest};
use mesh_core::ids::{MeshId, NodeId};

#[derive(Clone)]
pub struct Packet {
    pub from: usize,
    pub to: usize,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    Call {
        id: u64,
        route: Route,
        request: Vec<u8>,
    },
    Knock {
        id: u64,
        from: NodeId,
        to: NodeId,
        request: Vec<u8>,
    },
    Answer {
        id: u64,
        answer: Result<Vec<u8>, String>,
    },
    /// The caller has stopped waiting, which cancels the work as it does in gRPC.
    HangUp {
        id: u64,
    },
    Gossip(Route, Gossip),
}

/// What TLS checks between members: both keys, and the mesh with its epoch.
#[derive(Clone, Copy)]
pub struct Route {
    pub mesh: MeshId,
    pub from: NodeId,
    pub to: NodeId,
}

#[derive(Clone)]
pub enum Gossip {
    /// Asks for a [`Self::Repair`], which also shows that its receiver is in reach.
    Probe {
        tip: Vec<u8>,
        digest: Digest,
    },
    Repair {
        tip: Vec<u8>,
        deltas: Vec<Delta>,
    },
    Push(Delta),
    Farewell,
}

impl Packet {
    /// What a machine answers where no port is open.
    pub fn refusal(self) -> Option<Self> {
        let (Body::Call { id, .. } | Body::Knock { id, .. }) = self.body else { return None };
        let body = Body::Answer { id, answer: Err("connection refused".into()) };
        Some(Self { from: self.to, to: self.from, body })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Weather {
    pub delay_ms: Range<u64>,
    pub lost: f64,
    pub repeated: f64,
    /// The share of packets that arrive up to seconds late.
    pub straggling: f64,
}

impl Default for Weather {
    fn default() -> Self {
        Self { delay_ms: 0..10, lost: 0.0, repeated: 0.0, straggling: 0.0 }
    }
}

#[derive(Default)]
pub struct Wires {
    pub weather: Weather,
    /// The directions, as (from, to), in which nothing passes.
    pub cuts: BTreeSet<(usize, usize)>,
    pub packets_sent: u64,
    in_flight: BTreeMap<(u64, u64), Packet>,
}

impl Wires {
    pub fn send(&mut self, packet: Packet, now: u64) {
        self.packets_sent += 1;
        if self.cuts.contains(&(packet.from, packet.to)) || fastrand::f64() < self.weather.lost {
            return;
        }
        if fastrand::f64() < self.weather.repeated {
            self.launch(packet.clone(), now);
        }
        self.launch(packet, now);
    }

    fn launch(&mut self, packet: Packet, now: u64) {
        let straggles = fastrand::f64() < self.weather.straggling;
        let delay = fastrand::u64(if straggles { 100..4_000 } else { self.weather.delay_ms.clone() });
        self.in_flight.insert((now + delay, fastrand::u64(..)), packet);
    }

    pub fn next_arrival(&mut self, before: u64) -> Option<Packet> {
        self.in_flight.first_entry().filter(|first| first.key().0 < before).map(|first| first.remove())
    }
}
