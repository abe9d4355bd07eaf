//! What a supervisor does beyond starting workers.

use std::time::Duration;

use mesh_core::supervisor::{FIRST_BACKOFF, TimeLimits};
use serde::{Deserialize, Serialize};

use super::Agent;

/// For a supervisor that delivers. A command that does all by itself may print nothing until it ends.
const SILENT_AFTER: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// The client that is the worker. Any command then holds more arguments for it.
    pub agent: Option<Agent>,
    pub land: bool,
    pub review: bool,
    /// A shell line. With none, the worker's own program reviews.
    pub reviewer: Option<String>,
    /// Push each task's branch as it grows.
    pub push: bool,
    /// From the first to try to the last.
    pub models: Vec<String>,
    pub task_timeout: Option<Duration>,
    pub silent_after: Option<Duration>,
    /// The first pause after a limit that states no reset.
    pub limit_backoff: Option<Duration>,
    /// In US dollars, for this run of the supervisor.
    pub budget: Option<f64>,
    /// Try at once, although an earlier supervisor was paused.
    pub unpause: bool,
}

impl Policy {
    /// Whether the worker only does the work, and its supervisor commits that and sees to the rest.
    pub(super) fn delivers(&self) -> bool {
        self.agent.is_some() || self.land || self.review
    }

    pub(super) fn time_limits(&self) -> TimeLimits {
        let silent_after = self.silent_after.or(self.delivers().then_some(SILENT_AFTER));
        TimeLimits { timeout: self.task_timeout, silent_after }
    }

    pub(super) fn first_backoff(&self) -> Duration {
        self.limit_backoff.unwrap_or(FIRST_BACKOFF)
    }
}
