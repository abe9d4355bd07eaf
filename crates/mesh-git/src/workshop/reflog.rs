//! The commits at which a worktree has stood. Only ids and times are read; an entry's message is anyone's to choose.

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

/// The logs of the worktree's HEAD and of its branch, each with the newest entry first.
pub(super) fn logs(worktree: &Repo) -> Result<Vec<Vec<Entry>>> {
    let branch = worktree.branch().map(|branch| format!("refs/heads/{branch}"));
    ["HEAD"].into_iter().chain(branch.as_deref()).map(|name| log(worktree, name)).collect()
}

fn log(worktree: &Repo, name: &str) -> Result<Vec<Entry>> {
    let flags = ["--walk-reflogs", "--no-show-signature", "--date=unix", "-z", FORMAT];
    let git = worktree.git("log").args(flags).args([&format!("--max-count={MOST_ENTRIES}"), name, "--"]);
    fields(&git.output()?).map(|line| parse(&line).ok_or_else(|| GitError::garbled("log"))).collect()
}

fn parse(line: &str) -> Option<Entry> {
    let mut words = line.splitn(4, ' ');
    let commit = Oid::from_hex(words.next()?)?;
    let (_log_name, time) = words.next()?.strip_suffix('}')?.rsplit_once("@{")?;
    let committed_at = words.next()?.parse().ok()?;
    Some(Entry { commit, reached_at: time.parse().ok()?, committed_at, subject: words.next()?.to_owned() })
}
