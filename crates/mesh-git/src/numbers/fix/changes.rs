//! The edits and renames of a repair, gathered in memory so that one that cannot be made leaves all as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::{Fixed, Renamed};
use crate::numbers::sides::MOST_BYTES;
use crate::{GitError, Repo, Result, file};

pub(super) struct Changes<'a> {
    repo: &'a Repo,
    /// Files or folders.
    pub renamed: Vec<Renamed>,
    /// The new texts, by old path.
    texts: BTreeMap<String, String>,
    /// Untracked files that are edited, and must not be committed by that alone.
    pub unstaged: BTreeSet<String>,
    pub notes: Vec<String>,
}

/// Where `path` is after the renames.
pub(super) fn moved(renamed: &[Renamed], path: &str) -> String {
    translate(renamed.iter().map(|renamed| (&renamed.from, &renamed.to)), path)
}

fn translate<'p>(mut pairs: impl Iterator<Item = (&'p String, &'p String)>, path: &str) -> String {
    let translated = pairs.find_map(|(from, to)| {
        let rest = path.strip_prefix(from.as_str()).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some(format!("{to}{rest}"))
    });
    translated.unwrap_or_else(|| path.to_owned())
}

impl<'a> Changes<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo, renamed: Vec::new(), texts: BTreeMap::new(), unstaged: BTreeSet::new(), notes: Vec::new() }
    }

    pub fn new_path(&self, old: &str) -> String {
        moved(&self.renamed, old)
    }

    pub fn old_path(&self, new: &str) -> String {
        translate(self.renamed.iter().map(|renamed| (&renamed.to, &renamed.from)), new)
    }

    pub fn edited_text(&self, path: &str) -> Option<&String> {
        self.texts.get(path)
    }

    /// The file's text with the edits so far. `None` for a link, a large file or one that is not UTF-8.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        if let Some(text) = self.texts.get(path) {
            return Ok(Some(text.clone()));
        }
        let file = self.repo.root().join(path);
        if !file.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES) {
            return Ok(None);
        }
        Ok(String::from_utf8(fs::read(&file).map_err(GitError::reading(&file))?).ok())
    }

    pub fn edit(&mut self, path: &str, before: &str, after: String) {
        if after != before {
            self.texts.insert(path.to_owned(), after);
        }
    }

    pub fn summary(&self) -> Fixed {
        let edited = self.texts.keys().map(|path| self.new_path(path)).collect();
        Fixed { renamed: self.renamed.clone(), edited, deleted: Vec::new(), notes: self.notes.clone() }
    }

    pub fn write(&self) -> Result<()> {
        // Staging would fail at this lock, and by then the files have changed.
        let lock = self.repo.git_dir().join("index.lock");
        if lock.exists() {
            return Err(GitError::writing(&lock)(std::io::ErrorKind::ResourceBusy.into()));
        }
        for (path, text) in &self.texts {
            file::replace(&self.repo.root().join(path), text, 0o644)?;
        }
        for Renamed { from, to } in &self.renamed {
            let to = self.repo.root().join(to);
            fs::rename(self.repo.root().join(from), &to).map_err(GitError::writing(&to))?;
        }

        let gone: Vec<&str> = self.renamed.iter().map(|renamed| renamed.from.as_str()).collect();
        let Fixed { renamed, edited, .. } = self.summary();
        let edited = edited.into_iter().filter(|path| !self.unstaged.contains(path));
        let present: Vec<String> = renamed.into_iter().map(|renamed| renamed.to).chain(edited).collect();
        stage(self.repo, &gone, &present.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

/// Makes the index agree with the disk for these files or folders.
pub(super) fn stage(repo: &Repo, gone: &[&str], present: &[&str]) -> Result<()> {
    let unstage = ["-r", "--cached", "--force", "--quiet", "--ignore-unmatch"];
    for (name, flags, paths) in [("rm", &unstage[..], gone), ("add", &[], present)] {
        if !paths.is_empty() {
            let input: String = paths.iter().flat_map(|path| [":(literal)", path, "\0"]).collect();
            let git = repo.git_in_scratch(name).args(flags).args([
                "--sparse",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ]);
            git.output_for(input.as_bytes())?;
        }
    }
    Ok(())
}
