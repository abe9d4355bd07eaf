//! The commit graph as seen from the base: what is merged, and where the rest forked.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::cache::CacheFile;
use crate::graph::{Graph, Node};
use crate::{Base, GitError, Oid, Repo, Result};

/// How far a long scan has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// Such as "reading commits".
    pub step: &'static str,
    pub done: usize,
    pub total: Option<usize>,
}

/// Called on the asking thread, every few hundred items. A scan answered from the cache never calls it.
pub type ProgressFn = Arc<dyn Fn(Progress) + Send + Sync>;

/// What every scan needs besides its question.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'a> {
    pub repo: &'a Repo,
    pub cache: Option<&'a Path>,
    pub progress: Option<&'a ProgressFn>,
}

impl Scan<'_> {
    pub fn cache_file(&self, kind: &str, key: impl std::hash::Hash) -> CacheFile {
        CacheFile::new(self.cache, self.repo, kind, key)
    }

    pub fn report(&self, step: &'static str, done: usize, total: Option<usize>) {
        if let Some(progress) = self.progress.filter(|_| done.is_multiple_of(256)) {
            progress(Progress { step, done, total });
        }
    }
}

pub(crate) struct History {
    pub graph: Graph,
    pub base: Node,
    forks: Vec<Option<Node>>,
}

impl History {
    /// Loads the base and `tips`. `on_new` gets the tree of each commit that was not cached.
    pub fn load(scan: Scan, base: &Base, mut tips: Vec<Oid>, on_new: &mut dyn FnMut(Oid)) -> Result<Self> {
        // A shallow clone's commits gain parents when it is deepened.
        let scan = Scan { cache: scan.cache.filter(|_| !scan.repo.is_shallow()), ..scan };
        tips.push(base.commit);
        let mut read = 0;
        let graph = Graph::load(scan.repo, &scan.cache_file("graph", ()), &tips, &mut |tree| {
            scan.report("reading commits", read, None);
            read += 1;
            on_new(tree);
        })?;
        let base = graph.node(base.commit).ok_or_else(|| GitError::UnknownBase(base.name.clone()))?;
        Ok(Self { forks: graph.fork_points(base), graph, base })
    }

    pub fn node(&self, id: Oid) -> Result<Node> {
        self.graph.node(id).ok_or_else(|| GitError::UnknownRevision(id.to_string()))
    }

    pub fn tree(&self, node: Option<Node>) -> Oid {
        node.map_or_else(|| self.graph[self.base].tree.empty_tree(), |node| self.graph[node].tree)
    }

    /// The trees whose difference is what `tip` changed since it forked.
    pub fn since_fork(&self, tip: Node) -> (Oid, Oid) {
        (self.tree(self.fork_point(tip)), self.graph[tip].tree)
    }

    pub fn base_commits(&self) -> impl Iterator<Item = Node> {
        (0..self.forks.len()).filter(|&node| self.is_merged(node))
    }

    /// The commits beneath `tip` that the base lacks.
    pub fn own_commits(&self, tip: Node) -> Vec<Node> {
        let mut seen = BTreeSet::new();
        let mut pending = vec![tip];
        while let Some(node) = pending.pop() {
            if !self.is_merged(node) && seen.insert(node) {
                pending.extend(&self.graph[node].parents);
            }
        }
        seen.into_iter().collect()
    }

    pub fn fork_point(&self, node: Node) -> Option<Node> {
        self.forks[node]
    }

    pub fn is_merged(&self, node: Node) -> bool {
        self.forks[node] == Some(node)
    }
}
