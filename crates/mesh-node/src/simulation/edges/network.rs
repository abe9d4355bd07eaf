//! One process's end of the network: its calls and knocks, and its port.
//!
//! Addresses are from the range for documentation, and only name machines. No socket is ever opened.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mesh_net::{Config, Discovery, ExpectedPeer, Host, Identity};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::links::SimLinks;
use super::packets::{Body, Packet};
use crate::edges::{Links, Network, Port};

/// A real connection's pings notice a vanished peer in about this time. It is longer than any call waits for news.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// What precedes the 32 bytes of an Ed25519 key in PKCS#8.
const PKCS8_PREFIX: [u8; 16] = [48, 46, 2, 1, 0, 48, 5, 6, 3, 43, 101, 112, 4, 34, 4, 32];

type Answer = Result<Vec<u8>, String>;

#[derive(Clone)]
pub struct SimNetwork(Arc<Shared>);

struct Shared {
    machine: usize,
    haste: u32,
    outbox: Mutex<Vec<Packet>>,
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<Answer>>>,
    /// What serves the port, while it is open.
    serving: Mutex<Option<Arc<SimLinks>>>,
}

pub(super) fn machine_at(addresses: &[SocketAddr]) -> io::Result<usize> {
    match addresses.first().map(SocketAddr::ip) {
        Some(IpAddr::V4(ip)) => Ok(ip.octets()[3].into()),
        _ => Err(io::Error::other("no address is known")),
    }
}

impl SimNetwork {
    pub fn new(machine: usize, haste: u32) -> Self {
        let shared =
            Shared { machine, haste, outbox: Mutex::default(), waiting: Mutex::default(), serving: Mutex::default() };
        Self(Arc::new(shared))
    }

    pub fn take_sent(&self) -> Vec<Packet> {
        std::mem::take(&mut self.0.outbox.lock())
    }

    /// Call it inside the node's runtime.
    pub fn receive(&self, packet: Packet) {
        if let Body::Answer { id, answer } = packet.body {
            if let Some(caller) = self.0.waiting.lock().remove(&id) {
                let _caller_may_be_gone = caller.send(answer);
            }
            return;
        }
        let serving = self.0.serving.lock().clone();
        match serving {
            Some(links) => links.receive(packet),
            None => self.0.outbox.lock().extend(packet.refusal()),
        }
    }

    pub fn is_listening(&self) -> bool {
        self.0.serving.lock().is_some()
    }

    pub fn close_port(&self) {
        let serving = self.0.serving.lock().take();
        if let Some(links) = serving {
            links.close();
        }
    }

    pub(super) fn haste(&self) -> u32 {
        self.0.haste
    }

    pub(super) fn send(&self, to: usize, body: Body) {
        self.0.outbox.lock().push(Packet { from: self.0.machine, to, body });
    }

    /// Sends the request that `body` makes of a new id, and waits for its answer.
    pub(super) async fn request(&self, to: usize, body: impl FnOnce(u64) -> Body) -> io::Result<Vec<u8>> {
        let open = OpenRequest { network: self, to, id: fastrand::u64(..) };
        let (caller, answer) = oneshot::channel();
        self.0.waiting.lock().insert(open.id, caller);
        self.send(to, body(open.id));

        let answer = timeout(CONNECTION_TIMEOUT, answer).await?;
        answer.map_err(io::Error::other)?.map_err(io::Error::other)
    }
}

struct OpenRequest<'a> {
    network: &'a SimNetwork,
    to: usize,
    id: u64,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        if self.network.0.waiting.lock().remove(&self.id).is_some() {
            self.network.send(self.to, Body::HangUp { id: self.id });
        }
    }
}

#[async_trait]
impl Network for SimNetwork {
    fn generate_key(&self) -> io::Result<Vec<u8>> {
        Ok(PKCS8_PREFIX.into_iter().chain((0..32).map(|_| fastrand::u8(..))).collect())
    }

    fn bind(&self, _: SocketAddr) -> io::Result<Arc<dyn Port>> {
        Ok(Arc::new(self.clone()))
    }

    async fn knock(
        &self,
        identity: &Identity,
        expected: ExpectedPeer,
        addresses: Vec<SocketAddr>,
        request: Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        let ExpectedPeer::Key(to) = expected else { return Err(io::Error::other("fleets are not simulated")) };
        self.request(machine_at(&addresses)?, |id| Body::Knock { id, from: identity.id(), to, request }).await
    }

    fn browse(&self) -> io::Result<Discovery> {
        Err(io::Error::other("mDNS is not simulated"))
    }

    async fn resolve(&self, _: &[String]) -> Vec<SocketAddr> {
        Vec::new()
    }
}

impl Port for SimNetwork {
    fn address(&self) -> SocketAddr {
        SocketAddr::from(([192, 0, 2, self.0.machine as u8], 7468))
    }

    fn public_addresses(&self) -> Vec<SocketAddr> {
        vec![self.address()]
    }

    fn serve(&self, config: Config, host: Arc<dyn Host>) -> io::Result<Arc<dyn Links>> {
        let links = SimLinks::start(self.clone(), &config, host);
        let earlier = self.0.serving.lock().replace(links.clone());
        assert!(earlier.is_none(), "two sets of links serve one port");
        Ok(links)
    }
}
