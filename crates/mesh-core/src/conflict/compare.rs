//! The verdict on each file that two sides have both changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::hunk::{changed_lines, conflicting_lines};
use super::{FileChange, Lines, ObjectId, Side};

/// Ordered as they are shown: the gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Git would not merge the two.
    Conflict,
    /// The lines cannot be compared.
    Unknown,
    /// Git would merge the two.
    SameFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    SameLines,
    BothAdded,
    DeletedHere,
    DeletedThere,
    MovedApart,
    FileAndFolder,
    /// One side has no line ranges for the file.
    NoLines,
    /// They changed different versions of the file, and the way from one to the other is not known.
    OtherVersion,
    MergeDriver,
    OtherLines,
    SameChange,
    /// The lines meet, in a file that is merged by keeping both sides'.
    Union,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// As our side has it.
    pub path: String,
    /// Where the file was before, and where they have it, if either side has moved it.
    pub other_paths: Vec<String>,
    pub reason: Reason,
    /// Those of our version that conflict.
    pub lines: Vec<Lines>,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Conflict => "conflict",
            Self::Unknown => "unknown",
            Self::SameFile => "same_file",
        }
    }
}

impl Reason {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::SameLines
            | Self::BothAdded
            | Self::DeletedHere
            | Self::DeletedThere
            | Self::MovedApart
            | Self::FileAndFolder => Verdict::Conflict,
            Self::NoLines | Self::OtherVersion | Self::MergeDriver => Verdict::Unknown,
            Self::OtherLines | Self::SameChange | Self::Union => Verdict::SameFile,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::SameLines => "both changed the same or adjacent lines",
            Self::BothAdded => "both added it",
            Self::DeletedHere => "it is deleted here and changed there",
            Self::DeletedThere => "it is changed here and deleted there",
            Self::MovedApart => "it was moved to two different paths",
            Self::FileAndFolder => "one has a file where the other has a folder",
            Self::NoLines => "one side gives no line ranges for it: it is binary, past a limit, or they are not shared",
            Self::OtherVersion => "they changed a version that this clone cannot place; `git fetch` may bring it",
            Self::MergeDriver => "it has a merge driver of its own",
            Self::OtherLines => "in other lines",
            Self::SameChange => "both made the same change",
            Self::Union => "a merge keeps both sides' lines",
        }
    }
}

/// One finding for each of our files that `theirs` has changed too, in order of path.
///
/// Files that the two changed from different versions are [`Verdict::Unknown`]. [`Side::after`] aligns them.
pub fn compare(ours: &Side, theirs: &Side) -> Vec<Finding> {
    let their_files = &theirs.changes.files;
    let present = their_files.iter().filter(|(_, file)| file.after.is_some());
    let by_path: BTreeMap<&str, &FileChange> = present.map(|(source, file)| (file.path(source), file)).collect();

    // If the two are not aligned, the base may have moved a file between their forks.
    let unaligned = their_files.values().filter(|_| ours.changes.fork != theirs.changes.fork);
    let their_versions: BTreeSet<&ObjectId> = unaligned.flat_map(|file| &file.before).collect();

    let mut findings = BTreeMap::new();
    for (source, our) in &ours.changes.files {
        let path = our.path(source);
        let their = their_files.get(source);
        let other_source = by_path.get(path).filter(|other| their != Some(**other));
        let has_same_version = our.before.as_ref().is_some_and(|version| their_versions.contains(version));
        let is_hidden = theirs.hides(source) || theirs.hides(path) || (our.creates() && theirs.hides_nested(path));
        let reasons = [
            other_source.and_then(|their| compare_paths(our, their)),
            (our.creates() && is_nested(path, &by_path)).then_some(Reason::FileAndFolder),
            is_hidden.then_some(Reason::NoLines),
            (their.is_none() && has_same_version).then_some(Reason::OtherVersion),
        ];

        let all_lines = || our.hunks.as_deref().map(changed_lines).unwrap_or_default();
        let others = reasons.into_iter().flatten().map(|reason| (reason, all_lines()));
        let all = their.map(|their| compare_file(our, their)).into_iter().chain(others);
        let Some((reason, lines)) = all.min_by_key(|(reason, _)| reason.verdict()) else { continue };

        let names = BTreeSet::from([source.as_str(), their.map_or(source.as_str(), |their| their.path(source))]);
        let other_paths = names.into_iter().filter(|name| *name != path).map(str::to_owned).collect();
        let lines = if reason.verdict() == Verdict::Conflict { lines } else { Vec::new() };
        findings.insert(path, Finding { path: path.to_owned(), other_paths, reason, lines });
    }

    let hidden_by_us = theirs.paths().filter(|path| ours.hides(path));
    let hidden_by_both = ours.undescribed.iter().map(String::as_str).filter(|path| theirs.hides(path));
    for path in hidden_by_us.chain(hidden_by_both) {
        let unknown =
            Finding { path: path.to_owned(), other_paths: Vec::new(), reason: Reason::NoLines, lines: Vec::new() };
        findings.entry(path).or_insert(unknown);
    }
    findings.into_values().collect()
}

/// Two changes to what was one file.
fn compare_file(ours: &FileChange, theirs: &FileChange) -> (Reason, Vec<Lines>) {
    let is_untouched = |file: &FileChange| file.keeps_content() && file.moved_to.is_none();
    let reason = match (&ours.after, &theirs.after) {
        _ if ours.moved_to.is_some() && theirs.moved_to.is_some() && ours.moved_to != theirs.moved_to => {
            Reason::MovedApart
        }
        (our, their) if our == their => Reason::SameChange,
        _ if ours.before != theirs.before => Reason::OtherVersion,
        // Only a change of mode would conflict with the deletion, and modes are not known.
        (None, _) | (_, None) if is_untouched(ours) || is_untouched(theirs) => Reason::NoLines,
        (None, _) => Reason::DeletedHere,
        (_, None) => Reason::DeletedThere,
        _ if ours.keeps_content() || theirs.keeps_content() => Reason::OtherLines,
        _ => return compare_contents(ours, theirs),
    };
    (reason, ours.hunks.as_deref().map(changed_lines).unwrap_or_default())
}

fn compare_contents(ours: &FileChange, theirs: &FileChange) -> (Reason, Vec<Lines>) {
    let both = ours.hunks.as_deref().zip(theirs.hunks.as_deref());
    match both.map(|(ours, theirs)| conflicting_lines(ours, theirs)) {
        Some(lines) if lines.is_empty() => (Reason::OtherLines, lines),
        lines if ours.before.is_none() => (Reason::BothAdded, lines.unwrap_or_default()),
        Some(lines) => (Reason::SameLines, lines),
        None => (Reason::NoLines, Vec::new()),
    }
}

/// Two files that came from different paths, and now have the same one.
fn compare_paths(ours: &FileChange, theirs: &FileChange) -> Option<Reason> {
    Some(match ours.after.as_ref()? {
        after if Some(after) == theirs.after.as_ref() => Reason::SameChange,
        _ if ours.creates() && theirs.creates() => Reason::BothAdded,
        _ => Reason::OtherVersion,
    })
}

/// Whether one of `theirs` is created at a folder above `path`, or beneath `path`.
fn is_nested(path: &str, theirs: &BTreeMap<&str, &FileChange>) -> bool {
    let folder = format!("{path}/");
    let above = path.match_indices('/').filter_map(|(end, _)| theirs.get(&path[..end]));
    let beneath = theirs.range(folder.as_str()..).take_while(|(other, _)| other.starts_with(&folder));
    above.chain(beneath.map(|(_, file)| file)).any(|file| file.creates())
}
