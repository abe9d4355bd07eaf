//! How long a machine's workers rest after a usage limit or an outage of the model's API.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::WallTime;

pub const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30 * 60);
/// The clients' longest limits are weekly. A later reset was misread.
const LATEST_RESET: Duration = Duration::from_secs(8 * 86_400);

/// A login can fail for a moment, and credit can be topped up by itself.
const ACCOUNT_RETRIES: u32 = 2;

/// It lasts beyond `until`, as long as no worker has got through. Only one at a time tries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub until: WallTime,
    pub why: String,
    /// When the limit was last met.
    since: WallTime,
    /// How many pauses in a row came before this one.
    repeats: u32,
    #[serde(default)]
    needs_person: bool,
}

/// A limit that one worker ran into.
#[derive(Debug, Clone)]
pub struct LimitMet {
    pub worker_started: WallTime,
    /// As the client stated it.
    pub reset: Option<WallTime>,
    pub why: String,
    /// There is no credit, or no valid login.
    pub needs_person: bool,
}

impl Pause {
    /// The pause that follows `met`, given the one that was in force.
    pub fn after(earlier: Option<Self>, met: LimitMet, first_backoff: Duration, now: WallTime) -> Self {
        let reset = met.reset.filter(|reset| *reset > now && reset.since(now) <= LATEST_RESET);
        let repeats = match earlier {
            // Workers that were already running meet the same limit, which must not double the delay for each.
            Some(same) if met.worker_started <= same.since => {
                return Self { until: reset.map_or(same.until, |reset| reset.max(same.until)), ..same };
            }
            Some(earlier) => earlier.repeats.saturating_add(1),
            None => 0,
        };
        let backoff = first_backoff.saturating_mul(1 << repeats.min(20)).min(LONGEST_BACKOFF.max(first_backoff));
        Self {
            until: reset.unwrap_or(now + backoff),
            why: met.why,
            since: now,
            repeats,
            needs_person: met.needs_person,
        }
    }

    /// Whether waiting has been tried enough on a fault that only a person can mend.
    pub fn is_hopeless(&self) -> bool {
        self.needs_person && self.repeats >= ACCOUNT_RETRIES
    }

    pub fn is_on(&self, now: WallTime) -> bool {
        now < self.until
    }

    /// Whether a worker that started at `started` and met no limit shows that this one is over.
    pub fn is_ended_by(&self, started: WallTime) -> bool {
        started > self.since
    }
}
