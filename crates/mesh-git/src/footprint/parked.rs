//! The footprints of local branches that no worktree has checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mesh_core::conflict::Changes;
use mesh_core::target::Target;

use super::lines::Lineage;
use super::{Entry, Footprint, RECENT, committed, files_in, fold, or_no_lines};
use crate::history::{History, Scan};
use crate::refs::Refs;
use crate::{GitError, Oid, Repo, Result, worktrees};

/// Reads them with their lines, and keeps the lines of those that have not moved.
#[derive(Default)]
pub(super) struct ParkedReader(BTreeMap<(Lineage, Vec<Target>), Changes>);

impl ParkedReader {
    pub fn read(&mut self, repo: &Repo, refs: &Refs, cache: &Path) -> Result<Vec<Entry>> {
        let known = std::mem::take(&mut self.0);
        let mut entries = Vec::new();
        for (Footprint { branch, paths }, lineage) in parked_branches(repo, refs, Some(cache), RECENT)? {
            let mut lines = Changes::default();
            if let Some(key) = lineage.map(|lineage| (lineage, paths.clone())) {
                let read = || or_no_lines(key.0.committed_changes(repo, &files_in(&paths)));
                lines = known.get(&key).cloned().unwrap_or_else(read);
                self.0.insert(key, lines.clone());
            }
            entries.push(Entry { branch, paths, lines, ..Entry::default() });
        }
        Ok(entries)
    }
}

/// The footprints of local branches that no worktree has checked out and that had a commit within `recent`.
/// Branches with nothing unlanded, and those that `.mesh.toml` excludes, are left out.
pub fn branch_footprints(repo: &Repo, cache: Option<&Path>, recent: Duration) -> Result<Vec<Footprint>> {
    let branches = parked_branches(repo, &Refs::read(repo)?, cache, recent)?;
    Ok(branches.into_iter().map(|(footprint, _)| footprint).collect())
}

fn parked_branches(
    repo: &Repo,
    refs: &Refs,
    cache: Option<&Path>,
    recent: Duration,
) -> Result<Vec<(Footprint, Option<Lineage>)>> {
    let config = repo.config()?;
    let checked_out: BTreeSet<String> = worktrees(repo)?.into_iter().filter_map(|worktree| worktree.branch).collect();
    let excluded = Target::parse_all(&config.exclude, &mesh_core::target::NoCheckout).map_err(GitError::BadExclude)?;
    let is_wanted =
        |name: &str| !checked_out.contains(name) && !excluded.iter().any(|glob| glob.contains(&Target::file(name)));
    let local = refs.all().filter_map(|(name, tip)| Some((name.strip_prefix("refs/heads/")?, tip)));
    let branches: Vec<(&str, Oid)> = local.filter(|(name, _)| is_wanted(name)).collect();
    if !config.footprints || branches.is_empty() {
        return Ok(Vec::new());
    }
    let scan = Scan { repo, cache, progress: None };
    let tips = branches.iter().map(|&(_, tip)| tip).collect();
    let history = History::load(scan, &refs.base(repo, &config, None)?, tips, &mut |_| {})?;
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(recent).as_secs();
    let nodes = branches.into_iter().filter_map(|(name, tip)| Some((name, history.graph.node(tip)?)));
    let (names, tips): (Vec<_>, Vec<_>) = nodes.filter(|&(_, tip)| history.graph[tip].time >= since as i64).unzip();

    let all = names.into_iter().zip(&tips).zip(committed::paths(scan, &history, &tips)?);
    let unlanded = all.filter(|(_, paths)| !paths.is_empty()).map(|((name, &tip), paths)| {
        (Footprint { branch: Some(name.to_owned()), paths: fold::fold(&paths) }, Lineage::of(&history, tip))
    });
    Ok(unlanded.collect())
}
