//! One running openraft instance: its configuration, its start and stop, and what can be asked of it.
//!
//! What it knows is read through `metrics`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::{Outcome, Request};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{ClientWriteResponse, TransferLeaderRequest};
use openraft::{ChangeMembers, Config, ReadPolicy, SnapshotPolicy, StepDownPolicy};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::warn;

use super::log_store::{LogReader, LogStore};
use super::messages::{RaftCall, RaftReply};
use super::metrics::MetricsReceiver;
use super::network::ClientFactory;
use super::state_machine::StateMachine;
use super::ticks::TickPauser;
use super::{NodeKey, Proposal, Raft, Types};
use crate::rpc::LeaderRequest;
use crate::shared::Shared;

/// A heartbeat must be answered within its own interval, so this also bounds the round trip between voters.
const HEARTBEAT_MS: u64 = 300;
/// The upper end is the leader lease. A silent leader is replaced after that plus a draw from this range.
pub(super) const ELECTION_MS: std::ops::Range<u64> = 400..700;
const MEMBERSHIP_CHANGE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct RaftInstance {
    pub id: RaftId,
    pub(super) raft: Raft,
    pub(super) metrics: MetricsReceiver,
    pub(super) log: LogReader,
    /// Held from choosing new voters until they are in the log, and from proposing a removal until it is applied.
    ///
    /// The ledger keeps a removed voter as a member until its vote has moved. A node that is removed just before it is
    /// made a voter would be cut off with its vote, and could take the majority along.
    pub members_lock: Arc<tokio::sync::Mutex<()>>,
    ticks: TickPauser,
    log_writer: Mutex<Option<JoinHandle<()>>>,
}

/// The result of a [`LeaderRequest`].
pub(crate) struct LeaderAnswer {
    pub outcome: Outcome,
    /// The result is part of any ledger that has applied this many entries.
    pub applied: u64,
}

fn config(entries_per_snapshot: u64) -> io::Result<Config> {
    let config = Config {
        heartbeat_interval: HEARTBEAT_MS,
        election_timeout_min: ELECTION_MS.start,
        election_timeout_max: ELECTION_MS.end,
        enable_pre_vote: Some(true),
        // The commit index is not stored, so a restarted leader must learn it through an election.
        enable_leader_restore: Some(false),
        // A follower that lost its log is caught by its watermark. The leader must not crash on it first.
        allow_log_reversion: Some(true),
        broadcast_submitted_on_append: Some(true),
        removed_leader_step_down: StepDownPolicy::After(20),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(entries_per_snapshot),
        replication_lag_threshold: entries_per_snapshot * 2,
        max_in_snapshot_log_to_keep: entries_per_snapshot / 4,
        api_channel_size: Some(4_096),
        log_stage_capacity: Some(1),
        backoff: "50ms 100ms 200ms ...300ms".into(),
        ..Config::default()
    };
    config.validate().map_err(io::Error::other)
}

impl RaftInstance {
    pub async fn start(shared: &Arc<Shared>, id: RaftId) -> io::Result<Self> {
        let config = Arc::new(config(shared.entries_per_snapshot)?);
        let (log_store, log_writer) = LogStore::load(shared.disk.clone(), shared.watermarks.clone())?;
        let log = log_store.reader();
        let state_machine = StateMachine::load(shared.replica.clone(), &*shared.disk)?;
        let clients = ClientFactory(Arc::downgrade(shared));
        let raft = Raft::new(id, config, clients, log_store, state_machine).await.map_err(io::Error::other)?;

        let is_founder = shared.replica.applied() == 0 && !raft.is_initialized().await.map_err(io::Error::other)?;
        if is_founder {
            raft.initialize(BTreeMap::from([(id, NodeKey(shared.me))])).await.map_err(io::Error::other)?;
        } else if raft.voter_ids().eq([id]) {
            // A sole voter has nobody to wait for.
            raft.trigger().elect(false).await.map_err(io::Error::other)?;
        }

        let metrics = raft.metrics();
        let ticks = TickPauser::start(raft.clone());
        Ok(Self {
            id,
            raft,
            metrics,
            log,
            members_lock: Arc::default(),
            ticks,
            log_writer: Mutex::new(Some(log_writer)),
        })
    }

    /// Returns once nothing more will be written.
    pub async fn stop(&self) {
        if let Err(error) = self.raft.shutdown().await {
            warn!(%error, "Raft did not stop cleanly");
        }

        let log_writer = self.log_writer.lock().take();
        if let Some(log_writer) = log_writer
            && let Err(error) = log_writer.await
        {
            warn!(%error, "the writer of the Raft log did not stop cleanly");
        }
    }

    pub async fn answer(&self, call: RaftCall) -> io::Result<RaftReply> {
        let reply = call.answer(&self.raft).await?;
        if matches!(reply, RaftReply::Appended) {
            self.ticks.note_append();
        }
        Ok(reply)
    }

    /// Fails unless this instance leads.
    pub async fn serve(&self, request: &LeaderRequest) -> io::Result<LeaderAnswer> {
        match request {
            LeaderRequest::Commit(request) => {
                let written = self.write(request.clone()).await?;
                // The ledger keeps the outcome, so the sender's retry gets it.
                let outcome = written.data.ok_or_else(|| io::Error::other("the entry came through the feed first"))?;
                Ok(LeaderAnswer { outcome, applied: written.log_id.index + 1 })
            }
            LeaderRequest::ReadIndex => {
                let read = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(io::Error::other)?;
                Ok(LeaderAnswer { outcome: Outcome::Done, applied: read.index() + 1 })
            }
        }
    }

    async fn write(&self, request: Arc<Request>) -> io::Result<ClientWriteResponse<Types>> {
        if !request.command.is_removal() {
            return self.raft.client_write(Proposal(request)).await.map_err(io::Error::other);
        }

        // On a task of its own, since the entry stays in the log if the caller gives up.
        let locked = self.members_lock.clone().lock_owned().await;
        let raft = self.raft.clone();
        let removing = tokio::spawn(async move {
            let _locked = locked;
            raft.client_write(Proposal(request)).await
        });
        removing.await?.map_err(io::Error::other)
    }

    pub async fn add_learners(&self, learners: BTreeMap<RaftId, NodeId>) -> io::Result<()> {
        let nodes = learners.into_iter().map(|(id, node)| (id, NodeKey(node))).collect();
        self.change_membership(ChangeMembers::AddNodes(nodes)).await
    }

    pub async fn remove_learners(&self, learners: BTreeSet<RaftId>) -> io::Result<()> {
        self.change_membership(ChangeMembers::RemoveNodes(learners)).await
    }

    pub async fn set_voters(&self, voters: BTreeSet<RaftId>) -> io::Result<()> {
        self.change_membership(ChangeMembers::ReplaceAllVoters(voters)).await
    }

    async fn change_membership(&self, change: ChangeMembers<RaftId, NodeKey>) -> io::Result<()> {
        let changing = self.raft.change_membership(change, false);
        timeout(MEMBERSHIP_CHANGE_TIMEOUT, changing).await?.map_err(io::Error::other)?;
        Ok(())
    }

    /// Starts an election as if the leader had asked for it, so that its lease does not stand in the way.
    pub async fn take_over(&self) -> io::Result<()> {
        let vote = self.metrics.borrow_watched().vote;
        let request = TransferLeaderRequest::new(vote, self.id, None);
        self.raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.map_err(io::Error::other)
    }

    pub async fn transfer_leadership(&self, to: RaftId) -> io::Result<()> {
        self.raft.trigger().transfer_leader(to).await.map_err(io::Error::other)
    }
}
