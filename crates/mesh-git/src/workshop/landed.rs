//! Whether the work in a worktree has landed.

use super::{Mainlines, reflog, tips};
use crate::git::text;
use crate::{Oid, Repo, Result, unique, worktrees};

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
        if !mainlines.contain(head)? {
            return Ok(mainlines.with_changes_of(head)?.map_or(Work::Unmerged, Work::Landed));
        }

        // A branch that only followed the base is on it too, and has landed nothing.
        for tip in tips::noted(self)? {
            if mainlines.contain(tip)? {
                return Ok(Work::Landed(head));
            }
        }
        Ok(if self.made_a_commit_on(mainlines)? { Work::Landed(head) } else { Work::None })
    }

    /// Notes that the commits here which the base lacks are this worktree's to land. The base must be freshly fetched.
    pub fn adopt_commits(&self, mainlines: &Mainlines<'_>) -> Result<()> {
        let head = self.head()?;
        if mainlines.contain(head)? { Ok(()) } else { tips::note(self, head) }
    }

    /// For work that was pushed without `land`, which would have noted it.
    fn made_a_commit_on(&self, mainlines: &Mainlines<'_>) -> Result<bool> {
        let last_subject = self.last_subject_written();
        for log in reflog::logs(self)? {
            let start = log.last().map(|entry| entry.commit);
            // Git gives a new commit and its entry in the log the same time.
            let new = log.iter().filter(|entry| entry.reached_at == entry.committed_at && Some(entry.commit) != start);
            for entry in new {
                // Within one second, another's commit can be made, landed and followed. Then the message decides.
                let is_own = last_subject.as_ref() == Some(&entry.subject)
                    || !mainlines.contained_at(entry.commit, entry.reached_at)?;
                if is_own && mainlines.contain(entry.commit)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The subject of the latest `git commit` in this worktree, if there was one.
    fn last_subject_written(&self) -> Option<String> {
        let message = text(&std::fs::read(self.git_dir().join("COMMIT_EDITMSG")).ok()?);
        let lines = message.lines().map(str::trim_end).skip_while(|line| line.is_empty());
        Some(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" "))
    }

    /// Agents make worktrees of their own under ignored folders, such as `.claude/worktrees`.
    fn has_work_in_nested_worktrees(&self, mainlines: &Mainlines<'_>) -> Result<bool> {
        let others = worktrees(self)?.into_iter().filter(|other| other.root != self.root());
        for nested in others.filter(|other| other.root.starts_with(self.root())) {
            let nested = nested.open(self)?;
            if unique::uncommitted(&nested)?.is_some() || !mainlines.contain(nested.head()?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
