//! Keeping the build output of a candidate that did not land out of the next one's check.
//!
//! A build redoes what has changed, but few remove the output of a source that is gone. That could fail a good branch, or
//! pass one that needs it. Such builds name their output after its source, as in `dist/pay.js` or `Pay$1.class`. So those
//! files go, and the rest stays warm.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use crate::git::fields;
use crate::prepare::record::{Record, Stamp};
use crate::{GitError, Oid, Repo, Result, file};

/// In the worktree's git folder. It dates from the first check whose candidate is not known to have landed.
const CHECKED_FILE: &str = "meshctl-checked";

pub(super) fn note_check(worktree: &Repo) -> Result<()> {
    let file = worktree.git_dir().join(CHECKED_FILE);
    if !file.exists() {
        File::create(&file).map_err(GitError::writing(&file))?;
    }
    Ok(())
}

/// For a worktree that is about to move from `last` to `next`, while the base is at `base`.
pub(super) fn drop_if_stale(worktree: &Repo, last: Oid, next: Oid, base: Oid) -> Result<()> {
    let file = worktree.git_dir().join(CHECKED_FILE);
    let Some(began) = Stamp::of(&file) else { return Ok(()) };
    if !worktree.is_ancestor(last, base)? {
        let stems = stems_of_deleted(worktree, last, next)?;
        if stems.is_empty() {
            return Ok(());
        }
        remove_output(worktree, &stems, began)?;
    }
    file::remove(&file)
}

/// The names, up to their first dot and in lower case, of the files that `last` has and `next` lacks.
fn stems_of_deleted(worktree: &Repo, last: Oid, next: Oid) -> Result<BTreeSet<String>> {
    let flags = ["-r", "-z", "--name-only", "--no-renames", "--diff-filter=D"];
    let listing =
        worktree.git_in_scratch("diff-tree").args(flags).args([last.to_string(), next.to_string()]).output()?;
    let stem = |path: String| Some(Path::new(&path).file_prefix()?.to_str()?.to_lowercase());
    Ok(fields(&listing).filter_map(stem).collect())
}

/// Removes the ignored files that were written since `began` and are named after one of `stems`.
fn remove_output(worktree: &Repo, stems: &BTreeSet<String>, began: Stamp) -> Result<()> {
    let record = Record::load(worktree)?;
    let listing = worktree.git("ls-files").args(["-z", "--others", "--ignored", "--exclude-standard"]).output()?;
    for path in fields(&listing).filter(|path| !record.links.contains(path) && !record.copies.contains_key(path)) {
        // A repository of its own is listed with a slash at its end, and so has no name here.
        let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
        let file = worktree.root().join(&path);
        let is_new = || Stamp::of(&file).is_some_and(|stamp| !began.has_changed_since(&stamp));
        if stems.iter().any(|stem| name.starts_with(stem)) && is_new() {
            file::remove(&file)?;
        }
    }
    Ok(())
}
