//! What a machine gives up before it sleeps.
//!
//! A sole voter that passes on its vote cannot grant if it wakes somewhere else, so it does that only for a machine
//! that has a use for it.

use crate::board::Board;
use crate::bulletin::Record;
use crate::ids::NodeId;
use crate::session::SessionState;

/// Why a sole voter keeps its vote through a sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeptVote {
    Anchor,
    /// `up --keep-vote`.
    Setting,
    NobodyNeedsIt,
}

impl Board<'_> {
    /// Whether `node` has said that it goes to sleep, and not yet that it has woken.
    pub fn is_asleep(&self, node: &NodeId) -> bool {
        self.bulletin.get(node, Record::ASLEEP_KEY).is_some()
    }

    /// Why this node would keep the only vote if it slept now. `None` if it would pass it on.
    pub fn reason_to_keep_vote(&self, keep_vote: bool) -> Option<KeptVote> {
        if self.ledger.members().get(&self.me).is_some_and(|me| me.profile.anchor) {
            return Some(KeptVote::Anchor);
        }
        if keep_vote {
            return Some(KeptVote::Setting);
        }

        let mut awake = self.ledger.members().keys().filter(|node| self.is_reachable(node) && !self.is_asleep(node));
        let is_needed = awake.any(|node| *node != self.me && self.has_live_work(*node));
        (!is_needed).then_some(KeptVote::NobodyNeedsIt)
    }

    fn has_live_work(&self, node: NodeId) -> bool {
        let has_session = self.bulletin.sessions_of(node).any(|session| session.state != SessionState::Dead);
        let has_advisory = self.bulletin.claims_of(node).next().is_some();
        let has_exclusive = self.ledger.grants().of_node(&node).any(|grant| grant.is_leased());
        let has_supervisor = self.bulletin.supervisors().any(|(at, it)| at == node && it.state.is_alive());
        has_session || has_advisory || has_exclusive || has_supervisor
    }
}
