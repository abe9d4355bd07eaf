//! The old names of public items. Each forwards to its replacement, and nothing in the workspace uses them.

use crate::problem::{Exit, Problem};

impl Problem {
    #[deprecated(note = "use `Problem::of`")]
    pub fn new(code: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { exit: Exit::Error, code: code.to_owned(), message: message.into(), hint: hint.into() }
    }
}

pub(crate) mod board {
    #[deprecated(note = "use `HolderState`")]
    pub type Holdings = crate::board::HolderState;

    use crate::board::{Board, Listed};
    use crate::claim::{Owner, Targets};
    use crate::session::SessionId;
    use crate::time::WallTime;
    use crate::watchdog::SafeguardFault;

    impl<'a> Board<'a> {
        #[deprecated(note = "use `task_placeholders`")]
        pub fn stand_ins(&self, targets: &Targets, asker: Option<&Owner>) -> Vec<Listed<'a>> {
            self.task_placeholders(targets, asker)
        }

        #[deprecated(note = "use `is_standalone_agent`")]
        pub fn is_resident(&self, id: &SessionId, repo: &str) -> bool {
            self.is_standalone_agent(id, repo)
        }

        #[deprecated(note = "use `safeguard_faults`")]
        pub fn lapsed_safeguards(&self, repo: Option<&str>, now: WallTime) -> Vec<SafeguardFault> {
            self.safeguard_faults(repo, now)
        }
    }
}

pub(crate) mod fork {
    #[deprecated(note = "use `HistoryReport`")]
    pub type Account = crate::fork::HistoryReport;
}

pub(crate) mod ledger {
    use crate::ids::{NodeId, RaftId};
    use crate::ledger::{DuplicateNumber, Import, Ledger, Numbers, RaftMembership};

    #[deprecated(note = "use `GrantRequest`")]
    pub type Ask = crate::ledger::GrantRequest;

    #[deprecated(note = "use `Import`")]
    pub type Carry = crate::ledger::Import;

    #[deprecated(note = "use `RecoverySources`")]
    pub type Remains<'a> = crate::ledger::RecoverySources<'a>;

    #[deprecated(note = "use `DuplicateNumber`")]
    pub type Repeat = crate::ledger::DuplicateNumber;

    #[deprecated(note = "use `RaftMembership`")]
    pub type Seating = RaftMembership;

    #[deprecated(note = "use `GrantState`")]
    pub type Standing = crate::ledger::GrantState;

    #[deprecated(note = "use `TakeRequest`")]
    pub type Take = crate::ledger::TakeRequest;

    impl Ledger {
        #[deprecated(note = "use `export`")]
        pub fn carry(&self, node: &NodeId) -> Import {
            self.export(node)
        }

        #[deprecated(note = "use `duplicate_numbers`")]
        pub fn repeats(&self, other: &Numbers) -> Vec<DuplicateNumber> {
            self.duplicate_numbers(other)
        }

        #[deprecated(note = "use `raft_membership`")]
        pub fn seating(&self) -> &RaftMembership {
            self.raft_membership()
        }

        #[deprecated(note = "use `node_with_raft_id`")]
        pub fn node_seated_as(&self, raft_id: RaftId) -> Option<NodeId> {
            self.node_with_raft_id(raft_id)
        }
    }
}

pub(crate) mod lifetime {
    #[deprecated(note = "use `LivenessCheck`")]
    pub type Present<'a> = crate::lifetime::LivenessCheck<'a>;

    #[deprecated(note = "use `ACTIVITY_RESOLUTION`")]
    pub const ACTIVITY_GRAIN: std::time::Duration = crate::lifetime::ACTIVITY_RESOLUTION;
}

/// The old name of [`overlap`](crate::overlap).
pub mod meeting {
    use crate::bulletin::{Bulletin, Footprint};
    use crate::ids::NodeId;
    use crate::overlap::{Overlap, overlaps};
    use crate::target::Target;

    #[deprecated(note = "use `overlap::Overlap`")]
    pub type Meeting<'a> = Overlap<'a>;

    #[deprecated(note = "use `overlap::overlaps`")]
    pub fn meetings<'a>(
        bulletin: &'a Bulletin,
        me: NodeId,
        ours: &'a Footprint,
        shared: &[Target],
    ) -> Vec<Overlap<'a>> {
        overlaps(bulletin, me, ours, shared)
    }
}

pub(crate) mod series {
    #[deprecated(note = "use `NumberUse`")]
    pub type Sighting = crate::series::NumberUse;
}

pub(crate) mod task {
    #[deprecated(note = "use `HolderEvidence`")]
    pub type Signs = crate::task::HolderEvidence;

    impl crate::task::Task {
        #[deprecated(note = "use `location`")]
        pub fn place(&self, node_is_reachable: bool) -> Option<&'static str> {
            self.location(node_is_reachable)
        }
    }
}

pub(crate) mod voters {
    #[deprecated(note = "use `VOTER_KEPT_FOR`")]
    pub const SEAT_KEPT_FOR: std::time::Duration = crate::voters::VOTER_KEPT_FOR;
}

pub(crate) mod watchdog {
    use std::time::Duration;

    use crate::board::Board;
    use crate::time::{Moment, WallTime};
    use crate::watchdog::{Duty, Firing, StallTracker, due_firings};

    #[deprecated(note = "use `SafeguardFault`")]
    pub type Lapse = crate::watchdog::SafeguardFault;

    #[deprecated(note = "use `StallTracker`")]
    pub type Vigil = crate::watchdog::StallTracker;

    #[deprecated(note = "use `due_firings`")]
    pub fn round(
        duties: &mut [(&Duty, Duration, &mut StallTracker)],
        board: &Board<'_>,
        now: Moment,
        wall_time: WallTime,
    ) -> Vec<Firing> {
        due_firings(duties, board, now, wall_time)
    }
}
