//! Which numbers the base has. This reads one commit, and no history.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::series::Series;

use super::sides::in_commit;
use crate::git::literal_pathspec;
use crate::{Oid, Repo, Result};

#[derive(Debug, Clone, Default)]
pub struct LandedNumbers {
    /// The base's commit and the series that `by_series` was read for.
    source: Option<(Oid, Vec<Series>)>,
    pub by_series: BTreeMap<String, BTreeSet<u64>>,
}

impl LandedNumbers {
    /// Reads the base's files again, unless it and the series are as they were.
    pub fn refreshed(self, repo: &Repo) -> Result<Self> {
        let source = (repo.base(None)?.commit, repo.config()?.series);
        if self.source.as_ref() == Some(&source) {
            return Ok(self);
        }

        let (base, all_series) = &source;
        let mut by_series = BTreeMap::new();
        for series in all_series.iter().filter(|series| series.has_numbers()) {
            let files = in_commit(repo, *base, &literal_pathspec(series.pattern.folder()))?;
            let members = files.keys().filter_map(|file| series.pattern.member(file));
            by_series.insert(series.name.clone(), members.map(|member| member.number).collect());
        }
        Ok(Self { source: Some(source), by_series })
    }
}
