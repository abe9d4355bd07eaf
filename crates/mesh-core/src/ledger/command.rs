//! What can be asked of the ledger, and what it answers.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Admission, Grant, ImportedTask, Invite, NumberRequest, Numbers, Profile, RaftMembership, Reservation, Sealed,
    TakeRequest, TaskChange, TaskDenial,
};
use crate::claim::{Claim, Owner};
use crate::ids::{ClaimId, NodeId, Process, RepoId, RequestId};
use crate::level::Level;
use crate::session::{Name, SessionId};
use crate::target::Target;
use crate::task::{Task, TaskId};
use crate::time::{Moment, WallTime};

/// The printed reason of a [`Command::Abandon`], and at level 1 also how it is written in the log.
pub const GIVEN_UP: &str = "its client had given up";

/// One committed log entry.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub index: u64,
    pub change: Change,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Change {
    /// What a new leader commits first.
    Nothing,
    /// A change of Raft's membership.
    Seating(RaftMembership),
    Request(Arc<Request>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub node: NodeId,
    /// A retry repeats it, and so applies once.
    pub id: RequestId,
    /// The node has stopped waiting for every request numbered below this.
    pub settled: u64,
    /// How many entries the node had applied when it asked.
    pub seen: u64,
    pub at: WallTime,
    pub command: Command,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Renew,
    Claim(Box<GrantRequest>),
    /// Ends the node's own claims, each unless it was asked for again by the given request or a later one.
    Release {
        claims: Vec<(ClaimId, RequestId)>,
        why: String,
    },
    Force {
        claim: ClaimId,
        by: SessionId,
        why: String,
    },
    Transfer {
        claim: ClaimId,
        by: SessionId,
        to: Box<(Owner, Option<Process>)>,
        note: String,
    },
    /// The node no longer treats these revoked claims as held, and their commands have stopped.
    Stopped {
        claims: Vec<ClaimId>,
    },
    /// `elapsed` has passed since `renewal`. Does nothing if there is a later one.
    Expire {
        node: NodeId,
        renewal: u64,
        elapsed: Duration,
        unlanded: Vec<(ClaimId, Vec<Target>)>,
    },
    /// The wait after a recovery is over.
    Reopen,
    Reserve(Box<NumberRequest>),
    Landed {
        repo: RepoId,
        series: Name,
        numbers: Vec<u64>,
    },
    Import(Box<Import>),
    AddTask {
        by: SessionId,
        task: Box<Task>,
    },
    ChangeTask {
        by: SessionId,
        id: TaskId,
        change: TaskChange,
    },
    TakeTask(Box<TakeRequest>),
    Invite {
        invite: Invite,
        now: Moment,
    },
    Admit {
        node: NodeId,
        profile: Profile,
        admission: Admission,
    },
    Update(Profile),
    Remove {
        node: NodeId,
        why: String,
    },
    /// Raises the mesh's rule level. `origin` is random, and identifies an epoch that has no identity yet.
    Raise {
        level: Level,
        origin: u64,
    },
    /// Releases claims whose requests were never answered, and gives back any task that came with one.
    Abandon {
        claims: Vec<(ClaimId, RequestId)>,
    },
    /// Takes in the numbers that the losing side of a fork gave out.
    Reconcile(Numbers),
    /// How every command but a renewal is written from level 2 on.
    Sealed(Sealed),
    /// Ends a reservation, if `holder` still has it and it has not landed. The number stays given.
    ReleaseNumber {
        repo: RepoId,
        series: Name,
        number: u64,
        holder: SessionId,
    },
    /// Adds all or none. Needs level 2.
    AddImported {
        by: SessionId,
        tasks: Vec<ImportedTask>,
    },
}

impl Command {
    /// Whether it also renews the lease of the node that asks, which saves a grant a second entry.
    pub fn renews(&self) -> bool {
        matches!(self, Self::Renew | Self::Claim(_) | Self::Import(_) | Self::TakeTask(_))
    }
}

/// A request for an exclusive claim.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GrantRequest {
    pub claim: Claim,
    pub ttl: Duration,
    pub wait: bool,
    pub take_over: bool,
    /// The process that waits. The request leaves the queue when it exits.
    pub waiter: Option<Process>,
}

impl GrantRequest {
    /// Granted or refused, never queued.
    pub fn at_once(claim: Claim, ttl: Duration) -> Self {
        Self { claim, ttl, wait: false, take_over: false, waiter: None }
    }
}

/// The claims, numbers and tasks that a node brings into another ledger when it joins or recovers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Import {
    pub claims: Vec<GrantRequest>,
    pub numbers: Numbers,
    pub tasks: Vec<Task>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Granted(Arc<Grant>),
    Queued {
        place: Arc<Grant>,
        blockers: Vec<Arc<Grant>>,
    },
    /// With a `cycle`, waiting would deadlock: each of its claims holds up the one before, and the last waits for ours.
    Refused {
        blockers: Vec<Arc<Grant>>,
        cycle: Vec<Arc<Grant>>,
    },
    Reserved(Vec<u64>),
    /// The reservation is `None` once it has landed and been forgotten.
    NumberTaken(Option<Reservation>),
    Imported {
        lost: Vec<Arc<Grant>>,
        repeated: Vec<String>,
    },
    Task(Arc<Task>),
    Taken {
        task: Arc<Task>,
        grant: Arc<Grant>,
    },
    NoTask,
    TasksAdded {
        added: Vec<TaskId>,
        /// Those that an earlier import had added.
        unchanged: Vec<TaskId>,
    },
    Denied(Denial),
}

/// Why a request changed nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Denial {
    NotAMember,
    /// The request's node has stopped waiting for it, or has restarted since. `boot` is that node's latest boot.
    Outdated {
        boot: u64,
    },
    TooManyClaims,
    TooManyNodes,
    IdInUse,
    HoldingOff(Duration),
    NoSuchClaim,
    NotHeld,
    RunCannotMove,
    /// The transfer would leave two holders, since this claim overlaps and stays behind.
    Entangled(ClaimId),
    RangeExhausted,
    BadInvite,
    KeyShutOut,
    NameTaken,
    NoSuchNode,
    LastVoter,
    Task(TaskDenial),
    /// The claim belongs to this task, and stays with its holder.
    TaskCannotMove(TaskId),
    /// The mesh is below this level, so the command was not proposed.
    NeedsLevel(Level),
    NoSuchReservation,
    /// Comparing its paths with those that are claimed would take too long. Only from level 2.
    TooCostly,
}
