//! The one handle through which a node uses the ledger.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::HolderState;
use mesh_core::codec;
use mesh_core::ids::{ClaimId, NodeId, RaftId};
use mesh_core::lease::HolderLease;
use mesh_core::ledger::{Command, GrantRequest, Import, Ledger, Outcome, Relation, TakeRequest};
use mesh_core::level::Level;
use mesh_core::time::Moment;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::disk::{Disk, Table, Write};
use crate::disputes::Disputes;
use crate::halt::Halt;
use crate::holder::{Holder, Released};
use crate::letters::Peers;
use crate::marks::{Marks, Watermark};
use crate::messages::Call;
use crate::proposer::{NoLeader, Requests};
use crate::raising::NotRaised;
use crate::releases::{self, Reason};
use crate::replica::Replica;
use crate::seat::Seat;
use crate::world::{Surroundings, Transport};
use crate::{disputes, expiry, feed, halt, holder, raft, reseating, seat, status};

const CARRY: &str = "carry";

pub struct Options {
    pub me: NodeId,
    /// Higher than at any earlier start.
    pub incarnation: u64,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub surroundings: Arc<dyn Surroundings>,
    /// See [`mesh_core::lease::TRUSTED_SHARE`].
    pub trusted_share: f64,
    pub entries_per_snapshot: u64,
}

pub(crate) struct Shared {
    pub me: NodeId,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub world: Arc<dyn Surroundings>,
    pub entries_per_snapshot: u64,
    pub replica: Arc<Replica>,
    pub marks: Arc<Mutex<Marks>>,
    pub peers: Mutex<Peers>,
    pub disputes: Disputes,
    pub seat: Seat,
    pub requests: Mutex<Requests>,
    pub holder: Holder,
    /// Who led when last heard.
    pub leader: watch::Sender<Option<NodeId>>,
    /// When a leader last confirmed this copy.
    pub confirmed: Mutex<Option<Moment>>,
}

/// The ledger and this node's holdings at one instant. Keeping it holds up nothing, and it never changes.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub ledger: Arc<Ledger>,
    pub holdings: Arc<HolderState>,
}

pub struct Replicated {
    shared: Arc<Shared>,
    tasks: Mutex<JoinSet<()>>,
}

impl Replicated {
    /// The writes after which a store belongs to `ledger`'s mesh, and remembers nothing of another.
    pub fn start_from(ledger: &Ledger, raft_id: RaftId, carry: Option<&Import>) -> Vec<Write> {
        let mut writes = raft::erase_log();
        writes.extend(releases::store(&releases::Pending::new()));
        writes.extend([
            Write::Delete(Table::Meta, Marks::PEERS.into()),
            Write::meta(Replica::STORED, ledger),
            Write::meta(Seat::ID, &raft_id),
            Write::meta(CARRY, &carry),
        ]);
        writes
    }

    /// The stored ledger of a node that is not running. It may lack the last few seconds.
    pub fn stored(disk: &dyn Disk) -> io::Result<Option<Ledger>> {
        disk.meta(Replica::STORED)
    }

    /// Loads the stored state. Nothing is sent or granted until [`Self::start`].
    pub async fn open(options: Options) -> io::Result<Self> {
        let Options { me, incarnation, disk, transport, surroundings, trusted_share, entries_per_snapshot } = options;
        let seat = Seat::load(&*disk)?;
        let marks = Marks::begin(&*disk, seat.id()).await?;
        let shared = Shared {
            me,
            transport,
            replica: Arc::new(Replica::load(disk.clone(), surroundings.highest_level())?),
            world: surroundings,
            entries_per_snapshot,
            marks: Arc::new(marks.into()),
            peers: Mutex::default(),
            disputes: Disputes::new(),
            seat,
            requests: Requests::new(incarnation).into(),
            holder: Holder::load(&*disk, HolderLease::new(trusted_share))?,
            leader: watch::Sender::new(None),
            confirmed: Mutex::new(None),
            disk,
        };
        Ok(Self { shared: Arc::new(shared), tasks: Mutex::default() })
    }

    pub fn start(&self) {
        self.start_after(std::future::ready(()));
    }

    /// The same, but this node neither votes nor leads until `cleared` is done.
    pub fn start_after(&self, cleared: impl Future<Output = ()> + Send + 'static) {
        let (shared, mut tasks) = (&self.shared, self.tasks.lock());
        tasks.spawn(status::publish_changes(shared.clone()));
        tasks.spawn(seat::keep(shared.clone(), cleared));
        tasks.spawn(disputes::keep_settling(shared.clone()));
        tasks.spawn(halt::renounce_when_halted(shared.clone()));
        tasks.spawn(feed::follow(shared.clone()));
        tasks.spawn(feed::keep_saved(shared.clone()));
        tasks.spawn(holder::keep_renewing(shared.clone()));
        tasks.spawn(holder::keep_letting_go(shared.clone()));
        tasks.spawn(expiry::keep(shared.clone()));
        tasks.spawn(reseating::keep(shared.clone()));
    }

    /// Passes on leadership, or the only vote, if any member can take it.
    pub async fn hand_over(&self) {
        reseating::hand_over(&self.shared).await;
    }

    /// Returns once nothing more will be granted or written.
    pub async fn stop(&self) {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.shared.seat.close().await;
        self.shared.replica.notify();
        feed::save(&self.shared).await;
    }

    /// The ledger as it is now. Later steps do not show in it.
    pub fn ledger(&self) -> impl Deref<Target = Ledger> + '_ {
        self.shared.replica.ledger()
    }

    /// All that this node has of the ledger, for when no leader will ever say how much of its log was committed.
    pub fn with_whole_log(&self) -> io::Result<Ledger> {
        self.shared.replica.with_whole_log()
    }

    /// The ledger and this node's holdings at one instant.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.snapshot()
    }

    /// Shows `look` a [`Self::snapshot`]. No lock is held meanwhile.
    pub fn read<T>(&self, look: impl FnOnce(&Ledger, &HolderState) -> T) -> T {
        let Snapshot { ledger, holdings } = self.snapshot();
        look(&ledger, &holdings)
    }

    /// Wakes when the ledger or this node's holdings change, and when the answer of [`Self::is_current`],
    /// [`Self::leader`], [`Self::rivals`], [`Self::raft_id`], [`Self::disk_failure`] or [`Self::halted`] does, even if
    /// only because time has passed. The heartbeats of an idle mesh do not wake it.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.replica.changes()
    }

    pub fn is_current(&self) -> bool {
        self.shared.is_current()
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.shared.known_leader()
    }

    pub fn raft_id(&self) -> RaftId {
        self.shared.seat.id()
    }

    /// Why this node cannot write its log just now.
    pub fn disk_failure(&self) -> Option<String> {
        self.shared.disk_failure()
    }

    /// Whether this node's own copy of the ledger has it as the only voter.
    pub fn is_sole_voter(&self) -> bool {
        self.shared.is_sole_voter()
    }

    /// Why this node has stopped taking part, once it has.
    pub fn halted(&self) -> watch::Receiver<Option<Halt>> {
        self.shared.replica.halted()
    }

    /// From this moment the node holds nothing and grants nothing.
    pub fn renounce(&self) {
        self.shared.halt(Halt::Renounced);
    }

    /// Where this node's ledger ends, for another member's [`Self::is_forked_from`].
    pub fn tip(&self) -> Vec<u8> {
        codec::encode(&self.ledger().tip())
    }

    /// Whether `node`, whose ledger ends at `tip`, has another history. If so, the two begin to settle it.
    pub fn is_forked_from(&self, node: NodeId, tip: &[u8]) -> bool {
        // A level 1 node sends none.
        codec::decode(tip).is_ok_and(|tip| self.shared.compare(node, &tip) == Relation::Forked)
    }

    /// The members that were lately seen with another history.
    pub fn rivals(&self) -> Vec<NodeId> {
        self.shared.disputes.rivals(self.shared.world.now())
    }

    /// What this node remembers of the promises of `node`.
    pub fn watermarks_of(&self, node: &NodeId) -> Vec<Watermark> {
        self.shared.marks.lock().of(node)
    }

    /// Whether a peer that remembers `marks` of this node has seen promises that this folder lacks.
    pub fn is_rolled_back(&self, marks: &[Watermark]) -> bool {
        self.shared.marks.lock().is_rolled_back(marks)
    }

    /// Raises the mesh's rule level, whoever is left behind by that.
    pub async fn raise(&self, level: Level, patience: Duration) -> Result<(), NotRaised> {
        self.shared.raise(level, patience).await
    }

    /// Whether `node` may talk to this one. A voter counts even before its admission has been applied here.
    pub fn is_member(&self, node: &NodeId) -> bool {
        let ledger = self.ledger();
        ledger.members().contains_key(node)
            || (!ledger.was_removed(node) && self.shared.seat.voter().is_some_and(|voter| voter.seats(node)))
    }

    /// Commits `command`. On `Ok`, the local ledger already shows it. On `Err`, it may still commit.
    pub async fn propose(&self, command: Command, patience: Duration) -> Result<Outcome, NoLeader> {
        self.shared.propose(command, patience).await
    }

    /// Asks for an exclusive claim. Unless an answer is returned, whatever it may yet be granted is released.
    pub async fn claim(&self, ask: GrantRequest, patience: Duration) -> Result<Outcome, NoLeader> {
        holder::claim(&self.shared, ask.claim.id.clone(), Command::Claim(Box::new(ask)), patience).await
    }

    /// The same for a task and its claim.
    pub async fn take(&self, take: TakeRequest, patience: Duration) -> Result<Outcome, NoLeader> {
        holder::claim(&self.shared, take.ask.claim.id.clone(), Command::TakeTask(Box::new(take)), patience).await
    }

    /// Stops treating this node's `claims` as held, and ends them in the ledger now or when a leader is back.
    pub async fn release(&self, claims: Vec<ClaimId>, why: &str, patience: Duration) -> io::Result<Released> {
        self.let_go(claims, Reason::Stated(why.to_owned()), patience).await
    }

    /// The same for claims whose clients never heard of them. A task that came with one is given back.
    pub async fn abandon(&self, claims: Vec<ClaimId>, patience: Duration) -> io::Result<Released> {
        self.let_go(claims, Reason::Abandoned, patience).await
    }

    async fn let_go(&self, claims: Vec<ClaimId>, why: Reason, patience: Duration) -> io::Result<Released> {
        // On a task of its own, so that a client that hangs up cannot leave it half done.
        tokio::spawn(holder::release(self.shared.clone(), claims, why, patience)).await?
    }

    /// Brings the local ledger up to everything that was committed before the call.
    pub async fn sync(&self, patience: Duration) -> Result<(), NoLeader> {
        self.shared.sync(patience).await
    }

    /// Whether `node` answers a call.
    pub async fn answers(&self, node: NodeId, patience: Duration) -> bool {
        self.shared.call(node, Call::Hello, patience).await.is_ok()
    }

    /// Whether a call to `node` has just failed, which shows sooner than gossip that something is wrong with it.
    pub fn call_failed(&self, node: &NodeId) -> bool {
        self.shared.call_failed(node)
    }

    /// What this node brought from working alone and has yet to enter in the mesh's ledger.
    pub fn carry(&self) -> io::Result<Option<Import>> {
        Ok(self.shared.disk.meta::<Option<Import>>(CARRY)?.flatten())
    }

    pub async fn forget_carry(&self) -> io::Result<()> {
        self.shared.replica.save(vec![Write::meta(CARRY, &None::<Import>)]).await
    }

    /// Answers what `from` sent through its [`Transport`].
    pub async fn answer(&self, from: NodeId, request: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.shared.answer(from, request).await)
    }
}

impl Shared {
    pub fn snapshot(&self) -> Snapshot {
        // No step is applied in between, so the holdings cannot show a renewal that this ledger has not applied.
        self.replica.peek(|ledger| Snapshot { ledger: ledger.clone(), holdings: self.holder.holdings() })
    }

    pub fn is_sole_voter(&self) -> bool {
        let id = self.seat.id();
        self.replica.peek(|ledger| ledger.raft_membership().voters.iter().eq([&id]))
    }
}
