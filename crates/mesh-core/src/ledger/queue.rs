//! The first-come queue: who may go next, and which waits could never end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Grant, Ledger};
use crate::claim::Targets;
use crate::event::Event;
use crate::ids::ClaimId;

/// A refusal names this many of the claims in its way.
const BLOCKERS_NAMED: usize = 32;

pub(super) enum Prospect {
    Free,
    Blocked(Vec<Arc<Grant>>),
    Deadlock { blockers: Vec<Arc<Grant>>, cycle: Vec<Arc<Grant>> },
}

impl Ledger {
    pub(super) fn prospect(&self, waiter: &Grant) -> Prospect {
        let (holders, mut ahead) = self.in_the_way(waiter);
        let mut explored = BTreeSet::new();
        let cycle = holders.iter().find_map(|holder| self.chain_back(holder, waiter, &mut explored));
        // A waiter that cannot go on until this session does loses nothing by letting it pass.
        ahead.retain(|earlier| cycle.is_some() || self.chain_back(earlier, waiter, &mut explored).is_none());
        let blockers: Vec<_> = holders.into_iter().chain(ahead).take(BLOCKERS_NAMED).cloned().collect();
        match cycle {
            Some(cycle) => Prospect::Deadlock { blockers, cycle },
            None if blockers.is_empty() => Prospect::Free,
            None => Prospect::Blocked(blockers),
        }
    }

    /// The claims that exclude `waiter`, and the earlier waiters that want some of the same.
    fn in_the_way(&self, waiter: &Grant) -> (Vec<&Arc<Grant>>, Vec<&Arc<Grant>>) {
        let (mut holders, mut ahead) = (Vec::new(), Vec::new());
        for other in self.grants.overlapping(&waiter.claim.targets).filter(|other| other.id() != waiter.id()) {
            if other.excludes(waiter) {
                holders.push(other);
            } else if other.ticket().is_some()
                && other.ticket() < waiter.ticket()
                && !other.claim.shares_holder(&waiter.claim)
            {
                ahead.push(other);
            }
        }
        for stand_in in self.task_holds(&waiter.claim.targets, Some(&waiter.claim.owner)) {
            if holders.iter().all(|holder| holder.id() != stand_in.id()) {
                holders.push(stand_in);
            }
        }
        ahead.sort_by_key(|earlier| earlier.ticket());
        (holders, ahead)
    }

    /// A chain of waits from `start` to a claim that cannot end while `asker` waits.
    ///
    /// `dead_ends` carries the claims known to lead nowhere from one call to the next.
    fn chain_back(
        &self,
        start: &Arc<Grant>,
        asker: &Grant,
        dead_ends: &mut BTreeSet<ClaimId>,
    ) -> Option<Vec<Arc<Grant>>> {
        let mut reached_from: BTreeMap<ClaimId, Option<&Arc<Grant>>> = [(start.id().clone(), None)].into();
        let mut frontier = vec![start];
        while let Some(current) = frontier.pop() {
            if dead_ends.contains(current.id()) {
                continue;
            }
            if current.is_granted() && current.is_stalled_by(asker) {
                let chain = std::iter::successors(Some(current), |link| reached_from.get(link.id()).copied().flatten());
                return Some(chain.cloned().collect::<Vec<_>>().into_iter().rev().collect());
            }
            for next in self.awaited_by(current).into_iter().filter(|next| next.id() != asker.id()) {
                reached_from.entry(next.id().clone()).or_insert_with(|| {
                    frontier.push(next);
                    Some(current)
                });
            }
        }
        dead_ends.extend(reached_from.into_keys());
        None
    }

    /// What must move before `grant` can: for a waiter its blockers, for a holder its own waits.
    fn awaited_by(&self, grant: &Grant) -> Vec<&Arc<Grant>> {
        if grant.ticket().is_some() {
            let (holders, ahead) = self.in_the_way(grant);
            return holders.into_iter().chain(ahead).collect();
        }
        self.waits_stalling(grant).collect()
    }

    fn waits_stalling(&self, held: &Grant) -> impl Iterator<Item = &Arc<Grant>> {
        let stalls =
            move |waiter: &&Arc<Grant>| held.is_granted() && waiter.ticket().is_some() && held.is_stalled_by(waiter);
        self.grants.unsettled(&held.node()).filter(stalls)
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
        let mut pending: BTreeMap<_, _> = waiters.into_iter().map(|place| (place, seek_cycles)).collect();
        while let Some(((_, id), seek_cycles)) = pending.pop_first() {
            let Some(waiter) = self.grants.get(&id).filter(|grant| grant.ticket().is_some()).cloned() else { continue };
            // Most of a long queue is plainly still blocked, and searching it for cycles would be quadratic.
            if !seek_cycles && self.grants.overlapping(&waiter.claim.targets).any(|other| other.excludes(&waiter)) {
                continue;
            }
            match self.prospect(&waiter) {
                Prospect::Blocked(_) => {}
                Prospect::Free => {
                    let granted = self.grant((*waiter).clone(), "claim_granted", "granted");
                    pending.extend(self.stalled_queue(&granted).into_iter().map(|place| (place, true)));
                }
                // Its client asks again, and is refused with the cycle.
                Prospect::Deadlock { .. } => {
                    self.grants.take(&id);
                    self.record(Event::about_claim(
                        self.at,
                        "wait_ended",
                        &waiter.claim,
                        "no longer awaited: deadlock",
                    ));
                    for place in self.queue_for(&waiter.claim.targets) {
                        pending.entry(place).or_insert(false);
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
