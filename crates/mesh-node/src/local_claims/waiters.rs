//! Queued claims whose client has not been told the result yet.
//!
//! The leader can grant one while this node is down. This list is stored, so that after a restart the node can release
//! any grant whose client has exited.

use std::collections::BTreeMap;

use mesh_core::ids::{ClaimId, Process};
use mesh_core::ledger::Outcome;
use parking_lot::Mutex;

use super::LocalClaims;
use crate::Result;
use crate::changes::Topic;
use crate::store::{Collection, Store};

const WAITERS: Collection = Collection("wait");

pub(super) struct Waiters(Mutex<BTreeMap<ClaimId, Process>>);

impl Waiters {
    pub fn load(store: &Store) -> Result<Self> {
        let stored = store.load::<(ClaimId, Process)>(WAITERS)?;
        Ok(Self(Mutex::new(stored.into_values().collect())))
    }
}

impl LocalClaims {
    pub fn waiters(&self) -> BTreeMap<ClaimId, Process> {
        self.waiters.0.lock().clone()
    }

    pub async fn add_waiter(&self, id: &ClaimId, client: Process) -> Result<()> {
        self.waiters.0.lock().insert(id.clone(), client);
        self.mesh.publish(Topic::Claims);
        self.store.commit(vec![WAITERS.put(id.as_str(), &(id, client))]).await
    }

    /// Must return before a grant is answered, since its client then exits for a good reason.
    pub async fn forget_waiter_if_granted(&self, outcome: &Outcome) -> Result<()> {
        let Outcome::Granted(grant) = outcome else { return Ok(()) };
        if !self.waiters.0.lock().contains_key(grant.id()) {
            return Ok(());
        }
        // If the node is killed once the waiter is off the disk, only the mark shows that nobody was told.
        let flight = self.begin_flight(grant.id());
        self.remove_waiter(grant.id()).await?;
        flight.before_answering(outcome)
    }

    pub async fn remove_waiter(&self, id: &ClaimId) -> Result<()> {
        let Some(client) = self.waiters.0.lock().remove(id) else { return Ok(()) };
        // It may still be on disk, so the next grant of this claim must try again.
        let put_back = |_: &_| self.waiters.0.lock().extend([(id.clone(), client)]);
        self.store.commit(vec![WAITERS.delete(id.as_str())]).await.inspect_err(put_back)
    }
}
