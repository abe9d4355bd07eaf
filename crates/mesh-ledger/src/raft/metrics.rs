//! What a Raft instance knows about itself, read from openraft's metrics.
//!
//! A borrowed metrics value blocks Raft's loop, so none outlives the function that takes it.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mesh_core::ids::{NodeId, RaftId};
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{Instant, RaftMetrics, ServerState};

use super::Types;
use super::instance::{ELECTION_MS, RaftInstance};
use super::log_store::LogReader;

/// A follower that lacks no more entries and bytes than this counts as caught up.
const CAUGHT_UP_WITHIN: u64 = 256;
const CAUGHT_UP_WITHIN_BYTES: usize = 256 << 10;

type Metrics = RaftMetrics<Types>;
pub(super) type MetricsReceiver = WatchReceiverOf<Types, Metrics>;

/// What a leader knows about its own term.
pub(crate) struct LeaderState {
    /// The voters being moved to, which are the present ones when nothing is changing.
    pub voters: BTreeSet<RaftId>,
    pub learners: BTreeSet<RaftId>,
    /// A change of voters was begun and not finished.
    pub is_joint: bool,
    /// The other nodes that answered lately and hold nearly the whole log, the longest log first.
    pub caught_up: Vec<RaftId>,
}

impl RaftInstance {
    /// Why Raft has stopped by itself, as it does when a write fails.
    pub fn failure(&self) -> Option<String> {
        self.metrics.borrow_watched().running_state.as_ref().err().map(ToString::to_string)
    }

    pub async fn until_failed(&self) {
        let mut metrics = self.raft.metrics();
        while self.failure().is_none() {
            // Raft records a failure before it drops the sender. Without one by then, none will come.
            if metrics.changed().await.is_err() && self.failure().is_none() {
                return pending().await;
            }
        }
    }

    pub fn log_length(&self) -> u64 {
        self.metrics.borrow_watched().last_log_index.map_or(0, |index| index + 1)
    }

    /// Whether `node` is a voter or a learner in the latest configuration, committed or not.
    pub fn has_member(&self, node: &NodeId) -> bool {
        self.raft.server_metrics().borrow_watched().membership_config.nodes().any(|(_, key)| key.0 == *node)
    }

    /// The voters of both sides, while the latest configuration in the log is a joint one.
    pub fn joint_voters(&self) -> BTreeSet<NodeId> {
        let metrics = self.metrics.borrow_watched();
        let membership = metrics.membership_config.membership();
        if membership.get_joint_config().len() < 2 {
            return BTreeSet::new();
        }
        membership.voter_ids().filter_map(|id| Some(membership.get_node(&id)?.0)).collect()
    }

    /// Another node may have been elected since.
    pub fn believes_it_leads(&self) -> bool {
        self.metrics.borrow_watched().state == ServerState::Leader
    }

    /// How long ago a majority answered this leader. `None` until it leads and has applied an entry of its own term.
    pub fn quorum_acked_ago(&self) -> Option<Duration> {
        quorum_acked_ago(&self.metrics.borrow_watched())
    }

    /// `None` whenever [`Self::quorum_acked_ago`] is.
    pub fn leader_state(&self) -> Option<LeaderState> {
        let metrics = self.metrics.borrow_watched();
        quorum_acked_ago(&metrics)?;
        let membership = metrics.membership_config.membership();
        let configs = membership.get_joint_config();

        Some(LeaderState {
            voters: configs.last()?.clone(),
            learners: membership.learner_ids().collect(),
            is_joint: configs.len() > 1,
            caught_up: caught_up(&metrics, &self.log, metrics.last_applied?.index),
        })
    }
}

fn quorum_acked_ago(metrics: &Metrics) -> Option<Duration> {
    let is_leader = metrics.running_state.is_ok() && metrics.state == ServerState::Leader;
    let has_applied_own_entry = metrics.last_applied.is_some_and(|applied| applied.leader_id == metrics.vote.leader_id);
    if !is_leader || !has_applied_own_entry {
        return None;
    }

    if metrics.membership_config.voter_ids().eq([metrics.id]) {
        return Some(Duration::ZERO);
    }
    metrics.last_quorum_acked.as_ref().map(|at| at.elapsed())
}

fn caught_up(metrics: &Metrics, log: &LogReader, last_applied: u64) -> Vec<RaftId> {
    let lease = Duration::from_millis(ELECTION_MS.end);
    let answered_ago = |id: &RaftId| Some(metrics.heartbeat.as_ref()?.get(id)?.as_ref()?.elapsed());

    let mut by_log_length = BTreeSet::new();
    for (id, matched) in metrics.replication.iter().flatten() {
        let Some(matched) = matched else { continue };
        let is_near = matched.index + CAUGHT_UP_WITHIN >= last_applied
            && log.bytes_after(matched.index) <= CAUGHT_UP_WITHIN_BYTES;
        if *id != metrics.id && is_near && answered_ago(id).is_some_and(|ago| ago < lease) {
            by_log_length.insert((matched.index, *id));
        }
    }
    by_log_length.into_iter().rev().map(|(_, id)| id).collect()
}

/// Wakes at each turn of a Raft instance's loop, after which any of its metrics may differ.
#[derive(Default)]
pub(crate) struct MetricsChanges {
    source: Weak<RaftInstance>,
    /// `None` while no instance runs.
    receiver: Option<MetricsReceiver>,
}

impl MetricsChanges {
    /// Listens to `instance` from now on.
    pub fn follow(&mut self, instance: Option<Arc<RaftInstance>>) {
        let source = instance.as_ref().map(Arc::downgrade).unwrap_or_default();
        if !source.ptr_eq(&self.source) {
            self.source = source;
            self.receiver = instance.map(|instance| instance.raft.metrics());
        }
    }

    pub async fn changed(&mut self) {
        let Some(receiver) = &mut self.receiver else { return pending().await };
        if receiver.changed().await.is_err() {
            self.receiver = None;
        }
    }
}
