//! Renaming our entries, and updating what refers to them in the files that we changed.

use std::collections::BTreeSet;

use mesh_core::series::{Kind, Member, TimestampFormat, references};

use super::changes::Changes;
use super::{Renamed, Repair};
use crate::Result;
use crate::git::fields;
use crate::numbers::disk::{join, split};
use crate::numbers::frameworks::{Histories, alembic, django};

/// A time with fewer digits is a date, which many other things may mention.
const DIGITS_OF_A_UNIQUE_TIME: usize = 10;

/// A member, before and after.
struct Move {
    old: Member,
    new: Member,
}

impl Repair {
    pub(super) fn renumber(&self, numbers: &[String], changes: &mut Changes<'_>) -> Result<()> {
        let moves = self.moves(numbers);
        let Some(last) = moves.last() else { return Ok(()) };
        let untracked = self.repo.git("ls-files").args(["-z", "--others", "--exclude-standard"]).output()?;
        let untracked: BTreeSet<String> = fields(&untracked).collect();
        let mut changed = &self.changed_files()? | &untracked;
        // A migration that changes only data leaves nothing of ours in Rails's schema but the version.
        if last.new.path.ends_with(".rb") {
            changed.insert(join(split(self.series.pattern.folder()).0, "schema.rb"));
        }

        changes.renamed =
            moves.iter().map(|one| Renamed { from: one.old.path.clone(), to: one.new.path.clone() }).collect();
        for path in &changed {
            if let Some(to) =
                moves.iter().find_map(|one| one.companion(path)).filter(|_| changes.new_path(path) == *path)
            {
                changes.renamed.push(Renamed { from: path.clone(), to });
            }
        }

        let names = self.unambiguous_names(&moves, changes)?;
        let apps = self.django_names(&moves);
        for path in &changed {
            let Some(before) = changes.text(path)? else { continue };
            let mut text = before.clone();
            // A dependency names its app too, so it is certain even where the name alone is not.
            for (app, names) in apps.iter().filter(|_| path.ends_with(".py")) {
                text = django::with_names(&text, app, names).unwrap_or(text);
            }
            text = references::replace_names(&text, &names);
            if let Some(own) = moves.iter().find(|one| one.old.path == *path) {
                text = own.with_own_number(text, self.series.kind);
            }
            if split(path).1 == "schema.rb" && last.new.path.ends_with(".rb") {
                text = references::set_schema_version(&text, &last.new.digits);
            }

            if text != before && self.has_landed(path) {
                changes
                    .notes
                    .push(format!("{path} has landed, so it was left as it is; it names an entry by its old number"));
            } else if text != before {
                if untracked.contains(path) && changes.new_path(path) == *path && !self.series.pattern.matches(path) {
                    changes.notes.push(format!("{path} is untracked, so it was not staged"));
                    changes.unstaged.insert(path.clone());
                }
                changes.edit(path, &before, text);
            }
        }
        Ok(())
    }

    fn moves(&self, numbers: &[String]) -> Vec<Move> {
        let pattern = &self.series.pattern;
        let renumbered = |old: &Member, digits: &str| {
            // A member may be a folder, which the pattern knows only by a file in it.
            let file = self.sides.our_files.iter().find(|file| pattern.member(file).as_ref() == Some(old))?;
            Some(Move { old: old.clone(), new: pattern.member(&pattern.renumbered(file, digits)?)? })
        };
        let members =
            self.entries.iter().zip(numbers).flat_map(|(entry, digits)| entry.iter().map(move |old| (old, digits)));
        members.filter_map(|(old, digits)| renumbered(old, digits)).collect()
    }

    /// The tracked files that differ from our fork point.
    fn changed_files(&self) -> Result<BTreeSet<String>> {
        let tracked = match self.commits.fork {
            Some(fork) => {
                let flags = ["-z", "--name-only", "--no-renames", "--no-ext-diff", "--diff-filter=d"];
                self.repo.git("diff").args(flags).args([&fork.to_string(), "--"]).output()?
            }
            None => self.repo.git("ls-files").arg("-z").output()?,
        };
        Ok(fields(&tracked).collect())
    }

    /// The old and new spellings of each name that can mean only our entry.
    fn unambiguous_names(&self, moves: &[Move], changes: &mut Changes<'_>) -> Result<Vec<(String, String)>> {
        let mut others = self.repo.files()?;
        others.retain(|path| changes.new_path(path) == *path);
        let stems: BTreeSet<&str> =
            others.iter().flat_map(|path| path.split('/')).filter_map(|name| name.split('.').next()).collect();

        let mut names = Vec::new();
        for Move { old, new } in moves {
            // The whole path means it whatever else has its name.
            names.extend(old.path.contains('/').then(|| (old.path.clone(), new.path.clone())));
            let is_bare_number = old.name() == old.digits;
            if !is_bare_number && !stems.contains(old.name()) {
                names.push((old.name().to_owned(), new.name().to_owned()));
            } else {
                changes
                    .notes
                    .push(format!("{} may also mean something else, so not every mention was changed", old.name()));
            }

            let is_time = TimestampFormat::of(&old.digits).is_some() && old.digits.len() >= DIGITS_OF_A_UNIQUE_TIME;
            if is_time && self.sides.entries.base.iter().all(|landed| landed.number != old.number) {
                names.push((old.digits.clone(), new.digits.clone()));
            }
        }
        changes.notes.dedup();
        Ok(names)
    }

    /// For each Django app, its label and the old and new names of its migrations.
    fn django_names(&self, moves: &[Move]) -> Vec<(String, Vec<(String, String)>)> {
        let Some(kind @ Kind::Django) = self.series.kind else { return Vec::new() };
        let [ours, fork, base] = &self.sides.sources;
        let names_in = |folder: &str| {
            let own = moves.iter().filter(|one| split(&one.old.path).0 == folder);
            own.map(|one| (one.old.name().to_owned(), one.new.name().to_owned())).collect()
        };
        let histories = Histories::new(kind, ours, fork, base).all;
        histories.into_iter().map(|history| (history.app, names_in(&history.folder))).collect()
    }

    pub(super) fn has_landed(&self, path: &str) -> bool {
        let [_, _, on_base] = &self.sides.sources;
        let member = self.series.pattern.member(path);
        on_base.contains_key(path) || member.is_some_and(|member| self.sides.entries.base.contains(&member))
    }
}

impl Move {
    /// The new path of a file that goes with this entry but is no member: its `.down.sql`, or Flyway's undo script.
    fn companion(&self, path: &str) -> Option<String> {
        let (folder, name) = split(path);
        if folder != split(&self.old.path).0 {
            return None;
        }
        let undo = |name: &str| Some(format!("U{}", name.strip_prefix('V')?));
        let same = Some((self.old.name().to_owned(), self.new.name().to_owned()));
        [same, undo(self.old.name()).zip(undo(self.new.name()))].into_iter().flatten().find_map(|(old, new)| {
            let ending = name.strip_prefix(&old).filter(|ending| ending.starts_with('.'))?;
            Some(join(folder, &format!("{new}{ending}")))
        })
    }

    /// The entry's own file may repeat its number: in a heading, or as its Alembic revision.
    fn with_own_number(&self, text: String, kind: Option<Kind>) -> String {
        if self.old.path.ends_with(".md") {
            return references::renumber_heading(&text, self.old.number, &self.new.digits);
        }
        let revision = kind.filter(|kind| *kind == Kind::Alembic).and_then(|_| alembic::read("", &text).ok()?);
        match revision {
            Some(revision) if revision.id == self.old.digits => {
                alembic::with_revision(&text, &self.new.digits).unwrap_or(text)
            }
            _ => text,
        }
    }
}
