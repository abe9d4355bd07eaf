//! What is out of order in a series, and which of our entries need a new number.
//!
//! Only a fault that we add refuses anything. Entries that have landed are never chosen for repair.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Member, Series};

/// A reason why the migrations would not run once our side is merged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderFault {
    pub series: String,
    /// The file to look at; ours, if any of ours is involved.
    pub path: String,
    /// Whether our side brings the fault. If not, the base has it already.
    pub added: bool,
    #[serde(flatten)]
    pub disorder: Disorder,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Disorder {
    /// It sorts at or below `highest`, a file of the base that may have been applied.
    BelowBase { highest: String },
    /// These files are each the last of one history.
    Heads { heads: Vec<String> },
    /// It follows a migration that does not exist.
    MissingParent { parent: String },
    /// The file `other` has the same revision id.
    RepeatedRevision { other: String },
    /// It is the base's file `landed` with another number, so a database would apply it again.
    Renumbered { landed: String },
    /// It goes before the base's file `landed`, so a database that is up to date would never apply it.
    BeforeLanded { landed: String },
    /// It is among its own ancestors, or an ancestor of one that is.
    Cycle,
    /// It depends on the migration `old` of another Django app, which is now called `new`.
    RenamedDependency { app: String, old: String, new: String },
}

/// The members of one series on each side of a merge.
#[derive(Debug, Default)]
pub struct OrderedEntries {
    pub ours: Vec<Member>,
    /// At our fork point.
    pub inherited: Vec<Member>,
    pub base: Vec<Member>,
}

impl OrderedEntries {
    /// The members of the entries that we add, ascending. An entry that only changed its name or folder is not new.
    pub fn added(&self) -> Vec<&Member> {
        let ours: BTreeSet<&str> = self.ours.iter().map(|member| &*member.entry).collect();
        let landed: BTreeSet<&str> = self.inherited.iter().chain(&self.base).map(|member| &*member.entry).collect();
        let gone = self.inherited.iter().filter(|member| !ours.contains(&*member.entry));
        let renamed: BTreeSet<u64> = gone.map(|member| member.number).collect();

        let is_new = |member: &&Member| !landed.contains(&*member.entry) && !renamed.contains(&member.number);
        let mut added: Vec<&Member> = self.ours.iter().filter(is_new).collect();
        added.sort();
        added.dedup();
        added
    }

    /// The base's last entry. A placeholder outside the series' range does not count.
    pub fn highest_on_base(&self, series: &Series) -> Option<&Member> {
        self.base.iter().filter(|member| series.range.contains(&member.number)).max()
    }

    /// One fault for each new entry that does not sort above the base's highest.
    pub fn faults(&self, series: &Series) -> Vec<OrderFault> {
        let Some(highest) = self.highest_on_base(series) else { return Vec::new() };
        let mut seen = BTreeSet::new();
        let late = self.added().into_iter().filter(|member| member.number <= highest.number);
        late.filter(|member| seen.insert(&member.entry))
            .map(|member| OrderFault {
                series: series.name.clone(),
                path: member.path.clone(),
                added: true,
                disorder: Disorder::BelowBase { highest: highest.path.clone() },
            })
            .collect()
    }

    /// One fault for each entry of the base that we give another number.
    pub fn renumbered(&self, series: &Series) -> Vec<OrderFault> {
        let ours: BTreeSet<&str> = self.ours.iter().map(|member| &*member.entry).collect();
        let inherited: BTreeSet<&str> = self.inherited.iter().map(|member| &*member.entry).collect();
        let landed: BTreeSet<&str> = self.base.iter().map(|member| &*member.entry).collect();
        let is_new = |member: &&Member| !inherited.contains(&*member.entry) && !landed.contains(&*member.entry);
        let new: Vec<&Member> = self.ours.iter().filter(is_new).collect();

        let gone = self.base.iter().filter(|old| inherited.contains(&*old.entry) && !ours.contains(&*old.entry));
        let fault = |old: &Member| {
            let new = new.iter().find(|new| new.number != old.number && new.title() == old.title())?;
            let disorder = Disorder::Renumbered { landed: old.path.clone() };
            Some(OrderFault { series: series.name.clone(), path: new.path.clone(), added: true, disorder })
        };
        // Renumbering is the remedy where the base has a number twice.
        let is_duplicate =
            |old: &Member| self.base.iter().any(|other| other.number == old.number && other.entry != old.entry);
        gone.filter(|old| !is_duplicate(old)).filter_map(fault).collect()
    }

    /// The entries that need a new number, in their order, each with its members.
    ///
    /// These are the `faulty` paths' entries. Where order matters, so are all of ours that follow the first of them.
    pub fn to_renumber(&self, series: &Series, faulty: &BTreeSet<&str>) -> Vec<Vec<Member>> {
        let mut added = self.added();
        added.sort_by_key(|member| (member.number, &member.entry));

        let mut chosen: Vec<Vec<Member>> = Vec::new();
        for entry in added.chunk_by(|one, next| one.entry == next.entry) {
            let follows_one = series.has_order() && !chosen.is_empty();
            if follows_one || entry.iter().any(|member| faulty.contains(&*member.path)) {
                chosen.push(entry.iter().copied().cloned().collect());
            }
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::series::SeriesPattern;

    fn series() -> Series {
        Series { ordered: Some(true), ..Series::new("db", SeriesPattern::parse("{n}_*.sql").unwrap()) }
    }

    fn entries(ours: &str, inherited: &str, base: &str) -> OrderedEntries {
        let members = |names: &str| {
            names.split_whitespace().map(|name| series().pattern.member(&format!("{name}.sql")).unwrap()).collect()
        };
        OrderedEntries { ours: members(ours), inherited: members(inherited), base: members(base) }
    }

    fn faulty(entries: &OrderedEntries) -> Vec<String> {
        entries.faults(&series()).into_iter().map(|fault| fault.path).collect()
    }

    #[test]
    fn a_new_entry_must_sort_above_the_bases_highest_as_a_number() {
        assert_eq!(faulty(&entries("1_a 8_b 9_c 10_d", "1_a", "1_a 9_x")), ["8_b.sql", "9_c.sql"]);
    }

    #[test]
    fn a_renamed_entry_or_a_landed_ones_other_half_is_not_new() {
        assert_eq!(faulty(&entries("1_better 2_b.up 2_b.down", "1_a 2_b.up", "1_a 2_b.up 3_c.up")), [""; 0]);
    }

    #[test]
    fn a_landed_entry_keeps_its_number_unless_another_has_it_too() {
        let moved = |ours, base| -> Vec<String> {
            entries(ours, base, base).renumbered(&series()).into_iter().map(|fault| fault.path).collect()
        };
        assert_eq!(moved("1_a 2_new 3_b", "1_a 2_b"), ["3_b.sql"]);
        assert_eq!(moved("1_a 2_b 3_b", "1_a 2_b"), [""; 0]);
        assert_eq!(moved("1_a 2_b", "1_a 1_b"), [""; 0]);
    }

    #[test]
    fn a_placeholder_outside_the_range_is_not_the_highest() {
        let series = Series { range: 1..=999, ..series() };
        assert_eq!(entries("1_a 2_b 9999_x", "1_a 9999_x", "1_a 9999_x").faults(&series), []);
    }

    #[test]
    fn our_later_entries_move_along_only_where_order_matters() {
        let entries = entries("1_a 2_b 3_c.up 3_c.down 7_d", "1_a", "1_a");
        let sizes = |series: &Series| -> Vec<usize> {
            entries.to_renumber(series, &["3_c.up.sql"].into()).iter().map(Vec::len).collect()
        };
        assert_eq!(sizes(&series()), [2, 1]);
        assert_eq!(sizes(&Series { ordered: None, ..series() }), [2]);
    }
}
