//! A worktree that exists for one landing.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::sandbox::is_plain_merge;
use crate::unique::{self, Ignored, Nested};
use crate::worktree::{SCRATCH_PREFIX, SCRATCH_REASON, is_scratch, linked_git_dirs, linked_root};
use crate::{GitError, Oid, Repo, Result, Unique};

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
    fn add(&self, kept: Option<Kept>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(kept);
    }

    pub fn take(&self) -> Vec<Kept> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Debug)]
pub(super) struct Scratch {
    pub repo: Repo,
    /// The commit that the landing itself put there.
    pub commit: Oid,
    kept: KeptList,
    /// Locked for as long as this process lives, which tells a landing under way from a killed one.
    _folder: File,
}

impl Scratch {
    pub fn create(repo: &Repo, parent: &Path, commit: Oid, kept: KeptList) -> Result<Self> {
        let make = || {
            fs::create_dir_all(parent)?;
            let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(parent.canonicalize()?)?;
            let handle = File::open(folder.path())?;
            handle.lock()?;
            Ok((folder, handle))
        };
        let (folder, handle) = make().map_err(GitError::writing(parent))?;
        let git =
            repo.git_in_scratch("worktree").args(["add", "--quiet", "--detach", "--lock", "--reason", SCRATCH_REASON]);
        git.arg(folder.path()).arg(commit.to_string()).output()?;
        let repo = repo.sibling(folder.path())?;
        let _removed_on_drop_of_self = folder.keep();
        Ok(Self { repo, commit, kept, _folder: handle })
    }

    /// Looks for anything that removal would lose. Files and nested repositories do not count, since the merge or the
    /// check made them and would again. Commits added to this clone or to a submodule do.
    fn find_unique(&self) -> Result<Option<Unique>> {
        let moved_head = unique::detached_head(&self.repo, self.repo.git_dir())?.filter(|head| *head != self.commit);
        if let Some(head) = moved_head
            && !unique::unreferenced(&self.repo, &[head], 1)?.is_empty()
        {
            return Ok(Some(Unique::Commit(head)));
        }
        if let Some(nested) = self.repo.nested_worktrees()?.pop() {
            return Ok(Some(Unique::Repository(nested.root)));
        }
        work_in_nested(&self.repo, unique::nested_in(self.repo.git_dir())?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.kept.add(remove_unless(self.find_unique(), self.repo.root(), self.repo.git_dir()));
    }
}

/// Removes the scratch worktrees whose landings were killed, and lists those that must stay.
pub(super) fn remove_leftovers(repo: &Repo, kept: &KeptList) -> Result<()> {
    for git_dir in linked_git_dirs(repo)?.into_iter().filter(|git_dir| is_scratch(git_dir)) {
        let is_ours =
            |root: &Path| root.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX));
        let Some(root) = linked_root(&git_dir).filter(|root| is_ours(root)) else { continue };

        let unique = match File::open(&root) {
            Ok(folder) if folder.try_lock().is_err() => continue,
            Ok(_) => unique_in_leftover(repo, &root, &git_dir),
            Err(error) if error.kind() == ErrorKind::NotFound => unique_in_record(repo, &git_dir),
            Err(error) => Err(GitError::reading(&root)(error)),
        };
        kept.add(remove_unless(unique, &root, &git_dir));
    }
    Ok(())
}

/// Someone may have worked there since the landing was killed, so changed files count too.
fn unique_in_leftover(repo: &Repo, root: &Path, git_dir: &Path) -> Result<Option<Unique>> {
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

fn unique_in_record(repo: &Repo, git_dir: &Path) -> Result<Option<Unique>> {
    let head = Vec::from_iter(unique::detached_head(repo, git_dir)?);
    match unique::unreferenced(repo, &head, 2)?[..] {
        [] => {}
        [only] if is_plain_merge(repo, only)? => {}
        [newest, ..] => return Ok(Some(Unique::Commit(newest))),
    }
    work_in_nested(repo, unique::nested_in(git_dir)?)
}

/// Checks fetch submodules and dependencies at every landing, so a repository counts only if it has work of its own.
fn work_in_nested(repo: &Repo, all: Vec<Nested>) -> Result<Option<Unique>> {
    for nested in all {
        if nested.holds_own_work(repo)? {
            return Ok(Some(nested.into()));
        }
    }
    Ok(None)
}

fn remove_unless(unique: Result<Option<Unique>>, root: &Path, git_dir: &Path) -> Option<Kept> {
    if let Some(reason) = unique.transpose() {
        // Unlocked, it is an ordinary worktree, which the board shows. A record without a folder needs its lock, or
        // git would prune it. If the lock stays, the next landing reports the worktree again.
        if root.exists() {
            crate::file::remove_or_log(&git_dir.join("locked"));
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
