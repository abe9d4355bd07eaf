//! Which members should vote.
//!
//! A new set of voters is chosen only if a majority of it is reachable.

use std::collections::BTreeSet;
use std::time::Duration;

pub use crate::deprecated::voters::*;
use crate::ids::{NodeId, RaftId};
use crate::ledger::{Ledger, Profile};

/// A voter keeps its vote through an absence this short, such as a restart.
pub const VOTER_KEPT_FOR: Duration = Duration::from_secs(15);
pub const EPHEMERAL_KEPT_FOR: Duration = Duration::from_secs(3_600);

/// How a member looks from the leader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Here,
    Away(Duration),
    /// Shutting down or going to sleep, and so to be replaced at once if anyone can take its vote.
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
    let current = &ledger.raft_membership().voters;
    let mut candidates = Vec::new();
    for (node, member) in ledger.members() {
        let candidate = Candidate {
            node: *node,
            profile: &member.profile,
            presence: presence(node),
            is_voter: current.contains(&member.profile.raft_id),
        };
        // Giving a vote to a node that is not here could cost the majority.
        let can_vote = candidate.is_voter || candidate.is_here();
        if can_vote && !member.profile.ephemeral && !member.leaving && eligible(node) {
            candidates.push(candidate);
        }
    }

    let has_anchor = candidates.iter().any(|candidate| candidate.profile.anchor);
    if has_anchor {
        candidates.retain(|candidate| candidate.profile.anchor);
    }
    candidates.sort_by_key(Candidate::rank);

    let count_here = |candidates: &[Candidate]| candidates.iter().filter(|candidate| candidate.is_here()).count();
    let here = count_here(&candidates);
    let sizes: &[usize] = if has_anchor { &[5, 3, 1] } else { &[3, 1] };
    let is_possible = |size: usize| size <= candidates.len() && (here * 2 > size || size == current.len());
    let Some(size) = sizes.iter().copied().find(|size| is_possible(*size)) else {
        return current.clone();
    };

    let chosen = &candidates[..size];
    if count_here(chosen) * 2 <= size {
        return current.clone();
    }
    chosen.iter().map(|candidate| candidate.profile.raft_id).collect()
}

struct Candidate<'a> {
    node: NodeId,
    profile: &'a Profile,
    presence: Presence,
    is_voter: bool,
}

impl Candidate<'_> {
    fn is_here(&self) -> bool {
        self.presence == Presence::Here
    }

    /// Lower is better: first those that are not gone, then those on mains power, present voters, and those here.
    fn rank(&self) -> impl Ord + use<> {
        let is_gone = match self.presence {
            Presence::Here => false,
            Presence::Away(absence) => absence >= VOTER_KEPT_FOR,
            Presence::Going => true,
        };
        (is_gone, self.profile.battery, !self.is_voter, !self.is_here(), self.node)
    }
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
        count => format!("grants need any {} of {} awake", count / 2 + 1, names.join(", ")),
    }
}
