//! Finding a task's worktree on the real disk, also after `git worktree move`. Everything here blocks.

use std::io::ErrorKind;
use std::path::Path;

use mesh_core::task::{self, TaskId};
use mesh_git::{GitError, Repo};

use super::{Worktree, WorktreeSearch};

/// `cache` is where repository ids are cached. An error says why it cannot be told.
pub(super) fn find(search: &WorktreeSearch, cache: &Path) -> Result<Option<Worktree>, String> {
    let root = Path::new(&*search.known.checkout);
    if let Some(repo) = open(root) {
        return Ok(Some(describe(repo)));
    }

    let folder_exists = root.try_exists().map_err(|error| error.to_string())?;
    match find_moved(search, cache) {
        Ok(Some(moved)) => Ok(Some(describe(moved))),
        _ if folder_exists => Err(format!("{} is no longer a checkout", search.known.checkout)),
        Ok(None) => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

pub(super) fn find_new(task: TaskId, checkout: &str, moved_to: Option<&str>) -> Option<Worktree> {
    let moved_to = moved_to.and_then(|root| open(Path::new(root)));
    if let Some(repo) = moved_to.filter(Repo::is_linked_worktree) {
        return Some(describe(repo));
    }

    let checkout = open(Path::new(checkout))?;
    let listed = mesh_git::worktrees(&checkout);
    let listed = listed.inspect_err(|error| tracing::debug!(task, %error, "the worktrees were not listed")).ok()?;
    let mut linked = listed.into_iter().skip(1);
    let named = linked.find(|found| found.branch.as_ref().is_some_and(|branch| task::is_branch_of(task, branch)))?;
    open(&named.root).map(describe)
}

/// The worktree that git now lists instead of the known one.
fn find_moved(search: &WorktreeSearch, cache: &Path) -> Result<Option<Repo>, GitError> {
    let known = &search.known;
    let old_root = Path::new(&*known.checkout);
    let git_dir = search.git_dir.as_deref();
    // A worktree's git folder is `worktrees/NAME` in its clone's. If it was never seen, any clone may be the one.
    let clone = git_dir.and_then(|git_dir| git_dir.ancestors().nth(2));
    let clones = clone.map_or_else(|| search.clones.clone(), |clone| vec![clone.to_owned()]);

    for clone in clones {
        for root in mesh_git::linked_roots(&clone)? {
            let Some(candidate) = open(&root) else {
                if root == old_root {
                    // Git lists a missing folder only if it is locked, which marks a disk that is away.
                    return Err(GitError::Read { path: root, source: ErrorKind::NotFound.into() });
                }
                continue;
            };
            // Git names a worktree's git folder after the folder in which it was made.
            let has_same_git_dir = match git_dir {
                Some(git_dir) => git_dir == candidate.git_dir(),
                None => candidate.git_dir().file_name() == old_root.file_name(),
            };
            let has_same_branch = candidate.branch().is_some_and(|branch| *branch == *known.branch);
            if (has_same_git_dir || has_same_branch) && *candidate.id(cache)? == *known.repo {
                return Ok(Some(candidate));
            }
        }
    }
    Ok(None)
}

/// The checkout whose top folder is `root`. A mistake in its `.mesh.toml` must not hide it.
fn open(root: &Path) -> Option<Repo> {
    Repo::discover(root).ok().filter(|repo| repo.root() == root).map(Repo::lenient)
}

fn describe(repo: Repo) -> Worktree {
    Worktree { root: repo.root().to_owned(), branch: repo.branch(), git_dir: repo.git_dir().to_owned() }
}
