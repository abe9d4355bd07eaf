//! One opening of the ledger, with its links: a node's time in one mesh under one set of settings.
//!
//! Once it is excluded it holds nothing, and the first reason stands. Once it has ended it grants, writes and sends
//! nothing more.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use mesh_core::claim::Claim;
use mesh_core::ids::NodeId;
use mesh_core::time::Moment;
use mesh_ledger::{Options, Replicated, Write};
use mesh_net::{Config, Identity};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Foundation;
use super::exclusion::Exclusion;
use super::hosts::{LedgerHost, NetworkHost, Peers};
use super::importing::PendingImport;
use super::settings::Settings;
use crate::edges::{Clock, Port};
use crate::store::Store;
use crate::{Result, random, refusals};

const LAST_NUMBER: &str = "incarnation";
/// Quick restarts can take the number a few milliseconds past the clock.
const SET_BACK_BY_MS: u64 = 1_000;
const LONGEST_STEP: u64 = 1 << 24;

pub(super) struct Incarnation {
    pub me: NodeId,
    pub identity: Identity,
    pub ledger: Replicated,
    pub peers: Arc<Peers>,
    pub import: PendingImport,
    /// When it was last seen to be running. Held while it asks its peers after a pause.
    pub last_awake: tokio::sync::Mutex<Moment>,
    /// The members whose doors have not answered since that was logged.
    pub unanswering: Mutex<BTreeSet<NodeId>>,
    /// When a stranger's refusal at the door was last logged at the usual level.
    pub last_refusal_logged: Mutex<Option<Moment>>,
    /// Whether it set out to pass on the only vote at the last notice of sleep.
    pub gave_up_vote: Mutex<bool>,
    pub base: Arc<Foundation>,
    number: u64,
    /// A reason that the ledger does not know. Its own are in [`Replicated::halted`].
    exclusion: OnceLock<Exclusion>,
    ended: CancellationToken,
}

/// Higher than at any earlier start, even one that a restored folder has forgotten.
pub(super) async fn next_number(store: &Store, clock: &dyn Clock) -> Result<u64> {
    let last = store.meta::<u64>(LAST_NUMBER)?.unwrap_or(0);
    let now = clock.wall_time().0;
    // Once the clock has been set back, it no longer tells two starts from one copy of the folder apart.
    let was_set_back = last > now + SET_BACK_BY_MS;
    let step = if was_set_back { 1 + random::number() % LONGEST_STEP } else { 1 };
    let next = now.max(last + step);
    store.commit(vec![Write::meta(LAST_NUMBER, &next)]).await?;
    Ok(next)
}

impl Incarnation {
    pub async fn open(base: &Arc<Foundation>, settings: &Settings) -> Result<Arc<Self>> {
        let identity = settings.identity()?;
        let me = identity.id();
        let number = next_number(&base.store, &*base.clock).await?;
        if base.records.me() != me {
            base.records.rekey(me, number);
        }
        base.runs.note_ledger_opened();

        let peers = Arc::new(Peers::new(base.clock.clone()));
        let host = Arc::new(LedgerHost::new(base, &peers));
        let options = Options {
            me,
            incarnation: number,
            disk: base.store.storage().disk(),
            transport: host.clone(),
            surroundings: host,
            trusted_share: base.machine.trusted_share,
            entries_per_snapshot: base.machine.entries_per_snapshot,
        };
        let ledger = Replicated::open(options).await.map_err(|error| base.store.unreadable(error))?;
        let import = ledger.carry().map_err(|error| base.store.unreadable(error))?;
        base.journal.begin_with(&ledger.ledger());

        Ok(Arc::new(Self {
            me,
            identity,
            ledger,
            peers,
            import: PendingImport::new(import),
            last_awake: tokio::sync::Mutex::new(base.clock.now()),
            unanswering: Mutex::default(),
            last_refusal_logged: Mutex::default(),
            gave_up_vote: Mutex::default(),
            base: base.clone(),
            number,
            exclusion: OnceLock::new(),
            ended: CancellationToken::new(),
        }))
    }

    pub fn connect(self: &Arc<Self>, settings: &Settings, port: &dyn Port) -> Result<()> {
        let config = Config {
            identity: self.identity.clone(),
            mesh: self.ledger.ledger().mesh(),
            incarnation: self.number,
            mdns: settings.uses_mdns(),
            peers: settings.peers.clone(),
            fleet: settings.fleet()?,
        };
        let links = port.serve(config, Arc::new(NetworkHost::new(self.clone())));
        self.peers.connect(links.map_err(|error| refusals::cannot_listen(port.address(), &error))?);
        tracing::info!("listening on {}", port.address());
        Ok(())
    }

    /// Runs `task` until this incarnation ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(task));
    }

    /// With `farewell`, the others learn at once that this node is away.
    pub async fn end(&self, farewell: bool) {
        self.ended.cancel();
        self.ledger.stop().await;
        self.peers.disconnect(farewell).await;
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub fn other_members(&self) -> Vec<NodeId> {
        self.ledger.ledger().members().keys().copied().filter(|node| *node != self.me).collect()
    }

    pub fn is_alone(&self) -> bool {
        self.ledger.ledger().members().keys().all(|member| *member == self.me)
    }

    /// Why this node takes no part in its mesh.
    pub fn exclusion(&self) -> Option<Exclusion> {
        let own = self.exclusion.get().copied();
        own.or_else(|| self.ledger.halted().borrow().as_ref().and_then(Exclusion::of))
    }

    pub fn check_not_excluded(&self) -> Result<()> {
        self.exclusion().map_or(Ok(()), |exclusion| Err(exclusion.problem()))
    }

    /// From this moment the node holds nothing.
    pub fn exclude(&self, reason: Exclusion) {
        if self.exclusion().is_none() {
            self.exclusion.get_or_init(|| reason);
        }
        #[cfg(test)]
        if crate::planted::Bug::ShutOutKeepsHolding.is_planted() {
            return;
        }
        self.ledger.renounce();
    }

    /// The same, except that a node which only waits for its fleet keeps its claims, to bring them along.
    pub fn start_excluded(&self, reason: Exclusion) {
        self.exclusion.get_or_init(|| reason);
        if reason.voids_claims() {
            self.ledger.renounce();
        }
    }

    pub async fn until_excluded(&self) -> Exclusion {
        let mut halted = self.ledger.halted();
        loop {
            if let Some(exclusion) = self.exclusion() {
                return exclusion;
            }
            // The sender belongs to `self`, so this cannot fail.
            let _ = halted.changed().await;
        }
    }

    pub fn has_void_claims(&self) -> bool {
        self.exclusion().is_some_and(Exclusion::voids_claims)
    }

    /// The exclusive claims that this node's copy of the ledger gives it, or would give back.
    pub fn held_claims(&self) -> Vec<Claim> {
        self.ledger.read(|ledger, holdings| {
            let own = ledger.grants().of_node(&self.me).filter(|grant| !holdings.is_releasing(grant));
            own.filter(|grant| grant.is_granted() || grant.is_regainable()).map(|grant| grant.claim.clone()).collect()
        })
    }

    /// The same, unless their holders have been told already that they are lost.
    pub fn claims_to_void(&self) -> Vec<Claim> {
        if self.has_void_claims() { Vec::new() } else { self.held_claims() }
    }
}
