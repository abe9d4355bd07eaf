//! How far a task has come beyond its stage, and what its workers have cost. All of it needs rule level 2.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::WallTime;

/// Older entries of a task's usage are added up into one.
const USAGE_KEPT: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub hold: Option<Hold>,
    /// When `hold` was set. It tells two failures with the same reason apart.
    pub held_since: Option<WallTime>,
    /// What its supervisor is doing with it. It means something only while the task is supervised.
    pub phase: Phase,
    /// The last thing that its latest worker said.
    pub last_words: String,
    pub usage: Vec<Usage>,
    /// The branch of the repository's remote to which its work is pushed.
    pub pushed_to: Option<String>,
    /// The work that a supervisor last set out to land. Whoever holds the task next looks for it on the base first.
    pub landing: Option<Landing>,
}

/// Why nobody works on a task until a person acts or a time has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    Failed {
        why: String,
    },
    Asking {
        question: String,
        /// An answer does not make a task ready that never was.
        was_draft: bool,
    },
    /// Its work is finished, and a person is to merge it.
    InReview {
        why: String,
    },
    Deferred {
        until: WallTime,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// It waits for a free slot on the machine that has its work.
    Queued,
    #[default]
    Working,
    Paused {
        until: Option<WallTime>,
        why: String,
    },
    Reviewing,
    Landing,
}

/// What one run of a worker or reviewer, or one pause, took.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// When it ended. A report that is sent again has the same time, and counts once.
    pub at: WallTime,
    /// In millionths of a US dollar, where the client reports a cost.
    pub cost_micros: Option<u64>,
    /// Time spent waiting for a usage limit or an outage to end.
    pub limited: Duration,
    /// Time spent by a worker that had to be stopped.
    pub stalled: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    /// The tip of the task's branch.
    pub commit: String,
    /// Where the base stood, without that work.
    pub onto: String,
}

/// What a supervisor says about a task. What is absent stays as it was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgressReport {
    pub phase: Option<Phase>,
    pub last_words: Option<String>,
    pub usage: Option<Usage>,
    /// Empty from a holder that does not push.
    pub pushed_to: Option<String>,
    pub landing: Option<Landing>,
}

impl ProgressReport {
    /// Whether it only tells of work that is over, as one may that no longer holds the task.
    pub fn is_retrospective(&self) -> bool {
        self.phase.is_none() && self.pushed_to.is_none() && self.landing.is_none()
    }
}

impl Usage {
    /// The sum of both, at the later time.
    pub fn plus(&self, other: &Self) -> Self {
        Self {
            at: self.at.max(other.at),
            cost_micros: self.cost_micros.into_iter().chain(other.cost_micros).reduce(u64::saturating_add),
            limited: self.limited.saturating_add(other.limited),
            stalled: self.stalled.saturating_add(other.stalled),
        }
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_micros.map(|micros| micros as f64 / 1e6)
    }
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply(&mut self, report: &ProgressReport) {
        let ProgressReport { phase, last_words, usage, pushed_to, landing } = report.clone();
        if let Some(phase) = phase {
            self.phase = phase;
        }
        if let Some(last_words) = last_words {
            self.last_words = last_words;
        }
        self.pushed_to = pushed_to.or(self.pushed_to.take()).filter(|branch| !branch.is_empty());
        self.landing = landing.or(self.landing.take());

        self.usage.extend(usage.filter(|new| !self.usage.contains(new)));
        if self.usage.len() > USAGE_KEPT {
            let oldest = self.usage.remove(0);
            self.usage[0] = oldest.plus(&self.usage[0]);
        }
    }

    /// The sum of the usage that ended at or after `from`.
    pub fn usage_since(&self, from: WallTime) -> Usage {
        self.usage.iter().filter(|usage| usage.at >= from).fold(Usage::default(), |sum, usage| sum.plus(usage))
    }

    pub fn question(&self) -> Option<&str> {
        match &self.hold {
            Some(Hold::Asking { question, .. }) => Some(question),
            _ => None,
        }
    }
}
