//! The task queue, and the changes to a task that are not a take.

mod adding;
mod dependencies;
mod holding;
mod merging;
mod moving;
mod placeholders;
mod taking;

use std::collections::VecDeque;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

pub use self::adding::ImportedTask;
pub use self::holding::HoldChange;
use self::placeholders::Placeholders;
pub use self::taking::{Obstacle, TakeRequest};
use super::{Denial, Ledger, Outcome};
use crate::claim::Targets;
use crate::event::Event;
use crate::ids::RepoId;
use crate::limits;
use crate::session::{Place, SessionId};
use crate::target::Budget;
use crate::task::{Note, ProgressReport, Sighting, Spec, Stage, Task, TaskId};
use crate::text::clip;
use crate::time::WallTime;

/// Older closed tasks are forgotten. Their numbers are never given again, and they still count as closed.
const CLOSED_KEPT: usize = 2_000;
/// For how many forgotten tasks the source is kept, so that a later import does not add them again.
const SOURCES_KEPT: usize = 20_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tasks {
    last: TaskId,
    all: OrdMap<TaskId, Arc<Task>>,
    closed: Arc<VecDeque<TaskId>>,
    /// For each task whose paths block, a placeholder claim. It keeps blocking when the real claim lapses or ends.
    holds: Placeholders,
    /// Of the imported tasks that have been forgotten.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    forgotten_sources: OrdMap<TaskId, (RepoId, Arc<str>)>,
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
        self.holds.tasks().filter_map(|id| self.get(id))
    }

    pub(super) fn charge(&self, targets: &Targets, budget: &Budget) {
        self.holds.charge(targets, budget);
    }

    /// Whether a task that was closed after `from` may be among those that have been forgotten.
    pub fn may_have_forgotten_since(&self, from: WallTime) -> bool {
        let has_forgotten = self.closed.len() >= CLOSED_KEPT && self.last > self.all.len() as TaskId;
        has_forgotten && self.closed.front().and_then(|id| self.get(*id)).is_some_and(|oldest| oldest.since >= from)
    }

    fn forget(&mut self, id: TaskId) {
        if let Some(task) = self.all.remove(&id).filter(|task| !task.source.is_empty()) {
            self.forgotten_sources.insert(id, (task.repo.clone(), task.source.as_str().into()));
        }
        if self.forgotten_sources.len() > SOURCES_KEPT {
            self.forgotten_sources = self.forgotten_sources.without_min().1;
        }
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
    Hold(HoldChange),
    /// From its supervisor. Needs level 2.
    Progress(Box<ProgressReport>),
    /// Counts the take of index `turn` as lost, if its work is on the remote and its claims have lapsed. Needs level 2.
    Reclaim {
        turn: u64,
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
    TooManyChildren(TaskId),
    /// A child of this task would have too many parents above it.
    TooDeep(TaskId),
    NoQuestion(TaskId),
    /// It has an open question, or work that its supervisor has left to a person.
    WaitsForPerson(TaskId),
}

/// What the history and the task's notes say of a change.
struct Effect {
    kind: &'static str,
    /// Completes a sentence that begins with the task.
    what: String,
    note: String,
}

impl Effect {
    fn new(kind: &'static str, what: &str, note: &str) -> Self {
        Self { kind, what: what.to_owned(), note: note.to_owned() }
    }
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

    pub(super) fn change_task(&mut self, by: &SessionId, id: TaskId, change: &TaskChange) -> Result<Outcome, Denial> {
        let before = self.tasks.get(id).cloned().ok_or(TaskDenial::NoSuchTask(id))?;
        let mut task = (*before).clone();
        match change {
            TaskChange::Sight { turn, sighting, worktree } => {
                return Ok(Outcome::Task(self.sight_task(before, *turn, sighting, worktree.as_ref())));
            }
            TaskChange::Reclaim { turn } => return Ok(Outcome::Task(self.reclaim_task(before, *turn))),
            _ => {}
        }
        let Some(effect) = self.apply_change(by, &mut task, change)? else {
            return Ok(Outcome::Task(self.put_task(task)));
        };

        let Effect { kind, mut what, note } = effect;
        if !note.is_empty() {
            what = format!("{what}: {}", clip(&note, 200));
            // A full list of notes drops the reason rather than refuse the change.
            if task.notes.len() < limits::NOTES_PER_TASK * 2 {
                task.notes.push(Note { by: self.address(by), at: self.at, text: note });
            }
        }
        if task.stage != before.stage {
            task.since = self.at;
        }
        if task.progress.hold != before.progress.hold {
            task.progress.held_since = task.progress.hold.as_ref().map(|_| self.at);
        }
        self.record_task(&task, by, kind, &what);
        self.tell_of_answer(&before, change);

        let task = self.put_task(task);
        if task.held_by().is_none() {
            self.free_task(&before, Some(by), &what);
        }
        // A parent that someone takes from its holder is to be worked on again, whatever became of its children.
        let is_given_back =
            before.held_by().is_some_and(|holder| holder.owner.session == *by) && task.stage == Stage::Ready;
        if let Some(parent) = if task.is_closed() { task.parent } else { is_given_back.then_some(id) } {
            self.close_with_children(parent);
        }
        Ok(Outcome::Task(self.tasks.get(id).cloned().unwrap_or(task)))
    }

    /// Changes `task`. `None` for what is worth no line of history.
    fn apply_change(&self, by: &SessionId, task: &mut Task, change: &TaskChange) -> Result<Option<Effect>, TaskDenial> {
        let is_holder = task.held_by().is_some_and(|holder| holder.owner.session == *by);
        let was_holder = task.holder.as_ref().is_some_and(|holder| holder.owner.session == *by);
        Ok(Some(match (change, task.stage.clone()) {
            (TaskChange::Hold(change), _) => return change.apply(task, is_holder),
            (TaskChange::Note(_), _) if task.notes.len() >= limits::NOTES_PER_TASK => {
                return Err(TaskDenial::TooManyNotes(task.id));
            }
            (TaskChange::Note(text), _) => Effect::new("task_noted", "has a new note", text),
            (TaskChange::Start { from }, _) => {
                // By the time that a task is resumed, its own work may be on the base.
                if task.started_from.is_empty() && task.held_by().is_some_and(|holder| holder.is_first_turn) {
                    task.started_from.clone_from(from);
                }
                return Ok(None);
            }
            (TaskChange::Progress(report), _) if is_holder || (was_holder && report.is_retrospective()) => {
                task.progress.apply(report);
                return Ok(None);
            }
            (TaskChange::Ready, Stage::Ready) if task.progress.hold.is_none() => return Ok(None),
            (TaskChange::Close { commit, .. }, Stage::Closed { commit: earlier }) if *commit == earlier => {
                return Ok(None);
            }
            (TaskChange::Edit { former, .. }, _) if **former != task.spec => return Err(TaskDenial::Changed(task.id)),
            (TaskChange::Edit { spec, .. }, Stage::Draft | Stage::Ready) => {
                task.spec = (**spec).clone();
                let mut edited = self.tasks.clone();
                edited.all.insert(task.id, task.clone().into());
                edited.check_dependencies(std::slice::from_ref(task))?;
                Effect::new("task_edited", "was edited", "")
            }
            (TaskChange::Ready, Stage::Draft | Stage::Ready) => {
                task.stage = Stage::Ready;
                task.progress.hold = None;
                Effect::new("task_ready", "is ready", "")
            }
            (TaskChange::Offer(to), Stage::Ready | Stage::Taken) if task.held_by().is_none() => {
                task.offered = Some(to.clone());
                Effect::new("task_offered", &format!("was offered to {}", self.address(to)), "")
            }
            (TaskChange::Drop { why, to_draft: true }, Stage::Ready | Stage::Taken) => {
                task.stage = Stage::Draft;
                task.offered = None;
                task.progress.hold = None;
                Effect::new("task_dropped", "went back to draft", why)
            }
            (TaskChange::Drop { why, .. }, Stage::Taken) => {
                task.stage = Stage::Ready;
                task.progress.hold = None;
                Effect::new("task_dropped", "was dropped", why)
            }
            (TaskChange::Decline { why }, Stage::Ready | Stage::Taken) => {
                task.declined.retain(|earlier| earlier != by);
                task.declined.push(by.clone());
                task.offered.take_if(|to| to == by);
                if is_holder {
                    task.stage = Stage::Ready;
                    task.progress.hold = None;
                }
                Effect::new("task_declined", "was declined", why)
            }
            (TaskChange::Close { commit, why }, Stage::Draft | Stage::Ready | Stage::Taken) => {
                task.stage = Stage::Closed { commit: commit.clone() };
                task.offered = None;
                task.progress.hold = None;
                match commit {
                    Some(commit) => Effect::new("task_done", &format!("is done in {commit:.10}"), why),
                    None => Effect::new("task_closed", "was closed with no commit", why),
                }
            }
            (TaskChange::Rest { why }, Stage::Taken) if is_holder => {
                task.holder.iter_mut().for_each(|holder| holder.supervised = false);
                Effect::new("task_needs_attention", "needs a person", why)
            }
            (_, stage) => return Err(TaskDenial::Stage(task.id, stage)),
        }))
    }

    /// A supervisor's next worker reads the answer in its brief. Any other holder gets it as a message.
    fn tell_of_answer(&mut self, task: &Task, change: &TaskChange) {
        if let TaskChange::Hold(HoldChange::Answer { text }) = change
            && let Some(holder) = task.held_by().filter(|_| !task.was_taken_by_supervisor())
        {
            let what = format!("has an answer: {}", clip(text, 2_000));
            self.record(self.task_event(task, &holder.owner.session, "task_answer", &what).told());
        }
    }

    fn put_task(&mut self, task: Task) -> Arc<Task> {
        let tasks = &mut self.tasks;
        let task = Arc::new(task);
        let before = tasks.all.insert(task.id, task.clone());
        if task.is_closed() && before.is_none_or(|before| !before.is_closed()) {
            let closed = Arc::make_mut(&mut tasks.closed);
            closed.push_back(task.id);
            if closed.len() > CLOSED_KEPT
                && let Some(oldest) = closed.pop_front()
            {
                tasks.forget(oldest);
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
