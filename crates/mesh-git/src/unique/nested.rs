//! Repositories inside a folder. `git status` does not look under ignored folders, so this reads the disk.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Unique, hidden_edit, uncommitted};
use crate::git::text;
use crate::{GitError, Repo, Result, file};

/// With this many commits that its remotes lack, a repository is kept without judging each.
const MOST_UNPUSHED: usize = 100;
/// A folder with more files than this is not searched to its end, and so is kept.
const MOST_FILES: usize = 5_000_000;

pub(crate) enum Nested {
    /// The top folder of a clone, worktree or submodule.
    Checkout(PathBuf),
    /// A folder of objects and refs: a clone's `.git`, a submodule's, or a bare repository.
    GitDir(PathBuf),
}

/// Every repository beneath `top`, apart from `top`'s own. Symbolic links are not followed.
pub(crate) fn nested_in(top: &Path) -> Result<Vec<Nested>> {
    let mut found = Vec::new();
    for (count, entry) in WalkDir::new(top).min_depth(2).into_iter().enumerate() {
        let entry = entry.map_err(|error| GitError::reading(top)(error.into()))?;
        if count == MOST_FILES {
            return Err(GitError::reading(top)(io::Error::other(format!("it has over {MOST_FILES} files"))));
        }

        let Some(folder) = entry.path().parent() else { continue };
        if entry.file_name() == ".git" {
            // Some build tools leave an empty one, to keep git out of their cache.
            if entry.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
                continue;
            }
            found.push(Nested::Checkout(folder.to_owned()));
        } else if entry.file_name() == "HEAD" && folder.join("objects").is_dir() && folder.join("refs").is_dir() {
            found.push(Nested::GitDir(folder.to_owned()));
        }
    }
    Ok(found)
}

impl Nested {
    /// Those in a worktree's folder and in its git folder, less the bare ones that it tracks as test data.
    pub fn all_of(worktree: &Repo) -> Result<Vec<Self>> {
        let mut found = nested_in(worktree.root())?;
        if !found.is_empty() {
            let tracked = worktree.files()?;
            let heads: Vec<&Path> = tracked.iter().map(Path::new).filter(|file| file.ends_with("HEAD")).collect();
            let is_tracked = |folder: &Path| heads.iter().any(|head| worktree.root().join(head) == folder.join("HEAD"));
            found.retain(|nested| !matches!(nested, Self::GitDir(folder) if is_tracked(folder)));
        }
        found.extend(nested_in(worktree.git_dir())?);
        Ok(found)
    }

    pub fn path(&self) -> &Path {
        let (Self::Checkout(path) | Self::GitDir(path)) = self;
        path
    }

    /// Whether it holds anything that its own remotes lack. `outer` lends git its environment.
    pub fn holds_own_work(&self, outer: &Repo) -> Result<bool> {
        match self {
            Self::Checkout(root) => {
                let checkout = outer.sibling(root)?;
                Ok(checkout.is_linked_worktree()
                    || uncommitted(&checkout)?.is_some()
                    || hidden_edit(&checkout)?.is_some())
            }
            Self::GitDir(git_dir) => {
                // A submodule's settings name its checkout, which may be gone, so git is given another.
                let git = |name| outer.git(name).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", outer.root());
                // A submodule is on no branch, so after `git submodule update` only this log leads to a commit made there.
                let visited = git("rev-list").args(["--walk-reflogs", "--ignore-missing", "HEAD", "--"]).output()?;
                // Tags come with a fetch, and often stand beside every branch.
                let list = git("rev-list").args([&format!("--max-count={MOST_UNPUSHED}"), "--stdin"]);
                let list = list.args(["--exclude=refs/tags/*", "--all", "--not", "--remotes"]);
                let unpushed = text(&list.output_for(&visited)?);
                // The commits at which a shallow clone's history ends were fetched, perhaps without a branch.
                let fetched = file::read_start_or_empty(&git_dir.join("shallow"))?;
                let is_own = |commit: &str| !fetched.lines().any(|fetched| fetched == commit);
                Ok(unpushed.lines().count() == MOST_UNPUSHED || unpushed.lines().any(is_own))
            }
        }
    }
}

impl From<Nested> for Unique {
    fn from(nested: Nested) -> Self {
        Self::Repository(nested.path().to_owned())
    }
}
