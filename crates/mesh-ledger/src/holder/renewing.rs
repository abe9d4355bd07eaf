//! Renews this node's lease, with one entry for all of its claims, and only while it holds or awaits any.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ledger::{Command, Denial, Outcome};
use tokio::time::sleep;
use tracing::debug;

use crate::shared::{Shared, Snapshot};
use crate::status::LONGEST_SLEEP;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(1);

pub(crate) async fn renew_lease(shared: Arc<Shared>) {
    let mut changes = shared.replica.changes();
    while !shared.replica.is_halted() {
        changes.mark_seen();
        match time_until_renewal(&shared) {
            Some(Duration::ZERO) => renew(&shared).await,
            wait => changes.next_within(wait.map(|wait| wait.min(LONGEST_SLEEP))).await,
        }
    }
}

fn time_until_renewal(shared: &Shared) -> Option<Duration> {
    let Snapshot { ledger, holdings } = shared.snapshot();
    let due = holdings.lease.next_renewal(&ledger, &shared.me)?;
    Some(due.since(shared.now()))
}

async fn renew(shared: &Shared) {
    // The lease counts from the first try of the renewal that succeeds, so one renewal must not be tried for long.
    let shortest_ttl = shared.replica.ledger().grants().by_expiry(&shared.me).next().map(|grant| grant.ttl);
    let timeout = shortest_ttl.map_or(LONGEST_TIMEOUT, |ttl| (ttl / 3).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT));

    match shared.propose(Command::Renew, timeout).await {
        Ok(Outcome::Denied(Denial::NotAMember)) => {
            debug!("the lease was not renewed, since this node is no longer a member");
            sleep(RETRY_AFTER_DENIAL).await;
        }
        Ok(_) => {}
        Err(error) => debug!(%error, "the lease was not renewed; trying again"),
    }
}
