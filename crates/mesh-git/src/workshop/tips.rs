//! Records the commits that a worktree made, while the base still lacks them.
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

/// Notes that `branch` brings work of its own from `tip` to `onto`, if it does, before `land` merges it.
///
/// `task_notes` is the file of the task whose worker is landing. It outlives every branch and worktree.
pub(crate) fn note_landing(repo: &Repo, branch: &str, tip: Oid, onto: Oid, task_notes: Option<&Path>) -> Result<()> {
    let all = worktrees(repo)?;
    let holder = match all.iter().find(|worktree| worktree.branch.as_deref() == Some(branch)) {
        None if repo.resolve("HEAD")? == Some(tip) => all.iter().find(|worktree| worktree.root == repo.root()),
        holder => holder,
    };
    let linked = holder.filter(|holder| holder.git_dir != repo.common_dir());
    let mut notes = files(repo, linked.map(|holder| holder.git_dir.as_path()), Some(branch));

    // A worker may also land a branch that a colleague has checked out.
    let is_the_landers = repo.is_linked_worktree() && linked.is_some_and(|holder| holder.root.starts_with(repo.root()));
    notes.extend(task_notes.filter(|_| is_the_landers).map(Path::to_owned));
    if notes.is_empty() {
        return Ok(());
    }

    let maker = holder.filter(|holder| holder.root.exists()).map_or(Ok(repo.clone()), |holder| holder.open(repo))?;
    let Some(own) = maker.own_commit_between(onto, tip, Some(branch))? else { return Ok(()) };
    notes.iter().try_for_each(|file| append(file, own))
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

pub(super) fn read(path: &Path) -> Result<Vec<Oid>> {
    match file::read_start(path) {
        Ok(text) => Ok(text.lines().take(MOST_TIPS).filter_map(Oid::from_hex).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(GitError::reading(path)(error)),
    }
}
