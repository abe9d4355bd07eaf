//! The graph of who waits for whom, and the waits in it that could never end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Grant, Ledger};
use crate::claim::Targets;
use crate::ids::{ClaimId, RepoId};
use crate::session::Name;
use crate::target::Target;

/// Every granted claim that a chain of waits from one waiter could lead to, and perhaps more.
///
/// It is the same for any waiter that overlaps that one. Finding it takes one pass over their queue, where
/// [`Ledger::find_wait_cycle`] takes one for each waiter in it.
pub(super) struct HoldersInReach(Vec<Arc<Grant>>);

impl HoldersInReach {
    /// If not, no search for a cycle through `waiter` can find one.
    pub fn may_wait_for(&self, waiter: &Grant) -> bool {
        self.0.iter().any(|holder| holder.is_stalled_by(waiter))
    }
}

/// The targets that have been looked up. The waiters of one queue mostly want the same.
#[derive(Default)]
struct LookedUp {
    paths: BTreeSet<(RepoId, Target)>,
    seats: BTreeSet<(RepoId, Name)>,
}

impl LookedUp {
    /// Notes `targets`, and returns those that are new.
    fn add(&mut self, targets: &Targets) -> Targets {
        let paths = targets.paths.iter().filter(|path| self.paths.insert((targets.repo.clone(), (*path).clone())));
        let seats = targets.seat_keys().filter(|seat| self.seats.insert(seat.clone())).map(|(_, seat)| seat);
        let repo = targets.repo.clone();
        Targets { repo, paths: paths.cloned().collect(), seats: seats.collect(), global: targets.global }
    }
}

impl Ledger {
    pub(super) fn holders_in_reach(&self, waiter: &Grant) -> HoldersInReach {
        let mut holders = BTreeMap::new();
        let mut looked_up = LookedUp::default();
        let mut waiters = vec![waiter];
        while let Some(waiter) = waiters.pop() {
            let targets = looked_up.add(&waiter.claim.targets);
            if targets.is_empty() {
                continue;
            }
            for other in self.grants.overlapping(&targets) {
                if other.ticket().is_some() {
                    waiters.push(other);
                } else if other.is_granted() && holders.insert(other.id(), other.clone()).is_none() {
                    waiters.extend(self.waits_stalling(other).map(|stalling| &**stalling));
                }
            }
        }
        HoldersInReach(holders.into_values().collect())
    }

    /// A chain of waits from `start` to a claim that cannot end while `asker` waits.
    ///
    /// `dead_ends` carries the claims known to lead nowhere from one call to the next.
    pub(super) fn find_wait_cycle(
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

    pub(super) fn waits_stalling(&self, held: &Grant) -> impl Iterator<Item = &Arc<Grant>> {
        let stalls =
            move |waiter: &&Arc<Grant>| held.is_granted() && waiter.ticket().is_some() && held.is_stalled_by(waiter);
        self.grants.unsettled(&held.node()).filter(stalls)
    }
}
