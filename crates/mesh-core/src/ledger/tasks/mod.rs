//! The task queue: writing tasks down, and ending them.

mod merging;
mod moving;
mod taking;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

pub use self::taking::{Obstacle, TakeRequest};
use super::{Denial, Grant, Ledger, Outcome};
use crate::event::Event;
use crate::limits;
use crate::session::{Place, SessionId};
use crate::task::{Note, Sighting, Spec, Stage, Task, TaskId};
use crate::text::clip;

/// Older closed tasks are forgotten. Their numbers are never given again, and they still count as closed.
const CLOSED_KEPT: usize = 2_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tasks {
    last: TaskId,
    all: OrdMap<TaskId, Arc<Task>>,
    closed: Arc<VecDeque<TaskId>>,
    /// For each task whose paths block, a placeholder claim. It keeps blocking when the real claim lapses or ends.
    holds: OrdMap<TaskId, Arc<Grant>>,
}

impl Tasks {
    pub fn get(&self, id: TaskId) -> Option<&Arc<Task>> {
        self.all.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.all.values()
    }

    /// The tasks that are taken and not lost.
    pub fn held(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.holds.keys().filter_map(|id| self.get(*id))
    }

    fn depends_on(&self, after: &[TaskId], target: TaskId) -> bool {
        let mut pending = after.to_vec();
        let mut seen = BTreeSet::new();
        while let Some(id) = pending.pop().filter(|_| !seen.contains(&target)) {
            pending.extend(self.get(id).filter(|_| seen.insert(id)).into_iter().flat_map(|task| &task.spec.after));
        }
        seen.contains(&target)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TaskChange {
    /// Replaces the task's fields, if they still equal `former`.
    Edit {
        former: Box<Spec>,
        spec: Box<Spec>,
    },
    Ready,
    Note(String),
    Offer(SessionId),
    /// Gives it back, or withdraws it to a draft.
    Drop {
        why: String,
        to_draft: bool,
    },
    Decline {
        why: String,
    },
    Close {
        commit: Option<String>,
        why: String,
    },
    /// What the holder's own node saw after the take of index `turn`.
    Sight {
        turn: u64,
        sighting: Sighting,
        worktree: Option<Place>,
    },
    /// Hands it to a person: its supervisor starts no more workers for it. It stays taken.
    Rest {
        why: String,
    },
    /// Where the base stands for its first holder. Needs level 2.
    Start {
        from: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TaskDenial {
    NoSuchTask(TaskId),
    /// It cannot be done to a task in this stage.
    Stage(TaskId, Stage),
    /// The first cannot come after the second, which already comes after it.
    Cycle(TaskId, TaskId),
    Changed(TaskId),
    TooManyTasks,
    TooManyNotes(TaskId),
}

impl From<TaskDenial> for Denial {
    fn from(denial: TaskDenial) -> Self {
        Self::Task(denial)
    }
}

impl Ledger {
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub(super) fn add_task(&mut self, by: &SessionId, task: &Task) -> Result<Outcome, Denial> {
        if self.tasks.all.len() - self.tasks.closed.len() >= limits::OPEN_TASKS {
            return Err(TaskDenial::TooManyTasks.into());
        }
        let task = Task { id: self.tasks.last + 1, since: self.at, ..task.clone() };
        self.check_dependencies(&task)?;
        self.tasks.last = task.id;
        self.record_task(&task, by, "task_added", &format!("added as {}", task.stage.as_str()));
        Ok(Outcome::Task(self.put_task(task)))
    }

    fn check_dependencies(&self, task: &Task) -> Result<(), TaskDenial> {
        for &id in &task.spec.after {
            let is_elsewhere = self.tasks.get(id).is_some_and(|earlier| earlier.repo != task.repo);
            if is_elsewhere || !(1..=self.tasks.last).contains(&id) {
                return Err(TaskDenial::NoSuchTask(id));
            }
            if self.tasks.depends_on(&[id], task.id) {
                return Err(TaskDenial::Cycle(task.id, id));
            }
        }
        Ok(())
    }

    pub(super) fn change_task(&mut self, by: &SessionId, id: TaskId, change: &TaskChange) -> Result<Outcome, Denial> {
        let before = self.tasks.get(id).cloned().ok_or(TaskDenial::NoSuchTask(id))?;
        let mut task = (*before).clone();
        let is_holder = task.held_by().is_some_and(|holder| holder.owner.session == *by);
        let (kind, what, note) = match (change, &before.stage) {
            (TaskChange::Note(_), _) if task.notes.len() >= limits::NOTES_PER_TASK => {
                return Err(TaskDenial::TooManyNotes(id).into());
            }
            (TaskChange::Note(text), _) => ("task_noted", "has a new note".to_owned(), text.as_str()),
            (TaskChange::Sight { turn, sighting, worktree }, _) => {
                return Ok(Outcome::Task(self.sight_task(before, *turn, sighting, worktree.as_ref())));
            }
            (TaskChange::Start { from }, _) => {
                // By the time that a task is resumed, its own work may be on the base.
                if task.started_from.is_empty() && task.held_by().is_some_and(|holder| holder.is_first_turn) {
                    task.started_from.clone_from(from);
                }
                return Ok(Outcome::Task(self.put_task(task)));
            }
            (TaskChange::Ready, Stage::Ready) => return Ok(Outcome::Task(before)),
            (TaskChange::Close { commit, .. }, Stage::Closed { commit: earlier }) if commit == earlier => {
                return Ok(Outcome::Task(before));
            }
            (TaskChange::Edit { former, .. }, _) if **former != task.spec => return Err(TaskDenial::Changed(id).into()),
            (TaskChange::Edit { spec, .. }, Stage::Draft | Stage::Ready) => {
                task.spec = (**spec).clone();
                self.check_dependencies(&task)?;
                ("task_edited", "was edited".into(), "")
            }
            (TaskChange::Ready, Stage::Draft) => {
                task.stage = Stage::Ready;
                ("task_ready", "is ready".into(), "")
            }
            (TaskChange::Offer(to), Stage::Ready | Stage::Taken) if task.held_by().is_none() => {
                task.offered = Some(to.clone());
                ("task_offered", format!("was offered to {}", self.address(to)), "")
            }
            (TaskChange::Drop { why, to_draft: true }, Stage::Ready | Stage::Taken) => {
                (task.stage, task.offered) = (Stage::Draft, None);
                ("task_dropped", "went back to draft".into(), why.as_str())
            }
            (TaskChange::Drop { why, .. }, Stage::Taken) => {
                task.stage = Stage::Ready;
                ("task_dropped", "was dropped".into(), why.as_str())
            }
            (TaskChange::Decline { why }, Stage::Ready | Stage::Taken) => {
                task.declined.retain(|earlier| earlier != by);
                task.declined.push(by.clone());
                task.offered.take_if(|to| to == by);
                if is_holder {
                    task.stage = Stage::Ready;
                }
                ("task_declined", "was declined".into(), why.as_str())
            }
            (TaskChange::Close { commit, why }, Stage::Draft | Stage::Ready | Stage::Taken) => {
                (task.stage, task.offered) = (Stage::Closed { commit: commit.clone() }, None);
                match commit {
                    Some(commit) => ("task_done", format!("is done in {commit:.10}"), why.as_str()),
                    None => ("task_closed", "was closed with no commit".into(), why.as_str()),
                }
            }
            (TaskChange::Rest { why }, Stage::Taken) if is_holder => {
                task.holder.iter_mut().for_each(|holder| holder.supervised = false);
                ("task_needs_attention", "needs a person".into(), why.as_str())
            }
            (_, stage) => return Err(TaskDenial::Stage(id, stage.clone()).into()),
        };
        let mut what = what;
        if !note.is_empty() {
            // A full list of notes drops the reason rather than refuse the change.
            if task.notes.len() < limits::NOTES_PER_TASK * 2 {
                task.notes.push(Note { by: self.address(by), at: self.at, text: note.to_owned() });
            }
            what = format!("{what}: {}", clip(note, 200));
        }
        if task.stage != before.stage {
            task.since = self.at;
        }
        self.record_task(&task, by, kind, &what);
        let task = self.put_task(task);
        if task.held_by().is_none() {
            self.free_task(&before, Some(by), &what);
        }
        Ok(Outcome::Task(task))
    }

    fn put_task(&mut self, task: Task) -> Arc<Task> {
        let tasks = &mut self.tasks;
        let task = Arc::new(task);
        let before = tasks.all.insert(task.id, task.clone());
        if task.is_closed() && before.is_none_or(|before| !before.is_closed()) {
            let closed = Arc::make_mut(&mut tasks.closed);
            closed.push_back(task.id);
            if closed.len() > CLOSED_KEPT {
                closed.pop_front().and_then(|oldest| tasks.all.remove(&oldest));
            }
        }
        task
    }

    fn task_event(&self, task: &Task, session: &SessionId, kind: &str, what: &str) -> Event {
        let text = format!("{} {what}", task.label());
        Event::new(self.at, kind, text).of(session, &task.repo, &task.id.to_string())
    }

    fn record_task(&mut self, task: &Task, session: &SessionId, kind: &str, what: &str) {
        self.record(self.task_event(task, session, kind, what));
    }
}
