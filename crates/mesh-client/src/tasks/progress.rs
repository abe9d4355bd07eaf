//! What the holder of a supervised task tells the ledger, and asks the leader.

use mesh_core::problem::{Code, Problem};
use mesh_proto::{Task, TaskChange, TaskProgress, TasksRequest};

use super::first;
use crate::{Client, Result};

impl Client {
    /// The task, if the leader confirms that it is still the caller's to work on.
    pub(crate) fn confirm_task(&self, id: u64) -> Result<Task> {
        let task =
            first(self.ask_for_tasks(TasksRequest { ids: vec![id], for_supervisor: true, ..Default::default() })?);
        if task.ours && task.supervised {
            return Ok(task);
        }
        let message = format!("task {id} is no longer this supervisor's, so nothing was pushed");
        Err(Problem::of(Code::ClaimLost, message, format!("see `meshctl task show {id}`")))
    }

    pub(super) fn report_progress(&self, id: u64, progress: TaskProgress) -> Result<()> {
        self.send_change("progress", TaskChange { id, progress: Some(progress), ..TaskChange::default() }).map(drop)
    }

    /// For what is only shown, and so must not hold up the work.
    pub(super) fn show_progress(&self, id: u64, progress: TaskProgress) {
        match self.report_progress(id, progress) {
            Err(problem) if problem.is(Code::NeedsLevel) => tracing::debug!(%problem, "the progress is not shown"),
            Err(problem) => tracing::warn!(%problem, "the progress is not shown"),
            Ok(()) => {}
        }
    }
}

/// The branch of the remote that holds the task's work. Any member can write that name, so only a task's branch counts.
pub(super) fn pushed_branch(task: &Task) -> Option<&str> {
    let is_plain = |rest: &str| rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    task.pushed_to.as_deref().filter(|branch| branch.strip_prefix("task/").is_some_and(is_plain))
}
