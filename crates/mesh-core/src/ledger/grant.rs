//! An exclusive claim as the ledger holds it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::GrantRequest;
use crate::claim::{Claim, Owner};
use crate::ids::{ClaimId, NodeId, Process, RequestId};
use crate::target::{Target, any_overlap};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub claim: Claim,
    pub standing: GrantState,
    /// Zero until it is granted.
    pub fence: u64,
    pub ttl: Duration,
    /// After a TTL was shortened: the longer one, which the holder may still rely on, and the log index of the change.
    pub former_ttl: Option<(Duration, u64)>,
    /// The request that last asked for it.
    pub asked: RequestId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum GrantState {
    Waiting {
        ticket: u64,
        take_over: bool,
        waiter: Option<Process>,
    },
    Granted,
    Revoking(Revocation),
    /// `unlanded` is where its holder had changes, which still block.
    Lapsed {
        unlanded: Vec<Target>,
    },
    Lost {
        to: String,
    },
}

/// What happens once the holder has stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Revocation {
    End { why: String },
    Transfer { to: Box<(Owner, Option<Process>)>, note: String },
}

impl Grant {
    pub(super) fn waiting(ask: &GrantRequest, asked: RequestId, ticket: u64) -> Self {
        let standing = GrantState::Waiting { ticket, take_over: ask.take_over, waiter: ask.waiter };
        Self { claim: ask.claim.clone(), standing, fence: 0, ttl: ask.ttl, former_ttl: None, asked }
    }

    pub fn id(&self) -> &ClaimId {
        &self.claim.id
    }

    pub fn node(&self) -> NodeId {
        self.claim.owner.session.node
    }

    pub fn is_granted(&self) -> bool {
        self.standing == GrantState::Granted
    }

    /// Whether it lasts only while its node renews.
    pub fn is_leased(&self) -> bool {
        matches!(self.standing, GrantState::Waiting { .. } | GrantState::Granted | GrantState::Revoking(_))
    }

    pub fn is_regainable(&self) -> bool {
        matches!(self.standing, GrantState::Lapsed { .. }) && self.claim.run.is_none()
    }

    /// Its position in the queue; lower is earlier.
    pub fn ticket(&self) -> Option<u64> {
        match self.standing {
            GrantState::Waiting { ticket, .. } => Some(ticket),
            _ => None,
        }
    }

    /// How long after its node's last renewal the claim has certainly expired at its holder.
    pub fn expires_after(&self) -> Duration {
        self.former_ttl.map_or(self.ttl, |(former, _)| former.max(self.ttl))
    }

    /// Whether it keeps the overlapping `waiter` out for a reason other than being ahead in the queue.
    pub(super) fn excludes(&self, waiter: &Self) -> bool {
        let rival = !self.claim.shares_holder(&waiter.claim);
        match &self.standing {
            GrantState::Granted => rival,
            // Its next holder may be someone else, so it blocks even its own session.
            GrantState::Revoking(_) => true,
            GrantState::Lapsed { unlanded } => {
                let takes_over = matches!(waiter.standing, GrantState::Waiting { take_over: true, .. });
                !takes_over
                    && !self.claim.owner.is_same_worker(&waiter.claim.owner)
                    && any_overlap(unlanded, &waiter.claim.targets.paths)
            }
            GrantState::Waiting { .. } | GrantState::Lost { .. } => false,
        }
    }

    /// Whether it waits too, and has its turn before the overlapping `waiter`.
    pub(super) fn goes_before(&self, waiter: &Self) -> bool {
        self.ticket().is_some() && self.ticket() < waiter.ticket() && !self.claim.shares_holder(&waiter.claim)
    }

    /// Whether this claim cannot end until `waiter` stops waiting, because the same session or run is behind both.
    pub(super) fn is_stalled_by(&self, waiter: &Self) -> bool {
        match self.claim.run {
            Some(_) => waiter.claim.inside.contains(self.id()),
            None => self.claim.owner.is_same_worker(&waiter.claim.owner),
        }
    }
}
