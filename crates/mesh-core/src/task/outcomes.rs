//! What became of the tasks in a period, for the morning report.

use std::collections::BTreeMap;

use super::{Status, Task, TaskId, Usage};
use crate::ledger::Ledger;
use crate::time::WallTime;

#[derive(Debug, Default)]
pub struct Outcomes<'a> {
    /// Closed in the period with a commit, the latest first.
    pub landed: Vec<&'a Task>,
    /// Closed in the period with none, the latest first.
    pub closed: Vec<&'a Task>,
    /// However long ago, since they still need a person.
    pub failed: Vec<&'a Task>,
    /// They ask, or are in review.
    pub waiting: Vec<&'a Task>,
    /// By the task that a person must see to first.
    pub blocked: BTreeMap<TaskId, Vec<&'a Task>>,
    /// How many others are open and not drafts.
    pub under_way: usize,
    pub usage: Usage,
    /// How many tasks had a worker in the period whose cost is unknown.
    pub without_cost: usize,
}

impl Ledger {
    /// Of one repository or of all, from `from` until `now`.
    pub fn outcomes(&self, repo: Option<&str>, from: WallTime, now: WallTime) -> Outcomes<'_> {
        let behind = self.blocked_until_a_person_acts(now);
        let mut outcomes = Outcomes::default();
        for task in self.tasks().iter().filter(|task| repo.is_none_or(|repo| *task.repo == *repo)) {
            let status = self.status(task, now);
            match (status, behind.get(&task.id)) {
                (Status::Done, _) if task.since >= from => outcomes.landed.push(task),
                (Status::Closed, _) if task.since >= from => outcomes.closed.push(task),
                (Status::Done | Status::Closed | Status::Draft, _) => {}
                (Status::Failed, _) => outcomes.failed.push(task),
                (Status::Asking | Status::InReview, _) => outcomes.waiting.push(task),
                (_, Some(cause)) => outcomes.blocked.entry(*cause).or_default().push(task),
                (_, None) => outcomes.under_way += 1,
            }
            outcomes.usage = outcomes.usage.plus(&task.progress.usage_since(from));
            outcomes.without_cost += usize::from(lacks_cost(task, status, from));
        }

        for closed in [&mut outcomes.landed, &mut outcomes.closed] {
            closed.sort_by_key(|task| std::cmp::Reverse(task.since));
        }
        outcomes
    }
}

/// A session that took a task by hand leaves no record of usage, so a task with no cost at all counts too.
fn lacks_cost(task: &Task, status: Status, from: WallTime) -> bool {
    let changed = task.progress.held_since.unwrap_or(task.since);
    let had_worker = task.holder.is_some() && (status == Status::Working || changed >= from);
    // A pause costs nothing.
    let is_run_without_cost =
        |usage: &Usage| usage.at >= from && usage.cost_micros.is_none() && usage.limited.is_zero();
    let has_no_cost = task.progress.usage_since(from).cost_micros.is_none();
    (had_worker && has_no_cost) || task.progress.usage.iter().any(is_run_without_cost)
}
