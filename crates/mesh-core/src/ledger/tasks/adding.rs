//! Adding tasks: one, or a whole import in one entry.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{TaskDenial, Tasks};
use crate::ledger::{Denial, Ledger, Outcome};
use crate::limits;
use crate::session::SessionId;
use crate::task::{Task, TaskId};
use crate::time::WallTime;

/// One task of an import. Others of that import have no number yet, so it names them by their position.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ImportedTask {
    /// It must have a `source`.
    pub task: Task,
    pub parent: Option<usize>,
    pub after: Vec<usize>,
}

impl ImportedTask {
    /// Checks how `all` depend on each other, with no ledger. A denial numbers them from 1.
    pub fn check_links(all: &[Self]) -> Result<(), TaskDenial> {
        let id_at = |position: &usize| *position as TaskId + 1;
        let numbered = all.iter().zip(1..).map(|(imported, id)| {
            let mut task = Task { id, parent: imported.parent.as_ref().map(id_at), ..imported.task.clone() };
            task.spec.after = imported.after.iter().map(id_at).collect();
            task
        });
        Tasks::default().with(&numbered.collect::<Vec<_>>(), WallTime::default()).map(drop)
    }
}

impl Tasks {
    /// These tasks and `new`, which have the next numbers in order.
    fn with(&self, new: &[Task], now: WallTime) -> Result<Self, TaskDenial> {
        if self.all.len() - self.closed.len() + new.len() > limits::OPEN_TASKS {
            return Err(TaskDenial::TooManyTasks);
        }

        let mut tasks = self.clone();
        for task in new {
            tasks.last = task.id;
            tasks.all.insert(task.id, Task { since: now, ..task.clone() }.into());
        }
        new.iter().try_for_each(|task| tasks.check_parent(task))?;
        new.iter().for_each(|task| tasks.link_to_parent(task));
        tasks.check_dependencies(new)?;
        Ok(tasks)
    }
}

impl Ledger {
    pub(in crate::ledger) fn add_task(&mut self, by: &SessionId, task: &Task) -> Result<Outcome, Denial> {
        let id = self.tasks.last + 1;
        // Its author cannot have meant the number that it is about to get.
        if task.spec.after.contains(&id) {
            return Err(TaskDenial::NoSuchTask(id).into());
        }
        self.add_all(by, vec![Task { id, ..task.clone() }])?;
        Ok(Outcome::Task(self.tasks.get(id).cloned().ok_or(TaskDenial::NoSuchTask(id))?))
    }

    /// Adds those whose source the repository does not have yet. So no supervisor sees a parent without its children,
    /// and two machines that import one file add it once.
    pub(in crate::ledger) fn add_imported(&mut self, by: &SessionId, all: &[ImportedTask]) -> Result<Outcome, Denial> {
        let last = self.tasks.last;
        let ids = self.numbers_for(all);
        let id_at = |position: &usize| ids.get(*position).copied();
        let is_open = |id: &TaskId| *id > last || self.tasks.is_open(*id);

        let mut added = BTreeMap::new();
        for (imported, &id) in all.iter().zip(&ids).filter(|(_, id)| **id > last) {
            let mut task = Task { id, ..imported.task.clone() };
            task.parent = imported.parent.as_ref().and_then(id_at).filter(is_open).or(task.parent);
            task.spec.after.extend(imported.after.iter().filter_map(id_at));
            task.spec.after.sort_unstable();
            task.spec.after.dedup();
            added.entry(id).or_insert(task);
        }

        let new_ids = added.keys().copied().collect();
        self.add_all(by, added.into_values().collect())?;
        Ok(Outcome::TasksAdded { added: new_ids, unchanged: ids.into_iter().filter(|id| *id <= last).collect() })
    }

    /// For each, the number that its source already has, or the next free one.
    fn numbers_for(&self, all: &[ImportedTask]) -> Vec<TaskId> {
        let imported = self.tasks.iter().filter(|task| !task.source.is_empty());
        let forgotten = self.tasks.forgotten_sources.iter().map(|(id, (repo, source))| ((repo, &**source), *id));
        let mut known: BTreeMap<_, _> =
            forgotten.chain(imported.map(|task| ((&task.repo, task.source.as_str()), task.id))).collect();
        let mut last = self.tasks.last;
        let mut next = || {
            last += 1;
            last
        };
        all.iter()
            .map(|new| *known.entry((&new.task.repo, new.task.source.as_str())).or_insert_with(&mut next))
            .collect()
    }

    /// Adds all or none of `new`, which have the next numbers in order.
    fn add_all(&mut self, by: &SessionId, new: Vec<Task>) -> Result<(), TaskDenial> {
        self.tasks = self.tasks.with(&new, self.at)?;
        for task in &new {
            self.record_task(task, by, "task_added", &format!("added as {}", task.stage.as_str()));
        }
        Ok(())
    }
}
