//! `number fix`: giving our unlanded entries new numbers and parents. What has landed is never touched.

mod changes;
mod generated;
mod obstacles;
mod renumbering;

use std::collections::BTreeSet;

use mesh_core::series::{Disorder, Member, OrderFault, Series};
use serde::{Deserialize, Serialize};

use self::changes::Changes;
use super::frameworks::{Histories, django};
use super::sides::{Commits, Sides};
use super::{Check, Tree};
use crate::{Base, GitError, Repo, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fixed {
    pub renamed: Vec<Renamed>,
    /// By their new paths.
    pub edited: Vec<String>,
    /// What a `regenerate` command took away, with nothing in its place.
    pub deleted: Vec<String>,
    /// What is left for a person.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renamed {
    pub from: String,
    pub to: String,
}

impl Fixed {
    pub fn is_empty(&self) -> bool {
        self.renamed.is_empty() && self.edited.is_empty() && self.deleted.is_empty()
    }

    /// Adds what a later repair did.
    pub fn extend(&mut self, later: Self) {
        self.renamed.extend(later.renamed);
        self.deleted.extend(later.deleted);
        self.notes.extend(later.notes);
        self.edited.extend(later.edited);
        self.edited = self.edited.iter().map(|path| changes::moved(&self.renamed, path)).collect();
        self.edited.sort();
        self.edited.dedup();
    }
}

/// What one series needs in a checkout's working tree. Making one changes nothing.
pub struct Repair {
    repo: Repo,
    pub series: Series,
    pub base: Base,
    commits: Commits,
    sides: Sides,
    /// Those that need a new number, in their order, each with its members.
    pub entries: Vec<Vec<Member>>,
    /// The paths of ours that a check refuses.
    pub faulty: BTreeSet<String>,
    faults: Vec<OrderFault>,
}

impl Repair {
    /// `None` if `found` blames no file of ours in this series.
    pub fn plan(repo: &Repo, series: &Series, base: &Base, found: &Check) -> Result<Option<Self>> {
        let clashes = found.clashes.iter().filter(|clash| clash.added && clash.series == series.name);
        let faults: Vec<_> =
            found.out_of_order.iter().filter(|fault| fault.added && fault.series == series.name).cloned().collect();
        let mut misnumbered: BTreeSet<String> = clashes.map(|clash| clash.path.clone()).collect();
        if misnumbered.is_empty() && faults.is_empty() {
            return Ok(None);
        }

        let (commits, sides) = read_sides(repo, series, base)?;

        // A migration that is chained after the base's should also sort after them.
        if !faults.is_empty() {
            misnumbered.extend(sides.entries.faults(series).into_iter().map(|fault| fault.path));
        }
        let entries = sides.entries.to_renumber(series, &misnumbered.iter().map(String::as_str).collect());
        if entries.is_empty() && faults.is_empty() {
            return Ok(None);
        }

        let members = entries.iter().flatten().map(|member| member.path.clone());
        let faulty = faults.iter().map(|fault| fault.path.clone()).chain(members).collect();
        let (repo, series, base) = (repo.clone(), series.clone(), base.clone());
        let repair = Self { repo, series, base, commits, sides, entries, faulty, faults };
        repair.require_no_obstacle()?;
        Ok(Some(repair))
    }

    /// For all the entries that we add, faulty or not. `None` if there are none.
    pub fn plan_all(repo: &Repo, series: &Series, base: &Base) -> Result<Option<Self>> {
        let (commits, sides) = read_sides(repo, series, base)?;
        let faulty: BTreeSet<String> = sides.entries.added().iter().map(|member| member.path.clone()).collect();
        if faulty.is_empty() {
            return Ok(None);
        }
        let entries = sides.entries.to_renumber(series, &faulty.iter().map(String::as_str).collect());
        let (repo, series, base) = (repo.clone(), series.clone(), base.clone());
        Ok(Some(Self { repo, series, base, commits, sides, entries, faulty, faults: Vec::new() }))
    }

    /// What [`Self::apply`] would do. It fails wherever that would, apart from the writing itself.
    pub fn preview(&self, numbers: &[String]) -> Result<Fixed> {
        Ok(self.changes(numbers)?.summary())
    }

    /// Renames, edits and stages. `numbers` has one for each of `entries`.
    pub fn apply(&self, numbers: &[String]) -> Result<Fixed> {
        let changes = self.changes(numbers)?;
        changes.write()?;
        Ok(changes.summary())
    }

    fn changes(&self, numbers: &[String]) -> Result<Changes<'_>> {
        let mut changes = Changes::new(&self.repo);
        self.renumber(numbers, &mut changes)?;
        self.follow_renames(&mut changes)?;
        self.rechain(&mut changes)?;
        if let Some(taken) = changes.renamed.iter().find(|renamed| self.repo.root().join(&renamed.to).exists()) {
            return Err(self.cannot(format!("{} exists already", taken.to), "move that file away, and fix again"));
        }
        Ok(changes)
    }

    /// Puts our migrations in one line after the base's head, going by the files as `changes` leaves them.
    fn rechain(&self, changes: &mut Changes<'_>) -> Result<()> {
        let Some(kind) = self.series.kind else { return Ok(()) };
        let [ours, fork, base] = &self.sides.sources;
        let renewed = |(path, source): (&String, &Option<String>)| {
            (changes.new_path(path), changes.edited_text(path).or(source.as_ref()).cloned())
        };
        let histories = Histories::new(kind, &ours.iter().map(renewed).collect(), fork, base);
        let by_hand = "set the parents by hand, or add a merge migration";
        if let Some((path, why)) = histories.unread.iter().find(|(path, _)| !base.contains_key(path)) {
            return Err(self.cannot(format!("{path} was not read, as {why}"), by_hand));
        }

        for history in &histories.all {
            let tangled =
                || self.cannot("new parents for our own migrations would not leave one head".to_owned(), by_hand);
            for rechained in history.merged.rechain(&history.base).ok_or_else(tangled)? {
                let path = changes.old_path(&rechained.path);
                let source =
                    changes.text(&path)?.ok_or_else(|| self.cannot(format!("{path} is not UTF-8 text"), by_hand))?;
                let edited = history.with_parent(&source, &rechained.parent);
                changes.edit(&path, &source, edited.map_err(|why| self.cannot(format!("in {path}, {why}"), by_hand))?);
            }
        }
        Ok(())
    }

    /// Has our Django migrations call those of other apps by their present names.
    fn follow_renames(&self, changes: &mut Changes<'_>) -> Result<()> {
        for OrderFault { path, disorder, .. } in &self.faults {
            let Disorder::RenamedDependency { app, old, new } = disorder else { continue };
            let Some(source) = changes.text(path)?.filter(|_| !self.has_landed(path)) else { continue };
            let edited = django::with_names(&source, app, &[(old.clone(), new.clone())]);
            let by_hand = |why| self.cannot(format!("in {path}, {why}"), "change that dependency by hand");
            changes.edit(path, &source, edited.map_err(by_hand)?);
        }
        Ok(())
    }

    fn cannot(&self, cause: String, hint: &str) -> GitError {
        GitError::CannotFix { series: self.series.name.clone(), cause, hint: hint.to_owned() }
    }
}

/// The series in the working tree and on the base. It fails if a repair would need entries that we have not merged.
fn read_sides(repo: &Repo, series: &Series, base: &Base) -> Result<(Commits, Sides)> {
    let merging = repo.open_merge()?.into_iter().flat_map(|merge| merge.heads);
    let heads: Vec<_> = repo.resolve("HEAD")?.into_iter().chain(merging).collect();
    let commits = Commits::find(repo, base.commit, &heads)?;
    let sides = Sides::read(repo, series, &Tree::Working, commits)?;
    if (series.has_order() || series.regenerate.is_some()) && sides.is_behind() {
        return Err(GitError::BehindBase { series: series.name.clone(), base: base.name.clone() });
    }
    Ok((commits, sides))
}
