//! Committing a worker's changes and landing them, or handing a refusal back to the worker.

use mesh_core::problem::{Code, Problem};
use mesh_core::target::Target;
use mesh_core::text::{clip, count};
use mesh_git::workshop::Committed;
use mesh_git::{Oid, Repo};
use mesh_proto::task_progress::Phase;
use mesh_proto::{Path, Task, TaskLanding, TaskProgress};

use super::{Next, RETRY_AFTER, Worker, memory};
use crate::describe::some_of;
use crate::git::land::TaskWork;
use crate::git::{LandJob, LandOutcome, Landed};
use crate::tasks::brief::quoted;
use crate::{Result, git_problem};

/// How many files a note names, and how many a brief does.
const NAMED_IN_NOTE: usize = 5;
const NAMED_IN_BRIEF: usize = 200;
const MOST_SUBJECT_CHARS: usize = 200;

/// Work that is committed.
#[derive(Clone)]
pub(super) struct Delivery {
    pub tip: Oid,
    /// Where it leaves the base.
    pub fork_point: Oid,
    /// The changes outside the task's scope, which stay uncommitted.
    pub left: Vec<String>,
}

impl Worker<'_> {
    pub(super) fn commit(&mut self, worktree: &Repo) -> Result<Next> {
        // The worker's session may have ended, and the task's claim with it.
        let Some(task) = self.hold(worktree.root(), false)? else { return Ok(Next::After(RETRY_AFTER)) };
        worktree.clear_stale_locks();
        if let Some(operation) = worktree.unfinished_operation() {
            return self.fail_attempt(Some(worktree), &format!("its worker left a {operation} unfinished"), "");
        }
        let base = self.client.mainlines()?.base_tip().map_err(git_problem)?;
        let unresolved = worktree.unresolved_files(base).map_err(git_problem)?;
        if !unresolved.is_empty() {
            let cause =
                format!("conflict markers or unresolved conflicts remain in {}", some_of(&unresolved, NAMED_IN_NOTE));
            return self.fail_attempt(Some(worktree), &cause, &how_to_resolve(&unresolved));
        }

        let scope = self.scope(worktree, &task)?;
        let is_in_scope =
            |path: &str| scope.is_empty() || scope.iter().any(|target| target.contains(&Target::file(path)));
        let moved = worktree.moved_out(is_in_scope).map_err(git_problem)?;
        if !moved.is_empty() {
            let cause = format!("its worker moved files out of its paths, to {}", some_of(&moved, NAMED_IN_NOTE));
            return self.fail_attempt(Some(worktree), &cause, "Move them back, or claim the new paths with --scope.");
        }

        let inside = self.inside(worktree.root())?;
        let left = match inside.repo()?.commit_changes(is_in_scope, &message(&task)).map_err(git_problem)? {
            Committed::Done { left } => left,
            Committed::Refused(output) => {
                (self.say)(output.trim().to_owned());
                return self.fail_attempt(
                    Some(worktree),
                    "git or one of its hooks refused the commit",
                    &quoted(&output),
                );
            }
        };

        let missed: Vec<_> = left.iter().filter(|path| is_in_scope(path)).collect();
        if !missed.is_empty() {
            let cause = format!("some of its changes could not be committed: {}", some_of(&missed, NAMED_IN_NOTE));
            let causes =
                "That happens to a nested repository, a name that is not UTF-8, and a file that a hook rewrites.";
            return self.fail_attempt(Some(worktree), &cause, causes);
        }

        let tip = worktree.head().map_err(git_problem)?;
        let delivery = Delivery { tip, fork_point: worktree.fork_point(base, tip).map_err(git_problem)?, left };
        if worktree.have_same_files(delivery.fork_point, tip).map_err(git_problem)? {
            return self.after_no_change(worktree, &delivery);
        }

        self.push_or_warn(&task);
        self.delivery = Some(delivery);
        self.course.advance();
        Ok(Next::Now)
    }

    /// What the edit guard lets the worker change. Empty for a task with no paths, which may change anything.
    fn scope(&self, worktree: &Repo, task: &Task) -> Result<Vec<Target>> {
        let mut scope = Path::read_all(task.targets.clone());
        if !scope.is_empty() {
            scope.extend(memory::read(worktree).scope);
            scope.extend(self.client.config()?.shared.iter().cloned());
        }
        Ok(scope)
    }

    fn after_no_change(&mut self, worktree: &Repo, delivery: &Delivery) -> Result<Next> {
        // That is also how work looks that has landed.
        let work = self.work_state(worktree, false)?;
        if let Some(next) = self.end_if_landed(worktree, work)? {
            return Ok(next);
        }

        let denial = self.denial.as_deref().unwrap_or_default();
        let cause = match delivery.left.as_slice() {
            [] => format!("its worker finished with no change{denial}"),
            left => format!("its worker changed only what lies outside its paths: {}", some_of(left, NAMED_IN_NOTE)),
        };
        self.fail_attempt(Some(worktree), &cause, "If the task needs no change, or needs other paths, ask a person.")
    }

    pub(super) fn land(&mut self, worktree: &Repo, delivery: &Delivery) -> Result<Next> {
        // Before the push, so that no later holder does the task again.
        self.record_landing(delivery, Phase::Landing)?;
        (self.say)(format!("landing {}", delivery.tip.short()));

        let mut job = LandJob { ttl: self.job.ttl, ..LandJob::default() };
        // A forge merges a pull request as it is.
        job.fix = !self.client.with_base_settings()?.config()?.land.pr;
        job.task = Some(TaskWork { id: self.job.task, commit: delivery.tip.to_string() });
        let landed = match self.inside(worktree.root())?.land_job(job, |_| {}, self.say) {
            Err(problem) if is_about_the_work(&problem) => {
                (self.say)(problem.message.clone());
                let cause = format!("its landing ended with the error {}", problem.code);
                return self.fail_attempt(Some(worktree), &cause, &quoted(&problem.message));
            }
            landed => landed?,
        };

        crate::git::describe::landing_facts(&landed).into_iter().for_each(self.say);
        match &landed.outcome {
            LandOutcome::Landed { .. } | LandOutcome::AlreadyLanded { .. } => {
                self.close(delivery.tip, &landed_note(delivery))
            }
            LandOutcome::PrOpen => {
                let url = landed.pull_request.map(|request| request.url).unwrap_or_default();
                self.leave_by("submit", &format!("its pull request waits to be merged: {url}"))
            }
            // The wait for the queue ran out, which says nothing of the work.
            LandOutcome::Refused if landed.held_paths.is_empty() => Ok(Next::After(RETRY_AFTER)),
            _ => self.after_refusal(worktree, &landed),
        }
    }

    /// Merges the base in, so that the worker sees the files that were refused.
    fn after_refusal(&mut self, worktree: &Repo, landed: &Landed) -> Result<Next> {
        let Landed { base, .. } = landed;
        let mut details = match &landed.check_log {
            Some(log) => format!("The check's output ends:\n\n{}", quoted(&log.output.join("\n"))),
            None => quoted(&crate::git::describe::landing_facts(landed).join("\n")),
        };
        let tip = self.client.mainlines()?.base_tip().map_err(git_problem)?;
        let mut merged = worktree.merge_in(tip, base);
        if merged.is_err() && !worktree.changed_paths().map_err(git_problem)?.is_empty() {
            const STASHED: &str =
                "changes outside its paths were in the way of a merge, and are now in `git stash list`";
            worktree.stash_changes(&format!("left by task {}", self.job.task)).map_err(git_problem)?;
            self.note(STASHED);
            details += &format!("\n\nThis task's {STASHED}.");
            merged = worktree.merge_in(tip, base);
        }
        details += &match merged {
            Ok(conflicts) if conflicts.is_empty() => format!("\n\nThis worktree now has the latest of {base}."),
            Ok(conflicts) => format!("\n\n{base} has been merged into this worktree. {}", how_to_resolve(&conflicts)),
            Err(error) => format!("\n\n{base} could not be merged into this worktree: {error}"),
        };

        self.fail_attempt(Some(worktree), &cause_of(landed), &details)
    }

    /// Without `--land`, a person merges the work.
    pub(super) fn submit(&mut self, worktree: &Repo, delivery: &Delivery) -> Result<Next> {
        self.record_landing(delivery, Phase::Unchanged)?;
        let branch = worktree.branch().unwrap_or_else(|| delivery.tip.short());
        let approved = if self.job.policy.review { " and approved" } else { "" };
        self.leave_by("submit", &format!("its work is committed{approved} on {branch}, and waits for `meshctl land`"))
    }

    fn record_landing(&self, delivery: &Delivery, phase: Phase) -> Result<()> {
        self.client.confirm_task(self.job.task)?;
        let landing = TaskLanding { commit: delivery.tip.to_string(), onto: delivery.fork_point.to_string() };
        let progress = TaskProgress { phase: phase.into(), landing: Some(landing), ..TaskProgress::default() };
        self.client.report_progress(self.job.task, progress)
    }
}

/// Whether a landing's error is one that a change to the work can have caused.
fn is_about_the_work(problem: &Problem) -> bool {
    [Code::BadConfig, Code::SetupFailed, Code::CannotFix, Code::Incomplete].into_iter().any(|code| problem.is(code))
}

fn message(task: &Task) -> String {
    let subject = task.title.trim().lines().next().unwrap_or_default();
    format!("{}\n\nTask: {}", clip(subject, MOST_SUBJECT_CHARS), task.id)
}

fn landed_note(Delivery { left, .. }: &Delivery) -> String {
    match left.len() {
        0 => "its supervisor landed it".to_owned(),
        files => format!(
            "its supervisor landed it, without {} outside its paths, which its worktree keeps: {}",
            count(files, "change"),
            some_of(left, NAMED_IN_NOTE)
        ),
    }
}

pub(super) fn how_to_resolve(files: &[String]) -> String {
    format!(
        "These files conflict: {}. Edit each so that it keeps what both sides meant, and remove its conflict markers. \
         One with no markers is binary or was deleted by one side: write it again, or delete it, to decide.",
        some_of(files, NAMED_IN_BRIEF)
    )
}

/// It names files, and quotes nothing of the check's output.
fn cause_of(landed: &Landed) -> String {
    match &landed.outcome {
        LandOutcome::Conflict { files } => {
            format!("its work conflicts with {} in {}", landed.base, some_of(files, NAMED_IN_NOTE))
        }
        LandOutcome::CheckFailed { check, .. } => format!("the check `{}` failed", clip(check, 200)),
        LandOutcome::CheckTimedOut { check, .. } => format!("the check `{}` timed out", clip(check, 200)),
        LandOutcome::Refused => {
            format!("its work changes what others hold: {}", some_of(&landed.held_paths, NAMED_IN_NOTE))
        }
        outcome => format!("its landing was refused: {}", crate::git::land::why(outcome)),
    }
}
