//! The line of history that a change to a gossiped record deserves.

use crate::bulletin::Record;
use crate::event::Event;
use crate::ids::NodeId;
pub use crate::overlap_notices::Overlaps;
use crate::session::{Session, SessionId, SessionState};
use crate::text::clip;
use crate::time::WallTime;

const INTENT_SHOWN: usize = 120;

/// The event for a record of `owner` that changed from `old` to `new`, if that is worth a line.
pub fn event_of(owner: NodeId, old: Option<&Record>, new: Option<&Record>, at: WallTime) -> Option<Event> {
    let about = |session: &Session, kind: &str, what: &str| {
        let id = SessionId { node: owner, name: session.name.clone() };
        let repo = session.places.first().map(|place| place.repo.clone()).unwrap_or_default();
        Event::new(at, kind, what.to_owned()).of(&id, &repo, session.name.as_str())
    };
    let is_dead = |session: &Session| session.state == SessionState::Dead;

    Some(match (old, new) {
        (None, Some(Record::Claim(claim))) => {
            let colon = if claim.intent.is_empty() { "" } else { ": " };
            let what = format!("claimed{colon}{}", clip(&claim.intent, INTENT_SHOWN));
            Event::about_claim(at, "claim_announced", claim, &what)
        }
        (Some(Record::Claim(claim)), None) => Event::about_claim(at, "claim_released", claim, "released"),
        (None, Some(Record::Notice(notice))) => Event { tell: false, ..notice.event.clone() },
        (None, Some(Record::Session(new))) if !is_dead(new) => about(new, "session_started", "began"),
        (Some(Record::Session(old)), Some(Record::Session(new))) => match (is_dead(old), is_dead(new)) {
            (false, true) => about(new, "session_ended", &new.reason),
            (true, false) => about(new, "session_started", "resumed"),
            _ => return None,
        },
        _ => return None,
    })
}
