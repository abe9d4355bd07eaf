//! Whether git would merge two sets of changes, told from line ranges and hashes alone.

mod compare;
mod hunk;
mod side;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::compare::{Finding, Reason, Verdict, compare};
pub use self::hunk::{Hunk, Lines, describe_lines, reached_by_edit};
pub use self::side::Side;

/// A git object's id, in hexadecimal.
pub type ObjectId = String;

/// A larger file is not compared by line.
pub const LARGEST_FILE: u64 = 1 << 20;
/// How many hunks one footprint carries. The files with the most go without.
pub const MOST_HUNKS: usize = 4_096;
/// How many unlanded commits one footprint names.
pub const MOST_COMMITS: usize = 32;

/// Changed files, by the path that each had before. A new file is under its own path.
pub type Files = BTreeMap<String, FileChange>;

/// What a checkout or a branch has changed since it left the base, without any file's contents.
///
/// It is gossiped, so a field's stored name never changes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// The last commit that it shares with the base. Empty if there is none.
    pub fork: ObjectId,
    /// Its latest commits since then, the newest first.
    pub commits: Vec<ObjectId>,
    pub files: Files,
    /// Paths that git lists as changed, but that are on disk as they were at the fork.
    pub restored: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FileChange {
    /// The blob that the hunks' ranges refer to. `None` for a new file.
    pub before: Option<ObjectId>,
    /// `None` for a deleted file.
    pub after: Option<ObjectId>,
    pub moved_to: Option<String>,
    /// In order. `None` if they are not known, as for a binary file.
    pub hunks: Option<Vec<Hunk>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.restored.is_empty()
    }

    /// Whether it may have more commits than it names.
    pub fn is_long(&self) -> bool {
        self.commits.len() >= MOST_COMMITS
    }

    /// Drops the hunks of the files that have the most, until the rest are within [`MOST_HUNKS`].
    pub fn bounded(mut self) -> Self {
        let count = |file: &FileChange| file.hunks.as_ref().map_or(0, Vec::len);
        let mut files: Vec<_> = self.files.values_mut().collect();
        files.sort_by_key(|file| count(file));

        let mut total = 0;
        for file in files {
            total += count(file);
            if total > MOST_HUNKS {
                file.hunks = None;
            }
        }
        self
    }
}

impl FileChange {
    /// Where the file is now, given where it was.
    pub fn path<'a>(&'a self, source: &'a str) -> &'a str {
        self.moved_to.as_deref().unwrap_or(source)
    }

    /// Whether it puts a file at a path that had none.
    pub fn creates(&self) -> bool {
        self.after.is_some() && (self.before.is_none() || self.moved_to.is_some())
    }

    /// Whether it takes a file away from its path.
    pub fn removes(&self) -> bool {
        self.after.is_none() || self.moved_to.is_some()
    }

    fn keeps_content(&self) -> bool {
        self.before == self.after
    }
}
