//! The promises of `docs/guarantees.md`, and the evidence by which they are judged.
//!
//! The evidence is what clients were told, and what the process tables show. After an old copy of a folder is put
//! back, or a recovery, each check excuses what those documents admit and nothing more.

pub mod claims;
pub mod history;
pub mod holders;
pub mod linearizable;
pub mod numbers;
pub mod replicas;
pub mod tasks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    /// No two holders, and no two commands, under overlapping claims.
    OneHolder,
    FencesGrow,
    /// Two ledgers are the same after the same entries.
    OneLedger,
    NoNumberTwice,
    /// A number that two meshes, or two sides of a fork, both gave out is reported once they are one.
    RepeatsAreReported,
    NothingLost,
    Linearizable,
    /// A claim does not end while its process runs, whether or not its node can see that.
    LiveProcessKeepsClaim,
    DeadProcessLosesClaim,
    TaskTakenOnce,
    /// The base moves only to a commit that has passed the check.
    BaseIsGreen,
    /// A branch is refused only for its own failure, on top of commits that landed.
    NobodyIsBlamed,
    /// A lander's report goes with its claim.
    ReportsEnd,
    FailureChangesNothing,
    JoinHasJoined,
    /// Once two sides of a fork meet, one of them stops.
    ForkIsSeen,
    /// A sole voter that starts within reach of a later epoch grants nothing.
    SoleVoterAsksFirst,
    ShutOutHoldsNothing,
    ShutOutStopsCommands,
    /// No node applies entries of a rule level that it does not have.
    LevelIsUnderstood,
    Progress,
}

#[derive(Debug, PartialEq)]
pub struct Broken {
    pub promise: Promise,
    pub detail: String,
}

impl Promise {
    pub fn broken(self, detail: String) -> Broken {
        Broken { promise: self, detail }
    }

    pub fn require(self, is_kept: bool, detail: impl FnOnce() -> String) -> Result<(), Broken> {
        if is_kept { Ok(()) } else { Err(self.broken(detail())) }
    }
}
