//! One candidate, from its making to its check: all that can refuse it, and what `--fix` repairs.

use std::time::Duration;

use mesh_core::problem::{Code, Problem};
use mesh_core::series::Holder;
use mesh_core::target::Target;
use mesh_git::land::{Candidate, Landing, Plan, Recipe, Trial};
use mesh_git::numbers::{self, CheckOptions, Fixed, Tree};
use mesh_git::{CONFIG_FILE, Config, GitError, Oid};

use super::{LandJob, LandOutcome, Say, Verdict, check};
use crate::git::describe;
use crate::git::number_fix::Repairs;
use crate::worktrees::Workplace;
use crate::worktrees::script::Stop;
use crate::{Client, Result, git_problem};

pub(super) struct Attempt<'a> {
    /// It has the settings of the commit that the candidate is built on.
    gate: &'a Client,
    job: &'a LandJob,
    plan: &'a Plan,
    say: Say<'a>,
    pub candidate: Candidate,
    pub changed: Vec<Target>,
    /// What `--fix` changed.
    pub fixed: Option<Fixed>,
    /// What could not be judged.
    pub gaps: Vec<String>,
    /// These two are made once something needs the files.
    landing: Option<Landing<'a>>,
    workplace: Option<Workplace<'a>>,
}

pub(super) fn recipe<'a>(job: &LandJob, config: &'a Config) -> Recipe<'a> {
    Recipe {
        strategy: job.strategy.unwrap_or(config.land.strategy),
        union: &config.land.union,
        regenerated: if job.fix { &config.series } else { &[] },
    }
}

pub(super) fn conflict(job: &LandJob, config: &Config, files: Vec<String>, say: Say<'_>) -> LandOutcome {
    if !job.fix && files.iter().all(|path| config.series.iter().any(|series| series.regenerates(path))) {
        say("note: only generated files conflict, and `meshctl land --fix` makes those again".to_owned());
    }
    LandOutcome::Conflict { files }
}

impl<'a> Attempt<'a> {
    /// The attempt, or the outcome if there is no candidate.
    pub fn begin(
        gate: &'a Client,
        job: &'a LandJob,
        plan: &'a Plan,
        trial: Trial,
        onto: Oid,
        say: Say<'a>,
    ) -> Result<Result<Self, LandOutcome>> {
        let candidate = match trial {
            Trial::Ready(candidate) => *candidate,
            Trial::Conflict { files } => return Ok(Err(conflict(job, gate.config()?, files, say))),
            Trial::AlreadyLanded => return Ok(Err(LandOutcome::AlreadyLanded { commit: onto.to_string() })),
        };
        candidate.notes.iter().for_each(|note| say(format!("note: {note}")));
        let (changed, gaps) = Default::default();
        Ok(Ok(Self { gate, job, plan, say, candidate, changed, fixed: None, gaps, landing: None, workplace: None }))
    }

    pub fn verdict(&self, outcome: LandOutcome) -> Verdict {
        let mut verdict = Verdict::from(outcome);
        verdict.gaps.clone_from(&self.gaps);
        verdict
    }

    /// Why the candidate must not land, short of its check.
    pub fn judge(&mut self, stop: Stop<'_>) -> Result<Option<LandOutcome>> {
        let changes = self.plan.changes(&self.candidate).map_err(git_problem)?;
        self.changed = changes.iter().map(|change| Target::file(&change.path)).collect();
        // Settings that cannot be read would stop every later landing.
        if changes.iter().any(|change| change.path == CONFIG_FILE) {
            let name = format!("{} merged with {}", self.plan.branch, self.plan.base);
            self.gate.repo()?.committed_config(self.candidate.commit, &name).map_err(git_problem)?;
        }
        if changes.iter().any(|change| change.is_submodule) {
            match self.landing()?.fetch_changed_submodules() {
                Err(GitError::SubmoduleNotPushed { path, commit }) => {
                    return Ok(Some(LandOutcome::SubmoduleNotPushed { submodule: path, commit }));
                }
                fetched => fetched.map_err(git_problem)?,
            }
        }

        let mut refusal = self.judge_series()?;
        if self.job.fix && (refusal.is_some() || !self.candidate.to_regenerate.is_empty()) {
            self.fix(stop)?;
            let files = self.not_regenerated()?;
            if !files.is_empty() {
                return Ok(Some(LandOutcome::Conflict { files }));
            }
            refusal = self.judge_series()?;
        }
        if refusal.is_none() && !self.gaps.is_empty() && self.gate.config()?.strict {
            let message = format!("nothing has landed, as {}", self.gaps.join("; "));
            let hint = "mend that file or the series; without `strict = true` in .mesh.toml this only warns";
            return Err(Problem::of(Code::Incomplete, message, hint));
        }
        Ok(refusal)
    }

    pub fn check_line(&self) -> Result<Option<&'a str>> {
        Ok(self.job.request.check.as_deref().or(self.gate.config()?.check.as_deref()))
    }

    /// Prepares the files and runs the check, if there is one. With the seat, it is given the `fence`.
    ///
    /// Returns the refusal if it does not pass, and an error if `stop` comes first.
    pub fn check(&mut self, fence: Option<u64>, stop: Stop<'_>) -> Result<Option<Verdict>> {
        let Some(line) = self.check_line()? else { return Ok(None) };
        let mut shell = self.set_up(stop)?.shell(line);
        match fence {
            Some(fence) => shell.env("MESH_FENCE", fence.to_string()),
            None => shell.env_remove("MESH_FENCE"),
        };

        (self.say)(format!("checking: {line}"));
        let limit = self.job.check_timeout(self.gate.config()?).unwrap_or(Duration::MAX);
        let Some((outcome, log)) = check::run(self.gate, line, shell, &self.plan.branch, limit, stop)? else {
            return Ok(None);
        };
        let mut verdict = self.verdict(outcome);
        verdict.check_log = Some(log);
        Ok(Some(verdict))
    }

    fn judge_series(&mut self) -> Result<Option<LandOutcome>> {
        if self.gate.config()?.series.is_empty() {
            return Ok(None);
        }
        let options = check_options(self.gate, self.candidate.commit, self.candidate.onto);
        let mut found = numbers::check(self.gate.repo()?, &options).map_err(git_problem)?;

        let (faults, on_base): (Vec<_>, Vec<_>) = found.out_of_order.into_iter().partition(|fault| fault.added);
        describe::order_faults("refused", &on_base).into_iter().for_each(self.say);
        self.gaps = found.unread;
        if !faults.is_empty() {
            return Ok(Some(LandOutcome::OutOfOrder { faults }));
        }

        // A rival that has the number too loses it by landing second.
        found.clashes.retain(|clash| clash.added && matches!(clash.with, Holder::Tree { .. }));
        Ok((!found.clashes.is_empty()).then_some(LandOutcome::DuplicateNumber { clashes: found.clashes }))
    }

    fn fix(&mut self, stop: Stop<'_>) -> Result<()> {
        let (gate, say) = (self.gate, self.say);
        let to_regenerate = self.candidate.to_regenerate.clone();
        let repairs = Repairs::for_landing(gate, self.landing()?, &to_regenerate)?;
        if repairs.runs_a_command() {
            self.set_up(stop)?;
        }

        let fixed = repairs.apply(self.workplace.as_ref(), stop, &mut |line| say(line))?;
        if let Some(landing) = self.landing.as_mut().filter(|_| !fixed.is_empty()) {
            let note = describe::fixed(&fixed, false).join("\n");
            landing.include_staged(&mut self.candidate, &note).map_err(git_problem)?;
            self.fixed = Some(fixed);
        }
        Ok(())
    }

    /// The generated files in conflict whose series' command wrote nothing in their place. Our side of them is missing.
    fn not_regenerated(&self) -> Result<Vec<String>> {
        let mut files = self.candidate.to_regenerate.clone();
        let edited = self.fixed.as_ref().map_or(&[][..], |fixed| &fixed.edited);
        for series in &self.gate.config()?.series {
            if self.candidate.to_regenerate.iter().any(|path| series.regenerates(path) && edited.contains(path)) {
                files.retain(|path| !series.regenerates(path));
            }
        }
        Ok(files)
    }

    fn landing(&mut self) -> Result<&Landing<'a>> {
        let landing = match self.landing.take() {
            Some(landing) => landing,
            None => self.plan.check_out(&self.candidate).map_err(git_problem)?,
        };
        Ok(self.landing.insert(landing))
    }

    /// Prepares the candidate's worktree and runs `setup`, unless that is done.
    fn set_up(&mut self, stop: Stop<'_>) -> Result<&Workplace<'a>> {
        if let Some(workplace) = self.workplace.take() {
            return Ok(self.workplace.insert(workplace));
        }
        let (gate, mut say) = (self.gate, self.say);
        let landing = self.landing()?;
        let (workplace, prepared) = gate.prepare(landing.worktree())?;
        landing.note_build().map_err(git_problem)?;
        prepared.notes.iter().for_each(|note| say(format!("note: {note}")));
        if !prepared.kept.is_empty() {
            let paths = crate::describe::some_of(&prepared.kept, 5);
            say(format!("note: not copied or linked, as the merge has files there: {paths}"));
        }
        let workplace = self.workplace.insert(workplace);
        workplace.set_up(stop, &mut say).map_err(super::mention_own_settings)?;
        Ok(workplace)
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some(workplace) = &self.workplace {
            workplace.tear_down_or_warn(&mut self.say);
        }
    }
}

/// For checking the series in the merge `commit`, which was made on `onto`.
pub(in crate::git) fn check_options(client: &Client, commit: Oid, onto: Oid) -> CheckOptions {
    let ours = Tree::Revision(commit.to_string());
    CheckOptions { ours, base: Some(onto.to_string()), cache: client.cache(), ..CheckOptions::default() }
}
