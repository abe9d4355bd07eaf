//! Staging what a series' `regenerate` command has changed.

use std::collections::BTreeSet;

use super::changes::stage;
use super::{Fixed, Renamed, Repair};
use crate::prepare::record::Stamp;
use crate::status::Status;
use crate::{GitError, Result};

impl Repair {
    /// Runs `generate`, and if it succeeds, stages the files that it wrote or deleted and no others.
    pub fn apply_generated<E>(&self, generate: impl FnOnce() -> Result<(), E>) -> Result<Result<Fixed, E>> {
        let on_disk = |path: &String| Stamp::of(&self.repo.root().join(path));
        let before: Vec<_> = self.uncommitted()?.into_iter().map(|path| (on_disk(&path), path)).collect();
        if let Err(error) = generate() {
            return Ok(Err(error));
        }

        let mut touched = self.uncommitted()?;
        for (stamp, path) in before {
            if on_disk(&path) == stamp {
                touched.remove(&path)
            } else {
                touched.insert(path)
            };
        }
        let (present, gone): (Vec<&String>, Vec<&String>) = touched.iter().partition(|path| on_disk(path).is_some());
        let is_entry = |path: &&&String| self.series.pattern.matches(path);
        // Drizzle exits 0 when it has a question and no terminal to ask it on.
        if let (Some(deleted), None) = (gone.iter().find(is_entry), present.iter().find(is_entry)) {
            return Err(GitError::NothingRegenerated {
                series: self.series.name.clone(),
                deleted: deleted.to_string(),
            });
        }
        let [present_paths, gone_paths] =
            [&present, &gone].map(|paths| paths.iter().map(|path| path.as_str()).collect::<Vec<_>>());
        stage(&self.repo, &gone_paths, &present_paths)?;

        // An entry that went and one that came count as a rename, in their order.
        let is_new_entry = |path: &&&String| self.series.pattern.matches(path) && !self.sides.our_files.contains(path);
        let went = gone.iter().filter(is_entry);
        let pairs = went.zip(present.iter().filter(is_new_entry));
        let renamed: Vec<_> = pairs.map(|(from, to)| Renamed { from: from.to_string(), to: to.to_string() }).collect();
        touched.retain(|path| renamed.iter().all(|renamed| renamed.from != *path && renamed.to != *path));
        let (edited, deleted) = touched.into_iter().partition(|path| on_disk(path).is_some());
        Ok(Ok(Fixed { renamed, edited, deleted, notes: Vec::new() }))
    }

    fn uncommitted(&self) -> Result<BTreeSet<String>> {
        Ok(Status::read(&self.repo, [])?.entries.into_iter().map(|entry| entry.path).collect())
    }
}
