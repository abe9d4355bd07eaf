//! The changed lines of a worktree or a branch. Only the files that were written since the last look are read again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use mesh_core::conflict::{Changes, Files, LARGEST_FILE, MOST_COMMITS};

use super::{Tracking, Uncommitted, index};
use crate::file::{TICK, changed_at};
use crate::git::literal_pathspec;
use crate::graph::Node;
use crate::history::History;
use crate::sandbox::Sandbox;
use crate::{Oid, Repo, Result, patch};

/// How a commit is related to the base.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lineage {
    pub head: Oid,
    pub fork: Oid,
    /// The latest that the base lacks, the newest first.
    commits: Vec<Oid>,
}

impl Lineage {
    pub fn on_base(head: Oid) -> Self {
        Self { head, fork: head, commits: Vec::new() }
    }

    /// `None` if it shares no commit with the base.
    pub fn of(history: &History, tip: Node) -> Option<Self> {
        let id = |node: Node| history.graph[node].id;
        let commits = history.own_commits(tip).into_iter().rev().take(MOST_COMMITS).map(id).collect();
        Some(Self { head: id(tip), fork: id(history.fork_point(tip)?), commits })
    }

    /// The same as it will be once the open merge, if any, has brought in a later part of the base.
    pub fn with_open_merge(&self, repo: &Repo, base: Oid) -> Result<Self> {
        let mut lineage = self.clone();
        for merged in repo.open_merge()?.into_iter().flat_map(|merge| merge.heads) {
            let fork = repo.git("merge-base").args([merged.to_string(), base.to_string()]).answer()?;
            if let Some(fork) = fork.and_then(Oid::from_hex)
                && repo.is_ancestor(lineage.fork, fork)?
            {
                lineage.fork = fork;
            }
        }
        Ok(lineage)
    }

    fn with(&self, files: Files) -> Changes {
        let commits = self.commits.iter().map(Oid::to_string).collect();
        Changes { fork: self.fork.to_string(), commits, files, ..Changes::default() }
    }

    /// What its commits did to `paths`.
    pub fn committed_changes(&self, repo: &Repo, paths: &[&str]) -> Result<Changes> {
        if paths.is_empty() {
            return Ok(self.with(Files::new()));
        }
        let diff = repo.git_configured(&[&patch::size_limit()], "diff-tree").arg("-r");
        Ok(self.with(patch::read(diff, &operands(&[self.fork, self.head], paths))?))
    }
}

/// Where a changed file's present version is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Head,
    /// With the time of its last change, unless that is too recent to tell it from the next.
    Disk(Option<Duration>),
    Deleted,
    TooLarge,
}

impl Source {
    fn on_disk(path: &Path) -> Self {
        match path.symlink_metadata() {
            Ok(file) if file.len() > LARGEST_FILE && file.is_file() => Self::TooLarge,
            Ok(file) => {
                let changed = changed_at(&file);
                let is_settled = (UNIX_EPOCH + changed).elapsed().is_ok_and(|age| age > TICK);
                // A submodule's folder does not change with its commit.
                Self::Disk((is_settled && !file.is_dir()).then_some(changed))
            }
            Err(_) => Self::Deleted,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct LineReader {
    lineage: Option<Lineage>,
    sources: BTreeMap<String, Source>,
    files: Files,
}

impl LineReader {
    /// The changes to `paths`. The blobs of the files that it reads go to `sandbox`, if one is given.
    pub(super) fn read(
        &mut self,
        repo: &Repo,
        lineage: &Lineage,
        paths: &[&str],
        uncommitted: &Uncommitted,
        sandbox: Option<&Sandbox<'_>>,
    ) -> Result<Changes> {
        // After a failure nothing is known.
        let mut known = std::mem::take(self);
        if known.lineage.as_ref() != Some(lineage) {
            known = Self::default();
        }
        let source_of = |path: &str| match uncommitted.contains_key(path) {
            true => Source::on_disk(&repo.root().join(path)),
            false => Source::Head,
        };
        let all = paths.iter().map(|&path| (path.to_owned(), source_of(path)));
        let sources: BTreeMap<_, _> = all.filter(|(_, source)| *source != Source::TooLarge).collect();

        let stale = known.stale(&sources);
        let mut files = known.files;
        files.retain(|source, file| [source, file.path(source)].iter().all(|path| !stale.contains(*path)));
        let unread: Vec<&str> = stale.iter().map(String::as_str).filter(|path| sources.contains_key(*path)).collect();
        let reading = Reading { repo, lineage, paths: &unread, uncommitted };
        files.extend(match sandbox {
            _ if unread.is_empty() => Files::new(),
            Some(sandbox) => reading.through_index(sandbox)?,
            None => reading.one_saved_file()?.map_or_else(|| reading.through_index(&Sandbox::new(repo)?), Ok)?,
        });

        let mut changes = lineage.with(files.clone());
        let described: BTreeSet<&str> = files.iter().flat_map(|(source, file)| [source, file.path(source)]).collect();
        // Git finds no file under a name that was not UTF-8.
        let is_restored =
            |path: &&String| !described.contains(path.as_str()) && !path.contains(char::REPLACEMENT_CHARACTER);
        changes.restored = sources.keys().filter(is_restored).cloned().collect();
        // What looks deleted may have become one of the files that were too large to read.
        if sources.len() < paths.len() {
            changes.files.retain(|_, file| file.after.is_some());
        }

        *self = Self { lineage: Some(lineage.clone()), sources, files };
        Ok(changes)
    }

    /// The paths whose last reading no longer holds.
    fn stale(&self, sources: &BTreeMap<String, Source>) -> BTreeSet<String> {
        let differs = |path: &&String| {
            let source = sources.get(*path);
            source != self.sources.get(*path) || source == Some(&Source::Disk(None))
        };
        let mut stale: BTreeSet<String> = sources.keys().chain(self.sources.keys()).filter(differs).cloned().collect();

        // Git finds a rename among all the files that went and came, so those are read together.
        let has_removal =
            self.files.values().any(|file| file.removes()) || sources.values().any(|source| *source == Source::Deleted);
        if has_removal && !stale.is_empty() {
            let came_or_went = self.files.iter().filter(|(_, file)| file.removes() || file.creates());
            stale.extend(came_or_went.flat_map(|(source, file)| [source.clone(), file.path(source).to_owned()]));
        }
        stale
    }
}

/// Some paths to compare with the fork.
struct Reading<'a> {
    repo: &'a Repo,
    lineage: &'a Lineage,
    paths: &'a [&'a str],
    uncommitted: &'a Uncommitted,
}

impl Reading<'_> {
    /// The usual case, which takes one process instead of four. `None` if it is another, or if the index is large.
    fn one_saved_file(&self) -> Result<Option<Files>> {
        let &[path] = self.paths else { return Ok(None) };
        if self.uncommitted.get(path) != Some(&Tracking::Tracked) || index::is_large(self.repo.git_dir()) {
            return Ok(None);
        }
        let diff = self.repo.git_configured(&[&patch::size_limit()], "diff-index");
        let change = patch::read_on_disk(diff, &operands(&[self.lineage.fork], self.paths))?;
        Ok(change.map(|change| Files::from([(path.to_owned(), change)])))
    }

    /// Uses an index that holds only these paths, so that the cost does not grow with the repository.
    fn through_index(&self, sandbox: &Sandbox<'_>) -> Result<Files> {
        // Git converts a file's line ends according to the version that the index has, so each begins as committed.
        if self.paths.iter().any(|path| self.uncommitted.get(*path) != Some(&Tracking::Untracked)) {
            sandbox.stage_from_commit(self.lineage.head, &pathspecs(self.paths))?;
        }
        let on_disk: Vec<&str> =
            self.paths.iter().copied().filter(|path| self.uncommitted.contains_key(*path)).collect();
        sandbox.stage_from_disk(&on_disk)?;

        let diff = sandbox.git_configured(&[&patch::size_limit()], "diff-index").arg("--cached");
        let mut files = patch::read(diff, &operands(&[self.lineage.fork], self.paths))?;
        // A pathspec also matches what lies beneath it, where a file has become a folder.
        let wanted: BTreeSet<&str> = self.paths.iter().copied().collect();
        files.retain(|source, _| wanted.contains(source.as_str()));
        Ok(files)
    }
}

fn operands(commits: &[Oid], paths: &[&str]) -> Vec<String> {
    commits.iter().map(Oid::to_string).chain(["--".to_owned()]).chain(pathspecs(paths)).collect()
}

fn pathspecs(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| literal_pathspec(path)).collect()
}
