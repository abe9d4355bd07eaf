//! Which other branches already carry a path.

mod facts;
mod ours;
mod query;

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use mesh_core::target::Target;
pub use mesh_core::verdict::Verdict;
use serde::Serialize;

use self::facts::{FactGatherer, RivalChange};
use self::ours::Side;
use self::query::Query;
use crate::diff::Diffs;
use crate::history::{History, Scan};
use crate::refs::Refs;
use crate::rivals::{Candidates, Head};
use crate::{Base, Freshness, Oid, ProgressFn, Repo, Result, unlanded};

#[derive(Clone, Default)]
pub struct CollisionOptions {
    pub paths: Vec<Target>,
    /// Keep only those `paths` that the base lacks.
    pub new: bool,
    /// Also ask about every file that ours adds.
    pub added: bool,
    pub base: Option<String>,
    /// Our side; with none, the working tree.
    pub head: Option<String>,
    /// Globs over branch names, in addition to those in `.mesh.toml`.
    pub exclude: Vec<String>,
    /// Whether a `conflict` refuses.
    pub strict: bool,
    pub fetch: bool,
    /// Where to keep results between calls; with none, nothing is kept.
    pub cache: Option<PathBuf>,
    pub progress: Option<ProgressFn>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Collisions {
    /// Refusals first, then by branch and path.
    pub findings: Vec<Finding>,
    pub refused: bool,
    pub base: Base,
    /// The paths that were asked about, after `new` and `added`.
    pub asked: Vec<String>,
    /// How many unmerged branches were read.
    pub rivals: usize,
    /// Whether a partial clone lacked the contents for trial merges, so that an `overlap` may be a `conflict`.
    pub merges_untried: bool,
    #[serde(flatten)]
    pub freshness: Freshness,
}

/// One file that one rival carries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub path: String,
    pub branch: String,
    pub verdict: Verdict,
    /// The rival's last commit, and its age.
    pub commit: Oid,
    pub age_seconds: u64,
    pub change: ChangeKind,
}

/// What the rival did to the file. A rename deletes one path and adds another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Edited,
    Deleted,
}

/// Asks every unmerged branch. Any failure is an error, never an empty list.
pub fn collisions(repo: &Repo, options: &CollisionOptions) -> Result<Collisions> {
    let scan = Scan { repo, cache: options.cache.as_deref(), progress: options.progress.as_ref() };
    let config = repo.config()?;
    repo.require_full_history()?;
    if options.fetch {
        repo.fetch_all()?;
    }
    let refs = Refs::read(repo)?;
    let base = refs.base(repo, &config, options.base.as_deref())?;
    let head = Head::find(repo, &refs, options.head.as_deref())?;
    let candidates = Candidates::new(&refs, &head, &[&config.exclude[..], &options.exclude[..]].concat())?;
    let history = History::load(scan, &base, candidates.tips().chain(head.commit).collect(), &mut |_| {})?;
    let rivals = candidates.unmerged(&history, config.stale_after);
    let side = Side { head: head.commit.map(|id| history.node(id)).transpose()?, on_disk: options.head.is_none() };

    let mut query = Query::new(scan, &history, side, options)?;
    let mut findings = Vec::new();
    let mut merges_untried = false;
    if let Some(scope) = query.scope() {
        let mut diffs = Diffs::new(scan, scope.clone());
        let on_base = diffs.files(&history, Some(history.base))?;
        query.compare_with_base(on_base.keys(), options.new);
        let tips: Vec<_> = rivals.iter().map(|rival| rival.tip).filter(|_| !query.is_empty()).collect();
        let changes = unlanded::changes(&mut diffs, &history, &tips, |path| query.covers(path))?;
        let carried = rivals
            .iter()
            .zip(changes)
            .flat_map(|(rival, all)| all.into_iter().map(move |c| RivalChange::new(rival, c)));
        let mut judge = FactGatherer { scan, history: &history, carried: carried.collect() };
        merges_untried = !judge.gather_facts(&mut diffs, &scope, side, &query, options.strict)?;
        findings = judge.carried.into_iter().map(|carried| finding(&history, carried)).collect();
        diffs.save();
    }
    findings.sort_by(|a, b| (a.verdict, &a.branch, &a.path).cmp(&(b.verdict, &b.branch, &b.path)));
    let refused = findings.iter().any(|finding| finding.verdict.refuses(options.strict));
    let asked = query.paths();
    let freshness = repo.freshness();
    Ok(Collisions { findings, refused, base, asked, rivals: rivals.len(), merges_untried, freshness })
}

fn finding(history: &History, RivalChange { rival, change, facts }: RivalChange) -> Finding {
    let tip = &history.graph[rival.tip];
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    Finding {
        change: match change.after {
            None => ChangeKind::Deleted,
            Some(_) if change.is_added => ChangeKind::Added,
            Some(_) => ChangeKind::Edited,
        },
        path: change.path,
        branch: rival.name.to_owned(),
        verdict: Verdict::of(facts),
        commit: tip.id,
        age_seconds: now.saturating_sub(tip.time.try_into().unwrap_or(0)),
    }
}
