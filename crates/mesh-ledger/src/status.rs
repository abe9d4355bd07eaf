//! Whether this node's copy is current and who leads, and the task that turns changes of those into events.
//!
//! The answers are worked out from the clock at each call, so they never depend on that task being on time. The task
//! only wakes those who wait: once for each change, and never for a heartbeat that changes nothing.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::NodeId;
use mesh_core::time::Moment;
use tokio::time::sleep;

use crate::raft::MetricsChanges;
use crate::replicated::Shared;

/// A copy counts as current for this long after a leader confirmed it: two heartbeats of the feed, or an election.
const CURRENT_FOR: Duration = Duration::from_secs(4);
/// tokio's timers stand still during suspend, so no wait for a [`Moment`] may be longer than this.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// What callers of [`Replicated`](crate::Replicated) can see change without a write to the ledger.
#[derive(PartialEq)]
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
        let by_leader = self.confirmed.lock().map(|at| self.world.now().since(at));
        self.seat.confirmed_ago().into_iter().chain(by_leader).min()
    }

    pub fn known_leader(&self) -> Option<NodeId> {
        if self.seat.confirmed_ago().is_some_and(|ago| ago < CURRENT_FOR) {
            return Some(self.me);
        }
        let last_heard = *self.leader.borrow();
        last_heard.filter(|leader| *leader != self.me && self.is_current())
    }

    /// Notes that `leader` confirmed everything applied here, as of `at`.
    pub fn confirm(&self, leader: Option<NodeId>, at: Moment) {
        let was_current = self.is_current();
        {
            let mut confirmed = self.confirmed.lock();
            *confirmed = Some(at).max(*confirmed);
        }

        let is_new_leader =
            leader.is_some() && self.leader.send_if_modified(|known| std::mem::replace(known, leader) != leader);
        if is_new_leader || (!was_current && self.is_current()) {
            self.replica.notify();
        }
    }

    pub fn disk_failure(&self) -> Option<String> {
        self.seat.failure().filter(|_| !self.replica.is_halted())
    }

    fn visible(&self) -> Visible {
        Visible {
            is_current: self.is_current(),
            leader: self.known_leader(),
            rivals: self.disputes.rivals(self.world.now()),
            disk_failure: self.disk_failure(),
        }
    }
}

/// Wakes the ledger's watchers when Raft or the passing of time changes what they can see.
pub(crate) async fn publish_changes(shared: Arc<Shared>) {
    let mut changes = shared.replica.changes();
    let mut disputes = shared.disputes.changes();
    let mut metrics = MetricsChanges::default();
    let mut published = None;
    let mut leadership_lapses = None;
    loop {
        changes.mark_unchanged();
        disputes.mark_unchanged();
        metrics.follow(shared.seat.voter());

        // The deadlines are read first, so that one which passes meanwhile still causes another look.
        let now = shared.world.now();
        let leadership_left = time_left(shared.seat.confirmed_ago());
        let confirmation_left = time_left(shared.confirmed_ago());
        let rival_left = shared.disputes.next_forgotten(now).map(|at| at.since(now));
        let wait = [leadership_left, confirmation_left, rival_left].into_iter().flatten().min();

        // After a freeze, a caller may have seen a lapse that a heartbeat mended before this task ran.
        let may_have_lapsed = leadership_lapses.is_some_and(|at| now >= at);
        leadership_lapses = leadership_left.map(|left| now + left);
        let visible = Some(shared.visible());
        if visible != published || may_have_lapsed {
            published = visible;
            shared.replica.notify();
        }

        // The senders are in `shared`, so no receiver can fail.
        tokio::select! {
            biased;
            _ = changes.changed() => {}
            _ = disputes.changed() => {}
            () = metrics.changed() => {}
            () = sleep_for(wait.map(|wait| wait.min(LONGEST_SLEEP))) => {}
        }
    }
}

/// How much longer a confirmation of this age counts, if it still does.
fn time_left(confirmed_ago: Option<Duration>) -> Option<Duration> {
    CURRENT_FOR.checked_sub(confirmed_ago?).filter(|left| !left.is_zero())
}

/// Sleeps for `wait`, or for ever if there is none.
pub(crate) async fn sleep_for(wait: Option<Duration>) {
    match wait {
        Some(wait) => sleep(wait).await,
        None => std::future::pending().await,
    }
}
