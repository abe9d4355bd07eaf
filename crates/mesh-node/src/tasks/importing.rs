//! Adding many tasks in one entry.

use mesh_core::ledger::{Command, ImportedTask, Outcome};
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::task::Task;
use mesh_proto::{Caller, ImportReply, ImportRequest};

use super::Tasks;
use super::changing::new_task;
use crate::{Result, refusals};

impl Tasks {
    pub async fn import(&self, request: ImportRequest) -> Result<ImportReply> {
        let caller = request.caller.unwrap_or_default();
        let total = request.tasks.len();
        let mut tasks = Vec::new();
        for (position, imported) in request.tasks.into_iter().enumerate() {
            let task = read_imported(imported, total, request.ready, request.parent, &caller);
            let located = |problem: Problem| Problem {
                message: format!("item {}: {}", position + 1, problem.message),
                ..problem
            };
            tasks.push(task.map_err(located)?);
        }
        let bytes = |ImportedTask { task, .. }: &ImportedTask| {
            let paths = task.spec.paths.iter().map(|path| path.path().len());
            task.spec.title.len() + task.spec.body.len() + task.source.len() + paths.sum::<usize>()
        };
        if tasks.iter().map(bytes).sum::<usize>() > limits::IMPORT_BYTES {
            let message = format!("the import is over its limit of {} MiB", limits::IMPORT_BYTES >> 20);
            return Err(Problem::of(Code::Limit, message, "split it into several"));
        }

        self.mesh.check_may_grant(&caller).await?;
        let by = self.sessions.enter(&caller).await?.session;
        match self.mesh.propose(Command::AddImported { by, tasks }, caller.timeout()).await? {
            Outcome::TasksAdded { added, unchanged } => Ok(ImportReply { added, unchanged }),
            other => Err(refusals::unexpected(&other)),
        }
    }
}

/// One of an import of `total` tasks.
fn read_imported(
    imported: mesh_proto::ImportedTask,
    total: usize,
    is_ready: bool,
    default_parent: Option<u64>,
    caller: &Caller,
) -> Result<ImportedTask> {
    let mesh_proto::ImportedTask { source, spec, parent, after } = imported;
    Problem::check_length("the source", &source, limits::INTENT_BYTES)?;
    if source.is_empty() || after.iter().chain(&parent).any(|position| *position as usize >= total) {
        return Err(Problem::usage("it has no source, or names an item that is not there", "mend the request"));
    }
    Ok(ImportedTask {
        task: Task { source, ..new_task(spec, is_ready, default_parent, caller)? },
        parent: parent.map(|position| position as usize),
        after: after.into_iter().map(|position| position as usize).collect(),
    })
}
