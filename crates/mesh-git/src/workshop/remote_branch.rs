//! A task's branch on the remote, through which its work moves between machines.

use std::path::PathBuf;

use super::Mainlines;
use super::committing::HOOKS_LIMIT;
use crate::land::destination::{push_complaint, remote_tip};
use crate::{GitError, Oid, Repo, Result, file};

/// In a worktree's git folder: the commit that it last pushed to its task's branch, or took from there.
const SHARED_FILE: &str = "meshctl-pushed";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pushed {
    Done,
    /// The branch holds commits that this worktree never had, so it was left as it is.
    Diverged,
}

impl Mainlines<'_> {
    /// The remote of the base.
    pub fn remote(&self) -> Option<&str> {
        self.destination.as_ref()?.remote()
    }

    fn require_remote(&self) -> Result<&str> {
        self.remote().ok_or_else(|| GitError::NoRemote(self.base.name.clone()))
    }

    /// Fetches `branch`, and returns its tip. `None` if the remote has no such branch.
    pub fn fetch_branch(&self, branch: &str) -> Result<Option<Oid>> {
        let Some(remote) = self.remote() else { return Ok(None) };
        let name = format!("refs/heads/{branch}");
        let tip = remote_tip(self.repo, remote, &name).map_err(|error| GitError::Fetch(error.to_string()))?;
        if let Some(tip) = tip
            && self.repo.resolve(&tip.to_string())?.is_none()
        {
            self.repo.fetch_objects(remote, &name)?;
        }
        Ok(tip)
    }

    /// Moves `branch` on the remote to the commit `tip` of `worktree`. It overwrites only what that worktree once had.
    pub fn push_branch(&self, worktree: &Repo, branch: &str, tip: Oid) -> Result<Pushed> {
        let remote = self.require_remote()?;
        let name = format!("refs/heads/{branch}");
        let expected = worktree.shared_tip()?;
        if let Err(error) = push(worktree, remote, &name, expected, Some(tip)) {
            // Only the remote can tell why.
            match remote_tip(worktree, remote, &name) {
                Ok(found) if found == Some(tip) => {}
                Ok(Some(found)) if Some(found) != expected && !worktree.includes(tip, found)? => {
                    return Ok(Pushed::Diverged);
                }
                Ok(found) if found != expected => push(worktree, remote, &name, found, Some(tip))?,
                _ => return Err(error),
            }
        }
        worktree.note_shared_tip(tip).map(|()| Pushed::Done)
    }

    /// Deletes `branch` on the remote if all that it holds has landed.
    pub fn delete_landed_branch(&self, worktree: &Repo, branch: &str) -> Result<()> {
        let Some(tip) = worktree.shared_tip()? else { return Ok(()) };
        // After a squash, the base does not have the earlier commits of the branch as such.
        let head = worktree.head()?;
        if self.have(tip)? || (worktree.is_ancestor(tip, head)? && self.have(head)?) {
            push(worktree, self.require_remote()?, &format!("refs/heads/{branch}"), Some(tip), None)?;
        }
        Ok(())
    }
}

impl Repo {
    /// The commit that this worktree last pushed to its task's branch, or took from there.
    pub fn shared_tip(&self) -> Result<Option<Oid>> {
        Ok(Oid::from_hex(file::read_start_or_empty(&self.shared_file())?.trim()))
    }

    pub fn note_shared_tip(&self, tip: Oid) -> Result<()> {
        file::replace(&self.shared_file(), &format!("{tip}\n"), 0o644)
    }

    fn shared_file(&self) -> PathBuf {
        self.git_dir().join(SHARED_FILE)
    }

    /// Whether `tip` contains `commit`, which this clone may not have at all.
    pub fn includes(&self, tip: Oid, commit: Oid) -> Result<bool> {
        Ok(self.resolve(&commit.to_string())?.is_some() && self.is_ancestor(commit, tip)?)
    }
}

/// Moves the ref `name`, unless it no longer stands at `from`. `None` stands for no such ref.
fn push(repo: &Repo, remote: &str, name: &str, from: Option<Oid>, to: Option<Oid>) -> Result<()> {
    let spelt = |commit: Option<Oid>| commit.map(|commit| commit.to_string()).unwrap_or_default();
    let lease = format!("--force-with-lease={name}:{}", spelt(from));
    let git = repo.git_as_user("push").args(["--porcelain", "--no-follow-tags", &lease]);
    // A deletion sends nothing that a hook could check.
    let git = git.args(to.is_none().then_some("--no-verify"));
    let finished = git.args(["--", remote, &format!("{}:{name}", spelt(to))]).finish_within(HOOKS_LIMIT)?;
    match finished.status.success() {
        true => Ok(()),
        false => Err(GitError::Push { remote: remote.to_owned(), message: push_complaint(finished) }),
    }
}
