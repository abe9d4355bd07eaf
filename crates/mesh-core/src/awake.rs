//! When a machine must not sleep.

use crate::board::Board;
use crate::claim::Targets;
use crate::task::{self, Task};
use crate::time::WallTime;

impl Board<'_> {
    /// Why this machine must stay awake, if it must. It completes the sentence "it stays awake, since".
    pub fn reason_to_stay_awake(&self, now: WallTime) -> Option<&'static str> {
        let is_here = |task: &Task| task.held_by().is_some_and(|holder| holder.owner.session.node == self.me);
        if self.ledger.tasks().held().any(|task| is_here(task) && self.has_worker(task)) {
            return Some("supervised workers run here");
        }

        let mut alive = self.bulletin.supervisors().filter(|(node, it)| *node == self.me && it.state.is_alive());
        if alive.any(|(node, supervisor)| self.has_work_for_supervisor(node, &supervisor.repo, now)) {
            return Some("a supervisor here has work left");
        }

        let keeps_night =
            self.bulletin.duties().any(|(node, duty)| node == self.me && duty.is_night() && duty.is_on(now));
        keeps_night.then_some("this node keeps a night")
    }

    /// Whether a supervised task's worker runs. It outlives its supervisor.
    pub(crate) fn has_worker(&self, task: &Task) -> bool {
        let seat = Targets { seats: vec![task::seat(task.id)], repo: task.repo.clone(), ..Targets::default() };
        task.is_supervised()
            && self.ledger.grants().overlapping(&seat).any(|grant| grant.claim.run.is_some() && grant.is_leased())
    }
}
