//! Raft's RPCs as they travel, and how an instance answers them.
//!
//! Names of fields and variants are on the wire. Where the code uses another, `rename` gives the one that is sent.

use std::io;

use mesh_core::ids::RaftId;
use openraft::Snapshot;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Raft;
use super::state_machine::SnapshotData;
use super::stored::{StoredEntry, StoredLogId, StoredSnapshotMeta, StoredVote};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum RaftCall {
    #[serde(rename = "Append")]
    AppendEntries {
        vote: StoredVote,
        #[serde(rename = "previous")]
        prev_log_id: Option<StoredLogId>,
        entries: Vec<StoredEntry>,
        #[serde(rename = "committed")]
        leader_commit: Option<StoredLogId>,
    },
    #[serde(rename = "Vote")]
    RequestVote {
        vote: StoredVote,
        #[serde(rename = "last")]
        last_log_id: Option<StoredLogId>,
        #[serde(rename = "trial")]
        is_pre_vote: bool,
        /// The leader asked for this election, so its lease does not stand in the way.
        #[serde(rename = "handed_over")]
        is_transfer: bool,
    },
    #[serde(rename = "Snapshot")]
    InstallSnapshot {
        vote: StoredVote,
        #[serde(rename = "label")]
        meta: StoredSnapshotMeta,
        ledger: ByteBuf,
    },
    #[serde(rename = "HandOver")]
    TransferLeader {
        vote: StoredVote,
        to: RaftId,
        #[serde(rename = "last")]
        last_log_id: Option<StoredLogId>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftReply {
    Appended,
    AppendedUpTo(Option<StoredLogId>),
    Conflict,
    HigherVote(StoredVote),
    Voted {
        vote: StoredVote,
        granted: bool,
        #[serde(rename = "last")]
        last_log_id: Option<StoredLogId>,
    },
    Installed(StoredVote),
    #[serde(rename = "HandedOver")]
    Transferred,
}

impl RaftCall {
    /// What the log says in place of the call's content.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::AppendEntries { .. } => "append_entries",
            Self::RequestVote { is_pre_vote: true, .. } => "pre_vote",
            Self::RequestVote { .. } => "request_vote",
            Self::InstallSnapshot { .. } => "install_snapshot",
            Self::TransferLeader { .. } => "transfer_leader",
        }
    }

    /// For an append: how many entries its sender knows to be committed.
    pub fn committed_count(&self) -> Option<u64> {
        match self {
            Self::AppendEntries { leader_commit, .. } => leader_commit.map(|id| id.index() + 1),
            _ => None,
        }
    }

    pub(super) async fn answer(self, raft: &Raft) -> io::Result<RaftReply> {
        match self {
            Self::AppendEntries { vote, prev_log_id, entries, leader_commit } => {
                let request = AppendEntriesRequest {
                    vote: vote.into(),
                    prev_log_id: prev_log_id.map(Into::into),
                    entries: entries.into_iter().map(StoredEntry::into_raft).collect::<io::Result<_>>()?,
                    leader_commit: leader_commit.map(Into::into),
                };
                Ok(match raft.append_entries(request).await.map_err(io::Error::other)? {
                    AppendEntriesResponse::Success => RaftReply::Appended,
                    AppendEntriesResponse::PartialSuccess(last) => RaftReply::AppendedUpTo(last.map(Into::into)),
                    AppendEntriesResponse::Conflict => RaftReply::Conflict,
                    AppendEntriesResponse::HigherVote(vote) => RaftReply::HigherVote(vote.into()),
                })
            }
            Self::RequestVote { vote, last_log_id, is_pre_vote, is_transfer } => {
                let request = VoteRequest {
                    vote: vote.into(),
                    last_log_id: last_log_id.map(Into::into),
                    leadership_transfer: is_transfer,
                };
                let response = if is_pre_vote { raft.pre_vote(request).await } else { raft.vote(request).await };
                let response = response.map_err(io::Error::other)?;
                Ok(RaftReply::Voted {
                    vote: response.vote.into(),
                    granted: response.vote_granted,
                    last_log_id: response.last_log_id.map(Into::into),
                })
            }
            Self::InstallSnapshot { vote, meta, ledger } => {
                let data = SnapshotData::Received(ledger.into_vec());
                let snapshot = Snapshot { meta: meta.into_raft()?, snapshot: data };
                let response = raft.install_full_snapshot(vote.into(), snapshot).await.map_err(io::Error::other)?;
                Ok(RaftReply::Installed(response.vote.into()))
            }
            Self::TransferLeader { vote, to, last_log_id } => {
                let request = TransferLeaderRequest::new(vote.into(), to, last_log_id.map(Into::into));
                raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.map_err(io::Error::other)?;
                Ok(RaftReply::Transferred)
            }
        }
    }
}
