//! The commit graph, held in memory so that a question about every branch costs no process.

use std::collections::{HashMap, HashSet};
use std::ops::{ControlFlow, Index};

use serde::{Deserialize, Serialize};

use crate::cache::CacheFile;
use crate::{GitError, Oid, Repo, Result};

/// A commit's position in the graph. Parents come before their children.
pub(crate) type Node = usize;

#[derive(Serialize, Deserialize)]
pub(crate) struct Commit {
    pub id: Oid,
    pub tree: Oid,
    pub time: i64,
    pub parents: Vec<Node>,
    /// `time`, raised above that of every ancestor, so that a wrong clock cannot mislead a walk.
    rank: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Graph {
    commits: Vec<Commit>,
    /// Blobs and trees that refs point to.
    not_commits: HashSet<Oid>,
    #[serde(skip)]
    nodes: HashMap<Oid, Node>,
}

/// A commit as git lists it, before its parents have positions.
struct Listed {
    tree: Oid,
    time: i64,
    parents: Vec<Oid>,
}

impl Graph {
    /// The graph beneath `tips`. Git is asked only for commits that the cache lacks; `on_new` gets each one's tree.
    pub fn load(repo: &Repo, cache_file: &CacheFile, tips: &[Oid], on_new: &mut dyn FnMut(Oid)) -> Result<Self> {
        let mut graph: Self = cache_file.load().unwrap_or_default();
        graph.nodes = graph.commits.iter().enumerate().map(|(node, commit)| (commit.id, node)).collect();
        let unknown = |tip: &Oid| !graph.nodes.contains_key(tip) && !graph.not_commits.contains(tip);
        let wanted: Vec<Oid> = tips.iter().copied().filter(unknown).collect();
        if !wanted.is_empty() {
            let mut listed = graph.list(repo, &wanted, on_new)?;
            for tip in wanted {
                graph.adopt(tip, &mut listed)?;
            }
            cache_file.store(&graph);
        }
        Ok(graph)
    }

    /// Stops git as soon as every new commit's parents are known, which is far cheaper than naming what is known.
    fn list(&self, repo: &Repo, tips: &[Oid], on_new: &mut dyn FnMut(Oid)) -> Result<HashMap<Oid, Listed>> {
        let mut awaited: HashSet<Oid> = tips.iter().copied().collect();
        let mut listed = HashMap::new();
        let input: String = awaited.iter().map(|tip| format!("{tip}\n")).collect();
        let git =
            repo.git("rev-list").args(["--stdin", "--no-commit-header", "--encoding=UTF-8", "--format=%H %T %ct %P"]);
        git.stream(&input, |line| {
            let (id, commit) = parse_commit(line).ok_or_else(|| GitError::garbled("rev-list"))?;
            if awaited.remove(&id) {
                on_new(commit.tree);
                awaited
                    .extend(commit.parents.iter().filter(|p| !self.nodes.contains_key(p) && !listed.contains_key(*p)));
                listed.insert(id, commit);
            }
            Ok(if awaited.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(listed)
    }

    /// Gives positions to `tip` and its new ancestors.
    fn adopt(&mut self, tip: Oid, listed: &mut HashMap<Oid, Listed>) -> Result<()> {
        if !listed.contains_key(&tip) && !self.nodes.contains_key(&tip) {
            self.not_commits.insert(tip);
        }
        let mut path: Vec<(Oid, Listed)> = listed.remove_entry(&tip).into_iter().collect();
        while let Some((id, commit)) = path.pop() {
            if let Some(parent) = commit.parents.iter().find(|parent| !self.nodes.contains_key(parent)) {
                let parent = listed.remove_entry(parent).ok_or_else(|| GitError::garbled("rev-list"))?;
                path.extend([(id, commit), parent]);
                continue;
            }
            let parents: Vec<Node> = commit.parents.iter().map(|parent| self.nodes[parent]).collect();
            let rank = parents.iter().map(|&parent| self[parent].rank.saturating_add(1)).fold(commit.time, i64::max);
            self.nodes.insert(id, self.commits.len());
            self.commits.push(Commit { id, tree: commit.tree, time: commit.time, parents, rank });
        }
        Ok(())
    }

    pub fn node(&self, id: Oid) -> Option<Node> {
        self.nodes.get(&id).copied()
    }

    /// For each commit, whether it is one of `tips` or an ancestor of one.
    pub fn reachable(&self, tips: impl IntoIterator<Item = Node>) -> Vec<bool> {
        let mut reached = vec![false; self.commits.len()];
        let mut pending: Vec<Node> = tips.into_iter().collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                pending.extend(&self[node].parents);
            }
        }
        reached
    }

    pub fn is_ancestor(&self, ancestor: Node, of: Node) -> bool {
        let mut seen = HashSet::new();
        let mut pending = vec![of];
        while let Some(node) = pending.pop() {
            if node == ancestor {
                return true;
            }
            if self[node].rank > self[ancestor].rank && seen.insert(node) {
                pending.extend(&self[node].parents);
            }
        }
        false
    }

    /// The ancestors of `tip` that at least one of `forks` lacks.
    pub fn since_any(&self, forks: &[Node], tip: Node) -> Vec<Node> {
        let mut lacked = vec![false; self.commits.len()];
        // One bit for each fork, so that one pass serves 64 of them.
        for forks in forks.chunks(64) {
            let mut beneath = vec![0u64; self.commits.len()];
            for (bit, &fork) in forks.iter().enumerate() {
                beneath[fork] |= 1 << bit;
            }
            for (node, commit) in self.commits.iter().enumerate().rev() {
                for &parent in &commit.parents {
                    beneath[parent] |= beneath[node];
                }
                lacked[node] |= (beneath[node].count_ones() as usize) < forks.len();
            }
        }
        let reached = self.reachable([tip]);
        (0..self.commits.len()).filter(|&node| reached[node] && lacked[node]).collect()
    }

    /// For each commit, its latest ancestor on the base: itself if it is merged, none if it is unrelated.
    pub fn fork_points(&self, base: Node) -> Vec<Option<Node>> {
        let on_base = self.reachable([base]);
        let mut forks: Vec<Option<Node>> = Vec::with_capacity(self.commits.len());
        for (node, commit) in self.commits.iter().enumerate() {
            let inherited = commit.parents.iter().filter_map(|&parent| forks[parent]);
            forks.push(if on_base[node] { Some(node) } else { inherited.max_by_key(|&f| (self[f].rank, self[f].id)) });
        }
        forks
    }
}

impl Index<Node> for Graph {
    type Output = Commit;

    fn index(&self, node: Node) -> &Commit {
        &self.commits[node]
    }
}

fn parse_commit(line: &[u8]) -> Option<(Oid, Listed)> {
    let mut words = line.split(|&byte| byte == b' ');
    let id = Oid::from_hex(words.next()?)?;
    let tree = Oid::from_hex(words.next()?)?;
    // Git prints nothing for a malformed date, and sorts such a commit as the oldest.
    let time = str::from_utf8(words.next()?).ok()?.parse().unwrap_or(0);
    let parents = words.filter(|word| !word.is_empty()).map(Oid::from_hex).collect::<Option<_>>()?;
    Some((id, Listed { tree, time, parents }))
}
