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
pub(super) fn ensure_ignored(source: &Repo, worktree: &Repo, paths: &[&str]) -> Result<()> {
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
    let mut new = Vec::new();
    for path in paths.into_iter().filter(|path| !ignored.contains(&format!("./{path}"))) {
        let rule = rule_for(path);
        if known.lines().any(|line| line == rule) {
            continue;
        }
        // The rule holds in the root checkout too, where it must not hide a folder that git shows.
        let exception = shows_folder(source, path)?.then(|| format!("!{rule}/"));
        new.extend([rule].into_iter().chain(exception));
    }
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

/// Whether `path` is a folder with files that are not ignored.
fn shows_folder(checkout: &Repo, path: &str) -> Result<bool> {
    let flags = ["--cached", "--others", "--exclude-standard", "--directory", "--no-empty-directory", "--"];
    let listing = || checkout.git("ls-files").args(flags).arg(format!(":(literal){path}")).output();
    Ok(!path.ends_with('/') && checkout.root().join(path).is_dir() && !listing()?.is_empty())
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
