//! The first-come queue: who may go next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::deadlocks::HoldersInReach;
use super::{Grant, Ledger};
use crate::claim::{ClaimIndex, Targets};
use crate::event::Event;
use crate::ids::ClaimId;

/// A refusal names this many of the claims in its way.
const BLOCKERS_NAMED: usize = 32;

pub(super) enum Availability {
    Free,
    Blocked(Vec<Arc<Grant>>),
    Deadlock { blockers: Vec<Arc<Grant>>, cycle: Vec<Arc<Grant>> },
}

/// The waiters that were found to be blocked. They settle most of the queue behind them, with no search for each.
#[derive(Default)]
struct StillBlocked {
    waiters: Vec<(Arc<Grant>, HoldersInReach)>,
    /// Positions in `waiters`.
    by_target: ClaimIndex<usize>,
}

impl StillBlocked {
    fn add(&mut self, waiter: Arc<Grant>, holders: HoldersInReach) {
        self.by_target.insert(&self.waiters.len(), &waiter.claim.targets);
        self.waiters.push((waiter, holders));
    }

    fn holds_up(&self, later: &Grant) -> bool {
        let mut overlapping = self.by_target.overlapping(&later.claim.targets).into_iter().map(|at| &self.waiters[at]);
        overlapping.any(|(waiter, holders)| waiter.goes_before(later) && !holders.may_wait_for(later))
    }
}

impl Ledger {
    pub(super) fn availability(&self, waiter: &Grant) -> Availability {
        let (holders, mut ahead) = self.blockers_of(waiter);
        let mut explored = BTreeSet::new();
        let cycle = holders.iter().find_map(|holder| self.find_wait_cycle(holder, waiter, &mut explored));
        // `waiter` may overtake an earlier waiter that is itself waiting for `waiter`'s session. Otherwise neither
        // would move.
        if cycle.is_none() && !ahead.is_empty() && self.holders_in_reach(waiter).may_wait_for(waiter) {
            ahead.retain(|earlier| self.find_wait_cycle(earlier, waiter, &mut explored).is_none());
        }
        let blockers: Vec<_> = holders.into_iter().chain(ahead).take(BLOCKERS_NAMED).cloned().collect();
        match cycle {
            Some(cycle) => Availability::Deadlock { blockers, cycle },
            None if blockers.is_empty() => Availability::Free,
            None => Availability::Blocked(blockers),
        }
    }

    /// The claims that exclude `waiter`, and the earlier waiters whose targets overlap its own.
    pub(super) fn blockers_of(&self, waiter: &Grant) -> (Vec<&Arc<Grant>>, Vec<&Arc<Grant>>) {
        let mut holders = Vec::new();
        let mut ahead = Vec::new();
        for other in self.grants.overlapping(&waiter.claim.targets).filter(|other| other.id() != waiter.id()) {
            if other.excludes(waiter) {
                holders.push(other);
            } else if other.goes_before(waiter) {
                ahead.push(other);
            }
        }
        for placeholder in self.task_holds(&waiter.claim.targets, Some(&waiter.claim.owner)) {
            if holders.iter().all(|holder| holder.id() != placeholder.id()) {
                holders.push(placeholder);
            }
        }
        ahead.sort_by_key(|earlier| earlier.ticket());
        (holders, ahead)
    }

    /// Grants, in order, the waits that `freed` was holding up.
    pub(super) fn advance(&mut self, freed: &Targets) {
        let waiters = self.queue_for(freed);
        self.reconsider(waiters, false);
    }

    /// A new holder that also waits can close a cycle, or earn the right to pass in the queue.
    pub(super) fn advance_after_grant(&mut self, granted: &Grant) {
        let waiters = self.stalled_queue(granted);
        self.reconsider(waiters, true);
    }

    fn queue_for(&self, targets: &Targets) -> Queue {
        queue_of(self.grants.overlapping(targets))
    }

    fn stalled_queue(&self, granted: &Grant) -> Queue {
        queue_of(self.waits_stalling(granted))
    }

    fn reconsider(&mut self, waiters: Queue, seek_cycles: bool) {
        let mut pending: BTreeMap<_, _> = waiters.into_iter().map(|entry| (entry, seek_cycles)).collect();
        let mut blocked = StillBlocked::default();
        while let Some(((_, id), seek_cycles)) = pending.pop_first() {
            let Some(waiter) = self.grants.get(&id).filter(|grant| grant.ticket().is_some()).cloned() else { continue };
            if blocked.holds_up(&waiter) {
                continue;
            }

            // Only a new grant can close a cycle, so otherwise one holder in the way settles it.
            let is_kept_out =
                !seek_cycles && self.grants.overlapping(&waiter.claim.targets).any(|other| other.excludes(&waiter));
            match if is_kept_out { Availability::Blocked(Vec::new()) } else { self.availability(&waiter) } {
                Availability::Blocked(_) => blocked.add(waiter.clone(), self.holders_in_reach(&waiter)),
                Availability::Free => {
                    blocked = StillBlocked::default();
                    let granted = self.grant((*waiter).clone(), "claim_granted", "granted");
                    pending.extend(self.stalled_queue(&granted).into_iter().map(|entry| (entry, true)));
                }
                // Its client asks again, and is refused with the cycle.
                Availability::Deadlock { .. } => {
                    blocked = StillBlocked::default();
                    self.grants.take(&id);
                    self.record(Event::about_claim(
                        self.at,
                        "wait_ended",
                        &waiter.claim,
                        "no longer awaited: deadlock",
                    ));
                    for entry in self.queue_for(&waiter.claim.targets) {
                        pending.entry(entry).or_insert(false);
                    }
                }
            }
        }
    }
}

type Queue = BTreeSet<(u64, ClaimId)>;

fn queue_of<'a>(grants: impl Iterator<Item = &'a Arc<Grant>>) -> Queue {
    grants.filter_map(|grant| Some((grant.ticket()?, grant.id().clone()))).collect()
}
