//! The checkouts of one clone, read from the git folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::repo::pointer;
use crate::{GitError, Oid, Repo, Result};

/// The start of the name of every scratch worktree that `land` makes.
pub(crate) const SCRATCH_PREFIX: &str = "meshctl-land-";
/// Why such a worktree is locked, which tells it from a user's worktree of a like name.
pub(crate) const SCRATCH_REASON: &str = "scratch worktree of meshctl land";

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Worktree {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub branch: Option<String>,
}

impl Worktree {
    /// Opens it, with `repo`'s environment. An error means that it is unreadable.
    pub fn open(&self, repo: &Repo) -> Result<Repo> {
        repo.sibling(&self.root)
    }

    /// The commit that is checked out, if no branch points to it.
    pub(crate) fn detached_head(&self, repo: &Repo) -> Result<Option<Oid>> {
        if !repo.uses_reftable() {
            let file = self.git_dir.join("HEAD");
            return Ok(Oid::from_hex(std::fs::read(&file).map_err(GitError::reading(&file))?.trim_ascii()));
        }
        let head = repo.git("rev-parse").env("GIT_DIR", &self.git_dir).args(["-q", "--verify", "HEAD"]).answer()?;
        Ok(head.and_then(Oid::from_hex))
    }
}

/// Every checkout of `repo`'s clone, the root checkout first.
///
/// One whose folder was deleted holds nothing and is left out, unless it is locked: that marks a disk that is away.
pub fn worktrees(repo: &Repo) -> Result<Vec<Worktree>> {
    let describe = |root, git_dir: PathBuf| Worktree { root, branch: repo.branch_in(&git_dir), git_dir };
    let mut found: Vec<_> =
        root_checkout(repo).map(|root| describe(root, repo.common_dir().to_owned())).into_iter().collect();
    for git_dir in linked_git_dirs(repo)? {
        let root = if git_dir == repo.git_dir() { Some(repo.root().to_owned()) } else { linked_root(&git_dir) };
        if let Some(root) = root.filter(|_| !is_scratch(&git_dir)) {
            found.push(describe(root, git_dir));
        }
    }
    Ok(found)
}

/// The top folders of the clone's checkouts, even if `repo`'s own is gone.
pub(crate) fn checkout_roots(repo: &Repo) -> Result<Vec<PathBuf>> {
    if matches!(repo.common_dir().join("HEAD").try_exists(), Ok(false)) {
        return Ok(Vec::new());
    }
    Ok(root_checkout(repo).into_iter().chain(linked_roots(repo.common_dir())?).collect())
}

/// The clone's own checkout; a bare clone has none.
pub(crate) fn root_checkout(repo: &Repo) -> Option<PathBuf> {
    if !repo.is_linked_worktree() {
        return Some(repo.root().to_owned());
    }
    root_checkout_of(repo.common_dir())
}

/// The top folder of some checkout of the clone whose common git folder is `common_dir`.
pub fn any_checkout(common_dir: &Path) -> Result<Option<PathBuf>> {
    Ok(root_checkout_of(common_dir).into_iter().chain(linked_roots(common_dir)?).find(|root| root.exists()))
}

fn root_checkout_of(common: &Path) -> Option<PathBuf> {
    if common.ends_with(".git") && common.join("index").exists() {
        return common.parent().map(Path::to_owned);
    }
    // A submodule keeps its git folder elsewhere, and records the way back.
    let config = std::fs::read_to_string(common.join("config")).ok()?;
    let recorded = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
    common.join(recorded).canonicalize().ok()
}

/// The top folders of the linked worktrees of the clone whose common git folder is `common_dir`.
pub fn linked_roots(common_dir: &Path) -> Result<Vec<PathBuf>> {
    let linked = git_dirs_in(common_dir)?.into_iter().filter(|git_dir| !is_scratch(git_dir));
    Ok(linked.filter_map(|git_dir| linked_root(&git_dir)).collect())
}

pub(crate) fn linked_git_dirs(repo: &Repo) -> Result<Vec<PathBuf>> {
    git_dirs_in(repo.common_dir())
}

fn git_dirs_in(common_dir: &Path) -> Result<Vec<PathBuf>> {
    let folder = common_dir.join("worktrees");
    let mut git_dirs: Vec<PathBuf> = match folder.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(GitError::reading(&folder)(error)),
    };
    git_dirs.sort();
    Ok(git_dirs)
}

pub(crate) fn is_scratch(git_dir: &Path) -> bool {
    git_dir.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX))
        && std::fs::read_to_string(git_dir.join("locked")).is_ok_and(|reason| reason.trim() == SCRATCH_REASON)
}

/// Where git last knew the worktree to be.
pub(crate) fn recorded_root(git_dir: &Path) -> Option<PathBuf> {
    Some(pointer(&git_dir.join("gitdir"), "")?.parent()?.to_owned())
}

pub(crate) fn linked_root(git_dir: &Path) -> Option<PathBuf> {
    let root = recorded_root(git_dir)?;
    match root.canonicalize() {
        Ok(real) => Some(real),
        Err(error) if error.kind() == ErrorKind::NotFound && !git_dir.join("locked").exists() => None,
        Err(_) => Some(root),
    }
}
