//! Whose changes git would not merge with this checkout's, and in which lines.

use std::path::Path;
use std::time::{Duration, Instant};

use mesh_core::conflict::{Finding, Lines, Reason, Side, Verdict, compare};
use mesh_core::problem::{Code, Problem};
use mesh_core::target::Target;
use mesh_git::conflicts::Comparer;
use mesh_git::{GitError, Repo};
use mesh_proto::{Footprint, LineFootprint, LinesReply, QueueEntry};
use serde::Serialize;

use crate::{Client, Result, git_problem};

/// How long one view compares pairs of footprints with git's help. The rest are compared without.
const TIME_FOR_PAIRS: Duration = Duration::from_secs(3);

/// One file that someone else, or the base, has changed too.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Conflict {
    pub path: String,
    /// `None` for the base.
    pub node: Option<String>,
    /// Empty for a detached HEAD.
    pub branch: String,
    /// `None` for the base, and where nobody is known to have made the change.
    pub session: Option<String>,
    pub verdict: Verdict,
    /// In our version of the file. Only a conflict has any.
    pub lines: Vec<Lines>,
    pub reason: Reason,
    /// `None` for the base, and for a branch that is not checked out.
    pub checkout: Option<String>,
    /// Where the file was before, and where they have it, if either side has moved it.
    pub other_paths: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Conflicts {
    /// The gravest first.
    pub conflicts: Vec<Conflict>,
    /// The base's name.
    pub base: String,
    /// Whether the base has commits that this checkout lacks.
    pub base_moved: bool,
    /// Whether someone else has started from a commit of the base that this clone lacks.
    pub needs_fetch: bool,
    pub complete: bool,
    pub gaps: Vec<String>,
    /// Everything that this checkout has changed and not landed.
    #[serde(skip)]
    pub changed: Vec<String>,
}

/// What two footprints have both changed. The conflicts are as `ours` sees them.
pub struct Pairing {
    pub ours: Footprint,
    pub theirs: Footprint,
    pub conflicts: Vec<Conflict>,
    /// There was no time left to ask git, so the verdicts may be wrong where the two began from different commits.
    pub is_rough: bool,
}

impl Conflict {
    fn with(theirs: &LineFootprint, Finding { path, other_paths, reason, lines }: Finding) -> Self {
        let Footprint { node, branch, checkout, .. } = theirs.footprint.clone().unwrap_or_default();
        let session = theirs.session_at(&path).cloned();
        let checkout = Some(checkout).filter(|checkout| !checkout.is_empty());
        Self {
            path,
            node: Some(node),
            branch,
            session,
            verdict: reason.verdict(),
            lines,
            reason,
            checkout,
            other_paths,
        }
    }

    fn with_base(name: &str, Finding { path, other_paths, reason, lines }: Finding) -> Self {
        let branch = name.to_owned();
        Self {
            path,
            node: None,
            branch,
            session: None,
            verdict: reason.verdict(),
            lines,
            reason,
            checkout: None,
            other_paths,
        }
    }

    /// Whether the other party is this footprint.
    pub fn is_with(&self, theirs: &Footprint) -> bool {
        let checkout = self.checkout.as_deref().unwrap_or_default();
        self.node.as_ref() == Some(&theirs.node) && checkout == theirs.checkout && self.branch == theirs.branch
    }
}

impl Conflicts {
    pub fn has(&self, verdict: Verdict) -> bool {
        self.conflicts.iter().any(|conflict| conflict.verdict == verdict)
    }
}

impl Client {
    /// Compares this checkout, as it is on disk, with every other footprint and with the base. With no `paths`, all of it.
    pub fn conflicts(&self, paths: &[Target]) -> Result<Conflicts> {
        self.conflicts_within(paths, Duration::MAX)
    }

    /// The same, but it fails if git takes longer than `timeout`.
    pub fn conflicts_within(&self, paths: &[Target], timeout: Duration) -> Result<Conflicts> {
        let LinesReply { footprints, mut gaps } = self.lines_of(&self.caller()?.repo)?;
        gaps.extend(self.jj_gap());
        if !self.config()?.footprints {
            gaps.push("footprints are turned off in .mesh.toml, so others' changes are not seen".into());
        }

        let (repo, cache) = (self.repo()?.clone(), self.cache());
        let compared = mesh_os::within(timeout, move || compare_checkout(&repo, cache.as_deref(), &footprints));
        let late = || Problem::of(Code::Incomplete, "git had not answered in time", "run `meshctl conflicts`");
        let mut found = compared.ok_or_else(late)?.map_err(git_problem)?;

        let is_asked =
            |path: &str| paths.is_empty() || paths.iter().any(|asked| asked.overlaps(&Target::changed(path)));
        found
            .conflicts
            .retain(|conflict| is_asked(&conflict.path) || conflict.other_paths.iter().any(|path| is_asked(path)));
        found.conflicts.sort_by_cached_key(|one| (one.verdict, one.path.clone(), one.node.clone(), one.branch.clone()));
        Ok(Conflicts { complete: gaps.is_empty(), gaps, ..found })
    }

    /// The same for a view that shows other things too. A failure is one of its gaps.
    pub fn conflicts_or_gap(&self, paths: &[Target], timeout: Duration, gaps: &mut Vec<String>) -> Vec<Conflict> {
        match self.conflicts_within(paths, timeout) {
            Ok(found) => found.conflicts,
            Err(problem) => {
                gaps.push(format!("the changed lines were not compared: {}", problem.message));
                Vec::new()
            }
        }
    }

    /// Compares each ordered pair of `repo`'s footprints that `is_wanted`, and that share a file.
    ///
    /// Outside a clone of that repository, only files that both changed from one version can be compared.
    pub fn pairings(&self, repo: &str, is_wanted: impl Fn(&Footprint, &Footprint) -> bool) -> Result<Vec<Pairing>> {
        self.pairings_among(repo, &self.lines_of(repo)?.footprints, is_wanted)
    }

    /// The same, for the footprints that [`Self::lines_of`] has given.
    pub fn pairings_among(
        &self,
        repo: &str,
        footprints: &[LineFootprint],
        is_wanted: impl Fn(&Footprint, &Footprint) -> bool,
    ) -> Result<Vec<Pairing>> {
        let sides: Vec<(&LineFootprint, &Footprint, Side)> =
            footprints.iter().filter_map(|lines| Some((lines, lines.footprint.as_ref()?, lines.side()))).collect();
        let cache = self.cache();
        let is_here = sides.len() > 1 && self.caller_anywhere()?.repo == repo;
        let clone = is_here.then(|| self.repo()).transpose()?;
        let mut comparer = clone.map(|repo| Comparer::new(repo, cache.as_deref())).transpose().map_err(git_problem)?;

        let began = Instant::now();
        let mut pairings = Vec::new();
        for (_, ours, our_side) in &sides {
            let others = sides.iter().filter(|(_, theirs, _)| !std::ptr::eq(*ours, *theirs) && is_wanted(ours, theirs));
            for (their_lines, theirs, their_side) in others {
                let mut findings = compare(our_side, their_side);
                if findings.is_empty() {
                    continue;
                }
                let is_rough = comparer.is_some() && began.elapsed() > TIME_FOR_PAIRS;
                if let Some(comparer) = comparer.as_mut().filter(|_| !is_rough) {
                    findings = comparer.between(our_side, their_side).map_err(git_problem)?;
                }
                let conflicts = findings.into_iter().map(|finding| Conflict::with(their_lines, finding)).collect();
                pairings.push(Pairing { ours: (*ours).clone(), theirs: (*theirs).clone(), conflicts, is_rough });
            }
        }
        Ok(pairings)
    }

    /// For each entry of the merge queue, where git may not merge it with one that is ahead of it.
    pub fn queue_conflicts(&self, queue: &[QueueEntry]) -> Result<Vec<Vec<Conflict>>> {
        let mut conflicts = vec![Vec::new(); queue.len()];
        let [first, _, ..] = queue else { return Ok(conflicts) };
        let position = |changes: &Footprint| {
            queue.iter().position(|entry| entry.node == changes.node && entry.branch == changes.branch)
        };
        let is_behind =
            |ours: &Footprint, theirs: &Footprint| position(theirs).is_some_and(|at| Some(at) < position(ours));

        for pairing in self.pairings(&first.repo, is_behind)? {
            let grave = pairing.conflicts.into_iter().filter(|conflict| conflict.verdict != Verdict::SameFile);
            if let Some(at) = position(&pairing.ours) {
                conflicts[at].extend(grave);
            }
        }
        Ok(conflicts)
    }

    /// Every footprint in `repo`, with its lines and its editors.
    pub fn lines_of(&self, repo: &str) -> Result<LinesReply> {
        let caller = self.caller_for(repo)?;
        self.ask(async |node| node.lines(caller).await)
    }
}

fn compare_checkout(repo: &Repo, cache: Option<&Path>, footprints: &[LineFootprint]) -> Result<Conflicts, GitError> {
    let mut comparer = Comparer::new(repo, cache)?;
    let ours = comparer.ours()?;
    let with_base = comparer.with_base(&ours)?;
    let base = with_base.base.name;
    let mut conflicts: Vec<_> = with_base.findings.into_iter().map(|found| Conflict::with_base(&base, found)).collect();

    let changed: Vec<String> = ours.paths().map(str::to_owned).collect();
    let is_rival = |theirs: &&LineFootprint| theirs.footprint.as_ref().is_some_and(|listed| !listed.ours);
    let rivals: Vec<&LineFootprint> = footprints.iter().filter(is_rival).filter(|_| !changed.is_empty()).collect();
    let sides: Vec<Side> = rivals.iter().map(|theirs| theirs.side()).collect();
    for (theirs, side) in rivals.into_iter().zip(&sides) {
        conflicts.extend(comparer.between(&ours, side)?.into_iter().map(|finding| Conflict::with(theirs, finding)));
    }

    let needs_fetch = comparer.lacks_a_fork(&sides)?;
    Ok(Conflicts { conflicts, base, base_moved: with_base.has_moved, needs_fetch, changed, ..Conflicts::default() })
}
