//! What a machine gives up before it sleeps.
//!
//! A sole voter that passes on its vote cannot grant if it wakes somewhere else, so it does that only for a machine
//! that has a use for it.

use crate::board::Board;
use crate::ids::NodeId;
use crate::session::SessionState;

/// Why a sole voter keeps its vote through a sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeptVote {
    Anchor,
    /// `up --keep-vote`.
    Setting,
    /// No member that is awake can take it, or none has a use for it.
    NobodyNeedsIt,
}

impl Board<'_> {
    /// Why this node would keep the only vote if it slept now. `None` if it would pass it on.
    pub fn reason_to_keep_vote(&self, keep_vote: bool) -> Option<KeptVote> {
        if self.ledger.members().get(&self.me).is_some_and(|me| me.profile.anchor) {
            return Some(KeptVote::Anchor);
        }
        if keep_vote {
            return Some(KeptVote::Setting);
        }

        let is_other_awake = |node: &NodeId| *node != self.me && self.is_reachable(node);
        let has_successor = self.ledger.lasting_members().any(|node| is_other_awake(&node));
        let mut others = self.ledger.members().keys().copied().filter(is_other_awake);
        let is_needed = has_successor && others.any(|node| self.has_live_work(node));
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
