//! What a worktree holds that its HEAD does not.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::git::{Finished, Git, fields};
use crate::sandbox::Sandbox;
use crate::{GitError, Oid, Repo, Result};

#[derive(Default)]
pub(crate) struct Status {
    pub head: Option<Oid>,
    pub entries: Vec<Entry>,
    /// With `--ignored`: the paths that an ignore rule names. Folders end in `/`.
    pub ignored: Vec<String>,
}

pub(crate) struct Entry {
    /// Ends in `/` for a repository nested in this one.
    pub path: String,
    /// The file on disk equals the index.
    pub is_only_staged: bool,
    pub is_untracked: bool,
    /// The index differs from HEAD here.
    pub is_staged: bool,
}

impl Status {
    /// One `git status`. `args` holds any further flags, then `--` and any pathspecs.
    pub fn read(repo: &Repo, args: impl IntoIterator<Item = String>) -> Result<Self> {
        Self::read_in(repo, repo.root(), args)
    }

    /// The same with pathspecs that start from `folder`. The paths that it lists still start from the root.
    pub fn read_in(repo: &Repo, folder: &Path, args: impl IntoIterator<Item = String>) -> Result<Self> {
        Self::of(repo, run(repo.git("status").in_folder(folder), args)?)
    }

    /// The same against the index of `sandbox`.
    pub fn read_through(repo: &Repo, sandbox: &Sandbox<'_>, args: impl IntoIterator<Item = String>) -> Result<Self> {
        Self::of(repo, run(sandbox.git("status"), args)?)
    }

    fn of(repo: &Repo, finished: Finished) -> Result<Self> {
        let has_warned = !finished.stderr.is_empty();
        let status = Self::parse(&finished.success()?)?;
        // Git only warns of a folder that it cannot read, and then reports the files inside as unchanged.
        if has_warned {
            require_readable_folders(repo)?;
        }
        Ok(status)
    }

    fn parse(output: &[u8]) -> Result<Self> {
        let mut status = Self::default();
        for line in fields(output) {
            status.add(&line).ok_or_else(|| GitError::garbled("status"))?;
        }
        Ok(status)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let (kind, rest) = line.split_once(' ')?;
        let path_after = |words: usize| rest.splitn(words + 1, ' ').nth(words).map(str::to_owned);
        let is_untracked = kind == "?";
        // `.A` is a file that was added with `--intent-to-add`.
        let is_staged = !is_untracked && (!rest.starts_with('.') || rest.starts_with(".A"));
        let entry = |path, is_only_staged| Entry { path, is_only_staged, is_untracked, is_staged };
        match kind {
            "#" => self.head = self.head.or_else(|| Oid::from_hex(rest.strip_prefix("branch.oid ")?)),
            "1" => self.entries.push(entry(path_after(7)?, rest.get(1..2)? == ".")),
            "u" => self.entries.push(entry(path_after(9)?, false)),
            "?" => self.entries.push(entry(rest.to_owned(), false)),
            "!" => self.ignored.push(rest.to_owned()),
            _ => return None,
        }
        Some(())
    }
}

fn run(status: Git, args: impl IntoIterator<Item = String>) -> Result<Finished> {
    let format = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
    let git = status.args(format).args(["--untracked-files=all", "--ignore-submodules=dirty"]);
    git.args(args).finish()
}

/// Fails if a folder that git should have looked into is closed to this user.
fn require_readable_folders(repo: &Repo) -> Result<()> {
    let status = Status::parse(&run(repo.git("status"), ["--ignored=matching".to_owned()])?.success()?)?;
    let ignored: HashSet<PathBuf> = status.ignored.iter().map(|path| repo.root().join(path)).collect();
    let is_skipped = |path: &Path| ignored.contains(path) || path.ends_with(".git") || path.join(".git").exists();

    let folders = WalkDir::new(repo.root()).into_iter();
    for entry in
        folders.filter_entry(|entry| entry.depth() == 0 || (entry.file_type().is_dir() && !is_skipped(entry.path())))
    {
        if let Err(error) = entry
            && error.io_error().is_some_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
        {
            return Err(GitError::reading(error.path().unwrap_or(repo.root()))(ErrorKind::PermissionDenied.into()));
        }
    }
    Ok(())
}
