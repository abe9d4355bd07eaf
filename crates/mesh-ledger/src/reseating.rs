//! The leader's care of the voters: one change at a time, and a replacement caught up before it is seated.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::Command;
use mesh_core::voters::{self, Presence};
use tokio::time::{sleep, timeout};

use crate::raft::{Leading, Voter};
use crate::replicated::Shared;

const HURRY: Duration = Duration::from_millis(20);

pub(crate) async fn keep(shared: Arc<Shared>) {
    loop {
        shared.seat.voter().inspect(|voter| voter.rest_or_tick());
        let is_changing = match shared.seat.voter().and_then(|voter| Some((voter.leading()?, voter))) {
            Some((leading, voter)) => {
                shared.confirm(Some(shared.me), shared.world.now() - leading.confirmed_ago);
                forget_ephemeral(&shared).await;
                let stepped = step(&shared, &voter, leading).await;
                stepped.inspect_err(|error| tracing::warn!("the voters could not be changed: {error}")).unwrap_or(false)
            }
            None => false,
        };
        sleep(if is_changing { HURRY } else { shared.world.now().until_next(Duration::from_millis(250)) }).await;
    }
}

pub(crate) async fn hand_over(shared: &Shared) {
    shared.seat.give_notice();
    let handing = async {
        while let Some(voter) = shared.seat.voter().filter(|voter| voter.claims_to_lead()) {
            // Until the lone voter's seat has moved, `keep` does the work.
            if let Some(leading) =
                voter.leading().filter(|leading| !leading.is_joint && leading.voters.contains(&voter.id))
            {
                let is_here = |id: &&RaftId| {
                    let node = shared.replica.ledger().node_with_raft_id(**id);
                    leading.voters.contains(id) && node.is_some_and(|node| presence(shared, &node) == Presence::Here)
                };
                match leading.caught_up.iter().find(is_here) {
                    Some(heir) => drop(voter.hand_over(*heir).await),
                    None if wanted(shared) == leading.voters => return,
                    None => {}
                }
            }
            sleep(HURRY).await;
        }
        // The heir needs this node's vote, so it stays until the heir has been heard from.
        while shared.known_leader().is_none_or(|leader| leader == shared.me) && shared.seat.voter().is_some() {
            sleep(HURRY / 4).await;
        }
    };
    if shared.seat.leading().is_some() {
        drop(timeout(Duration::from_secs(2), handing).await);
    }
}

fn presence(shared: &Shared, node: &NodeId) -> Presence {
    match *node == shared.me {
        true if shared.seat.has_given_notice() => Presence::Going,
        true => Presence::Here,
        false => shared.world.presence(node),
    }
}

fn wanted(shared: &Shared) -> BTreeSet<RaftId> {
    let ledger = shared.replica.ledger();
    let can_follow = |node: &NodeId| {
        // Either can be missing or stale. A node that is seated wrongly just never catches up.
        let level = shared.world.level_of(node).max(shared.level_heard_from(node).unwrap_or_default());
        *node == shared.me || level >= ledger.level()
    };
    voters::wanted_among(&ledger, can_follow, |node| presence(shared, node))
}

/// Makes the next change, and returns whether more are to come.
async fn step(shared: &Shared, voter: &Voter, leading: Leading) -> io::Result<bool> {
    if leading.is_joint {
        return voter.set_voters(leading.voters).await.map(|()| true);
    }
    if leading.voters != shared.replica.ledger().raft_membership().voters || !leading.voters.contains(&voter.id) {
        return Ok(false);
    }
    let wanted = wanted(shared);
    let idle: BTreeSet<_> = leading.learners.difference(&wanted).copied().collect();
    let strangers = wanted.iter().filter(|id| !leading.voters.contains(id) && !leading.learners.contains(id));
    let strangers: BTreeMap<_, _> =
        strangers.filter_map(|id| Some((*id, shared.replica.ledger().node_with_raft_id(*id)?))).collect();
    if !idle.is_empty() {
        voter.drop_learners(idle).await?;
    } else if !strangers.is_empty() {
        voter.add_learners(strangers).await?;
    } else if wanted == leading.voters {
        return Ok(false);
    } else {
        let is_ready = |id: &&RaftId| **id == voter.id || leading.caught_up.contains(id);
        let has_majority = wanted.iter().filter(is_ready).count() * 2 > wanted.len();
        if has_majority && wanted.difference(&leading.voters).all(|id| is_ready(&id)) {
            voter.set_voters(wanted).await?;
        }
    }
    Ok(true)
}

async fn forget_ephemeral(shared: &Shared) {
    let forgotten = voters::forgotten(&shared.replica.ledger(), |node| presence(shared, node));
    for node in forgotten {
        let remove = Command::Remove { node, why: "was forgotten after an hour's absence".into() };
        drop(shared.propose(remove, Duration::from_secs(2)).await);
    }
}
