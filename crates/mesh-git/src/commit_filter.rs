//! Ruling out the commits that cannot have made given versions of a few files.
//!
//! Looking a file up reads one tree for each commit, where comparing it with its parents reads two to four.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::diff::Change;
use crate::git::{ask_all, text};
use crate::graph::Node;
use crate::history::{History, Scan};
use crate::{GitError, Oid, Result};

/// With more files than this, or fewer commits, comparing is cheaper.
const MOST_FILES: usize = 2;
const FEWEST_COMMITS: usize = 32;

/// Those of `commits` that may have made one of `changes`. The result may include others, but misses none.
pub(crate) fn possible_makers<'a>(
    scan: Scan,
    history: &History,
    mut commits: Vec<Node>,
    changes: impl Iterator<Item = &'a Change>,
) -> Result<Vec<Node>> {
    let mut wanted: BTreeMap<&str, HashSet<Option<Oid>>> = BTreeMap::new();
    for change in changes {
        // These names cannot be given to git on a line, and it calls a submodule's commit missing.
        if change.path.contains(['\n', '\r', '\u{fffd}']) || change.is_submodule {
            return Ok(commits);
        }
        wanted.entry(&change.path).or_default().insert(change.after.map(|version| version.blob));
    }
    if wanted.len() > MOST_FILES || commits.len() < FEWEST_COMMITS || scan.repo.is_partial() {
        return Ok(commits);
    }
    let trees: Vec<Oid> = commits.iter().map(|&commit| history.graph[commit].tree).collect();
    let files = wanted.into_iter().map(|(path, blobs)| Ok((look_up(scan, path, &trees)?, blobs)));
    let files = files.collect::<Result<Vec<_>>>()?;
    commits.retain(|&commit| {
        files.iter().any(|(found, blobs)| {
            let at = |commit: Node| found.get(&history.graph[commit].tree);
            let was_absent_before = || history.graph[commit].parents.iter().any(|&parent| at(parent) == Some(&None));
            at(commit).is_some_and(|blob| blobs.contains(blob) && (blob.is_some() || !was_absent_before()))
        })
    });
    Ok(commits)
}

/// What stands at `path` in each of `trees`, and in those that were asked about before.
fn look_up(scan: Scan, path: &str, trees: &[Oid]) -> Result<HashMap<Oid, Option<Oid>>> {
    let cache_file = scan.cache_file("file", path);
    let mut known: HashMap<Oid, Option<Oid>> = cache_file.load().unwrap_or_default();
    let mut seen = HashSet::new();
    let asked: Vec<Oid> =
        trees.iter().copied().filter(|tree| !known.contains_key(tree) && seen.insert(*tree)).collect();
    if asked.is_empty() {
        return Ok(known);
    }
    let git = || scan.repo.git("cat-file").args(["--buffer", "--batch-check=%(objectname)"]);
    let report = |done| scan.report("reading the base's history", done, Some(asked.len()));
    let mut answers: Vec<Option<Oid>> = Vec::new();
    for share in ask_all(git, asked.len(), |at| format!("{}:{path}", asked[at]), report)? {
        answers.extend(text(&share.success()?).lines().map(Oid::from_hex));
    }
    if answers.len() != asked.len() {
        return Err(GitError::garbled("cat-file"));
    }
    known.extend(asked.into_iter().zip(answers));
    cache_file.store(&known);
    Ok(known)
}
