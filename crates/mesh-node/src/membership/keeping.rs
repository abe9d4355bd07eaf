//! Keeps the mesh's record of this node true.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ledger::Command;

use crate::Result;
use crate::clock::next_round;
use crate::life::Life;
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(3);

impl Node {
    /// Tells the ledger of a new name, address or Raft id.
    pub(super) async fn update_listing(&self, life: &Life) -> Result<()> {
        let mut profile = self.profile(&self.settings(), life.ledger.raft_id());
        let Some(listed) = life.ledger.ledger().members().get(&life.me).map(|member| member.profile.clone()) else {
            return Ok(());
        };
        if life.ledger.ledger().node_named(&profile.name).is_some_and(|named| named != life.me) {
            profile.name = listed.name.clone();
        }
        if profile.addresses.is_empty() {
            profile.addresses.clone_from(&listed.addresses);
        }
        if profile != listed || profile.name.as_str() != listed.name.as_str() {
            self.propose(Command::Update(profile), PATIENCE).await?;
        }
        Ok(())
    }
}

pub async fn keep_listed(node: Arc<Node>, life: Arc<Life>) {
    loop {
        drop(node.update_listing(&life).await);
        next_round(Duration::from_secs(2)).await;
        // The address may not have existed when the node started.
        if let Ok(_turn) = node.turning.try_lock() {
            drop(node.open_port(&life));
        }
        if life.ledger.is_current() && node.turning.try_lock().is_ok() {
            drop(node.enter_carry(PATIENCE).await);
        }
    }
}
