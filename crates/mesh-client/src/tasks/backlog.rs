//! Setting a task aside, and taking it up again: questions, deferrals and retries.

use std::path::Path;
use std::time::Duration;

use mesh_core::task::Status;
use mesh_core::time::millis;
use mesh_git::workshop::Work;
use mesh_proto::{Task, TaskChange, TaskList, TaskReply};

use super::TaskFields;
use crate::{Client, Result, git_problem};

impl Client {
    /// Adds a task, as a part of `parent` if that is given.
    pub fn add_task_under(&self, parent: Option<u64>, fields: TaskFields, ready: bool) -> Result<TaskReply> {
        self.send_change("add", TaskChange { spec: Some(self.spec(fields)?), ready, parent, ..TaskChange::default() })
    }

    /// Gives a task that failed, asks or is deferred all its attempts again. Work that remains is continued.
    pub fn retry_task(&self, id: u64) -> Result<TaskReply> {
        self.send_change("retry", TaskChange { id, ..TaskChange::default() })
    }

    /// Retries every task that has failed, and lists those.
    pub fn retry_failed_tasks(&self) -> Result<TaskList> {
        let list = self.tasks(false)?;
        let failed = list.tasks.iter().filter(|task| task.has_status(Status::Failed));
        let retried = failed.map(|task| Ok(self.retry_task(task.id)?.task.unwrap_or_default()));
        Ok(TaskList { tasks: retried.collect::<Result<_>>()?, ..list })
    }

    /// A task that is taken is given back first.
    pub fn defer_task(&self, id: u64, span: Duration) -> Result<TaskReply> {
        self.send_change("defer", TaskChange { id, for_ms: millis(span), ..TaskChange::default() })
    }

    pub fn ask_about_task(&self, id: u64, question: &str) -> Result<TaskReply> {
        let task = self.task(id)?.task.unwrap_or_default();
        let has_no_work = self.is_known_to_have_no_work(&task).unwrap_or_else(|problem| {
            tracing::warn!(%problem, "the task may have unlanded work, so it stays taken");
            false
        });
        self.send_change("ask", TaskChange { id, text: question.into(), has_no_work, ..TaskChange::default() })
    }

    pub fn answer_task(&self, id: u64, answer: &str) -> Result<TaskReply> {
        self.send_change("answer", TaskChange { id, text: answer.into(), ..TaskChange::default() })
    }

    /// Only its holder knows where to look. A supervised task is judged once its worker has stopped.
    fn is_known_to_have_no_work(&self, task: &Task) -> Result<bool> {
        if !task.ours || task.supervised {
            return Ok(false);
        }
        let place = self.inside(task.worktree.as_deref().map_or(self.repo()?.root(), Path::new))?;
        Ok(place.repo()?.work(&self.mainlines()?).map_err(git_problem)? == Work::None)
    }
}
