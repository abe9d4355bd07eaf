//! One node's merged view of the ledger and the bulletin, and how much of it can be trusted.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::bulletin::Bulletin;
use crate::claim::{Claim, Owner, Targets};
pub use crate::deprecated::board::*;
use crate::ids::{ClaimId, NodeId, RequestId};
use crate::lease::HolderLease;
use crate::ledger::{Grant, GrantState, Ledger, Reservation};
use crate::lifetime::Doubt;
use crate::session::{Name, Session, SessionId, SessionState};
use crate::target::Budget;
use crate::text::rough;
use crate::time::Moment;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClaimState {
    Waiting,
    Held,
    Uncertain,
    Revoking,
    Lapsed,
    Lost,
}

impl ClaimState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Held => "held",
            Self::Uncertain => "uncertain",
            Self::Revoking => "revoking",
            Self::Lapsed => "lapsed",
            Self::Lost => "lost",
        }
    }

    /// Whether an exclusive claim in this state keeps others out.
    pub fn blocks(self) -> bool {
        matches!(self, Self::Held | Self::Uncertain | Self::Revoking)
    }
}

/// What a node knows of another's reachability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contact {
    /// Reachable, and its records are up to date.
    Current,
    /// Reachable, but its latest records have not arrived.
    Behind,
    Silent(Duration),
}

impl Contact {
    /// Drops the length of a silence, so that two contacts that differ only in age compare equal.
    pub fn ageless(self) -> Self {
        match self {
            Self::Silent(_) => Self::Silent(Duration::ZERO),
            heard => heard,
        }
    }
}

/// A node's private state about its own exclusive claims: its lease and its pending releases.
#[derive(Debug, Clone)]
pub struct HolderState {
    pub lease: HolderLease,
    /// Claims released here whose release has not committed yet. Each release covers only a grant that was requested
    /// before the given request, so that it cannot end a newer claim with the same id.
    pub releasing: BTreeMap<ClaimId, RequestId>,
}

impl HolderState {
    pub fn is_releasing(&self, grant: &Grant) -> bool {
        self.releasing.get(grant.id()).is_some_and(|before| grant.asked < *before)
    }

    /// Until when this node's own `grant` is held.
    pub fn held_until(&self, grant: &Grant) -> Option<Moment> {
        self.lease.held_until(grant).filter(|_| !self.is_releasing(grant))
    }

    /// The state of this node's own `grant`.
    pub fn state(&self, grant: &Grant, now: Moment) -> ClaimState {
        if self.lease.is_renounced() {
            return ClaimState::Lost;
        }
        if grant.is_granted() && self.is_releasing(grant) {
            return ClaimState::Revoking;
        }
        state_of(grant, self.held_until(grant).is_some_and(|until| now < until))
    }
}

fn state_of(grant: &Grant, confirmed: bool) -> ClaimState {
    match grant.standing {
        GrantState::Waiting { .. } => ClaimState::Waiting,
        GrantState::Granted if confirmed => ClaimState::Held,
        GrantState::Granted => ClaimState::Uncertain,
        GrantState::Revoking(_) => ClaimState::Revoking,
        GrantState::Lapsed { .. } => ClaimState::Lapsed,
        GrantState::Lost { .. } => ClaimState::Lost,
    }
}

/// A claim of either mode.
#[derive(Debug, Clone, Copy)]
pub struct Listed<'a> {
    pub claim: &'a Claim,
    /// `None` for an advisory claim.
    pub grant: Option<&'a Grant>,
    pub state: ClaimState,
}

impl Listed<'_> {
    pub fn blocks(&self) -> bool {
        self.grant.is_some() && self.state.blocks()
    }
}

/// A number that someone holds.
#[derive(Debug, Clone, Copy)]
pub struct HeldNumber<'a> {
    pub series: &'a Name,
    pub reservation: &'a Reservation,
    /// `reserved`, `landed`, `provisional` or `clashed`.
    pub state: &'static str,
}

pub struct Board<'a> {
    pub me: NodeId,
    pub ledger: &'a Ledger,
    pub bulletin: &'a Bulletin,
    pub holdings: &'a HolderState,
    pub contact: &'a dyn Fn(&NodeId) -> Contact,
    /// Whether a leader has lately confirmed this copy of the ledger.
    pub ledger_is_current: bool,
    pub now: Moment,
}

impl<'a> Board<'a> {
    pub fn contact(&self, node: &NodeId) -> Contact {
        if *node == self.me { Contact::Current } else { (self.contact)(node) }
    }

    pub fn is_reachable(&self, node: &NodeId) -> bool {
        !matches!(self.contact(node), Contact::Silent(_))
    }

    pub fn exclusive(&self, grant: &'a Grant) -> Listed<'a> {
        let state = match grant.node() == self.me {
            true => self.holdings.state(grant, self.now),
            false => state_of(grant, self.ledger_is_current && self.is_reachable(&grant.node())),
        };
        Listed { claim: &grant.claim, grant: Some(grant), state }
    }

    pub fn advisory(&self, claim: &'a Claim) -> Listed<'a> {
        let reachable = self.is_reachable(&claim.owner.session.node);
        Listed { claim, grant: None, state: if reachable { ClaimState::Held } else { ClaimState::Uncertain } }
    }

    fn merged(
        &self,
        grants: impl Iterator<Item = &'a std::sync::Arc<Grant>>,
        advisories: impl Iterator<Item = &'a Claim>,
    ) -> Vec<Listed<'a>> {
        let mut all: Vec<_> =
            grants.map(|grant| self.exclusive(grant)).chain(advisories.map(|claim| self.advisory(claim))).collect();
        all.sort_by_key(|listed| (listed.grant.is_none(), listed.grant.and_then(Grant::ticket), listed.claim.since));
        all
    }

    /// The claims of one repository, or of all: exclusive first, then the queue in order, then advisory.
    pub fn claims(&self, repo: Option<&str>) -> Vec<Listed<'a>> {
        let shown = |claim: &Claim| repo.is_none_or(|repo| claim.targets.concerns(repo));
        let grants = self.ledger.grants().iter().filter(|grant| shown(&grant.claim));
        self.merged(grants, self.bulletin.claims().filter(|claim| shown(claim)))
    }

    /// The claims of this node's own sessions.
    pub fn local_claims(&self) -> impl Iterator<Item = Listed<'a>> {
        let advisories = self.bulletin.claims_of(self.me);
        let grants = self.ledger.grants().of_node(&self.me).map(|grant| self.exclusive(grant));
        grants.chain(advisories.map(|claim| self.advisory(claim)))
    }

    pub fn claims_over(&self, targets: &Targets) -> Vec<Listed<'a>> {
        self.merged(self.ledger.grants().overlapping(targets), self.bulletin.claims_over(targets))
    }

    /// Whether comparing `targets` with every claim, task and footprint would take more than one request may.
    pub fn is_too_costly(&self, targets: &Targets) -> bool {
        let budget = Budget::for_one_request();
        self.ledger.charge(targets, &budget);
        self.bulletin.charge(targets, &budget);
        budget.is_spent()
    }

    /// Placeholder claims for the taken tasks that block `asker` from `targets` although their real claims have lapsed
    /// or ended.
    pub fn task_placeholders(&self, targets: &Targets, asker: Option<&Owner>) -> Vec<Listed<'a>> {
        let is_needed = |placeholder: &Listed<'_>| !self.claim(&placeholder.claim.id).is_some_and(|real| real.blocks());
        self.ledger
            .task_holds(targets, asker)
            .into_iter()
            .map(|grant| self.exclusive(grant))
            .filter(is_needed)
            .collect()
    }

    pub fn claim(&self, id: &ClaimId) -> Option<Listed<'a>> {
        let granted = self.ledger.grants().get(id).map(|grant| self.exclusive(grant));
        granted.or_else(|| self.bulletin.claim(id).map(|claim| self.advisory(claim)))
    }

    /// Why the node of `claim` cannot check a process that the claim is tied to, if it cannot.
    pub fn doubt_about(&self, claim: &Claim) -> Option<Doubt> {
        let mut processes = claim.run.iter().chain(&claim.process);
        processes.find_map(|process| self.bulletin.session(&claim.owner.session)?.doubt_about(process))
    }

    pub fn numbers(&self, repo: Option<&str>) -> Vec<HeldNumber<'a>> {
        let reserved = self.ledger.numbers().counters().flat_map(|(_, series, counter)| {
            counter.reservations().map(move |reservation| HeldNumber {
                series,
                reservation,
                state: if reservation.landed { "landed" } else { "reserved" },
            })
        });
        let provisional = self.bulletin.provisionals().map(|(_, number)| HeldNumber {
            series: &number.series,
            reservation: &number.reservation,
            state: if number.clashed { "clashed" } else { "provisional" },
        });
        reserved
            .chain(provisional)
            .filter(|held| repo.is_none_or(|repo| *held.reservation.owner.place.repo == *repo))
            .collect()
    }

    pub fn session_state(&self, node: &NodeId, session: &Session) -> SessionState {
        if self.is_reachable(node) || session.state == SessionState::Dead {
            session.state
        } else {
            SessionState::Unreachable
        }
    }

    /// The sessions that `NAME` or `NAME@NODE` could mean.
    pub fn sessions_called(&self, address: &str) -> Vec<(SessionId, &'a Session)> {
        let (name, node) = address.split_once('@').map_or((address, None), |(name, node)| (name, Some(node)));
        let name = Name::from(name);
        let node = node.map(|node| self.ledger.node_named(&node.into()));
        let meant = self
            .bulletin
            .sessions()
            .filter(|(at, session)| session.name == name && node.is_none_or(|node| node == Some(*at)));
        meant.map(|(node, session)| (SessionId { node, name: session.name.clone() }, session)).collect()
    }

    /// Every reason why the board of `repo` may lack something. It is complete when there is none.
    pub fn gaps(&self, repo: Option<&str>) -> Vec<String> {
        let mut gaps = Vec::new();
        for (node, member) in self.ledger.members() {
            let name = &member.profile.name;
            match self.contact(node) {
                Contact::Silent(_) if self.bulletin.is_asleep(node) => gaps.push(format!("{name} is asleep")),
                Contact::Silent(span) => gaps.push(format!("{name} has not been heard from for {}", rough(span))),
                Contact::Behind => gaps.push(format!("the latest from {name} has not arrived")),
                Contact::Current if self.bulletin.has_undecodable(node) => {
                    gaps.push(format!("{name} runs a newer meshctl, and some of its records cannot be read here"));
                }
                Contact::Current => {}
            }
        }
        if !self.ledger_is_current {
            gaps.push("no leader has confirmed the exclusive claims and numbers".into());
        }
        for (node, footprint) in self.bulletin.footprints() {
            if let Some(cause) =
                footprint.unreadable.as_ref().filter(|_| repo.is_none_or(|repo| *footprint.place.repo == *repo))
            {
                gaps.push(format!(
                    "{} on {} cannot be read: {cause}",
                    footprint.place.checkout,
                    self.ledger.node_name(&node)
                ));
            }
        }
        gaps
    }
}
