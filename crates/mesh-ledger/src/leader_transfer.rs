//! Moves the lead away from a node that shuts down or sleeps, so that the others need not wait for an election.
//!
//! It only saves time. If it fails, the node stops anyway and Raft elects a leader as usual.

use std::time::Duration;

use mesh_core::ids::RaftId;
use mesh_core::voters::Presence;
use tokio::time::{sleep, timeout};
use tracing::{debug, info};

use crate::raft::LeaderState;
use crate::shared::Shared;
use crate::voter_changes::{REVIEW_WHILE_CHANGING, presence, wanted_voters};

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn before_shutdown(shared: &Shared) {
    shared.raft.begin_shutdown();
    shared.raft.review_voters.notify_one();
    pass_on_lead(shared).await;
}

pub(crate) async fn pass_on_lead(shared: &Shared) {
    if shared.raft.is_established_leader() && timeout(TRANSFER_TIMEOUT, transfer(shared)).await.is_err() {
        info!("no other voter took the lead in time; they will hold an election");
    }
}

async fn transfer(shared: &Shared) {
    while let Some(raft) = shared.raft.instance().filter(|raft| raft.believes_it_leads()) {
        // A sole voter has no successor. It waits here while `manage_voters` moves its vote.
        let is_stable_voter = |leader: &LeaderState| !leader.is_joint && leader.voters.contains(&raft.id);
        if let Some(leader) = raft.leader_state().filter(is_stable_voter) {
            match successor(shared, &leader) {
                Some(successor) => {
                    if let Err(error) = raft.transfer_leadership(successor).await {
                        debug!(successor, %error, "the lead was not passed on; trying again");
                    }
                }
                None if wanted_voters(shared) == leader.voters => return,
                None => {}
            }
        }
        sleep(REVIEW_WHILE_CHANGING).await;
    }

    // The successor may need this node's vote, so the node stays until it hears from a new leader.
    let has_new_leader = || shared.known_leader().is_some_and(|leader| leader != shared.me);
    shared.until(|| has_new_leader() || shared.raft.instance().is_none()).await;
}

/// The reachable voter with the longest log.
fn successor(shared: &Shared, leader: &LeaderState) -> Option<RaftId> {
    let ledger = shared.replica.ledger();
    let is_here = |id| ledger.node_with_raft_id(id).is_some_and(|node| presence(shared, &node) == Presence::Here);
    leader.caught_up.iter().copied().find(|id| leader.voters.contains(id) && is_here(*id))
}
