//! The commits at which a worktree has stood. Only ids and times are read; an entry's message is anyone's to choose.

use std::path::Path;

use crate::git::fields;
use crate::{GitError, Oid, Repo, Result};

/// How many entries of each log are read.
pub(super) const MOST_ENTRIES: usize = 5_000;

/// The id, the log's name with the entry's time, the committer's time and the subject.
const FORMAT: &str = "--format=%H %gd %ct %s";

pub(super) struct Entry {
    pub commit: Oid,
    /// When the worktree came to it, in seconds since 1970.
    pub reached_at: u64,
    pub committed_at: u64,
    pub subject: String,
}

impl Entry {
    /// Git gives a new commit and its entry in the log the same time.
    pub fn is_new(&self) -> bool {
        self.reached_at == self.committed_at
    }
}

/// The logs of the worktree's HEAD and of its branch, each with the newest entry first.
pub(super) fn logs(worktree: &Repo) -> Result<Vec<Vec<Entry>>> {
    let branch = worktree.branch().map(|branch| format!("refs/heads/{branch}"));
    ["HEAD"].into_iter().chain(branch.as_deref()).map(|name| log(worktree, worktree.git_dir(), name)).collect()
}

/// The log of `name` in the worktree of this clone whose git folder is `git_dir`. An unborn HEAD has an empty one.
pub(super) fn log(repo: &Repo, git_dir: &Path, name: &str) -> Result<Vec<Entry>> {
    let flags = ["--walk-reflogs", "--ignore-missing", "--no-show-signature", "--date=unix", "-z", FORMAT];
    let git =
        repo.git("log").env("GIT_DIR", git_dir).args(flags).args([&format!("--max-count={MOST_ENTRIES}"), name, "--"]);
    fields(&git.output()?).map(|line| parse(&line).ok_or_else(|| GitError::garbled("log"))).collect()
}

fn parse(line: &str) -> Option<Entry> {
    let mut words = line.splitn(4, ' ');
    let commit = Oid::from_hex(words.next()?)?;
    let (_log_name, time) = words.next()?.strip_suffix('}')?.rsplit_once("@{")?;
    let committed_at = words.next()?.parse().ok()?;
    Some(Entry { commit, reached_at: time.parse().ok()?, committed_at, subject: words.next()?.to_owned() })
}
