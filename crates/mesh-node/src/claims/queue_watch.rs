//! Wakes a waiter only when its own claim has moved. Otherwise every entry in the ledger would wake the whole queue.

use mesh_core::ids::ClaimId;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::changes::Topic;
use crate::membership::Mesh;

#[derive(Default)]
pub(super) struct QueueWatch {
    waiters: Mutex<Vec<(ClaimId, oneshot::Sender<()>)>>,
}

impl QueueWatch {
    pub async fn run(&self, mesh: &Mesh) {
        let mut changes = mesh.subscribe(&[Topic::Ledger]);
        loop {
            self.wake_those_that_moved(mesh);
            changes.changed().await;
        }
    }

    /// The receiver wakes at a change to the ledger after which `claim` no longer waits. Call this before looking.
    pub fn watch(&self, claim: &ClaimId) -> oneshot::Receiver<()> {
        let (sender, moved) = oneshot::channel();
        self.waiters.lock().push((claim.clone(), sender));
        moved
    }

    fn wake_those_that_moved(&self, mesh: &Mesh) {
        // This runs for every entry in the ledger, and mostly nobody waits.
        if self.waiters.lock().is_empty() {
            return;
        }
        let is_excluded = mesh.is_excluded();
        let ledger = mesh.ledger();
        let is_queued = |claim: &ClaimId| ledger.grants().get(claim).is_some_and(|grant| grant.ticket().is_some());

        // Dropping a sender wakes its receiver.
        self.waiters.lock().retain(|(claim, sender)| !is_excluded && !sender.is_closed() && is_queued(claim));
    }
}
