//! When a session may be typed at.

use super::{Duty, MOST_PUSHES, Nudge};
use crate::board::Board;
use crate::session::{Session, SessionId, SessionState};
use crate::task::Stage;
use crate::time::WallTime;

impl Nudge {
    /// Why it must not be typed into the pane of `session`.
    pub fn objection(&self, board: &Board<'_>, session: &Session, now: WallTime) -> Option<String> {
        if let Some(limit) = session.holding_limit() {
            return Some(format!("it is {}", limit.describe()));
        }

        let night = session.places.first().and_then(|place| board.night(&place.repo, now));
        let is_spent = night.is_some_and(|(_, night)| session.has_no_push_left(night));
        Some(match session.state {
            SessionState::Waiting => "it is waiting for a person".into(),
            SessionState::Unknown => "it has no hooks that could say that it is idle".into(),
            SessionState::Idle if !session.cannot_wake.is_empty() => session.cannot_wake.clone(),
            SessionState::Idle if is_spent && self.is_by_night() => {
                format!("it was already pushed {MOST_PUSHES} times")
            }
            SessionState::Idle if self.clear => return objection_to_clearing(board, &self.to),
            SessionState::Idle => return None,
            state => format!("it is {}", state.as_str()),
        })
    }
}

impl Session {
    /// Whether `night` may no longer wake it.
    pub fn has_no_push_left(&self, night: &Duty) -> bool {
        self.pushes_in(night) >= MOST_PUSHES && !self.was_stopped_by_limit()
    }
}

/// A context may go only when all that it knew is in git and in a note.
fn objection_to_clearing(board: &Board<'_>, id: &SessionId) -> Option<String> {
    let ledger = board.ledger;
    let theirs =
        ledger.tasks().iter().filter(|task| task.holder.as_ref().is_some_and(|holder| holder.owner.session == *id));
    let Some(last) = theirs.max_by_key(|task| (task.held_by().is_some(), task.since)) else {
        return Some("it has finished no task, so its context is all that there is of its work".into());
    };
    match last.stage {
        Stage::Closed { commit: Some(_) } if last.notes.iter().any(|note| note.by == ledger.address(id)) => None,
        Stage::Closed { commit: Some(_) } => Some(format!("it has written no hand-off note on task {}", last.id)),
        _ => Some(format!("its task {} has not been verified by `task done`", last.id)),
    }
}
