//! Keeps the mesh's record of this node true, and notices when the mesh no longer wants it.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::event::Event;
use mesh_core::ledger::Command;
use mesh_net::Expected;

use super::Shutout;
use super::door::{self, Answer, Knock};
use crate::Result;
use crate::clock::next_round;
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;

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

/// Members hang up on a node that is no longer one, so only their door can tell it why.
pub async fn keep_asking_after_the_silent(life: Arc<Life>) {
    for turn in 0.. {
        // A member that is merely slow must not get a handshake from each of the others at once.
        let crowd = life.ledger.ledger().members().len().div_ceil(10) as u64;
        next_round(Duration::from_millis(if life.ledger.is_current() { 1_500 * crowd } else { 500 })).await;
        let Some(network) = life.wire.network() else { continue };
        let (mesh, members) =
            life.ledger.read(|ledger, _| (ledger.mesh(), ledger.members().keys().copied().collect::<Vec<_>>()));
        let is_silent =
            |node: &_| *node != life.me && (network.contact(node) != Contact::Current || !network.is_linked(node));
        let silent: Vec<_> = members.into_iter().filter(is_silent).collect();
        let Some(asked) = usize::checked_rem(turn, silent.len()).map(|position| silent[position]) else { continue };
        let question = Knock::Standing(mesh);
        let answer = door::knock(&life.identity, Expected::Key(asked), network.addresses_of(&asked), &question);
        if let Ok(Ok(Answer::Standing(Some(shutout)))) = tokio::time::timeout(PATIENCE, answer).await {
            life.shutout.send_replace(Some(shutout));
        }
    }
}

pub async fn halt_when_shut_out(node: Arc<Node>, life: Arc<Life>) {
    let Ok(Some(shutout)) = life.shutout.subscribe().wait_for(Option::is_some).await.map(|shutout| *shutout) else {
        return;
    };
    node.journal.changed.send_replace(());
    // Halting ends the life that this task belongs to.
    tokio::spawn(async move {
        let _turn = node.turning.lock().await;
        if life.ended.is_cancelled() {
            return;
        }
        life.end(false).await;
        *node.sockets.lock() = None;
        node.record(Event::new(mesh_os::wall_time(), "node_shut_out", shutout.problem().message));
        // If the original has gone for good, a clone may carry on in its place after a restart.
        if shutout != Shutout::Clone {
            drop(node.remember(Settings { shutout: Some(shutout), ..node.settings() }).await);
        }
    });
}
