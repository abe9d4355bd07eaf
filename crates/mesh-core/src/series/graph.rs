//! Migrations that name their parents: the faults of such a graph, and how to chain ours after the base's.
//!
//! A graph is one Django app or one Alembic environment. A repair changes only the parents of migrations that we add.

use std::collections::{BTreeMap, BTreeSet};

use super::{Disorder, OrderFault};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Migration {
    pub path: String,
    /// Django's name, or Alembic's revision.
    pub id: String,
    /// Those in the same graph.
    pub parents: Vec<String>,
    /// Alembic's `branch_labels`. Each set of labels may have a head of its own.
    pub labels: Vec<String>,
    /// What a squashed Django migration stands for.
    pub replaces: Vec<String>,
}

/// A migration of ours that must follow `parent`, and no other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rechained {
    pub path: String,
    pub parent: String,
}

#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// By id. A squashed migration stands in for those that it replaces, here and among the parents.
    migrations: BTreeMap<String, Migration>,
    /// The path of each file whose id an earlier one has, with that id.
    repeated: Vec<(String, String)>,
}

type Labels<'a> = BTreeSet<&'a str>;

impl Graph {
    /// Of two migrations with one id, the first counts.
    pub fn new(all: Vec<Migration>) -> Self {
        let replaced = all.iter().flat_map(|squash| squash.replaces.iter().map(|old| (old.clone(), squash.id.clone())));
        let squashes: BTreeMap<String, String> = replaced.filter(|(old, squash)| old != squash).collect();
        // A squashed migration may itself be squashed. The count ends a cycle.
        let latest = |id: &String| {
            let steps = std::iter::successors(Some(id), |id| squashes.get(*id)).take(squashes.len() + 1);
            steps.last().unwrap_or(id).clone()
        };

        let mut graph = Self::default();
        for mut migration in all.into_iter().filter(|migration| !squashes.contains_key(&migration.id)) {
            migration.parents = migration.parents.iter().map(latest).filter(|id| *id != migration.id).collect();
            if graph.migrations.contains_key(&migration.id) {
                graph.repeated.push((migration.path, migration.id));
            } else {
                graph.migrations.insert(migration.id.clone(), migration);
            }
        }
        graph
    }

    /// The faults of this graph, which is `base` with our side merged into it.
    pub fn faults(&self, base: &Self, series: &str) -> Vec<OrderFault> {
        let fault =
            |path: &str, added, disorder| OrderFault { series: series.into(), path: path.into(), added, disorder };
        let mut faults = Vec::new();

        for repeat @ (path, id) in &self.repeated {
            let other = self.migrations[id].path.clone();
            faults.push(fault(path, !base.repeated.contains(repeat), Disorder::RepeatedRevision { other }));
        }

        let missing_on_base = base.missing_parents();
        for missing @ (path, parent) in self.missing_parents() {
            let disorder = Disorder::MissingParent { parent: parent.to_owned() };
            faults.push(fault(path, !missing_on_base.contains(&missing), disorder));
        }

        for (ours, landed) in self.inserted_before(base) {
            faults.push(fault(&ours.path, true, Disorder::BeforeLanded { landed: landed.path.clone() }));
        }
        let cyclic = self.cyclic();
        if let Some(blamed) = cyclic.iter().find(|one| base.migrations.get(&one.id) != Some(one)).or(cyclic.first()) {
            faults.push(fault(&blamed.path, base.cyclic().is_empty(), Disorder::Cycle));
        }

        let heads_on_base = base.heads();
        for (labels, heads) in self.heads().into_iter().filter(|(_, heads)| heads.len() > 1) {
            let is_added = heads.len() > heads_on_base.get(&labels).map_or(0, Vec::len);
            let blamed = heads.iter().find(|head| !base.migrations.contains_key(&head.id)).unwrap_or(&heads[0]);
            let heads = heads.iter().map(|head| head.path.clone()).collect();
            faults.push(fault(&blamed.path, is_added, Disorder::Heads { heads }));
        }
        faults
    }

    /// Whether we add a merge or a squash. Either is the framework's own way to keep two files with one number.
    pub fn adds_merge_or_squash(&self, base: &Self) -> bool {
        self.added_to(base).iter().any(|migration| migration.parents.len() > 1 || !migration.replaces.is_empty())
    }

    /// The new parents that put our migrations in one line after the base's head. `None` if that cannot mend it.
    pub fn rechain(&self, base: &Self) -> Option<Vec<Rechained>> {
        let mut mended = self.clone();
        let mut changes = Vec::new();
        let mut last_of_ours: BTreeMap<Labels, &str> = BTreeMap::new();
        for ours in self.added_to(base).into_iter().filter(|migration| migration.replaces.is_empty()) {
            let labels = self.labels_of(&ours.id);
            let earlier = last_of_ours.insert(labels.clone(), &ours.id);
            let Some(parent) = earlier.or_else(|| self.head_to_follow(base, ours, &labels)) else { continue };

            // A merge whose sides are now in line would name one of them in vain, which Alembic refuses.
            let is_needless_merge = ours.parents.len() > 1 && !changes.is_empty();
            let is_dangling = ours.parents.iter().any(|id| !self.migrations.contains_key(id));
            let follows_already = mended.ancestors(&ours.id).contains(parent);
            if follows_already && !is_dangling && !is_needless_merge {
                continue;
            }
            mended.migrations.get_mut(&ours.id)?.parents = vec![parent.to_owned()];
            changes.push(Rechained { path: ours.path.clone(), parent: parent.to_owned() });
        }
        mended.faults(base, "").iter().all(|fault| !fault.added).then_some(changes)
    }

    /// The base's head for these labels. Of several, it is the only one that comes after `ours`' present parents.
    fn head_to_follow<'a>(&'a self, base: &Self, ours: &Migration, labels: &Labels) -> Option<&'a str> {
        let mut heads = base.heads().into_iter().find(|(theirs, _)| theirs == labels)?.1;
        if heads.len() > 1 {
            heads.retain(|head| ours.parents.iter().all(|parent| base.ancestors(&head.id).contains(parent.as_str())));
        }
        let [head] = heads[..] else { return None };
        // We may have squashed it.
        let stands_for_head = |migration: &&Migration| migration.id == head.id || migration.replaces.contains(&head.id);
        self.migrations.values().find(stands_for_head).map(|migration| migration.id.as_str())
    }

    /// The migrations that `base` lacks, parents first, and otherwise by path.
    fn added_to(&self, base: &Self) -> Vec<&Migration> {
        let is_added = |id: &str| !base.migrations.contains_key(id);
        let mut added: Vec<&Migration> = self.migrations.values().filter(|ours| is_added(&ours.id)).collect();
        added.sort_by_cached_key(|ours| {
            (self.ancestors(&ours.id).into_iter().filter(|id| is_added(id)).count(), &ours.path)
        });
        added
    }

    /// The migrations that none follows, by the labels that they or their ancestors carry.
    fn heads(&self) -> BTreeMap<Labels<'_>, Vec<&Migration>> {
        let followed: BTreeSet<&String> = self.migrations.values().flat_map(|child| &child.parents).collect();
        let mut heads: BTreeMap<Labels, Vec<&Migration>> = BTreeMap::new();
        for head in self.migrations.values().filter(|migration| !followed.contains(&migration.id)) {
            heads.entry(self.labels_of(&head.id)).or_default().push(head);
        }
        heads
    }

    fn labels_of(&self, id: &str) -> Labels<'_> {
        self.ancestors(id).into_iter().flat_map(|id| &self.migrations[id].labels).map(String::as_str).collect()
    }

    /// The ids of that migration and of all that it follows.
    fn ancestors(&self, id: &str) -> BTreeSet<&str> {
        let mut found = BTreeSet::new();
        let mut pending = Vec::from_iter(self.migrations.get(id));
        while let Some(migration) = pending.pop() {
            if found.insert(migration.id.as_str()) {
                pending.extend(migration.parents.iter().filter_map(|parent| self.migrations.get(parent)));
            }
        }
        found
    }

    /// Each new migration that a landed one now follows, with that one. A new root in place of old ones is none.
    fn inserted_before<'a>(&'a self, base: &'a Self) -> Vec<(&'a Migration, &'a Migration)> {
        let has_its_parents = |landed: &&Migration| landed.parents.iter().all(|id| self.migrations.contains_key(id));
        let inserted = |landed: &'a Migration| {
            let mut parents = self.migrations.get(&landed.id)?.parents.iter().filter_map(|id| self.migrations.get(id));
            let new = parents.find(|parent| !base.migrations.contains_key(&parent.id) && parent.replaces.is_empty())?;
            Some((new, landed))
        };
        base.migrations.values().filter(has_its_parents).filter_map(inserted).collect()
    }

    /// What is left once migrations that none follows have been taken away, one after another.
    fn cyclic(&self) -> Vec<&Migration> {
        let mut children: BTreeMap<&str, usize> = self.migrations.keys().map(|id| (id.as_str(), 0)).collect();
        for parent in self.migrations.values().flat_map(|child| &child.parents) {
            children.entry(parent).and_modify(|count| *count += 1);
        }
        let mut free: Vec<&str> = children.iter().filter(|(_, count)| **count == 0).map(|(id, _)| *id).collect();
        while let Some(id) = free.pop() {
            children.remove(id);
            for parent in &self.migrations[id].parents {
                let Some(count) = children.get_mut(parent.as_str()) else { continue };
                *count -= 1;
                free.extend((*count == 0).then_some(parent.as_str()));
            }
        }
        children.into_keys().map(|id| &self.migrations[id]).collect()
    }

    /// Each as the child's path and the parent's id.
    fn missing_parents(&self) -> BTreeSet<(&str, &str)> {
        let edges = self.migrations.values().flat_map(|child| child.parents.iter().map(|id| (&*child.path, &**id)));
        edges.filter(|(_, parent)| !self.migrations.contains_key(*parent)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `ID`, then any of `<PARENT,PARENT`, `#LABEL` and `=REPLACED,REPLACED`.
    fn graph(words: &str) -> Graph {
        let migration = |word: &str| {
            let part = |mark: char| -> Vec<String> {
                let rest = word.split_once(mark).and_then(|(_, rest)| rest.split(['<', '#', '=']).next());
                rest.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
            };
            let id = word.split(['<', '#', '=']).next().unwrap().to_owned();
            Migration { path: id.clone(), id, parents: part('<'), labels: part('#'), replaces: part('=') }
        };
        Graph::new(words.split_whitespace().map(migration).collect())
    }

    /// Whether each fault is ours, and the repair.
    fn judge(base: &str, ours: &str) -> (Vec<bool>, Option<String>) {
        let (merged, base) = (graph(&format!("{base} {ours}")), graph(base));
        let spell = |changes: Vec<Rechained>| {
            changes.iter().map(|change| format!("{}<{}", change.path, change.parent)).collect::<Vec<_>>().join(" ")
        };
        (merged.faults(&base, "").iter().map(|fault| fault.added).collect(), merged.rechain(&base).map(spell))
    }

    #[test]
    fn each_shape_gets_its_verdict_and_its_repair() {
        let cases: [(&str, &str, &[bool], Option<&str>); 14] = [
            ("a b<a", "x<b", &[], Some("")),
            ("a b<a", "x<a y<x", &[true], Some("x<b")),
            ("a b<a", "x<a y<a", &[true], Some("x<b y<x")),
            ("a b<a", "x<a m<x,b", &[], Some("x<b m<x")),
            ("a b<a c<b", "x<a m<x,b", &[true], Some("x<c m<x")),
            ("a", "x", &[true], Some("x<a")),
            ("a b<a", "x<renamed", &[true, true], Some("x<b")),
            ("a b<a c<a", "x<b", &[false], Some("")),
            ("a b<a c<a", "x<a", &[true], None),
            ("a b<a", "x<a#reports y<x", &[], Some("")),
            ("a b<a r#reports s<r", "x<r", &[true], Some("x<s")),
            ("a b<a c<b", "s=a,b", &[], Some("")),
            ("s=a,b c<b", "x<b", &[true], Some("x<c")),
            ("a b<a", "b<a", &[true], None),
        ];
        for (base, ours, faults, repair) in cases {
            assert_eq!(judge(base, ours), (faults.to_vec(), repair.map(str::to_owned)), "{base} + {ours}");
        }
    }

    #[test]
    fn cycles_end() {
        assert_eq!(judge("a<b b<a", "s=t t=s").0, [false]);
    }
}
