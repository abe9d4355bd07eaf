//! Gathering the facts behind each verdict, the costly ones only where they could decide it.

use std::collections::{BTreeSet, HashMap, HashSet};

use mesh_core::verdict::{Facts, Verdict};

use super::ours::{Ours, Side};
use super::query::Query;
use crate::diff::{Change, Diffs};
use crate::graph::Node;
use crate::history::{History, Scan};
use crate::rivals::Rival;
use crate::scope::Scope;
use crate::{GitError, Oid, Result};

/// One unlanded change of one rival.
pub(super) struct RivalChange<'a> {
    pub rival: &'a Rival<'a>,
    pub change: Change,
    pub facts: Facts,
}

pub(super) struct FactGatherer<'a> {
    pub scan: Scan<'a>,
    pub history: &'a History,
    pub carried: Vec<RivalChange<'a>>,
}

impl<'a> RivalChange<'a> {
    pub fn new(rival: &'a Rival<'a>, change: Change) -> Self {
        Self { rival, change, facts: Facts { stale: rival.is_stale, ..Facts::default() } }
    }
}

impl FactGatherer<'_> {
    /// Returns whether every trial merge could be made. With `strict`, one that could not is an error.
    pub fn gather_facts(
        &mut self,
        diffs: &mut Diffs,
        scope: &Scope,
        side: Side,
        query: &Query,
        strict: bool,
    ) -> Result<bool> {
        if self.carried.is_empty() {
            return Ok(true);
        }
        let paths = self.carried.iter().map(|carried| &*carried.change.path).collect();
        let ours = Ours::read(self.scan, diffs, self.history, scope, side, &paths)?;
        for RivalChange { change, facts, .. } in &mut self.carried {
            facts.same_bytes = ours.agrees(&change.path, change.after);
            facts.added_where_base_lacks = change.is_added && query.base_lacks(&change.path);
        }
        if let Some(head) = side.head {
            self.find_shared_versions(diffs, head)?;
        }
        match self.try_merges(diffs, ours) {
            Err(GitError::MissingContents) if !strict => Ok(false),
            tried => tried.map(|()| true),
        }
    }

    fn find_shared_versions(&mut self, diffs: &mut Diffs, head: Node) -> Result<()> {
        let history = self.history;
        let own = history.own_commits(head);
        diffs.compare_commits(history, &own)?;
        let ours: HashSet<(String, Oid)> =
            versions(diffs, history, &own).map(|(p, blob)| (p.to_owned(), blob)).collect();
        let our_paths: HashSet<&str> = ours.iter().map(|(path, _)| path.as_str()).collect();
        let in_doubt = self.carried.iter().filter(|c| !c.facts.same_bytes && our_paths.contains(&*c.change.path));
        let tips: BTreeSet<Node> = in_doubt.map(|carried| carried.rival.tip).collect();
        let theirs: Vec<(Node, Vec<Node>)> = tips.into_iter().map(|tip| (tip, history.own_commits(tip))).collect();
        diffs.compare_commits(history, &theirs.iter().flat_map(|(_, commits)| commits).copied().collect::<Vec<_>>())?;
        let mut shared: HashMap<Node, HashSet<&str>> = HashMap::new();
        for (tip, commits) in &theirs {
            let in_both =
                versions(diffs, history, commits).filter(|&(path, blob)| ours.contains(&(path.to_owned(), blob)));
            shared.insert(*tip, in_both.map(|(path, _)| path).collect());
        }
        for RivalChange { rival, change, facts } in &mut self.carried {
            facts.shared_version = shared.get(&rival.tip).is_some_and(|paths| paths.contains(&*change.path));
        }
        Ok(())
    }

    fn try_merges(&mut self, diffs: &mut Diffs, ours: Ours) -> Result<()> {
        let on_base = diffs.files(self.history, Some(self.history.base))?;
        let both_changed = |path: &str| on_base.contains_key(path) && ours.changed(path);
        let undecided = self.carried.iter_mut().filter(|carried| Verdict::of(carried.facts) == Verdict::Overlap);
        let in_doubt: Vec<&mut RivalChange> = undecided.filter(|carried| both_changed(&carried.change.path)).collect();
        let tip = |carried: &RivalChange| self.history.graph[carried.rival.tip].id;
        let conflicts = ours.conflicts(&in_doubt.iter().map(|carried| tip(carried)).collect())?;
        for carried in in_doubt {
            carried.facts.merge_fails =
                conflicts.get(&tip(carried)).is_some_and(|all| all.contains(&carried.change.path));
        }
        Ok(())
    }
}

/// The non-empty versions of files that `commits` made.
fn versions<'a>(diffs: &'a Diffs, history: &History, commits: &[Node]) -> impl Iterator<Item = (&'a str, Oid)> {
    let made = commits.iter().flat_map(move |&commit| diffs.made_by(history, commit));
    made.filter_map(|change| Some((&*change.path, change.after?.blob))).filter(|(_, blob)| !blob.is_empty_blob())
}
