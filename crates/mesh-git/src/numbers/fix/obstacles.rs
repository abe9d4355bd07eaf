//! The repairs that must be left to a person, since making them would break the base or lose work.

use std::fs;
use std::path::Path;

use mesh_core::series::{Disorder, Member, OrderFault};

use super::Repair;
use crate::Result;
use crate::numbers::disk::join;
use crate::numbers::sides::MOST_BYTES;
use crate::status::Status;

/// Files beside the migrations that only their tool can bring in line: Drizzle's journal and Atlas's checksums.
const GENERATED: [&str; 2] = ["meta/_journal.json", "atlas.sum"];

impl Repair {
    pub(super) fn require_no_obstacle(&self) -> Result<()> {
        self.faults.iter().try_for_each(|fault| self.require_mendable(fault))?;
        self.entries.iter().flatten().try_for_each(|member| self.require_unlanded(member))?;
        match self.series.regenerate {
            Some(_) => self.require_committed(),
            None => self.require_no_generator(),
        }
    }

    fn require_mendable(&self, OrderFault { path, disorder, .. }: &OrderFault) -> Result<()> {
        let (cause, hint) = match disorder {
            Disorder::Renumbered { landed } => (format!("{path} has landed as {landed}"), "give it its old name again"),
            Disorder::BeforeLanded { landed } => {
                (format!("{landed} has landed, and now follows {path}"), "undo that, and put ours after the last one")
            }
            Disorder::Cycle => (format!("the parents of {path} form a cycle"), "set the parents by hand"),
            Disorder::RepeatedRevision { other } if self.entries.is_empty() => {
                (format!("{path} has the same revision as {other}"), "give ours another `revision`, and fix again")
            }
            // Only a numbered migration can have lost its parent to a repair.
            Disorder::MissingParent { parent } if !self.series.pattern.has_number() => (
                format!("{path} follows {parent}, which is none of its files"),
                "if that lies in another folder, add the folder to the series' `pattern` in .mesh.toml",
            ),
            _ => return Ok(()),
        };
        Err(self.cannot(cause, hint))
    }

    /// A branch keeps its old names after `land --fix`, and so offers the same entry again once it is rewritten.
    fn require_unlanded(&self, ours: &Member) -> Result<()> {
        let content = |member: &Member| {
            let file = self.repo.root().join(&member.path);
            let is_comparable = file.metadata().is_ok_and(|file| (1..=MOST_BYTES).contains(&file.len()));
            is_comparable.then(|| fs::read(file).ok()).flatten()
        };
        let mut namesakes = self.sides.entries.base.iter().filter(|landed| landed.title() == ours.title());
        match namesakes.find(|landed| content(landed).is_some_and(|bytes| Some(bytes) == content(ours))) {
            Some(landed) => {
                let cause = format!("{} has landed already, as {}", ours.path, landed.path);
                Err(self.cannot(cause, "delete ours; if it is meant to run again, give it another name"))
            }
            None => Ok(()),
        }
    }

    /// The command may delete our entries, with whatever was written in them by hand.
    fn require_committed(&self) -> Result<()> {
        let is_faulty = |path: &String| self.faulty.iter().any(|entry| Path::new(path).starts_with(entry));
        match Status::read(&self.repo, [])?.entries.into_iter().map(|entry| entry.path).find(is_faulty) {
            Some(path) => {
                let cause = format!("{path} is not committed, and `regenerate` may delete it");
                Err(self.cannot(cause, "commit it, with --no-verify if the guard stops that, and fix again"))
            }
            None => Ok(()),
        }
    }

    fn require_no_generator(&self) -> Result<()> {
        let generated = GENERATED.map(|name| join(self.series.pattern.folder(), name));
        match generated.into_iter().find(|path| self.repo.root().join(path).exists()) {
            Some(path) => {
                let hint = "take the base's files, delete our migration and generate it again; or have the series' \
                            `regenerate` command in .mesh.toml do that";
                Err(self.cannot(format!("its tool must write {path} again"), hint))
            }
            None => Ok(()),
        }
    }
}
