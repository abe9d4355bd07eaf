//! Whether the base has all the changes of a commit that it does not contain.

use std::collections::BTreeSet;

use crate::footprint::committed;
use crate::git::text;
use crate::history::{History, Scan};
use crate::rewritten::Trailers;
use crate::sandbox::Sandbox;
use crate::{Base, Oid, Repo, Result};

/// How many of a branch's latest commits are searched for one that landed earlier.
const MOST_COMMITS: usize = 300;

/// False if `commit` changes nothing, since nothing shows then that it landed.
pub(crate) fn has_changes_of(repo: &Repo, base: Oid, commit: Oid) -> Result<bool> {
    if let Some(remainder) = Trailers::read(repo, base, None)?.remainder(commit)? {
        return Ok(remainder.is_empty());
    }
    Ok(absorbed(repo, base, vec![commit])? == [commit] && undone_since_landing(repo, base, commit)?.is_empty())
}

/// The files in which `tip` takes back something that an earlier commit of its branch has landed.
///
/// A merge cannot see those, since it compares `tip` with where the branch forked.
pub(crate) fn undone_since_landing(repo: &Repo, base: Oid, tip: Oid) -> Result<BTreeSet<String>> {
    let git = repo.git("rev-list").args(["--topo-order", "--skip=1", &format!("--max-count={MOST_COMMITS}")]);
    let earlier = text(&git.args([tip.to_string(), format!("^{base}")]).output()?);
    let landed = absorbed(repo, base, earlier.lines().filter_map(Oid::from_hex).collect())?;

    let sandbox = Sandbox::new(repo)?;
    let mut undone = BTreeSet::new();
    for part in landed {
        undone.extend(sandbox.effect_of_merging(base, &[part], tip)?.clean);
    }
    Ok(undone)
}

/// Those of `commits` that differ from where they forked, and only in ways that have been on the base since.
fn absorbed(repo: &Repo, base: Oid, commits: Vec<Oid>) -> Result<Vec<Oid>> {
    if commits.is_empty() {
        return Ok(commits);
    }
    let scan = Scan { repo, cache: None, progress: None };
    let base = Base { name: base.to_string(), commit: base, full_name: None };
    let history = History::load(scan, &base, commits.clone(), &mut |_| {})?;
    let nodes = commits.iter().map(|commit| history.node(*commit)).collect::<Result<Vec<_>>>()?;

    let mut found = Vec::new();
    for (node, unlanded) in nodes.iter().zip(committed::paths(scan, &history, &nodes)?) {
        let (tree_before, tree_after) = history.since_fork(*node);
        if tree_before != tree_after && unlanded.is_empty() {
            found.push(history.graph[*node].id);
        }
    }
    Ok(found)
}
