//! When the command of a `run` is asked to stop, and when it is killed.
//!
//! The kill always comes before the holder's lease ends, so the command never runs while another may hold its claim.

use std::time::Duration;

use crate::time::Moment;

/// How often a deadline must be compared with the clock. A timer will not do, since timers stand still during suspend.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(25);
const LONGEST_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deadline {
    /// When the command gets SIGTERM.
    pub stop_at: Moment,
    /// When it gets SIGKILL.
    pub kill_at: Moment,
}

impl Deadline {
    /// The deadline for a claim that is certain until `held_until`. The grace is a tenth of `ttl`, up to a limit.
    pub fn before(held_until: Moment, ttl: Duration) -> Self {
        let kill_at = held_until - CHECK_INTERVAL * 2;
        let grace = (ttl / 10).min(LONGEST_GRACE);
        Self { stop_at: kill_at - grace, kill_at }
    }

    /// Starts the grace at `now`, unless it has started already. Neither time ever moves later.
    pub fn brought_forward(self, now: Moment) -> Self {
        let grace = self.kill_at.since(self.stop_at);
        Self { stop_at: self.stop_at.min(now), kill_at: self.kill_at.min(now + grace) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deadline(stop_at: u64, kill_at: u64) -> Deadline {
        Deadline { stop_at: Moment(stop_at), kill_at: Moment(kill_at) }
    }

    #[test]
    fn the_kill_comes_before_the_lease_ends_and_the_grace_is_capped() {
        let held_until = Moment(100_000);
        assert_eq!(Deadline::before(held_until, Duration::from_secs(10)), deadline(98_950, 99_950));
        assert_eq!(Deadline::before(held_until, Duration::from_secs(600)), deadline(94_950, 99_950));
    }

    #[test]
    fn stopping_early_keeps_the_grace_and_never_extends_it() {
        let planned = deadline(9_000, 10_000);
        assert_eq!(planned.brought_forward(Moment(2_000)), deadline(2_000, 3_000));
        assert_eq!(planned.brought_forward(Moment(9_500)), planned);
    }
}
