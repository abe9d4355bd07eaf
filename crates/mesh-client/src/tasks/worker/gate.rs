//! Waiting until a worker or reviewer may start: for a free slot, and for a pause to end.

use std::time::{Duration, Instant};

use mesh_core::supervisor::Pause;
use mesh_core::task::Status;
use mesh_core::time::millis;
use mesh_git::Repo;
use mesh_git::workshop::Work;
use mesh_proto::task_progress::Phase;
use mesh_proto::{Task, TaskProgress, TaskUsage, TasksRequest};

use super::{Next, Worker};
use crate::tasks::TaskAction;
use crate::tasks::shift::{Entry, Pass};
use crate::{Result, git_problem};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often it asks whether the task is still its own, and whether another machine could do it.
const ASK_EVERY: Duration = Duration::from_secs(2);
/// A shorter pause is not worth moving a task for.
const LONG_PAUSE: Duration = Duration::from_secs(10);
/// A pause is booked in pieces, so that a report in the middle of it counts what has passed.
const BOOK_EVERY: Duration = Duration::from_secs(10 * 60);

impl Worker<'_> {
    /// The pass, or what to do instead.
    pub(super) fn wait_for_pass(&mut self, worktree: &Repo) -> Result<Result<Pass, Next>> {
        let mut shown: Option<Pause> = None;
        let mut asked: Option<Instant> = None;
        let mut unbooked_since = mesh_os::now();
        let outcome = loop {
            let pause = match self.shift.try_enter(self.job.slots, self.job.policy.budget)? {
                Entry::Go(pass) => break Ok(pass),
                Entry::Halted(halt) => break Err(self.wait_for_next_supervisor(worktree, halt.describe())?),
                Entry::Paused(pause) => Some(pause),
                Entry::Busy => None,
            };
            // Until then the ledger may know neither this process nor its worktree, and would count the task as lost.
            if asked.is_none() && self.hold(worktree.root(), false)?.is_none() {
                break Err(Next::Now);
            }

            if pause != shown || (shown.is_some() && mesh_os::now().since(unbooked_since) >= BOOK_EVERY) {
                let waited = shown.as_ref().map(|_| mesh_os::now().since(unbooked_since));
                self.show_pause(pause.as_ref(), waited);
                if let Some(pause) = pause.as_ref().filter(|pause| shown.as_ref() != Some(pause)) {
                    (self.say)(format!("paused until {:.19}Z: {}", pause.until.rfc3339(), pause.why));
                }
                unbooked_since = mesh_os::now();
                shown = pause;
            }
            if asked.is_none_or(|asked| asked.elapsed() >= ASK_EVERY) {
                asked = Some(Instant::now());
                if self.has_left(worktree, shown.as_ref())? {
                    break Err(Next::Now);
                }
            }
            if !self.sleep(POLL_INTERVAL) {
                break Err(Next::Never);
            }
        };

        if shown.is_some() {
            self.client.show_progress(self.job.task, limited_for(Some(mesh_os::now().since(unbooked_since))));
        }
        Ok(outcome)
    }

    /// `waited` is the time in an earlier pause that has not been booked.
    fn show_pause(&self, pause: Option<&Pause>, waited: Option<Duration>) {
        let mut progress = limited_for(waited);
        progress.set_phase(if pause.is_some() { Phase::Paused } else { Phase::Working });
        progress.until_ms = pause.map(|pause| pause.until.0);
        progress.why = pause.map(|pause| pause.why.clone()).unwrap_or_default();
        self.client.show_progress(self.job.task, progress);
    }

    /// Whether the task has been taken away, or is now given back for a machine that is not paused.
    fn has_left(&mut self, worktree: &Repo, pause: Option<&Pause>) -> Result<bool> {
        let list = match self.client.ask_for_tasks(TasksRequest { ids: vec![self.job.task], ..Default::default() }) {
            Err(problem) if problem.is_transient() => return Ok(false),
            list => list?,
        };
        let Some(task) = list.tasks.first().filter(|task| task.ours && task.supervised) else { return Ok(true) };
        if task.has_status(Status::Asking) {
            return Ok(true);
        }

        let is_long = pause.is_some_and(|pause| pause.until.since(mesh_os::wall_time()) >= LONG_PAUSE);
        let mut others = list.supervisors.iter().filter(|other| !other.local);
        let is_wanted = is_long && others.any(|other| other.state == "running" && other.workers < other.slots);
        if is_wanted && self.can_move(worktree, task)? {
            (self.say)("this machine is paused, so another takes the task".to_owned());
            return self.leave(TaskAction::Drop, "").map(|_| true);
        }
        Ok(false)
    }

    /// Whether another machine would have all of its work.
    fn can_move(&self, worktree: &Repo, task: &Task) -> Result<bool> {
        if self.work_state(worktree, false)? == Work::None {
            return Ok(true);
        }
        let is_all_pushed =
            || Ok(worktree.changed_paths()?.is_empty() && worktree.shared_tip()? == Some(worktree.head()?));
        Ok(task.pushed_to.is_some() && is_all_pushed().map_err(git_problem)?)
    }

    /// Only a task with work stays here.
    fn wait_for_next_supervisor(&mut self, worktree: &Repo, why: String) -> Result<Next> {
        if self.work_state(worktree, false)? == Work::None {
            return self.leave(TaskAction::Drop, &why);
        }
        (self.say)(why.clone());
        let progress = TaskProgress { phase: Phase::Paused.into(), why, ..TaskProgress::default() };
        self.client.show_progress(self.job.task, progress);
        Ok(Next::Never)
    }
}

fn limited_for(span: Option<Duration>) -> TaskProgress {
    let usage = |span| TaskUsage { at_ms: mesh_os::wall_time().0, limited_ms: millis(span), ..TaskUsage::default() };
    TaskProgress { usage: span.map(usage), ..TaskProgress::default() }
}
