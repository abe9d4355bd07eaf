//! Whether the base has all the changes of a commit that it does not contain.

use std::collections::BTreeSet;

use crate::footprint::committed;
use crate::git::{fields, text};
use crate::history::{History, Scan};
use crate::rewritten::Trailers;
use crate::sandbox::Sandbox;
use crate::{Base, Oid, Repo, Result};

/// How many of a branch's latest commits, and of its former tips, are searched for one that landed earlier.
const MOST_COMMITS: usize = 300;

/// False if `commit` changes nothing, since nothing shows then that it landed.
pub(crate) fn has_changes_of(repo: &Repo, base: Oid, commit: Oid) -> Result<bool> {
    let looks_landed = match &Trailers::read(repo, base, None)?.landed_parts(commit)?[..] {
        [] => absorbed(repo, base, vec![commit])? == [commit],
        [whole] if *whole == commit => return Ok(true),
        parts => Sandbox::new(repo)?.effect_of_merging(base, parts, commit)?.is_empty(),
    };
    Ok(looks_landed && undone_since_landing(repo, base, commit)?.is_empty())
}

/// The files in which `tip` takes back, or may take back, something that an earlier state of its branch has landed.
///
/// A merge cannot see those, since it compares `tip` with where the branch forked.
pub(crate) fn undone_since_landing(repo: &Repo, base: Oid, tip: Oid) -> Result<BTreeSet<String>> {
    let changed = |range: String| -> Result<BTreeSet<String>> {
        let flags = ["-z", "--name-only", "--no-renames", "--no-relative", "--no-ext-diff", &range, "--"];
        Ok(fields(&repo.git("diff").args(flags).output()?).collect())
    };
    let sandbox = Sandbox::new(repo)?;
    let mut undone = BTreeSet::new();
    for landed in absorbed(repo, base, earlier_states(repo, base, tip)?)? {
        let changed_again = &changed(format!("{base}...{landed}"))? & &changed(format!("{landed}..{tip}"))?;
        if !changed_again.is_empty() {
            undone.extend(&sandbox.effect_of_step(base, landed, tip)? & &changed_again);
        }
    }
    Ok(undone)
}

/// The commits before `tip` that the base lacks, including those that an amend or a reset has replaced.
fn earlier_states(repo: &Repo, base: Oid, tip: Oid) -> Result<Vec<Oid>> {
    let most = format!("--max-count={MOST_COMMITS}");
    let branches = repo.git("for-each-ref").args(["--format=%(refname)", &format!("--points-at={tip}"), "refs/heads"]);
    let mut input = format!("{tip}\n^{base}\n");
    for branch in text(&branches.output()?).lines() {
        input += &text(&repo.git("rev-list").args(["--walk-reflogs", &most, branch, "--"]).output()?);
    }
    let listing = repo.git("rev-list").args([&most, "--stdin"]).output_for(input.as_bytes())?;
    Ok(text(&listing).lines().filter_map(Oid::from_hex).filter(|commit| *commit != tip).collect())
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
