//! Setting a task aside for a person or until a time, and taking it up again. All of it needs rule level 2.

use serde::{Deserialize, Serialize};

use super::{Effect, TaskChange, TaskDenial};
use crate::limits;
use crate::task::{Hold, Phase, Stage, Task};
use crate::time::WallTime;

/// With `keeps_work`, unlanded work remains, so the task stays taken and its paths stay blocked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum HoldChange {
    /// Its holder gives up.
    Fail {
        why: String,
        keeps_work: bool,
    },
    /// Its holder has finished, and leaves the merging to a person.
    Submit {
        why: String,
    },
    /// A supervised task stays as it is until [`Self::Park`], since its worker must stop first.
    Ask {
        question: String,
        keeps_work: bool,
    },
    /// Frees the slot of a supervised task that asks. It does nothing if the answer has come meanwhile.
    Park {
        keeps_work: bool,
    },
    Answer {
        text: String,
    },
    Retry,
    Defer {
        until: WallTime,
    },
}

impl HoldChange {
    /// The nearest that a mesh at level 1 can do, if there is anything.
    pub(in crate::ledger) fn for_first_level(&self) -> Option<TaskChange> {
        match self.clone() {
            Self::Fail { why, keeps_work: true } | Self::Submit { why } => Some(TaskChange::Rest { why }),
            Self::Fail { why, keeps_work: false } => Some(TaskChange::Drop { why, to_draft: true }),
            _ => None,
        }
    }

    /// Changes `task`. `None` if there was nothing to do.
    pub(super) fn apply(&self, task: &mut Task, is_holder: bool) -> Result<Option<Effect>, TaskDenial> {
        let is_asking = task.progress.question().is_some();
        let effect = match self {
            _ if task.is_closed() => return Err(TaskDenial::Stage(task.id, task.stage.clone())),
            Self::Fail { why, keeps_work } if is_holder => {
                task.progress.hold = Some(Hold::Failed { why: why.clone() });
                set_aside(task, *keeps_work);
                match keeps_work {
                    true => Effect::new("task_needs_attention", "needs a person", why),
                    false => Effect::new("task_dropped", "went back to draft", why),
                }
            }
            Self::Submit { why } if is_holder => {
                task.progress.hold = Some(Hold::InReview { why: why.clone() });
                set_aside(task, true);
                Effect::new("task_in_review", "waits for a person to merge it", why)
            }
            Self::Ask { question, keeps_work } => {
                let was_draft = is_plain_draft(task);
                // One that is still open stays, as far as there is room.
                let open = task.progress.question().filter(|open| open != question && open.len() < limits::NOTE_BYTES);
                let all = open.map_or_else(|| question.clone(), |open| format!("{open}\n{question}"));
                task.progress.hold = Some(Hold::Asking { question: all, was_draft });
                if !task.is_supervised() {
                    set_aside(task, *keeps_work);
                }
                Effect::new("task_asks", "asks", &format!("question: {question}"))
            }
            Self::Park { keeps_work } if is_holder && is_asking => {
                set_aside(task, *keeps_work);
                Effect::new("task_parked", "waits for its answer", "")
            }
            Self::Park { .. } if is_holder => return Ok(None),
            Self::Answer { text } if is_asking => {
                if task.progress.hold.take().is_some_and(|hold| matches!(hold, Hold::Asking { was_draft: false, .. })) {
                    // The attempt that ended in a question does not count.
                    take_up(task, |attempts| attempts.saturating_sub(1));
                }
                Effect::new("task_answered", "was answered", &format!("answer: {text}"))
            }
            Self::Answer { .. } => return Err(TaskDenial::NoQuestion(task.id)),
            Self::Retry if task.progress.hold.is_some() || has_been_given_up(task) => {
                task.progress.hold = None;
                take_up(task, |_| 0);
                Effect::new("task_retried", "is to be tried again", "")
            }
            Self::Retry if task.stage == Stage::Ready => return Ok(None),
            // A deferred task goes to any machine, and has no question.
            Self::Defer { .. } if !is_plain_draft(task) && (is_asking || has_been_given_up(task)) => {
                return Err(TaskDenial::WaitsForPerson(task.id));
            }
            Self::Defer { until } if !is_plain_draft(task) => {
                task.progress.hold = Some(Hold::Deferred { until: *until });
                task.stage = Stage::Ready;
                Effect::new("task_deferred", &format!("is deferred until {:.19}Z", until.rfc3339()), "")
            }
            _ => return Err(TaskDenial::Stage(task.id, task.stage.clone())),
        };
        Ok(Some(effect))
    }
}

/// Whether it is a draft because nobody has made it ready, rather than because it was set aside.
fn is_plain_draft(task: &Task) -> bool {
    match &task.progress.hold {
        Some(Hold::Asking { was_draft, .. }) => *was_draft,
        hold => hold.is_none() && task.stage == Stage::Draft,
    }
}

fn has_been_given_up(task: &Task) -> bool {
    task.was_taken_by_supervisor() && !task.is_supervised()
}

fn set_aside(task: &mut Task, keeps_work: bool) {
    if keeps_work && task.held_by().is_some() {
        task.holder.iter_mut().for_each(|holder| holder.supervised = false);
    } else {
        task.stage = Stage::Draft;
        task.offered = None;
    }
}

/// Work that remains is continued where it is, by that machine's supervisor or by the session that holds it.
fn take_up(task: &mut Task, attempts_left_counted: impl Fn(u32) -> u32) {
    if task.held_by().is_none() {
        task.stage = Stage::Ready;
    } else if task.was_taken_by_supervisor()
        && let Some(holder) = &mut task.holder
    {
        holder.supervised = true;
        holder.attempts = attempts_left_counted(holder.attempts);
        task.progress.phase = Phase::Queued;
    }
}
