//! The scratch worktrees that no landing is using: what they hold, and removing them.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::repo::pointer;
use crate::sandbox::is_plain_merge;
use crate::unique::{self, Ignored, Nested};
use crate::worktree::{SCRATCH_PREFIX, is_scratch, linked_git_dirs, linked_root};
use crate::{GitError, Oid, Repo, Result, Unique, file};

/// In a scratch worktree's git folder: the tip of the branch being landed, and then the commits that `land` put there.
pub(super) const CANDIDATE_FILE: &str = "meshctl-candidate";

/// A scratch worktree that was not removed.
#[derive(Debug)]
pub struct Kept {
    pub folder: PathBuf,
    /// What it holds, or why that could not be told.
    pub reason: Result<Unique>,
}

/// Shared by a plan and its scratch worktrees, whose `drop` cannot return anything.
#[derive(Debug, Clone, Default)]
pub(super) struct KeptList(Arc<Mutex<Vec<Kept>>>);

impl KeptList {
    pub fn add(&self, kept: Option<Kept>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(kept);
    }

    pub fn take(&self) -> Vec<Kept> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A scratch worktree whose landing has ended or was killed.
pub(super) struct Unused {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// Its folder, locked.
    pub folder: File,
}

/// Those of this clone. A record whose folder is gone is removed here, or listed in `kept`.
pub(super) fn unused(repo: &Repo, kept: &KeptList) -> Result<Vec<Unused>> {
    let is_ours = |root: &Path| root.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX));
    let mut found = Vec::new();
    for git_dir in linked_git_dirs(repo)?.into_iter().filter(|git_dir| is_scratch(git_dir)) {
        let Some(root) = linked_root(&git_dir).filter(|root| is_ours(root)) else { continue };
        match pointer(&root.join(".git"), "gitdir:").map(|own| own.canonicalize()) {
            // A copy of a clone has the same records, but the worktree belongs to the original.
            Some(Ok(own)) if own != git_dir => continue,
            // A worktree in the node's folder stays behind when its clone is moved.
            Some(Err(_)) => {
                let link = [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat();
                file::replace_bytes(&root.join(".git"), &link, 0o644)?;
            }
            _ => {}
        }
        match File::open(&root) {
            Ok(folder) if folder.try_lock().is_err() => {}
            Ok(folder) => found.push(Unused { root, git_dir, folder }),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                kept.add(remove_unless(unique_in_record(repo, &git_dir), &root, &git_dir));
            }
            Err(error) => kept.add(remove_unless(Err(GitError::reading(&root)(error)), &root, &git_dir)),
        }
    }
    Ok(found)
}

/// Someone may have worked there since the landing was killed, so changed files count too.
pub(super) fn unique_in_leftover(repo: &Repo, root: &Path, git_dir: &Path) -> Result<Option<Unique>> {
    if let Some(unique) = unique_in_record(repo, git_dir)? {
        return Ok(Some(unique));
    }
    // A cleaner of the temporary folder deletes the files and leaves the folders.
    let mut files = walkdir::WalkDir::new(root).into_iter();
    if files.all(|entry| entry.is_ok_and(|entry| entry.file_type().is_dir())) {
        return Ok(None);
    }

    let leftover = repo.sibling(root)?;
    if let Some(unique) = unique::file_unlike_head(&leftover, Ignored::Skip)? {
        return Ok(Some(unique));
    }
    work_in_nested(repo, Nested::all_of(&leftover)?)
}

pub(super) fn unique_in_record(repo: &Repo, git_dir: &Path) -> Result<Option<Unique>> {
    let mut head = Vec::from_iter(unique::detached_head(repo, git_dir)?);
    let noted = file::read_start_or_empty(&git_dir.join(CANDIDATE_FILE))?;
    let noted: Vec<Oid> = noted.lines().filter_map(Oid::from_hex).collect();
    // A candidate can be made again, for as long as its branch exists.
    if let [tip, candidates @ ..] = &noted[..]
        && head.iter().any(|head| candidates.contains(head))
    {
        head = Vec::from_iter(repo.resolve(&tip.to_string())?);
    }
    match unique::unreferenced(repo, &head, 2)?[..] {
        [] => {}
        [only] if is_plain_merge(repo, only)? => {}
        [newest, ..] => return Ok(Some(Unique::Commit(newest))),
    }
    work_in_nested(repo, unique::nested_in(git_dir)?)
}

/// Checks fetch submodules and dependencies at every landing, so a repository counts only if it has work of its own.
pub(super) fn work_in_nested(repo: &Repo, all: Vec<Nested>) -> Result<Option<Unique>> {
    for nested in all {
        if nested.holds_own_work(repo)? {
            return Ok(Some(nested.into()));
        }
    }
    Ok(None)
}

pub(super) fn remove_unless(unique: Result<Option<Unique>>, root: &Path, git_dir: &Path) -> Option<Kept> {
    if let Some(reason) = unique.transpose() {
        // Unlocked, it is an ordinary worktree, which the board shows. A record without a folder needs its lock, or
        // git would prune it. If the lock stays, the next landing reports the worktree again.
        if root.exists() {
            file::remove_or_log(&git_dir.join("locked"));
        }
        return Some(Kept { folder: root.to_owned(), reason });
    }

    // If the files cannot be removed, git's record of them stays too, so that the next landing tries again.
    if let Err(error) = fs::remove_dir_all(root)
        && root.exists()
    {
        tracing::warn!(folder = %root.display(), %error, "the scratch worktree was not removed");
        return None;
    }
    if let Err(error) = fs::remove_dir_all(git_dir) {
        tracing::warn!(folder = %git_dir.display(), %error, "git's record of the scratch worktree was not removed");
    }
    // As git does, this removes `worktrees` only if it is now empty.
    let _ = git_dir.parent().map(fs::remove_dir);
    None
}
