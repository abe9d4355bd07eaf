//! Tells this node's sessions, once, when someone else begins to change a file that they have changed.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use mesh_core::bulletin::{Footprint, Record};
use mesh_core::claim::Targets;
use mesh_core::event::Event;
use mesh_core::meeting::{Meeting, meetings};
use mesh_core::session::{Name, SessionId, SessionState};
use mesh_core::target::Target;
use mesh_proto::views::Viewer;

use super::SHELF;
use crate::node::Node;
use crate::store::file;

impl Node {
    pub fn note_meetings(&self) {
        if !self.footprints.may_have_met.swap(false, Ordering::SeqCst) {
            return;
        }
        let mut events = Vec::new();
        for (id, clone) in self.footprints.clones.lock().iter_mut() {
            let mut has_changed = false;
            for (key, site) in clone.sites.iter_mut().filter(|(_, site)| !site.place.checkout.is_empty()) {
                let earlier = std::mem::take(&mut site.met);
                if let Some(Record::Footprint(ours)) = self.records.own(key).as_deref() {
                    self.view(None, |view| {
                        for mut meeting in meetings(view.board.bulletin, view.board.me, ours, &clone.shared) {
                            let with =
                                format!("{}/{}/{:?}", meeting.node, meeting.theirs.place.checkout, meeting.neighbour);
                            let key = |path: &Target| format!("{with}/{}", path.key());
                            site.met.extend(meeting.paths.iter().map(|path| key(path)));
                            meeting.paths.retain(|path| !earlier.contains(&key(path)));
                            events.extend(announcements(view, ours, &meeting));
                        }
                    });
                }
                has_changed |= earlier != site.met;
            }
            self.store.stage(has_changed.then(|| file(SHELF, id, Some(&*clone))));
        }
        events.into_iter().for_each(|event| self.record(event));
    }
}

fn announcements(view: &Viewer<'_>, ours: &Footprint, meeting: &Meeting<'_>) -> Vec<Event> {
    if meeting.paths.is_empty() {
        return Vec::new();
    }
    let board = &view.board;
    let files = Targets::of_paths(ours.place.repo.clone(), meeting.paths.iter().copied().cloned().collect());
    let theirs = &meeting.theirs.place;
    let who = match meeting.neighbour.or_else(|| meeting.theirs.editors_of(meeting.paths[0]).next()) {
        Some(name) => board.ledger.address(&SessionId { node: meeting.node, name: name.clone() }),
        None => format!("{} on {}", theirs.checkout, board.ledger.node_name(&meeting.node)),
    };
    let branch = if theirs.branch.is_empty() { String::new() } else { format!(", on branch {}", theirs.branch) };
    let text = format!("{} is also being changed by {who}{branch}", files.summary());
    let event = Event { repo: files.repo, ..Event::new(view.wall_time, "footprint_overlap", text) };

    let mut told: BTreeSet<&Name> = meeting.paths.iter().flat_map(|path| ours.editors_of(path)).collect();
    if told.is_empty() {
        let local = board.bulletin.sessions_of(board.me).filter(|session| session.state != SessionState::Dead);
        let here = local.filter(|session| session.places.iter().any(|place| place.checkout == ours.place.checkout));
        told = here.map(|session| &session.name).collect();
    }
    told.retain(|name| Some(*name) != meeting.neighbour);
    let subject = meeting.paths[0].path();
    let to =
        |name: &Name| event.clone().of(&SessionId { node: board.me, name: name.clone() }, &event.repo, subject).told();
    if told.is_empty() { vec![Event { subject: subject.into(), ..event }] } else { told.into_iter().map(to).collect() }
}
