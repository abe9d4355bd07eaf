//! Reading the end of a task's log, on whichever machine it is.

use mesh_proto::{TaskLog, TaskLogRequest};

use crate::{Client, Result};

impl Client {
    /// The last `lines` of the log on the node of the task's present or last holder, within 64 KiB.
    ///
    /// The text is a worker's own, and must be escaped wherever it is shown.
    pub fn task_log(&self, id: u64, lines: Option<u32>) -> Result<TaskLog> {
        self.task_log_of(&self.caller()?.repo, id, lines)
    }

    /// The same in any repository, by its id.
    pub fn task_log_of(&self, repo: &str, id: u64, lines: Option<u32>) -> Result<TaskLog> {
        let request = TaskLogRequest { caller: Some(self.caller_for(repo)?), id, lines: lines.unwrap_or(0) };
        self.ask(async |node| node.read_task_log(request).await)
    }
}
