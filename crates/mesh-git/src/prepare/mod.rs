//! Making a worktree usable: its submodules, LFS files, copies, links and slot.
//!
//! Tasks, `land` and `worktree prepare` all come here. It is safe to repeat, and overwrites nothing that was changed.

pub(crate) mod checkout;
mod copies;
mod exclude;
pub(crate) mod record;
mod selection;
mod slots;
pub(crate) mod submodules;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::record::Stage;
use self::record::{Record, Stamp};
pub use self::slots::Slot;
use self::submodules::Existing;
use crate::unique::ignored;
use crate::worktree::{is_scratch, root_checkout};
use crate::{Repo, Result, WorktreeSettings};

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Prepared {
    #[serde(flatten)]
    pub slot: Slot,
    /// The checkout from which files were copied and linked.
    pub root: PathBuf,
    /// The copies that match their originals, whether made now or earlier.
    pub copied: Vec<String>,
    pub linked: Vec<String>,
    /// Paths that were to be copied or linked, where the worktree has a file of its own.
    pub kept: Vec<String>,
    /// What could not be provided, and why.
    pub notes: Vec<String>,
}

impl Repo {
    /// Provides `worktree` with all but its `setup` command. `slots` is the folder that records this machine's slots.
    pub fn prepare(&self, worktree: &Self, settings: &WorktreeSettings, slots: &Path) -> Result<Prepared> {
        let source = self.source_checkout()?;
        let is_scratch = is_scratch(worktree.git_dir());
        // What an earlier landing set up has been torn down, so its ports must be free again.
        let slot = slots::assign(slots, worktree, is_scratch && worktree.stage()? == Stage::Idle)?;

        checkout::fill_if_empty(worktree)?;
        let existing = if is_scratch { Existing::Move } else { Existing::Leave };
        let mut notes = submodules::check_out_all(worktree, Some(&source), existing)?;
        notes.extend(checkout::pull_lfs_files(worktree)?);

        let root = source.root().to_owned();
        let mut prepared = Prepared { slot, root, copied: Vec::new(), linked: Vec::new(), kept: Vec::new(), notes };
        if source.root() != worktree.root() {
            let mut record = Record::load(worktree)?;
            let provided = copies::provide(&source, worktree, settings, &mut record, &mut prepared);
            // Also after a failure, or the files that were copied would pass for someone's work.
            record.save(worktree)?;
            provided?;
        }
        Ok(prepared)
    }

    /// The root checkout. A bare clone has none, so there it is this one.
    pub fn source_checkout(&self) -> Result<Self> {
        root_checkout(self).map_or_else(|| Ok(self.clone()), |root| self.sibling(&root))
    }

    /// This worktree's slot, if it was ever prepared.
    pub fn slot(&self, slots: &Path) -> Result<Option<Slot>> {
        slots::is_noted_in(self.git_dir()).then(|| slots::assign(slots, self, false)).transpose()
    }

    pub fn stage(&self) -> Result<Stage> {
        Ok(Record::load(self)?.stage)
    }

    pub fn set_stage(&self, stage: Stage) -> Result<()> {
        Record { stage, ..Record::load(self)? }.save(self)
    }

    /// Runs `script`, and notes the ignored files that it makes, so that they do not pass for someone's work.
    pub fn noting_files_of<T>(&self, settings: &WorktreeSettings, script: impl FnOnce() -> T) -> Result<T> {
        // No ignored file keeps the worktree of a landing.
        if is_scratch(self.git_dir()) {
            return Ok(script());
        }
        let before: BTreeSet<String> = ignored::files(self, settings)?.into_iter().collect();
        let outcome = script();

        let mut record = Record::load(self)?;
        for path in ignored::files(self, settings)?.into_iter().filter(|path| !before.contains(path)) {
            if let Some(stamp) = Stamp::of(&self.root().join(&path)) {
                record.made_by_scripts.insert(path, stamp);
            }
        }
        record.save(self).map(|()| outcome)
    }
}
