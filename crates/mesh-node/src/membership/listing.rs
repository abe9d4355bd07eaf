//! Keeps the ledger's entry for this node true, and finishes what could not be done when the incarnation began.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ledger::Command;
use tracing::debug;

use super::Membership;
use super::incarnation::Incarnation;
use crate::Result;
use crate::changes::{Topic, next_round_if};

const TIMEOUT: Duration = Duration::from_secs(3);
const ROUND: Duration = Duration::from_secs(2);

impl Membership {
    /// Tells the ledger of a new name, address or Raft id.
    pub(super) async fn update_listing(&self, incarnation: &Incarnation) -> Result<()> {
        let mut profile = self.profile(&self.mesh.settings(), incarnation.ledger.raft_id());
        let ledger = incarnation.ledger.snapshot().ledger;
        let Some(listed) = ledger.members().get(&incarnation.me).map(|member| member.profile.clone()) else {
            return Ok(());
        };
        if ledger.node_named(&profile.name).is_some_and(|named| named != incarnation.me) {
            profile.name = listed.name.clone();
        }
        if profile.addresses.is_empty() {
            profile.addresses.clone_from(&listed.addresses);
        }

        // Names compare without their case, and a new spelling counts too.
        if profile != listed || profile.name.as_str() != listed.name.as_str() {
            self.mesh.propose(Command::Update(profile), TIMEOUT).await?;
        }
        Ok(())
    }

    pub(super) async fn keep_listing_true(self: Arc<Self>, incarnation: Arc<Incarnation>) {
        let mut changes = self.mesh.subscribe(&[Topic::Settings, Topic::Members]);
        loop {
            let updated = self.update_listing(&incarnation).await;
            if let Err(problem) = &updated {
                debug!(%problem, "this node's listing is out of date; the next round repeats it");
            }

            // Nothing signals that the machine's addresses have changed, so a node with a port looks in each round.
            let has_work = updated.is_err() || incarnation.import.is_pending() || self.mesh.settings().open;
            changes.next_round(next_round_if(has_work), ROUND).await;

            // The address may not have existed when the node started.
            if let Ok(_reconfiguring) = self.reconfiguration.try_lock()
                && let Err(problem) = self.open_port(&incarnation)
            {
                debug!(%problem, "the port is still not open");
            }
            let is_reconfiguring = self.reconfiguration.try_lock().is_err();
            if incarnation.ledger.is_current()
                && !is_reconfiguring
                && let Err(problem) = self.mesh.import_pending(TIMEOUT).await
            {
                debug!(%problem, "what this node brought is not yet entered; the next round repeats it");
            }
        }
    }
}
