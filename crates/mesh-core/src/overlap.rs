//! Finds files that two sessions are changing at the same time.

use crate::bulletin::{Bulletin, Footprint};
use crate::claim::Targets;
use crate::conflict::Verdict;
use crate::ids::NodeId;
use crate::session::Name;
use crate::target::Target;

/// The files of one checkout that someone else is changing too.
pub struct Overlap<'a> {
    pub node: NodeId,
    pub theirs: &'a Footprint,
    /// The other session, if both work in the same checkout.
    pub neighbour: Option<&'a Name>,
    pub paths: Vec<&'a Target>,
}

/// The key under which a session is told, once, that someone else has changed `path` too.
///
/// `place` is their node's name, their checkout and their branch. Hooks and notices share it, so that whichever comes second stays silent.
pub fn told_key(verdict: Verdict, place: [&str; 3], path: &str) -> String {
    let kind = if verdict == Verdict::Conflict { "conflict" } else { "footprint" };
    let [node, checkout, branch] = place;
    format!("{kind}/{node}/{checkout}/{branch}/{path}")
}

/// The overlaps between `ours` and every other footprint, and between the sessions inside `ours`.
///
/// Branches that are not checked out are skipped, since nobody is working on them. So are folders that stand for many
/// changed files, since they do not say which files.
pub fn overlaps<'a>(bulletin: &'a Bulletin, me: NodeId, ours: &'a Footprint, shared: &[Target]) -> Vec<Overlap<'a>> {
    let counts = |path: &&Target| !path.covers_beneath() && !shared.iter().any(|shared| shared.contains(path));
    let files: Vec<_> = ours.paths.iter().filter(counts).collect();
    let targets = Targets::of_paths(ours.place.repo.clone(), files.iter().copied().cloned().collect());
    let mut found = Vec::new();
    for (node, theirs) in bulletin.footprints_over(&targets).filter(|(_, theirs)| !theirs.place.checkout.is_empty()) {
        if node != me || theirs.place.checkout != ours.place.checkout {
            let in_theirs: std::collections::BTreeSet<_> = theirs.paths.iter().collect();
            let paths = files.iter().copied().filter(|path| in_theirs.contains(path)).collect();
            found.push(Overlap { node, theirs, neighbour: None, paths });
        }
    }
    for (editor, edited) in &ours.editors {
        let paths = edited.iter().filter(counts).filter(|path| ours.editors_of(path).count() > 1).collect();
        found.push(Overlap { node: me, theirs: ours, neighbour: Some(editor), paths });
    }
    found.retain(|meeting| !meeting.paths.is_empty());
    found
}
