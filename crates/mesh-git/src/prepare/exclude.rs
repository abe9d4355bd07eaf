//! Keeping copies and links from counting as changes.
//!
//! A rule such as `node_modules/` does not match a link, and a branch may lack a rule that the root checkout has.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;

use super::copies::lies_within;
use crate::git::fields;
use crate::{GitError, Repo, Result, file};

/// Adds those of `paths` that no rule ignores to the clone's `info/exclude`. Folders end in `/`.
pub(super) fn ensure_ignored(worktree: &Repo, paths: &[&str]) -> Result<()> {
    // Git refuses to judge a path beyond a link, and nothing is put there.
    let is_beyond_link = |path: &&str| !lies_within(worktree, &format!("{path}name"));
    let paths: Vec<&str> = paths.iter().copied().filter(|path| !is_beyond_link(path)).collect();
    if paths.is_empty() {
        return Ok(());
    }

    let mut batch = worktree.git("check-ignore").args(["--no-index", "--stdin", "-z"]).batch()?;
    // The `./` keeps a name that starts with a colon from being read as a pathspec's magic.
    batch.send(paths.iter().flat_map(|path| ["./", path, "\0"]).collect::<String>().as_bytes());
    let finished = batch.finish()?;
    let listing = if finished.status.code() == Some(1) { Vec::new() } else { finished.success()? };
    let ignored: BTreeSet<String> = fields(&listing).collect();

    let exclude = worktree.common_dir().join("info/exclude");
    let known = file::read_start_or_empty(&exclude)?;
    let rules = paths.into_iter().filter(|path| !ignored.contains(&format!("./{path}"))).map(rule_for);
    let new: Vec<String> = rules.filter(|rule| !known.lines().any(|line| line == rule)).collect();
    if new.is_empty() {
        return Ok(());
    }

    let text = format!("\n# Copied or linked into worktrees by meshctl\n{}\n", new.join("\n"));
    let append = || {
        fs::create_dir_all(worktree.common_dir().join("info"))?;
        File::options().create(true).append(true).open(&exclude)?.write_all(text.as_bytes())
    };
    append().map_err(GitError::writing(&exclude))
}

/// A rule that matches exactly `path`.
fn rule_for(path: &str) -> String {
    let mut rule = String::from("/");
    for c in path.chars() {
        match c {
            '\\' | '*' | '?' | '[' | ' ' => rule.extend(['\\', c]),
            '\n' | '\r' => rule.push('?'),
            _ => rule.push(c),
        }
    }
    rule
}
