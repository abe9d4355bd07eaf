//! The committed part of a footprint.

use std::collections::{BTreeSet, HashMap};

use crate::diff::{Diffs, diff_trees};
use crate::graph::Node;
use crate::history::{History, Scan};
use crate::rewritten::Trailers;
use crate::sandbox::Sandbox;
use crate::scope::Scope;
use crate::{GitError, Oid, Result, unlanded};

type Paths = BTreeSet<String>;

/// For each of `tips`, the files that it changed and that have not landed.
pub(crate) fn paths(scan: Scan, history: &History, tips: &[Node]) -> Result<Vec<Paths>> {
    if tips.iter().any(|&tip| history.fork_point(tip).is_none()) {
        scan.repo.require_full_history()?;
    }
    let cache_file = scan.cache_file("footprints", (history.graph[history.base].id, scan.repo.is_shallow()));
    let mut known: HashMap<Oid, Paths> = cache_file.load().unwrap_or_default();
    let id = |tip: Node| history.graph[tip].id;
    let unknown: Vec<Node> =
        tips.iter().copied().filter(|&tip| !history.is_merged(tip) && !known.contains_key(&id(tip))).collect();
    if !unknown.is_empty() {
        known.extend(unknown.iter().map(|&tip| id(tip)).zip(find(scan, history, &unknown)?));
        cache_file.store(&known);
    }
    Ok(tips.iter().map(|&tip| known.get(&id(tip)).cloned().unwrap_or_default()).collect())
}

fn find(scan: Scan, history: &History, tips: &[Node]) -> Result<Vec<Paths>> {
    let mut diffs = Diffs::new(scan, Scope::default());
    let changes = unlanded::changes(&mut diffs, history, tips, |_| true)?;
    let mut paths: Vec<Paths> =
        changes.into_iter().map(|all| all.into_iter().map(|change| change.path).collect()).collect();
    let on_base = |tip: Node| (history.tree(history.fork_point(tip)), history.tree(Some(history.base)));
    diffs.compare(tips.iter().map(|&tip| on_base(tip)))?;
    let base_changed_too =
        |(tip, paths): &(Node, &mut Paths)| diffs.between(on_base(*tip)).iter().any(|c| paths.contains(&c.path));
    let in_doubt = tips.iter().copied().zip(&mut paths).filter(base_changed_too).collect();
    match drop_what_merging_leaves_alone(scan, history, &diffs, in_doubt) {
        // Without the contents, those files stay listed, which errs towards a warning.
        Err(GitError::MissingContents) => {}
        done => done?,
    }
    diffs.save();

    let trailers = Trailers::read(scan.repo, history.graph[history.base].id, None)?;
    for (tip, paths) in tips.iter().zip(&mut paths) {
        match trailers.remainder(history.graph[*tip].id) {
            Ok(Some(remainder)) => *paths = remainder,
            Ok(None) | Err(GitError::MissingContents) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(paths)
}

/// A change squashed into a file that the base had also edited lands as a version that the branch never had.
/// It shows only in that merging the branch again would not change the file.
fn drop_what_merging_leaves_alone(
    scan: Scan,
    history: &History,
    diffs: &Diffs,
    branches: Vec<(Node, &mut Paths)>,
) -> Result<()> {
    if branches.is_empty() {
        return Ok(());
    }
    let base = &history.graph[history.base];
    let sandbox = Sandbox::new(scan.repo)?;
    let merges = sandbox.merge(base.id, &branches.iter().map(|(tip, _)| history.graph[*tip].id).collect::<Vec<_>>())?;
    let pairs: Vec<_> = merges.iter().map(|merged| (base.tree, merged.tree)).collect();
    let effects = diff_trees(|| sandbox.git("diff-tree"), &Scope::default(), &pairs, |_| {})?;
    for (((tip, paths), merged), effect) in branches.into_iter().zip(merges).zip(effects) {
        let pending: Paths = effect.into_iter().map(|change| change.path).chain(merged.conflicts).collect();
        // Where the base renamed a file, the merge changes another path than the branch did.
        let changed: Paths = diffs.between(history.since_fork(tip)).iter().map(|change| change.path.clone()).collect();
        if pending.is_subset(&changed) {
            paths.retain(|path| pending.contains(path));
        }
    }
    Ok(())
}
