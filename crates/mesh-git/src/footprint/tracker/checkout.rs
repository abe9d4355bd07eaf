//! One watched worktree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mesh_core::conflict::Changes;
use mesh_core::target::Target;

use super::Entry;
use super::watches::{Held, Watches};
use crate::footprint::{Footprint, FootprintReader, index};
use crate::refs::Refs;
use crate::{GitError, Repo, Result, Worktree};

/// Beyond this many new folders, one walk over the whole worktree is cheaper than one for each.
const MOST_WALKS: usize = 4;

/// FSEvents watches a whole tree at the price of one folder, and starts over for each folder that is added.
const WATCH_WHOLE_TREE: bool = cfg!(target_os = "macos");

pub(super) struct TrackedCheckout {
    pub worktree: Worktree,
    reader: Option<FootprintReader>,
    /// The folders whose files matter.
    folders: BTreeSet<PathBuf>,
    held: Held,
    coverage: Coverage,
    changed: BTreeSet<PathBuf>,
    staleness: Staleness,
    footprint: Footprint,
    uncommitted: Vec<Target>,
    lines: Changes,
    failure: Option<String>,
}

/// How changes to its files are noticed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Unread,
    /// It is large, so it was read once before its folders are watched, which takes several times as long.
    ReadAhead,
    Watched,
    /// The system has too few watches for it.
    Polled,
}

/// How much must be read again, besides the files that changed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Staleness {
    Nothing,
    Files,
    FilesAndFolders,
}

impl TrackedCheckout {
    pub fn new(worktree: Worktree) -> Self {
        Self {
            footprint: Footprint { branch: worktree.branch.clone(), paths: Vec::new() },
            worktree,
            reader: None,
            folders: BTreeSet::new(),
            held: Held::default(),
            coverage: Coverage::Unread,
            changed: BTreeSet::new(),
            staleness: Staleness::FilesAndFolders,
            uncommitted: Vec::new(),
            lines: Changes::default(),
            failure: None,
        }
    }

    pub fn invalidate(&mut self, staleness: Staleness) {
        self.staleness = self.staleness.max(staleness);
    }

    pub fn invalidate_if_moved(&mut self, refs: Option<&Refs>) {
        if !self.reader.as_ref().zip(refs).is_some_and(|(reader, refs)| reader.is_state_current(refs)) {
            self.invalidate(Staleness::Files);
        }
    }

    /// Returns whether `path` matters here.
    pub fn notice(&mut self, path: &Path) -> bool {
        let Some(folder) = path.parent().filter(|folder| self.folders.contains(*folder)) else {
            if path == self.worktree.root {
                self.invalidate(Staleness::FilesAndFolders);
            }
            return path == self.worktree.root;
        };
        if path.ends_with(".gitignore") || path.ends_with(".git") {
            // Either changes which of the folders beneath are ours to watch.
            self.changed.insert(folder.to_owned());
        } else if self.reader.as_ref().is_some_and(|reader| reader.ignores(path)) {
            return false;
        }
        self.changed.insert(path.to_owned());
        true
    }

    /// Whether git is in the middle of changing its files.
    pub fn is_busy(&self) -> bool {
        self.needs_reading() && self.worktree.git_dir.join("index.lock").exists()
    }

    pub fn branch(&self) -> Option<&str> {
        self.footprint.branch.as_deref()
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn needs_reading(&self) -> bool {
        self.staleness != Staleness::Nothing || !self.changed.is_empty()
    }

    /// Watches before it reads, so that no change falls between the two. One that is read ahead is read again.
    pub fn update(&mut self, anchor: &Repo, cache: &Path, watches: &mut Watches) {
        if !self.needs_reading() {
            return;
        }
        if self.has_failed() {
            self.invalidate(Staleness::FilesAndFolders);
        }
        let changed: Vec<PathBuf> = std::mem::take(&mut self.changed).into_iter().collect();
        let staleness = std::mem::replace(&mut self.staleness, Staleness::Nothing);
        let kept = self.reader.take().filter(|_| staleness != Staleness::FilesAndFolders);
        let open = || self.worktree.open(anchor).map(|repo| FootprintReader::new(repo, Some(cache.to_owned())));
        let read = kept.map_or_else(open, Ok).and_then(|mut reader| {
            let watched = self.cover(&mut reader, &changed, staleness, watches);
            self.footprint = if staleness == Staleness::Nothing { reader.refresh(&changed) } else { reader.read() }?;
            self.uncommitted = reader.uncommitted_paths();
            self.lines = reader.lines(&self.footprint);
            self.reader = Some(reader);
            watched
        });
        self.failure = read.err().map(|error| error.to_string());
    }

    fn cover(
        &mut self,
        reader: &mut FootprintReader,
        changed: &[PathBuf],
        staleness: Staleness,
        watches: &mut Watches,
    ) -> Result<()> {
        self.coverage = match self.coverage {
            Coverage::Unread if index::is_large(&self.worktree.git_dir) => {
                self.invalidate(Staleness::FilesAndFolders);
                Coverage::ReadAhead
            }
            Coverage::Polled if staleness != Staleness::FilesAndFolders => Coverage::Polled,
            _ => match self.watch(reader, changed, staleness, watches) {
                Ok(()) => Coverage::Watched,
                Err(GitError::TooManyWatches) => {
                    // A partly watched tree would miss changes, and the user's editor needs watches too.
                    self.forget(watches);
                    Coverage::Polled
                }
                Err(error) => return Err(error),
            },
        };
        watches.note_coverage(&self.worktree.root, self.coverage == Coverage::Watched);
        Ok(())
    }

    /// Watches only the top folder, where `.mesh.toml` lies.
    pub fn watch_top_only(&mut self, watches: &mut Watches) {
        if self.staleness == Staleness::FilesAndFolders {
            watches.release(&mut self.held, |folder| folder != self.worktree.root);
            self.folders = BTreeSet::from([self.worktree.root.clone()]);
            self.failure = watches.watch(&mut self.held, &self.worktree.root, false).err().map(|e| e.to_string());
        }
        (self.reader, self.staleness, self.footprint) = (None, Staleness::Nothing, Footprint::default());
        self.changed.clear();
        self.coverage = Coverage::Unread;
    }

    pub fn forget(&mut self, watches: &mut Watches) {
        watches.forget_coverage(&self.worktree.root);
        watches.release(&mut self.held, |_| true);
        self.folders.clear();
    }

    pub fn entry(&self) -> Entry {
        let Footprint { branch, paths } = self.footprint.clone();
        Entry {
            checkout: Some(self.worktree.root.clone()),
            branch,
            paths,
            uncommitted: self.uncommitted.clone(),
            // Lines that may be out of date could pass for no conflict.
            lines: if self.has_failed() { Changes::default() } else { self.lines.clone() },
            unreadable: self.failure.clone(),
            is_polled: self.coverage == Coverage::Polled,
        }
    }

    fn watch(
        &mut self,
        reader: &mut FootprintReader,
        changed: &[PathBuf],
        staleness: Staleness,
        watches: &mut Watches,
    ) -> Result<()> {
        let root = reader.repo().root().to_owned();
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|file| file.is_dir());
        let mut tops: Vec<&Path> =
            changed.iter().map(PathBuf::as_path).filter(|p| self.folders.contains(*p) || is_folder(p)).collect();
        tops.dedup_by(|inner, outer| inner.starts_with(outer));
        if tops.len() > MOST_WALKS || staleness == Staleness::FilesAndFolders {
            tops = vec![&root];
        }
        for top in tops {
            let mut found = BTreeSet::new();
            reader.each_folder(top, |folder| {
                found.insert(folder.to_owned());
                if WATCH_WHOLE_TREE && folder != root {
                    return Ok(());
                }
                watches.watch(&mut self.held, folder, WATCH_WHOLE_TREE)
            })?;

            // Paths sort by component, so those beneath `top` follow it.
            let beneath = self.folders.range(top.to_owned()..).take_while(|folder| folder.starts_with(top));
            let gone: BTreeSet<PathBuf> = beneath.filter(|folder| !found.contains(*folder)).cloned().collect();
            if !gone.is_empty() {
                watches.release(&mut self.held, |folder| gone.contains(folder));
                self.folders.retain(|folder| !gone.contains(folder));
            }
            self.folders.extend(found);
        }
        Ok(())
    }
}
