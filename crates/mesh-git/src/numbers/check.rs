//! `number check`: whether our numbers are ours alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mesh_core::series::django::renamed_dependencies;
use mesh_core::series::{Clash, Evidence, Holder, Kind, Member, OrderFault, Reservation, Series};
use serde::Serialize;

use super::disk;
use super::record::SeriesHistory;
use super::sides::{Commits, Judged, Sides};
use crate::git::fields;
use crate::history::Scan;
use crate::refs::Refs;
use crate::rivals::{Candidates, Head};
use crate::{Base, Config, Freshness, GitError, Oid, ProgressFn, Repo, Result};

/// Which files are ours.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Tree {
    /// Everything on disk that is not ignored.
    #[default]
    Working,
    /// What is about to be committed.
    Index,
    /// A branch or commit.
    Revision(String),
}

#[derive(Clone, Default)]
pub struct CheckOptions {
    /// With none, every series.
    pub series: Option<String>,
    pub ours: Tree,
    pub base: Option<String>,
    /// Globs over branch names, in addition to those in `.mesh.toml`.
    pub exclude: Vec<String>,
    pub fetch: bool,
    /// By the series' name in `.mesh.toml`.
    pub reservations: BTreeMap<String, Vec<Reservation>>,
    pub cache: Option<PathBuf>,
    pub progress: Option<ProgressFn>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Check {
    /// Any of these refuses.
    pub clashes: Vec<Clash>,
    /// Those that we add refuse.
    pub out_of_order: Vec<OrderFault>,
    /// Why a fault of order may have been missed.
    #[serde(skip)]
    pub unread: Vec<String>,
    /// The series that were checked.
    pub series: Vec<String>,
    #[serde(flatten)]
    pub freshness: Freshness,
}

/// What our tree is compared with.
struct OtherTrees<'a> {
    base: Base,
    /// Our commit, and those being merged into it.
    heads: Vec<Oid>,
    branch: Option<String>,
    candidates: Candidates<'a>,
}

pub fn check(repo: &Repo, options: &CheckOptions) -> Result<Check> {
    let scan = Scan { repo, cache: options.cache.as_deref(), progress: options.progress.as_ref() };
    let config = repo.config()?;
    let chosen = chosen_series(&config, options.series.as_deref())?;
    let series = chosen.iter().map(|series| series.name.clone()).collect();
    let (clashes, out_of_order, unread) = Default::default();
    let mut found = Check { clashes, out_of_order, unread, series, freshness: Freshness::default() };
    if chosen.is_empty() {
        return Ok(Check { freshness: repo.freshness(), ..found });
    }

    repo.require_full_history()?;
    if options.fetch {
        repo.fetch_all()?;
    }
    let refs = Refs::read(repo)?;
    let other_trees = OtherTrees::find(repo, &refs, &config, options)?;
    let commits = other_trees.as_ref().filter(|_| chosen.iter().any(|series| series.has_order()));
    let commits = commits.map(|trees| Commits::find(repo, trees.base.commit, &trees.heads)).transpose()?;

    let added = commits.map(|commits| options.ours.added_files(repo, commits)).transpose()?;
    let mut outside: Vec<String> =
        added.into_iter().flatten().filter(|path| config.series_of(path).is_none()).collect();
    let mut apps = Vec::new();

    for series in &chosen {
        let judged = match commits.filter(|_| series.has_order()) {
            Some(commits) => Sides::read(repo, series, &options.ours, commits)?.judge(series),
            None => Judged::default(),
        };
        found.out_of_order.extend(judged.faults);
        found.unread.extend(judged.unread);
        found.unread.extend(outside.extract_if(.., |path| series.overlooks(path, &judged.folders)).map(overlooked));
        apps.extend(judged.apps);
        if !series.has_numbers() {
            continue;
        }

        let ours = options.ours.members(repo, series)?;
        let reservations = options.reservations.get(&series.name).map_or(&[][..], Vec::as_slice);
        let evidence = Evidence { ours: ours.iter().collect(), reservations, ..Evidence::default() };
        let mut clashes = match &other_trees {
            Some(other_trees) => other_trees.clashes(scan, &config, series, evidence)?,
            None => evidence.clashes(series),
        };
        clashes.retain(|clash| counts(series, clash, judged.adds_merge));
        found.clashes.extend(clashes);
    }
    found.out_of_order.extend(renamed_dependencies(&apps));
    Ok(Check { freshness: repo.freshness(), ..found })
}

fn counts(series: &Series, clash: &Clash, adds_merge: bool) -> bool {
    match clash.with {
        // Django goes by names. A merge or a squash leaves two files with one number, and rightly so.
        Holder::Tree { .. } => series.kind != Some(Kind::Django) || (clash.added && !adds_merge),
        Holder::Base { .. } => true,
        // A generator takes the number after the base's, whoever else has it. The second to land generates again.
        _ => series.regenerate.is_none(),
    }
}

fn overlooked(path: String) -> String {
    format!("the order of {path} was not checked, as no series' pattern matches it; `meshctl init` finds new series")
}

impl Check {
    pub fn refuses(&self) -> bool {
        !self.clashes.is_empty() || self.out_of_order.iter().any(|fault| fault.added)
    }
}

/// A branch wins over a tag.
pub(super) fn commit_of(repo: &Repo, revision: &str) -> Result<Oid> {
    let found = Refs::read(repo)?.find(repo, revision)?;
    Ok(found.ok_or_else(|| GitError::UnknownRevision(revision.to_owned()))?.0)
}

pub(super) fn chosen_series<'a>(config: &'a Config, name: Option<&str>) -> Result<Vec<&'a Series>> {
    name.map_or_else(|| Ok(config.series.iter().collect()), |name| Ok(vec![config.series_named(name)?]))
}

impl Tree {
    /// Those that our fork point lacks.
    fn added_files(&self, repo: &Repo, commits: Commits) -> Result<Vec<String>> {
        let since = commits.fork.unwrap_or(commits.base).to_string();
        let flags = ["-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", &since];
        let mut listing = match self {
            Self::Revision(revision) => repo.git("diff-tree").args(flags).arg(commit_of(repo, revision)?.to_string()),
            Self::Index => repo.git_on_pending_index("diff-index").arg("--cached").args(flags),
            Self::Working => repo.git("diff-index").args(flags),
        }
        .arg("--")
        .output()?;
        if *self == Self::Working {
            listing.extend(repo.git("ls-files").args(["-z", "--others", "--exclude-standard"]).output()?);
        }
        Ok(fields(&listing).collect())
    }

    pub(super) fn members(&self, repo: &Repo, series: &Series) -> Result<BTreeSet<Member>> {
        let revision = match self {
            Self::Working => return disk::members_not_ignored(repo, &series.pattern),
            Self::Index => return disk::members_staged(repo, &series.pattern),
            Self::Revision(revision) => revision,
        };
        let commit = commit_of(repo, revision)?;
        let folder = Some(series.pattern.folder()).filter(|folder| !folder.is_empty());
        let git = repo.git("ls-tree").args(["-r", "-z", "--name-only", &commit.to_string(), "--"]);
        let files = git.args(folder.map(|folder| format!(":(literal){folder}"))).output()?;
        Ok(fields(&files).filter_map(|file| series.pattern.member(&file)).collect())
    }
}

impl<'a> OtherTrees<'a> {
    /// `None` before the first commit, when there is only our own tree to check.
    fn find(repo: &Repo, refs: &'a Refs, config: &Config, options: &CheckOptions) -> Result<Option<Self>> {
        let base = match refs.base(repo, config, options.base.as_deref()) {
            Err(GitError::NoCommits) => return Ok(None),
            base => base?,
        };
        let (head, merging) = match &options.ours {
            Tree::Revision(revision) => (Head::find(repo, refs, Some(revision))?, None),
            Tree::Working | Tree::Index => (Head::find(repo, refs, None)?, repo.open_merge()?),
        };
        let candidates = Candidates::new(refs, &head, &[&config.exclude[..], &options.exclude[..]].concat())?;
        let heads = head.commit.into_iter().chain(merging.into_iter().flat_map(|merge| merge.heads)).collect();
        Ok(Some(Self { base, heads, branch: head.branch, candidates }))
    }

    fn clashes(&self, scan: Scan, config: &Config, series: &Series, ours: Evidence) -> Result<Vec<Clash>> {
        let record =
            SeriesHistory::read(scan, series, &self.base, self.candidates.tips().chain(self.heads.clone()).collect())?;
        let history = &record.history;
        let heads = self.heads.iter().map(|&head| history.node(head)).collect::<Result<Vec<_>>>()?;
        let forks = heads.iter().filter_map(|&head| history.fork_point(head));
        let own_commits = heads.iter().flat_map(|&head| history.own_commits(head));
        let live = self.candidates.unmerged(history, config.stale_after).into_iter().filter(|rival| !rival.is_stale);
        let evidence = Evidence {
            inherited: record.members_in(forks).collect(),
            base: record.members_at(history.base).collect(),
            seen_before: record.members_in(history.base_commits().chain(own_commits)).collect(),
            rivals: live.flat_map(|rival| record.added_by(rival.tip).map(move |member| (rival.name, member))).collect(),
            ..ours
        };
        if series.branches.is_none() {
            return Ok(evidence.clashes(series));
        }
        // A branch counts from when it is made, though it has no commit of its own yet.
        Ok(evidence.clashes_with_branches(series, self.branch.as_deref(), self.candidates.names()))
    }
}
