//! One party to a comparison, and how its changes look from another commit.

use std::collections::{BTreeMap, BTreeSet};

use super::hunk::compose;
use super::{Changes, FileChange, Files, Hunk, ObjectId};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Side {
    pub changes: Changes,
    /// Changed paths of which nothing more is known. A folder ends in `/`, and the root is `.`.
    pub undescribed: BTreeSet<String>,
}

impl Side {
    /// `paths` are all that it has changed, as a footprint spells them.
    pub fn new<'a>(changes: Changes, paths: impl IntoIterator<Item = &'a str>) -> Self {
        let side = Self { changes, undescribed: BTreeSet::new() };
        let described: BTreeSet<&str> = side.paths().chain(side.changes.restored.iter().map(String::as_str)).collect();
        let undescribed = paths.into_iter().filter(|path| !described.contains(path)).map(str::to_owned).collect();
        Self { undescribed, ..side }
    }

    /// Every path that it has changed. A file that was moved has two.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let described = self.changes.files.iter().flat_map(|(source, file)| [source].into_iter().chain(&file.moved_to));
        described.chain(&self.undescribed).map(String::as_str)
    }

    /// The newest unlanded commit that both have, as when one branch is stacked on the other.
    pub fn shared_commit(&self, other: &Self) -> Option<&ObjectId> {
        self.changes.commits.iter().find(|commit| other.changes.commits.contains(commit))
    }

    /// Lists as changed each of the `inherited` files that it has put back as it was at its fork.
    ///
    /// They are no change to the base, but they undo a commit that it shares with another side.
    pub fn with_undone(&self, drift: &Files, inherited: &Files) -> Self {
        let listed: BTreeSet<&str> = self.paths().collect();
        let inherited: BTreeSet<&str> =
            inherited.iter().flat_map(|(source, file)| [source, file.path(source)]).collect();
        let mut side = self.clone();
        for (source, first) in drift {
            let path = first.path(source);
            if !listed.contains(path) && !self.hides(path) && inherited.contains(path) {
                let kept = first.after.clone();
                let unchanged =
                    FileChange { before: kept.clone(), after: kept, moved_to: None, hunks: Some(Vec::new()) };
                side.changes.files.insert(path.to_owned(), unchanged);
            }
        }
        side
    }

    /// Each of its files that `drift` changed too: that change, and its own. See [`Self::after`].
    pub fn drifted<'a>(&'a self, drift: &'a Files) -> impl Iterator<Item = (&'a FileChange, &'a FileChange)> {
        drift.iter().filter_map(|(source, first)| Some((first, self.changes.files.get(first.path(source))?)))
    }

    /// Its changes as seen from another commit. `drift` is what leads from that commit to its fork.
    ///
    /// `hunks_between` gives the difference between two blobs, if both are at hand.
    pub fn after(
        &self,
        drift: &Files,
        hunks_between: impl Fn(&Option<ObjectId>, &Option<ObjectId>) -> Option<Vec<Hunk>>,
    ) -> Self {
        let by_result: BTreeMap<&str, _> =
            drift.iter().map(|(source, first)| (first.path(source), (source, first))).collect();
        let combine = |(path, second): (&String, &FileChange)| {
            let Some(&(source, first)) = by_result.get(path.as_str()) else { return (path.clone(), second.clone()) };

            let composed = || Some(compose(&hunks_between(&first.before, &first.after)?, second.hunks.as_ref()?));
            let destination = second.path(path);
            let source = if first.before.is_some() { source } else { destination };
            let change = FileChange {
                before: first.before.clone(),
                after: second.after.clone(),
                moved_to: (destination != source && second.after.is_some()).then(|| destination.to_owned()),
                hunks: hunks_between(&first.before, &second.after).or_else(composed),
            };
            (source.to_owned(), change)
        };

        let files = self.changes.files.iter().map(combine).collect();
        Self { changes: Changes { files, ..Changes::default() }, undescribed: self.undescribed.clone() }
    }

    /// Whether it may have put a file at a folder above `path`, or beneath `path`.
    pub(super) fn hides_nested(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        let is_beneath =
            self.undescribed.range(folder.clone()..).next().is_some_and(|other| other.starts_with(&folder));
        is_beneath || path.match_indices('/').any(|(end, _)| self.undescribed.contains(&path[..end]))
    }

    /// Whether it may have changed `path` in a way that it does not describe.
    pub(super) fn hides(&self, path: &str) -> bool {
        let above = path.match_indices('/').map(|(end, _)| &path[..=end]);
        above.chain([path, "."]).any(|covering| self.undescribed.contains(covering))
    }
}
