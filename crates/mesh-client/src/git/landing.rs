//! What `land` does once it has the seat: merge, judge the result, and publish it.

use std::io;
use std::process::Stdio;

use mesh_core::problem::{Code, Problem};
use mesh_core::series::Holder;
use mesh_git::land::{Landing, Merge, Plan, Published};
use mesh_git::numbers::{CheckOptions, Fixed, Tree, check};
use mesh_git::{GitError, Oid};
use serde::{Deserialize, Serialize};

use super::number_fix::Repairs;
use super::{LandJob, LandOutcome, describe};
use crate::client::variable;
use crate::interruptions::Interruptions;
use crate::worktrees::Workplace;
use crate::{Client, Result, git_problem};

/// How often to merge and check, while someone outside the seat keeps pushing.
const ATTEMPTS: usize = 3;

pub(super) struct Lander<'a> {
    pub client: &'a Client,
    pub job: &'a LandJob,
    pub plan: &'a Plan,
    pub interruptions: Interruptions,
    pub on_step: &'a mut dyn FnMut(String),
    pub remarks: Remarks,
}

/// What goes with a landing's outcome.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Remarks {
    /// What `--fix` changed, if that has landed.
    pub fixed: Option<Fixed>,
    /// What was not checked in the last merge.
    pub gaps: Vec<String>,
}

/// A merge while it is judged.
struct Candidate<'a> {
    landing: Landing<'a>,
    /// Set once a command of the project's has needed it.
    workplace: Option<Workplace<'a>>,
    fixed: Option<Fixed>,
}

impl<'a> Lander<'a> {
    pub fn land(&mut self) -> Result<LandOutcome> {
        let claim = variable("MESH_CLAIM").unwrap_or_default();
        let fence = variable("MESH_FENCE").and_then(|fence| fence.parse().ok());
        for _ in 0..ATTEMPTS {
            self.plan.fetch().map_err(git_problem)?;
            let landing = match self.plan.merge().map_err(git_problem)? {
                Merge::Ready(landing) => landing,
                Merge::Conflict { files } => return self.conflict(files),
                Merge::AlreadyLanded { base_commit } => {
                    return Ok(LandOutcome::AlreadyLanded { commit: base_commit.to_string() });
                }
            };

            let mut candidate = Candidate { landing, workplace: None, fixed: None };
            let refusal = self.judge(&mut candidate);
            if let Some(workplace) = &candidate.workplace {
                workplace.tear_down_or_warn(self.on_step);
            }
            if let Some(refusal) = refusal? {
                return Ok(refusal);
            }

            self.client.confirm(&claim, fence)?;
            self.stop_if_interrupted()?;
            match candidate.landing.publish().map_err(git_problem)? {
                Published::Landed { commit, remote } => {
                    if remote.is_none() && self.client.repo()?.remotes().is_ok_and(|remotes| !remotes.is_empty()) {
                        (self.on_step)(format!("note: nothing was pushed, as {} is a local branch", self.plan.base));
                    }
                    self.remarks.fixed = candidate.fixed;
                    return Ok(LandOutcome::Landed { commit: commit.to_string(), remote });
                }
                Published::BaseMoved => {
                    (self.on_step)(format!("moved: someone outside the seat pushed to {}", self.plan.base));
                }
            }
        }
        let message = format!("{} moved during each of {ATTEMPTS} merges, and nothing has changed", self.plan.base);
        Err(Problem::of(Code::BaseMoved, message, "have whoever pushes there use `meshctl land`, then land again"))
    }

    fn conflict(&mut self, files: Vec<String>) -> Result<LandOutcome> {
        let all = &self.client.config()?.series;
        if !self.job.fix && files.iter().all(|path| all.iter().any(|series| series.regenerates(path))) {
            (self.on_step)(
                "note: only generated files conflict, and `meshctl land --fix` makes those again".to_owned(),
            );
        }
        Ok(LandOutcome::Conflict { files })
    }

    /// Why the merge must not land, if anything.
    fn judge(&mut self, candidate: &mut Candidate<'a>) -> Result<Option<LandOutcome>> {
        match candidate.landing.fetch_changed_submodules() {
            Err(GitError::SubmoduleNotPushed { path, commit }) => {
                return Ok(Some(LandOutcome::SubmoduleNotPushed { submodule: path, commit }));
            }
            fetched => fetched.map_err(git_problem)?,
        }

        let mut refusal = self.judge_series(&candidate.landing)?;
        if self.job.fix && (refusal.is_some() || !candidate.landing.to_regenerate.is_empty()) {
            self.fix(candidate)?;
            let files = self.not_regenerated(candidate)?;
            if !files.is_empty() {
                return Ok(Some(LandOutcome::Conflict { files }));
            }
            refusal = self.judge_series(&candidate.landing)?;
        }
        if refusal.is_none() && !self.remarks.gaps.is_empty() && self.client.config()?.strict {
            let message = format!("nothing has landed, as {}", self.remarks.gaps.join("; "));
            let hint = "mend that file or the series; without `strict = true` in .mesh.toml this only warns";
            return Err(Problem::of(Code::Incomplete, message, hint));
        }
        self.stop_if_interrupted()?;
        match &self.job.request.check {
            Some(line) if refusal.is_none() => self.run_check(line, candidate),
            _ => Ok(refusal),
        }
    }

    fn judge_series(&mut self, landing: &Landing<'_>) -> Result<Option<LandOutcome>> {
        let options = check_options(self.client, landing.commit, landing.onto);
        let mut found = check(self.client.repo()?, &options).map_err(git_problem)?;

        let (faults, on_base): (Vec<_>, Vec<_>) = found.out_of_order.into_iter().partition(|fault| fault.added);
        describe::order_faults("refused", &on_base).into_iter().for_each(&mut *self.on_step);
        self.remarks.gaps = found.unread;
        if !faults.is_empty() {
            return Ok(Some(LandOutcome::OutOfOrder { faults }));
        }

        // A rival that has the number too loses it by landing second.
        found.clashes.retain(|clash| clash.added && matches!(clash.with, Holder::Tree { .. }));
        Ok((!found.clashes.is_empty()).then_some(LandOutcome::DuplicateNumber { clashes: found.clashes }))
    }

    fn fix(&mut self, candidate: &mut Candidate<'a>) -> Result<()> {
        let landing = &candidate.landing;
        let repairs = Repairs::for_landing(self.client, landing)?;
        if repairs.runs_a_command() {
            self.set_up(candidate)?;
        }
        let fixed = repairs.apply(candidate.workplace.as_ref(), self.on_step)?;
        if !fixed.is_empty() {
            let lines = describe::fixed(&fixed, false);
            candidate.landing.include_staged(&lines.join("\n")).map_err(git_problem)?;
            candidate.fixed = Some(fixed);
        }
        Ok(())
    }

    /// The generated files in conflict whose series' command wrote nothing in their place. Our side of them is missing.
    fn not_regenerated(&self, candidate: &Candidate<'a>) -> Result<Vec<String>> {
        let mut files = candidate.landing.to_regenerate.clone();
        let edited = candidate.fixed.as_ref().map_or(&[][..], |fixed| &fixed.edited);
        for series in &self.client.config()?.series {
            if candidate.landing.to_regenerate.iter().any(|path| series.regenerates(path) && edited.contains(path)) {
                files.retain(|path| !series.regenerates(path));
            }
        }
        Ok(files)
    }

    fn run_check(&mut self, line: &str, candidate: &mut Candidate<'a>) -> Result<Option<LandOutcome>> {
        let mut shell = self.set_up(candidate)?.shell(line);
        (self.on_step)(format!("checking: {line}"));
        // Standard output is for the outcome.
        let status = shell.stdin(Stdio::null()).stdout(io::stderr()).status().map_err(|error| {
            Problem::of(Code::CannotRun, format!("the check could not be started: {error}"), "put `sh` on PATH")
        })?;
        self.stop_if_interrupted()?;
        Ok((!status.success()).then(|| LandOutcome::CheckFailed { check: line.to_owned(), status: status.code() }))
    }

    /// Prepares the merge's worktree and runs `setup`, unless that is done.
    fn set_up<'c>(&mut self, candidate: &'c mut Candidate<'a>) -> Result<&'c Workplace<'a>> {
        if let Some(workplace) = candidate.workplace.take() {
            return Ok(candidate.workplace.insert(workplace));
        }
        let worktree = candidate.landing.worktree();
        // A landing that was killed has left its teardown undone.
        if let Some(earlier) = self.client.workplace(worktree)? {
            earlier.tear_down_or_warn(self.on_step);
        }

        let (workplace, prepared) = self.client.prepare(worktree)?;
        prepared.notes.iter().for_each(|note| (self.on_step)(format!("note: {note}")));
        if !prepared.kept.is_empty() {
            let paths = crate::describe::some_of(&prepared.kept, 5);
            (self.on_step)(format!("note: not copied or linked, as the merge has files there: {paths}"));
        }
        let workplace = candidate.workplace.insert(workplace);
        workplace.set_up(&mut self.interruptions, self.on_step)?;
        Ok(workplace)
    }

    fn stop_if_interrupted(&mut self) -> Result<()> {
        if self.interruptions.has_come(&self.client.runtime) {
            let message = "the landing was interrupted, and nothing has changed";
            return Err(Problem::of(Code::Interrupted, message, "land again"));
        }
        Ok(())
    }
}

/// For checking the series in the merge `commit`, which was made on `onto`.
pub(super) fn check_options(client: &Client, commit: Oid, onto: Oid) -> CheckOptions {
    let ours = Tree::Revision(commit.to_string());
    CheckOptions { ours, base: Some(onto.to_string()), cache: client.cache(), ..CheckOptions::default() }
}
