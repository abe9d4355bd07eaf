//! The voters' side of leases: every node keeps the timers, and whichever leads acts on them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::lease::{LeaseTimers, Overdue};
use mesh_core::ledger::Command;
use tokio::time::{sleep, timeout};

use crate::replicated::Shared;

/// Timers are read at most this often. Seeing a renewal late only lengthens its lease.
const GRAIN: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_millis(700);

pub(crate) async fn keep(shared: Arc<Shared>) {
    let mut changed = shared.replica.changes();
    let mut timers = LeaseTimers::default();
    let started = shared.world.now();
    loop {
        changed.mark_unchanged();
        // The clock is read after the ledger, so no renewal is timed from before it was applied.
        let (overdue, next, reopens) = {
            let ledger = shared.replica.ledger();
            let (overdue, next) = timers.review(&ledger, shared.world.now());
            (overdue, next, ledger.hold_off().map(|wait| started + wait))
        };
        let may_reopen = reopens.is_some_and(|at| shared.world.now() >= at);
        if (may_reopen || !overdue.is_empty()) && shared.seat.leading().is_some() {
            let commands =
                overdue.iter().map(|lease| expire(&shared, lease)).chain(may_reopen.then_some(Command::Reopen));
            join_all(commands.map(|command| shared.propose(command, PATIENCE)).collect::<Vec<_>>()).await;
        }
        sleep(GRAIN).await;
        let soon = (!overdue.is_empty()).then_some(Duration::from_millis(100));
        match next.into_iter().chain(reopens).map(|at| at.since(shared.world.now())).chain(soon).min() {
            Some(wait) => drop(timeout(wait.min(Duration::from_secs(1)), changed.changed()).await),
            None => drop(changed.changed().await),
        }
    }
}

fn expire(shared: &Shared, &Overdue { node, renewal, elapsed }: &Overdue) -> Command {
    let due: Vec<_> = shared.replica.ledger().due(&node, elapsed).cloned().collect();
    let unlanded = due.iter().map(|grant| (grant.id().clone(), shared.world.unlanded(&grant.claim)));
    Command::Expire { node, renewal, elapsed, unlanded: unlanded.filter(|(_, paths)| !paths.is_empty()).collect() }
}
