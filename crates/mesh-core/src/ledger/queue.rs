//! The first-come queue: who may go next, and which waits could never end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Grant, Ledger};
use crate::claim::Targets;
use crate::event::Event;
use crate::ids::ClaimId;

/// A refusal names this many of the claims in its way.
const BLOCKERS_NAMED: usize = 32;

pub(super) enum Availability {
    Free,
    Blocked(Vec<Arc<Grant>>),
    Deadlock { blockers: Vec<Arc<Grant>>, cycle: Vec<Arc<Grant>> },
}

impl Ledger {
    pub(super) fn availability(&self, waiter: &Grant) -> Availability {
        let (holders, mut ahead) = self.blockers_of(waiter);
        let mut explored = BTreeSet::new();
        let cycle = holders.iter().find_map(|holder| self.find_wait_cycle(holder, waiter, &mut explored));
        // `waiter` may overtake an earlier waiter that is itself waiting for `waiter`'s session. Otherwise neither
        // would move.
        ahead.retain(|earlier| cycle.is_some() || self.find_wait_cycle(earlier, waiter, &mut explored).is_none());
        let blockers: Vec<_> = holders.into_iter().chain(ahead).take(BLOCKERS_NAMED).cloned().collect();
        match cycle {
            Some(cycle) => Availability::Deadlock { blockers, cycle },
            None if blockers.is_empty() => Availability::Free,
            None => Availability::Blocked(blockers),
        }
    }

    /// The claims that exclude `waiter`, and the earlier waiters whose targets overlap its own.
    fn blockers_of(&self, waiter: &Grant) -> (Vec<&Arc<Grant>>, Vec<&Arc<Grant>>) {
        let mut holders = Vec::new();
        let mut ahead = Vec::new();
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
        for placeholder in self.task_holds(&waiter.claim.targets, Some(&waiter.claim.owner)) {
            if holders.iter().all(|holder| holder.id() != placeholder.id()) {
                holders.push(placeholder);
            }
        }
        ahead.sort_by_key(|earlier| earlier.ticket());
        (holders, ahead)
    }

    /// A chain of waits from `start` to a claim that cannot end while `asker` waits.
    ///
    /// `dead_ends` carries the claims known to lead nowhere from one call to the next.
    fn find_wait_cycle(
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

    /// The edges of the wait-for graph: a waiter waits for its blockers, and a holder for its own session's queued
    /// claims.
    fn awaited_by(&self, grant: &Grant) -> Vec<&Arc<Grant>> {
        if grant.ticket().is_some() {
            let (holders, ahead) = self.blockers_of(grant);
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
        let mut pending: BTreeMap<_, _> = waiters.into_iter().map(|entry| (entry, seek_cycles)).collect();
        while let Some(((_, id), seek_cycles)) = pending.pop_first() {
            let Some(waiter) = self.grants.get(&id).filter(|grant| grant.ticket().is_some()).cloned() else { continue };
            // Most of a long queue is plainly still blocked, and searching it for cycles would be quadratic.
            if !seek_cycles && self.grants.overlapping(&waiter.claim.targets).any(|other| other.excludes(&waiter)) {
                continue;
            }
            match self.availability(&waiter) {
                Availability::Blocked(_) => {}
                Availability::Free => {
                    let granted = self.grant((*waiter).clone(), "claim_granted", "granted");
                    pending.extend(self.stalled_queue(&granted).into_iter().map(|entry| (entry, true)));
                }
                // Its client asks again, and is refused with the cycle.
                Availability::Deadlock { .. } => {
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
