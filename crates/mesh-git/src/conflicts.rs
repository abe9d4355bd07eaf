//! Compares two sets of changes by line, with this clone's history to bridge different fork points.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use mesh_core::conflict::{Changes, Files, Finding, Hunk, Reason, Side, Verdict, compare};
use mesh_core::target::Target;

use crate::cache::CacheFile;
use crate::footprint::FootprintReader;
use crate::git::{fields, text};
use crate::patch::{self, BlobPair};
use crate::sandbox::Sandbox;
use crate::{Base, Config, GitError, Oid, Repo, Result};

/// It fetches nothing, and writes nothing to the repository.
pub struct Comparer<'a> {
    repo: &'a Repo,
    cache: Option<&'a Path>,
    config: Config,
    sandbox: Sandbox<'a>,
    merge_bases: HashMap<(Oid, Oid), Option<Oid>>,
    /// `None` for a pair of which a blob is missing, binary or too large.
    hunks: HashMap<BlobPair, Option<Vec<Hunk>>>,
}

/// How a side stands to the base as it is now.
pub struct WithBase {
    pub base: Base,
    /// Whether the base has commits that the side lacks.
    pub has_moved: bool,
    pub findings: Vec<Finding>,
}

impl<'a> Comparer<'a> {
    pub fn new(repo: &'a Repo, cache: Option<&'a Path>) -> Result<Self> {
        let (config, sandbox) = (repo.config()?, Sandbox::new(repo)?);
        Ok(Self { repo, cache, config, sandbox, merge_bases: HashMap::new(), hunks: HashMap::new() })
    }

    /// What this checkout has changed and not landed, as it is on disk now.
    pub fn ours(&self) -> Result<Side> {
        FootprintReader::new(self.repo.clone(), self.cache.map(Path::to_owned)).side(&self.sandbox)
    }

    pub fn between(&mut self, ours: &Side, theirs: &Side) -> Result<Vec<Finding>> {
        let forks = Oid::from_hex(&ours.changes.fork).zip(Oid::from_hex(&theirs.changes.fork));
        let shared = ours.shared_commit(theirs).and_then(Oid::from_hex);
        let merge_base = match forks {
            Some(forks) if shared.is_none() => self.merge_base(forks),
            _ => shared,
        };

        let aligned = match forks.zip(merge_base) {
            Some(((our_fork, their_fork), merge_base)) => {
                self.seen_from(merge_base, our_fork, ours)?.zip(self.seen_from(merge_base, their_fork, theirs)?)
            }
            None => None,
        };
        let (ours, theirs) = aligned.as_ref().map_or((ours, theirs), |(ours, theirs)| (ours, theirs));
        let mut findings = compare(ours, theirs);
        if shared.is_some() {
            doubt_estimates(&mut findings, aligned.as_ref());
        }
        self.apply_merge_settings(findings)
    }

    pub fn with_base(&mut self, ours: &Side) -> Result<WithBase> {
        let base = self.repo.base(None)?;
        let fork = Oid::from_hex(&ours.changes.fork).map_or_else(|| self.fork_of_head(&base), |fork| Ok(Some(fork)))?;
        let Some(fork) = fork else {
            return Ok(WithBase { base, has_moved: false, findings: Vec::new() });
        };
        let mut files = self.drift(fork, base.commit)?.ok_or(GitError::MissingContents)?;

        let shared: Vec<_> = files.iter_mut().filter(|(source, _)| ours.changes.files.contains_key(*source)).collect();
        self.read_hunks(shared.iter().map(|(_, file)| (file.before.clone(), file.after.clone())))?;
        for (_, file) in shared {
            file.hunks = self.hunks_between(&(file.before.clone(), file.after.clone()));
        }

        let theirs = Side { changes: Changes { files, ..Changes::default() }, ..Side::default() };
        let findings = self.apply_merge_settings(compare(ours, &theirs))?;
        Ok(WithBase { has_moved: fork != base.commit, base, findings })
    }

    fn fork_of_head(&self, base: &Base) -> Result<Option<Oid>> {
        let Some(head) = self.repo.resolve("HEAD")? else { return Ok(None) };
        Ok(self
            .repo
            .git("merge-base")
            .args([head, base.commit].map(|id| id.to_string()))
            .answer()?
            .and_then(Oid::from_hex))
    }

    /// `None` if this clone lacks one of the two, which git reports as a failure.
    fn merge_base(&mut self, (one, other): (Oid, Oid)) -> Option<Oid> {
        if one == other {
            return Some(one);
        }
        *self.merge_bases.entry((one, other)).or_insert_with(|| {
            let found = self.repo.git("merge-base").args([one.to_string(), other.to_string()]).id();
            found.inspect_err(|error| tracing::debug!(%error, "two forks cannot be related")).ok()
        })
    }

    /// `side`, which left the base at `fork`, as a merge from `merge_base` sees it. `None` if the way is not known.
    fn seen_from(&mut self, merge_base: Oid, fork: Oid, side: &Side) -> Result<Option<Side>> {
        let Some(drift) = self.drift(merge_base, fork)? else { return Ok(None) };
        let pairs = side.drifted(&drift).flat_map(|(first, second)| {
            [(first.before.clone(), second.after.clone()), (first.before.clone(), first.after.clone())]
        });
        self.read_hunks(pairs)?;
        Ok(Some(side.after(&drift, |before, after| self.hunks_between(&(before.clone(), after.clone())))))
    }

    /// The files that differ between two commits, without hunks. `None` if this clone lacks what it takes to tell.
    fn drift(&self, from: Oid, to: Oid) -> Result<Option<Files>> {
        if from == to {
            return Ok(Some(Files::new()));
        }
        let cache_file = CacheFile::new(self.cache, self.repo, "drift", (from, to));
        if let Some(known) = cache_file.load() {
            return Ok(Some(known));
        }

        match patch::list(self.repo.git("diff-tree").arg("-r"), &[from.to_string(), to.to_string()]) {
            Ok(files) => {
                cache_file.store(&files);
                Ok(Some(files))
            }
            Err(error @ GitError::Git { .. }) => {
                tracing::debug!(%error, "two commits cannot be compared");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn hunks_between(&self, pair: &BlobPair) -> Option<Vec<Hunk>> {
        if pair.0 == pair.1 { Some(Vec::new()) } else { self.hunks.get(pair)?.clone() }
    }

    /// Makes `pairs` available to [`Self::hunks_between`], in one batch.
    fn read_hunks(&mut self, pairs: impl Iterator<Item = BlobPair>) -> Result<()> {
        let is_wanted = |pair: &BlobPair| pair.1.is_some() && pair.0 != pair.1 && !self.hunks.contains_key(pair);
        let mut pairs = Vec::from_iter(pairs.filter(is_wanted).collect::<BTreeSet<_>>());
        if pairs.is_empty() {
            return Ok(());
        }
        self.hunks.extend(pairs.iter().map(|pair| (pair.clone(), None)));

        let present = self.present_blobs(pairs.iter().flat_map(|(before, after)| [before, after]).flatten())?;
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

    fn present_blobs<'b>(&self, ids: impl Iterator<Item = &'b String>) -> Result<BTreeSet<String>> {
        // The ids come from other machines, so nothing but an id is passed on.
        let input: String = ids.filter_map(Oid::from_hex).map(|id| format!("{id}\n")).collect();
        let git = self.sandbox.git("cat-file").arg("--batch-check=%(objecttype) %(objectname)");
        let answers = match git.output_for(input.as_bytes()) {
            Err(GitError::Git { .. }) if self.repo.is_partial() => Vec::new(),
            answers => answers?,
        };
        Ok(text(&answers).lines().filter_map(|line| line.strip_prefix("blob ")).map(str::to_owned).collect())
    }

    /// Corrects the verdicts on files that are not merged line by line.
    fn apply_merge_settings(&self, mut findings: Vec<Finding>) -> Result<Vec<Finding>> {
        let is_by_lines = |finding: &&mut Finding| {
            matches!(finding.reason, Reason::SameLines | Reason::BothAdded | Reason::OtherLines)
        };
        let by_lines: Vec<&mut Finding> = findings.iter_mut().filter(is_by_lines).collect();
        if by_lines.is_empty() {
            return Ok(findings);
        }

        let input: String = by_lines.iter().flat_map(|finding| [&finding.path, "\0"]).collect();
        let answers = self.repo.git("check-attr").args(["-z", "--stdin", "merge"]).output_for(input.as_bytes())?;
        // Each answer is a path, the attribute's name and its value.
        for (finding, driver) in by_lines.into_iter().zip(fields(&answers).skip(2).step_by(3)) {
            let is_union = driver == "union" || self.config.is_union(&Target::file(&finding.path));
            let reason = match driver.as_str() {
                _ if is_union && finding.reason != Reason::OtherLines => Reason::Union,
                "unspecified" | "set" | "text" | "union" => continue,
                _ => Reason::MergeDriver,
            };
            (finding.reason, finding.lines) = (reason, Vec::new());
        }
        Ok(findings)
    }
}

/// Two sides with a commit in common both carry its changes, which would pass for conflicts. So a conflict stands only
/// where both sides' hunks since that commit are known exactly.
fn doubt_estimates(findings: &mut [Finding], aligned: Option<&(Side, Side)>) {
    let is_exact = |side: &Side, path: &str| {
        let hunks = side.changes.files.get(path).and_then(|file| file.hunks.as_ref());
        hunks.into_iter().flatten().all(|hunk| hunk.hash.is_some())
    };
    for finding in findings.iter_mut().filter(|finding| finding.reason.verdict() == Verdict::Conflict) {
        if !aligned.is_some_and(|(ours, theirs)| is_exact(ours, &finding.path) && is_exact(theirs, &finding.path)) {
            (finding.reason, finding.lines) = (Reason::OtherVersion, Vec::new());
        }
    }
}
