//! Writing a worktree's tracked files: all of them, decrypted, and with their LFS contents.

use std::os::unix::fs::symlink;

use crate::{GitError, Repo, Result, file};

/// Writes the files of a worktree that was made with `--no-checkout`, even if the clone is sparse.
pub(crate) fn fill(worktree: &Repo) -> Result<()> {
    // Git gives a new worktree the sparse settings of the one from which it was made.
    let patterns = worktree.git_dir().join("info/sparse-checkout");
    if patterns.exists() && worktree.git_dir().join("config.worktree").exists() {
        worktree.git_in_scratch("config").args(["--worktree", "core.sparseCheckout", "false"]).output()?;
    }
    file::remove(&patterns)?;

    share_git_crypt_keys(worktree)?;
    worktree.git_in_scratch("reset").args(["--quiet", "--hard"]).output().map(drop)
}

/// With git-crypt, `git worktree add` works only with `--no-checkout`. This finishes such a worktree of a user's.
pub(super) fn fill_if_empty(worktree: &Repo) -> Result<()> {
    share_git_crypt_keys(worktree)?;
    if worktree.git_dir().join("index").exists() || !worktree.is_linked_worktree() {
        return Ok(());
    }
    // Unlike a reset, this overwrites no file that the user has put there.
    worktree.git_in_scratch("read-tree").args(["-m", "-u", "HEAD"]).output().map(drop)
}

/// git-crypt looks for its keys in each worktree's own git folder. A link, unlike a copy, goes dead at `git-crypt lock`.
pub(crate) fn share_git_crypt_keys(worktree: &Repo) -> Result<()> {
    let keys = worktree.common_dir().join("git-crypt");
    let link = worktree.git_dir().join("git-crypt");
    if keys.is_dir() && link.symlink_metadata().is_err() {
        // Relative, so that the clone can be moved.
        symlink("../../git-crypt", &link).map_err(GitError::writing(&link))?;
    }
    Ok(())
}

/// Replaces the LFS pointers that a checkout left, as with `--skip-smudge`. Returns a note if it cannot.
pub(super) fn pull_lfs_files(worktree: &Repo) -> Result<Option<String>> {
    if !uses_lfs(worktree)? {
        return Ok(None);
    }
    if worktree.git("config").args(["--get-regexp", r"^filter\.lfs\.(process|smudge)$"]).answer()?.is_none() {
        return Ok(Some("Git LFS is not set up, so its files are only pointers; run `git lfs install`".to_owned()));
    }
    let pulled = worktree.git_in_scratch("lfs").arg("pull").finish()?;
    if pulled.status.success() { Ok(None) } else { Err(GitError::Lfs(pulled.complaint())) }
}

/// Whether a tracked attributes file sends anything through LFS.
pub(crate) fn uses_lfs(worktree: &Repo) -> Result<bool> {
    let git = worktree.git_in_scratch("grep").args(["--cached", "--quiet", "--extended-regexp", "^[^#]*filter=lfs"]);
    Ok(git.args(["--", ":(glob)**/.gitattributes"]).answer()?.is_some())
}
