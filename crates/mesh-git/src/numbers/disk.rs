//! The members of a series in a worktree, committed or not.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use mesh_core::series::{Member, SeriesPattern};

use crate::git::{fields, literal_pathspec};
use crate::{GitError, Repo, Result};

/// Reads the folders directly, so that many worktrees cost no processes.
pub(super) fn members(checkout: &Repo, pattern: &SeriesPattern) -> Result<BTreeSet<Member>> {
    if pattern.spans_any_depth() {
        // Only git can keep this out of build output and dependencies.
        return members_not_ignored(checkout, pattern);
    }
    let mut found = BTreeSet::new();
    let mut folders = vec![pattern.folder().to_owned()];
    while let Some(folder) = folders.pop() {
        let on_disk = checkout.root().join(&folder);
        let entries = match on_disk.read_dir() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            entries => entries.map_err(GitError::reading(&on_disk))?,
        };
        for entry in entries {
            let entry = entry.map_err(GitError::reading(&on_disk))?;
            let path = join(&folder, &entry.file_name().to_string_lossy());
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.extend(pattern.member(&path));
            } else if let Some(member) = folder_member(pattern, &path) {
                found.insert(member);
            } else if pattern.may_lie_in(&path) && entry.file_name() != ".git" {
                folders.push(path);
            }
        }
    }
    Ok(found)
}

/// The members that a commit of everything in the worktree would hold.
pub(super) fn members_not_ignored(checkout: &Repo, pattern: &SeriesPattern) -> Result<BTreeSet<Member>> {
    let git = checkout.git("ls-files").args(["-z", "-t", "--cached", "--others", "--exclude-standard", "--"]);
    let output = git.arg(literal_pathspec(pattern.folder())).output()?;
    let present = |line: String| {
        let (tag, path) = line.split_once(' ')?;
        let outside_sparse_checkout = tag == "S";
        pattern
            .member(path)
            .filter(|_| outside_sparse_checkout || checkout.root().join(path).symlink_metadata().is_ok())
    };
    Ok(fields(&output).filter_map(present).collect())
}

/// The members that a commit of the index would hold.
pub(super) fn members_staged(checkout: &Repo, pattern: &SeriesPattern) -> Result<BTreeSet<Member>> {
    let git = checkout.git_on_pending_index("ls-files").args(["-z", "--cached", "--"]);
    let output = git.arg(literal_pathspec(pattern.folder())).output()?;
    Ok(fields(&output).filter_map(|path| pattern.member(&path)).collect())
}

/// The member that `folder` is, whatever it holds.
pub(super) fn folder_member(pattern: &SeriesPattern, folder: &str) -> Option<Member> {
    pattern.member(&format!("{folder}/"))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The folder and the name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
