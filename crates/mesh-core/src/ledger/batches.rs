//! Splits what a joining node brings into entries of bounded size. One large entry would hold up every grant behind it
//! for as long as a slow link takes to carry it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Import;
use crate::codec;
use crate::ids::ClaimId;
use crate::task::{Task, TaskId};

const BATCH_BYTES: usize = 128 << 10;

impl Import {
    /// Imports that have the effect of this one, if each is entered only after those before it. There is at least one.
    pub fn batches(&self) -> Vec<Self> {
        let positions: BTreeMap<_, _> = self.tasks.iter().enumerate().map(|(at, task)| (task.id, at)).collect();
        let mut batches = Vec::new();
        let mut batch_of_claim = BTreeMap::<&ClaimId, usize>::new();
        for range in split(&self.tasks, &positions) {
            let own = &self.tasks[range.clone()];
            let holders = own.iter().filter_map(Task::held_by);
            batch_of_claim.extend(holders.map(|holder| (&holder.claim, batches.len())));

            // A reference is renumbered through the task that it names, so that task must be in the entry.
            let named = own.iter().flat_map(references).filter_map(|id| positions.get(&id).copied());
            let earlier: BTreeSet<_> = named.filter(|at| *at < range.start).collect();
            let tasks = earlier.into_iter().map(|at| without_text(&self.tasks[at])).chain(own.iter().cloned());
            batches.push(Self { tasks: tasks.collect(), ..Self::default() });
        }

        // The claim of a taken task gets its seat from the task's new number.
        for ask in &self.claims {
            let batch = batch_of_claim.get(&ask.claim.id).copied().unwrap_or(0);
            batches[batch].claims.push(ask.clone());
        }
        batches[0].numbers = self.numbers.clone();
        batches
    }
}

/// Never between a task and a later one that it names, such as a parent and its children.
fn split(tasks: &[Task], positions: &BTreeMap<TaskId, usize>) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    let mut last_named = 0;
    for (at, task) in tasks.iter().enumerate() {
        let size = codec::encode(task).len();
        if at > start && at > last_named && bytes + size > BATCH_BYTES {
            ranges.push(start..at);
            start = at;
            bytes = 0;
        }
        bytes += size;
        last_named = references(task).filter_map(|id| positions.get(&id).copied()).fold(last_named, usize::max);
    }
    ranges.push(start..tasks.len());
    ranges
}

fn references(task: &Task) -> impl Iterator<Item = TaskId> {
    task.spec.after.iter().chain(&task.children).copied().chain(task.parent)
}

/// Enough to name a task that the ledger already has. A merge takes no wording from it, and drops no note.
fn without_text(task: &Task) -> Task {
    let mut short = Task { notes: Vec::new(), ..task.clone() };
    short.spec.body.clear();
    short
}
