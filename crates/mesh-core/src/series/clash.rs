//! The rule behind `number check`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Member, Reservation, Series};

/// The members of one series in each tree that a check compares.
#[derive(Debug, Default)]
pub struct Evidence<'a> {
    pub ours: Vec<&'a Member>,
    /// At our fork point.
    pub inherited: Vec<&'a Member>,
    pub base: Vec<&'a Member>,
    /// In any commit of the base or of ours. A rival that holds one of these took it from us, or we from it.
    pub seen_before: Vec<&'a Member>,
    /// What each live rival adds.
    pub rivals: Vec<(&'a str, &'a Member)>,
    pub reservations: &'a [Reservation],
}

/// A number of ours that something else has too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clash {
    pub series: String,
    pub number: String,
    /// Our file or folder.
    pub path: String,
    /// Whether we add it. If not, the duplicate came from the base and calls for a baseline.
    pub added: bool,
    pub with: Holder,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Holder {
    /// Another entry in our own tree.
    Tree {
        path: String,
    },
    Base {
        path: String,
    },
    Branch {
        branch: String,
        path: String,
    },
    /// Another checkout, on this machine or another.
    Checkout {
        checkout: String,
        path: String,
    },
    Reservation {
        session: String,
        node: String,
    },
}

impl Evidence<'_> {
    /// Every clash, by number.
    pub fn clashes(&self, series: &Series) -> Vec<Clash> {
        let ours = entries(&self.ours);
        let inherited = entries(&self.inherited);
        let base = entries(&self.base);
        let is_added = |member: &Member| !inherited.contains(&*member.entry) && !base.contains(&*member.entry);
        let baselined = self.ours.iter().filter(|member| series.baseline.contains(&member.path));
        let baselined: BTreeSet<&str> = baselined.map(|member| &*member.entry).collect();
        let mut clashes = Vec::new();
        for mut group in by_number(&self.ours).into_values() {
            // The entry with the best right to the number comes first, and the others are blamed.
            group.sort_by_key(|member| (!baselined.contains(&*member.entry), is_added(member)));
            for (position, member) in group.iter().enumerate() {
                let mut holders = Vec::new();
                if position > 0 && !baselined.contains(&*member.entry) {
                    holders.push(Holder::Tree { path: group[0].path.clone() });
                }
                if is_added(member) && !self.renames_an_entry(member, &ours) {
                    holders.extend(self.other_holders(member, &ours));
                }
                clashes.extend(holders.into_iter().map(|with| Clash {
                    series: series.name.clone(),
                    number: member.digits.clone(),
                    path: member.path.clone(),
                    added: is_added(member),
                    with,
                }));
            }
        }
        clashes
    }

    /// The same for a series that also lives in branch names. `others` has each branch as shown and without its remote.
    ///
    /// A branch and an entry of one name are the same thing, and so are our branch and our entry with its number.
    pub fn clashes_with_branches<'b>(
        &self,
        series: &Series,
        our_branch: Option<&str>,
        others: impl Iterator<Item = (&'b str, &'b str)>,
    ) -> Vec<Clash> {
        let by_name = |member: &&Member| Member { entry: member.name().to_owned(), ..(*member).clone() };
        let branch = |name: &str| series.branch_member(name).map(|member| by_name(&&member));
        let all_by_name = |members: &[&Member]| members.iter().map(by_name).collect::<Vec<_>>();

        let mut ours = all_by_name(&self.ours);
        let own_branch = our_branch.and_then(branch);
        ours.extend(own_branch.filter(|own| self.ours.iter().all(|file| file.number != own.number)));
        let rival_files = self.rivals.iter().map(|(shown, member)| (*shown, by_name(member)));
        let rival_branches: Vec<_> = others.filter_map(|(shown, name)| Some((shown, branch(name)?))).collect();
        let rivals: Vec<(&str, Member)> = rival_files.chain(rival_branches).collect();

        let [inherited, base, seen_before] =
            [&self.inherited, &self.base, &self.seen_before].map(|side| all_by_name(side));
        let evidence = Evidence {
            ours: ours.iter().collect(),
            inherited: inherited.iter().collect(),
            base: base.iter().collect(),
            seen_before: seen_before.iter().collect(),
            rivals: rivals.iter().map(|(shown, member)| (*shown, member)).collect(),
            reservations: self.reservations,
        };
        evidence.clashes(series)
    }

    /// The members of our tree whose number another entry there shares.
    pub fn duplicates(&self) -> Vec<&Member> {
        let groups = by_number(&self.ours);
        self.ours.iter().copied().filter(|member| groups[&member.number].len() > 1).collect()
    }

    fn renames_an_entry(&self, member: &Member, ours: &BTreeSet<&str>) -> bool {
        self.inherited.iter().any(|old| old.number == member.number && !ours.contains(&*old.entry))
    }

    fn other_holders(&self, member: &Member, ours: &BTreeSet<&str>) -> Vec<Holder> {
        let competes = |other: &Member| other.number == member.number && !ours.contains(&*other.entry);
        let is_new = |other: &Member| !self.seen_before.iter().any(|seen| seen.entry == other.entry);
        let mut named = BTreeSet::new();
        let mut holders = Vec::new();
        for other in self.base.iter().filter(|other| competes(other)) {
            if named.insert(("", &other.entry)) {
                holders.push(Holder::Base { path: other.path.clone() });
            }
        }
        for &(branch, other) in self.rivals.iter().filter(|(_, other)| competes(other) && is_new(other)) {
            if named.insert((branch, &other.entry)) {
                holders.push(Holder::Branch { branch: branch.to_owned(), path: other.path.clone() });
            }
        }
        // Where a rival has this very entry, we build on the work for which the number was reserved.
        if !self.rivals.iter().any(|(_, other)| other.entry == member.entry) {
            let foreign = self.reservations.iter().filter(|held| held.number == member.number && !held.ours);
            holders.extend(
                foreign.map(|held| Holder::Reservation { session: held.session.clone(), node: held.node.clone() }),
            );
        }
        holders
    }
}

fn entries<'a>(members: &[&'a Member]) -> BTreeSet<&'a str> {
    members.iter().map(|member| &*member.entry).collect()
}

/// One member of each entry.
fn by_number<'a>(members: &[&'a Member]) -> BTreeMap<u64, Vec<&'a Member>> {
    let mut groups: BTreeMap<u64, Vec<&Member>> = BTreeMap::new();
    let mut seen = BTreeSet::new();
    // Numbers too long to count all read as the largest, though they differ.
    for member in members.iter().filter(|member| seen.insert(&member.entry)) {
        let group = groups.entry(member.number).or_default();
        if member.number != u64::MAX || group.is_empty() {
            group.push(member);
        }
    }
    groups
}
