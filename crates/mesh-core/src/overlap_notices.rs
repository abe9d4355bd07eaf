//! The notices that sessions get when someone else changes the same file, or the same lines.

use std::collections::{BTreeMap, BTreeSet};

use crate::board::Board;
use crate::bulletin::Footprint;
use crate::claim::Targets;
use crate::conflict::{Finding, Verdict, compare, describe_lines};
use crate::event::Event;
use crate::overlap::{Overlap, overlaps, told_key};
use crate::session::{Name, SessionId, SessionState};
use crate::target::Target;
use crate::time::WallTime;

/// Where others change the same files as one footprint of this node.
#[derive(Default)]
pub struct Overlaps {
    /// One key for each path and each other party, and one more if they conflict there.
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
        Self::unheard(board, ours, shared, announced, at, |_, _| true)
    }

    /// The same, but a session is told only if `is_news` says that it has yet to hear of that [`told_key`].
    pub fn unheard(
        board: &Board<'_>,
        ours: &Footprint,
        shared: &[Target],
        announced: &BTreeSet<String>,
        at: WallTime,
        mut is_news: impl FnMut(&Name, &str) -> bool,
    ) -> Self {
        let mut found = Self::default();
        for overlap in overlaps(board.bulletin, board.me, ours, shared) {
            let party = format!("{}/{}/{:?}", overlap.node, overlap.theirs.place.checkout, overlap.neighbour);
            let conflicts = conflicts_in(ours, &overlap);
            let mut shared_files = Vec::new();
            let notice = Notice { board, ours, overlap: &overlap, at };

            for &path in &overlap.paths {
                let key = format!("{party}/{}", path.key());
                match conflicts.get(path.path()) {
                    Some(finding) => {
                        let conflict_key = format!("conflict/{key}");
                        if !announced.contains(&conflict_key) {
                            found.events.extend(notice.events(&[path], Some(finding), &mut is_news));
                        }
                        found.all.insert(conflict_key);
                    }
                    None if !announced.contains(&key) => shared_files.push(path),
                    None => {}
                }
                found.all.insert(key);
            }
            found.events.extend(notice.events(&shared_files, None, &mut is_news));
        }
        found
    }
}

/// The conflicts that are certain without git: in files that both changed from one version, with no commit in common.
fn conflicts_in(ours: &Footprint, overlap: &Overlap<'_>) -> BTreeMap<String, Finding> {
    let (ours, theirs) = (ours.side(), overlap.theirs.side());
    let may_be_stacked = ours.shared_commit(&theirs).is_some() || ours.changes.is_long() || theirs.changes.is_long();
    if overlap.neighbour.is_some() || may_be_stacked {
        return BTreeMap::new();
    }
    let conflicts = compare(&ours, &theirs).into_iter().filter(|finding| finding.reason.verdict() == Verdict::Conflict);
    conflicts.map(|finding| (finding.path.clone(), finding)).collect()
}

struct Notice<'a> {
    board: &'a Board<'a>,
    ours: &'a Footprint,
    overlap: &'a Overlap<'a>,
    at: WallTime,
}

impl Notice<'_> {
    /// One event for each session that must be told, or one for the history alone.
    fn events(
        &self,
        paths: &[&Target],
        conflict: Option<&Finding>,
        is_news: &mut impl FnMut(&Name, &str) -> bool,
    ) -> Vec<Event> {
        let node = self.board.ledger.node_name(&self.overlap.node);
        let theirs = &self.overlap.theirs.place;
        let key = |verdict, path: &Target| told_key(verdict, [&node, &theirs.checkout, &theirs.branch], path.path());

        let mut events = Vec::new();
        for name in self.sessions_to_tell(paths) {
            let is_unheard = |path: &&Target| {
                // Whoever hears of a conflict has heard of the overlap too.
                let overlap_is_news = is_news(name, &key(Verdict::SameFile, path));
                if conflict.is_some() { is_news(name, &key(Verdict::Conflict, path)) } else { overlap_is_news }
            };
            let unheard: Vec<&Target> = paths.iter().copied().filter(is_unheard).collect();
            let session = Some(SessionId { node: self.board.me, name: name.clone() });
            events.extend(self.event(&unheard, conflict).map(|event| Event { session, ..event }.told()));
        }
        if events.is_empty() { Vec::from_iter(self.event(paths, conflict)) } else { events }
    }

    fn event(&self, paths: &[&Target], conflict: Option<&Finding>) -> Option<Event> {
        let Overlap { node, theirs, neighbour, .. } = self.overlap;
        let first = paths.first()?;
        let who = match neighbour.or_else(|| theirs.editors_of(first).next()) {
            Some(name) => self.board.ledger.address(&SessionId { node: *node, name: name.clone() }),
            None => format!("{} on {}", theirs.place.checkout, self.board.ledger.node_name(node)),
        };
        let branch = &theirs.place.branch;
        let place = match neighbour {
            Some(_) => ", in this same checkout".to_owned(),
            None if branch.is_empty() => String::new(),
            None => format!(", on branch {branch}"),
        };
        let outcome = match conflict {
            Some(Finding { lines, reason, .. }) if lines.is_empty() => format!("; it conflicts: {}", reason.describe()),
            Some(Finding { lines, .. }) => format!("; it conflicts in {}", describe_lines(lines)),
            None => String::new(),
        };

        let files = Targets::of_paths(self.ours.place.repo.clone(), paths.iter().copied().cloned().collect());
        let text = format!("{} is also being changed by {who}{place}{outcome}", files.summary());
        Some(Event { repo: files.repo, subject: first.path().into(), ..Event::new(self.at, "footprint_overlap", text) })
    }

    /// Those that edited the files, or failing any, all that work in the checkout.
    fn sessions_to_tell(&self, paths: &[&Target]) -> BTreeSet<&Name> {
        let mut told: BTreeSet<&Name> = paths.iter().flat_map(|path| self.ours.editors_of(path)).collect();
        if told.is_empty() {
            let checkout = &self.ours.place.checkout;
            let live = self.board.bulletin.sessions_of(self.board.me).filter(|one| one.state != SessionState::Dead);
            let here = live.filter(|session| session.places.iter().any(|place| place.checkout == *checkout));
            told = here.map(|session| &session.name).collect();
        }
        told.retain(|name| Some(*name) != self.overlap.neighbour);
        told
    }
}
