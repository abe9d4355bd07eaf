//! The ways in which a task leaves its supervisor: closed, failed, asking, or given back.

use mesh_core::text::{clip, count};
use mesh_git::workshop::Work;
use mesh_git::{Oid, Repo};
use mesh_proto::{Task, TaskChange};

use super::{Next, Worker, memory};
use crate::tasks::TaskAction;
use crate::{Result, git_problem};

pub(super) const LANDED_WITH_LEFTOVERS: &str =
    "its commits have landed, but its worktree still has uncommitted changes";
const FOUND_ON_BASE: &str = "its supervisor found its work on the base";
/// Well within a note.
const MOST_REASON_CHARS: usize = 2_000;

impl Worker<'_> {
    /// Closes the task if `work` has landed, and leaves it to a person if that is in doubt. `None` if neither.
    pub(super) fn end_if_landed(&mut self, worktree: &Repo, work: Work) -> Result<Option<Next>> {
        let doubt = match work {
            Work::Landed(commit) if self.job.policy.review && memory::read(worktree).approved.is_none() => {
                return self.close(commit, "its worker put it on the base itself, with no review").map(Some);
            }
            Work::Landed(commit) => return self.close(commit, FOUND_ON_BASE).map(Some),
            // Another worker might do the whole task again.
            Work::Unmerged => self.has_landed_its_commits(worktree)?.then(|| LANDED_WITH_LEFTOVERS.to_owned()),
            Work::None => self.unclear_landing(worktree)?,
        };
        doubt.map(|why| self.leave(TaskAction::Rest, &why)).transpose()
    }

    /// A process or a machine may have gone between its push and closing the task, which must not be done twice.
    pub(super) fn close_if_landed_earlier(&mut self, task: &Task) -> Result<bool> {
        let Some(commit) = task.landing.as_ref().and_then(|landing| Oid::from_hex(&landing.commit)) else {
            return Ok(false);
        };
        let mainlines = self.client.mainlines()?;
        mainlines.fetch().map_err(git_problem)?;
        // After a forge's squash, only the pushed branch has that commit.
        self.pushed_tip(task, &mainlines)?;
        let Some(landed) = mainlines.landing_of(commit).map_err(git_problem)? else { return Ok(false) };
        self.close(landed, FOUND_ON_BASE).map(|_| true)
    }

    pub(super) fn close(&mut self, commit: Oid, note: &str) -> Result<Next> {
        let task = self.client.task(self.job.task)?.task.unwrap_or_default();
        if task.ours && !task.children.is_empty() {
            return self.leave(TaskAction::Drop, &format!("its own work is done in {}", commit.short()));
        }
        // What a supervisor has committed is the task's work, even if it lies only in `shared` files.
        let verified = self.client.finish_task_if(task.id, &commit.to_string(), note, task.landing.is_none())?;
        match verified.reply.reasons.first() {
            Some(reason) => self.leave(TaskAction::Rest, &format!("its worker's commits have landed, but {reason}")),
            None => Ok(Next::Now),
        }
    }

    /// After the last attempt: a task with unmerged work stays taken, so that its paths still block. One with none
    /// becomes a draft.
    pub(super) fn give_up(&mut self, task: &Task, work: Work) -> Result<Next> {
        let attempts = count(task.attempts as usize, "attempt");
        let why = match &self.last_cause {
            Some(cause) => format!("it failed in {attempts}; in the last, {cause}"),
            None => format!("it failed in {attempts}; see its notes"),
        };
        self.leave(if work == Work::Unmerged { TaskAction::Rest } else { TaskAction::Draft }, &why)
    }

    /// Frees the slot of a task that asks, now that its worker has stopped.
    pub(super) fn park(&mut self, task: &Task) -> Result<Next> {
        self.push_or_warn(task);
        let has_no_work = !self.has_work(task)?;
        self.client.send_change("park", TaskChange { id: task.id, has_no_work, ..TaskChange::default() })?;
        self.is_resuming = true;
        Ok(Next::Now)
    }

    pub(super) fn leave(&mut self, action: TaskAction, why: &str) -> Result<Next> {
        self.leave_by(&action.name(), why)
    }

    /// `action` is as the node names it.
    pub(super) fn leave_by(&mut self, action: &str, why: &str) -> Result<Next> {
        // Anyone may drop a task, so this process would otherwise drop it for its next holder.
        let task = self.client.confirm_task(self.job.task)?;
        self.push_or_warn(&task);

        (self.say)(why.to_owned());
        let text = clip(why, MOST_REASON_CHARS).into_owned();
        self.client.send_change(action, TaskChange { id: task.id, text, ..TaskChange::default() })?;
        // A person may hand it back before the next step.
        self.is_resuming = true;
        Ok(Next::Now)
    }
}
