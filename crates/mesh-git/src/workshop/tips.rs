//! The commits that a worktree was seen to hold while the base lacked them.
//!
//! After a fast-forward, the graph no longer shows which branch a commit came from. These notes do.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::TASK_BRANCHES;
use crate::{GitError, Oid, Repo, Result, file, worktrees};

/// A file in a worktree's git folder, and a folder in the clone's.
const NOTES: &str = "meshctl-tips";
const MOST_TIPS: usize = 32;

/// Notes `tip` for the worktree that holds it, before `land` merges it.
pub(crate) fn note_landing(repo: &Repo, branch: &str, tip: Oid) -> Result<()> {
    let holder = worktrees(repo)?.into_iter().find(|worktree| worktree.branch.as_deref() == Some(branch));
    let git_dir = match holder {
        Some(worktree) => Some(worktree.git_dir),
        None if repo.resolve("HEAD")? == Some(tip) => Some(repo.git_dir().to_owned()),
        None => None,
    };
    let linked = git_dir.filter(|git_dir| git_dir != repo.common_dir());
    files(repo, linked.as_deref(), Some(branch)).iter().try_for_each(|file| append(file, tip))
}

pub(super) fn note(worktree: &Repo, tip: Oid) -> Result<()> {
    files_of(worktree).iter().try_for_each(|file| append(file, tip))
}

pub(super) fn noted(worktree: &Repo) -> Result<Vec<Oid>> {
    let lists = files_of(worktree).iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?;
    Ok(lists.concat())
}

pub(super) fn forget(repo: &Repo, branch: &str) -> Result<()> {
    for file in files(repo, None, Some(branch)) {
        match fs::remove_file(&file) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(GitError::writing(&file)(error)),
            _ => {}
        }
    }
    Ok(())
}

fn files_of(worktree: &Repo) -> Vec<PathBuf> {
    let linked = worktree.is_linked_worktree().then(|| worktree.git_dir());
    files(worktree, linked, worktree.branch().as_deref())
}

/// A worker may leave its branch, or remove its worktree, so each of the two has a file.
fn files(repo: &Repo, linked_git_dir: Option<&Path>, branch: Option<&str>) -> Vec<PathBuf> {
    let of_worktree = linked_git_dir.map(|git_dir| git_dir.join(NOTES));
    let task = branch.and_then(|branch| branch.strip_prefix(TASK_BRANCHES));
    // No branch has a space in its name, so this keeps names apart.
    let of_branch = task.map(|task| repo.common_dir().join(NOTES).join(task.replace('/', " ")));
    of_worktree.into_iter().chain(of_branch).collect()
}

fn append(path: &Path, tip: Oid) -> Result<()> {
    let earlier = read(path)?;
    if earlier.contains(&tip) {
        return Ok(());
    }
    let newest_first = [tip].into_iter().chain(earlier).take(MOST_TIPS);
    file::replace(path, &newest_first.map(|tip| format!("{tip}\n")).collect::<String>(), 0o644)
}

fn read(path: &Path) -> Result<Vec<Oid>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(text.lines().take(MOST_TIPS).filter_map(Oid::from_hex).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(GitError::reading(path)(error)),
    }
}
