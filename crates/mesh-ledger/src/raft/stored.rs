//! The project's own forms of Raft's values, for the disk and the wire, so that no library's encoding reaches either.
//!
//! Tuple structs are encoded by position, and everything else by name. Neither may change.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::{Change, RaftMembership, Request, Step};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{EntryPayload, LogId, Membership, StoredMembership};
use serde::{Deserialize, Serialize};

use super::{NodeKey, Proposal, Types};
use crate::disk::{Disk, Table};

/// Term, leader and index.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StoredLogId(u64, RaftId, u64);

impl StoredLogId {
    pub(super) fn index(self) -> u64 {
        self.2
    }
}

impl From<LogIdOf<Types>> for StoredLogId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self(id.leader_id.term, id.leader_id.node_id, id.index)
    }
}

impl From<StoredLogId> for LogIdOf<Types> {
    fn from(StoredLogId(term, node_id, index): StoredLogId) -> Self {
        LogId::new(LeaderId { term, node_id }, index)
    }
}

/// Term, candidate, and whether a majority agreed.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StoredVote(u64, RaftId, bool);

impl From<VoteOf<Types>> for StoredVote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self(vote.leader_id.term, vote.leader_id.node_id, vote.committed)
    }
}

impl From<StoredVote> for VoteOf<Types> {
    fn from(StoredVote(term, node_id, committed): StoredVote) -> Self {
        Self { leader_id: LeaderId { term, node_id }, committed }
    }
}

/// A membership configuration.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredConfig {
    /// Two sets during a joint consensus.
    voters: Vec<BTreeSet<RaftId>>,
    /// The voters and the learners.
    nodes: BTreeMap<RaftId, NodeId>,
}

impl From<&Membership<RaftId, NodeKey>> for StoredConfig {
    fn from(membership: &Membership<RaftId, NodeKey>) -> Self {
        let nodes = membership.nodes().map(|(id, key)| (*id, key.0)).collect();
        Self { voters: membership.get_joint_config().clone(), nodes }
    }
}

impl StoredConfig {
    fn into_raft(self) -> io::Result<Membership<RaftId, NodeKey>> {
        if self.voters.is_empty() {
            return Ok(Membership::default());
        }
        let nodes: BTreeMap<_, _> = self.nodes.into_iter().map(|(id, node)| (id, NodeKey(node))).collect();
        Membership::new(self.voters, nodes).map_err(io::Error::other)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredEntry(StoredLogId, Payload);

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Payload {
    Blank,
    Request(Arc<Request>),
    #[serde(rename = "Seats")]
    Membership(StoredConfig),
}

impl From<&EntryOf<Types>> for StoredEntry {
    fn from(entry: &EntryOf<Types>) -> Self {
        let payload = match &entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(Proposal(request)) => Payload::Request(request.clone()),
            EntryPayload::Membership(membership) => Payload::Membership(membership.into()),
        };
        Self(entry.log_id.into(), payload)
    }
}

impl StoredEntry {
    pub(super) fn into_raft(self) -> io::Result<EntryOf<Types>> {
        let Self(log_id, payload) = self;
        let payload = match payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Request(request) => EntryPayload::Normal(Proposal(request)),
            Payload::Membership(config) => EntryPayload::Membership(config.into_raft()?),
        };
        Ok(openraft::Entry { log_id: log_id.into(), payload })
    }
}

/// An entry as the ledger applies it.
pub(super) fn step_of(entry: EntryOf<Types>) -> Step {
    let change = match entry.payload {
        EntryPayload::Blank => Change::Nothing,
        EntryPayload::Normal(Proposal(request)) => Change::Request(request),
        EntryPayload::Membership(membership) => Change::Seating(RaftMembership {
            voters: membership.voter_ids().collect(),
            learners: membership.learner_ids().collect(),
        }),
    };
    Step { index: entry.log_id.index, change }
}

/// The entries of the stored log from `first` on, committed or not.
pub(crate) fn logged_steps(disk: &dyn Disk, first: u64) -> io::Result<Vec<Step>> {
    let entries = disk.numbered::<StoredEntry>(Table::Log, |index, _| index >= first)?;
    entries.into_iter().map(|(_, entry)| entry.into_raft().map(step_of)).collect()
}

/// Where the log may be cut. The ledger that is stored or sent with it reaches at least this far.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredSnapshotMeta {
    #[serde(rename = "last")]
    last_log_id: Option<StoredLogId>,
    #[serde(rename = "seats")]
    membership: StoredConfig,
    #[serde(rename = "seats_at")]
    membership_log_id: Option<StoredLogId>,
}

impl From<&SnapshotMetaOf<Types>> for StoredSnapshotMeta {
    fn from(meta: &SnapshotMetaOf<Types>) -> Self {
        Self {
            last_log_id: meta.last_log_id.map(Into::into),
            membership: meta.last_membership.membership().into(),
            membership_log_id: meta.last_membership.log_id().map(Into::into),
        }
    }
}

impl StoredSnapshotMeta {
    pub(super) fn into_raft(self) -> io::Result<SnapshotMetaOf<Types>> {
        let membership = self.membership.into_raft()?;
        Ok(openraft::SnapshotMeta {
            last_log_id: self.last_log_id.map(Into::into),
            last_membership: StoredMembership::new(self.membership_log_id.map(Into::into), membership),
        })
    }
}
