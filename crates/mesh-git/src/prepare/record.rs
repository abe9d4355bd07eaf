//! What preparation has put into a worktree. It is kept in the worktree's git folder, and goes with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use mesh_core::codec;
use serde::{Deserialize, Serialize};

use crate::{GitError, Repo, Result, file};

const FILE: &str = "meshctl-prepared";

/// How far a worktree's `setup` has come. In all but the first, its `teardown` is due.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Idle,
    /// It is running, or it failed or was killed.
    Started,
    /// This line succeeded, or there was none to run.
    Ready(Option<String>),
}

/// All paths are from the worktree's root.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub stage: Stage,
    pub copies: BTreeMap<String, Copied>,
    pub links: BTreeSet<String>,
    pub made_by_scripts: BTreeMap<String, Stamp>,
}

/// Both files, as they were when the copy was made.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Copied {
    pub original: Stamp,
    pub copy: Stamp,
}

/// Changes with every write to a file. Unlike the time of modification, the time of change cannot be set back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    /// `None` if nothing can be seen at `path`.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        let modified = (file.mtime(), file.mtime_nsec());
        Some(Self { size: file.len(), modified, changed: (file.ctime(), file.ctime_nsec()) })
    }

    /// A copy gets its original's size and time of modification, and loses the latter when it is edited.
    pub fn is_copy_of(&self, original: &Self) -> bool {
        (self.size, self.modified) == (original.size, original.modified)
    }

    pub fn has_changed_since(&self, other: &Self) -> bool {
        self.changed > other.changed
    }
}

impl Record {
    pub fn load(worktree: &Repo) -> Result<Self> {
        let path = worktree.git_dir().join(FILE);
        match fs::read(&path).and_then(|bytes| codec::decode(&bytes).map_err(io::Error::from)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            // Without it every file counts as someone's work, which is safe.
            Err(error) if error.raw_os_error().is_none() => {
                tracing::warn!(file = %path.display(), %error, "the record of a preparation is damaged, and starts anew");
                Ok(Self::default())
            }
            read => read.map_err(GitError::reading(&path)),
        }
    }

    pub fn save(&self, worktree: &Repo) -> Result<()> {
        file::replace_bytes(&worktree.git_dir().join(FILE), &codec::encode(self), 0o644)
    }

    /// Whether the file at `path` is as preparation, `setup` or `teardown` left it.
    pub fn has_unchanged(&self, worktree: &Repo, path: &str) -> bool {
        let on_disk = worktree.root().join(path);
        if self.links.contains(path) {
            return on_disk.is_symlink();
        }
        let known = [self.copies.get(path).map(|copied| copied.copy), self.made_by_scripts.get(path).copied()];
        Stamp::of(&on_disk).is_some_and(|stamp| known.contains(&Some(stamp)))
    }

    /// Removes the copies that were written to, so that the next preparation makes them afresh.
    pub fn remove_changed_copies(&self, worktree: &Repo) -> Result<()> {
        for path in self.copies.keys().filter(|path| !self.has_unchanged(worktree, path)) {
            let on_disk = worktree.root().join(path);
            if super::copies::lies_within(worktree, path) && (on_disk.is_symlink() || on_disk.is_file()) {
                file::remove(&on_disk)?;
            }
        }
        Ok(())
    }
}
