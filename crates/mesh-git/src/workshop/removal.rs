//! Removing a task's worktree and branch, once nothing in them is unique.

use super::{Mainlines, TASK_BRANCHES, left_behind, tips};
use crate::unique::{self, Nested};
use crate::{Oid, Repo, Result, Unique};

impl Repo {
    /// Removes `worktree` and its branch, unless they hold unmerged work. Returns whether it did.
    pub fn remove_if_merged(&self, worktree: &Self, mainlines: &Mainlines<'_>) -> Result<bool> {
        Ok(self.remove_unless_unique(worktree, mainlines)?.is_none())
    }

    /// Removes `worktree` and its branch, or returns what keeps them.
    pub fn remove_unless_unique(&self, worktree: &Self, mainlines: &Mainlines<'_>) -> Result<Option<Unique>> {
        let branch = worktree.branch();
        let head = worktree.head()?;
        if let Some(unique) = find_unique(worktree, head, mainlines)? {
            return Ok(Some(unique));
        }

        // Without --force, git looks at the files once more, and respects a lock.
        self.git_as_user("worktree").args(["remove", "--"]).arg(worktree.root()).output()?;
        if let Some(branch) = branch.filter(|branch| branch.starts_with(TASK_BRANCHES)) {
            // Only if it has not moved since it was judged.
            self.git_as_user("update-ref").args(["-d", &format!("refs/heads/{branch}"), &head.to_string()]).output()?;
            tips::forget(self, &branch)?;
        }
        Ok(None)
    }
}

fn find_unique(worktree: &Repo, head: Oid, mainlines: &Mainlines<'_>) -> Result<Option<Unique>> {
    if let Some(unique) = unique::uncommitted(worktree)? {
        return Ok(Some(unique));
    }
    if !mainlines.contain(head)? {
        return Ok(Some(Unique::Commit(head)));
    }
    if let Some(unique) = unique::hidden_edit(worktree)? {
        return Ok(Some(unique));
    }
    if let Some(nested) = Nested::all_of(worktree)?.into_iter().next() {
        return Ok(Some(nested.into()));
    }
    Ok(left_behind::find(worktree, mainlines)?.map(Unique::Commit))
}
