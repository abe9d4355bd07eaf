//! One running Raft instance, in the project's own terms.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::Outcome;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{ChangeMembers, Config, Instant, RaftMetrics, ReadPolicy, ServerState, SnapshotPolicy, StepDownPolicy};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::log_store::{self, LogStore};
use super::machine::{self, Machine};
use super::network::{Network, RaftCall, RaftReply};
use super::{Key, Proposal, Types};
use crate::disk::{Disk, Table, Write};
use crate::messages::Errand;
use crate::replicated::Shared;

pub(super) type Raft = openraft::Raft<Types, Machine>;

/// A heartbeat must be answered within its own interval, so this also bounds the round trip between voters.
const HEARTBEAT_MS: u64 = 300;
/// The upper end is the leader lease. A silent leader is replaced after that plus a draw from this range.
const ELECTION_MS: std::ops::Range<u64> = 400..700;
/// How long after an append a follower's clock may rest. With a round of [`Voter::rest_or_tick`], well within the lease.
const RESTS_FOR: Duration = Duration::from_millis(450);

pub(crate) struct Voter {
    raft: Raft,
    metrics: WatchReceiverOf<Types, RaftMetrics<Types>>,
    pub id: RaftId,
    appended: Mutex<Option<tokio::time::Instant>>,
    is_resting: AtomicBool,
    writer: Mutex<Option<JoinHandle<()>>>,
}

/// What a leader knows about its own term.
pub(crate) struct Leading {
    /// The voters being moved to; the present ones when nothing is changing.
    pub voters: BTreeSet<RaftId>,
    pub learners: BTreeSet<RaftId>,
    /// A change of voters was begun and not finished.
    pub is_joint: bool,
    /// Those that answered lately and hold nearly the whole log, the furthest first.
    pub caught_up: Vec<RaftId>,
    /// How long ago a majority confirmed this leader.
    pub confirmed_ago: Duration,
}

/// Wakes at each turn of a Raft instance's loop, after which any of its metrics may differ.
#[derive(Default)]
pub(crate) struct MetricsChanges {
    source: Weak<Voter>,
    /// `None` while no instance runs.
    receiver: Option<WatchReceiverOf<Types, RaftMetrics<Types>>>,
}

impl MetricsChanges {
    /// Listens to `instance` from now on.
    pub fn follow(&mut self, instance: Option<Arc<Voter>>) {
        let source = instance.as_ref().map(Arc::downgrade).unwrap_or_default();
        if !source.ptr_eq(&self.source) {
            self.source = source;
            self.receiver = instance.map(|instance| instance.raft.metrics());
        }
    }

    pub async fn changed(&mut self) {
        let Some(receiver) = &mut self.receiver else { return std::future::pending().await };
        if receiver.changed().await.is_err() {
            self.receiver = None;
        }
    }
}

pub(crate) fn has_log(disk: &dyn Disk) -> io::Result<bool> {
    Ok(disk.get(Table::Meta, log_store::VOTE.as_bytes())?.is_some())
}

pub(crate) fn erase_log() -> Vec<Write> {
    let names = [log_store::VOTE, log_store::PURGED, machine::LABEL];
    let values = names.map(|name| Write::Delete(Table::Meta, name.into()));
    values.into_iter().chain([Write::DeleteRange(Table::Log, 0, u64::MAX)]).collect()
}

impl Voter {
    pub async fn start(shared: &Arc<Shared>, id: RaftId) -> io::Result<Self> {
        let config = Config {
            heartbeat_interval: HEARTBEAT_MS,
            election_timeout_min: ELECTION_MS.start,
            election_timeout_max: ELECTION_MS.end,
            enable_pre_vote: Some(true),
            // The commit index is not stored, so a restarted leader must learn it through an election.
            enable_leader_restore: Some(false),
            // A follower that lost its log is caught by its mark; the leader must not crash on it first.
            allow_log_reversion: Some(true),
            broadcast_submitted_on_append: Some(true),
            removed_leader_step_down: StepDownPolicy::After(20),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(shared.entries_per_snapshot),
            replication_lag_threshold: shared.entries_per_snapshot * 2,
            max_in_snapshot_log_to_keep: shared.entries_per_snapshot / 4,
            api_channel_size: Some(4_096),
            log_stage_capacity: Some(1),
            backoff: "50ms 100ms 200ms ...300ms".into(),
            ..Config::default()
        };
        let config = Arc::new(config.validate().map_err(io::Error::other)?);
        let (log, writer) = LogStore::load(shared.disk.clone(), shared.marks.clone())?;
        let machine = Machine::load(shared.replica.clone(), &*shared.disk)?;
        let raft =
            Raft::new(id, config, Network(Arc::downgrade(shared)), log, machine).await.map_err(io::Error::other)?;
        let founds = shared.replica.applied() == 0 && !raft.is_initialized().await.map_err(io::Error::other)?;
        if founds {
            raft.initialize(BTreeMap::from([(id, Key(shared.me))])).await.map_err(io::Error::other)?;
        } else if raft.voter_ids().eq([id]) {
            raft.trigger().elect(false).await.map_err(io::Error::other)?;
        }
        Ok(Self {
            metrics: raft.metrics(),
            raft,
            id,
            appended: Mutex::default(),
            is_resting: false.into(),
            writer: Mutex::new(Some(writer)),
        })
    }

    /// Returns once nothing more will be written.
    pub async fn stop(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("raft did not stop cleanly: {error}");
        }
        let writer = self.writer.lock().take();
        if let Some(writer) = writer {
            drop(writer.await);
        }
    }

    pub async fn answer(&self, call: RaftCall) -> io::Result<RaftReply> {
        let reply = call.answer(&self.raft).await?;
        if matches!(reply, RaftReply::Appended) {
            *self.appended.lock() = Some(tokio::time::Instant::now());
        }
        Ok(reply)
    }

    /// Stops Raft's clock while no election could be due, since its ticks are most of an idle follower's work.
    pub fn rest_or_tick(&self) {
        let is_led = self.appended.lock().is_some_and(|at| at.elapsed() < RESTS_FOR);
        let rests = is_led && self.metrics.borrow_watched().state == ServerState::Follower;
        if self.is_resting.swap(rests, Ordering::SeqCst) != rests {
            self.raft.runtime_config().tick(!rests);
        }
    }

    /// Runs `errand` if this voter leads, and gives how many entries its result rests on.
    pub async fn lead(&self, errand: &Errand) -> Option<(Outcome, u64)> {
        match errand {
            Errand::Commit(request) => {
                let written = self.raft.client_write(Proposal(request.clone())).await.ok()?;
                Some((written.data?, written.log_id.index + 1))
            }
            Errand::Read => {
                Some((Outcome::Done, self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.ok()?.index() + 1))
            }
        }
    }

    /// Why Raft has stopped by itself, as it does when a write fails.
    pub fn failure(&self) -> Option<String> {
        self.metrics.borrow_watched().running_state.as_ref().err().map(ToString::to_string)
    }

    pub fn log_length(&self) -> u64 {
        self.metrics.borrow_watched().last_log_index.map_or(0, |index| index + 1)
    }

    pub fn seats(&self, node: &NodeId) -> bool {
        self.raft.server_metrics().borrow_watched().membership_config.nodes().any(|(_, key)| key.0 == *node)
    }

    pub fn claims_to_lead(&self) -> bool {
        self.metrics.borrow_watched().state == ServerState::Leader
    }

    /// `Some` once this voter leads and has applied an entry of its own term.
    pub fn confirmed_ago(&self) -> Option<Duration> {
        self.confirmed_ago_in(&self.metrics.borrow_watched())
    }

    fn confirmed_ago_in(&self, metrics: &RaftMetrics<Types>) -> Option<Duration> {
        let in_office = metrics.running_state.is_ok() && metrics.state == ServerState::Leader;
        metrics.last_applied.filter(|applied| in_office && applied.leader_id == metrics.vote.leader_id)?;
        let is_alone = matches!(&metrics.membership_config.membership().get_joint_config()[..], [only] if only.iter().eq([&self.id]));
        if is_alone { Some(Duration::ZERO) } else { metrics.last_quorum_acked.as_ref().map(|at| at.elapsed()) }
    }

    /// `Some` under the same condition.
    pub fn leading(&self) -> Option<Leading> {
        let metrics = self.metrics.borrow_watched();
        let (confirmed_ago, applied) = (self.confirmed_ago_in(&metrics)?, metrics.last_applied?);
        let membership = metrics.membership_config.membership();
        let lease = Duration::from_millis(ELECTION_MS.end);
        let answered = |id: &RaftId| Some(metrics.heartbeat.as_ref()?.get(id)?.as_ref()?.elapsed() < lease);
        let matched =
            metrics.replication.iter().flatten().filter_map(|(id, matched)| Some((matched.as_ref()?.index, *id)));
        let near: BTreeSet<_> =
            matched.filter(|(index, id)| index + 256 >= applied.index && answered(id) == Some(true)).collect();
        Some(Leading {
            voters: membership.get_joint_config().last()?.clone(),
            learners: membership.learner_ids().collect(),
            is_joint: membership.get_joint_config().len() > 1,
            caught_up: near.into_iter().rev().map(|(_, id)| id).filter(|id| *id != self.id).collect(),
            confirmed_ago,
        })
    }

    pub async fn add_learners(&self, learners: BTreeMap<RaftId, NodeId>) -> io::Result<()> {
        self.change(ChangeMembers::AddNodes(learners.into_iter().map(|(id, node)| (id, Key(node))).collect())).await
    }

    pub async fn drop_learners(&self, learners: BTreeSet<RaftId>) -> io::Result<()> {
        self.change(ChangeMembers::RemoveNodes(learners)).await
    }

    pub async fn set_voters(&self, voters: BTreeSet<RaftId>) -> io::Result<()> {
        self.change(ChangeMembers::ReplaceAllVoters(voters)).await
    }

    async fn change(&self, change: ChangeMembers<RaftId, Key>) -> io::Result<()> {
        let changing = self.raft.change_membership(change, false);
        tokio::time::timeout(Duration::from_secs(3), changing).await?.map(drop).map_err(io::Error::other)
    }

    /// Starts an election as if the leader had handed over, so that its lease does not stand in the way.
    pub async fn take_over(&self) -> io::Result<()> {
        let vote = self.metrics.borrow_watched().vote;
        let request = TransferLeaderRequest::new(vote, self.id, None);
        self.raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.map_err(io::Error::other)
    }

    pub async fn hand_over(&self, to: RaftId) -> io::Result<()> {
        self.raft.trigger().transfer_leader(to).await.map_err(io::Error::other)
    }
}
