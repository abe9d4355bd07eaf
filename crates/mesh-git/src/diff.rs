//! Differences between trees, asked in batches and cached by tree id.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::git::{Git, ask_all, take_until, text};
use crate::graph::Node;
use crate::history::{History, Scan};
use crate::scope::Scope;
use crate::{GitError, Oid, Result};

/// A cache file with more comparisons than this keeps only those of the latest scan.
const MOST_KEPT: usize = 50_000;

/// The tree before and the tree after.
pub(crate) type Pair = (Oid, Oid);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Version {
    pub blob: Oid,
    pub mode: u32,
}

/// One file's change. A rename is a deletion and an addition, which needs no file contents.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub path: String,
    pub is_added: bool,
    /// Before or after.
    pub is_submodule: bool,
    /// `None` if it was deleted.
    pub after: Option<Version>,
}

/// Comparisons within one scope.
pub(crate) struct Diffs<'a> {
    pub scan: Scan<'a>,
    scope: Scope,
    known: HashMap<Pair, Vec<Change>>,
    used: HashSet<Pair>,
    grown: bool,
}

impl<'a> Diffs<'a> {
    pub fn new(scan: Scan<'a>, scope: Scope) -> Self {
        let known = scan.cache_file("diffs", &scope).load().unwrap_or_default();
        Self { scan, scope, known, used: HashSet::new(), grown: false }
    }

    /// Makes `pairs` available to `between`, in one batch.
    pub fn compare(&mut self, pairs: impl IntoIterator<Item = Pair>) -> Result<()> {
        let is_new = |pair: &Pair| pair.0 != pair.1 && self.used.insert(*pair) && !self.known.contains_key(pair);
        let wanted: Vec<Pair> = pairs.into_iter().filter(is_new).collect();
        let report = |done| self.scan.report("comparing branches", done, Some(wanted.len()));
        let changes = diff_trees(|| self.scan.repo.git("diff-tree"), &self.scope, &wanted, report)?;
        self.grown |= !wanted.is_empty();
        self.known.extend(wanted.into_iter().zip(changes));
        Ok(())
    }

    pub fn between(&self, pair: Pair) -> &[Change] {
        if pair.0 == pair.1 { &[] } else { &self.known[&pair] }
    }

    /// Makes `commits` available to `made_by`.
    pub fn compare_commits(&mut self, history: &History, commits: &[Node]) -> Result<()> {
        self.compare(commits.iter().filter_map(|&commit| with_parents(history, commit).next()))?;
        // A merge that matches its first parent made nothing itself, which spares most comparisons.
        let differs = |&commit: &Node| with_parents(history, commit).take(1).any(|pair| !self.between(pair).is_empty());
        let others: Vec<Pair> =
            commits.iter().copied().filter(differs).flat_map(|c| with_parents(history, c).skip(1)).collect();
        self.compare(others)
    }

    /// The changes that `commit` itself made: for a merge, the files that differ from every parent.
    pub fn made_by(&self, history: &History, commit: Node) -> Vec<&Change> {
        let mut pairs = with_parents(history, commit);
        let mut made: Vec<&Change> = pairs.next().map_or(&[][..], |first| self.between(first)).iter().collect();
        while let Some(pair) = pairs.next().filter(|_| !made.is_empty()) {
            let differing: HashSet<&str> = self.between(pair).iter().map(|change| &*change.path).collect();
            made.retain(|change| differing.contains(&*change.path));
        }
        made
    }

    /// The files of a commit that lie within the scope; none for no commit.
    pub fn files(&mut self, history: &History, commit: Option<Node>) -> Result<HashMap<String, Version>> {
        let pair = whole(history, commit);
        self.compare([pair])?;
        Ok(self.between(pair).iter().filter_map(|change| Some((change.path.clone(), change.after?))).collect())
    }

    pub fn save(mut self) {
        if self.grown {
            if self.known.len() > MOST_KEPT {
                self.known.retain(|pair, _| self.used.contains(pair));
            }
            self.scan.cache_file("diffs", &self.scope).store(&self.known);
        }
    }
}

/// The pair whose difference lists all of a commit's files.
pub(crate) fn whole(history: &History, commit: Option<Node>) -> Pair {
    (history.tree(None), history.tree(commit))
}

fn with_parents(history: &History, commit: Node) -> impl Iterator<Item = Pair> {
    let parents = &history.graph[commit].parents;
    let befores = parents.iter().copied().map(Some).chain(parents.is_empty().then_some(None));
    befores.map(move |before| (history.tree(before), history.graph[commit].tree))
}

/// The changes in each of `pairs`.
pub(crate) fn diff_trees(
    git: impl Fn() -> Git,
    scope: &Scope,
    pairs: &[Pair],
    report: impl Fn(usize),
) -> Result<Vec<Vec<Change>>> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let flags = ["--stdin", "-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none", "--"];
    let git = || git().args(flags).args(scope.pathspecs());
    let shares = ask_all(git, pairs.len(), |at| format!("{} {}", pairs[at].0, pairs[at].1), report)?;
    let mut all = Vec::new();
    for share in &shares {
        all.extend(parse(&share.stdout).filter(|_| share.status.success()).ok_or_else(|| share.error())?);
    }
    // Git skips a pair that it cannot read and still exits 0.
    if all.len() != pairs.len() {
        let complaining = shares.iter().find(|share| !share.stderr.is_empty());
        return Err(complaining.map_or_else(|| GitError::garbled("diff-tree"), |share| share.error()));
    }
    Ok(all)
}

fn parse(mut output: &[u8]) -> Option<Vec<Vec<Change>>> {
    let mut all: Vec<Vec<Change>> = Vec::new();
    while let Some(&first) = output.first() {
        if first != b':' {
            take_until(&mut output, b'\n')?;
            all.push(Vec::new());
            continue;
        }
        let mut words = str::from_utf8(take_until(&mut output, 0)?).ok()?.split(' ');
        let old_mode = words.next()?;
        let mode = words.next()?;
        let blob = words.nth(1)?;
        let status = words.next()?;
        let is_submodule = old_mode == ":160000" || mode == "160000";
        let after = Some(Version::parse(mode, blob)?).filter(|_| status != "D");
        all.last_mut()?.push(Change {
            path: text(take_until(&mut output, 0)?),
            is_added: status == "A",
            is_submodule,
            after,
        });
    }
    Some(all)
}

impl Version {
    pub fn parse(mode: &str, blob: &str) -> Option<Self> {
        Some(Self { blob: Oid::from_hex(blob)?, mode: u32::from_str_radix(mode, 8).ok()? })
    }
}
