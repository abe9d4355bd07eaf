//! Which of the numbers seen count, and what follows from them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Member, Reservation, Series, TimestampFormat, pad};

/// The padding of a series that has no member yet.
const FIRST_WIDTH: usize = 4;

/// A member seen in some commit or worktree, and who holds it now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct NumberUse {
    pub member: Member,
    pub on_base: bool,
    /// Unmerged branches that add it.
    pub branches: Vec<String>,
    /// Worktrees that add it.
    pub worktrees: Vec<String>,
}

/// What a survey and the mesh's reservations say together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// The highest accepted number, or the one before the range. The next number lies above it.
    pub floor: u64,
    pub width: usize,
    /// The lowest and highest number allowed.
    pub range: (u64, u64),
    /// As their names spell them, ascending.
    pub outliers: Vec<String>,
    /// The numbers on the base.
    pub landed: BTreeSet<u64>,
    pub holes: Vec<Hole>,
    /// Numbers that the base, a branch or a worktree now give to different entries.
    pub duplicates: Vec<Duplicate>,
    /// Who holds what has not landed, by number.
    pub unlanded: Vec<Holding>,
}

/// A run of numbers below the floor that nobody holds now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Hole {
    pub first: u64,
    pub last: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Duplicate {
    pub number: String,
    pub paths: Vec<String>,
    /// Whether the base alone holds two entries.
    pub on_base: bool,
    /// Whether the baseline allows all of them.
    pub baselined: bool,
}

/// A member that has not landed, or with no `path`, a reservation that no file uses yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Holding {
    pub number: String,
    pub path: Option<String>,
    pub branches: Vec<String>,
    pub worktrees: Vec<String>,
    pub reservation: Option<Reservation>,
}

impl NumberUse {
    pub fn is_held(&self) -> bool {
        self.on_base || !self.branches.is_empty() || !self.worktrees.is_empty()
    }
}

impl Tally {
    pub fn new(series: &Series, sightings: &[NumberUse], reservations: &[Reservation]) -> Self {
        let mut sightings: Vec<&NumberUse> = sightings.iter().collect();
        sightings.sort_by_key(|sighting| (sighting.member.number, sighting.on_base, &sighting.member.path));
        let floor = floor(series, &sightings, reservations);
        let reserved: BTreeMap<u64, &Reservation> = reservations.iter().map(|r| (r.number, r)).collect();
        let counts =
            |number: u64| reserved.contains_key(&number) || (number <= floor && series.range.contains(&number));
        let (accepted, outlying): (Vec<&NumberUse>, Vec<&NumberUse>) =
            sightings.iter().partition(|sighting| counts(sighting.member.number));
        let width = accepted.last().map_or(FIRST_WIDTH, |highest| highest.member.digits.len());
        let mut outliers: Vec<String> = outlying.iter().map(|sighting| sighting.member.digits.clone()).collect();
        outliers.dedup();
        let landed = sightings.iter().filter(|s| s.on_base).map(|s| s.member.number).collect();
        let held = accepted.iter().filter(|s| s.is_held()).map(|s| s.member.number).chain(reserved.keys().copied());
        sightings.retain(|sighting| sighting.is_held());
        Self {
            floor,
            width,
            range: (*series.range.start(), *series.range.end()),
            outliers,
            landed,
            holes: holes(&held.collect(), floor),
            duplicates: duplicates(series, &sightings),
            unlanded: unlanded(&sightings, &reserved, width),
        }
    }

    /// `number`, padded as the series pads it.
    pub fn spell(&self, number: u64) -> String {
        pad(number, self.width)
    }
}

fn floor(series: &Series, ascending: &[&NumberUse], reservations: &[Reservation]) -> u64 {
    let in_range = || ascending.iter().filter(|sighting| series.range.contains(&sighting.member.number));
    // Times lie far apart by nature. Where the base counts, though, a time on a branch is a stray.
    let is_time = |sighting: &NumberUse| TimestampFormat::of(&sighting.member.digits).is_some();
    let follows_times = series.is_ordered() && in_range().rfind(|s| s.on_base).is_none_or(|last| is_time(last));
    let certain = in_range().filter(|s| s.on_base || (follows_times && is_time(s))).map(|s| s.member.number);
    let certain = certain.chain(reservations.iter().map(|r| r.number));
    let start = certain.fold(series.range.start().saturating_sub(1), u64::max);
    in_range().map(|sighting| sighting.member.number).fold(start, |highest, number| {
        if number <= highest.saturating_add(series.max_gap) { highest.max(number) } else { highest }
    })
}

fn holes(held: &BTreeSet<u64>, floor: u64) -> Vec<Hole> {
    let last_held = held.iter().skip(1).map(|next| next - 1).chain([floor]);
    held.iter().zip(last_held).filter(|(n, last)| last > n).map(|(n, last)| Hole { first: n + 1, last }).collect()
}

fn duplicates(series: &Series, ascending: &[&NumberUse]) -> Vec<Duplicate> {
    let entries = |group: &[&NumberUse], base_only: bool| {
        group.iter().filter(|s| s.on_base || !base_only).map(|s| &s.member.entry).collect::<BTreeSet<_>>().len()
    };
    let groups = ascending.chunk_by(|a, b| a.member.number == b.member.number);
    let duplicate = |group: &[&NumberUse]| Duplicate {
        number: group[0].member.digits.clone(),
        paths: group.iter().map(|sighting| sighting.member.path.clone()).collect(),
        on_base: entries(group, true) > 1,
        baselined: group.iter().all(|sighting| series.baseline.contains(&sighting.member.path)),
    };
    groups.filter(|group| entries(group, false) > 1).map(duplicate).collect()
}

fn unlanded(held: &[&NumberUse], reserved: &BTreeMap<u64, &Reservation>, width: usize) -> Vec<Holding> {
    let reservation = |number| reserved.get(&number).copied().cloned();
    let files =
        held.iter().filter(|sighting| !sighting.on_base).map(|NumberUse { member, branches, worktrees, .. }| {
            let holding = Holding {
                number: member.digits.clone(),
                path: Some(member.path.clone()),
                branches: branches.clone(),
                worktrees: worktrees.clone(),
                reservation: reservation(member.number),
            };
            (member.number, holding)
        });
    let used: BTreeSet<u64> = held.iter().map(|sighting| sighting.member.number).collect();
    let unused = reserved.keys().filter(|number| !used.contains(number)).map(|&number| {
        let branches = Vec::new();
        let worktrees = Vec::new();
        (
            number,
            Holding { number: pad(number, width), path: None, branches, worktrees, reservation: reservation(number) },
        )
    });
    let mut all: Vec<(u64, Holding)> = files.chain(unused).collect();
    all.sort_by_key(|(number, _)| *number);
    all.into_iter().map(|(_, holding)| holding).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::series::SeriesPattern;

    fn series() -> Series {
        Series::new("adr", SeriesPattern::parse("{n}-*.md").unwrap())
    }

    fn tally(series: &Series, base: &[&str], branch: &[&str], reserved: &[u64]) -> Tally {
        let sighting = |name: &&str, on_base: bool| NumberUse {
            member: series.pattern.member(&format!("{name}.md")).unwrap(),
            on_base,
            branches: if on_base { vec![] } else { vec!["topic".into()] },
            worktrees: vec![],
        };
        let sightings: Vec<_> =
            base.iter().map(|n| sighting(n, true)).chain(branch.iter().map(|n| sighting(n, false))).collect();
        let reserve = |&number| Reservation { number, session: "s".into(), node: "n".into(), ours: false };
        Tally::new(series, &sightings, &reserved.iter().map(reserve).collect::<Vec<_>>())
    }

    #[test]
    fn numbers_are_followed_gap_by_gap_and_placeholders_are_not() {
        let tally = tally(&series(), &["001-a"], &["101-b", "201-c", "302-d", "99999999999999999999999-e"], &[]);
        assert_eq!((tally.floor, tally.width), (201, 3));
        assert_eq!(tally.outliers, ["302", "99999999999999999999999"]);
    }

    #[test]
    fn the_base_and_reservations_are_accepted_across_any_gap() {
        assert_eq!(tally(&series(), &["1-a", "5000-b"], &[], &[]).floor, 5000);
        assert_eq!(tally(&series(), &["1-a"], &["750-b"], &[700]).floor, 750);
    }

    #[test]
    fn a_number_outside_the_range_is_an_outlier_even_on_the_base() {
        let series = Series { range: 100..=999, ..series() };
        let tally = tally(&series, &["0000-template", "9999-draft"], &[], &[]);
        assert_eq!((tally.floor, tally.outliers), (99, vec!["0000".to_owned(), "9999".to_owned()]));
    }

    #[test]
    fn holes_duplicates_and_unlanded_numbers_are_listed() {
        let tally = tally(&series(), &["01-a", "04-b"], &["04-c"], &[6]);
        assert_eq!(tally.holes, [Hole { first: 2, last: 3 }, Hole { first: 5, last: 5 }]);
        assert_eq!(tally.duplicates.iter().map(|d| (&*d.number, d.on_base)).collect::<Vec<_>>(), [("04", false)]);
        let unlanded: Vec<_> = tally.unlanded.iter().map(|h| (&*h.number, h.path.as_deref())).collect();
        assert_eq!(unlanded, [("04", Some("04-c.md")), ("06", None)]);
    }
}
