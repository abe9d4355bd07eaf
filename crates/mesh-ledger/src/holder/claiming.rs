//! Asks for an exclusive claim.
//!
//! A request that gets no answer may still be granted later, to a client that has gone. So every request either
//! returns its outcome or leaves a release behind, even if its future is dropped.

use std::time::Duration;

use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Command, Outcome};
use tracing::debug;

use super::{Reason, request_after};
use crate::proposer::NoLeader;
use crate::requests::OpenRequest;
use crate::shared::Shared;

struct ReleaseUnlessAnswered<'a> {
    shared: &'a Shared,
    /// `None` once the request is answered.
    claim: Option<ClaimId>,
    request: OpenRequest<'a>,
}

impl Drop for ReleaseUnlessAnswered<'_> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take() {
            self.shared.holder.begin_release(&[(claim.clone(), request_after(self.request.id))]);
            self.shared.holder.defer_release(&claim, &Reason::Abandoned);
            self.shared.replica.notify();
        }
    }
}

/// Proposes `command`, which asks for the claim `id`.
pub(crate) async fn claim(
    shared: &Shared,
    id: ClaimId,
    command: Command,
    timeout: Duration,
) -> Result<Outcome, NoLeader> {
    let mut guard = ReleaseUnlessAnswered { shared, claim: Some(id), request: shared.requests.open() };
    let Ok(outcome) = shared.within(timeout, shared.commit(command, &mut guard.request)).await else {
        drop(guard);
        if let Err(error) = shared.holder.store_pending(&*shared.disk).await {
            debug!(%error, "the release of an unanswered claim was not stored; it is tried again");
        }
        return Err(NoLeader);
    };
    guard.claim = None;

    // Only an answered request takes back an earlier release.
    if let Outcome::Granted(grant) | Outcome::Queued { place: grant, .. } | Outcome::Taken { grant, .. } = &outcome
        && shared.holder.end_release(grant.id(), guard.request.id)
    {
        shared.replica.notify();
    }
    Ok(outcome)
}
