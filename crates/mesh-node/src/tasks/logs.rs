//! A client's request for a task's log.

use mesh_core::problem::{Code, Problem};
use mesh_proto::{TaskLog, TaskLogRequest};

use super::{Tasks, find};
use crate::Result;

impl Tasks {
    pub async fn log(&self, request: TaskLogRequest) -> Result<TaskLog> {
        let TaskLogRequest { caller, id, lines } = request;
        let caller = caller.unwrap_or_default();

        // The task may have changed hands a moment ago. Half of the caller's time is left for the log itself.
        let timeout = caller.timeout() / 2;
        self.mesh.settle().await;
        let is_confirmed = self.mesh.is_current() && self.mesh.sync(timeout).await.is_ok();

        let task = self.mesh.view(None, |view| find(view, &caller, id).cloned())?;
        let Some(node) = task.holder.as_ref().map(|holder| holder.owner.session.node) else {
            let message = format!("task {id} has never been taken, so it has no log");
            return Err(Problem::of(Code::NoLog, message, "`meshctl supervise` starts workers, and keeps their logs"));
        };
        let ledger = self.mesh.ledger();
        if !ledger.members().contains_key(&node) {
            let message = format!("the node that last held task {id} is no longer a member");
            return Err(Problem::of(Code::NoLog, message, format!("read tasks/{id}/log under MESH_HOME there")));
        }

        let end = self.mesh.task_log(node, id, lines, timeout).await?;
        let gap = (!is_confirmed).then(|| "no leader has confirmed who last held the task".to_owned());
        Ok(TaskLog {
            task: id,
            node: ledger.node_name(&node),
            text: end.text,
            truncated: end.is_truncated,
            gaps: Vec::from_iter(gap),
        })
    }
}
