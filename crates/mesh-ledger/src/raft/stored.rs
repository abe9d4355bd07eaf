//! The project's own forms of Raft's values, for the disk and the wire.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::{Change, RaftMembership, Request, Step};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{EntryPayload, LogId, Membership, StoredMembership};
use serde::{Deserialize, Serialize};

use super::{Key, Proposal, Types};
use crate::disk::{Disk, Table};

/// Term, leader and index.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Position(u64, RaftId, u64);

impl From<LogIdOf<Types>> for Position {
    fn from(id: LogIdOf<Types>) -> Self {
        Self(id.leader_id.term, id.leader_id.node_id, id.index)
    }
}

impl From<Position> for LogIdOf<Types> {
    fn from(Position(term, node_id, index): Position) -> Self {
        LogId::new(LeaderId { term, node_id }, index)
    }
}

/// Term, candidate, and whether a majority agreed.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ballot(u64, RaftId, bool);

impl From<VoteOf<Types>> for Ballot {
    fn from(vote: VoteOf<Types>) -> Self {
        Self(vote.leader_id.term, vote.leader_id.node_id, vote.committed)
    }
}

impl From<Ballot> for VoteOf<Types> {
    fn from(Ballot(term, node_id, committed): Ballot) -> Self {
        Self { leader_id: LeaderId { term, node_id }, committed }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Seats {
    /// Two sets while the voters change.
    voters: Vec<BTreeSet<RaftId>>,
    nodes: BTreeMap<RaftId, NodeId>,
}

impl From<&Membership<RaftId, Key>> for Seats {
    fn from(membership: &Membership<RaftId, Key>) -> Self {
        let nodes = membership.nodes().map(|(id, key)| (*id, key.0)).collect();
        Self { voters: membership.get_joint_config().clone(), nodes }
    }
}

impl Seats {
    fn into_raft(self) -> io::Result<Membership<RaftId, Key>> {
        if self.voters.is_empty() {
            return Ok(Membership::default());
        }
        let nodes: BTreeMap<_, _> = self.nodes.into_iter().map(|(id, node)| (id, Key(node))).collect();
        Membership::new(self.voters, nodes).map_err(io::Error::other)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LogEntry(Position, Content);

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Content {
    Blank,
    Request(Arc<Request>),
    Seats(Seats),
}

impl From<&EntryOf<Types>> for LogEntry {
    fn from(entry: &EntryOf<Types>) -> Self {
        let content = match &entry.payload {
            EntryPayload::Blank => Content::Blank,
            EntryPayload::Normal(Proposal(request)) => Content::Request(request.clone()),
            EntryPayload::Membership(membership) => Content::Seats(membership.into()),
        };
        Self(entry.log_id.into(), content)
    }
}

impl LogEntry {
    pub(super) fn into_step(self) -> io::Result<Step> {
        Ok(step_of(self.into_raft()?))
    }

    pub(super) fn into_raft(self) -> io::Result<EntryOf<Types>> {
        let payload = match self.1 {
            Content::Blank => EntryPayload::Blank,
            Content::Request(request) => EntryPayload::Normal(Proposal(request)),
            Content::Seats(seats) => EntryPayload::Membership(seats.into_raft()?),
        };
        Ok(openraft::Entry { log_id: self.0.into(), payload })
    }
}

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

/// The entries of the stored log from `index` on, committed or not.
pub(crate) fn logged_steps(disk: &dyn Disk, index: u64) -> io::Result<Vec<Step>> {
    let entries = disk.numbered::<LogEntry>(Table::Log, |at, _| at >= index)?;
    entries.into_iter().map(|(_, entry)| entry.into_step()).collect()
}

/// Where the log may be cut. The ledger stored with it reaches at least this far.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SnapshotLabel {
    last: Option<Position>,
    seats: Seats,
    seats_at: Option<Position>,
}

impl From<&SnapshotMetaOf<Types>> for SnapshotLabel {
    fn from(meta: &SnapshotMetaOf<Types>) -> Self {
        let seats_at = meta.last_membership.log_id().map(Into::into);
        Self { last: meta.last_log_id.map(Into::into), seats: meta.last_membership.membership().into(), seats_at }
    }
}

impl SnapshotLabel {
    pub(super) fn into_raft(self) -> io::Result<SnapshotMetaOf<Types>> {
        let last_membership = StoredMembership::new(self.seats_at.map(Into::into), self.seats.into_raft()?);
        Ok(openraft::SnapshotMeta { last_log_id: self.last.map(Into::into), last_membership })
    }
}
