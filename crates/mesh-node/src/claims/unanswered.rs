//! Exclusive claims whose client has not been told the result yet.
//!
//! The leader can grant a queued claim while this node is down. So the queued ones are stored with their waiters, and
//! after a restart the node releases any whose waiter has exited.

use std::collections::BTreeMap;

use mesh_core::ids::{ClaimId, Process};
use mesh_os::process;
use parking_lot::Mutex;

use super::in_flight::InFlight;
use crate::Result;
use crate::node::Node;
use crate::store::{Store, file};

const SHELF: &str = "wait";

pub struct Unanswered {
    waiters: Mutex<BTreeMap<ClaimId, Process>>,
    /// Those that the leader has not even queued yet.
    pub(super) in_flight: InFlight,
}

impl Unanswered {
    pub fn load(store: &Store) -> Result<Self> {
        let waiters = store.shelf::<(ClaimId, Process)>(SHELF)?.into_values().collect();
        Ok(Self { waiters: Mutex::new(waiters), in_flight: InFlight::default() })
    }

    /// The claims whose waiters left without an answer.
    pub fn abandoned(&self) -> Vec<ClaimId> {
        let waiters = self.waiters.lock();
        waiters.iter().filter(|(_, waiter)| process::liveness(waiter).is_gone()).map(|(id, _)| id.clone()).collect()
    }
}

impl Node {
    pub(super) async fn note_unanswered(&self, id: &ClaimId, waiter: Process) -> Result<()> {
        self.unanswered.waiters.lock().insert(id.clone(), waiter);
        self.store.commit(vec![file(SHELF, id.as_str(), Some(&(id, waiter)))]).await
    }

    /// Must return before a grant is answered, since its waiter then leaves for a good reason.
    pub async fn forget_unanswered(&self, id: &ClaimId) -> Result<()> {
        let was_noted = self.unanswered.waiters.lock().remove(id).is_some();
        if was_noted { self.store.commit(vec![file::<()>(SHELF, id.as_str(), None)]).await } else { Ok(()) }
    }
}
