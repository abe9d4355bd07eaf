//! Our versions of the files that rivals carry.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::diff::{Diffs, Version, whole};
use crate::graph::Node;
use crate::history::{History, Scan};
use crate::sandbox::Sandbox;
use crate::scope::Scope;
use crate::status::Status;
use crate::{Oid, Result};

#[derive(Clone, Copy)]
pub(super) struct Side {
    pub head: Option<Node>,
    /// Whether uncommitted changes count.
    pub on_disk: bool,
}

pub(super) struct Ours<'a> {
    scan: Scan<'a>,
    head: Option<Oid>,
    files: HashMap<String, Version>,
    inherited: HashMap<String, Version>,
    /// Holds our uncommitted changes, where they touch a file that a rival carries.
    staged: Option<Sandbox<'a>>,
}

impl<'a> Ours<'a> {
    pub fn read(
        scan: Scan<'a>,
        diffs: &mut Diffs,
        history: &History,
        scope: &Scope,
        side: Side,
        carried: &HashSet<&str>,
    ) -> Result<Self> {
        let fork = side.head.and_then(|head| history.fork_point(head));
        diffs.compare([whole(history, side.head), whole(history, fork)])?;
        let head = side.head.map(|head| history.graph[head].id);
        let files = diffs.files(history, side.head)?;
        let inherited = diffs.files(history, fork)?;
        let mut ours = Self { scan, head, files, inherited, staged: None };
        if side.on_disk {
            let status = Status::read(scan.repo, ["--".to_owned()].into_iter().chain(scope.pathspecs()))?;
            let changed: Vec<&str> =
                status.entries.iter().map(|entry| &*entry.path).filter(|p| carried.contains(p)).collect();
            if !changed.is_empty() {
                let sandbox = Sandbox::new(scan.repo)?;
                ours.files = sandbox.stage(head, &changed, scope)?;
                ours.staged = Some(sandbox);
            }
        }
        Ok(ours)
    }

    /// Whether we hold these bytes at `path`, or deleted it too.
    pub fn agrees(&self, path: &str, theirs: Option<Version>) -> bool {
        match theirs {
            Some(theirs) => self.files.get(path).is_some_and(|ours| ours.blob == theirs.blob),
            None => self.changed(path) && !self.files.contains_key(path),
        }
    }

    pub fn changed(&self, path: &str) -> bool {
        self.files.get(path) != self.inherited.get(path)
    }

    /// The files that conflict when each of `rivals` is merged with ours.
    pub fn conflicts(self, rivals: &BTreeSet<Oid>) -> Result<HashMap<Oid, BTreeSet<String>>> {
        let Some(head) = self.head.filter(|_| !rivals.is_empty()) else {
            return Ok(HashMap::new());
        };
        let commit = self.staged.as_ref().map_or(Ok(head), |sandbox| sandbox.commit(head))?;
        let cache_file = self.scan.cache_file("conflicts", commit);
        let mut known: HashMap<Oid, BTreeSet<String>> = cache_file.load().unwrap_or_default();
        let untried: Vec<Oid> = rivals.iter().copied().filter(|rival| !known.contains_key(rival)).collect();
        if !untried.is_empty() {
            self.scan.report("trying merges", 0, Some(untried.len()));
            let sandbox = self.staged.map_or_else(|| Sandbox::new(self.scan.repo), Ok)?;
            let merges = sandbox.merge(commit, &untried)?;
            known.extend(untried.into_iter().zip(merges.into_iter().map(|merged| merged.conflicts)));
            cache_file.store(&known);
        }
        Ok(known)
    }
}
