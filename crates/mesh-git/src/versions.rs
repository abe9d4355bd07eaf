//! What an agent's hook asks of git about single files, when an edit or a command meets someone else's work.

use std::collections::BTreeSet;
use std::path::Path;

use ignore::gitignore::{GitignoreBuilder, gitconfig_excludes_path};
use mesh_core::conflict::LARGEST_FILE;

use crate::cache::{CacheFile, digest};
use crate::git::fields;
use crate::status::Status;
use crate::{Oid, Repo, Result};

/// A file that differs from the last commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Uncommitted {
    pub path: String,
    pub is_untracked: bool,
}

/// One digest for each line, whatever its line end. They mean nothing to another build.
pub fn line_digests(content: &[u8]) -> Vec<u64> {
    let without_end = |line: &[u8]| digest(line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line));
    content.split_inclusive(|byte| *byte == b'\n').map(without_end).collect()
}

/// Whether git would compare this content line by line.
pub fn has_lines(content: &[u8]) -> bool {
    /// As much as git looks at.
    const SNIFFED: usize = 8_000;
    content.len() as u64 <= LARGEST_FILE && !content.iter().take(SNIFFED).any(|byte| *byte == 0)
}

impl Repo {
    /// The [`line_digests`] of a blob, or `None` if it is missing or has no lines. Starts git only the first time.
    pub fn blob_lines(&self, blob: Oid, cache: Option<&Path>) -> Option<Vec<u64>> {
        let cache_file = CacheFile::new(cache, self, "lines", blob);
        cache_file.load().or_else(|| self.lines_of(&blob.to_string()).inspect(|lines| cache_file.store(lines)))
    }

    /// The same for a file as it was last committed.
    pub fn committed_lines(&self, path: &str) -> Option<Vec<u64>> {
        self.lines_of(&format!("HEAD:{path}"))
    }

    fn lines_of(&self, blob: &str) -> Option<Vec<u64>> {
        let content = self.git("cat-file").args(["blob", blob]).output_up_to(LARGEST_FILE);
        let content = content.inspect_err(|error| tracing::debug!(%error, "a version of a file is not at hand"));
        content.ok().filter(|content| has_lines(content)).map(|content| line_digests(&content))
    }

    /// The uncommitted files that `pathspecs` match, as typed in `folder`. With none, all in the checkout.
    pub fn uncommitted(&self, folder: &Path, pathspecs: &[String]) -> Result<Vec<Uncommitted>> {
        let status = Status::read_in(self, folder, ["--".to_owned()].into_iter().chain(pathspecs.iter().cloned()))?;
        let file = |entry: crate::status::Entry| Uncommitted { path: entry.path, is_untracked: entry.is_untracked };
        Ok(status.entries.into_iter().map(file).collect())
    }

    /// Those of `paths` that git ignores. Starts git only if a rule matches one, since it may be tracked all the same.
    pub fn ignored_among(&self, paths: &[&str]) -> Result<BTreeSet<String>> {
        if !self.has_ignore_rule_for(paths) {
            return Ok(BTreeSet::new());
        }
        let mut batch = self.git("check-ignore").args(["-z", "--stdin"]).batch()?;
        paths.iter().for_each(|path| batch.send(format!("./{path}\0").as_bytes()));
        let finished = batch.finish()?;
        // It exits 1 if none is.
        let output = if finished.status.code() == Some(1) { Vec::new() } else { finished.success()? };
        Ok(fields(&output).filter_map(|path| path.strip_prefix("./").map(str::to_owned)).collect())
    }

    fn has_ignore_rule_for(&self, paths: &[&str]) -> bool {
        let folders: BTreeSet<&Path> = paths.iter().flat_map(|path| Path::new(path).ancestors().skip(1)).collect();
        let own = folders.into_iter().map(|folder| (folder, self.root().join(folder).join(".gitignore")));
        let files = own.chain([(Path::new(""), self.common_dir().join("info/exclude"))]);
        let files = files.chain(gitconfig_excludes_path().map(|global| (Path::new(""), global)));

        files.filter(|(_, file)| file.is_file()).any(|(folder, file)| {
            let mut builder = GitignoreBuilder::new("");
            let rules = builder.add(file).is_none().then(|| builder.build().ok()).flatten();
            let mut inside = paths.iter().filter_map(|path| Some((Path::new(path).strip_prefix(folder).ok()?, path)));
            // Git decides about rules that cannot be read here.
            rules.is_none_or(|rules| {
                inside.any(|(relative, path)| {
                    rules.matched_path_or_any_parents(relative, path.ends_with('/')).is_ignore()
                })
            })
        })
    }
}
