//! The one handle through which a node uses the ledger.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Holdings;
use mesh_core::codec;
use mesh_core::ids::{NodeId, RaftId};
use mesh_core::lease::HolderLease;
use mesh_core::ledger::{Ask, Carry, Command, Ledger, Outcome, Take};
use mesh_core::time::Moment;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::disk::{Disk, Table, Write};
use crate::holder::{Holder, Released};
use crate::marks::Marks;
use crate::messages::{Call, Letter, Reply};
use crate::proposer::{NoLeader, Requests};
use crate::replica::Replica;
use crate::seat::Seat;
use crate::world::{CallError, Lane, Surroundings, Transport};
use crate::{expiry, feed, holder, raft, reseating, seat};

/// A copy counts as current for this long after a leader confirmed it: two heartbeats of the feed, or an election.
const CURRENT_FOR: Duration = Duration::from_secs(4);
const LARGEST_SHARED: usize = 64 << 10;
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
    transport: Arc<dyn Transport>,
    pub world: Arc<dyn Surroundings>,
    pub entries_per_snapshot: u64,
    pub replica: Arc<Replica>,
    pub marks: Arc<Mutex<Marks>>,
    pub seat: Seat,
    pub requests: Mutex<Requests>,
    pub holder: Holder,
    /// Who led when last heard.
    pub leader: watch::Sender<Option<NodeId>>,
    /// When a leader last confirmed this copy.
    confirmed: Mutex<Option<Moment>>,
}

pub struct Replicated {
    shared: Arc<Shared>,
    tasks: Mutex<JoinSet<()>>,
}

impl Replicated {
    /// The writes after which a store belongs to `ledger`'s mesh, and remembers nothing of another.
    pub fn start_from(ledger: &Ledger, raft_id: RaftId, carry: Option<&Carry>) -> Vec<Write> {
        let mut writes = raft::erase_log();
        writes.extend([Marks::PEERS, Holder::PENDING].map(|name| Write::Delete(Table::Meta, name.into())));
        writes.extend([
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
            world: surroundings,
            entries_per_snapshot,
            replica: Arc::new(Replica::load(disk.clone())?),
            marks: Arc::new(marks.into()),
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
        let (shared, mut tasks) = (&self.shared, self.tasks.lock());
        tasks.spawn(seat::keep(shared.clone()));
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
        feed::save(&self.shared).await;
    }

    /// Do not hold it across an await.
    pub fn ledger(&self) -> impl Deref<Target = Ledger> + '_ {
        self.shared.replica.read()
    }

    /// The ledger and this node's holdings at one instant.
    pub fn read<T>(&self, look: impl FnOnce(&Ledger, &Holdings) -> T) -> T {
        self.shared.read(look)
    }

    /// Wakes when the ledger, this node's holdings or the leader change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.replica.changed.subscribe()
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
        self.shared.seat.failure()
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
    pub async fn claim(&self, ask: Ask, patience: Duration) -> Result<Outcome, NoLeader> {
        holder::claim(&self.shared, ask.claim.id.clone(), Command::Claim(Box::new(ask)), patience).await
    }

    /// The same for a task and its claim.
    pub async fn take(&self, take: Take, patience: Duration) -> Result<Outcome, NoLeader> {
        holder::claim(&self.shared, take.ask.claim.id.clone(), Command::TakeTask(Box::new(take)), patience).await
    }

    /// Stops treating this node's `claims` as held, and ends them in the ledger now or when a leader is back.
    pub async fn release(
        &self,
        claims: Vec<mesh_core::ids::ClaimId>,
        why: &str,
        patience: Duration,
    ) -> io::Result<Released> {
        // On a task of its own, so that a client that hangs up cannot leave it half done.
        tokio::spawn(holder::release(self.shared.clone(), claims, why.to_owned(), patience)).await?
    }

    /// Brings the local ledger up to everything that was committed before the call.
    pub async fn sync(&self, patience: Duration) -> Result<(), NoLeader> {
        self.shared.sync(patience).await
    }

    /// Whether `node` answers a call.
    pub async fn answers(&self, node: NodeId, patience: Duration) -> bool {
        self.shared.call(node, Call::Hello, patience).await.is_ok()
    }

    /// What this node brought from working alone and has yet to enter in the mesh's ledger.
    pub fn carry(&self) -> io::Result<Option<Carry>> {
        Ok(self.shared.disk.meta::<Option<Carry>>(CARRY)?.flatten())
    }

    pub async fn forget_carry(&self) -> io::Result<()> {
        self.shared.replica.save(vec![Write::meta(CARRY, &None::<Carry>)]).await
    }

    /// Answers what `from` sent through its [`Transport`].
    pub async fn answer(&self, from: NodeId, request: &[u8]) -> io::Result<Vec<u8>> {
        let call = self.shared.open_letter(from, request)?;
        let reply = self.shared.respond(from, call).await;
        Ok(self.shared.seal(&from, reply))
    }
}

impl Shared {
    pub fn read<T>(&self, look: impl FnOnce(&Ledger, &Holdings) -> T) -> T {
        // In this order, no renewal can be confirmed that the ledger being read has not applied.
        let ledger = self.replica.read();
        look(&ledger, &self.holder.holdings.read_recursive())
    }

    pub fn is_current(&self) -> bool {
        self.confirmed_ago().is_some_and(|ago| ago < CURRENT_FOR)
    }

    pub fn confirmed_ago(&self) -> Option<Duration> {
        let by_another = self.confirmed.lock().map(|at| self.world.now().since(at));
        self.seat.confirmed_ago().into_iter().chain(by_another).min()
    }

    pub fn known_leader(&self) -> Option<NodeId> {
        match self.seat.confirmed_ago() {
            Some(ago) if ago < CURRENT_FOR => Some(self.me),
            _ => (*self.leader.borrow()).filter(|leader| *leader != self.me && self.is_current()),
        }
    }

    /// Notes that `leader` vouched for everything applied here, as of `at`.
    pub fn confirm(&self, leader: Option<NodeId>, at: Moment) {
        let was_current = self.is_current();
        {
            let mut confirmed = self.confirmed.lock();
            *confirmed = Some(at).max(*confirmed);
        }
        let is_new =
            leader.is_some() && self.leader.send_if_modified(|known| std::mem::replace(known, leader) != leader);
        if is_new || (!was_current && self.is_current()) {
            self.replica.changed.send_replace(());
        }
    }

    pub async fn call(&self, to: NodeId, call: Call, timeout: Duration) -> Result<Reply, CallError> {
        let (is_watch, letter) = (matches!(call, Call::Watch { .. }), self.seal(&to, call));
        let lane = if is_watch || letter.len() > LARGEST_SHARED { Lane::Apart } else { Lane::Shared };
        let answer = tokio::time::timeout(timeout, self.transport.call(to, letter, lane)).await;
        let answer = answer.map_err(|_| CallError("no answer in time".into()))??;
        match self.open_letter(to, &answer).map_err(|error| CallError(error.to_string()))? {
            Reply::Unable(cause) => Err(CallError(cause)),
            reply => Ok(reply),
        }
    }

    fn seal<T: serde::Serialize>(&self, to: &NodeId, body: T) -> Vec<u8> {
        let (mark, your_marks) = {
            let marks = self.marks.lock();
            (marks.own, marks.peers.get(to).cloned().unwrap_or_default())
        };
        codec::encode(&Letter { mark, your_marks, body })
    }

    fn open_letter<T: serde::de::DeserializeOwned>(&self, from: NodeId, bytes: &[u8]) -> io::Result<T> {
        let letter: Letter<T> = codec::decode(bytes)?;
        let mut marks = self.marks.lock();
        marks.hear(from, letter.mark);
        if letter.your_marks.iter().any(|mark| marks.has_forgotten(mark)) {
            self.seat.disown();
            return Err(io::Error::other("this node started from an old copy of its folder, and is taking a new seat"));
        }
        Ok(letter.body)
    }
}
