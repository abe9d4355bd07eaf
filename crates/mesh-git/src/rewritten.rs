//! Work that is on the base under other ids, after a squash or a rebase.
//!
//! Contents alone cannot show that: `union` and `--fix` change them, and so does later work. So the last commit of such
//! a landing names the branch's own in a trailer. It also names its own tree, so that a copy of it elsewhere vouches for
//! nothing, and how many commits landed, so that a revert of any of them is noticed.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::git::{fields, text};
use crate::sandbox::Sandbox;
use crate::{Oid, Repo, Result};

const KEY: &str = "Landed-from: ";
/// How far back in the base a trailer is looked for.
const RECENT_COMMITS: usize = 2_000;
/// How many of a branch's latest commits are looked at.
const MOST_OWN_COMMITS: usize = 5_000;
/// As `git revert` writes it. The id that follows may be short.
const REVERT: &str = "This reverts commit ";
const SHORTEST_ID: usize = 4;

/// The trailer for the last of the `commits` that stand for `tip`, which has this `tree`.
pub(crate) fn trailer(tip: Oid, commits: usize, tree: Oid) -> String {
    format!("{KEY}{tip} commits={commits} tree={}", tree.short())
}

/// A commit of the base.
struct Entry {
    id: Oid,
    parent: Option<Oid>,
    /// The branch's tip and the number of commits, if it has a trailer of its own.
    landing: Option<(Oid, usize)>,
    /// The ids of the commits that it reverts.
    reverts: Vec<String>,
}

impl Entry {
    fn parse(record: &str) -> Option<Self> {
        let mut lines = record.lines();
        let mut ids = lines.next()?.split(' ').map(Oid::from_hex);
        let (id, tree, parent) = (ids.next()??, ids.next()??, ids.next().flatten());

        let own_trailer = |line: &str| {
            let (tip, rest) = line.strip_prefix(KEY)?.split_once(" commits=")?;
            let (tip, commits) = (Oid::from_hex(tip)?, rest.split(' ').next()?.parse().ok()?);
            (line == trailer(tip, commits, tree)).then_some((tip, commits))
        };
        let reverted =
            |line: &str| line.strip_prefix(REVERT)?.split(|c: char| !c.is_ascii_hexdigit()).next().map(str::to_owned);
        let reverts = lines.clone().filter_map(reverted).filter(|id| id.len() >= SHORTEST_ID).collect();
        Some(Self { id, parent, landing: lines.find_map(own_trailer), reverts })
    }
}

/// A squash or a rebase on the base.
struct Landing {
    tip: Oid,
    /// The ids of its commits there.
    commits: Vec<String>,
    /// Once one of those is reverted: how many landings there had been by then.
    reverted_after: Option<usize>,
}

/// The landings that the trailers on a base tell of.
pub(crate) struct Trailers<'a> {
    repo: &'a Repo,
    base: Oid,
    /// Oldest first.
    landings: Vec<Landing>,
}

impl<'a> Trailers<'a> {
    /// Whether exactly `tip` has landed, and stands. This clone need not have that commit.
    pub fn vouch_for(&self, tip: Oid) -> bool {
        self.landings.iter().rfind(|landing| landing.tip == tip).is_some_and(|landing| landing.reverted_after.is_none())
    }

    /// Commits that `since` contains are not read.
    pub fn read(repo: &'a Repo, base: Oid, since: Option<Oid>) -> Result<Self> {
        let flags = ["--no-show-signature", "-z", "--topo-order", "--format=%H %T %P%n%B"];
        let log = repo.git("log").args(flags).arg(format!("--max-count={RECENT_COMMITS}")).arg(base.to_string());
        let listing = log.args(since.map(|since| format!("^{since}"))).arg("--").output()?;
        let entries: Vec<Entry> = fields(&listing).filter_map(|record| Entry::parse(&record)).collect();
        let parents: HashMap<Oid, Option<Oid>> = entries.iter().map(|entry| (entry.id, entry.parent)).collect();

        let mut landings: Vec<Landing> = Vec::new();
        for entry in entries.iter().rev() {
            let so_far = landings.len();
            for start in &entry.reverts {
                let reverted =
                    landings.iter_mut().find(|landing| landing.commits.iter().any(|id| id.starts_with(start)));
                reverted.into_iter().for_each(|landing| landing.reverted_after = Some(so_far));
            }
            if let Some((tip, count)) = entry.landing {
                let chain = std::iter::successors(Some(entry.id), |id| parents.get(id).copied().flatten());
                let commits = chain.take(count).map(|id| id.to_string()).collect();
                landings.push(Landing { tip, commits, reverted_after: None });
            }
        }
        Ok(Self { repo, base, landings })
    }

    /// The paths that `tip` has yet to land, if a part of it has landed in this way.
    pub fn remainder(&self, tip: Oid) -> Result<Option<BTreeSet<String>>> {
        Ok(match &self.landed_parts(tip)?[..] {
            [] => None,
            [whole] if *whole == tip => Some(BTreeSet::new()),
            parts => Some(Sandbox::new(self.repo)?.effect_of_merging(self.base, parts, tip)?),
        })
    }

    /// The newest commits of `tip` that have landed in this way, perhaps with a branch that was stacked on them. Only
    /// what follows them is new.
    pub fn landed_parts(&self, tip: Oid) -> Result<Vec<Oid>> {
        if self.landings.is_empty() {
            return Ok(Vec::new());
        }
        let own = self.commits_of(tip, &HashSet::new())?;
        let standing = self.tips_that_stand(&own.iter().map(|(commit, _)| *commit).collect());
        let unlanded: HashSet<Oid> = self.commits_of(tip, &standing)?.into_iter().map(|(commit, _)| commit).collect();
        let landed: Vec<_> = own.into_iter().filter(|(commit, _)| !unlanded.contains(commit)).collect();
        let parents: HashSet<Oid> = landed.iter().flat_map(|(_, parents)| parents).copied().collect();
        Ok(landed.into_iter().map(|(commit, _)| commit).filter(|commit| !parents.contains(commit)).collect())
    }

    /// The tips that count as landed for a branch with the commits `own`.
    ///
    /// A second landing of a branch brings only what is new, so it falls with the first. One that follows the revert
    /// has brought everything back, and stands.
    fn tips_that_stand(&self, own: &HashSet<Oid>) -> HashSet<Oid> {
        let mut tips = HashSet::new();
        let mut fallen_until = 0;
        for (position, landing) in self.landings.iter().enumerate() {
            match landing.reverted_after {
                Some(end) if own.contains(&landing.tip) => fallen_until = fallen_until.max(end),
                None if position >= fallen_until => tips.extend([landing.tip]),
                _ => {}
            }
        }
        tips
    }

    /// What `tip` adds to the base and to `others`, each commit with its parents. This clone may lack some of `others`.
    fn commits_of(&self, tip: Oid, others: &HashSet<Oid>) -> Result<Vec<(Oid, Vec<Oid>)>> {
        let excluded = others.iter().chain([&self.base]).map(|commit| format!("^{commit}\n"));
        let input: String = [format!("{tip}\n")].into_iter().chain(excluded).collect();
        let flags = ["--ignore-missing", "--topo-order", "--parents", &format!("--max-count={MOST_OWN_COMMITS}")];
        let listing = text(&self.repo.git("rev-list").args(flags).arg("--stdin").output_for(input.as_bytes())?);

        let parse = |line: &str| {
            let mut ids = line.split(' ').filter_map(Oid::from_hex);
            Some((ids.next()?, ids.collect()))
        };
        Ok(listing.lines().filter_map(parse).collect())
    }
}
