//! Exclusive claims that have been sent to the leader and not yet answered.
//!
//! The leader can grant one after this node is killed. So each is marked for as long as it is in flight, and the next
//! node releases those that it finds. The mark is erased before the client hears "granted".

use mesh_core::ids::ClaimId;
use mesh_core::ledger::Outcome;
use tracing::warn;

use super::LocalClaims;
use crate::Result;

/// One request's mark, which is erased when this is dropped.
pub(crate) struct Flight<'a> {
    claims: &'a LocalClaims,
    id: ClaimId,
}

impl LocalClaims {
    /// Call before asking the leader for the claim `id`, which must be new.
    pub fn begin_flight(&self, id: &ClaimId) -> Flight<'_> {
        if let Err(error) = self.store.storage().mark_in_flight(id) {
            warn!(claim = %id, %error, "a claim will stay held if this node is killed before it answers");
        }
        Flight { claims: self, id: id.clone() }
    }

    /// Releases what the last node left in flight. No client may be served before: one that repeats its claim keeps it.
    pub async fn release_left_in_flight(&self) -> Result<()> {
        let storage = self.store.storage();
        match storage.claims_left_in_flight() {
            Ok(claims) if claims.is_empty() => {}
            Ok(claims) => {
                tracing::info!(claims = claims.len(), "releasing the claims that the last node left in flight");
                self.mesh.abandon(claims).await?;
            }
            Err(error) => warn!(%error, "any claim that was in flight stays held"),
        }
        storage.reset_in_flight().map_err(|error| storage.home().unusable(&error))
    }
}

impl Flight<'_> {
    /// From now on a restart of the node does not release the claim.
    pub fn unmark(&self) {
        if let Err(error) = self.claims.store.storage().unmark_in_flight(&self.id) {
            warn!(claim = %self.id, %error, "a claim is still marked as in flight");
        }
    }

    /// Must succeed before the client is told `outcome`.
    pub fn before_answering(self, outcome: &Outcome) -> Result<()> {
        let (Outcome::Granted(grant) | Outcome::Taken { grant, .. }) = outcome else { return Ok(()) };
        // A repeated claim keeps the id of an earlier request, which may itself still be in flight.
        let storage = self.claims.store.storage();
        storage.unmark_in_flight(grant.id()).map_err(|error| storage.home().unusable(&error))
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        // A node that is stopping may not get to store the release of a request that it gave up.
        if !self.claims.stopping.is_cancelled() {
            self.unmark();
        }
    }
}
