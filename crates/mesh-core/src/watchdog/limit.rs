//! A session whose model will not serve it for now, and when to try again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::session::{Session, SessionState};
use crate::time::WallTime;
use crate::usage_limit::{Limit, Reset};

const FIRST_DELAY: Duration = Duration::from_mins(1);
const LONGEST_DELAY: Duration = Duration::from_mins(30);
/// The longest limits are monthly. A later reset was misread, and would hold the session for good.
const FURTHEST_RESET: Duration = Duration::from_hours(32 * 24);

/// One or more turns in a row that ended on a usage limit or an outage. It is forgotten when the model answers again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limited {
    /// When the first of those turns ended.
    pub since: WallTime,
    pub failed_turns: u32,
    /// When to try again.
    pub until: WallTime,
    /// `until` is the reset that the client stated, rather than a delay of our own.
    pub is_stated: bool,
    /// `until` has passed. Only the session's own node judges that, since clocks differ.
    pub is_over: bool,
}

impl Limited {
    /// How long it will have lasted by the next try.
    pub fn length(&self) -> Duration {
        self.until.since(self.since)
    }

    /// Such as `limited until 2026-12-30 11:30 UTC`.
    pub fn describe(&self) -> String {
        describe(&self.until.rfc3339(), self.is_stated)
    }
}

/// The same from a session's view, in which `until` is in RFC 3339.
pub fn describe(until: &str, is_stated: bool) -> String {
    let minute = until.get(.."2026-12-30T11:30".len()).unwrap_or(until).replace('T', " ");
    if is_stated {
        format!("limited until {minute} UTC")
    } else {
        format!("limited, to be tried again at {minute} UTC")
    }
}

/// When `limit` is certain to be over, if its client said. `resolve` turns a stated reset into an instant.
pub fn end_of(limit: &Limit, resolve: impl FnOnce(&Reset) -> Option<WallTime>) -> Option<WallTime> {
    let reset = limit.reset.as_ref()?;
    // Clients drop the seconds from a time of day.
    let dropped = if matches!(reset, Reset::Clock(_)) { Duration::from_secs(59) } else { Duration::ZERO };
    resolve(reset).map(|time| time + dropped)
}

impl Session {
    /// Ends its turn on a limit, which lasts until `reset` if the client stated one.
    pub fn meet_limit(&mut self, reset: Option<WallTime>, reason: &str, now: WallTime) {
        // Gemini CLI reports the same failure again when its dialog is closed.
        if self.was_stopped_by_limit() && reset.is_none() {
            return;
        }

        // A push that the model never saw is given back.
        if self.push_is_unanswered {
            self.pushes.1 = self.pushes.1.saturating_sub(1);
        }

        let failed_turns = self.limit.map_or(0, |earlier| earlier.failed_turns).saturating_add(1);
        let since = self.limit.map_or(now, |earlier| earlier.since);
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(failed_turns - 1)).min(LONGEST_DELAY);
        let until = now + delay;

        self.enter_state(SessionState::Idle, reason, now);
        self.span_since = now;
        self.push_is_unanswered = false;
        self.limit = Some(Limited { since, failed_turns, until, is_stated: false, is_over: false });
        if let Some(reset) = reset {
            self.learn_reset(reset, now);
        }
    }

    /// Takes the stated end of the limit that holds it. A reset that has passed did not end the limit, and is ignored.
    pub fn learn_reset(&mut self, reset: WallTime, now: WallTime) {
        if let Some(limit) = self.holding_limit()
            && reset > now
            && reset.since(now) <= FURTHEST_RESET
        {
            self.limit = Some(Limited { until: reset, is_stated: true, ..limit });
        }
    }

    /// The limit that keeps it from working now.
    pub fn holding_limit(&self) -> Option<Limited> {
        self.limit.filter(|limit| self.state == SessionState::Idle && !limit.is_over)
    }

    /// Notes that its limit is over, if it is. The pause from here on is a span of its own: an ordinary stall.
    pub fn lift_limit_if_due(&mut self, now: WallTime) {
        if let Some(limit) = self.holding_limit().filter(|limit| limit.until <= now) {
            self.limit = Some(Limited { is_over: true, ..limit });
            self.span_since = limit.until;
        }
    }

    /// Its model has answered, or its turn ended in some other way than on a limit.
    pub fn forget_limit(&mut self) {
        self.limit = None;
        self.push_is_unanswered = false;
    }

    /// Whether its last turn ended on a limit. Waking it then only resumes that turn, and is no push of a night's.
    pub fn was_stopped_by_limit(&self) -> bool {
        self.state == SessionState::Idle && self.limit.is_some()
    }
}
