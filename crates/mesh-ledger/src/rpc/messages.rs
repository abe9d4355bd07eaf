//! What members' ledgers say to each other.
//!
//! Names of fields and variants are on the wire. Where the code uses another, `rename` gives the one that is sent.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::fork::HistoryReport;
use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::{Outcome, Request, Step};
use mesh_core::transfer::{Offer, Piece, PieceRequest, TransferId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::raft::{RaftCall, RaftReply};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Call {
    /// Only exchanges envelopes.
    Hello,
    Raft {
        to: RaftId,
        call: RaftCall,
    },
    #[serde(rename = "Lead")]
    ToLeader {
        #[serde(rename = "errand")]
        request: LeaderRequest,
        /// How many entries the caller has applied, so that the reply can carry the rest.
        applied: u64,
        /// Whether a member that does not lead may pass it to the leader.
        #[serde(rename = "pass_on")]
        may_forward: bool,
    },
    /// Asks for what follows `applied`. With `wait`, the reply is held back until there is something.
    Watch {
        applied: u64,
        wait: bool,
    },
    /// Gives the caller's report of its history, and asks for the receiver's. It is answered even across a fork.
    #[serde(rename = "Testify")]
    CompareHistory(Box<HistoryReport>),
    /// Asks a voter to replace a leader that is too old to commit a raise.
    StandForElection,
    /// A piece of a large call.
    Upload(Piece),
    /// Stands for the call whose pieces have all been sent.
    Uploaded(TransferId),
    Download(PieceRequest),
}

impl Call {
    /// What the log says in place of the call's content.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Hello => "hello",
            Self::Raft { call, .. } => call.kind(),
            Self::ToLeader { request: LeaderRequest::Commit(_), .. } => "commit",
            Self::ToLeader { request: LeaderRequest::ReadIndex, .. } => "read_index",
            Self::Watch { .. } => "watch",
            Self::CompareHistory(_) => "compare_history",
            Self::StandForElection => "stand_for_election",
            Self::Upload(_) => "upload",
            Self::Uploaded(_) => "uploaded",
            Self::Download(_) => "download",
        }
    }
}

/// What only a leader can do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum LeaderRequest {
    Commit(Arc<Request>),
    /// Confirms with a majority how far the ledger reaches.
    #[serde(rename = "Read")]
    ReadIndex,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Hello,
    Raft(RaftReply),
    #[serde(rename = "Led")]
    FromLeader {
        leader: NodeId,
        outcome: Outcome,
        /// The result is part of any ledger that has applied this many entries.
        #[serde(rename = "reach")]
        applied: u64,
        /// What the caller lacked, if that was little.
        steps: Vec<Step>,
    },
    #[serde(rename = "News")]
    Update {
        #[serde(rename = "news")]
        update: Update,
        leader: Option<NodeId>,
        /// How long ago a leader last confirmed the sender's copy.
        confirmed_ago: Option<Duration>,
    },
    #[serde(rename = "Unable")]
    Failed(String),
    /// The caller is ahead. It should look for this reply's tip in its history, and then repeat the call.
    #[serde(rename = "Again")]
    Retry,
    Forked,
    #[serde(rename = "Account")]
    History(Box<HistoryReport>),
    /// How many bytes of an upload have arrived.
    Received(usize),
    /// Stands for a large `Update`, to be downloaded.
    Offer(Offer),
    /// `None` if the offer has ended.
    Piece(Option<Piece>),
}

/// What brings one copy of the ledger up to another.
#[derive(Serialize, Deserialize)]
pub(crate) enum Update {
    Steps(Vec<Step>),
    /// A whole encoded ledger.
    Snapshot(ByteBuf),
}
