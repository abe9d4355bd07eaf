//! Merges two copies of one task that diverged in two epochs, or on two sides of a fork. No note is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::event::Event;
use crate::ledger::Ledger;
use crate::limits;
use crate::target::Budget;
use crate::task::{Stage, Task, TaskId};
use crate::text::count;

impl Ledger {
    /// Adds the notes of `theirs`, and its stage where that is further on. Finished work is never opened again.
    pub(super) fn merge_task(&mut self, ours: &Arc<Task>, theirs: &Task) {
        let mut task = (**ours).clone();

        let room = (limits::NOTES_PER_TASK * 2).saturating_sub(task.notes.len());
        let new_notes = theirs.notes.iter().filter(|note| !ours.notes.contains(note));
        task.notes.extend(new_notes.take(room).cloned());
        if task.notes.len() > ours.notes.len() {
            task.notes.sort_by_key(|note| note.at);
        }

        if task.started_from.is_empty() {
            task.started_from.clone_from(&theirs.started_from);
        }

        let takes_their_stage = match (&ours.stage, &theirs.stage) {
            (Stage::Closed { commit: None }, Stage::Closed { commit: Some(_) }) => true,
            (Stage::Closed { .. }, _) => false,
            (_, Stage::Closed { .. }) => true,
            (Stage::Draft, Stage::Ready) | (Stage::Ready, Stage::Draft) => theirs.since > ours.since,
            // The take is known only to the other side, or a recovery marked it lost. Its node will report on it again.
            (_, Stage::Taken) if ours.held_by().is_none() && self.rival_of(ours).is_none() => {
                theirs.since > ours.since || (ours.is_lost() && theirs.held_by().is_some())
            }
            _ => false,
        };
        if takes_their_stage {
            task.stage = theirs.stage.clone();
            task.since = theirs.since;
            task.offered = None;
            task.holder = theirs.holder.clone().or(task.holder);
            task.progress = theirs.progress.clone();
            let text = format!("task {} is {}, as in the copy that was merged in", task.id, task.stage.as_str());
            let event = Event::new(self.at, "task_merged", text);
            self.record(Event { repo: task.repo.clone(), subject: task.id.to_string(), ..event });
        }

        if self.hold_task(task).is_closed() {
            self.free_task(ours, None, "was closed");
        }
    }

    /// A taken task that wants some of the same paths.
    pub(super) fn rival_of(&self, task: &Task) -> Option<TaskId> {
        self.rivals_of(task, &Budget::unlimited()).next()
    }

    pub(super) fn rivals_of(&self, task: &Task, budget: &Budget) -> impl Iterator<Item = TaskId> + use<> {
        let own = task.id;
        self.tasks.holds.overlapping(&task.targets(), budget).into_iter().filter(move |other| *other != own)
    }

    /// Describes everything in `tasks` that this ledger does not have.
    pub fn lacks(&self, tasks: &[Task]) -> Vec<String> {
        let by_key: BTreeMap<_, _> = self.tasks.iter().map(|task| (task.key, task)).collect();
        let mut lacking = Vec::new();
        for theirs in tasks {
            let name = theirs.label();
            let Some(ours) = by_key.get(&theirs.key) else {
                lacking.push(name);
                continue;
            };

            let lost_notes = theirs.notes.iter().filter(|note| !ours.notes.contains(note)).count();
            if lost_notes > 0 {
                lacking.push(format!("{} of {name}", count(lost_notes, "note")));
            }
            if theirs.is_closed() && !ours.is_closed() {
                lacking.push(format!("the closing of {name}"));
            }
            let session_of = |task: &Task| task.held_by().map(|holder| holder.owner.session.name.clone());
            if let Some(taker) =
                session_of(theirs).filter(|_| !ours.is_closed() && session_of(ours) != session_of(theirs))
            {
                lacking.push(format!("the take of {name} by {taker}"));
            }
            // Dependencies are left out, since a move renumbers them.
            let mut their_spec = theirs.spec.clone();
            their_spec.after.clone_from(&ours.spec.after);
            if their_spec != ours.spec {
                lacking.push(format!("another wording of {name}"));
            }
        }
        lacking
    }
}
