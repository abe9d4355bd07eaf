//! Which members should vote.

use std::collections::BTreeSet;
use std::time::Duration;

pub use crate::deprecated::voters::*;
use crate::ids::{NodeId, RaftId};
use crate::ledger::{Ledger, Member};

/// A voter keeps its seat through an absence this short, such as a restart.
pub const VOTER_KEPT_FOR: Duration = Duration::from_secs(15);
pub const EPHEMERAL_KEPT_FOR: Duration = Duration::from_secs(3_600);

/// How a member looks from the leader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Here,
    Away(Duration),
    /// Shutting down, and so to be replaced at once if anyone can take its seat.
    Going,
}

/// The voters to move to. It is the present set when no change is both possible and better.
pub fn wanted(ledger: &Ledger, presence: impl Fn(&NodeId) -> Presence) -> BTreeSet<RaftId> {
    wanted_among(ledger, |_| true, presence)
}

/// The same, where only the `eligible` members may vote.
pub fn wanted_among(
    ledger: &Ledger,
    eligible: impl Fn(&NodeId) -> bool,
    presence: impl Fn(&NodeId) -> Presence,
) -> BTreeSet<RaftId> {
    let seated = &ledger.raft_membership().voters;
    let is_seated = |member: &Member| seated.contains(&member.profile.raft_id);
    // Seating a node that is not here could cost the majority.
    let can_sit = |(node, member): &(&NodeId, &Member)| is_seated(member) || presence(node) == Presence::Here;
    let mut pool: Vec<_> =
        ledger.members().iter().filter(|(_, member)| !member.profile.ephemeral && !member.leaving).collect();
    pool.retain(|(node, _)| eligible(node));
    let anchored = pool.iter().any(|entry| entry.1.profile.anchor && can_sit(entry));
    pool.retain(|(_, member)| member.profile.anchor || !anchored);
    pool.retain(can_sit);

    let is_active = |node: &NodeId| match presence(node) {
        Presence::Here => true,
        Presence::Away(absence) => absence < VOTER_KEPT_FOR,
        Presence::Going => false,
    };
    pool.sort_by_key(|(node, member)| {
        let is_away = presence(node) != Presence::Here;
        (!is_active(node), member.profile.battery, !is_seated(member), is_away, **node)
    });
    let here = pool.iter().filter(|(node, _)| presence(node) == Presence::Here).count();
    let sizes: &[usize] = if anchored { &[5, 3, 1] } else { &[3, 1] };
    let holds_majority = |size: usize| here * 2 > size || size == seated.len();
    let Some(size) = sizes.iter().copied().find(|size| *size <= pool.len() && holds_majority(*size)) else {
        return seated.clone();
    };
    let chosen = &pool[..size];
    if chosen.iter().filter(|(node, _)| presence(node) == Presence::Here).count() * 2 <= size {
        return seated.clone();
    }
    chosen.iter().map(|(_, member)| member.profile.raft_id).collect()
}

/// The ephemeral members that have been away for long enough to forget.
pub fn forgotten(ledger: &Ledger, presence: impl Fn(&NodeId) -> Presence) -> Vec<NodeId> {
    let long_gone = |node: &NodeId| matches!(presence(node), Presence::Away(absence) if absence >= EPHEMERAL_KEPT_FOR);
    let ephemeral = ledger.members().iter().filter(|(_, member)| member.profile.ephemeral);
    ephemeral.map(|(node, _)| *node).filter(long_gone).collect()
}

/// Says which machines must stay awake for exclusive claims and numbers.
pub fn dependence(ledger: &Ledger) -> String {
    let names: Vec<_> = ledger.voters().map(|voter| ledger.node_name(&voter)).collect();
    match ledger.raft_membership().voters.len() {
        1 => format!("grants depend on {}, which must stay awake", names.join(", ")),
        seats => format!("grants need any {} of {} awake", seats / 2 + 1, names.join(", ")),
    }
}
