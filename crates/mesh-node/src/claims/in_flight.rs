//! Exclusive claims that have been sent to the leader and not yet answered.
//!
//! The leader can grant one after this node is killed. So each is marked for as long as it is in flight, and the next
//! node releases those that it finds. The mark is erased before the client hears "granted".

use std::io;
use std::time::Duration;

use mesh_core::ids::ClaimId;
use mesh_core::ledger::Outcome;
use parking_lot::Mutex;

use super::marks::{self, Marks};
use crate::Result;
use crate::node::Node;

/// Without its file a node still grants, and a claim in flight then stays held if the node is killed.
#[derive(Default)]
pub struct InFlight(Mutex<Option<Marks>>);

impl InFlight {
    fn mark(&self, id: &ClaimId) -> io::Result<()> {
        self.0.lock().as_mut().map_or(Ok(()), |marks| marks.insert(id))
    }

    fn unmark(&self, id: &ClaimId) -> io::Result<()> {
        self.0.lock().as_mut().map_or(Ok(()), |marks| marks.erase(id))
    }
}

/// One request's mark, which is erased when this is dropped.
pub struct Flight<'a> {
    node: &'a Node,
    id: ClaimId,
}

impl Flight<'_> {
    /// From now on a restart of the node does not release the claim.
    pub fn unmark(&self) {
        if let Err(error) = self.node.unanswered.in_flight.unmark(&self.id) {
            tracing::warn!("the mark of claim {} was not erased: {error}", self.id);
        }
    }

    /// Must succeed before the client is told `outcome`.
    pub fn finish(self, outcome: &Outcome) -> Result<()> {
        let (Outcome::Granted(grant) | Outcome::Taken { grant, .. }) = outcome else { return Ok(()) };
        // A repeated claim keeps the id of an earlier request, which may itself still be in flight.
        let unmarked = self.node.unanswered.in_flight.unmark(grant.id());
        unmarked.map_err(|error| self.node.store.home().unusable(&error))
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        // A node that is stopping may not get to store the release of a request that it gave up.
        if !self.node.stopping.is_cancelled() {
            self.unmark();
        }
    }
}

impl Node {
    /// Call before asking the leader for the claim `id`, which must be new.
    pub fn begin_flight(&self, id: &ClaimId) -> Flight<'_> {
        if let Err(error) = self.unanswered.in_flight.mark(id) {
            tracing::warn!("claim {id} will stay held if this node is killed before it answers: {error}");
        }
        Flight { node: self, id: id.clone() }
    }

    /// Releases what the last node left in flight. No client may be served before: one that repeats its claim keeps it.
    pub async fn release_claims_left_in_flight(&self) -> Result<()> {
        let home = self.store.home();
        let path = home.in_flight();
        match marks::read(&path) {
            Ok(claims) if claims.is_empty() => {}
            Ok(claims) => {
                let abandoned = self.life().ledger.abandon(claims, Duration::ZERO).await;
                abandoned.map_err(|error| self.store.unwritable(error))?;
            }
            Err(error) => tracing::warn!("any claim that was in flight stays held: {error}"),
        }

        marks::remove(&path).map_err(|error| home.unusable(&error))?;
        match Marks::create(&path) {
            Ok(marks) => *self.unanswered.in_flight.0.lock() = Some(marks),
            Err(error) => tracing::warn!("claims in flight are not recorded: {error}"),
        }
        Ok(())
    }
}
