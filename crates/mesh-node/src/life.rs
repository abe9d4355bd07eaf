//! A node's time in one mesh under one set of settings. Joining, leaving and recovering each begin a new life.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use mesh_core::claim::Claim;
use mesh_core::event::Event;
use mesh_core::gossip::{Delta, Gossip};
use mesh_core::ids::NodeId;
use mesh_core::lease::TRUSTED_SHARE;
use mesh_core::ledger::Carry;
use mesh_core::level::Level;
use mesh_core::session::Name;
use mesh_core::time::Moment;
use mesh_ledger::{Options, Replicated, Write};
use mesh_net::{Config, Host, Identity, Network, Sockets, Stranger};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::journal::Journal;
use crate::membership::{self, Entered, Shutout};
use crate::records::Records;
use crate::store::{Settings, Store};
use crate::wire::Wire;

const ENTRIES_PER_SNAPSHOT: u64 = 4_096;

pub struct Life {
    pub me: NodeId,
    pub identity: Identity,
    pub ledger: Replicated,
    pub wire: Arc<Wire>,
    /// Why this node takes no part in its mesh.
    pub shutout: watch::Sender<Option<Shutout>>,
    /// What it brought along and has yet to enter in the ledger.
    pub carry: Mutex<Option<Carry>>,
    /// Held while that is being entered.
    pub entering: tokio::sync::Mutex<()>,
    pub entered: Mutex<Entered>,
    /// When it was last seen to be running. Held while it asks its peers after a pause.
    pub awake_at: tokio::sync::Mutex<Moment>,
    pub ended: CancellationToken,
    incarnation: u64,
    records: Arc<Records>,
    journal: Arc<Journal>,
    /// Members whose absence has been recorded.
    missed: Mutex<std::collections::BTreeSet<NodeId>>,
}

/// Higher than at any earlier start, even one that a restored folder has forgotten.
pub async fn next_incarnation(store: &Arc<Store>) -> Result<u64> {
    const STORED: &str = "incarnation";
    let next = store.meta::<u64>(STORED)?.map_or(0, |last| last + 1).max(mesh_os::wall_time().0);
    store.commit(vec![Write::meta(STORED, &next)]).await?;
    Ok(next)
}

impl Life {
    pub async fn open(
        store: &Arc<Store>,
        settings: &Settings,
        records: Arc<Records>,
        journal: Arc<Journal>,
    ) -> Result<Self> {
        let (identity, incarnation) = (settings.identity()?, next_incarnation(store).await?);
        let me = identity.id();
        if records.me() != me {
            records.rekey(me, incarnation);
        }
        let wire = Arc::new(Wire::new(records.clone()));
        let options = Options {
            me,
            incarnation,
            disk: store.disk.clone(),
            transport: wire.clone(),
            surroundings: wire.clone(),
            trusted_share: TRUSTED_SHARE,
            entries_per_snapshot: ENTRIES_PER_SNAPSHOT,
        };
        let ledger = Replicated::open(options).await.map_err(|error| store.unreadable(error))?;
        let carry = ledger.carry().map_err(|error| store.unreadable(error))?.into();
        journal.begin_with(&ledger.ledger());
        let (shutout, ended) = (watch::Sender::new(settings.shutout), CancellationToken::new());
        Ok(Self {
            me,
            identity,
            ledger,
            wire,
            shutout,
            carry,
            entering: tokio::sync::Mutex::default(),
            entered: Mutex::default(),
            awake_at: mesh_os::now().into(),
            ended,
            incarnation,
            records,
            journal,
            missed: Mutex::default(),
        })
    }

    pub fn connect(self: &Arc<Self>, settings: &Settings, sockets: &Sockets) -> Result<()> {
        let config = Config {
            identity: self.identity.clone(),
            mesh: self.ledger.ledger().mesh(),
            incarnation: self.incarnation,
            mdns: settings.uses_mdns(),
            peers: settings.peers.clone(),
            fleet: settings.fleet()?,
        };
        let network = Network::start(config, sockets, self.clone());
        let network = network.map_err(|error| crate::refusals::cannot_listen(sockets.address, &error))?;
        *self.wire.network.write() = Some(Arc::new(network));
        tracing::info!("listening on {}", sockets.address);
        Ok(())
    }

    /// Runs `task` until this life ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(task));
    }

    /// Returns once nothing more will be granted, written or sent.
    pub async fn end(&self, farewell: bool) {
        self.ended.cancel();
        self.ledger.stop().await;
        self.disconnect(farewell).await;
    }

    pub async fn disconnect(&self, farewell: bool) {
        let network = self.wire.network.write().take();
        if let Some(network) = network {
            network.stop(farewell).await;
        }
    }

    /// What it brought along, once any attempt to enter it has ended.
    pub async fn unentered(&self) -> Option<Carry> {
        let _alone = self.entering.lock().await;
        self.carry.lock().clone()
    }

    pub fn is_alone(&self) -> bool {
        self.ledger.ledger().members().keys().all(|member| *member == self.me)
    }

    pub fn shutout(&self) -> Option<Shutout> {
        let told = *self.shutout.borrow();
        told.or_else(|| self.ledger.halted().borrow().as_ref().and_then(Shutout::of))
    }

    /// From this moment the node holds nothing. The first reason stands.
    pub fn shut_out(&self, reason: Shutout) {
        if self.shutout().is_none() {
            self.shutout.send_replace(Some(reason));
        }
        self.ledger.renounce();
    }

    pub async fn until_shut_out(&self) -> Shutout {
        let mut halted = self.ledger.halted();
        loop {
            if let Some(shutout) = self.shutout() {
                return shutout;
            }
            // The sender belongs to `self`, so this cannot fail.
            let _ = halted.changed().await;
        }
    }

    pub fn note_too_old(&self, joiner: &Name, level: Level) {
        let text = format!("{joiner} was not admitted: upgrade meshctl there, as the mesh runs at rule level {level}");
        self.journal.record(Event::new(mesh_os::wall_time(), "node_too_old", text), None);
    }

    pub fn has_void_claims(&self) -> bool {
        self.shutout().is_some_and(Shutout::voids_claims)
    }

    /// The exclusive claims that this node's copy of the ledger gives it, or would give back.
    pub fn held_claims(&self) -> Vec<Claim> {
        self.ledger.read(|ledger, holdings| {
            let own = ledger.grants().of_node(&self.me).filter(|grant| !holdings.is_releasing(grant));
            own.filter(|grant| grant.is_granted() || grant.is_regainable()).map(|grant| grant.claim.clone()).collect()
        })
    }
}

#[async_trait]
impl Host for Life {
    fn now(&self) -> Moment {
        mesh_os::now()
    }

    fn is_member(&self, node: &NodeId) -> bool {
        self.ledger.is_member(node)
    }

    fn members(&self) -> Vec<(NodeId, Vec<SocketAddr>)> {
        self.ledger.ledger().members().iter().map(|(node, member)| (*node, member.profile.addresses.clone())).collect()
    }

    fn gossip(&self) -> MutexGuard<'_, Gossip> {
        self.records.gossip()
    }

    fn merge(&self, delta: Delta) -> bool {
        self.records.merge(delta)
    }

    fn contact_changed(&self, node: NodeId, reachable: bool) {
        let is_news = if reachable { self.missed.lock().remove(&node) } else { self.missed.lock().insert(node) };
        if is_news && self.is_member(&node) && !self.ended.is_cancelled() {
            let (kind, what) = if reachable { ("node_back", "is back") } else { ("node_away", "is not answering") };
            let text = format!("{} {what}", self.ledger.ledger().node_name(&node));
            self.journal.record(Event::new(mesh_os::wall_time(), kind, text), None);
        }
        self.journal.changed.send_replace(());
    }

    fn found_to_be_a_clone(&self) {
        self.shut_out(Shutout::Clone);
    }

    fn tip(&self) -> Vec<u8> {
        self.ledger.tip()
    }

    fn is_forked_from(&self, node: NodeId, tip: &[u8]) -> bool {
        self.ledger.is_forked_from(node, tip)
    }

    async fn answer(&self, from: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>> {
        self.ledger.answer(from, &request).await
    }

    async fn answer_door(&self, stranger: Stranger, request: Vec<u8>) -> io::Result<Vec<u8>> {
        membership::door::answer(self, stranger, &request).await
    }
}
