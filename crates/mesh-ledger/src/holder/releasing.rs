//! Ends this node's claims in the ledger: those that it releases, and those that are being revoked.
//!
//! Neither is proposed while a command still runs under the claim. A release that finds no leader is stored, and sent
//! when one is back.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::{ClaimId, RequestId};
use mesh_core::ledger::{Command, Grant, GrantState};
use tokio::time::sleep;
use tracing::{debug, warn};

use super::{Reason, request_after};
use crate::shared::Shared;

/// [`Surroundings::ensure_stopped`](crate::Surroundings::ensure_stopped) has no signal and works by being repeated.
/// It is called this often, but only while a command is stopping.
const RETRY_SOON: Duration = Duration::from_millis(20);
const RETRY_STORE_AFTER: Duration = Duration::from_secs(1);
const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Released {
    Now,
    /// Stored, and sent as soon as a leader is back.
    Pending,
}

/// When [`finish_releases`] must look again.
#[derive(Clone, Copy, PartialEq)]
enum Retry {
    Soon,
    OnChange,
}

pub(crate) async fn release(
    shared: Arc<Shared>,
    ids: Vec<ClaimId>,
    reason: Reason,
    timeout: Duration,
) -> io::Result<Released> {
    let before = shared.requests.next_id();
    let claims: Vec<_> = ids.into_iter().map(|id| (id, before)).collect();
    shared.holder.begin_release(&claims);
    commit_or_defer(shared, claims, reason, timeout).await
}

/// Releases `grants` only as they were read. A later request for one of them outlasts this, if it is answered.
pub(crate) async fn release_unchanged(
    shared: Arc<Shared>,
    grants: Vec<Grant>,
    reason: Reason,
    timeout: Duration,
) -> io::Result<Released> {
    // No entry is applied meanwhile. So such a request either shows here, or is answered later and takes this back.
    let claims = shared.replica.peek(|ledger| {
        let is_unchanged = |read: &&Grant| {
            let present = ledger.grants().get(read.id());
            present.is_some_and(|present| present.asked == read.asked && present.claim.owner == read.claim.owner)
        };
        let unchanged = grants.iter().filter(is_unchanged);
        let claims: Vec<_> = unchanged.map(|grant| (grant.id().clone(), request_after(grant.asked))).collect();
        shared.holder.begin_release(&claims);
        claims
    });
    if claims.is_empty() {
        return Ok(Released::Now);
    }
    commit_or_defer(shared, claims, reason, timeout).await
}

async fn commit_or_defer(
    shared: Arc<Shared>,
    claims: Vec<(ClaimId, RequestId)>,
    reason: Reason,
    timeout: Duration,
) -> io::Result<Released> {
    shared.replica.notify();

    let releasing = async {
        // `count` asks about every claim in each round, so that their commands stop side by side.
        while claims.iter().filter(|(id, _)| !ensure_stopped(&shared, id)).count() > 0 {
            sleep(RETRY_SOON).await;
        }
        shared.commit(reason.command(claims.clone()), &mut shared.requests.open()).await
    };
    if shared.within(timeout, releasing).await.is_ok() {
        after_commit(&shared, &claims, &reason);
        return Ok(Released::Now);
    }

    for (id, _) in &claims {
        shared.holder.defer_release(id, &reason);
    }
    shared.replica.notify();
    shared.holder.store_pending(&*shared.disk).await?;
    Ok(Released::Pending)
}

/// Confirms revocations, and stores and sends the deferred releases.
pub(crate) async fn finish_releases(shared: Arc<Shared>) {
    let mut changes = shared.replica.changes();
    let mut was_stored = true;
    loop {
        changes.mark_seen();
        let stored = shared.holder.store_pending(&*shared.disk).await;
        if was_stored && let Err(error) = &stored {
            warn!(%error, "pending releases were not stored");
        }
        was_stored = stored.is_ok();

        let retries = [confirm_revocations(&shared).await, send_deferred(&shared).await];
        if retries.contains(&Retry::Soon) {
            sleep(RETRY_SOON).await;
        } else {
            changes.next_within((!was_stored).then_some(RETRY_STORE_AFTER)).await;
        }
    }
}

async fn confirm_revocations(shared: &Shared) -> Retry {
    let revoked = being_revoked(shared);
    if revoked.is_empty() {
        return Retry::OnChange;
    }

    let (stopped, running): (Vec<_>, Vec<_>) = revoked.into_iter().partition(|id| ensure_stopped(shared, id));
    if running.is_empty() && shared.replica.is_halted() {
        return Retry::OnChange;
    }
    if !stopped.is_empty()
        && let Err(error) = shared.propose(Command::Stopped { claims: stopped }, PROPOSAL_TIMEOUT).await
    {
        debug!(%error, "a revocation was not confirmed; trying again");
    }
    Retry::Soon
}

fn being_revoked(shared: &Shared) -> Vec<ClaimId> {
    let ledger = shared.replica.ledger();
    let unsettled = ledger.grants().unsettled(&shared.me);
    let revoked = unsettled.filter(|grant| matches!(grant.standing, GrantState::Revoking(_)));
    revoked.map(|grant| grant.id().clone()).collect()
}

async fn send_deferred(shared: &Shared) -> Retry {
    // Sent while an earlier request is open, a release could be overtaken by the very claim that it is meant to end.
    // This is read before the list, so that no request below it can still take a listed release back.
    let settled = shared.requests.settled();

    let mut retry = Retry::OnChange;
    let mut ready: BTreeMap<Reason, Vec<_>> = BTreeMap::new();
    for (id, (before, reason)) in shared.holder.pending() {
        let before = asked_again(shared, &id, before).map_or(before, request_after);
        if !ensure_stopped(shared, &id) {
            retry = Retry::Soon;
        } else if shared.is_current() {
            // With a leader in reach, an earlier request that is still open ends in a moment.
            retry = Retry::Soon;
            if before <= settled {
                ready.entry(reason).or_default().push((id, before));
            }
        }
    }

    // One batch a round. While it commits, an answered request may take back a release of the next.
    if let Some((reason, claims)) = ready.pop_first() {
        shared.holder.begin_release(&claims);
        shared.replica.notify();
        match shared.propose(reason.command(claims.clone()), PROPOSAL_TIMEOUT).await {
            Ok(_) => after_commit(shared, &claims, &reason),
            Err(error) => debug!(%error, claims = claims.len(), "pending releases were not committed; trying again"),
        }
    }
    retry
}

fn ensure_stopped(shared: &Shared, id: &ClaimId) -> bool {
    let grant = shared.replica.peek(|ledger| ledger.grants().get(id).cloned());
    grant.is_none_or(|grant| shared.surroundings.ensure_stopped(&grant.claim))
}

/// Forgets committed releases. One that a later request overtook stays pending, in case that is never answered.
fn after_commit(shared: &Shared, claims: &[(ClaimId, RequestId)], reason: &Reason) {
    for (id, before) in claims {
        if asked_again(shared, id, *before).is_some() {
            shared.holder.defer_release(id, reason);
        } else {
            shared.holder.end_release(id, *before);
        }
    }
    shared.replica.notify();
}

/// The request, from `since` on, that asked for `id` again.
///
/// One from an earlier boot does not count. It may have been answered, so its claim must stand.
fn asked_again(shared: &Shared, id: &ClaimId, since: RequestId) -> Option<RequestId> {
    let boot = shared.requests.next_id().boot;
    let grant = shared.replica.peek(|ledger| ledger.grants().get(id).cloned())?;
    let is_asked_again = grant.node() == shared.me && grant.asked >= since && grant.asked.boot == boot;
    is_asked_again.then_some(grant.asked)
}
