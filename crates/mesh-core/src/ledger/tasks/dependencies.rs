//! Which tasks wait for which: for those in `after`, for what their parents wait for, and for their own children.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Obstacle, TaskDenial, Tasks};
use crate::event::Event;
use crate::ledger::Ledger;
use crate::limits::{self, OVERLAP_STEPS_PER_TASK};
use crate::target::Budget;
use crate::task::{Hold, Stage, Status, Task, TaskId};
use crate::time::WallTime;

impl Tasks {
    /// A task that has been forgotten was closed.
    pub fn is_open(&self, id: TaskId) -> bool {
        self.get(id).is_some_and(|task| !task.is_closed())
    }

    /// False for a task that has none.
    pub fn are_children_closed(&self, task: &Task) -> bool {
        !task.children.is_empty() && !task.children.iter().any(|id| self.is_open(*id))
    }

    /// `task` and the parents above it, the nearest first. It ends one past the limit.
    fn lineage<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let parent_of = |task: &&Task| self.get(task.parent?).map(|parent| &**parent);
        std::iter::successors(Some(task), parent_of).take(limits::TASK_DEPTH + 2)
    }

    /// The tasks that must be closed before work on `task` begins.
    pub fn prerequisites<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = TaskId> {
        self.lineage(task).flat_map(|above| &above.spec.after).copied()
    }

    fn waits_for(&self, id: TaskId) -> Vec<TaskId> {
        let Some(task) = self.get(id) else { return Vec::new() };
        self.prerequisites(task).chain(task.children.iter().copied()).collect()
    }

    pub(super) fn check_parent(&self, task: &Task) -> Result<(), TaskDenial> {
        let Some(id) = task.parent else { return Ok(()) };
        let parent = self.get(id).filter(|parent| parent.repo == task.repo && parent.id != task.id);
        match parent.ok_or(TaskDenial::NoSuchTask(id))? {
            parent if parent.is_closed() => Err(TaskDenial::Stage(id, parent.stage.clone())),
            _ if self.lineage(task).count() > limits::TASK_DEPTH + 1 => Err(TaskDenial::TooDeep(id)),
            _ => Ok(()),
        }
    }

    pub(super) fn link_to_parent(&mut self, task: &Task) {
        if let Some(parent) = task.parent.and_then(|id| self.all.get_mut(&id)) {
            Arc::make_mut(parent).children.push(task.id);
        }
    }

    /// Checks `changed`, which are already among these tasks.
    pub(super) fn check_dependencies(&self, changed: &[Task]) -> Result<(), TaskDenial> {
        let mut cleared = BTreeSet::new();
        for task in changed {
            let is_missing = |id: &&TaskId| {
                !(1..=self.last).contains(id) || self.get(**id).is_some_and(|earlier| earlier.repo != task.repo)
            };
            if let Some(id) = task.spec.after.iter().find(is_missing) {
                return Err(TaskDenial::NoSuchTask(*id));
            }
            let parent = task.parent.and_then(|id| self.get(id));
            if let Some(parent) = parent.filter(|parent| parent.children.len() > limits::CHILDREN_PER_TASK) {
                return Err(TaskDenial::TooManyChildren(parent.id));
            }
            if let Some(other) = self.way_into_cycle(task.id, &mut cleared) {
                return Err(TaskDenial::Cycle(task.id, other));
            }
        }
        Ok(())
    }

    /// The task that `start` waits for on the way to a cycle, by a depth-first search. No cycle follows from `cleared`.
    fn way_into_cycle(&self, start: TaskId, cleared: &mut BTreeSet<TaskId>) -> Option<TaskId> {
        let mut path = vec![(start, self.waits_for(start).into_iter())];
        let mut on_path = BTreeSet::from([start]);
        while let Some((id, unvisited)) = path.last_mut() {
            match unvisited.next() {
                Some(next) if cleared.contains(&next) => {}
                Some(next) if on_path.insert(next) => path.push((next, self.waits_for(next).into_iter())),
                Some(next) => return Some(path.get(1).map_or(next, |(first, _)| *first)),
                None => {
                    on_path.remove(id);
                    cleared.insert(*id);
                    path.pop();
                }
            }
        }
        None
    }
}

impl Ledger {
    /// What keeps everyone from taking a task that nobody holds.
    pub fn obstacle_among_tasks(&self, task: &Task, now: WallTime) -> Option<Obstacle> {
        self.budget().share(OVERLAP_STEPS_PER_TASK, |budget| self.obstacle_among_tasks_within(task, now, budget))
    }

    pub(super) fn obstacle_among_tasks_within(&self, task: &Task, now: WallTime, budget: &Budget) -> Option<Obstacle> {
        let deferral = self.tasks.lineage(task).find_map(|above| match above.progress.hold {
            Some(Hold::Deferred { until }) if now < until => Some(Obstacle::Deferred(until)),
            _ => None,
        });
        let is_open = |id: &TaskId| self.tasks.is_open(*id);
        deferral
            .or_else(|| self.tasks.prerequisites(task).find(is_open).map(Obstacle::After))
            .or_else(|| task.children.iter().copied().find(is_open).map(Obstacle::Child))
            .or_else(|| self.obstacle_among_taken(task, budget))
    }

    fn obstacle_among_taken(&self, task: &Task, budget: &Budget) -> Option<Obstacle> {
        let rival = self.rivals_of(task, budget).next();
        if budget.is_spent() { Some(Obstacle::TooCostly) } else { rival.map(Obstacle::Task) }
    }

    /// For each task that cannot start until a person acts, the task to see to: one that needs a person, or a draft.
    pub fn blocked_until_a_person_acts(&self, now: WallTime) -> BTreeMap<TaskId, TaskId> {
        let mut waiters = BTreeMap::<_, Vec<_>>::new();
        let mut causes = Vec::new();
        for task in self.tasks.iter() {
            match self.status(task, now) {
                status if status.needs_person() => causes.push((false, task.id)),
                // A parent closes with its children although it is a draft.
                Status::Draft if task.children.is_empty() => causes.push((true, task.id)),
                Status::Draft | Status::Blocked | Status::Deferred => {
                    let rivals = self.budget().share(OVERLAP_STEPS_PER_TASK, |budget| self.rivals_of(task, budget));
                    for awaited in self.tasks.waits_for(task.id).into_iter().chain(rivals) {
                        waiters.entry(awaited).or_default().push(task.id);
                    }
                }
                _ => {}
            }
        }

        // Drafts come last, as the less urgent cause.
        causes.sort_unstable();
        let mut blocked = BTreeMap::new();
        for (_, cause) in causes {
            let mut unvisited = vec![cause];
            while let Some(id) = unvisited.pop() {
                for waiter in waiters.remove(&id).unwrap_or_default() {
                    blocked.entry(waiter).or_insert(cause);
                    unvisited.push(waiter);
                }
            }
        }
        blocked
    }

    /// Closes `id` if all its children are closed, and then its parent in the same way.
    ///
    /// One that is held stays open, since its holder may be a planner that has more children to add. So does one
    /// that asks or has failed, which nobody would otherwise see.
    pub(super) fn close_with_children(&mut self, id: TaskId) {
        let mut next = Some(id);
        while let Some(task) = next.and_then(|id| self.tasks.get(id)).cloned() {
            let needs_person = matches!(task.progress.hold, Some(Hold::Asking { .. } | Hold::Failed { .. }));
            if !self.tasks.are_children_closed(&task) || task.is_closed() || task.held_by().is_some() || needs_person {
                return;
            }

            let mut closed = Task { since: self.at, offered: None, ..(*task).clone() };
            closed.stage = Stage::Closed { commit: self.latest_commit_among(&task.children) };
            closed.progress.hold = None;
            let event = Event::new(self.at, "task_closed", format!("{} was closed with its children", task.label()));
            self.record(Event { repo: task.repo.clone(), subject: task.id.to_string(), ..event });
            self.put_task(closed);
            next = task.parent;
        }
    }

    fn latest_commit_among(&self, ids: &[TaskId]) -> Option<String> {
        let latest_first = self.tasks.closed.iter().rev().filter(|id| ids.contains(id));
        latest_first.filter_map(|id| self.tasks.get(*id)).find_map(|task| match &task.stage {
            Stage::Closed { commit } => commit.clone(),
            _ => None,
        })
    }
}
