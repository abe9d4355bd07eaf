//! Whether the command of a `run` has stopped, and stopping it. Its claim is never let go before that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use mesh_core::claim::Claim;
use mesh_core::ids::{ClaimId, Process};
use mesh_core::ledger::Grant;
use mesh_core::lifetime::{Doubt, Liveness};
use mesh_core::time::Moment;
use mesh_os::process::{self, Signal};
use parking_lot::Mutex;

/// A run's own warden stops its command more gently, and never takes this long.
const LEFT_TO_WARDEN: Duration = Duration::from_secs(6);
/// A look at a group reads every process, so one that will not stop is looked at less and less often.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Runs {
    /// When this node began. Whatever an earlier one promised a run ends within a TTL of that.
    began: Moment,
    /// The groups that are waited for, by their wardens.
    stopping: Mutex<HashMap<Process, Stopping>>,
    /// Runs that were started inside other runs, by their wardens.
    nested: Mutex<HashMap<Process, Nested>>,
    /// The latest deadline that each run may have been given. Its warden stops the command by then.
    deadlines: Mutex<BTreeMap<ClaimId, Moment>>,
}

struct Stopping {
    since: Moment,
    next_look: Moment,
}

struct Nested {
    inside: Vec<ClaimId>,
    /// Its `meshctl run`, which is part of the outer command.
    client: Process,
}

impl Runs {
    pub fn new(began: Moment) -> Self {
        Self { began, stopping: Mutex::default(), nested: Mutex::default(), deadlines: Mutex::default() }
    }

    /// Notes a nested run. Its command has a process group of its own, which the outer claims must wait for.
    pub fn note_nesting(&self, claim: &Claim) {
        if let (Some(warden), Some(client), false) = (claim.run, claim.process, claim.inside.is_empty()) {
            self.nested.lock().entry(warden).or_insert_with(|| Nested { inside: claim.inside.clone(), client });
        }
    }

    /// Notes that the holder of `id` is about to be told that it holds until `deadline`.
    pub fn note_deadline(&self, id: &ClaimId, deadline: Moment) {
        let mut deadlines = self.deadlines.lock();
        let latest = deadlines.entry(id.clone()).or_default();
        *latest = deadline.max(*latest);
    }

    /// Learns of the runs from before a restart, and forgets what is over. `grants` are all of this node's.
    pub fn review<'a>(&self, grants: impl Iterator<Item = &'a Grant>) {
        let mut live = BTreeSet::new();
        for grant in grants.filter(|grant| grant.claim.run.is_some()) {
            self.note_nesting(&grant.claim);
            self.note_deadline(grant.id(), self.began + grant.expires_after());
            live.insert(grant.id());
        }

        self.deadlines.lock().retain(|id, _| live.contains(id));
        self.nested.lock().retain(|warden, _| !process::group_is_gone(warden));
        self.stopping.lock().retain(|warden, _| !process::group_is_gone(warden));
    }

    /// Whether `claim` is a run in a PID namespace that cannot be seen from here, and its warden has stopped it.
    pub fn has_expired_unseen(&self, claim: &Claim) -> bool {
        let is_past = self.deadlines.lock().get(&claim.id).is_some_and(|deadline| mesh_os::now() > *deadline);
        let is_unseen = |warden| process::group_liveness(&warden) == Liveness::Unknown(Doubt::OtherNamespace);
        is_past && claim.run.is_some_and(is_unseen)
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
        let is_orphan = |nested: &Nested| nested.inside.contains(outer) && process::liveness(&nested.client).is_gone();
        self.nested.lock().iter().filter(|(_, nested)| is_orphan(nested)).map(|(warden, _)| *warden).collect()
    }

    fn ensure_group_stopped(&self, warden: &Process) -> bool {
        let now = mesh_os::now();
        if self.stopping.lock().get(warden).is_some_and(|stopping| now < stopping.next_look) {
            return false;
        }
        if process::group_is_gone(warden) {
            self.stopping.lock().remove(warden);
            return true;
        }

        let waited = {
            let mut all = self.stopping.lock();
            let stopping = all.entry(*warden).or_insert(Stopping { since: now, next_look: now });
            let waited = now.since(stopping.since);
            stopping.next_look = now + (waited / 10).min(LONGEST_PAUSE);
            waited
        };
        if waited >= LEFT_TO_WARDEN || process::liveness(warden).is_gone() {
            process::signal_group(warden, Signal::KILL);
        }
        false
    }
}
