//! When a claim or a session ends by itself. Only its own node can tell.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::claim::Claim;
pub use crate::deprecated::lifetime::*;
use crate::ids::Process;
use crate::ledger::{Grant, GrantState};
use crate::session::{Session, SessionState};
use crate::time::{Moment, WallTime};

/// With no process to watch, this long without activity ends a session and its claims.
pub const INACTIVE_FOR: Duration = Duration::from_secs(8 * 3_600);
pub const DEAD_LISTED_FOR: Duration = Duration::from_secs(3_600);
/// Activity is gossiped no more often than this.
pub const ACTIVITY_RESOLUTION: Duration = Duration::from_secs(60);
/// The stored and printed form of [`SessionEnd::ProcessGone`].
pub const PROCESS_GONE: &str = "its process is gone";

/// Whether a process runs. Only `Gone` may end a claim or a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    Gone,
    Unknown(Doubt),
}

impl Liveness {
    pub fn is_gone(self) -> bool {
        self == Self::Gone
    }

    pub fn doubt(self) -> Option<Doubt> {
        match self {
            Self::Unknown(doubt) => Some(doubt),
            Self::Alive | Self::Gone => None,
        }
    }
}

/// Why a node cannot check a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    OtherUser,
    OtherNamespace,
    NoDescriptors,
    /// Also stands for any cause that a later version adds.
    #[serde(other)]
    Unreadable,
}

impl Doubt {
    /// Its name in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::OtherUser => "other_user",
            Self::OtherNamespace => "other_namespace",
            Self::NoDescriptors => "no_descriptors",
            Self::Unreadable => "unreadable",
        }
    }

    pub fn from_code(code: &str) -> Self {
        let known = [Self::OtherUser, Self::OtherNamespace, Self::NoDescriptors];
        known.into_iter().find(|doubt| doubt.code() == code).unwrap_or(Self::Unreadable)
    }

    /// What the board says of the claim or session.
    pub fn remark(self) -> String {
        match self {
            // The namespace may have ended with its container. The process can then never be checked, so name the way
            // out.
            Self::OtherNamespace => format!("its process cannot be checked: {self}; if it has gone, `release --force`"),
            _ => format!("its process cannot be checked: {self}"),
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherUser => "it runs as another user",
            Self::OtherNamespace => "it is in another PID namespace",
            Self::NoDescriptors => "the node is out of file descriptors",
            Self::Unreadable => "the system does not show it",
        })
    }
}

/// Why a node ends a claim of its own accord.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimEnd {
    WaiterLeft,
    ProcessEnded,
    CommandEnded,
    TimeUp,
    SessionEnded,
    SessionInactive,
}

impl ClaimEnd {
    /// As the history records it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::WaiterLeft => "its waiter left",
            Self::ProcessEnded => "its process ended",
            Self::CommandEnded => "its command ended",
            Self::TimeUp => "its time was up",
            Self::SessionEnded => "its session ended",
            Self::SessionInactive => "its session was inactive for 8 hours",
        }
    }
}

/// Why a session is dead.
///
/// Records hold it as the session's `reason`, which is all that older nodes read. Only this type converts the two.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SessionEnd {
    /// It died without saying so.
    ProcessGone,
    /// Its client closed it, with these words.
    Closed(String),
}

impl SessionEnd {
    pub fn from_reason(reason: &str) -> Self {
        if reason == PROCESS_GONE { Self::ProcessGone } else { Self::Closed(reason.to_owned()) }
    }

    pub fn into_reason(self) -> String {
        match self {
            Self::ProcessGone => PROCESS_GONE.to_owned(),
            // In quotes, so that a client's words never read back as the node's own finding.
            Self::Closed(words) if words == PROCESS_GONE => format!("\"{words}\""),
            Self::Closed(words) => words,
        }
    }
}

/// Whether a session at work has sent nothing for longer than thinking, or a tool, can explain.
pub fn is_silent(session: &Session, now: Moment) -> bool {
    silent_from(session).is_some_and(|from| now >= from)
}

/// When a session at work becomes silent if it sends nothing more.
pub fn silent_from(session: &Session) -> Option<Moment> {
    let longest = Duration::from_mins(if session.state == SessionState::InTool { 60 } else { 15 });
    session.state.is_busy().then(|| Moment(session.last_active.0) + longest + ACTIVITY_RESOLUTION)
}

/// Decides whether a node's own sessions and claims have ended, given the time and a probe for processes.
pub struct LivenessCheck<'a> {
    pub now: Moment,
    /// False only for a process that is [`Liveness::Gone`].
    pub is_alive: &'a dyn Fn(&Process) -> bool,
}

impl LivenessCheck<'_> {
    /// Why `claim` is over, if it is.
    pub fn cause_of_end(&self, claim: &Claim, grant: Option<&Grant>, session: &Session) -> Option<ClaimEnd> {
        let is_gone = |process: &Option<Process>| process.is_some_and(|process| !(self.is_alive)(&process));
        match grant.map(|grant| &grant.standing) {
            Some(GrantState::Revoking(_)) => None,
            Some(GrantState::Waiting { waiter, .. }) if is_gone(waiter) => Some(ClaimEnd::WaiterLeft),
            _ if is_gone(&claim.process) => Some(ClaimEnd::ProcessEnded),
            // A task's process outlives its workers, and a worker's release may have found the node down.
            _ if is_gone(&claim.run) => Some(ClaimEnd::CommandEnded),
            Some(GrantState::Waiting { waiter: Some(_), .. }) => None,
            _ if claim.ends_at.is_some_and(|end| self.now >= end) => Some(ClaimEnd::TimeUp),
            // `--for` says how long, so it is not cut short.
            _ if claim.process.is_some() || claim.ends_at.is_some() => None,
            _ => self.is_inactive(session).then_some(ClaimEnd::SessionInactive),
        }
    }

    /// [`Self::cause_of_end`], in words.
    pub fn end_of(&self, claim: &Claim, grant: Option<&Grant>, session: &Session) -> Option<&'static str> {
        self.cause_of_end(claim, grant, session).map(ClaimEnd::as_str)
    }

    pub fn has_died(&self, session: &Session) -> bool {
        session.state != SessionState::Dead && session.process.is_some_and(|process| !(self.is_alive)(&process))
    }

    /// Whether a session that holds nothing may leave the board.
    pub fn is_over(&self, session: &Session, has_unlanded_work: bool) -> bool {
        match session.state {
            SessionState::Dead => !has_unlanded_work && self.idle_for(session) >= DEAD_LISTED_FOR,
            // The exit of a process in another PID namespace cannot be observed, so only inactivity ends its session.
            _ if session.process.is_none() || session.doubt() == Some(Doubt::OtherNamespace) => {
                self.is_inactive(session)
            }
            _ => false,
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
    use crate::session::{Place, SessionId, Unchecked};

    const LIVE: Process = Process { pid: 1, started: 1, boot: 1 };
    const GONE: Process = Process { pid: 2, ..LIVE };

    fn at(span: Duration) -> LivenessCheck<'static> {
        LivenessCheck { now: Moment(0) + span, is_alive: &|process| *process == LIVE }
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
    fn no_words_of_a_client_read_back_as_a_process_that_vanished() {
        let read_back = |end: SessionEnd| SessionEnd::from_reason(&end.into_reason());
        assert_eq!(read_back(SessionEnd::ProcessGone), SessionEnd::ProcessGone);
        assert_eq!(read_back(SessionEnd::Closed("ended".into())), SessionEnd::Closed("ended".into()));
        assert_ne!(read_back(SessionEnd::Closed(PROCESS_GONE.into())), SessionEnd::ProcessGone);
    }

    #[test]
    fn a_cause_of_doubt_from_a_later_version_is_still_a_doubt() {
        let decoded: Doubt = crate::codec::decode(&crate::codec::encode("not_yet_invented")).unwrap();
        assert_eq!(decoded, Doubt::Unreadable);
    }

    #[test]
    fn a_session_in_another_namespace_leaves_the_board_once_it_is_inactive() {
        let with_doubt = |doubt| Session {
            process: Some(LIVE),
            unchecked: vec![Unchecked { process: LIVE, doubt }],
            ..Session::new("s".into(), WallTime(0))
        };
        assert!(!at(INACTIVE_FOR / 2).is_over(&with_doubt(Doubt::OtherNamespace), false));
        assert!(at(INACTIVE_FOR).is_over(&with_doubt(Doubt::OtherNamespace), false));
        assert!(!at(INACTIVE_FOR).is_over(&with_doubt(Doubt::NoDescriptors), false));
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
