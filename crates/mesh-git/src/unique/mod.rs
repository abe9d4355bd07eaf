//! What exists only in one worktree, and would be lost with it.
//!
//! Whatever deletes a worktree asks here first. An error proves nothing, so the worktree stays then too.

pub(crate) mod ignored;
mod nested;

use std::fmt;
use std::path::{Path, PathBuf};

use mesh_core::text::count;

pub(crate) use self::nested::{Nested, nested_in};
use crate::git::{fields, text};
use crate::sandbox::Sandbox;
use crate::{GitError, Oid, Repo, Result, Worktree};

/// Each is in a worktree's git folder while git is stopped in the middle of something.
const OPERATIONS: [&str; 7] =
    ["rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG"];

const FILES_NAMED: usize = 5;

/// The first reason found to keep a worktree.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unique {
    /// Staged, unstaged or untracked.
    Changes,
    /// A file that differs from the last commit, although `git status` does not show it.
    File(String),
    /// A rebase, merge or the like, which may hold stashed changes.
    Operation,
    Commit(Oid),
    /// A repository, worktree or submodule inside it.
    Repository(PathBuf),
    /// Ignored files that are neither build output nor as preparation left them.
    IgnoredFiles(Vec<String>),
}

impl fmt::Display for Unique {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changes => write!(f, "uncommitted changes"),
            Self::File(path) => write!(f, "an uncommitted version of {path}"),
            Self::Operation => write!(f, "an unfinished rebase, merge, cherry-pick or bisect"),
            Self::Commit(commit) => write!(f, "the unmerged commit {}", commit.short()),
            Self::Repository(path) => write!(f, "another repository, at {}", path.display()),
            Self::IgnoredFiles(paths) => {
                let (named, others) = paths.split_at(paths.len().min(FILES_NAMED));
                write!(f, "{}: {}", count(paths.len(), "ignored file"), named.join(", "))?;
                if others.is_empty() { Ok(()) } else { write!(f, " and {} more", others.len()) }
            }
        }
    }
}

/// Whether files that an ignore rule names count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ignored {
    Count,
    Skip,
}

/// What `git status` would show, whatever the user's settings hide from it.
pub(crate) fn uncommitted(worktree: &Repo) -> Result<Option<Unique>> {
    if OPERATIONS.iter().any(|name| worktree.git_dir().join(name).exists()) {
        return Ok(Some(Unique::Operation));
    }
    let flags = ["--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
    let is_clean = worktree.git("status").args(flags).output()?.is_empty();
    Ok((!is_clean).then_some(Unique::Changes))
}

/// An edit to a file that is marked `--assume-unchanged` or `--skip-worktree`.
pub(crate) fn hidden_edit(worktree: &Repo) -> Result<Option<Unique>> {
    let listing = worktree.git("ls-files").args(["-v", "-z"]).output()?;
    // `H` tags an ordinary file.
    if fields(&listing).all(|entry| entry.starts_with("H ")) {
        return Ok(None);
    }
    file_unlike_head(worktree, Ignored::Skip)
}

/// A file whose content HEAD lacks. It works without the worktree's index, and a missing or empty file holds nothing.
pub(crate) fn file_unlike_head(worktree: &Repo, ignored: Ignored) -> Result<Option<Unique>> {
    let sandbox = Sandbox::new(worktree)?;
    sandbox.git("read-tree").args(["--no-sparse-checkout", "--no-recurse-submodules", "HEAD"]).output()?;

    let mut list = sandbox.git("ls-files").args(["-z", "--modified", "--others"]);
    if ignored == Ignored::Skip {
        list = list.arg("--exclude-standard");
    }
    let holds_something = |path: &String| match worktree.root().join(path).symlink_metadata() {
        Ok(file) => file.len() > 0 || file.is_dir(),
        // A name that is not UTF-8 was mangled on its way here, so its file may exist all the same.
        Err(error) => error.kind() != std::io::ErrorKind::NotFound || path.contains(char::REPLACEMENT_CHARACTER),
    };
    Ok(fields(&list.output()?).find(holds_something).map(Unique::File))
}

/// Up to `most` commits that `tips` reach and that no branch or tag does, children first.
pub(crate) fn unreferenced(repo: &Repo, tips: &[Oid], most: usize) -> Result<Vec<Oid>> {
    let input: String = tips.iter().map(|tip| format!("{tip}\n")).collect();
    let git = repo.git("rev-list").args(["--topo-order", &format!("--max-count={most}"), "--stdin"]);
    let listing = git.args(["--not", "--branches", "--remotes", "--tags"]).output_for(input.as_bytes())?;
    text(&listing).lines().map(|line| Oid::from_hex(line).ok_or_else(|| GitError::garbled("rev-list"))).collect()
}

/// The commit that the worktree with this git folder has checked out, if it is on no branch.
pub(crate) fn detached_head(repo: &Repo, git_dir: &Path) -> Result<Option<Oid>> {
    let head = Worktree { root: PathBuf::new(), git_dir: git_dir.to_owned(), branch: None }.detached_head(repo)?;
    Ok(head.filter(|head| !head.is_null()))
}

/// What git's record of a worktree still holds once the folder is gone.
pub(crate) fn in_record(repo: &Repo, git_dir: &Path) -> Result<Option<Unique>> {
    // The submodules of a linked worktree keep their commits here.
    for nested in nested_in(git_dir)? {
        if nested.holds_own_work(repo)? {
            return Ok(Some(nested.into()));
        }
    }

    let head = Vec::from_iter(detached_head(repo, git_dir)?);
    if let Some(commit) = unreferenced(repo, &head, 1)?.pop() {
        return Ok(Some(Unique::Commit(commit)));
    }

    if !git_dir.join("index").exists() {
        return Ok(None);
    }
    let same_as_head = repo.git("diff-index").env("GIT_DIR", git_dir).args(["--cached", "--quiet", "HEAD", "--"]);
    Ok(same_as_head.answer()?.is_none().then_some(Unique::Changes))
}
