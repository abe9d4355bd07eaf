//! Committing what a worker has left in its worktree.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::git::fields;
use crate::status::Status;
use crate::{Oid, Repo, Result};

/// The user's hooks run, and nobody is there to interrupt one that hangs.
pub(super) const HOOKS_LIMIT: Duration = Duration::from_secs(10 * 60);

/// Each is in a worktree's git folder while git is stopped in something that only its author can finish.
const OPERATIONS: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Committed {
    /// The changes that stay uncommitted.
    Done { left: Vec<String> },
    /// By a hook, for example. This is what git printed.
    Refused(String),
}

impl Repo {
    /// The name of a rebase or the like that was left unfinished here.
    pub fn unfinished_operation(&self) -> Option<&'static str> {
        OPERATIONS.iter().find(|(file, _)| self.git_dir().join(file).exists()).map(|(_, name)| *name)
    }

    /// Every path that differs from HEAD, new files included. A nested repository ends in `/`.
    pub fn changed_paths(&self) -> Result<BTreeSet<String>> {
        Ok(Status::read(self, [])?.entries.into_iter().map(|entry| entry.path).collect())
    }

    /// The new names of files that were moved from a path that is `wanted` to one that is not.
    pub fn moved_out(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let changed = self.changed_paths()?;
        let is_deleted = |path: &String| wanted(path) && self.root().join(path).symlink_metadata().is_err();
        if changed.iter().all(|path| wanted(path)) || !changed.iter().any(is_deleted) || self.is_merging() {
            return Ok(Vec::new());
        }

        let flags = ["--cached", "--find-renames", "--diff-filter=R", "--name-status", "-z", "HEAD", "--"];
        let words: Vec<String> = fields(&self.stage_in_sandbox()?.git("diff-index").args(flags).output()?).collect();
        let moves = words.as_chunks().0.iter().filter(|[_score, from, to]| wanted(from) && !wanted(to));
        Ok(moves.map(|[_, _, to]| to.clone()).collect())
    }

    /// Puts `paths` back as the index has them, and deletes those that it lacks.
    pub fn discard_changes(&self, paths: &[String]) -> Result<()> {
        let tracked: BTreeSet<String> = self.files()?.into_iter().collect();
        let (known, new): (Vec<String>, Vec<String>) = paths.iter().cloned().partition(|path| tracked.contains(path));
        new.iter().try_for_each(|path| crate::file::remove(&self.root().join(path)))?;
        self.git_in_scratch("checkout-index")
            .args(["--force", "--index", "-z", "--stdin"])
            .output_for(&nul_terminated(&known))
            .map(drop)
    }

    /// Fails unless git knows whom to name as a commit's author.
    pub fn require_identity(&self) -> Result<()> {
        self.git_as_user("var").arg("GIT_AUTHOR_IDENT").output().map(drop)
    }

    fn is_merging(&self) -> bool {
        self.git_dir().join("MERGE_HEAD").exists()
    }

    /// Commits the changes that are `wanted`, and concludes an open merge, whose conflicts must have been resolved.
    pub fn commit_changes(&self, wanted: impl Fn(&str) -> bool, message: &str) -> Result<Committed> {
        let merged = self.conflicted_files()?;
        let is_wanted = |path: &String| !path.ends_with('/') && (merged.contains(path) || wanted(path));
        let paths: Vec<String> = self.changed_paths()?.into_iter().filter(is_wanted).collect();
        let update = self.git_in_scratch("update-index").args(["--add", "--remove", "--replace", "-z", "--stdin"]);
        update.output_for(&nul_terminated(&paths))?;

        let staged = self.git("diff-index").args(["--cached", "--name-only", "-z", "HEAD", "--"]).output()?;
        let (ours, others): (Vec<String>, Vec<String>) = fields(&staged).partition(is_wanted);
        let is_merging = self.is_merging();
        if is_merging || !ours.is_empty() {
            // A merge takes the whole index, which holds the base's changes too.
            let only = (!is_merging && !others.is_empty()).then_some(ours.as_slice());
            if let Some(complaint) = self.commit(only, (!is_merging).then_some(message))? {
                return Ok(Committed::Refused(complaint));
            }
        }
        self.forget_conflict()?;
        Ok(Committed::Done { left: self.changed_paths()?.into_iter().collect() })
    }

    /// Returns what git printed if it refused. With no `message`, it takes the one that the merge prepared.
    fn commit(&self, only: Option<&[String]>, message: Option<&str>) -> Result<Option<String>> {
        let mut git = self.git_as_user("commit").env("GIT_EDITOR", "true").arg("--quiet");
        git = match message {
            Some(message) => git.args(["--cleanup=whitespace", "--message", &message.replace('\0', "")]),
            None => git.args(["--cleanup=strip", "--no-edit"]),
        };
        if let Some(paths) = only {
            let list = self.git_dir().join("meshctl-paths");
            let literal: Vec<String> = paths.iter().map(|path| format!(":(literal){path}")).collect();
            crate::file::replace_bytes(&list, &nul_terminated(&literal), 0o644)?;
            git = git.args(["--only", "--pathspec-file-nul", "--pathspec-from-file"]).arg(list);
        }
        let finished = git.finish_within(HOOKS_LIMIT)?;
        Ok((!finished.status.success()).then(|| crate::git::text(&finished.stdout) + &finished.stderr))
    }

    /// The latest commit that `tip` shares with `base`.
    pub fn fork_point(&self, base: Oid, tip: Oid) -> Result<Oid> {
        self.git("merge-base").args([base.to_string(), tip.to_string()]).id()
    }

    /// Whether two commits hold the same files.
    pub fn have_same_files(&self, one: Oid, other: Oid) -> Result<bool> {
        let git = self.git("diff-tree").args(["--quiet", "--ignore-submodules=none"]);
        Ok(git.args([one.to_string(), other.to_string()]).answer()?.is_some())
    }
}

pub(super) fn nul_terminated(paths: &[String]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.bytes().chain([0])).collect()
}
