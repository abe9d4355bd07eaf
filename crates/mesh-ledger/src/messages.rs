//! What members' ledgers say to each other.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::fork::HistoryReport;
use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::{Outcome, Request, Step};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::raft::{RaftCall, RaftReply};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Call {
    Hello,
    Raft {
        to: RaftId,
        call: RaftCall,
    },
    /// With `pass_on`, a member that does not lead hands it to the leader.
    Lead {
        errand: Errand,
        applied: u64,
        pass_on: bool,
    },
    /// Asks for what follows `applied`. With `wait`, the answer is held back until there is news.
    Watch {
        applied: u64,
        wait: bool,
    },
    /// Gives the caller's account of its ledger, and asks for the receiver's. Answered even across a fork.
    Testify(Box<HistoryReport>),
    /// Asks a voter to replace a leader that is too old to commit a raise.
    StandForElection,
}

/// What only a leader can do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Errand {
    Commit(Arc<Request>),
    /// Confirms with a majority how far the ledger reaches.
    Read,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Hello,
    Raft(RaftReply),
    /// The errand's result is part of any ledger that has applied `reach` entries.
    Led {
        leader: NodeId,
        outcome: Outcome,
        reach: u64,
        steps: Vec<Step>,
    },
    News {
        news: News,
        leader: Option<NodeId>,
        confirmed_ago: Option<Duration>,
    },
    Unable(String),
    /// The caller is ahead. It should look for this answer's tip in its history, and then repeat the call.
    Again,
    Forked,
    Account(Box<HistoryReport>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    Steps(Vec<Step>),
    Snapshot(ByteBuf),
}
