//! Compares two sets of changes by line, with this clone's history to bridge different fork points.

mod blobs;

use std::collections::HashMap;
use std::path::Path;

use mesh_core::conflict::{Changes, Files, Finding, Reason, Side, Verdict, compare};
use mesh_core::target::Target;

use self::blobs::Blobs;
use crate::cache::CacheFile;
use crate::footprint::FootprintReader;
use crate::git::fields;
use crate::{Base, Config, GitError, Oid, Repo, Result, patch};

/// It fetches nothing, and writes nothing to the repository.
pub struct Comparer<'a> {
    repo: &'a Repo,
    cache: Option<&'a Path>,
    config: Config,
    blobs: Blobs<'a>,
    merge_bases: HashMap<(Oid, Oid), Option<Oid>>,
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
        Ok(Self { repo, cache, config: repo.config()?, blobs: Blobs::new(repo)?, merge_bases: HashMap::new() })
    }

    /// What this checkout has changed and not landed, as it is on disk now.
    pub fn ours(&self) -> Result<Side> {
        FootprintReader::new(self.repo.clone(), self.cache.map(Path::to_owned)).side(&self.blobs.sandbox)
    }

    pub fn between(&mut self, ours: &Side, theirs: &Side) -> Result<Vec<Finding>> {
        let Some(forks) = Oid::from_hex(&ours.changes.fork).zip(Oid::from_hex(&theirs.changes.fork)) else {
            return self.apply_merge_settings(compare(ours, theirs));
        };
        let common_fork = self.merge_base(forks);
        let shared = self.shared_commit(ours, theirs)?.filter(|shared| Some(*shared) != common_fork);

        let aligned = match common_fork {
            Some(common_fork) => self.align([(ours, forks.0), (theirs, forks.1)], common_fork, shared)?,
            None => None,
        };
        let mut findings =
            aligned.as_ref().map_or_else(|| compare(ours, theirs), |(ours, theirs)| compare(ours, theirs));
        if shared.is_some() {
            doubt_estimates(&mut findings, aligned.as_ref());
        }
        self.apply_merge_settings(findings)
    }

    pub fn with_base(&mut self, ours: &Side) -> Result<WithBase> {
        let base = self.repo.base(None)?;
        let Some(head) = self.repo.resolve("HEAD")? else {
            return Ok(WithBase { base, has_moved: false, findings: Vec::new() });
        };
        let fork = Oid::from_hex(&ours.changes.fork).or_else(|| self.merge_base((head, base.commit)));
        let fork = fork.unwrap_or(head.empty_tree());

        let theirs = match self.drift(fork, base.commit)? {
            Some(files) => self.with_hunks_where_shared(files, ours)?,
            // Finding renames needs contents, which a partial clone lacks.
            None => {
                let names = self.repo.git("diff-tree").args(["-r", "-z", "--name-only", "--no-renames"]);
                let names = names.args([fork.to_string(), base.commit.to_string()]).output()?;
                Side { undescribed: fields(&names).collect(), ..Side::default() }
            }
        };
        let findings = self.apply_merge_settings(compare(ours, &theirs))?;
        Ok(WithBase { has_moved: fork != base.commit, base, findings })
    }

    /// Whether one of `sides` left the base at a commit that this clone lacks.
    pub fn lacks_a_fork(&self, sides: &[Side]) -> Result<bool> {
        let forks: Vec<&String> = sides.iter().map(|side| &side.changes.fork).filter(|fork| !fork.is_empty()).collect();
        let present = self.blobs.present("commit", forks.iter().copied())?;
        Ok(forks.into_iter().any(|fork| !present.contains(fork)))
    }

    /// The side that made `files`, from the fork of `ours`.
    fn with_hunks_where_shared(&mut self, mut files: Files, ours: &Side) -> Result<Side> {
        let shared: Vec<_> = files.iter_mut().filter(|(source, _)| ours.changes.files.contains_key(*source)).collect();
        self.blobs.read_hunks(shared.iter().map(|(_, file)| (file.before.clone(), file.after.clone())))?;
        for (_, file) in shared {
            file.hunks = self.blobs.hunks_between(&(file.before.clone(), file.after.clone()));
        }
        let changes = Changes { fork: ours.changes.fork.clone(), files, ..Changes::default() };
        Ok(Side { changes, ..Side::default() })
    }

    /// `None` if this clone lacks one of the two, which git reports as a failure.
    fn merge_base(&mut self, (one, other): (Oid, Oid)) -> Option<Oid> {
        if one == other {
            return Some(one);
        }
        *self.merge_bases.entry((one, other)).or_insert_with(|| {
            let found = self.repo.git("merge-base").args([one.to_string(), other.to_string()]).id();
            found.inspect_err(|error| tracing::debug!(%error, "two commits cannot be related")).ok()
        })
    }

    /// The newest commit of theirs that we have too: we may be stacked on it, or it may have landed beneath us.
    fn shared_commit(&mut self, ours: &Side, theirs: &Side) -> Result<Option<Oid>> {
        let named = ours.shared_commit(theirs).and_then(Oid::from_hex);
        let (ours, theirs) = (&ours.changes, &theirs.changes);
        if named.is_some()
            || theirs.commits.is_empty()
            || (ours.fork == theirs.fork && !ours.is_long() && !theirs.is_long())
        {
            return Ok(named);
        }

        let present = self.blobs.present("commit", theirs.commits.iter())?;
        let their_newest = theirs.commits.iter().find(|commit| present.contains(*commit)).and_then(Oid::from_hex);
        let our_head = Oid::from_hex(ours.commits.first().unwrap_or(&ours.fork));
        Ok(our_head.zip(their_newest).and_then(|tips| self.merge_base(tips)))
    }

    /// Both sides, each given with its fork, as a merge of the two sees them. `None` if the way is not known.
    fn align(
        &mut self,
        sides: [(&Side, Oid); 2],
        common_fork: Oid,
        shared: Option<Oid>,
    ) -> Result<Option<(Side, Side)>> {
        // With a shared commit they have two merge bases, and git takes the merge of those.
        let merge_base = match shared.map(|shared| self.blobs.sandbox.merge(common_fork, &[shared])) {
            None => common_fork,
            Some(Ok(merged)) => merged.first().map_or(common_fork, |merged| merged.tree),
            Some(Err(error)) => {
                tracing::debug!(%error, "two stacked branches cannot be aligned");
                return Ok(None);
            }
        };
        let Some(inherited) = self.drift(common_fork, merge_base)? else { return Ok(None) };

        let [ours, theirs] = sides.map(|(side, fork)| self.seen_from(merge_base, fork, side, &inherited));
        Ok(ours?.zip(theirs?))
    }

    fn seen_from(&mut self, merge_base: Oid, fork: Oid, side: &Side, inherited: &Files) -> Result<Option<Side>> {
        let Some(drift) = self.drift(merge_base, fork)? else { return Ok(None) };
        let side = side.with_undone(&drift, inherited);
        let pairs = side.drifted(&drift).flat_map(|(first, second)| {
            [(first.before.clone(), second.after.clone()), (first.before.clone(), first.after.clone())]
        });
        self.blobs.read_hunks(pairs)?;
        Ok(Some(side.after(&drift, |before, after| self.blobs.hunks_between(&(before.clone(), after.clone())))))
    }

    /// The files that differ between two commits or trees, without hunks. `None` if this clone lacks what it takes to tell.
    fn drift(&self, from: Oid, to: Oid) -> Result<Option<Files>> {
        if from == to {
            return Ok(Some(Files::new()));
        }
        let cache_file = CacheFile::new(self.cache, self.repo, "drift", (from, to));
        if let Some(known) = cache_file.load() {
            return Ok(Some(known));
        }

        match patch::list(self.blobs.sandbox.git("diff-tree").arg("-r"), &[from.to_string(), to.to_string()]) {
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
                // Without lines it is binary, which no union merges.
                _ if is_union && !finding.lines.is_empty() => Reason::Union,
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
