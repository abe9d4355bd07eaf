//! Faults that the simulation puts into the node or its edges, to show that its checks catch them. Only tests have this.

use std::cell::Cell;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bug {
    // In the simulated edges
    NoLeaseMargin,
    AcknowledgesBeforeSync,
    UnknownIsGone,
    GoneIsAlive,
    HistoriesNotCompared,
    ClaimsInFlightForgotten,
    // In the node, each behind `#[cfg(test)]`
    SoleVoterAsksNobody,
    ShutOutKeepsHolding,
    ShutOutLeavesCommands,
    LeaveReleasesFirst,
    WaiterOutlastsLeave,
    JoinDropsTasks,
    JoinChangesNothing,
    RestoreGoesBackInTime,
}

thread_local! {
    static PLANTED: Cell<Option<Bug>> = const { Cell::new(None) };
}

impl Bug {
    pub fn plant(bug: Option<Self>) {
        PLANTED.set(bug);
    }

    /// A run never leaves its thread, so runs with different bugs can go on at once.
    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(self)
    }
}
