//! Runs a Raft instance while this node is a voter or a learner, and not otherwise.
//!
//! It owns the node's Raft id. An id whose log is known to be rolled back never answers again: the node erases the log
//! and takes a new id. Only [`supervise`] starts an instance, so there is never more than one.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::RaftId;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{error, info, warn};

use crate::disk::{Disk, Write};
use crate::raft::{self, RaftInstance};
use crate::rpc::Call;
use crate::shared::Shared;

/// A node outside Raft's membership keeps its instance this long after a call, in case it is being added.
const KEPT_AFTER_CALL: Duration = Duration::from_secs(10);
/// A leader that has removed itself needs a moment to tell the others of that commit.
const KEPT_AFTER_REMOVAL: Duration = Duration::from_secs(1);
const GREETING_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_AFTER_FAILURE: Duration = Duration::from_millis(500);

pub(crate) struct RaftRunner {
    id: AtomicU64,
    instance: RwLock<Option<Arc<RaftInstance>>>,
    /// The task that stops the last instance, until someone has seen it end.
    stopping: tokio::sync::Mutex<Option<JoinHandle<()>>>,
    /// When another node last called this Raft id.
    last_call: Mutex<Option<Instant>>,
    /// A peer has proved that this folder lacks writes made under the present id.
    is_rolled_back: AtomicBool,
    is_shutting_down: AtomicBool,
    /// Why the last instance stopped, or the next could not start.
    failure: Mutex<Option<String>>,
    wake_supervisor: Notify,
    /// Has a leader look at its voters now, rather than in its next round.
    pub review_voters: Notify,
}

impl RaftRunner {
    pub const ID: &str = "raft_id";

    pub fn load(disk: &dyn Disk) -> io::Result<Self> {
        let id: RaftId = disk.meta(Self::ID)?.ok_or_else(|| io::Error::other("the store holds no Raft id"))?;
        Ok(Self {
            id: id.into(),
            instance: RwLock::default(),
            stopping: tokio::sync::Mutex::default(),
            last_call: Mutex::default(),
            is_rolled_back: AtomicBool::new(false),
            is_shutting_down: AtomicBool::new(false),
            failure: Mutex::default(),
            wake_supervisor: Notify::new(),
            review_voters: Notify::new(),
        })
    }

    pub fn id(&self) -> RaftId {
        self.id.load(Ordering::SeqCst)
    }

    pub fn instance(&self) -> Option<Arc<RaftInstance>> {
        self.instance.read().clone().filter(|_| !self.is_rolled_back.load(Ordering::SeqCst))
    }

    /// The instance for an incoming call to `id`. If none runs, one is started for the caller's next try.
    pub fn instance_for_call(&self, id: RaftId) -> Option<Arc<RaftInstance>> {
        if id != self.id() {
            return None;
        }
        *self.last_call.lock() = Some(Instant::now());

        let instance = self.instance().filter(|instance| instance.id == id);
        if instance.is_none() {
            self.wake_supervisor.notify_one();
        }
        instance
    }

    /// How long ago the running instance was last called.
    pub fn called_ago(&self) -> Option<Duration> {
        self.instance()?;
        self.last_call.lock().map(|at| at.elapsed())
    }

    /// See [`RaftInstance::quorum_acked_ago`].
    pub fn quorum_acked_ago(&self) -> Option<Duration> {
        self.instance()?.quorum_acked_ago()
    }

    /// Whether this node leads and has applied an entry of its own term.
    pub fn is_established_leader(&self) -> bool {
        self.quorum_acked_ago().is_some()
    }

    pub fn failure(&self) -> Option<String> {
        self.instance().and_then(|instance| instance.failure()).or_else(|| self.failure.lock().clone())
    }

    pub fn begin_shutdown(&self) {
        self.is_shutting_down.store(true, Ordering::SeqCst);
    }

    pub fn is_shutting_down(&self) -> bool {
        self.is_shutting_down.load(Ordering::SeqCst)
    }

    /// From this moment the present id answers nothing.
    pub fn retire_id(&self) {
        self.is_rolled_back.store(true, Ordering::SeqCst);
        self.wake_supervisor.notify_one();
    }
}

/// Starts and stops the instance until the ledger halts. Raft does not start before `cleared` is done.
pub(crate) async fn supervise(shared: Arc<Shared>, cleared: impl Future<Output = ()>) {
    tokio::join!(greet_if_sole_voter(&shared), cleared);

    let mut supervisor = Supervisor { shared: &shared, is_first: true, is_member: false, kept_until: Instant::now() };
    let mut logged_failure = None;
    while !shared.replica.is_halted() {
        match supervisor.reconcile().await {
            Ok(()) => {
                logged_failure = None;
                supervisor.wait_for_change().await;
            }
            Err(error) => {
                let failure = Some(error.to_string());
                if failure != logged_failure {
                    error!(%error, "the Raft log cannot be used");
                    logged_failure = failure.clone();
                }
                set_failure(&shared, failure);
                sleep(RETRY_AFTER_FAILURE).await;
            }
        }
    }
    stop_raft(&shared).await;
}

/// Returns once the instance, if there is one, will write nothing more.
///
/// The stop runs on a task of its own, since the caller may be aborted. openraft panics in every later call once a wait
/// for its end has been dropped, and the next caller must still wait for the last write.
pub(crate) async fn stop_raft(shared: &Shared) {
    let mut stopping = shared.raft.stopping.lock().await;
    let instance = shared.raft.instance.write().take();
    if let Some(instance) = instance {
        shared.replica.notify();
        *stopping = Some(tokio::spawn(async move {
            instance.stop().await;
            info!(raft_id = instance.id, "Raft stopped");
        }));
    }

    if let Some(task) = stopping.as_mut()
        && let Err(error) = task.await
    {
        warn!(%error, "Raft did not stop cleanly");
    }
    *stopping = None;
}

/// A sole voter needs nobody's consent to grant, so it first lets the others prove it an old copy or a clone.
async fn greet_if_sole_voter(shared: &Shared) {
    if shared.is_sole_voter() {
        // The proof is in a reply's envelope, which `call` acts on. A member that does not answer has none to give.
        let greet = |node| shared.call(node, Call::Hello, GREETING_TIMEOUT);
        join_all(shared.other_members().into_iter().map(greet)).await;
    }
}

struct Supervisor<'a> {
    shared: &'a Arc<Shared>,
    /// No pass has succeeded yet.
    is_first: bool,
    /// Whether the ledger had this node as a voter or a learner at the last pass.
    is_member: bool,
    /// An instance runs until then, even if nothing else needs it.
    kept_until: Instant,
}

impl Supervisor<'_> {
    /// Makes the instance run or not, as the ledger and the recent calls require.
    async fn reconcile(&mut self) -> io::Result<()> {
        let shared = self.shared;
        if shared.raft.is_rolled_back.load(Ordering::SeqCst) {
            take_new_id(shared).await?;
        }
        let id = shared.raft.id();
        if shared.raft.failure.lock().is_some() {
            // Raft starts without writing, so only a write can show that there is room again.
            shared.disk.commit(vec![Write::meta(RaftRunner::ID, &id)]).await?;
            set_failure(shared, None);
        }

        let was_member = std::mem::replace(&mut self.is_member, is_in_membership(shared));
        if was_member || self.is_first {
            self.kept_until = Instant::now() + KEPT_AFTER_REMOVAL;
        }
        let kept_for_caller = shared.raft.last_call.lock().map(|at| at + KEPT_AFTER_CALL);
        self.kept_until = self.kept_until.max(kept_for_caller.unwrap_or(self.kept_until));
        let is_needed = self.is_member || kept_for_caller.is_some_and(|until| Instant::now() < until);

        match shared.raft.instance() {
            Some(instance) if let Some(failure) = instance.failure() => {
                set_failure(shared, Some(failure.clone()));
                stop_raft(shared).await;
                return Err(io::Error::other(failure));
            }
            Some(instance) if self.is_spare() && has_applied_log(shared, &instance) => stop_raft(shared).await,
            // After a restart, the log may hold entries that make this node a member.
            None if is_needed || (self.is_first && raft::has_log(&*shared.disk)?) => start_raft(shared, id).await?,
            Some(_) | None => {}
        }
        self.is_first = false;
        Ok(())
    }

    fn is_spare(&self) -> bool {
        !self.is_member && Instant::now() >= self.kept_until
    }

    /// Returns when another pass may have something to do.
    async fn wait_for_change(&self) {
        let shared = self.shared;
        let instance = shared.raft.instance();
        let has_failed = async {
            match &instance {
                Some(instance) => instance.until_failed().await,
                None => pending().await,
            }
        };
        let may_stop = async {
            let Some(instance) = instance.as_ref().filter(|_| !self.is_member) else { return pending().await };
            sleep_until(self.kept_until).await;
            shared.until(|| has_applied_log(shared, instance)).await;
        };

        tokio::select! {
            biased;
            () = shared.raft.wake_supervisor.notified() => {}
            () = shared.until(|| shared.replica.is_halted() || is_in_membership(shared) != self.is_member) => {}
            () = has_failed => {}
            () = may_stop => {}
        }
    }
}

fn is_in_membership(shared: &Shared) -> bool {
    let id = shared.raft.id();
    shared.replica.peek(|ledger| {
        let membership = ledger.raft_membership();
        membership.voters.contains(&id) || membership.learners.contains(&id)
    })
}

/// Until then, an entry that is yet to be applied might make this node a member again.
fn has_applied_log(shared: &Shared, instance: &RaftInstance) -> bool {
    shared.replica.applied() >= instance.log_length()
}

fn set_failure(shared: &Shared, failure: Option<String>) {
    let earlier = std::mem::replace(&mut *shared.raft.failure.lock(), failure.clone());
    if earlier != failure {
        shared.replica.notify();
    }
}

async fn start_raft(shared: &Arc<Shared>, id: RaftId) -> io::Result<()> {
    let instance = RaftInstance::start(shared, id).await?;
    *shared.raft.instance.write() = Some(Arc::new(instance));
    shared.replica.notify();
    info!(raft_id = id, "Raft started");
    Ok(())
}

async fn take_new_id(shared: &Shared) -> io::Result<()> {
    stop_raft(shared).await;

    let id = fastrand::u64(1..);
    let mut writes = raft::erase_log();
    writes.push(Write::meta(RaftRunner::ID, &id));
    shared.disk.commit(writes).await?;
    warn!("this folder is older than what the node has promised; it stops voting and rejoins under a new id");

    shared.raft.id.store(id, Ordering::SeqCst);
    shared.watermarks.lock().own.raft_id = id;
    shared.raft.is_rolled_back.store(false, Ordering::SeqCst);
    shared.replica.notify();
    Ok(())
}
