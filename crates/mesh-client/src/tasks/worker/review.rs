//! Having a fresh agent judge the committed work, in a copy that is thrown away.

use mesh_core::problem::{Code, Problem};
use mesh_core::supervisor::Verdict;
use mesh_core::text::clip;
use mesh_git::Repo;
use mesh_git::land::{LandOptions, Plan, Recipe, Trial};
use mesh_proto::Task;
use mesh_proto::task_progress::Phase;

use super::delivery::Delivery;
use super::running::{Assignment, Ending};
use super::{Letter, Next, RETRY_AFTER, Worker, memory};
use crate::tasks::TaskAction;
use crate::tasks::brief::quoted;
use crate::tasks::shift::Pass;
use crate::{Result, git_problem};

/// A longer diff is cut, and the reviewer is told how to read the rest.
const DIFF_BYTES: usize = 200 << 10;
const MOST_FINDINGS_CHARS: usize = 20_000;

impl Worker<'_> {
    pub(super) fn review(&mut self, worktree: &Repo, task: &Task, delivery: &Delivery) -> Result<Next> {
        let commit = delivery.tip.to_string();
        if memory::read(worktree).approved.as_ref() == Some(&commit) {
            self.course.advance();
            return Ok(Next::Now);
        }

        let pass = match self.wait_for_pass(worktree)? {
            Ok(pass) => pass,
            Err(next) => return Ok(next),
        };
        self.show_phase(Phase::Reviewing);
        (self.say)(format!("reviewing {}", delivery.tip.short()));
        let state = || Ok((worktree.head()?, worktree.changed_paths()?));
        let before = state().map_err(git_problem)?;
        let ending = self.run_reviewer(worktree, task, delivery, pass)?;
        if state().map_err(git_problem)? != before {
            let why = format!(
                "its worktree changed while {} was being reviewed, so nothing has landed",
                delivery.tip.short()
            );
            return self.leave(TaskAction::Rest, &why);
        }

        let verdict = match ending {
            Ending::CutOff => return Ok(Next::After(RETRY_AFTER)),
            Ending::Exited(0) => self.outbox.read(Letter::Review)?.as_deref().and_then(Verdict::read),
            Ending::Exited(code) => return Err(no_verdict(&format!("exited with {code}"))),
            Ending::Overran(overrun) => return Err(no_verdict(&overrun.describe())),
        };
        match verdict
            .ok_or_else(|| no_verdict("wrote neither `approve` nor `changes` as the first line of MESH_REVIEW"))?
        {
            Verdict::Approve => {
                (self.say)("the reviewer approves".to_owned());
                memory::update(worktree, |memory| memory.approved = Some(commit))?;
                self.course.advance();
                Ok(Next::Now)
            }
            Verdict::Changes(findings) => {
                let findings = clip(&findings, MOST_FINDINGS_CHARS);
                findings.lines().for_each(|line| (self.say)(format!("review: {line}")));
                let details = format!("The reviewer's findings:\n\n{}", quoted(&findings));
                self.fail_attempt(Some(worktree), "the review asked for changes", &details)
            }
        }
    }

    fn run_reviewer(&self, worktree: &Repo, task: &Task, delivery: &Delivery, pass: Pass) -> Result<Ending> {
        let Delivery { tip, fork_point, .. } = *delivery;
        let diff = worktree.patch(fork_point, tip, &[], DIFF_BYTES).map_err(git_problem)?;
        let brief = self.client.review_brief(task, fork_point, &diff, &self.outbox)?;

        // Not among the worktrees that `land` keeps, where what a reviewer leaves could decide a later check.
        let options = LandOptions { scratch_in: Some(self.folder.join("review")), ..LandOptions::default() };
        let plan = Plan::new(worktree, &options).map_err(git_problem)?;
        let Trial::Ready(candidate) = plan.try_onto(tip, fork_point, Recipe::default()).map_err(git_problem)? else {
            return Err(no_verdict("could not be given a copy of the work"));
        };
        let copy = plan.check_out(&candidate).map_err(git_problem)?;
        let assignment = Assignment { task, tree: copy.worktree(), brief, is_review: true, resumes: None, pass };
        let run = self.run_assignment(assignment);

        drop(copy);
        plan.take_kept().iter().map(crate::git::land::describe_kept).for_each(self.say);
        Ok(run?.ending)
    }
}

/// It says nothing of the work, so the review is tried again, and no attempt is used.
fn no_verdict(how: &str) -> Problem {
    let message = format!("the review gave no verdict: the reviewer {how}");
    Problem::of(Code::NoVerdict, message, "nothing has landed; mend the reviewer, and retry the task")
}
