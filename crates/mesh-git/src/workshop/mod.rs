//! The worktree in which a task is done: making it, judging its work, and removing it.

mod committing;
mod conflict;
mod landed;
mod left_behind;
mod mainlines;
mod origin;
mod patch;
mod proof;
mod reflog;
mod remote_branch;
mod removal;
pub(crate) mod tips;

use std::path::Path;

pub use self::committing::Committed;
pub use self::landed::Work;
pub use self::mainlines::Mainlines;
pub use self::patch::Patch;
pub use self::proof::Proof;
pub use self::remote_branch::Pushed;
pub use self::removal::Leftovers;
use crate::prepare::checkout;
use crate::refs::Refs;
use crate::unique::{self, Ignored};
use crate::worktree::{linked_git_dirs, linked_root, recorded_root};
use crate::{GitError, Oid, Repo, Result, Worktree, worktrees};

/// How the names of the branches that a supervisor makes begin.
const TASK_BRANCHES: &str = "task/";

impl Repo {
    /// The worktree of this clone that has `branch` checked out. One whose making was cut short is removed instead.
    pub fn worktree_on(&self, branch: &str) -> Result<Option<Self>> {
        self.linked_worktree(|worktree| worktree.branch.as_deref() == Some(branch))
    }

    /// The same for the worktree whose top folder is `root`.
    pub fn worktree_at(&self, root: &Path) -> Result<Option<Self>> {
        self.linked_worktree(|worktree| worktree.root == root)
    }

    fn linked_worktree(&self, is_wanted: impl Fn(&Worktree) -> bool) -> Result<Option<Self>> {
        let mut linked = worktrees(self)?.into_iter().filter(|worktree| worktree.git_dir != self.common_dir());
        let Some(found) = linked.find(is_wanted) else { return Ok(None) };
        let worktree = found.open(self)?;

        // Git holds the lock while it makes a worktree, and writes the index last.
        let is_unfinished = found.git_dir.join("locked").exists() && !found.git_dir.join("index").exists();
        if !is_unfinished {
            return Ok(Some(worktree));
        }
        if let Some(unique) = unique::file_unlike_head(&worktree, Ignored::Count)? {
            return Err(GitError::WorktreeInTheWay { path: found.root, unique });
        }
        self.git_as_user("worktree").args(["remove", "--force", "--force"]).arg(&found.root).output()?;
        Ok(None)
    }

    /// Checks `branch` out in `folder`: as it is here, else as a remote has it, else new at `start`.
    pub fn add_worktree(&self, folder: &Path, branch: &str, start: Oid) -> Result<Self> {
        // One --force gets past the record of a worktree whose folder was deleted. It replaces that record, and no file.
        let is_checked_out = worktrees(self)?.iter().any(|other| other.branch.as_deref() == Some(branch));
        let force = (!folder.exists() && !is_checked_out).then_some("--force");
        if force.is_some() {
            self.require_nothing_recorded_for(folder)?;
        }

        self.create_branch_if_missing(branch, start)?;
        // In two steps, since git-crypt and sparse clones need something done before the files are written.
        let add = self.git_as_user("worktree").args(["add", "--quiet", "--no-checkout", "--lock"]);
        add.args(force).arg("--").arg(folder).arg(branch).output()?;
        let worktree = self.sibling(folder)?;
        if let Err(error) = checkout::fill(&worktree) {
            self.git_as_user("worktree").args(["remove", "--force", "--force"]).arg(folder).output()?;
            return Err(error);
        }
        crate::file::remove(&worktree.git_dir().join("locked"))?;
        worktree.run_post_checkout_hook()?;
        Ok(worktree)
    }

    /// As `git worktree add` would have.
    fn run_post_checkout_hook(&self) -> Result<()> {
        let head = self.head()?.to_string();
        let hook = self.git_as_user("hook").args(["run", "--ignore-missing", "post-checkout", "--"]);
        hook.args([&"0".repeat(head.len()), &head, "1"]).output().map(drop)
    }

    fn create_branch_if_missing(&self, branch: &str, start: Oid) -> Result<()> {
        let refs = Refs::read(self)?;
        if refs.get(&format!("refs/heads/{branch}")).is_some() {
            return Ok(());
        }

        let is_twin = |name: &str| {
            name.strip_prefix("refs/remotes/")
                .and_then(|name| name.split_once('/'))
                .is_some_and(|(_, name)| name == branch)
        };
        let start = refs.all().find(|(name, _)| is_twin(name)).map_or(start, |(_, tip)| tip);
        // What an earlier branch of this name landed says nothing about the new one.
        tips::forget(self, branch)?;
        self.git_as_user("branch")
            .args(["--create-reflog", "--no-track", "--", branch, &start.to_string()])
            .output()?;
        Ok(())
    }

    /// Fails if the record of a deleted worktree at `folder` holds something unique.
    fn require_nothing_recorded_for(&self, folder: &Path) -> Result<()> {
        for git_dir in linked_git_dirs(self)? {
            // By name alone, since a path that is gone cannot be resolved.
            let is_namesake = recorded_root(&git_dir).is_some_and(|root| root.file_name() == folder.file_name());
            if is_namesake
                && linked_root(&git_dir).is_none()
                && let Some(unique) = unique::in_record(self, &git_dir)?
            {
                return Err(GitError::RecordInTheWay { git_dir, unique });
            }
        }
        Ok(())
    }

    /// Removes the locks that a killed git left in this worktree. Nothing may be running there.
    pub fn clear_stale_locks(&self) {
        let branch = self.branch().map(|branch| self.common_dir().join(format!("refs/heads/{branch}.lock")));
        for lock in ["index.lock", "HEAD.lock"].map(|name| self.git_dir().join(name)).into_iter().chain(branch) {
            crate::file::remove_or_log(&lock);
        }
    }

    pub fn head(&self) -> Result<Oid> {
        self.git("rev-parse").arg("HEAD").id()
    }
}
