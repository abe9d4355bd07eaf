//! Work that is on the base under other ids, after a squash or a rebase.
//!
//! Contents alone cannot show that: `union` and `--fix` change them, and so does later work. So the last commit of such
//! a landing names the branch's own in a trailer. A trailer alone cannot show it either, since the landing may have been
//! reverted, or only a part of it copied here. It counts only where the contents do not contradict it.

use std::collections::{BTreeSet, HashSet};

use crate::git::{fields, text};
use crate::sandbox::Sandbox;
use crate::{Oid, Repo, Result};

pub(crate) const TRAILER: &str = "Landed-from";
/// How far back in the base a trailer is looked for.
const RECENT_COMMITS: usize = 2_000;
/// How many of a branch's latest commits are looked at.
const MOST_OWN_COMMITS: usize = 5_000;
/// As `git revert` writes it. The id that follows may be short.
const REVERT: &str = "This reverts commit ";
const SHORTEST_ID: usize = 4;

/// The branch tips that the trailers on a base name.
pub(crate) struct Trailers<'a> {
    repo: &'a Repo,
    base: Oid,
    tips: HashSet<Oid>,
}

impl<'a> Trailers<'a> {
    /// Commits that `since` contains are not read.
    pub fn read(repo: &'a Repo, base: Oid, since: Option<Oid>) -> Result<Self> {
        let flags = ["--no-show-signature", "-z", "--topo-order", "--format=%H%n%B"];
        let log = repo.git("log").args(flags).arg(format!("--max-count={RECENT_COMMITS}")).arg(base.to_string());
        let listing = log.args(since.map(|since| format!("^{since}"))).arg("--").output()?;

        let mut reverted: Vec<String> = Vec::new();
        let mut tips = HashSet::new();
        for record in fields(&listing) {
            if reverted.iter().any(|id| record.starts_with(id)) {
                continue;
            }
            for line in record.lines() {
                let undone = line.strip_prefix(REVERT).map(leading_id);
                reverted.extend(undone.filter(|id| id.len() >= SHORTEST_ID).map(str::to_owned));
                let named = line.strip_prefix(TRAILER).and_then(|rest| rest.strip_prefix(": "));
                tips.extend(named.map(leading_id).and_then(Oid::from_hex));
            }
        }
        Ok(Self { repo, base, tips })
    }

    /// The newest commits of `tip` that have landed in this way. Only what follows them is new.
    pub fn landed_parts(&self, tip: Oid) -> Result<Vec<Oid>> {
        let named = self.named_parts(tip)?;
        if named.is_empty() {
            return Ok(named);
        }

        // `--fix` lands the entries of a series under other names, so those may well be missing.
        let config = self.repo.clone().lenient().config()?;
        let sandbox = Sandbox::new(self.repo)?;
        let mut parts = Vec::new();
        for part in named {
            let effect = sandbox.effect_of_merging(self.base, &[], part)?;
            if effect.clean.iter().all(|path| config.series_of(path).is_some()) {
                parts.push(part);
            }
        }
        Ok(parts)
    }

    /// The paths that `tip` has yet to land, if a part of it has landed in this way.
    pub fn remainder(&self, tip: Oid) -> Result<Option<BTreeSet<String>>> {
        Ok(match &self.landed_parts(tip)?[..] {
            [] => None,
            [whole] if *whole == tip => Some(BTreeSet::new()),
            parts => {
                let effect = Sandbox::new(self.repo)?.effect_of_merging(self.base, parts, tip)?;
                Some(effect.clean.into_iter().chain(effect.conflicts).collect())
            }
        })
    }

    /// The newest commits of `tip` that a named tip contains. That may be another branch, which was stacked on this.
    fn named_parts(&self, tip: Oid) -> Result<Vec<Oid>> {
        if self.tips.is_empty() {
            return Ok(Vec::new());
        }
        let own = self.commits_of(tip, &HashSet::new())?;
        let unlanded: HashSet<Oid> = self.commits_of(tip, &self.tips)?.into_iter().map(|(commit, _)| commit).collect();
        let landed: Vec<_> = own.into_iter().filter(|(commit, _)| !unlanded.contains(commit)).collect();
        let parents: HashSet<Oid> = landed.iter().flat_map(|(_, parents)| parents).copied().collect();
        Ok(landed.into_iter().map(|(commit, _)| commit).filter(|commit| !parents.contains(commit)).collect())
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

fn leading_id(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap_or_default()
}
