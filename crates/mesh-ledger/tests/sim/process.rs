//! One life of a node: the real ledger and gossip, wired to the simulated world as the node wires them to the real one.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mesh_core::gossip::Gossip;
use mesh_core::ledger::{Command, Profile};
use mesh_core::level;
use mesh_ledger::{CallError, Disk, Options, Replicated, Write};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use crate::cluster::Setup;
use crate::network::{Body, Packet, Port, node_id, node_number};
use crate::surroundings::Senses;

const INCARNATION: &str = "incarnation";

pub struct Process {
    pub node: usize,
    pub port: Arc<Port>,
    pub senses: Arc<Senses>,
    /// Set once it has started.
    pub services: OnceLock<Arc<Services>>,
    answering: Mutex<BTreeMap<u64, AbortHandle>>,
}

pub struct Services {
    pub node: usize,
    pub incarnation: u64,
    pub ledger: Replicated,
    pub gossip: Mutex<Gossip>,
    port: Arc<Port>,
}

impl Process {
    pub fn new(node: usize, senses: Senses) -> Self {
        let (port, senses) = (Arc::new(Port::new(node)), Arc::new(senses));
        Self { node, port, senses, services: OnceLock::new(), answering: Mutex::default() }
    }

    /// Keeps trying while the disk is full, as a service manager would.
    pub async fn boot(self: Arc<Self>, disk: Arc<dyn Disk>, setup: Setup) {
        let services = loop {
            match self.open(disk.clone(), &setup).await {
                Ok(services) => break Arc::new(services),
                Err(error) => assert_eq!(error.kind(), io::ErrorKind::StorageFull, "{error}"),
            }
            sleep(Duration::from_millis(200)).await;
        };
        services.ledger.start();
        self.services.get_or_init(|| services.clone());
        tokio::join!(
            services.keep_sending_digests(),
            services.keep_profile_current(),
            services.raise_level(setup.raises_after)
        );
    }

    async fn open(&self, disk: Arc<dyn Disk>, setup: &Setup) -> io::Result<Services> {
        let incarnation = disk.meta::<u64>(INCARNATION)?.unwrap_or(0) + 1;
        disk.commit(vec![Write::meta(INCARNATION, &incarnation)]).await?;
        let me = node_id(self.node);
        let ledger = Replicated::open(Options {
            me,
            incarnation,
            disk,
            transport: self.port.clone(),
            surroundings: self.senses.clone(),
            trusted_share: setup.trusted_share,
            entries_per_snapshot: setup.entries_per_snapshot,
        });
        let (ledger, gossip) = (ledger.await?, Gossip::new(me, incarnation).into());
        Ok(Services { node: self.node, incarnation, ledger, gossip, port: self.port.clone() })
    }

    pub fn receive(self: &Arc<Self>, Packet { from, body, .. }: Packet) {
        let Some(services) = self.services.get().cloned() else { return };
        if matches!(body, Body::Digest(_)) {
            self.senses.hear(node_id(from));
        }
        match body {
            Body::Call(id, request) => {
                let process = self.clone();
                let answering = tokio::spawn(async move {
                    let answer = match services.ledger.is_member(&node_id(from)) {
                        true => services.ledger.answer(node_id(from), &request).await,
                        false => Err(io::Error::other("not a member")),
                    };
                    process.port.send(from, Body::Answer(id, answer.map_err(|error| CallError(error.to_string()))));
                    process.answering.lock().remove(&id);
                });
                self.answering.lock().insert(id, answering.abort_handle());
            }
            Body::Answer(id, answer) => self.port.answered(id, answer),
            Body::HangUp(id) => self.answering.lock().remove(&id).iter().for_each(AbortHandle::abort),
            Body::Digest(theirs) => {
                let mut gossip = services.gossip.lock();
                theirs.iter().for_each(|(owner, version)| gossip.hear(*owner, *version));
                let deltas: Vec<_> = gossip.deltas(&theirs).collect();
                if !deltas.is_empty() {
                    self.port.send(from, Body::Deltas(deltas));
                }
            }
            Body::Deltas(deltas) => deltas.into_iter().for_each(|delta| drop(services.gossip.lock().merge(delta))),
        }
    }
}

impl Services {
    /// Writes or deletes a record, and pushes the change.
    pub fn publish(&self, key: &str, value: Option<Vec<u8>>) {
        let (me, mut gossip) = (node_id(self.node), self.gossip.lock());
        let before = gossip.version(&me);
        gossip.write(key, value);
        if let Some(delta) = gossip.delta(&me, before) {
            self.broadcast(&Body::Deltas(vec![delta]));
        }
    }

    fn broadcast(&self, body: &Body) {
        let ledger = self.ledger.ledger();
        let others = ledger.members().keys().map(node_number).filter(|other| *other != self.node);
        others.for_each(|other| self.port.send(other, body.clone()));
    }

    async fn keep_sending_digests(&self) {
        loop {
            self.broadcast(&Body::Digest(self.gossip.lock().digest()));
            sleep(Duration::from_millis(fastrand::u64(400..800))).await;
        }
    }

    async fn raise_level(&self, after: Duration) {
        sleep(after).await;
        while self.ledger.ledger().level() < level::HIGHEST {
            if self.ledger.leader() == Some(node_id(self.node)) {
                drop(self.ledger.raise(level::HIGHEST, Duration::from_secs(2)).await);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Tells the mesh when this node has taken a new Raft id.
    async fn keep_profile_current(&self) {
        loop {
            let listed = self.ledger.ledger().members()[&node_id(self.node)].profile.clone();
            if listed.raft_id != self.ledger.raft_id() {
                let update = Command::Update(Profile { raft_id: self.ledger.raft_id(), ..listed });
                drop(self.ledger.propose(update, Duration::from_secs(2)).await);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}
