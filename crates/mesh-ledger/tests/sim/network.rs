//! A network that delays, reorders, drops and repeats packets, and can be cut in either direction.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use async_trait::async_trait;
use mesh_core::gossip::{Delta, Digest};
use mesh_core::ids::NodeId;
use mesh_ledger::{CallError, Transport};
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub fn node_id(node: usize) -> NodeId {
    NodeId([node as u8; 32])
}

pub fn node_number(id: &NodeId) -> usize {
    id.0[0].into()
}

type Answer = Result<Vec<u8>, CallError>;

#[derive(Clone)]
pub enum Body {
    Call(u64, Vec<u8>),
    Answer(u64, Answer),
    /// The caller has stopped waiting, which cancels the work as it does in gRPC.
    HangUp(u64),
    Digest(Digest),
    Deltas(Vec<Delta>),
}

#[derive(Clone)]
pub struct Packet {
    pub from: usize,
    pub to: usize,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub struct Weather {
    pub delay_ms: Range<u64>,
    pub lost: f64,
    pub repeated: f64,
    /// The share of packets that arrive up to seconds late.
    pub straggling: f64,
}

impl Weather {
    pub const CALM: Self = Self { delay_ms: 0..10, lost: 0.0, repeated: 0.0, straggling: 0.0 };
}

pub struct Network {
    pub weather: Weather,
    /// The directions, as (from, to), in which nothing passes.
    pub cuts: BTreeSet<(usize, usize)>,
    in_flight: BTreeMap<(u64, u64), Packet>,
}

impl Network {
    pub fn new() -> Self {
        Self { weather: Weather::CALM, cuts: BTreeSet::new(), in_flight: BTreeMap::new() }
    }

    pub fn send(&mut self, packet: Packet, now: u64) {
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

    pub fn next_arrival(&mut self, by: u64) -> Option<Packet> {
        self.in_flight.first_entry().filter(|first| first.key().0 <= by).map(|first| first.remove())
    }
}

/// One process's end of the network.
pub struct Port {
    node: usize,
    outbox: Mutex<Vec<Packet>>,
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<Answer>>>,
}

impl Port {
    pub fn new(node: usize) -> Self {
        Self { node, outbox: Mutex::default(), waiting: Mutex::default() }
    }

    pub fn send(&self, to: usize, body: Body) {
        self.outbox.lock().push(Packet { from: self.node, to, body });
    }

    pub fn take_sent(&self) -> Vec<Packet> {
        std::mem::take(&mut self.outbox.lock())
    }

    pub fn answered(&self, call: u64, answer: Answer) {
        if let Some(caller) = self.waiting.lock().remove(&call) {
            drop(caller.send(answer));
        }
    }
}

struct OpenCall<'a> {
    port: &'a Port,
    to: usize,
    id: u64,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if self.port.waiting.lock().remove(&self.id).is_some() {
            self.port.send(self.to, Body::HangUp(self.id));
        }
    }
}

#[async_trait]
impl Transport for Port {
    async fn call(&self, to: NodeId, request: Vec<u8>, _: mesh_ledger::CallStream) -> Answer {
        let call = OpenCall { port: self, to: node_number(&to), id: fastrand::u64(..) };
        let (caller, answer) = oneshot::channel();
        self.waiting.lock().insert(call.id, caller);
        self.send(call.to, Body::Call(call.id, request));
        answer.await.unwrap_or_else(|_| Err(CallError("the port closed".into())))
    }
}
