//! Exclusive claims that have been sent to the leader and not yet answered.
//!
//! The leader can grant one after this node is killed. So each is marked for as long as it is in flight, and the next
//! node releases those that it finds. The mark is erased before the client hears "granted".
//!
//! A request that fails keeps its mark until its release has committed. A later request may ask for that claim again,
//! and after a restart only the mark shows that neither was answered.

use mesh_core::ids::ClaimId;
use mesh_core::ledger::Outcome;
use tracing::warn;

use super::LocalClaims;
use crate::Result;

/// One request's mark. It is erased when this is dropped, unless the claim has yet to be released.
pub(crate) struct Flight<'a> {
    claims: &'a LocalClaims,
    id: ClaimId,
}

impl LocalClaims {
    /// Call before asking the leader for the claim `id`. No client may have been told that it holds that claim.
    pub fn begin_flight(&self, id: &ClaimId) -> Flight<'_> {
        self.unmark_settled_failures();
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

    fn is_being_released(&self, id: &ClaimId) -> bool {
        self.mesh.ledger_and_holdings().holdings.releasing.contains_key(id)
    }

    fn unmark_settled_failures(&self) {
        let settled: Vec<_> = self.failed_flights.lock().extract_if(.., |id| !self.is_being_released(id)).collect();
        settled.iter().for_each(|id| self.unmark(id));
    }

    fn unmark(&self, id: &ClaimId) {
        if let Err(error) = self.store.storage().unmark_in_flight(id) {
            warn!(claim = %id, %error, "a claim is still marked as in flight");
        }
    }
}

impl Flight<'_> {
    /// From now on a restart of the node does not release the claim.
    pub fn unmark(&self) {
        self.claims.unmark(&self.id);
        // The answer may have taken back the release of an earlier request's claim.
        self.claims.unmark_settled_failures();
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
        if self.claims.stopping.is_cancelled() {
            return;
        }
        if self.claims.is_being_released(&self.id) {
            self.claims.failed_flights.lock().push(self.id.clone());
        } else {
            self.unmark();
        }
    }
}
