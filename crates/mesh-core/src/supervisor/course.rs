//! The way of one supervised task from its worker to the base, and what each setback costs.
//!
//! ```text
//! Working ─► Committing ─► Reviewing ─► Landing, or Submitting to a person
//!    ▲            │             │           │
//!    └────────────┴─────────────┴───────────┘  a refusal of the work, which uses an attempt
//! ```
//!
//! A usage limit, a lost lease or a fault of the machine repeats the same step, and uses none.

use std::time::Duration;

use crate::task::Status;

/// The longest wait before a step is tried again.
const LONGEST_DELAY: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Working,
    Committing,
    Reviewing,
    Landing,
    Submitting,
}

/// A step failed through no fault of the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    /// The remote could not be reached, which may well last a while.
    Network,
    /// The remote, or a hook, refused a push.
    Push,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Course {
    step: Step,
    reviews: bool,
    lands: bool,
    /// Whether the next worker is counted. One that replaces a worker which was cut off is not.
    is_new_attempt: bool,
    /// How many of one kind there have been in a row, at this step.
    mishaps: Option<(Mishap, u32)>,
}

impl Course {
    /// For a task that an earlier process may have left at `status`.
    pub fn resume(status: Status, attempts: u32, reviews: bool, lands: bool) -> Self {
        let is_delivered = matches!(status, Status::Reviewing | Status::Landing);
        let step = if is_delivered { Step::Committing } else { Step::Working };
        Self { step, reviews, lands, is_new_attempt: status != Status::Paused || attempts == 0, mishaps: None }
    }

    pub fn step(&self) -> Step {
        self.step
    }

    pub fn begins_attempt(&self) -> bool {
        self.step == Step::Working && self.is_new_attempt
    }

    pub fn attempt_counted(&mut self) {
        self.is_new_attempt = false;
    }

    pub fn is_out_of_attempts(&self, attempts: u32, retries: u32) -> bool {
        self.begins_attempt() && attempts > retries
    }

    /// The present step has succeeded.
    pub fn advance(&mut self) {
        self.mishaps = None;
        self.step = match self.step {
            Step::Working => Step::Committing,
            Step::Committing if self.reviews => Step::Reviewing,
            _ if self.lands => Step::Landing,
            _ => Step::Submitting,
        };
    }

    /// The worker failed, or its work was refused.
    pub fn start_over(&mut self) {
        self.step = Step::Working;
        self.is_new_attempt = true;
        self.mishaps = None;
    }

    /// How long to wait before the step is tried again. `None` once it is time to leave the task to a person.
    pub fn after_mishap(&mut self, mishap: Mishap) -> Option<Duration> {
        let tries = match mishap {
            // About an hour in all.
            Mishap::Network => 20,
            Mishap::Push => 6,
            Mishap::Other => 3,
        };
        let earlier = self.mishaps.filter(|(kind, _)| *kind == mishap).map_or(0, |(_, count)| count);
        self.mishaps = Some((mishap, earlier + 1));
        (earlier + 1 < tries).then(|| Duration::from_secs(1 << earlier.min(20)).min(LONGEST_DELAY))
    }

    pub fn has_had_mishap(&self) -> bool {
        self.mishaps.is_some()
    }

    /// A new supervisor has other flags. Work that is on its way goes by those too.
    pub fn reroute(&mut self, reviews: bool, lands: bool) {
        if (reviews, lands) != (self.reviews, self.lands) && self.step != Step::Working {
            self.step = Step::Committing;
        }
        self.reviews = reviews;
        self.lands = lands;
    }
}

/// The model for `attempt`, from 1: each failure moves one place up `ladder`. A task's `own` model is where it
/// starts, and one that is not on the ladder is kept.
pub fn model_for<'a>(ladder: &'a [String], own: &'a str, attempt: u32) -> &'a str {
    let start = if own.is_empty() { Some(0) } else { ladder.iter().position(|model| model == own) };
    let rung = start.and_then(|start| ladder.iter().skip(start).take(attempt.max(1) as usize).next_back());
    rung.map_or(own, String::as_str)
}
