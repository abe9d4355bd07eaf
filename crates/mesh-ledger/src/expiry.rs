//! The voters' side of leases: every node keeps the timers, and whichever leads proposes the expiries.
//!
//! A timer never starts before its renewal was applied here, so being late only lengthens a lease.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::lease::{LeaseTimers, Overdue};
use mesh_core::ledger::Command;
use tokio::time::sleep;
use tracing::debug;

use crate::shared::Shared;
use crate::status::LONGEST_SLEEP;

/// The timers are reviewed at most this often.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const PROPOSAL_TIMEOUT: Duration = Duration::from_millis(700);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) async fn expire_leases(shared: Arc<Shared>) {
    let mut changes = shared.replica.changes();
    let mut timers = LeaseTimers::default();
    let started = shared.now();
    loop {
        changes.mark_seen();
        // The ledger is read before the clock, so no renewal is timed from before it was applied.
        let ledger = shared.replica.ledger();
        let now = shared.now();
        let (overdue, next_overdue) = timers.review(&ledger, now);
        // After a recovery nothing is granted until the old epoch's leases must have run out.
        let hold_off_ends = ledger.hold_off().map(|hold_off| started + hold_off);
        drop(ledger);

        // A node that does not lead has nothing to retry. Becoming the leader is a change, and wakes it.
        let may_reopen = hold_off_ends.is_some_and(|at| now >= at);
        let proposes = (may_reopen || !overdue.is_empty()) && shared.raft.is_established_leader();
        if proposes {
            let mut commands: Vec<_> = overdue.iter().map(|lease| expiry_of(&shared, lease)).collect();
            commands.extend(may_reopen.then_some(Command::Reopen));
            join_all(commands.into_iter().map(|command| propose(&shared, command))).await;
        }
        sleep(SHORTEST_PAUSE).await;

        let deadlines = next_overdue.into_iter().chain(hold_off_ends.filter(|_| !may_reopen));
        let wait = deadlines.map(|at| at.since(shared.now())).chain(proposes.then_some(RETRY_AFTER)).min();
        changes.next_within(wait.map(|wait| wait.min(LONGEST_SLEEP))).await;
    }
}

fn expiry_of(shared: &Shared, lease: &Overdue) -> Command {
    let Overdue { node, renewal, elapsed } = *lease;
    let ledger = shared.replica.ledger();
    let unlanded = ledger
        .due(&node, elapsed)
        .map(|grant| (grant.id().clone(), shared.surroundings.unlanded(&grant.claim)))
        .filter(|(_, paths)| !paths.is_empty())
        .collect();
    Command::Expire { node, renewal, elapsed, unlanded }
}

async fn propose(shared: &Shared, command: Command) {
    if let Err(error) = shared.propose(command, PROPOSAL_TIMEOUT).await {
        debug!(%error, "an expiry was not committed; the next review repeats it");
    }
}
