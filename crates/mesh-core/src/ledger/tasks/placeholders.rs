//! The placeholder claims of the taken tasks, indexed as real claims are. Only the placeholders are stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::claim::{ClaimIndex, Targets};
use crate::ids::ClaimId;
use crate::ledger::Grant;
use crate::target::Budget;
use crate::task::TaskId;

#[derive(Debug, Clone, Default)]
pub(super) struct Placeholders {
    by_task: OrdMap<TaskId, Arc<Grant>>,
    by_claim: OrdSet<(ClaimId, TaskId)>,
    by_path: ClaimIndex<TaskId>,
}

impl Placeholders {
    pub fn put(&mut self, task: TaskId, placeholder: Arc<Grant>) {
        self.take(task);
        self.by_claim.insert((placeholder.id().clone(), task));
        self.by_path.insert(&task, &paths_of(&placeholder));
        self.by_task.insert(task, placeholder);
    }

    pub fn take(&mut self, task: TaskId) -> Option<Arc<Grant>> {
        let placeholder = self.by_task.remove(&task)?;
        self.by_claim.remove(&(placeholder.id().clone(), task));
        self.by_path.remove(&task, &paths_of(&placeholder));
        Some(placeholder)
    }

    pub fn get(&self, task: TaskId) -> Option<&Arc<Grant>> {
        self.by_task.get(&task)
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.by_task.keys().copied()
    }

    pub fn task_of(&self, claim: &ClaimId) -> Option<TaskId> {
        let (found, task) = self.by_claim.get_next(&(claim.clone(), TaskId::MIN))?;
        (found == claim).then_some(*task)
    }

    /// The tasks whose paths overlap `targets`.
    pub fn overlapping(&self, targets: &Targets, budget: &Budget) -> BTreeSet<TaskId> {
        self.by_path.overlapping_within(targets, budget)
    }

    pub fn charge(&self, targets: &Targets, budget: &Budget) {
        self.by_path.charge(targets, budget);
    }
}

/// A placeholder does not block its task's seat.
fn paths_of(placeholder: &Grant) -> Targets {
    Targets { seats: Vec::new(), ..placeholder.claim.targets.clone() }
}

impl Serialize for Placeholders {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.by_task.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Placeholders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut all = Self::default();
        for (task, placeholder) in OrdMap::<TaskId, Arc<Grant>>::deserialize(deserializer)? {
            all.put(task, placeholder);
        }
        Ok(all)
    }
}
