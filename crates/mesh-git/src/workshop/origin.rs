//! Where a commit was made: in a worktree, or by someone whom that worktree only followed.

use super::reflog::{self, Entry};
use super::{Mainlines, TASK_BRANCHES};
use crate::git::{fields, text};
use crate::sandbox::is_plain_merge;
use crate::{GitError, Oid, Repo, Result, Worktree, worktrees};

/// How many of the latest commits are judged.
pub(super) const MOST_COMMITS: usize = 32;
/// How many of the branches that contain a commit have their reflog read.
const MOST_BRANCHES: usize = 200;

/// Among how many commits the original of a copy is looked for.
const MOST_ORIGINALS: usize = 5_000;

const LOCAL: &str = "refs/heads/";
const REMOTE: &str = "refs/remotes/";

impl Repo {
    /// The newest commit that `tip` adds to `base` and that was not taken from a branch other than `branch`.
    pub(super) fn own_commit_between(&self, base: Oid, tip: Oid, branch: Option<&str>) -> Result<Option<Oid>> {
        let git = self.git("rev-list").args(["--topo-order", &format!("--max-count={MOST_COMMITS}")]);
        let added = text(&git.args([tip.to_string(), format!("^{base}")]).output()?);

        for commit in added.lines().filter_map(Oid::from_hex) {
            if !self.is_borrowed(commit, branch)? && self.is_new_work(commit, branch)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    fn is_borrowed(&self, commit: Oid, branch: Option<&str>) -> Result<bool> {
        Ok(!self.other_branches_with(commit, branch)?.is_empty() && !self.made(commit)?)
    }

    /// Merging, rebasing or cherry-picking another branch makes commits, but no work.
    pub(super) fn is_new_work(&self, commit: Oid, branch: Option<&str>) -> Result<bool> {
        if is_plain_merge(self, commit)? {
            return Ok(false);
        }
        for original in self.originals_of(commit)? {
            if self.is_borrowed(original, branch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The commits that this worktree may have copied to make `commit`: those with its author, time and subject.
    fn originals_of(&self, commit: Oid) -> Result<Vec<Oid>> {
        let log = || self.git("log").args(["--no-show-signature", "-z", "--format=%H%n%ae %at%n%s"]);
        let own = log().args(["--max-count=1", &commit.to_string(), "--"]).output()?;
        let own = fields(&own).next().unwrap_or_default();
        let (_, authorship) = own.split_once('\n').ok_or_else(|| GitError::garbled("log"))?;
        // Two workers may commit with one subject in one second.
        let subject = authorship.split_once('\n').map(|(_, subject)| subject);
        if self.last_subject_written().as_deref() == subject {
            return Ok(Vec::new());
        }

        let others = log().args([&format!("--max-count={MOST_ORIGINALS}"), "--branches", "--remotes"]);
        let others = others.args([&format!("^{commit}"), "--"]).output()?;
        let original = |record: String| {
            let (id, theirs) = record.split_once('\n')?;
            Oid::from_hex(id).filter(|_| theirs == authorship)
        };
        Ok(fields(&others).filter_map(original).take(MOST_COMMITS).collect())
    }

    /// Whether this worktree, or one inside it, made `commit`.
    pub(super) fn made(&self, commit: Oid) -> Result<bool> {
        for worktree in self.with_nested()? {
            let arrival = worktree.arrivals()?.into_iter().find(|entry| entry.commit == commit);
            if let Some(entry) = arrival.filter(Entry::is_new)
                && worktree.was_first_at(&entry)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first visit to each commit that this worktree came to after its start, the latest first.
    pub(super) fn arrivals(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for mut log in reflog::logs(self)? {
            let start = log.pop().map(|entry| entry.commit);
            entries.extend(log.into_iter().rev().filter(|entry| Some(entry.commit) != start));
        }
        entries.sort_by_key(|entry| entry.reached_at);

        let mut seen = std::collections::HashSet::new();
        entries.retain(|entry| seen.insert(entry.commit));
        entries.reverse();
        Ok(entries)
    }

    /// Whether the commit was made here and not just checked out. Reflog times are whole seconds, so within one second
    /// the last commit message decides.
    fn was_first_at(&self, entry: &Entry) -> Result<bool> {
        if self.last_subject_written().as_ref() == Some(&entry.subject) {
            return Ok(true);
        }
        Ok(!self.was_made_outside(entry.commit)? && !self.was_fetched_by(entry)?)
    }

    /// A landed commit that was made since this worktree was, perhaps in a worktree that is gone.
    ///
    /// Nothing shows whether that was the worker's own or a colleague's.
    pub fn landed_commit_of_unknown_origin(&self, mainlines: &Mainlines<'_>) -> Result<Option<Oid>> {
        let Some(start) = reflog::log(self, self.git_dir(), "HEAD")?.pop() else { return Ok(None) };
        let recent = self.arrivals()?.into_iter().filter(|entry| entry.committed_at >= start.reached_at);

        for entry in recent.take(MOST_COMMITS) {
            let Entry { commit, reached_at, .. } = entry;
            if !mainlines.contain(commit)? || mainlines.contained_at(commit, reached_at.saturating_sub(1))? {
                continue;
            }
            let is_from_this_clone = self.was_made_on_a_side_branch(commit)? || !self.was_fetched_by(&entry)?;
            if is_from_this_clone && !self.was_made_outside(commit)? && !is_plain_merge(self, commit)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// Whether an unrelated worktree had `commit` checked out in the second when it was made.
    fn was_made_outside(&self, commit: Oid) -> Result<bool> {
        for other in worktrees(self)?.iter().filter(|other| !other.root.starts_with(self.root())) {
            if shows_making_of(commit, &reflog::log(self, &other.git_dir, "HEAD")?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn was_made_on_a_side_branch(&self, commit: Oid) -> Result<bool> {
        let is_side = |name: &&String| name.strip_prefix(LOCAL).is_some_and(|name| !name.starts_with(TASK_BRANCHES));
        for name in self.other_branches_with(commit, self.branch().as_deref())?.iter().filter(is_side) {
            let mut log = reflog::log(self, self.git_dir(), name)?;
            // A branch's first entry is where it started.
            log.pop();
            if shows_making_of(commit, &log) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a remote's branch may have had the entry's commit by the end of the entry's second.
    fn was_fetched_by(&self, entry: &Entry) -> Result<bool> {
        let holders = self.other_branches_with(entry.commit, self.branch().as_deref())?;
        for name in holders.iter().filter(|name| name.starts_with(REMOTE)) {
            let log = reflog::log(self, self.git_dir(), name)?;
            let then = log.iter().find(|moved| moved.reached_at <= entry.reached_at);
            let had_it = match then {
                Some(then) => self.is_ancestor(entry.commit, then.commit)?,
                None => log.is_empty(),
            };
            if had_it {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The full names of the branches that hold `commit`, apart from `own` and its copies on remotes.
    fn other_branches_with(&self, commit: Oid, own: Option<&str>) -> Result<Vec<String>> {
        let format = "--format=%(if)%(symref)%(then)%(else)%(refname)%(end)";
        let git = self.git("for-each-ref").args([format, &format!("--count={MOST_BRANCHES}")]);
        let listing = text(&git.args(["--contains", &commit.to_string(), LOCAL, REMOTE]).output()?);

        let is_own = |name: &str| {
            let on_remote = name.strip_prefix(REMOTE).and_then(|name| name.split_once('/')).map(|(_, name)| name);
            own.is_some() && name.strip_prefix(LOCAL).or(on_remote) == own
        };
        Ok(listing.lines().filter(|name| !name.is_empty() && !is_own(name)).map(str::to_owned).collect())
    }

    /// The subject of the latest `git commit` in this worktree, if there was one.
    fn last_subject_written(&self) -> Option<String> {
        let message = crate::file::read_start(&self.git_dir().join("COMMIT_EDITMSG")).ok()?;
        let lines = message.lines().map(str::trim_end).skip_while(|line| line.is_empty());
        Some(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" "))
    }

    /// Agents make worktrees of their own under ignored folders, such as `.claude/worktrees`.
    pub(crate) fn nested_worktrees(&self) -> Result<Vec<Worktree>> {
        let others = worktrees(self)?.into_iter().filter(|other| other.root != self.root());
        Ok(others.filter(|other| other.root.starts_with(self.root())).collect())
    }

    /// This worktree, and those inside it that can be read and have a commit.
    pub(super) fn with_nested(&self) -> Result<Vec<Self>> {
        let nested = self.nested_worktrees()?.into_iter().filter_map(|nested| nested.open(self).ok());
        Ok([self.clone()].into_iter().chain(nested.filter(|nested| nested.head().is_ok())).collect())
    }
}

fn shows_making_of(commit: Oid, log: &[Entry]) -> bool {
    log.iter().any(|entry| entry.commit == commit && entry.is_new())
}
