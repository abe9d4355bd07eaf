//! Whether our numbers are ours alone.

use mesh_core::problem::Code;
use mesh_core::series::Series;
use mesh_git::numbers::{Baseline, Check, CheckOptions, Tree, baseline, check};
use serde::Serialize;

use super::numbers::{NO_NODE, reservations};
use crate::{Client, Result, git_problem};

#[derive(Debug, Clone, Serialize)]
pub struct NumbersChecked {
    #[serde(flatten)]
    pub check: Check,
    /// Why a clash may have been missed.
    pub gaps: Vec<String>,
}

impl Client {
    /// It asks the node for reservations only if one is running.
    pub fn check_numbers(&self, mut options: CheckOptions) -> Result<NumbersChecked> {
        let is_chosen =
            |series: &&Series| options.series.as_ref().is_none_or(|name| series.name.eq_ignore_ascii_case(name));
        let chosen: Vec<&Series> = self.config()?.series.iter().filter(is_chosen).collect();
        let mut gaps = Vec::new();
        for series in chosen.iter().filter(|series| series.has_numbers()) {
            match self.node_is_up().then(|| self.mesh_numbers(series, Vec::new())) {
                Some(Ok(mesh)) => {
                    options.reservations.insert(series.name.clone(), reservations(&mesh));
                    gaps = mesh.gaps;
                }
                // A repository with no commit has no name yet, and so no reservations.
                Some(Err(problem)) if problem.is(Code::NoCommits) => {}
                Some(Err(problem)) => {
                    gaps = vec![format!("the mesh's reservations were not read: {problem}")];
                    break;
                }
                None => gaps = vec![NO_NODE.to_owned()],
            }
        }
        let options = CheckOptions { cache: self.cache(), progress: self.options.progress.clone(), ..options };
        let check = check(self.repo()?, &options).map_err(git_problem)?;
        gaps.extend(check.freshness.gap().filter(|_| !chosen.is_empty()));
        gaps.extend(check.unread.iter().cloned());
        Ok(NumbersChecked { check, gaps })
    }

    /// Records the duplicates of `tree` in `.mesh.toml`, for one series or for all.
    pub fn baseline_numbers(&self, series: Option<&str>, tree: &Tree) -> Result<Vec<Baseline>> {
        baseline(self.repo()?, series, tree).map_err(git_problem)
    }
}
