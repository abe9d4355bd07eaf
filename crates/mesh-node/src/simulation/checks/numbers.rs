//! Whether any number was given twice, or lost.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::ids::MeshId;

use super::history::{History, Tick};
use super::{Broken, Promise};

/// Its place in the history is the reason that the request gave.
#[derive(Debug, Clone, PartialEq)]
pub struct NumberAsked {
    pub machine: usize,
    pub began: Tick,
    pub ended: Tick,
    pub told: Option<(u64, MeshId)>,
}

/// The request that holds each number, in the mesh as it ends.
pub type Reserved = BTreeMap<u64, usize>;

impl History {
    /// For when request `index` has just been answered.
    pub fn check_number_is_new(&self, index: usize) -> Result<(), Broken> {
        let asked = &self.numbers[index];
        let times_given = self.numbers.iter().filter(|other| other.told == asked.told).count();
        Promise::NoNumberTwice.require(times_given == 1 || self.first_disaster.is_some(), || format!("{asked:?}"))
    }

    /// `reported` are the numbers of which some node's history says that they were given twice.
    pub fn check_no_number_lost(&self, reserved: &Reserved, reported: &BTreeSet<u64>) -> Result<(), Broken> {
        let had_one_mesh = self.numbers.iter().filter_map(|asked| asked.told).is_sorted_by(|a, b| a.1 == b.1);
        for (index, asked) in self.numbers.iter().enumerate() {
            let Some((number, _)) = asked.told else { continue };
            if reserved.get(&number) == Some(&index) || self.may_be_forgotten(asked.machine, asked.began) {
                continue;
            }
            let describe = || format!("{asked:?}, and the mesh has it for request {:?}", reserved.get(&number));
            let may_repeat = !had_one_mesh || self.first_disaster.is_some();
            Promise::NothingLost.require(reserved.contains_key(&number) && may_repeat, describe)?;
            Promise::RepeatsAreReported.require(reported.contains(&number), describe)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told_1_in(meshes: [u64; 2]) -> History {
        let asked = |id| NumberAsked { machine: 0, began: 1, ended: 2, told: Some((1, MeshId { id, epoch: 0 })) };
        let mut history = History::default();
        history.numbers.extend(meshes.map(asked));
        history
    }

    fn promise_broken(checked: Result<(), Broken>) -> Option<Promise> {
        checked.err().map(|broken| broken.promise)
    }

    #[test]
    fn a_number_may_repeat_only_in_another_mesh_and_must_then_be_reported() {
        assert_eq!(promise_broken(told_1_in([7, 7]).check_number_is_new(1)), Some(Promise::NoNumberTwice));

        let apart = told_1_in([7, 8]);
        let at_end = |reserved: &Reserved, reported| promise_broken(apart.check_no_number_lost(reserved, &reported));
        assert_eq!(apart.check_number_is_new(1), Ok(()));
        assert_eq!(at_end(&[(1, 0)].into(), [1].into()), None);
        assert_eq!(at_end(&[(1, 0)].into(), [].into()), Some(Promise::RepeatsAreReported));
        assert_eq!(at_end(&[].into(), [1].into()), Some(Promise::NothingLost));
    }
}
