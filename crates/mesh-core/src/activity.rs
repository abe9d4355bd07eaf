//! The line of history that a change to a gossiped record deserves, and those for overlapping footprints.

use std::collections::BTreeSet;

use crate::board::Board;
use crate::bulletin::{Footprint, Record};
use crate::claim::Targets;
use crate::event::Event;
use crate::ids::NodeId;
use crate::overlap::{Overlap, overlaps};
use crate::session::{Name, Session, SessionId, SessionState};
use crate::target::Target;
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

/// Where others change the same files as one footprint of this node.
#[derive(Default)]
pub struct Overlaps {
    /// One key for each path and each other party.
    pub all: BTreeSet<String>,
    /// What to tell of those that are new.
    pub events: Vec<Event>,
}

impl Overlaps {
    /// `announced` is [`Self::all`] from the last time.
    pub fn of(
        board: &Board<'_>,
        ours: &Footprint,
        shared: &[Target],
        announced: &BTreeSet<String>,
        at: WallTime,
    ) -> Self {
        let mut found = Self::default();
        for mut overlap in overlaps(board.bulletin, board.me, ours, shared) {
            let party = format!("{}/{}/{:?}", overlap.node, overlap.theirs.place.checkout, overlap.neighbour);
            let key = |path: &Target| format!("{party}/{}", path.key());
            found.all.extend(overlap.paths.iter().map(|path| key(path)));

            overlap.paths.retain(|path| !announced.contains(&key(path)));
            found.events.extend(announce(board, ours, &overlap, at));
        }
        found
    }
}

/// One event for each session that must be told, or one for the history alone.
fn announce(board: &Board<'_>, ours: &Footprint, overlap: &Overlap<'_>, at: WallTime) -> Vec<Event> {
    let Some(first_path) = overlap.paths.first() else { return Vec::new() };
    let theirs = &overlap.theirs.place;
    let who = match overlap.neighbour.or_else(|| overlap.theirs.editors_of(first_path).next()) {
        Some(name) => board.ledger.address(&SessionId { node: overlap.node, name: name.clone() }),
        None => format!("{} on {}", theirs.checkout, board.ledger.node_name(&overlap.node)),
    };
    let branch = if theirs.branch.is_empty() { String::new() } else { format!(", on branch {}", theirs.branch) };
    let files = Targets::of_paths(ours.place.repo.clone(), overlap.paths.iter().copied().cloned().collect());
    let text = format!("{} is also being changed by {who}{branch}", files.summary());
    let event =
        Event { repo: files.repo, subject: first_path.path().into(), ..Event::new(at, "footprint_overlap", text) };

    let told = sessions_to_tell(board, ours, overlap);
    if told.is_empty() {
        return vec![event];
    }
    let to = |name: &Name| Event { session: Some(SessionId { node: board.me, name: name.clone() }), ..event.clone() };
    told.into_iter().map(|name| to(name).told()).collect()
}

/// Those that edited the files, or failing any, all that work in the checkout.
fn sessions_to_tell<'a>(board: &Board<'a>, ours: &'a Footprint, overlap: &Overlap<'_>) -> BTreeSet<&'a Name> {
    let mut told: BTreeSet<&Name> = overlap.paths.iter().flat_map(|path| ours.editors_of(path)).collect();
    if told.is_empty() {
        let live = board.bulletin.sessions_of(board.me).filter(|session| session.state != SessionState::Dead);
        let here = live.filter(|session| session.places.iter().any(|place| place.checkout == ours.place.checkout));
        told = here.map(|session| &session.name).collect();
    }
    told.retain(|name| Some(*name) != overlap.neighbour);
    told
}
