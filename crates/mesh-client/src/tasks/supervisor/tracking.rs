//! Following each task's process, from picking it up to its end.

use mesh_core::problem::{Code, Problem};
use mesh_core::supervisor::{MAX_FAILURES_IN_A_NIGHT, MAX_FAILURES_IN_A_ROW, Relaunch};
use mesh_core::task::{self, Status};
use mesh_os::process;
use mesh_proto::Task;

use super::{Launched, Supervisor, is_ours, status};
use crate::tasks::{TaskAction, describe, job};
use crate::{Client, Options, Result};

impl Supervisor<'_> {
    /// Starts tracking the tasks that an earlier supervisor left on this node, or that a person has handed back.
    pub(super) fn adopt(&mut self, tasks: &[Task]) -> Result<()> {
        for task in tasks.iter().filter(|task| is_ours(task)) {
            if self.launched.contains_key(&task.id) || (self.room(tasks) == 0 && !self.has_process(task.id)?) {
                continue;
            }
            // The list may be a moment old, and show a task whose end has just been reported.
            if self.client.task(task.id)?.task.as_ref().is_some_and(is_ours) {
                (self.tell)(task, format!("picked up: {}", describe::headline(task)));
                self.write_job(task.id, None)?;
                self.launched.insert(task.id, Launched::default());
            }
        }
        Ok(())
    }

    fn has_process(&self, id: u64) -> Result<bool> {
        Ok(job::lock(&job::folder_of(self.client, id)?)?.is_none())
    }

    /// Deals with each task whose process has ended: starts it again, or reports how the task ended.
    pub(super) fn reap(&mut self, open_tasks: &[Task]) -> Result<()> {
        for id in self.launched.keys().copied().collect::<Vec<_>>() {
            self.report_if_closed(id, open_tasks)?;

            let Launched { process, at, count, is_reported, .. } = self.launched[&id];
            if process.is_some_and(|process| process::is_alive(&process)) || self.has_process(id)? {
                continue;
            }

            let task = self.client.task(id)?.task.unwrap_or_default();
            if !is_ours(&task) {
                self.finish(id, &task, is_reported, open_tasks)?;
                continue;
            }
            if self.shift.state().halt(self.policy.budget).is_some() {
                self.launched.remove(&id);
                continue;
            }
            match Relaunch::decide(count, self.options.retries, at.map(|at| at.elapsed())) {
                Relaunch::Now => self.launch(&task)?,
                Relaunch::Later => {}
                Relaunch::GiveUp => self.give_up(id)?,
            }
        }
        Ok(())
    }

    /// Does not wait for the task's process to end, or a task that depends on this one would seem to start first.
    fn report_if_closed(&mut self, id: u64, open_tasks: &[Task]) -> Result<()> {
        if let Some(launched) = self.launched.get_mut(&id).filter(|launched| !launched.is_reported)
            && open_tasks.iter().all(|open| open.id != id)
            && let Some(closed) = self.client.task(id)?.task.filter(|task| task.state == "closed")
        {
            launched.is_reported = true;
            (self.tell)(&closed, describe::headline(&closed));
        }
        Ok(())
    }

    /// Stops tracking a task that is no longer supervised here. Fails if too many in a row came to nothing.
    fn finish(&mut self, id: u64, task: &Task, is_reported: bool, open_tasks: &[Task]) -> Result<()> {
        self.launched.remove(&id);
        if !is_reported {
            let is_explained = task.known_status().is_some_and(Status::needs_person);
            let why = task
                .notes
                .last()
                .filter(|_| task.state != "closed" && !is_explained)
                .map(|note| format!("; {}", note.text));
            (self.tell)(task, describe::headline(task) + &why.unwrap_or_default());
        }
        self.clean_up_worktree(task)?;

        let unprepared = job::take_preparation_failure(self.client, id)?;
        let has_failed = match self.policy.land {
            true => task.has_status(Status::Failed),
            false => task.state == "draft" && !task.has_status(Status::Asking),
        };
        self.failures.record(has_failed || unprepared.is_some());
        if let Some(problem) = unprepared.filter(|_| self.failures.is_too_long()) {
            let message = format!("no worktree can be prepared, so no more tasks are taken: {}", problem.message);
            return Err(Problem { message, ..problem });
        }

        let most = if self.policy.land { MAX_FAILURES_IN_A_NIGHT } else { MAX_FAILURES_IN_A_ROW };
        // At the end of a night, only the tasks that fail slowly are left.
        let has_more_to_lose = !self.policy.land || open_tasks.iter().any(|task| status(task).can_be_taken());
        if self.failures.has_reached(most) && has_more_to_lose {
            let message =
                format!("{most} tasks in a row came to nothing, so no more are taken; the last: {}", task.reason);
            let hint = format!(
                "read `meshctl task log {id}`, and see that the worker runs and the base passes its check; \
                 `meshctl task retry --failed` then brings them back"
            );
            return Err(Problem::of(Code::WorkersFailing, message, hint));
        }
        Ok(())
    }

    /// For a fault that stops a task's own process before it can count an attempt.
    fn give_up(&self, id: u64) -> Result<()> {
        let holder = Options { session: Some(task::seat(id).to_string()), agent: None, ..self.client.options.clone() };
        let why = format!("its process keeps failing; see {}", job::folder_of(self.client, id)?.display());
        Client::new(holder)?.change_task(id, TaskAction::Rest, &why).map(drop)
    }
}
