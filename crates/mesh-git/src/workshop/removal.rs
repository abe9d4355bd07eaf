//! Removing a task's worktree and branch, once nothing in them is unique.

use std::collections::HashSet;

use super::{Mainlines, TASK_BRANCHES, reflog, tips};
use crate::git::{fields, text};
use crate::unique::{self, Nested};
use crate::{Oid, Repo, Result, Unique};

/// With this many commits left behind, a worktree is kept without judging each.
const MOST_LEFT_BEHIND: usize = 500;
/// How far back in the base a rewritten commit is looked for.
const RECENT_COMMITS: usize = 5_000;

impl Repo {
    /// Removes `worktree` and its branch, unless they hold unmerged work. Returns whether it did.
    pub fn remove_if_merged(&self, worktree: &Self, mainlines: &Mainlines<'_>) -> Result<bool> {
        Ok(self.remove_unless_unique(worktree, mainlines)?.is_none())
    }

    /// Removes `worktree` and its branch, or returns what keeps them.
    pub fn remove_unless_unique(&self, worktree: &Self, mainlines: &Mainlines<'_>) -> Result<Option<Unique>> {
        let (branch, head) = (worktree.branch(), worktree.head()?);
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
    Ok(commit_left_behind(worktree, mainlines)?.map(Unique::Commit))
}

/// A commit that only this worktree's logs or private refs reach, unless a later version of it has landed.
fn commit_left_behind(worktree: &Repo, mainlines: &Mainlines<'_>) -> Result<Option<Oid>> {
    let logs = reflog::logs(worktree)?;
    if let Some(oldest_read) = logs.iter().find_map(|log| log.get(reflog::MOST_ENTRIES - 1)) {
        // The rest of that log is unknown.
        return Ok(Some(oldest_read.commit));
    }
    let private_refs = worktree.git("for-each-ref").args(["--format=%(objectname)", "refs/worktree"]).output()?;
    let mut visited: Vec<Oid> = logs.iter().flatten().map(|entry| entry.commit).collect();
    visited.extend(text(&private_refs).lines().filter_map(Oid::from_hex));

    let left = unique::unreferenced(worktree, &visited, MOST_LEFT_BEHIND)?;
    if left.is_empty() || left.len() == MOST_LEFT_BEHIND {
        return Ok(left.first().copied());
    }

    // An amend or a rebase keeps the authorship, and a squash keeps the changes.
    let landed: HashSet<String> = authorships(worktree, "HEAD", RECENT_COMMITS)?.into_iter().collect();
    let ends = worktree.git("merge-base").arg("--independent").args(left.iter().map(Oid::to_string)).output()?;
    for end in text(&ends).lines().filter_map(Oid::from_hex) {
        let was_rewritten = authorships(worktree, &end.to_string(), 1)?.iter().any(|own| landed.contains(own));
        if !was_rewritten && mainlines.with_changes_of(end)?.is_none() {
            return Ok(Some(end));
        }
    }
    Ok(None)
}

/// The author, the author's time and the subject of each of the latest commits.
fn authorships(worktree: &Repo, from: &str, most: usize) -> Result<Vec<String>> {
    let git = worktree.git("log").args(["--no-show-signature", "-z", "--format=%ae %at %s"]);
    Ok(fields(&git.args([&format!("--max-count={most}"), from, "--"]).output()?).collect())
}
