//! Runs Raft while this node votes or learns, and not otherwise.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::RaftId;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::disk::{Disk, Write};
use crate::messages::Call;
use crate::raft::{self, Leading, Voter};
use crate::replicated::Shared;

/// An unseated node keeps Raft running this long after a leader last called, in case it is being promoted.
const LINGER: Duration = Duration::from_secs(10);
const GREETING_TIMEOUT: Duration = Duration::from_millis(1_000);

pub(crate) struct Seat {
    id: AtomicU64,
    voter: RwLock<Option<Arc<Voter>>>,
    called: Mutex<Option<Instant>>,
    /// A peer has shown that this node forgot promises made under its present id.
    disowned: AtomicBool,
    /// The node is shutting down.
    going: AtomicBool,
    failure: Mutex<Option<String>>,
    wake: Notify,
}

impl Seat {
    pub const ID: &str = "raft_id";

    pub fn load(disk: &dyn Disk) -> io::Result<Self> {
        let id: RaftId = disk.meta(Self::ID)?.ok_or_else(|| io::Error::other("the store holds no Raft id"))?;
        Ok(Self {
            id: id.into(),
            voter: RwLock::default(),
            called: Mutex::default(),
            disowned: AtomicBool::new(false),
            going: AtomicBool::new(false),
            failure: Mutex::default(),
            wake: Notify::new(),
        })
    }

    pub fn id(&self) -> RaftId {
        self.id.load(Ordering::SeqCst)
    }

    pub fn voter(&self) -> Option<Arc<Voter>> {
        self.voter.read().clone().filter(|_| !self.disowned.load(Ordering::SeqCst))
    }

    pub fn leading(&self) -> Option<Leading> {
        self.voter()?.leading()
    }

    /// How long ago a majority confirmed this node as its leader, if it leads.
    pub fn confirmed_ago(&self) -> Option<Duration> {
        self.voter()?.confirmed_ago()
    }

    /// Whether Raft's calls are still arriving.
    pub fn is_led(&self) -> bool {
        self.voter().is_some() && self.called.lock().is_some_and(|called| called.elapsed() < Duration::from_secs(1))
    }

    pub fn failure(&self) -> Option<String> {
        self.voter().and_then(|voter| voter.failure()).or_else(|| self.failure.lock().clone())
    }

    /// The voter that answers to `id`. If Raft is not running it is started, for the caller's next try.
    pub fn summon(&self, id: RaftId) -> Option<Arc<Voter>> {
        if id != self.id() {
            return None;
        }
        *self.called.lock() = Some(Instant::now());
        let voter = self.voter().filter(|voter| voter.id == id);
        if voter.is_none() {
            self.wake.notify_one();
        }
        voter
    }

    pub fn give_notice(&self) {
        self.going.store(true, Ordering::SeqCst);
    }

    pub fn has_given_notice(&self) -> bool {
        self.going.load(Ordering::SeqCst)
    }

    pub fn disown(&self) {
        self.disowned.store(true, Ordering::SeqCst);
        self.wake.notify_one();
    }

    pub async fn close(&self) {
        let voter = self.voter.write().take();
        if let Some(voter) = voter {
            voter.stop().await;
        }
    }
}

/// Raft does not start before `cleared` is done.
pub(crate) async fn keep(shared: Arc<Shared>, cleared: impl Future<Output = ()>) {
    tokio::join!(greet_if_unchecked(&shared), cleared);
    let mut first = true;
    while !shared.replica.is_halted() {
        if let Err(error) = tend(&shared, first).await {
            tracing::error!("the Raft log cannot be used: {error}");
            *shared.seat.failure.lock() = Some(error.to_string());
            shared.replica.notify();
            sleep(Duration::from_millis(500)).await;
            continue;
        }
        first = false;
        drop(timeout(shared.world.now().until_next(Duration::from_secs(1)), shared.seat.wake.notified()).await);
    }
    shared.seat.close().await;
}

/// A sole voter needs nobody's consent to grant, so it first lets the others say if it is an old copy or a clone.
async fn greet_if_unchecked(shared: &Shared) {
    let others: Vec<_> = {
        let ledger = shared.replica.ledger();
        let is_sole_voter = shared.is_sole_voter();
        ledger.members().keys().copied().filter(|node| is_sole_voter && *node != shared.me).collect()
    };
    join_all(others.into_iter().map(|node| shared.call(node, Call::Hello, GREETING_TIMEOUT))).await;
}

async fn tend(shared: &Arc<Shared>, first: bool) -> io::Result<()> {
    let seat = &shared.seat;
    if seat.disowned.load(Ordering::SeqCst) {
        return take_new_id(shared).await;
    }
    let id = seat.id();
    if seat.failure.lock().is_some() {
        // Raft starts without writing, so only a write can show that there is room again.
        shared.disk.commit(vec![Write::meta(Seat::ID, &id)]).await?;
        *seat.failure.lock() = None;
        shared.replica.notify();
    }
    let is_seated = {
        let ledger = shared.replica.ledger();
        ledger.raft_membership().voters.contains(&id) || ledger.raft_membership().learners.contains(&id)
    };
    let is_wanted = is_seated || seat.called.lock().is_some_and(|called| called.elapsed() < LINGER);
    match seat.voter() {
        Some(voter) if let Some(failure) = voter.failure() => {
            *seat.failure.lock() = Some(failure.clone());
            seat.close().await;
            return Err(io::Error::other(failure));
        }
        // Entries that the ledger has yet to apply might seat this node again.
        Some(voter) if !is_wanted && shared.replica.applied() >= voter.log_length() => {
            seat.close().await;
            shared.replica.notify();
        }
        Some(_) => {}
        None if is_wanted || (first && raft::has_log(&*shared.disk)?) => {
            let voter = Voter::start(shared, id).await?;
            *seat.voter.write() = Some(Arc::new(voter));
            shared.replica.notify();
        }
        None => {}
    }
    Ok(())
}

async fn take_new_id(shared: &Shared) -> io::Result<()> {
    shared.seat.close().await;
    let id = fastrand::u64(1..);
    let mut writes = raft::erase_log();
    writes.push(Write::meta(Seat::ID, &id));
    shared.disk.commit(writes).await?;
    tracing::warn!("this folder is older than what the node has promised; it stops voting and rejoins under a new id");
    shared.seat.id.store(id, Ordering::SeqCst);
    shared.marks.lock().own.seat = id;
    shared.seat.disowned.store(false, Ordering::SeqCst);
    shared.replica.notify();
    Ok(())
}
