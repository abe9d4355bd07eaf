//! Keeping the build output of a candidate that did not land out of the next one's check.
//!
//! A build redoes what has changed, but few remove the output of a source that is gone. That could fail a good branch, or
//! pass one that needs it. Such builds name their output after its source, as in `dist/pay.js`. Where there is such a
//! file, the worktree starts cold, since removing only a part could break what is installed there.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use crate::git::fields;
use crate::prepare::record::Stamp;
use crate::{GitError, Oid, Repo, Result, file};

/// In the worktree's git folder. It dates from the first `setup` or check whose candidate is not known to have landed.
const CHECKED_FILE: &str = "meshctl-checked";

pub(super) fn note_build(worktree: &Repo) -> Result<()> {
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
        if has_output_of(worktree, &stems, began)? {
            worktree.git_in_scratch("clean").args(["--quiet", "-d", "-x", "--force", "--force"]).output()?;
        }
    }
    file::remove(&file)
}

/// A file's name up to its first dot, in lower case.
fn stem(path: &str) -> Option<String> {
    Some(Path::new(path).file_prefix()?.to_str()?.to_lowercase())
}

/// Of the files that `last` has and `next` lacks.
fn stems_of_deleted(worktree: &Repo, last: Oid, next: Oid) -> Result<BTreeSet<String>> {
    let diff =
        worktree.git_in_scratch("diff-tree").args(["-r", "-z", "--name-only", "--no-renames", "--diff-filter=D"]);
    let listing = diff.args([last.to_string(), next.to_string()]).output()?;
    Ok(fields(&listing).filter_map(|path| stem(&path)).collect())
}

/// Whether an ignored file was written since `began`, and has a name that begins with one of `stems`.
fn has_output_of(worktree: &Repo, stems: &BTreeSet<String>, began: Stamp) -> Result<bool> {
    let listing = worktree.git("ls-files").args(["-z", "--others", "--ignored", "--exclude-standard"]).output()?;
    let is_named = |path: &String| stem(path).is_some_and(|name| stems.iter().any(|stem| name.starts_with(stem)));
    let is_new =
        |path: String| Stamp::of(&worktree.root().join(path)).is_some_and(|file| !began.has_changed_since(&file));
    Ok(fields(&listing).filter(is_named).any(is_new))
}
