//! Tracks how long each watched session has been stalled, and decides when a duty fires. Repeats back off.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::limit::Limited;
use super::{Duty, Watch};
use crate::board::Board;
use crate::lifetime::SessionEnd;
use crate::session::{Session, SessionId, SessionState};
use crate::time::{Moment, WallTime};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3_600);
/// A machine that only restarts or changes networks is back within this.
const AWAY_AFTER: Duration = Duration::from_secs(30);
/// By then the session's node has read the exact reset from the client's transcript.
const RESET_IS_KNOWN_AFTER: Duration = Duration::from_secs(2);
const NEVER: Moment = Moment(u64::MAX);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stall {
    Idle,
    Waiting,
    /// It says that it is working, and has sent no event for too long.
    Silent,
    Dead,
    Unreachable,
    /// Nobody holds the seat, or there is no such session.
    Vacant,
}

impl Stall {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Waiting => "waiting",
            Self::Silent => "silent",
            Self::Dead => "dead",
            Self::Unreachable => "unreachable",
            Self::Vacant => "vacant",
        }
    }

    fn grace(self, idle_after: Duration) -> Duration {
        match self {
            Self::Idle | Self::Waiting | Self::Vacant => idle_after,
            Self::Unreachable => idle_after.min(AWAY_AFTER),
            Self::Dead | Self::Silent => Duration::ZERO,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Firing {
    /// Its position among the duties of the round.
    pub duty: usize,
    /// `None` for a seat that nobody holds.
    pub session: Option<SessionId>,
    pub stall: Stall,
    pub lasted: Duration,
    /// How often the duty has fired for this stall, counting this time.
    pub count: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StallTracker {
    stalls: BTreeMap<Option<SessionId>, Stalled>,
    /// A holder that dies loses its seat, and must still be reported.
    last_holder: Option<SessionId>,
    /// The start of each session's limit for which the duty has fired. A limit outlasts the stalls between its retries.
    #[serde(default)]
    reported_limits: BTreeMap<SessionId, WallTime>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Stalled {
    stall: Stall,
    /// When the stall began by the session's own clock. It distinguishes two stalls of the same kind.
    marker: WallTime,
    began: Moment,
    fired: u32,
    due: Moment,
    /// It has been announced as one that no nudge mends.
    #[serde(default)]
    is_unmended: bool,
}

/// The firings that are due, those of directors before those of the sessions that they direct.
///
/// Each duty comes with the time since it was last checked. That caps the age of a new stall, since other machines'
/// clocks may be wrong.
pub fn due_firings(
    duties: &mut [(&Duty, Duration, &mut StallTracker)],
    board: &Board<'_>,
    now: Moment,
    wall_time: WallTime,
) -> Vec<Firing> {
    duties.iter_mut().for_each(|(duty, unseen_for, tracker)| tracker.update(duty, board, now, wall_time, *unseen_for));
    let due = duties.iter().flat_map(|(_, _, tracker)| &tracker.stalls).filter(|(_, stalled)| stalled.due <= now);
    // A director that is idle while its worker has stalled is the one holding things up, however briefly it has been idle.
    // That does not hold where either is limited, since no one can mend that.
    let is_free = |id: &&SessionId| holding_limit(board, id).is_none();
    let workers = due.filter_map(|(id, _)| id.as_ref()).filter(is_free);
    let above: BTreeSet<_> = workers.flat_map(|id| board.directors(id)).filter(|id| is_free(&id)).collect();
    let mut firings = Vec::new();
    for (position, (duty, _, tracker)) in duties.iter_mut().enumerate() {
        for (id, stalled) in &mut tracker.stalls {
            if stalled.due <= now || (stalled.fired == 0 && id.as_ref().is_some_and(|id| above.contains(id))) {
                stalled.fired += 1;
                let backoff = duty.idle_after.saturating_mul(1 << stalled.fired.min(20));
                stalled.due = now + backoff.min(LONGEST_BACKOFF.max(duty.idle_after));
                if let Some(id) = id
                    && let Some(limit) = holding_limit(board, id)
                {
                    tracker.reported_limits.insert(id.clone(), limit.since);
                }
                let Stalled { stall, began, fired: count, .. } = *stalled;
                firings.push(Firing { duty: position, session: id.clone(), stall, lasted: now.since(began), count });
            }
        }
    }
    firings.sort_by_cached_key(|firing| firing.session.as_ref().map_or(0, |id| board.directors(id).len()));
    firings
}

impl StallTracker {
    /// Records the holder of a watched seat at once, in case it dies before the first check.
    pub fn begin(duty: &Duty, board: &Board<'_>) -> Self {
        let mut tracker = Self::default();
        tracker.current_stalls(duty, board);
        tracker
    }

    /// Whether the present stall of `session` has been announced as one that no nudge mends.
    pub fn is_unmended(&self, session: &Option<SessionId>) -> bool {
        self.stalls.get(session).is_some_and(|stalled| stalled.is_unmended)
    }

    pub fn mark_unmended(&mut self, session: &Option<SessionId>) {
        if let Some(stalled) = self.stalls.get_mut(session) {
            stalled.is_unmended = true;
        }
    }

    fn update(&mut self, duty: &Duty, board: &Board<'_>, now: Moment, wall_time: WallTime, unseen_for: Duration) {
        let found = self.current_stalls(duty, board);
        let mut earlier = std::mem::take(&mut self.stalls);
        for (id, (stall, marker)) in found {
            let began = now - marker.map_or(Duration::ZERO, |since| wall_time.since(since).min(unseen_for));
            let marker = marker.unwrap_or_default();
            let due = began + stall.grace(duty.idle_after);
            let new = Stalled { stall, marker, began, fired: 0, due, is_unmended: false };
            let same = earlier.remove(&id).filter(|known| known.stall == stall && known.marker == marker);
            let mut stalled = same.unwrap_or(new);
            if let Some(id) = id.as_ref().filter(|_| stall == Stall::Idle) {
                stalled.due = self.due_after_limit(duty, board, id, &stalled).unwrap_or(stalled.due);
            }
            self.stalls.insert(id, stalled);
        }

        let limit_start = |id: &SessionId| Some(board.bulletin.session(id)?.limit?.since);
        self.reported_limits.retain(|id, since| limit_start(id) == Some(*since));
    }

    /// When to fire for an idle session that a limit stopped: once if the limit is long, and as soon as it is over.
    fn due_after_limit(&self, duty: &Duty, board: &Board<'_>, id: &SessionId, stalled: &Stalled) -> Option<Moment> {
        let limit = board.bulletin.session(id)?.limit?;
        if limit.is_over {
            return (stalled.fired == 0).then_some(stalled.began);
        }

        let is_long = limit.length() > duty.idle_after;
        let is_news = self.reported_limits.get(id) != Some(&limit.since);
        Some(if is_long && is_news { stalled.began + RESET_IS_KNOWN_AFTER } else { NEVER })
    }

    fn current_stalls(&mut self, duty: &Duty, board: &Board<'_>) -> Vec<(Option<SessionId>, ObservedStall)> {
        let of = |id: &SessionId| observe(board, id).map(|observe| (Some(id.clone()), observe));
        match &duty.watch {
            Watch::Session(id) => of(id).into_iter().collect(),
            Watch::Seat(seat) => {
                if let Some(holder) = board.seat_holder(&duty.repo, seat) {
                    return of(self.last_holder.insert(holder)).into_iter().collect();
                }
                let is_gone = |(_, (stall, _)): &(_, ObservedStall)| matches!(stall, Stall::Dead | Stall::Unreachable);
                vec![self.last_holder.as_ref().and_then(of).filter(is_gone).unwrap_or((None, (Stall::Vacant, None)))]
            }
            Watch::Repository => {
                // A session that was closed on purpose, or before the night began, is no alarm.
                let stays = |(_, session): &(_, &Session)| {
                    session.state != SessionState::Dead
                        || (session.end() == Some(SessionEnd::ProcessGone) && session.state_since >= duty.added)
                };
                let all = board
                    .bulletin
                    .sessions()
                    .filter(stays)
                    .map(|(node, session)| SessionId { node, name: session.name.clone() });
                all.filter(|id| board.is_standalone_agent(id, &duty.repo)).filter_map(|id| of(&id)).collect()
            }
        }
    }
}

/// A stall, and when it began by its own machine's clock.
type ObservedStall = (Stall, Option<WallTime>);

/// The limit that holds a session, as far as its node can be heard.
pub(super) fn holding_limit(board: &Board<'_>, id: &SessionId) -> Option<Limited> {
    let session = board.bulletin.session(id)?;
    session.holding_limit().filter(|_| board.session_state(&id.node, session) == SessionState::Idle)
}

fn observe(board: &Board<'_>, id: &SessionId) -> Option<ObservedStall> {
    let Some(session) = board.bulletin.session(id) else { return Some((Stall::Vacant, None)) };
    let since = Some(session.state_since);
    match board.session_state(&id.node, session) {
        _ if session.finished => None,
        // A limit's end begins a new span, and with it a new stall.
        SessionState::Idle => Some((Stall::Idle, Some(session.span_since))),
        SessionState::Waiting => Some((Stall::Waiting, since)),
        SessionState::Dead => Some((Stall::Dead, since)),
        SessionState::Unreachable => Some((Stall::Unreachable, None)),
        SessionState::Working | SessionState::InTool if session.silent => {
            Some((Stall::Silent, Some(session.last_active)))
        }
        _ => None,
    }
}
