//! One series across the commit graph.

use std::collections::BTreeSet;

use mesh_core::series::{Member, Series};

use super::listings::{Lister, Listings, MemberIndex};
use crate::graph::Node;
use crate::history::{History, Scan};
use crate::{Base, Oid, Result};

/// What git records of one series.
pub(super) struct SeriesHistory {
    pub history: History,
    listings: Listings,
    /// The commits beneath the tips; the graph may also remember deleted branches.
    pub commits: Vec<Node>,
}

impl SeriesHistory {
    pub fn read(scan: Scan, series: &Series, base: &Base, tips: Vec<Oid>) -> Result<Self> {
        let mut lister = Lister::new(scan, &series.pattern);
        let history = History::load(scan, base, tips.clone(), &mut |tree| lister.ask(tree))?;
        let reached =
            history.graph.reachable(tips.iter().filter_map(|&tip| history.graph.node(tip)).chain([history.base]));
        let commits: Vec<Node> = (0..reached.len()).filter(|&node| reached[node]).collect();
        for &node in commits.iter().rev() {
            lister.ask(history.graph[node].tree);
        }
        Ok(Self { listings: lister.finish()?, history, commits })
    }

    pub fn members_at(&self, node: Node) -> impl Iterator<Item = &Member> {
        self.indexes_at(node).iter().map(|&index| &self.listings.members[index as usize])
    }

    /// The members that `tip` has and its fork point lacks.
    pub fn added_by(&self, tip: Node) -> impl Iterator<Item = &Member> {
        let before = self.history.fork_point(tip).map_or(&[][..], |fork| self.indexes_at(fork));
        let now = Some(self.indexes_at(tip)).filter(|now| *now != before).unwrap_or_default();
        let added = now.iter().filter(move |index| before.binary_search(index).is_err());
        added.map(|&index| &self.listings.members[index as usize])
    }

    /// The members that any of `commits` holds.
    pub fn members_in(&self, commits: impl Iterator<Item = Node>) -> impl Iterator<Item = &Member> {
        let versions: BTreeSet<usize> =
            commits.map(|node| self.listings.version(self.history.graph[node].tree)).collect();
        let mut held = vec![false; self.listings.members.len()];
        for &index in versions.into_iter().flat_map(|version| self.listings.in_version(version)) {
            held[index as usize] = true;
        }
        self.listings.members.iter().zip(held).filter_map(|(member, held)| held.then_some(member))
    }

    fn indexes_at(&self, node: Node) -> &[MemberIndex] {
        self.listings.in_tree(self.history.graph[node].tree)
    }
}
