//! Whether this node's copy is current and who leads, and the task that turns changes of those into events.
//!
//! The answers are worked out from the clock at each call, so they never depend on that task being on time. The task
//! only wakes those who wait: for each change, and never for a heartbeat that changes nothing.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::NodeId;
use mesh_core::time::Moment;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::info;

use crate::raft::MetricsChanges;
use crate::shared::Shared;

/// A copy counts as current for this long after a leader confirmed it: two heartbeats of the feed, or an election.
const CURRENT_FOR: Duration = Duration::from_secs(4);
/// Once Raft has been silent for this long, the feed takes over.
const FED_BY_RAFT_FOR: Duration = Duration::from_secs(1);
/// tokio's timers stand still during suspend, so no wait for a [`Moment`] may be longer than this.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Status {
    /// Who led when last heard, however long ago.
    last_leader: watch::Sender<Option<NodeId>>,
    /// When a leader last confirmed this copy.
    confirmed: Mutex<Option<Moment>>,
    /// Whether Raft keeps the copy current. It lags a little, so it only says when the feed may rest.
    is_fed_by_raft: watch::Sender<bool>,
    /// When Raft last accepted a leader's append, even with the log far behind.
    last_append: Mutex<Option<Moment>>,
}

impl Status {
    pub fn last_leader(&self) -> watch::Receiver<Option<NodeId>> {
        self.last_leader.subscribe()
    }

    pub fn note_append(&self, now: Moment) {
        *self.last_append.lock() = Some(now);
    }

    /// Whether a leader is bringing this node's log up to date.
    pub fn is_replicated_to(&self, now: Moment) -> bool {
        self.last_append.lock().is_some_and(|at| now.since(at) < FED_BY_RAFT_FOR)
    }

    pub async fn until_not_fed_by_raft(&self) {
        // The sender is in `self`, so this cannot fail.
        let _ = self.is_fed_by_raft.subscribe().wait_for(|is_fed| !is_fed).await;
    }
}

/// What callers of [`Replicated`](crate::Replicated) can see change through Raft or time alone.
#[derive(Default, PartialEq)]
struct Visible {
    is_current: bool,
    leader: Option<NodeId>,
    rivals: Vec<NodeId>,
    disk_failure: Option<String>,
}

impl Shared {
    pub fn is_current(&self) -> bool {
        self.confirmed_ago().is_some_and(|ago| ago < CURRENT_FOR) && !self.replica.is_halted()
    }

    /// How long ago a leader last confirmed this copy, or a majority confirmed this node as the leader.
    pub fn confirmed_ago(&self) -> Option<Duration> {
        let by_leader = self.status.confirmed.lock().map(|at| self.now().since(at));
        self.raft.quorum_acked_ago().into_iter().chain(by_leader).min()
    }

    pub fn known_leader(&self) -> Option<NodeId> {
        if self.raft.quorum_acked_ago().is_some_and(|ago| ago < CURRENT_FOR) {
            return Some(self.me);
        }
        let last_leader = *self.status.last_leader.borrow();
        last_leader.filter(|leader| *leader != self.me && self.is_current())
    }

    /// Notes that `leader` confirmed everything applied here, as of `at`.
    pub fn confirm(&self, leader: Option<NodeId>, at: Moment) {
        let was_current = self.is_current();
        {
            let mut confirmed = self.status.confirmed.lock();
            *confirmed = Some(at).max(*confirmed);
        }

        let is_new_leader = leader.is_some() && set(&self.status.last_leader, leader);
        if is_new_leader || (!was_current && self.is_current()) {
            self.replica.notify();
        }
    }

    pub fn disk_failure(&self) -> Option<String> {
        self.raft.failure().filter(|_| !self.replica.is_halted())
    }

    fn visible(&self) -> Visible {
        Visible {
            is_current: self.is_current(),
            leader: self.known_leader(),
            rivals: self.forks.rivals(self.now()),
            disk_failure: self.disk_failure(),
        }
    }
}

/// How much longer each thing that ages out still holds. `None` for one that does not hold now.
struct TimeLeft {
    as_leader: Option<Duration>,
    current: Option<Duration>,
    fed_by_raft: Option<Duration>,
    next_rival: Option<Duration>,
}

impl TimeLeft {
    fn read(shared: &Shared, now: Moment) -> Self {
        let left = |limit: Duration, age: Option<Duration>| limit.checked_sub(age?).filter(|left| !left.is_zero());
        let acked_ago = shared.raft.quorum_acked_ago();
        let confirmed_ago = shared.confirmed_ago();

        // A follower also needs Raft's calls, since the feed confirms a copy too.
        let called_ago = if acked_ago.is_some() { Some(Duration::ZERO) } else { shared.raft.called_ago() };
        let raft_silent_for = confirmed_ago.zip(called_ago).map(|(confirmed, called)| confirmed.max(called));

        Self {
            as_leader: left(CURRENT_FOR, acked_ago),
            current: left(CURRENT_FOR, confirmed_ago),
            fed_by_raft: left(FED_BY_RAFT_FOR, raft_silent_for),
            next_rival: shared.forks.next_forgotten(now).map(|at| at.since(now)),
        }
    }

    fn shortest(&self) -> Option<Duration> {
        [self.as_leader, self.current, self.fed_by_raft, self.next_rival].into_iter().flatten().min()
    }
}

/// Wakes the ledger's watchers when Raft or the passing of time changes what they can see.
pub(crate) async fn publish_changes(shared: Arc<Shared>) {
    let mut changes = shared.replica.changes();
    let mut forks = shared.forks.changes();
    let mut metrics = MetricsChanges::default();
    let mut published = Visible::default();
    let mut leadership_lapses = None;
    loop {
        changes.mark_seen();
        forks.mark_unchanged();
        metrics.follow(shared.raft.instance());

        // The deadlines are read first, so that one which passes meanwhile still causes another look.
        let now = shared.now();
        let time_left = TimeLeft::read(&shared, now);
        set(&shared.status.is_fed_by_raft, time_left.fed_by_raft.is_some());

        // After a freeze, a caller may have seen a lapse that a heartbeat mended before this task ran.
        let may_have_lapsed = leadership_lapses.is_some_and(|at| now >= at);
        leadership_lapses = time_left.as_leader.map(|left| now + left);

        let visible = shared.visible();
        if visible.leader != published.leader {
            log_leader(&shared, visible.leader);
        }
        if visible != published || may_have_lapsed {
            published = visible;
            shared.replica.notify();
        }

        tokio::select! {
            biased;
            () = metrics.changed() => {}
            // The sender is in `shared`, so this cannot fail.
            _ = forks.changed() => {}
            () = changes.next_within(time_left.shortest().map(|left| left.min(LONGEST_SLEEP))) => {}
        }
    }
}

fn log_leader(shared: &Shared, leader: Option<NodeId>) {
    match leader {
        Some(peer) => info!(%peer, name = shared.replica.ledger().node_name(&peer), "a leader is within reach"),
        None => info!("no leader is within reach"),
    }
}

/// Wakes the receivers only if `value` is new, and returns whether it is.
fn set<T: Copy + PartialEq>(watched: &watch::Sender<T>, value: T) -> bool {
    watched.send_if_modified(|known| std::mem::replace(known, value) != value)
}
