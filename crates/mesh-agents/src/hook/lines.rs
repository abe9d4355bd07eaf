//! Whether an edit reaches lines that another checkout, or another session in this one, has changed.
//!
//! Git is started only where someone else has changed the same file, and then only for a version not seen before.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use mesh_client::{Client, Result};
use mesh_core::conflict::{FileChange, Hunk, LARGEST_FILE, Lines, Verdict, describe_lines, reached_by_edit};
use mesh_core::target::Target;
use mesh_git::versions::{has_lines, line_digests};
use mesh_git::{Oid, Repo};
use mesh_proto::{Footprint, InspectReply, LineFootprint};
use similar::{Algorithm, DiffOp, DiffTag};

use super::edits::Edits;
use super::findings::{Findings, Note};
use crate::tool::Change;

/// How many of one rival's hunks in one file are remembered as told.
const MOST_KEYS: usize = 16;
/// How many files of one tool are compared by line.
const MOST_FILES: usize = 50;

/// One file before and after a tool.
struct Edit<'a> {
    path: &'a str,
    before: String,
    /// The digests of the lines of `before`.
    lines: Vec<u64>,
    after: String,
    deletes: bool,
}

struct Check<'a> {
    repo: &'a Repo,
    cache: Option<&'a Path>,
    is_stopping: bool,
    others: &'a InspectReply,
    deadline: Instant,
    findings: &'a mut Findings,
}

/// What it has not compared by `deadline` gets only the node's warning that the file is someone else's too.
pub fn check(client: &Client, edits: &Edits, deadline: Instant, findings: &mut Findings) -> Result<()> {
    let (repo, config) = (client.repo()?, client.config()?);
    let others = client.inspect(&edits.files)?;
    let cache = client.cache();
    let mut check = Check {
        repo,
        cache: cache.as_deref(),
        is_stopping: config.stop_conflicts,
        others: &others,
        deadline,
        findings,
    };

    let mut files = Vec::from_iter(&edits.changes);
    files.sort_by_cached_key(|(path, _)| !check.is_contested(path));
    for (path, changes) in files.into_iter().take(MOST_FILES) {
        let target = Target::file(path);
        if config.is_shared(&target) || config.is_union(&target) {
            let rivals = others.rivals.iter().flat_map(|rival| &rival.footprint);
            check.findings.covered.extend(rivals.map(|theirs| theirs.told_key(Verdict::SameFile, path)));
            continue;
        }
        let starts_process = changes.iter().any(|change| matches!(change, Change::Sed(_)));
        let is_worth_it = Instant::now() < deadline && (check.is_contested(path) || !starts_process);
        match is_worth_it.then(|| Edit::foresee(repo.root(), path, changes, deadline)).flatten() {
            Some(edit) => check.edit(&edit),
            None => check.unforeseen(path, changes),
        }
    }
    Ok(())
}

impl<'a> Edit<'a> {
    /// `None` if only running the tool would tell, or if the file is not text.
    fn foresee(root: &Path, path: &'a str, changes: &[Change], deadline: Instant) -> Option<Self> {
        let mut content = Vec::new();
        match root.join(path).symlink_metadata() {
            Ok(file) if file.is_file() => {
                std::fs::File::open(root.join(path)).ok()?.take(LARGEST_FILE + 1).read_to_end(&mut content).ok()?;
            }
            Ok(_) => return None,
            Err(_) => {}
        }
        let before = has_lines(&content).then(|| String::from_utf8_lossy(&content).replace("\r\n", "\n"))?;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let after = changes.iter().try_fold(before.clone(), |text, change| change.apply(&text, time_left()))?;
        let deletes = changes.last() == Some(&Change::Delete);
        Some(Self { path, lines: line_digests(before.as_bytes()), before, after, deletes })
    }

    /// The digests of the lines of which there are more afterwards.
    fn added_lines(&self) -> Vec<u64> {
        let mut unmatched = HashMap::<u64, usize>::new();
        self.lines.iter().for_each(|line| *unmatched.entry(*line).or_default() += 1);
        let mut after = line_digests(self.after.as_bytes());
        after.retain(|line| unmatched.get_mut(line).filter(|left| **left > 0).map(|left| *left -= 1).is_none());
        after
    }
}

impl Check<'_> {
    fn is_contested(&self, path: &str) -> bool {
        let mut rivals = self.others.rivals.iter().flat_map(|rival| &rival.footprint);
        rivals.any(|theirs| theirs.paths.iter().any(|changed| changed == path)) || !self.neighbours_at(path).is_empty()
    }

    /// The other sessions in this checkout that have written `path` since it was last committed.
    fn neighbours_at(&self, path: &str) -> Vec<&str> {
        let writers = self.others.neighbours.iter().filter(|other| other.paths.iter().any(|file| file.path == path));
        writers.map(|other| other.session.as_str()).collect()
    }

    fn edit(&mut self, edit: &Edit<'_>) {
        self.findings.written_lines.extend(edit.added_lines());
        if self.is_contested(edit.path) {
            let hunks = hunks(&edit.lines, &edit.after, self.deadline);
            self.others.rivals.iter().for_each(|rival| self.against_checkout(edit, &hunks, rival));
            self.against_neighbours(edit, &hunks);
        }
    }

    /// Whatever takes the place of a whole file, a neighbour's uncommitted lines in it are gone.
    fn unforeseen(&mut self, path: &str, changes: &[Change]) {
        let neighbours = self.neighbours_at(path).join(", ");
        let replaces =
            changes.iter().any(|change| matches!(change, Change::Overwrite | Change::Content(_) | Change::Delete));
        if replaces && !neighbours.is_empty() {
            let text = format!(
                "{path}: written by {neighbours} in this checkout, and not committed. All of it would be replaced"
            );
            self.stop_for_neighbours(path, Note::new(format!("neighbour/{path}"), text));
        }
    }

    fn stop_for_neighbours(&mut self, path: &str, note: Note) {
        self.findings.stop(note, self.is_stopping);
        self.findings.covered.extend(self.others.here.as_ref().map(|here| here.told_key(Verdict::SameFile, path)));
    }

    fn against_checkout(&mut self, edit: &Edit<'_>, hunks: &[Hunk], rival: &LineFootprint) {
        let Some(theirs) = &rival.footprint else { return };
        let overlap_key = theirs.told_key(Verdict::SameFile, edit.path);
        let conflict_key = theirs.told_key(Verdict::Conflict, edit.path);
        let change = rival.side().changes.files.remove(edit.path);
        let who = party(theirs, rival.session_at(edit.path));

        let note = match change {
            Some(FileChange { after: None, .. }) if edit.deletes || edit.before.is_empty() => return,
            Some(FileChange { after: None, .. }) => {
                Note::new(format!("{conflict_key}/deleted"), format!("{} has been deleted by {who}", edit.path))
            }
            change => match change.and_then(|change| self.reached(&change, edit, hunks)) {
                Some(reached) if !reached.is_empty() => {
                    let keys = reached.iter().take(MOST_KEYS).map(|(hunk, _)| format!("{conflict_key}/{}", hunk.start));
                    let lines: Vec<Lines> = reached.iter().map(|(_, lines)| *lines).collect();
                    let text = match edit.before.is_empty() {
                        true => format!("{} has also been written by {who}", edit.path),
                        false => format!("{}, {}: changed by {who}", edit.path, describe_lines(&lines)),
                    };
                    Note { keys: keys.collect(), text }
                }
                compared => {
                    let remark = if compared.is_some() { "in other lines" } else { "the lines cannot be compared" };
                    self.findings.remarks.insert(overlap_key, remark.to_owned());
                    return;
                }
            },
        };
        self.findings
            .stop(Note { text: note.text + ", and not landed. Git would not merge the two", ..note }, self.is_stopping);
        self.findings.covered.extend([overlap_key, conflict_key]);
    }

    /// Their hunks that `hunks` would conflict with. `None` if that cannot be told.
    fn reached(&self, theirs: &FileChange, edit: &Edit<'_>, hunks: &[Hunk]) -> Option<Vec<(Hunk, Lines)>> {
        let their_version = match &theirs.before {
            Some(blob) => self.repo.blob_lines(Oid::from_hex(blob)?, self.cache)?,
            None => Vec::new(),
        };
        let drift = self::hunks(&their_version, &edit.before, self.deadline);
        Some(reached_by_edit(theirs.hunks.as_ref()?, &drift, hunks))
    }

    /// Nothing is merged within one checkout, so only lines that the edit overwrites count, and none beside them.
    fn against_neighbours(&mut self, edit: &Edit<'_>, hunks: &[Hunk]) {
        let neighbours = self.neighbours_at(edit.path).join(", ");
        if neighbours.is_empty() {
            return;
        }
        let is_ours_too = self.others.own.iter().any(|file| file.path == edit.path);
        let seen_written: HashSet<&u64> = self.others.neighbours_lines.iter().collect();
        let committed = self.repo.committed_lines(edit.path).unwrap_or_default();

        let is_overwritten =
            |line: u32| hunks.iter().any(|hunk| (hunk.start..hunk.start + hunk.removed).contains(&line));
        let uncommitted =
            differences(&committed, &edit.lines, self.deadline).flat_map(|difference| difference.new_range());
        let theirs = uncommitted
            .filter(|line| !is_ours_too || seen_written.contains(&edit.lines[*line]))
            .map(|line| line as u32);
        let overwritten: Vec<u32> = theirs.filter(|line| is_overwritten(*line)).collect();

        let runs = overwritten.chunk_by(|line, next| line + 1 == *next);
        let lines: Vec<Lines> = runs.clone().map(|run| [run[0] + 1, run[run.len() - 1] + 1]).collect();
        // A line keeps its digest when others move it up or down.
        let key = |run: &[u32]| format!("neighbour/{}/{:x}", edit.path, edit.lines[run[0] as usize]);
        if !lines.is_empty() {
            let text = format!(
                "{}, {}: written by {neighbours} in this checkout, and not committed. The edit would overwrite that",
                edit.path,
                describe_lines(&lines)
            );
            self.stop_for_neighbours(edit.path, Note { keys: runs.take(MOST_KEYS).map(key).collect(), text });
        }
    }
}

fn party(theirs: &Footprint, session: Option<&String>) -> String {
    let Footprint { node, checkout, branch, .. } = theirs;
    let who = session.map_or_else(|| format!("{checkout} on {node}"), |session| format!("{session}@{node}"));
    if branch.is_empty() { who } else { format!("{who}, on branch {branch}") }
}

/// At `deadline` it settles for larger differences.
fn differences(old: &[u64], new: &[u64], deadline: Instant) -> impl Iterator<Item = DiffOp> + use<> {
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
    operations.into_iter().filter(|operation| operation.tag() != DiffTag::Equal)
}

/// The hunks that turn the lines with these digests into `new`.
fn hunks(old: &[u64], new: &str, deadline: Instant) -> Vec<Hunk> {
    let lines: Vec<&str> = new.split_inclusive('\n').collect();
    let hunk = |difference: DiffOp| {
        let replaced = difference.old_range();
        Hunk::new(replaced.start as u32, replaced.len() as u32, lines[difference.new_range()].concat().as_bytes())
    };
    differences(old, &line_digests(new.as_bytes()), deadline).map(hunk).collect()
}
