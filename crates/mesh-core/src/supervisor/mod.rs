//! The decisions of `supervise`: which tasks are its own, when to start a task's process again, and when to stop.
//!
//! It never takes a task that someone holds, and never calls the queue drained while work can still go on.

mod record;

use std::time::Duration;

pub use self::record::{Supervisor, SupervisorState};

/// The least time between two starts of one task's process.
const RELAUNCH_AFTER: Duration = Duration::from_secs(2);
/// A task's process is started again while its starts exceed its retries by no more than this.
const EXTRA_LAUNCHES: u32 = 2;
/// When this many tasks in a row end with no work, the command is more likely at fault than the tasks.
pub const MAX_FAILURES_IN_A_ROW: u32 = 3;

/// An open task, as a supervisor sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskStatus {
    /// Ready, or taken and then lost.
    Available { blocker: Option<Blocker> },
    /// Taken and not lost.
    Held {
        /// Its holder is on the supervisor's node.
        is_local: bool,
        is_supervised: bool,
        /// A live session is working on it.
        has_worker: bool,
    },
    /// A draft, or closed.
    Inactive,
}

/// Why an available task cannot be taken now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blocker {
    /// A claim on its paths, which will end by itself.
    Claim,
    /// Anything else, such as a dependency. It ends only if another task moves on or a person acts.
    Other,
}

impl TaskStatus {
    pub fn is_supervised_here(self) -> bool {
        matches!(self, Self::Held { is_local: true, is_supervised: true, .. })
    }

    pub fn can_be_taken(self) -> bool {
        self == Self::Available { blocker: None }
    }

    /// Whether it can make progress without a person.
    fn can_progress(self) -> bool {
        match self {
            Self::Available { blocker } => blocker != Some(Blocker::Other),
            Self::Held { is_supervised, has_worker, .. } => is_supervised || has_worker,
            Self::Inactive => false,
        }
    }
}

/// Whether nothing is left that could go on without a person.
pub fn is_drained(tasks: impl IntoIterator<Item = TaskStatus>) -> bool {
    !tasks.into_iter().any(TaskStatus::can_progress)
}

/// What to do when a task's process has ended while the task is still supervised here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relaunch {
    Now,
    Later,
    /// The process fails before it can count an attempt, so the task goes to a person.
    GiveUp,
}

impl Relaunch {
    /// `launches` counts this supervisor's starts of the process, and `since_launch` is the time since the last.
    pub fn decide(launches: u32, retries: u32, since_launch: Option<Duration>) -> Self {
        if launches > retries.saturating_add(EXTRA_LAUNCHES) {
            Self::GiveUp
        } else if since_launch.is_some_and(|elapsed| elapsed < RELAUNCH_AFTER) {
            Self::Later
        } else {
            Self::Now
        }
    }
}

/// Counts the tasks in a row that ended with no work.
#[derive(Debug, Default)]
pub struct FailureStreak(u32);

impl FailureStreak {
    pub fn record(&mut self, has_failed: bool) {
        self.0 = if has_failed { self.0.saturating_add(1) } else { 0 };
    }

    pub fn is_too_long(&self) -> bool {
        self.0 >= MAX_FAILURES_IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: TaskStatus = TaskStatus::Available { blocker: None };
    const BEHIND_CLAIM: TaskStatus = TaskStatus::Available { blocker: Some(Blocker::Claim) };
    const BEHIND_TASK: TaskStatus = TaskStatus::Available { blocker: Some(Blocker::Other) };
    const OURS: TaskStatus = TaskStatus::Held { is_local: true, is_supervised: true, has_worker: false };
    const THEIRS: TaskStatus = TaskStatus::Held { is_local: false, is_supervised: true, has_worker: false };
    const BY_HAND: TaskStatus = TaskStatus::Held { is_local: true, is_supervised: false, has_worker: true };
    const NEEDS_PERSON: TaskStatus = TaskStatus::Held { is_local: true, is_supervised: false, has_worker: false };

    #[test]
    fn it_takes_only_free_tasks_and_adopts_only_those_supervised_on_its_node() {
        for task in [FREE, BEHIND_CLAIM, BEHIND_TASK, OURS, THEIRS, BY_HAND, NEEDS_PERSON, TaskStatus::Inactive] {
            assert_eq!(task.can_be_taken(), task == FREE, "{task:?}");
            assert_eq!(task.is_supervised_here(), task == OURS, "{task:?}");
        }
    }

    #[test]
    fn the_queue_is_drained_once_all_that_is_left_needs_a_person() {
        let stuck = [BEHIND_TASK, NEEDS_PERSON, TaskStatus::Inactive];
        assert!(is_drained(stuck));
        for moving in [FREE, BEHIND_CLAIM, OURS, THEIRS, BY_HAND] {
            assert!(!is_drained(stuck.into_iter().chain([moving])), "{moving:?}");
        }
    }

    #[test]
    fn a_process_is_started_again_after_a_pause_and_not_for_ever() {
        assert_eq!(Relaunch::decide(0, 0, None), Relaunch::Now);
        assert_eq!(Relaunch::decide(1, 1, Some(RELAUNCH_AFTER / 2)), Relaunch::Later);
        assert_eq!(Relaunch::decide(3, 1, Some(RELAUNCH_AFTER)), Relaunch::Now);
        assert_eq!(Relaunch::decide(4, 1, Some(Duration::ZERO)), Relaunch::GiveUp);
        assert_eq!(Relaunch::decide(u32::MAX, u32::MAX, None), Relaunch::Now);
    }

    #[test]
    fn one_success_ends_a_streak_of_failures() {
        let mut streak = FailureStreak::default();
        for has_failed in [true, true, false, true, true] {
            streak.record(has_failed);
            assert!(!streak.is_too_long());
        }
        streak.record(true);
        assert!(streak.is_too_long());
    }
}
