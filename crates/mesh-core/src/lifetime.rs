//! When a claim or a session ends by itself. Only its own node can tell.

use std::time::Duration;

use crate::claim::Claim;
use crate::ids::Process;
use crate::ledger::{Grant, Standing};
use crate::session::{Session, SessionState};
use crate::time::{Moment, WallTime};

/// With no process to watch, this long without activity ends a session and its claims.
pub const INACTIVE_FOR: Duration = Duration::from_secs(8 * 3_600);
pub const DEAD_LISTED_FOR: Duration = Duration::from_secs(3_600);
/// Activity is gossiped no more often than this.
pub const ACTIVITY_GRAIN: Duration = Duration::from_secs(60);
/// The reason of a session that died without saying so.
pub const PROCESS_GONE: &str = "its process is gone";

/// Whether a session at work has sent nothing for longer than thinking, or a tool, can explain.
pub fn is_silent(session: &Session, now: Moment) -> bool {
    let longest = Duration::from_mins(if session.state == SessionState::InTool { 60 } else { 15 });
    session.state.is_busy() && WallTime(now.0).since(session.last_active) >= longest + ACTIVITY_GRAIN
}

/// What a node knows about its own sessions just now.
pub struct Present<'a> {
    pub now: Moment,
    pub is_alive: &'a dyn Fn(&Process) -> bool,
}

impl Present<'_> {
    /// Why `claim` is over, if it is.
    pub fn end_of(&self, claim: &Claim, grant: Option<&Grant>, session: &Session) -> Option<&'static str> {
        let is_gone = |process: &Option<Process>| process.is_some_and(|process| !(self.is_alive)(&process));
        match grant.map(|grant| &grant.standing) {
            Some(Standing::Revoking(_)) => None,
            Some(Standing::Waiting { waiter, .. }) if is_gone(waiter) => Some("its waiter left"),
            _ if is_gone(&claim.process) => Some("its process ended"),
            // A task's process outlives its workers, and its release may have met no node.
            _ if is_gone(&claim.run) => Some("its command ended"),
            Some(Standing::Waiting { waiter: Some(_), .. }) => None,
            _ if claim.ends_at.is_some_and(|end| self.now >= end) => Some("its time was up"),
            // `--for` says how long, so it is not cut short.
            _ if claim.process.is_some() || claim.ends_at.is_some() => None,
            _ => self.is_inactive(session).then_some("its session was inactive for 8 hours"),
        }
    }

    pub fn has_died(&self, session: &Session) -> bool {
        session.state != SessionState::Dead && session.process.is_some_and(|process| !(self.is_alive)(&process))
    }

    /// Whether a session that holds nothing may leave the board.
    pub fn is_over(&self, session: &Session, has_unlanded_work: bool) -> bool {
        match session.state {
            SessionState::Dead => !has_unlanded_work && self.idle_for(session) >= DEAD_LISTED_FOR,
            _ => session.process.is_none() && self.is_inactive(session),
        }
    }

    fn is_inactive(&self, session: &Session) -> bool {
        self.idle_for(session) >= INACTIVE_FOR
    }

    fn idle_for(&self, session: &Session) -> Duration {
        WallTime(self.now.0).since(session.last_active)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::claim::{Owner, Targets};
    use crate::ids::{ClaimId, NodeId};
    use crate::session::{Place, SessionId};

    const LIVE: Process = Process { pid: 1, started: 1, boot: 1 };
    const GONE: Process = Process { pid: 2, ..LIVE };

    fn at(span: Duration) -> Present<'static> {
        Present { now: Moment(0) + span, is_alive: &|process| *process == LIVE }
    }

    fn claim(process: Option<Process>, ends_at: Option<Moment>) -> Claim {
        let session = SessionId { node: NodeId([1; 32]), name: "s".into() };
        let owner = Owner { session, place: Place::default(), whole_checkout: false };
        Claim { process, ends_at, ..Claim::new(ClaimId::from_random(1), owner, Targets::default(), WallTime(0)) }
    }

    #[test]
    fn inactivity_ends_only_a_claim_with_no_process_and_no_set_time() {
        let session = Session::new("s".into(), WallTime(0));
        let end = |span, claim: Claim| at(span).end_of(&claim, None, &session);
        assert_eq!(end(INACTIVE_FOR - Duration::from_secs(1), claim(None, None)), None);
        assert_eq!(end(INACTIVE_FOR, claim(None, None)), Some("its session was inactive for 8 hours"));
        assert_eq!(end(INACTIVE_FOR, claim(Some(LIVE), None)), None);
        assert_eq!(end(INACTIVE_FOR, claim(None, Some(Moment(u64::MAX)))), None);
        assert_eq!(end(Duration::ZERO, claim(Some(GONE), None)), Some("its process ended"));
        let run = |warden| Claim { run: Some(warden), ..claim(Some(LIVE), None) };
        assert_eq!([LIVE, GONE].map(|warden| end(Duration::ZERO, run(warden))), [None, Some("its command ended")]);
        assert_eq!(end(Duration::from_secs(1), claim(Some(LIVE), Some(Moment(1_000)))), Some("its time was up"));
    }

    #[test]
    fn silence_is_reported_after_15_minutes_of_work_or_60_in_a_tool_and_never_while_idle() {
        let silent_at = |state| {
            let session = Session { state, ..Session::new("s".into(), WallTime(0)) };
            [15, 16, 60, 61].map(|minutes| is_silent(&session, Moment(minutes * 60_000)))
        };
        assert_eq!(silent_at(SessionState::Working), [false, true, true, true]);
        assert_eq!(silent_at(SessionState::InTool), [false, false, false, true]);
        assert_eq!(silent_at(SessionState::Idle), [false; 4]);
    }

    #[test]
    fn a_dead_session_stays_listed_for_an_hour_or_while_it_has_unlanded_work() {
        let dead = Session { state: SessionState::Dead, ..Session::new("s".into(), WallTime(0)) };
        assert!(!at(DEAD_LISTED_FOR / 2).is_over(&dead, false));
        assert!(at(DEAD_LISTED_FOR).is_over(&dead, false));
        assert!(!at(DEAD_LISTED_FOR * 100).is_over(&dead, true));
    }
}
