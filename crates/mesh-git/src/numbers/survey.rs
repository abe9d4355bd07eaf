//! Every number of a series that any commit or worktree holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mesh_core::series::{Holder, Member, NumberUse, Reservation, Series, Tally};
use serde::Serialize;

use super::disk;
use super::record::SeriesHistory;
use crate::history::Scan;
use crate::refs::{Refs, short};
use crate::rivals::{Candidates, Head, without_remote};
use crate::{Base, Oid, ProgressFn, Repo, Result, Worktree, worktrees};

#[derive(Clone, Default)]
pub struct SurveyOptions {
    /// Where to keep results between calls; with none, nothing is kept.
    pub cache: Option<PathBuf>,
    pub base: Option<String>,
    /// A revision to read as well, though no ref may lead to it.
    pub head: Option<String>,
    pub fetch: bool,
    pub progress: Option<ProgressFn>,
}

#[derive(Debug, Clone)]
pub struct Survey {
    pub series: Series,
    pub base: Base,
    pub sightings: Vec<NumberUse>,
    by_source: Vec<SourceNumbers>,
    /// The name of this checkout in the survey's results.
    here: String,
    /// Our branch.
    branch: Option<String>,
    /// The rivals that are not stale.
    live: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Base,
    /// What unmerged branches add now.
    Branches,
    /// Every commit of every ref and tag.
    History,
    Worktree,
    /// A checkout or branch of another clone, known by its footprint.
    Footprint,
    Mesh,
}

/// What one source held.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Source {
    pub kind: SourceKind,
    /// Such as `origin/main`, `12 unmerged branches` or a worktree's folder.
    pub name: String,
    /// How many different numbers it held.
    pub numbers: usize,
    /// The highest of them that is no outlier.
    pub highest: Option<String>,
    /// Why it could not be read.
    pub error: Option<String>,
}

#[derive(Debug, Clone)]
struct SourceNumbers {
    kind: SourceKind,
    name: String,
    numbers: Result<BTreeSet<u64>, String>,
}

impl Survey {
    /// The floor, padding, outliers, holes, duplicates and holders, given the mesh's reservations in this series.
    pub fn tally(&self, reservations: &[Reservation]) -> Tally {
        Tally::new(&self.series, &self.sightings, reservations)
    }

    /// Counts the files that another clone has changed, which no fetch may have brought yet.
    pub fn add_footprint(&mut self, name: &str, files: &[String]) {
        let members: BTreeSet<Member> = files.iter().filter_map(|file| self.series.pattern.member(file)).collect();
        let mut numbers = BTreeSet::new();
        for member in members {
            let known = self.sightings.iter().position(|sighting| sighting.member == member);
            let position = known.unwrap_or_else(|| {
                self.sightings.push(unheld(&member));
                self.sightings.len() - 1
            });
            let sighting = &mut self.sightings[position];
            if !sighting.is_held() {
                sighting.worktrees.push(name.to_owned());
                numbers.insert(member.number);
            }
        }
        if !numbers.is_empty() {
            self.by_source.push(SourceNumbers {
                kind: SourceKind::Footprint,
                name: name.to_owned(),
                numbers: Ok(numbers),
            });
        }
    }

    /// Counts the number in a branch's name. `shown` is how to call the branch, and `name` is without any remote.
    pub fn add_branch_name(&mut self, shown: &str, name: &str) {
        let Some(member) = self.series.branch_member(name) else { return };
        // A branch and the folder that was named after it are one entry.
        let known = self.sightings.iter().position(|sighting| sighting.member.name() == member.name());
        let position = known.unwrap_or_else(|| {
            self.sightings.push(unheld(&member));
            self.sightings.len() - 1
        });
        let sighting = &mut self.sightings[position];
        if !sighting.on_base && !sighting.branches.iter().any(|branch| branch == shown) {
            sighting.branches.push(shown.to_owned());
        }

        if self.branch.as_deref() != Some(name) {
            self.live.insert(shown.to_owned());
        }
        let branches = self.by_source.iter_mut().find(|source| source.kind == SourceKind::Branches);
        if let Some(SourceNumbers { numbers: Ok(numbers), .. }) = branches {
            numbers.insert(member.number);
        }
    }

    /// Whatever uses `number` for an entry that this checkout does not add: the base, live rivals and other checkouts.
    pub fn users_of(&self, number: u64) -> Vec<Holder> {
        let numbered = || self.sightings.iter().filter(|sighting| sighting.member.number == number);
        let ours: BTreeSet<&str> =
            numbered().filter(|s| s.worktrees.contains(&self.here)).map(|s| s.member.entry.as_str()).collect();
        let mut users = Vec::new();
        for sighting in numbered().filter(|sighting| !ours.contains(sighting.member.entry.as_str())) {
            let path = || sighting.member.path.clone();
            let branches = sighting.branches.iter().filter(|branch| self.live.contains(*branch));
            users.extend(sighting.on_base.then(|| Holder::Base { path: path() }));
            users.extend(branches.map(|branch| Holder::Branch { branch: branch.clone(), path: path() }));
            users.extend(
                sighting.worktrees.iter().map(|name| Holder::Checkout { checkout: name.clone(), path: path() }),
            );
        }
        users
    }

    /// What each source held. `reservations` is `None` where the mesh could not be asked.
    pub fn sources(&self, reservations: Option<&[Reservation]>) -> Vec<Source> {
        let tally = self.tally(reservations.unwrap_or_default());
        let reserved = reservations.map(|all| all.iter().map(|reservation| reservation.number).collect());
        let numbers = reserved.ok_or_else(|| "no node answered".to_owned());
        let mesh = SourceNumbers { kind: SourceKind::Mesh, name: "reservations".to_owned(), numbers };
        let describe = |source: &SourceNumbers| {
            let numbers = || source.numbers.iter().flatten().copied();
            let highest = numbers().filter(|number| (tally.range.0..=tally.floor).contains(number)).max();
            Source {
                kind: source.kind,
                name: source.name.clone(),
                numbers: numbers().count(),
                highest: highest.map(|number| tally.spell(number)),
                error: source.numbers.as_ref().err().cloned(),
            }
        };
        self.by_source.iter().chain([&mesh]).map(describe).collect()
    }

    /// The worktrees that could not be read, each with the reason.
    pub fn unreadable(&self) -> Vec<(&str, &str)> {
        self.by_source
            .iter()
            .filter_map(|source| Some((&*source.name, source.numbers.as_ref().err()?.as_str())))
            .collect()
    }
}

/// Reads every commit of every ref and tag, and every worktree. An unreadable worktree is recorded, not an error.
pub fn survey(repo: &Repo, series_name: &str, options: &SurveyOptions) -> Result<Survey> {
    let scan = Scan { repo, cache: options.cache.as_deref(), progress: options.progress.as_ref() };
    let config = repo.config()?;
    let series = config.series_named(series_name)?;
    repo.require_full_history()?;
    if options.fetch {
        repo.fetch_all()?;
    }
    let refs = Refs::read(repo)?;
    let base = refs.base(repo, &config, options.base.as_deref())?;
    let mut checkouts = Vec::new();
    for worktree in worktrees(repo)? {
        let on_branch = || refs.get(&format!("refs/heads/{}", worktree.branch.as_ref()?));
        let detached_head = worktree.detached_head(repo).unwrap_or_else(|error| {
            tracing::warn!(%error, "a worktree's HEAD was not read; only its files are surveyed");
            None
        });
        checkouts.push((detached_head.or_else(on_branch), worktree));
    }
    let ours = Head::find(repo, &refs, options.head.as_deref())?;
    let heads = checkouts.iter().filter_map(|(head, _)| *head).chain(ours.commit);
    let tips: Vec<Oid> = refs.all().map(|(_, id)| id).chain(heads).collect();
    let record = SeriesHistory::read(scan, series, &base, tips)?;
    let mut builder = SurveyBuilder::new(&record, &base, refs.all().filter(|(name, _)| *name != "HEAD").count());
    builder.add_branches(&refs);
    for (head, worktree) in &checkouts {
        let members = worktree.open(repo).and_then(|checkout| disk::members(&checkout, &series.pattern));
        builder.add_worktree(worktree, *head, members);
    }
    let candidates = Candidates::new(&refs, &ours, &config.exclude)?;
    let rivals = candidates.unmerged(&record.history, config.stale_after);
    let mut survey = Survey {
        branch: ours.branch,
        here: repo.root().display().to_string(),
        live: rivals.iter().filter(|rival| !rival.is_stale).map(|rival| rival.name.to_owned()).collect(),
        series: series.clone(),
        base,
        sightings: builder.sightings.into_values().collect(),
        by_source: builder.by_source,
    };
    for (shown, name) in refs.branches().filter_map(|(full, _)| Some((short(full), without_remote(full)?))) {
        survey.add_branch_name(shown, name);
    }
    Ok(survey)
}

/// A survey while it is gathered.
struct SurveyBuilder<'a> {
    record: &'a SeriesHistory,
    sightings: BTreeMap<Member, NumberUse>,
    by_source: Vec<SourceNumbers>,
}

impl<'a> SurveyBuilder<'a> {
    fn new(record: &'a SeriesHistory, base: &Base, refs: usize) -> Self {
        let mut builder = Self { record, sightings: BTreeMap::new(), by_source: Vec::new() };
        let on_base = record.members_at(record.history.base);
        let landed = on_base.inspect(|member| builder.sighting(member).on_base = true).map(|m| m.number).collect();
        builder.by_source.push(SourceNumbers { kind: SourceKind::Base, name: base.name.clone(), numbers: Ok(landed) });
        let ever =
            record.members_in(record.commits.iter().copied()).map(|m| builder.sighting(m).member.number).collect();
        let count = mesh_core::text::count;
        let name = format!("{} of {}", count(record.commits.len(), "commit"), count(refs, "ref"));
        builder.by_source.push(SourceNumbers { kind: SourceKind::History, name, numbers: Ok(ever) });
        builder
    }

    fn add_branches(&mut self, refs: &Refs) {
        let history = &self.record.history;
        let tips = refs.branches().filter_map(|(name, id)| Some((short(name), history.graph.node(id)?)));
        let unmerged: Vec<_> = tips.filter(|&(_, tip)| !history.is_merged(tip)).collect();
        let mut numbers = BTreeSet::new();
        for &(name, tip) in &unmerged {
            for member in self.record.added_by(tip) {
                let sighting = self.sighting(member);
                if !sighting.on_base {
                    sighting.branches.push(name.to_owned());
                    numbers.insert(member.number);
                }
            }
        }
        let name = mesh_core::text::count(unmerged.len(), "unmerged branch");
        self.by_source.push(SourceNumbers { kind: SourceKind::Branches, name, numbers: Ok(numbers) });
    }

    fn add_worktree(&mut self, worktree: &Worktree, head: Option<Oid>, members: Result<BTreeSet<Member>>) {
        let name = worktree.root.display().to_string();
        let history = &self.record.history;
        let fork = head.and_then(|head| history.fork_point(history.graph.node(head)?));
        let inherited: BTreeSet<&Member> = fork.into_iter().flat_map(|fork| self.record.members_at(fork)).collect();
        for member in members.iter().flatten().filter(|member| !inherited.contains(member)) {
            let sighting = self.sighting(member);
            if !sighting.on_base {
                sighting.worktrees.push(name.clone());
            }
        }
        let numbers = members.map(|all| all.iter().map(|member| member.number).collect()).map_err(|e| e.to_string());
        self.by_source.push(SourceNumbers { kind: SourceKind::Worktree, name, numbers });
    }

    fn sighting(&mut self, member: &Member) -> &mut NumberUse {
        self.sightings.entry(member.clone()).or_insert_with(|| unheld(member))
    }
}

fn unheld(member: &Member) -> NumberUse {
    NumberUse { member: member.clone(), on_base: false, branches: Vec::new(), worktrees: Vec::new() }
}
