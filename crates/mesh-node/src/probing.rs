//! Judging the node's state together with which processes are gone, when both can change meanwhile.
//!
//! A death counts only against a state that was read after it. In an older state a client may still be waiting that has
//! since been granted its claim, and has exited for that very reason.

use std::cell::RefCell;
use std::collections::BTreeMap;

use mesh_core::ids::Process;
use mesh_core::lifetime::Liveness;

use crate::edges::Processes;

pub(crate) type Probe<'a> = &'a dyn Fn(&Process) -> Liveness;

/// Calls `judge`, which must read the state anew each time. If it finds a process gone, it is called once more with only
/// the answers that it already had; any other process then counts as alive. Each process is looked at once.
pub(crate) fn judge_with_processes<T>(processes: &dyn Processes, mut judge: impl FnMut(Probe<'_>) -> T) -> T {
    let answers = RefCell::new(BTreeMap::new());
    let first = judge(&|process| *answers.borrow_mut().entry(*process).or_insert_with(|| processes.liveness(process)));

    let answers = answers.into_inner();
    if !answers.values().any(|liveness| liveness.is_gone()) {
        return first;
    }
    judge(&|process| answers.get(process).copied().unwrap_or(Liveness::Alive))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use mesh_core::lifetime::Doubt;
    use parking_lot::Mutex;

    use super::*;

    /// The holder of a claim, which passes it on and exits just before it is looked at, for as long as another follows.
    struct Relay(Mutex<VecDeque<Process>>);

    impl Processes for Relay {
        fn find(&self, _: u32) -> Result<Option<Process>, Doubt> {
            Err(Doubt::Unreadable)
        }

        fn liveness(&self, _: &Process) -> Liveness {
            let mut holders = self.0.lock();
            if holders.len() > 1 {
                holders.pop_front();
            }
            Liveness::Gone
        }

        fn group_liveness(&self, _: &Process) -> Liveness {
            Liveness::Unknown(Doubt::Unreadable)
        }

        fn kill_group(&self, _: &Process) {}
    }

    fn is_judged_abandoned(holders: u32) -> bool {
        let relay = Relay(Mutex::new((0..holders).map(|pid| Process { pid, started: 0, boot: 0 }).collect()));
        judge_with_processes(&relay, |probe| {
            let holder = relay.0.lock()[0];
            probe(&holder).is_gone()
        })
    }

    #[test]
    fn an_exit_after_the_state_was_read_ends_nothing_but_one_before_does() {
        assert!(is_judged_abandoned(1));
        assert!(!is_judged_abandoned(2));
        assert!(!is_judged_abandoned(3));
    }
}
