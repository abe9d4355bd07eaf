//! Whether the command of a `run` has stopped, and stopping it. Its claim is never let go before that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Claim;
use mesh_core::ids::{ClaimId, Process};
use mesh_core::ledger::Grant;
use mesh_core::lifetime::{Doubt, Liveness};
use mesh_core::time::Moment;
use parking_lot::Mutex;

use crate::edges::{Clock, Processes};

/// A run's own warden stops its command more gently, and never takes this long.
const LEFT_TO_WARDEN: Duration = Duration::from_secs(6);
/// A look at a group reads every process, so one that will not stop is looked at less and less often.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Runs {
    state: Mutex<State>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
}

#[derive(Default)]
struct State {
    /// When the ledger was opened. Whatever was promised to a run before ends within a TTL of that.
    opened: Moment,
    /// The groups that are waited for, by their wardens.
    stopping: BTreeMap<Process, Stopping>,
    /// Runs that were started inside other runs, by their wardens.
    nested: BTreeMap<Process, Nested>,
    /// The latest deadline that each run may have been given. Its warden stops the command by then.
    deadlines: BTreeMap<ClaimId, Moment>,
}

struct Stopping {
    since: Moment,
    next_look: Moment,
}

#[derive(Clone)]
struct Nested {
    inside: Vec<ClaimId>,
    /// Its `meshctl run`, which is part of the outer command.
    client: Process,
}

impl Runs {
    pub fn new(clock: Arc<dyn Clock>, processes: Arc<dyn Processes>) -> Self {
        Self { state: Mutex::default(), clock, processes }
    }

    pub fn note_ledger_opened(&self) {
        self.state.lock().opened = self.clock.now();
    }

    /// Notes a nested run. Its command has a process group of its own, which the outer claims must wait for.
    pub fn note_nesting(&self, claim: &Claim) {
        if let (Some(warden), Some(client)) = (claim.run, claim.process)
            && !claim.inside.is_empty()
        {
            self.state.lock().nested.entry(warden).or_insert_with(|| Nested { inside: claim.inside.clone(), client });
        }
    }

    /// Notes that the holder of `id` is about to be told that it holds until `deadline`.
    pub fn note_deadline(&self, id: &ClaimId, deadline: Moment) {
        let mut state = self.state.lock();
        let latest = state.deadlines.entry(id.clone()).or_default();
        *latest = deadline.max(*latest);
    }

    /// Learns of the runs from before a restart, and forgets what is over. `grants` are all of this node's.
    pub fn review<'a>(&self, grants: impl Iterator<Item = &'a Grant>) {
        let opened = self.state.lock().opened;
        let mut listed = BTreeSet::new();
        for grant in grants.filter(|grant| grant.claim.run.is_some()) {
            self.note_nesting(&grant.claim);
            self.note_deadline(grant.id(), opened + grant.expires_after());
            listed.insert(grant.id());
        }

        let wardens: BTreeSet<Process> = {
            let state = self.state.lock();
            state.nested.keys().chain(state.stopping.keys()).copied().collect()
        };
        let gone: Vec<_> = wardens.into_iter().filter(|warden| self.group_is_gone(warden)).collect();

        let now = self.clock.now();
        let mut state = self.state.lock();
        // A deadline that is still ahead may belong to a grant that is newer than `grants`.
        state.deadlines.retain(|id, deadline| listed.contains(id) || *deadline >= now);
        for warden in gone {
            state.nested.remove(&warden);
            state.stopping.remove(&warden);
        }
    }

    /// Whether the command of `claim` may still be running.
    pub fn is_active(&self, claim: &Claim) -> bool {
        claim.run.is_some_and(|warden| !self.group_is_gone(&warden))
    }

    /// Whether `claim` is a run in a PID namespace that cannot be seen from here, and its warden has stopped it.
    pub fn has_expired_unseen(&self, claim: &Claim) -> bool {
        let Some(warden) = claim.run else { return false };
        let deadline = self.state.lock().deadlines.get(&claim.id).copied();
        deadline.is_some_and(|deadline| self.clock.now() > deadline)
            && self.processes.group_liveness(&warden) == Liveness::Unknown(Doubt::OtherNamespace)
    }

    /// Whether nothing runs under `claim` any more. Asked repeatedly, it brings that about where it can.
    pub fn ensure_stopped(&self, claim: &Claim) -> bool {
        let Some(warden) = claim.run else { return true };
        if self.has_expired_unseen(claim) {
            return true;
        }
        if !self.ensure_group_stopped(&warden) {
            return false;
        }

        let mut has_stopped = true;
        for inner in self.orphans_inside(&claim.id) {
            has_stopped &= self.ensure_group_stopped(&inner);
        }
        has_stopped
    }

    /// The wardens of the nested runs that were cut off with `outer`. One that detached itself still has its client.
    fn orphans_inside(&self, outer: &ClaimId) -> Vec<Process> {
        let mut nested = self.state.lock().nested.clone();
        nested.retain(|_, run| run.inside.contains(outer) && self.processes.liveness(&run.client).is_gone());
        nested.into_keys().collect()
    }

    fn ensure_group_stopped(&self, warden: &Process) -> bool {
        let now = self.clock.now();
        if self.state.lock().stopping.get(warden).is_some_and(|stopping| now < stopping.next_look) {
            return false;
        }
        if self.group_is_gone(warden) {
            self.state.lock().stopping.remove(warden);
            return true;
        }

        let waited = {
            let mut state = self.state.lock();
            let stopping = state.stopping.entry(*warden).or_insert(Stopping { since: now, next_look: now });
            let waited = now.since(stopping.since);
            stopping.next_look = now + (waited / 10).min(LONGEST_PAUSE);
            waited
        };
        if waited >= LEFT_TO_WARDEN || self.processes.liveness(warden).is_gone() {
            tracing::debug!(warden = warden.pid, "killing the command of a run whose claim is ending");
            self.processes.kill_group(warden);
        }
        false
    }

    fn group_is_gone(&self, warden: &Process) -> bool {
        self.processes.group_liveness(warden).is_gone()
    }
}
