//! Whether the work in a worktree has landed.

use std::path::Path;

use super::origin::MOST_COMMITS;
use super::reflog::Entry;
use super::{Mainlines, tips};
use crate::{GitError, Oid, Repo, Result, unique};

/// How far the work in a worktree has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    None,
    /// Changes or commits that would be lost with the worktree and its branch.
    Unmerged,
    /// It made commits, and all of them have landed. The id is that of a commit on the base which holds them.
    Landed(Oid),
}

impl Repo {
    pub fn work(&self, mainlines: &Mainlines<'_>) -> Result<Work> {
        if unique::uncommitted(self)?.is_some() {
            return Ok(Work::Unmerged);
        }
        match self.committed_work(mainlines)? {
            Work::None if self.has_work_in_nested_worktrees(mainlines)? => Ok(Work::Unmerged),
            work => Ok(work),
        }
    }

    /// The same, going by its commits alone.
    pub fn committed_work(&self, mainlines: &Mainlines<'_>) -> Result<Work> {
        let head = self.head()?;
        if mainlines.contain(head)? {
            // A branch that only followed the base is on it too, and has landed nothing.
            let Some(own) = self.own_landed_commit(mainlines)? else { return Ok(Work::None) };
            // The work may have been made in another worktree, or on another branch.
            let holder = if self.is_ancestor(own, head)? { head } else { mainlines.holder_of(own)?.unwrap_or(head) };
            return Ok(Work::Landed(holder));
        }

        let Some((_, squash)) = mainlines.with_changes_of(head)? else { return Ok(Work::Unmerged) };
        let is_own = self.own_commit_between(squash, head, self.branch().as_deref())?.is_some()
            || self.own_landed_commit(mainlines)?.is_some();
        Ok(if is_own { Work::Landed(squash) } else { Work::Unmerged })
    }

    /// Notes that the commits which only this branch has are this worktree's to land. The base must be freshly fetched.
    pub fn adopt_commits(&self, mainlines: &Mainlines<'_>) -> Result<()> {
        let head = self.head()?;
        let Some((_, base)) = mainlines.containing(&[])? else { return Ok(()) };
        if mainlines.contain(head)? {
            return Ok(());
        }
        self.own_commit_between(base, head, self.branch().as_deref())?.map_or(Ok(()), |own| tips::note(self, own))
    }

    /// Counts as this worktree's own the commits that [`crate::land::Plan::noting_in`] wrote to `file`.
    pub fn adopt_landings(&self, file: &Path) -> Result<()> {
        tips::read(file)?.into_iter().rev().try_for_each(|commit| tips::note(self, commit))
    }

    fn own_landed_commit(&self, mainlines: &Mainlines<'_>) -> Result<Option<Oid>> {
        for commit in tips::noted(self)? {
            if self.has_landed(commit, mainlines)? {
                return Ok(Some(commit));
            }
        }

        // For work that was pushed without `land`, which would have noted it.
        for worktree in self.with_nested()? {
            let branch = worktree.branch();
            for Entry { commit, .. } in worktree.arrivals()?.into_iter().filter(Entry::is_new).take(MOST_COMMITS) {
                if self.has_landed(commit, mainlines)?
                    && self.made(commit)?
                    && worktree.is_new_work(commit, branch.as_deref())?
                {
                    return Ok(Some(commit));
                }
            }
        }
        Ok(None)
    }

    /// Whether the base has the commit or all its changes. A note may name one that git has since pruned.
    fn has_landed(&self, commit: Oid, mainlines: &Mainlines<'_>) -> Result<bool> {
        if self.resolve(&commit.to_string())?.is_none() {
            return Ok(false);
        }
        mainlines.have(commit)
    }

    fn has_work_in_nested_worktrees(&self, mainlines: &Mainlines<'_>) -> Result<bool> {
        for nested in self.nested_worktrees()? {
            let nested = match nested.open(self) {
                // A locked worktree whose folder is away may hold anything.
                Err(GitError::Read { .. } | GitError::BrokenLink(_)) => return Ok(true),
                opened => opened?,
            };
            let Some(head) = nested.resolve("HEAD")? else { return Ok(true) };
            if unique::uncommitted(&nested)?.is_some() || !mainlines.have(head)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
