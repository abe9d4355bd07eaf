//! When a worker has run, or been silent, for too long.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::rough;

/// A longer gap between two looks means that the machine slept or was frozen, and the worker with it.
const LONGEST_TICK: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TimeLimits {
    pub timeout: Option<Duration>,
    pub silent_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overrun {
    TimedOut(Duration),
    Silent(Duration),
}

impl Overrun {
    /// Completes a sentence that begins with the worker.
    pub fn describe(self) -> String {
        match self {
            Self::TimedOut(limit) => format!("timed out, and was stopped after {}", rough(limit)),
            Self::Silent(limit) => {
                format!("was silent, and was stopped after {} with no output, hook event or file change", rough(limit))
            }
        }
    }

    /// The time that went to waste.
    pub fn lost(self) -> Duration {
        let (Self::TimedOut(span) | Self::Silent(span)) = self;
        span
    }
}

/// Counts a worker's own time, which leaves out its time in the merge queue.
#[derive(Debug, Default)]
pub struct Stopwatch {
    running_for: Duration,
    silent_for: Duration,
}

impl Stopwatch {
    pub fn tick(&mut self, elapsed: Duration, is_landing: bool) {
        if is_landing {
            self.silent_for = Duration::ZERO;
        } else {
            self.running_for += elapsed.min(LONGEST_TICK);
            self.silent_for += elapsed.min(LONGEST_TICK);
        }
    }

    /// It showed a sign of life `ago`.
    pub fn was_active(&mut self, ago: Duration) {
        self.silent_for = self.silent_for.min(ago);
    }

    pub fn running_for(&self) -> Duration {
        self.running_for
    }

    pub fn overrun(&self, limits: TimeLimits) -> Option<Overrun> {
        let timed_out = limits.timeout.filter(|limit| self.running_for >= *limit).map(Overrun::TimedOut);
        timed_out.or(limits.silent_after.filter(|limit| self.silent_for >= *limit).map(Overrun::Silent))
    }
}
