//! Staging what a series' `regenerate` command has changed.

use std::collections::BTreeSet;

use super::changes::stage;
use super::{Fixed, Renamed, Repair};
use crate::Result;
use crate::prepare::record::Stamp;
use crate::status::Status;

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
        let [present_paths, gone_paths] =
            [&present, &gone].map(|paths| paths.iter().map(|path| path.as_str()).collect::<Vec<_>>());
        stage(&self.repo, &gone_paths, &present_paths)?;

        // An entry that went and one that came count as a rename, in their order.
        let is_new_entry = |path: &&&String| self.series.pattern.matches(path) && !self.sides.our_files.contains(path);
        let went = gone.iter().filter(|path| self.series.pattern.matches(path));
        let pairs = went.zip(present.iter().filter(is_new_entry));
        let renamed: Vec<_> = pairs.map(|(from, to)| Renamed { from: from.to_string(), to: to.to_string() }).collect();
        touched.retain(|path| renamed.iter().all(|renamed| renamed.from != *path && renamed.to != *path));
        Ok(Ok(Fixed { renamed, edited: touched.into_iter().collect(), notes: Vec::new() }))
    }

    fn uncommitted(&self) -> Result<BTreeSet<String>> {
        Ok(Status::read(&self.repo, [])?.entries.into_iter().map(|entry| entry.path).collect())
    }
}
