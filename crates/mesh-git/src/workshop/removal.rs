//! Removing a task's worktree and branch, once nothing in them is unique.

use std::collections::BTreeSet;
use std::path::Path;

use mesh_core::build_output;

use super::{Mainlines, TASK_BRANCHES, left_behind, tips};
use crate::prepare::record::Record;
use crate::prepare::submodules;
use crate::refs::Refs;
use crate::unique::{self, Nested, ignored};
use crate::{Oid, Repo, Result, Unique};

/// What becomes of ignored files and uncommitted changes. A commit always keeps its worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    Keep,
    /// Ignored files are deleted. The caller stashes the changes.
    Discard,
}

impl Repo {
    /// Removes `worktree` and its branch, unless they hold unmerged work. Returns whether it did.
    pub fn remove_if_merged(&self, worktree: &Self, mainlines: &Mainlines<'_>) -> Result<bool> {
        Ok(self.remove_unless_unique(worktree, mainlines)?.is_none())
    }

    /// Removes `worktree` and its branch, or returns what keeps them.
    pub fn remove_unless_unique(&self, worktree: &Self, mainlines: &Mainlines<'_>) -> Result<Option<Unique>> {
        self.remove_worktree(worktree, mainlines, Leftovers::Keep)
    }

    /// The same, with a choice about ignored files.
    pub fn remove_worktree(
        &self,
        worktree: &Self,
        mainlines: &Mainlines<'_>,
        leftovers: Leftovers,
    ) -> Result<Option<Unique>> {
        let branch = worktree.branch();
        let head = worktree.head()?;
        if let Some(unique) = self.unique_in(worktree, mainlines, leftovers)? {
            return Ok(Some(unique));
        }

        // Without --force, git looks at the files once more. It needs one for submodules, and still respects a lock.
        let force = worktree.git_dir().join("modules").exists().then_some("--force");
        self.git_as_user("worktree").arg("remove").args(force).arg("--").arg(worktree.root()).output()?;
        if let Some(branch) = branch {
            self.delete_task_branch(&branch, head)?;
        }
        Ok(None)
    }

    /// The first reason to keep `worktree`.
    pub fn unique_in(
        &self,
        worktree: &Self,
        mainlines: &Mainlines<'_>,
        leftovers: Leftovers,
    ) -> Result<Option<Unique>> {
        if let Some(unique) = unique::uncommitted(worktree)? {
            return Ok(Some(unique));
        }
        let unique = worktree.unique_beyond_changes(mainlines)?;
        if unique.is_some() || leftovers == Leftovers::Discard {
            return Ok(unique);
        }
        let files = ignored::files(worktree, &self.config()?.worktree)?;
        Ok((!files.is_empty()).then_some(Unique::IgnoredFiles(files)))
    }

    /// A reason to keep this worktree that a stash would not take away.
    pub fn unique_beyond_changes(&self, mainlines: &Mainlines<'_>) -> Result<Option<Unique>> {
        let head = self.head()?;
        if !mainlines.have(head)? {
            return Ok(Some(Unique::Commit(head)));
        }
        if let Some(unique) = unique::hidden_edit(self)? {
            return Ok(Some(unique));
        }
        for nested in Nested::all_of(self)? {
            if !self.can_fetch_again(nested.path())? || nested.holds_own_work(self)? {
                return Ok(Some(nested.into()));
            }
        }
        Ok(left_behind::find(self, mainlines)?.map(Unique::Commit))
    }

    /// Moves the uncommitted changes to the clone's stash, which outlives this worktree.
    pub fn stash_changes(&self, message: &str) -> Result<()> {
        self.git_in_scratch("stash").args(["push", "--quiet", "--include-untracked", "-m", message]).output().map(drop)
    }

    /// The local branches with names like those that a supervisor gives.
    pub fn task_branches(&self) -> Result<BTreeSet<String>> {
        let refs = Refs::read(self)?;
        let local = refs.all().filter_map(|(name, _)| name.strip_prefix("refs/heads/"));
        Ok(local.filter(|name| name.starts_with(TASK_BRANCHES)).map(str::to_owned).collect())
    }

    /// Deletes a task's branch that no worktree has checked out, or returns the commit that keeps it.
    pub fn remove_branch_unless_unique(&self, branch: &str, mainlines: &Mainlines<'_>) -> Result<Option<Unique>> {
        let Some(tip) = self.resolve(&format!("refs/heads/{branch}"))? else { return Ok(None) };
        if !mainlines.have(tip)? {
            return Ok(Some(Unique::Commit(tip)));
        }
        self.delete_task_branch(branch, tip).map(|()| None)
    }

    fn delete_task_branch(&self, branch: &str, judged: Oid) -> Result<()> {
        if !branch.starts_with(TASK_BRANCHES) {
            return Ok(());
        }
        // Only if it has not moved since it was judged.
        self.git_as_user("update-ref").args(["-d", &format!("refs/heads/{branch}"), &judged.to_string()]).output()?;
        tips::forget(self, branch)
    }

    /// Whether the repository at `path` is a submodule, a copy, or a dependency among build output.
    fn can_fetch_again(&self, path: &Path) -> Result<bool> {
        if path.starts_with(self.git_dir().join("modules")) {
            return Ok(true);
        }
        let Ok(within) = path.strip_prefix(self.root()) else { return Ok(false) };
        if within.iter().any(|name| build_output::is_folder_name(&name.to_string_lossy())) {
            return Ok(true);
        }
        if Record::load(self)?.copies.keys().any(|copy| Path::new(copy).starts_with(within)) {
            return Ok(true);
        }
        Ok(submodules::list(self)?.iter().any(|submodule| within.starts_with(&submodule.path)))
    }
}
