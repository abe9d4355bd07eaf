//! The hunks between pairs of blobs, read in batches.

use std::collections::{BTreeSet, HashMap};

use mesh_core::conflict::Hunk;

use crate::git::text;
use crate::patch::{self, BlobPair};
use crate::sandbox::Sandbox;
use crate::{GitError, Oid, Repo, Result};

pub(super) struct Blobs<'a> {
    repo: &'a Repo,
    /// Holds the blobs of our uncommitted files, beside the repository's own.
    pub sandbox: Sandbox<'a>,
    /// `None` for a pair of which a blob is missing, binary or too large.
    hunks: HashMap<BlobPair, Option<Vec<Hunk>>>,
}

impl<'a> Blobs<'a> {
    pub fn new(repo: &'a Repo) -> Result<Self> {
        Ok(Self { repo, sandbox: Sandbox::new(repo)?, hunks: HashMap::new() })
    }

    pub fn hunks_between(&self, pair: &BlobPair) -> Option<Vec<Hunk>> {
        if pair.0 == pair.1 { Some(Vec::new()) } else { self.hunks.get(pair)?.clone() }
    }

    /// Makes `pairs` available to [`Self::hunks_between`], in one batch.
    pub fn read_hunks(&mut self, pairs: impl Iterator<Item = BlobPair>) -> Result<()> {
        let is_wanted = |pair: &BlobPair| pair.1.is_some() && pair.0 != pair.1 && !self.hunks.contains_key(pair);
        let mut pairs = Vec::from_iter(pairs.filter(is_wanted).collect::<BTreeSet<_>>());
        if pairs.is_empty() {
            return Ok(());
        }
        self.hunks.extend(pairs.iter().map(|pair| (pair.clone(), None)));

        let present = self.present("blob", pairs.iter().flat_map(|(before, after)| [before, after]).flatten())?;
        pairs.retain(|(before, after)| [before, after].into_iter().flatten().all(|id| present.contains(id)));

        // Git compares blobs in a batch only as two trees, so each pair becomes a file that is named by its position.
        let tree = |blobs: Vec<&Option<String>>| {
            let entry = |(name, id): (usize, &Option<String>)| Some(format!("100644 blob {}\t{name}\n", id.as_ref()?));
            let entries: String = blobs.into_iter().enumerate().filter_map(entry).collect();
            self.sandbox.git("mktree").id_for(entries.as_bytes()).map(|id| id.to_string())
        };
        let (before, after) = pairs.iter().map(|(before, after)| (before, after)).unzip();
        let diff = self.sandbox.git_configured(&[&patch::size_limit()], "diff-tree");
        for file in patch::read(diff, &[tree(before)?, tree(after)?])?.into_values() {
            self.hunks.insert((file.before, file.after), file.hunks);
        }
        Ok(())
    }

    /// Those of `ids` that this clone has, and that are objects of this `kind`.
    pub fn present<'b>(&self, kind: &str, ids: impl Iterator<Item = &'b String>) -> Result<BTreeSet<String>> {
        // The ids come from other machines, so nothing but an id is passed on.
        let input: String = ids.filter_map(Oid::from_hex).map(|id| format!("{id}\n")).collect();
        let git = self.sandbox.git("cat-file").arg("--batch-check=%(objecttype) %(objectname)");
        let answers = match git.output_for(input.as_bytes()) {
            Err(GitError::Git { .. }) if self.repo.is_partial() => Vec::new(),
            answers => answers?,
        };
        Ok(text(&answers)
            .lines()
            .filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' '))
            .map(str::to_owned)
            .collect())
    }
}
