//! Reads the changed files and their hunks from git's own diff.

use std::collections::HashMap;

use mesh_core::conflict::{FileChange, Files, Hunk, LARGEST_FILE, ObjectId};

use crate::git::{Git, take_until, text};
use crate::{GitError, Result};

/// Lists the files, with renames as a merge finds them.
const LISTING: [&str; 6] = ["--raw", "-z", "--no-abbrev", "-M", "--no-rename-empty", "--ignore-submodules=none"];
/// The algorithm is that of a merge. With no context at all, git would cut the files' common end and find other hunks.
const PATCHES: [&str; 6] =
    ["-p", "-U1", "--full-index", "--histogram", "--no-indent-heuristic", "--irreversible-delete"];

/// The blob before and the blob after.
pub(crate) type BlobPair = (Option<ObjectId>, Option<ObjectId>);

/// The setting that makes a diff treat larger files as binary.
pub(crate) fn size_limit() -> String {
    format!("core.bigFileThreshold={LARGEST_FILE}")
}

/// The files that `diff` finds changed between `operands`, without hunks. It needs no contents but for renames.
pub(crate) fn list(diff: Git, operands: &[String]) -> Result<Files> {
    let output = diff.args(LISTING).args(operands).output()?;
    read_listing(&mut output.as_slice()).ok_or_else(|| GitError::garbled("diff"))
}

/// The same with hunks. Git reads each file, so the caller limits how many `operands` cover.
pub(crate) fn read(diff: Git, operands: &[String]) -> Result<Files> {
    let output = diff.args(LISTING).args(PATCHES).args(operands).output()?;
    let mut rest = output.as_slice();
    let mut files = read_listing(&mut rest).ok_or_else(|| GitError::garbled("diff"))?;
    let patches = read_patches(rest.strip_prefix(&[0]).unwrap_or(rest)).ok_or_else(|| GitError::garbled("diff"))?;

    for file in files.values_mut().filter(|file| file.after.is_some()) {
        let pair = (file.before.clone(), file.after.clone());
        file.hunks = if file.before == file.after { Some(Vec::new()) } else { patches.get(&pair).cloned() };
    }
    Ok(files)
}

/// The change to one tracked file on disk, which git's listing has no id for. `None` unless its lines have changed.
pub(crate) fn read_on_disk(diff: Git, operands: &[String]) -> Result<Option<FileChange>> {
    let output = diff.args(PATCHES).args(operands).output()?;
    let mut patches = read_patches(&output).ok_or_else(|| GitError::garbled("diff"))?.into_iter();
    let only = patches.next().filter(|((_, after), _)| after.is_some() && patches.next().is_none());
    Ok(only.map(|((before, after), hunks)| FileChange { before, after, moved_to: None, hunks: Some(hunks) }))
}

fn blob(id: &str) -> Option<ObjectId> {
    id.bytes().any(|digit| digit != b'0').then(|| id.to_owned())
}

fn read_listing(rest: &mut &[u8]) -> Option<Files> {
    let mut files = Files::new();
    while rest.starts_with(b":") {
        let heading = text(take_until(rest, 0)?);
        let [_, _, before, after, status] = heading.split(' ').collect::<Vec<_>>()[..] else { return None };
        let source = text(take_until(rest, 0)?);
        let moved_to = if status.starts_with('R') { Some(text(take_until(rest, 0)?)) } else { None };
        files.insert(source, FileChange { before: blob(before), after: blob(after), moved_to, hunks: None });
    }
    Some(files)
}

/// The hunks of each pair of blobs. A patch is known by those, since its paths may be quoted.
fn read_patches(output: &[u8]) -> Option<HashMap<BlobPair, Vec<Hunk>>> {
    let mut patches = HashMap::new();
    let mut pair = BlobPair::default();
    let mut lines = output.split_inclusive(|byte| *byte == b'\n').peekable();

    while let Some(line) = lines.next() {
        if let Some(ids) = line.strip_prefix(b"index ") {
            let (before, after) = str::from_utf8(ids).ok()?.split_whitespace().next()?.split_once("..")?;
            pair = (blob(before), blob(after));
            // Git merges a submodule by its history, and not by the one line that stands for it.
            if !ids.ends_with(b" 160000\n") {
                patches.insert(pair.clone(), Vec::new());
            }
        } else if line.starts_with(b"Binary files ") {
            patches.remove(&pair);
        } else if let Some(ranges) = line.strip_prefix(b"@@ -") {
            let body = std::iter::from_fn(|| lines.next_if(|line| b" +-\\\n".contains(&line[0])));
            let hunks = read_hunks(lines_before(ranges)?, body);
            patches.entry(pair.clone()).and_modify(|known| known.extend(hunks));
        }
    }
    Some(patches)
}

/// How many lines of the old version come before a range such as `12,3`. An empty one is named by the line before it.
fn lines_before(ranges: &[u8]) -> Option<u32> {
    let range = str::from_utf8(ranges.split(|byte| *byte == b' ').next()?).ok()?;
    let (first, count) = range.split_once(',').unwrap_or((range, "1"));
    first.parse::<u32>().ok()?.checked_sub(u32::from(count != "0"))
}

/// Each run of changed lines in `body` is one hunk.
fn read_hunks<'a>(mut position: u32, body: impl Iterator<Item = &'a [u8]>) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    let mut removed = 0;
    let mut added = Vec::new();

    // The last line is context, which ends the last run.
    for line in body.chain([&b" "[..]]) {
        match line[0] {
            b'-' => removed += 1,
            b'+' => added.extend_from_slice(&line[1..]),
            // "No newline at end of file". If it is about a removed line, nothing has been added yet.
            b'\\' => drop(added.pop()),
            _ => {
                if removed > 0 || !added.is_empty() {
                    hunks.push(Hunk::new(position, removed, &added));
                }
                position += std::mem::take(&mut removed) + 1;
                added.clear();
            }
        }
    }
    hunks
}
