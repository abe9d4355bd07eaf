//! The leader's changes to Raft's membership. Which members should vote is decided in [`mesh_core::voters`].
//!
//! One change is made at a time, and a new voter first catches up as a learner, so a change never costs the majority.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::Command;
use mesh_core::voters::{self, Presence};
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::raft::{LeaderState, RaftInstance};
use crate::shared::Shared;

/// [`Surroundings::presence`](crate::Surroundings::presence) has no change signal, so a leader that has other members
/// looks this often. No other node does.
const REVIEW_EVERY: Duration = Duration::from_millis(250);
/// The same while a change is under way.
pub(crate) const REVIEW_WHILE_CHANGING: Duration = Duration::from_millis(20);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(2);

enum Progress {
    Stable,
    Changing,
}

pub(crate) async fn manage_voters(shared: Arc<Shared>) {
    loop {
        shared.until(|| shared.raft.is_established_leader()).await;
        let mut changes = shared.replica.changes();

        let progress = review(&shared).await.unwrap_or_else(|error| {
            warn!(%error, "the voters could not be changed");
            Progress::Stable
        });
        match progress {
            Progress::Changing => sleep(REVIEW_WHILE_CHANGING).await,
            Progress::Stable => {
                if is_alone(&shared) {
                    changes.next().await;
                }
                // The next review follows either way.
                drop(timeout(shared.now().until_next(REVIEW_EVERY), shared.raft.review_voters.notified()).await);
            }
        }
    }
}

/// Whether neither the mesh nor Raft has another node.
fn is_alone(shared: &Shared) -> bool {
    let has_others = shared.replica.peek(|ledger| {
        ledger.members().keys().any(|node| *node != shared.me) || !ledger.raft_membership().learners.is_empty()
    });
    !has_others && shared.is_sole_voter()
}

async fn review(shared: &Shared) -> io::Result<Progress> {
    let Some(raft) = shared.raft.instance() else { return Ok(Progress::Stable) };
    let Some(quorum_acked_ago) = raft.quorum_acked_ago() else { return Ok(Progress::Stable) };

    // So that the copy still counts as current for a while after this node has stepped down.
    shared.confirm(Some(shared.me), shared.now() - quorum_acked_ago);
    remove_absent_ephemeral_members(shared).await;

    // A leader has applied all that earlier leaders wrote, so with the lock no removal is left to apply.
    let _locked = raft.members_lock.lock().await;
    let Some(leader) = raft.leader_state() else { return Ok(Progress::Stable) };
    make_next_change(shared, &raft, leader).await
}

pub(crate) fn presence(shared: &Shared, node: &NodeId) -> Presence {
    match *node == shared.me {
        true if shared.raft.is_shutting_down() || shared.sleep.gives_up_vote() => Presence::Going,
        true => Presence::Here,
        false if shared.is_sleepy(node) => Presence::Going,
        false => shared.surroundings.presence(node),
    }
}

pub(crate) fn wanted_voters(shared: &Shared) -> BTreeSet<RaftId> {
    choose_voters(shared, |node| presence(shared, node))
}

/// Who would get a sole voter's vote if it slept now. As a learner, that member needs only a few round trips to take it.
fn wanted_successor(shared: &Shared) -> BTreeSet<RaftId> {
    if !shared.sleep.wants_successor() || !shared.is_sole_voter() {
        return BTreeSet::new();
    }
    voters_without_me(shared)
}

pub(crate) fn voters_without_me(shared: &Shared) -> BTreeSet<RaftId> {
    choose_voters(shared, |node| if *node == shared.me { Presence::Going } else { presence(shared, node) })
}

fn choose_voters(shared: &Shared, presence: impl Fn(&NodeId) -> Presence) -> BTreeSet<RaftId> {
    let ledger = shared.replica.ledger();
    let can_follow = |node: &NodeId| {
        // Either source can be missing or stale. A node that is wrongly made a learner just never catches up.
        let gossiped = shared.surroundings.level_of(node);
        let heard = shared.level_heard_from(node).unwrap_or_default();
        *node == shared.me || gossiped.max(heard) >= ledger.level()
    };
    voters::wanted_among(&ledger, can_follow, presence)
}

async fn make_next_change(shared: &Shared, raft: &RaftInstance, leader: LeaderState) -> io::Result<Progress> {
    if leader.is_joint {
        raft.set_voters(leader.voters).await?;
        return Ok(Progress::Changing);
    }
    let is_applied = leader.voters == shared.replica.ledger().raft_membership().voters;
    if !is_applied || !leader.voters.contains(&raft.id) {
        return Ok(Progress::Stable);
    }

    let wanted = wanted_voters(shared);
    let replicated_to = &wanted | &wanted_successor(shared);
    let unwanted_learners = &leader.learners - &replicated_to;
    let new_learners = outside_membership(shared, &replicated_to, &leader);

    if !unwanted_learners.is_empty() {
        debug!(learners = ?unwanted_learners, "removing learners");
        raft.remove_learners(unwanted_learners).await?;
    } else if !new_learners.is_empty() {
        debug!(learners = ?new_learners, "adding learners");
        raft.add_learners(new_learners).await?;
    } else if wanted == leader.voters {
        return Ok(Progress::Stable);
    } else if are_caught_up(&wanted, &leader, raft.id) {
        info!(from = ?leader.voters, to = ?wanted, "changing the voters");
        raft.set_voters(wanted).await?;
    }
    Ok(Progress::Changing)
}

/// Those of `wanted` that are neither voters nor learners yet.
fn outside_membership(shared: &Shared, wanted: &BTreeSet<RaftId>, leader: &LeaderState) -> BTreeMap<RaftId, NodeId> {
    let ledger = shared.replica.ledger();
    let outside = wanted.iter().filter(|id| !leader.voters.contains(id) && !leader.learners.contains(id));
    outside.filter_map(|id| Some((*id, ledger.node_with_raft_id(*id)?))).collect()
}

/// Whether a majority of `wanted` is caught up, and so is each of them that does not vote yet.
fn are_caught_up(wanted: &BTreeSet<RaftId>, leader: &LeaderState, own_id: RaftId) -> bool {
    let is_caught_up = |id: &RaftId| *id == own_id || leader.caught_up.contains(id);
    let has_majority = wanted.iter().filter(|id| is_caught_up(id)).count() * 2 > wanted.len();
    has_majority && wanted.difference(&leader.voters).all(is_caught_up)
}

async fn remove_absent_ephemeral_members(shared: &Shared) {
    let absent = voters::forgotten(&shared.replica.ledger(), |node| presence(shared, node));
    for node in absent {
        let remove = Command::Remove { node, why: "was forgotten after an hour's absence".into() };
        if let Err(error) = shared.propose(remove, REMOVAL_TIMEOUT).await {
            debug!(peer = %node, %error, "an absent ephemeral member was not removed; the next review repeats it");
        }
    }
}
