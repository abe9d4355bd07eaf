//! What a file watcher must watch to keep footprints current.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::index::IndexState;
use crate::status::Status;
use crate::{Repo, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Watch {
    pub folder: PathBuf,
    pub recursive: bool,
}

/// What a change under the git folder means.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signal {
    /// The HEAD, index or open merge of the worktree with this git folder: read that one again.
    Checkout(PathBuf),
    /// A branch or the base may have moved.
    Refs,
    /// A worktree came, went or moved: call `worktrees` and `git_watches` again.
    Worktrees,
    /// An ignore rule changed, or the git folder itself came or went.
    Everything,
}

/// The folders to watch under the git folder. One list serves all worktrees of a clone.
pub fn git_watches(repo: &Repo) -> Vec<Watch> {
    let folders = [("", false), ("info", false), ("refs", true), ("reftable", false), ("worktrees", true)];
    let watches = folders
        .map(|(name, recursive)| Watch { folder: repo.common_dir().join(name).components().collect(), recursive });
    watches.into_iter().filter(|watch| watch.folder.is_dir()).collect()
}

/// What a write to, or the creation or removal of, `path` means; `None` for objects, logs and locks.
pub fn signal(repo: &Repo, path: &Path) -> Option<Signal> {
    let inside = path.strip_prefix(repo.common_dir()).ok()?.to_str().filter(|path| !path.ends_with(".lock"))?;
    let checkout = |name: &str| Some(Signal::Checkout(repo.common_dir().join("worktrees").join(name)));
    match inside.split('/').collect::<Vec<_>>()[..] {
        ["index" | "MERGE_HEAD"] => Some(Signal::Checkout(repo.common_dir().to_owned())),
        // The root checkout's branch may be the base of all.
        ["HEAD" | "packed-refs" | "shallow"] | ["refs", "heads" | "remotes", ..] | ["reftable", "tables.list"] => {
            Some(Signal::Refs)
        }
        ["" | "info"] | ["info", "exclude"] => Some(Signal::Everything),
        ["worktrees", name, "HEAD" | "index" | "MERGE_HEAD"] | ["worktrees", name, "reftable", "tables.list"] => {
            checkout(name)
        }
        ["worktrees"] | ["worktrees", _] | ["worktrees", _, "gitdir" | "locked" | "commondir"] => {
            Some(Signal::Worktrees)
        }
        _ => None,
    }
}

/// Visits `top` and the folders beneath it, less ignored ones and nested checkouts. Starts one process.
/// Each is visited before it is listed, so that a watch set there sees any folder that the listing misses.
pub fn each_unignored_folder(repo: &Repo, top: &Path, visit: impl FnMut(&Path) -> Result<()>) -> Result<()> {
    each_folder(repo, top, |top| IndexState::default().status_of(repo, None, &[top]), visit)
}

/// The same, where `status_of` says what is ignored beneath a path that starts from the root.
pub(super) fn each_folder(
    repo: &Repo,
    top: &Path,
    status_of: impl FnOnce(&Path) -> Result<Status>,
    mut visit: impl FnMut(&Path) -> Result<()>,
) -> Result<()> {
    let top = repo.root().join(top);
    let Some(relative) = top.strip_prefix(repo.root()).ok().filter(|_| top.is_dir() && !top.is_symlink()) else {
        return Ok(());
    };
    let status = status_of(relative)?;
    let ignored: HashSet<PathBuf> = status.ignored.iter().map(|path| repo.root().join(path)).collect();
    let is_foreign = |folder: &Path| {
        folder != repo.root() && (ignored.contains(folder) || folder.ends_with(".git") || folder.join(".git").exists())
    };
    if top.ancestors().take_while(|folder| *folder != repo.root()).any(is_foreign) {
        return Ok(());
    }
    let mut pending = vec![top.components().collect::<PathBuf>()];
    while let Some(folder) = pending.pop() {
        visit(&folder)?;
        // A folder may vanish during the walk; one that cannot be read fails `git status` instead.
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
        pending.extend(inner.filter(|inner| !is_foreign(inner)));
    }
    Ok(())
}
