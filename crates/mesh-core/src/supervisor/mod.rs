//! The decisions of `supervise`: which tasks are its own, when to start a task's process again, and when to stop.
//!
//! It never takes a task that someone holds, and never calls the queue drained while work can still go on.

mod course;
mod pause;
mod record;
mod review;
mod stopwatch;

use std::time::Duration;

pub use self::course::{Course, Mishap, Step, model_for};
pub use self::pause::{FIRST_BACKOFF, LimitMet, Pause};
pub use self::record::{Supervisor, SupervisorState};
pub use self::review::{Care, Verdict};
pub use self::stopwatch::{Overrun, Stopwatch, TimeLimits};

/// The least time between two starts of one task's process.
const RELAUNCH_AFTER: Duration = Duration::from_secs(2);
/// A task's process is started again while its starts exceed its retries by no more than this.
const EXTRA_LAUNCHES: u32 = 2;
/// When this many tasks in a row end with no work, the command is more likely at fault than the tasks.
pub const MAX_FAILURES_IN_A_ROW: u32 = 3;
/// The same for a supervisor that lands, which counts every failure. Nobody is there to start it again, so a few bad tasks must not end its night.
pub const MAX_FAILURES_IN_A_NIGHT: u32 = 10;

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
    /// A claim on its paths or a deferral, which will end by itself.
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
        self.has_reached(MAX_FAILURES_IN_A_ROW)
    }

    pub fn has_reached(&self, most: u32) -> bool {
        self.0 >= most
    }
}

/// The processes of one supervisor's tasks.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub slots: usize,
    pub tasks: usize,
    /// How many of those tasks are in the merge queue.
    pub landing: usize,
}

impl Load {
    /// How many more tasks can begin. One that lands has no worker, so another may use its slot, up to twice as many
    /// tasks as slots. With a single slot, tasks run strictly one after another.
    pub fn room(self) -> usize {
        let spare = if self.slots > 1 { self.landing.min(self.slots) } else { 0 };
        (self.slots + spare).saturating_sub(self.tasks)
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
