//! A bound on the work of comparing globs.
//!
//! It counts steps and not time, so every replica finds the same request too costly. From rule level 2 the count is
//! part of the ledger's rules, and changing what is charged takes a new level.

use std::cell::Cell;
use std::ops::RangeInclusive;

use crate::limits;

/// One step is about one character compared.
pub struct Budget {
    /// `None` for no limit.
    steps_left: Cell<Option<u64>>,
}

impl Budget {
    pub fn for_one_request() -> Self {
        Self::of(limits::OVERLAP_STEPS)
    }

    pub(crate) fn unlimited() -> Self {
        Self { steps_left: Cell::new(None) }
    }

    fn of(steps: u64) -> Self {
        Self { steps_left: Cell::new(Some(steps)) }
    }

    /// Runs `work` on a part of this budget: what is left, but within `steps`. So the last of many still gets the least.
    pub(crate) fn share<T>(&self, steps: RangeInclusive<u64>, work: impl FnOnce(&Self) -> T) -> T {
        let Some(left) = self.steps_left.get() else { return work(self) };
        let given = left.clamp(*steps.start(), *steps.end());
        let part = Self::of(given);
        let done = work(&part);

        let used = given - part.steps_left.get().unwrap_or_default();
        self.steps_left.set(Some(left.saturating_sub(used)));
        done
    }

    pub fn is_spent(&self) -> bool {
        self.steps_left.get() == Some(0)
    }

    pub(super) fn spend(&self, steps: usize) {
        self.steps_left.update(|left| Some(left?.saturating_sub(steps as u64)));
    }
}
