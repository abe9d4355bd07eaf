//! How an exclusive claim ends or moves: released, forced, transferred or expired.

use std::sync::Arc;
use std::time::Duration;

use super::{Denial, GIVEN_UP, Grant, GrantState, Ledger, Outcome, Revocation};
use crate::claim::{Claim, Owner};
use crate::event::Event;
use crate::ids::{ClaimId, NodeId, Process, RequestId};
use crate::session::SessionId;
use crate::target::Target;

impl Ledger {
    pub(super) fn release(&mut self, node: NodeId, claims: &[(ClaimId, RequestId)], why: &str) -> Outcome {
        let freed: Vec<_> = claims.iter().filter_map(|claim| self.release_one(node, claim, why)).collect();
        self.advance_past(&freed)
    }

    pub(super) fn abandon(&mut self, node: NodeId, claims: &[(ClaimId, RequestId)]) -> Outcome {
        let mut freed = Vec::new();
        for claim in claims {
            if let Some(grant) = self.release_one(node, claim, GIVEN_UP) {
                self.undo_take(grant.id());
                freed.push(grant);
            }
        }
        self.advance_past(&freed)
    }

    fn release_one(&mut self, node: NodeId, claim: &(ClaimId, RequestId), why: &str) -> Option<Arc<Grant>> {
        let (id, unless_asked_since) = claim;
        let ours = |grant: &&Arc<Grant>| grant.node() == node && grant.asked < *unless_asked_since;
        let grant = self.grants.get(id).filter(ours).cloned()?;
        match &grant.standing {
            GrantState::Revoking(then) => self.conclude(&grant, then),
            GrantState::Waiting { .. } => self.end(&grant, "wait_ended", "no longer awaited"),
            _ if why.is_empty() => self.end(&grant, "claim_released", "released"),
            _ => self.end(&grant, "claim_released", &format!("released: {why}")),
        }
        Some(grant)
    }

    pub(super) fn force(&mut self, id: &ClaimId, by: &SessionId, why: &str) -> Result<Outcome, Denial> {
        let grant = self.grants.get(id).cloned().ok_or(Denial::NoSuchClaim)?;
        let why = format!("forced by {}: {why}", self.address(by));
        self.record(Event::about_claim(self.at, "claim_forced", &grant.claim, &format!("was {why}")).told());
        self.revoke(&grant, why);
        Ok(self.advance_past(&[grant]))
    }

    /// Ends `grant` at once if it is not held, and otherwise once its holder has stopped.
    pub(super) fn revoke(&mut self, grant: &Grant, why: String) {
        if matches!(grant.standing, GrantState::Granted | GrantState::Revoking(_)) {
            self.grants.set_state(grant, GrantState::Revoking(Revocation::End { why }));
        } else {
            self.end(grant, "claim_released", &format!("released: {why}"));
        }
    }

    pub(super) fn transfer(
        &mut self,
        id: &ClaimId,
        by: &SessionId,
        to: &(Owner, Option<Process>),
        note: &str,
    ) -> Result<Outcome, Denial> {
        let grant = self.grants.get(id).cloned().ok_or(Denial::NoSuchClaim)?;
        if grant.claim.run.is_some() {
            return Err(Denial::RunCannotMove);
        }
        if let Some(task) = self.task_of(id) {
            return Err(Denial::TaskCannotMove(task));
        }
        if !grant.is_granted() || grant.node() != by.node {
            return Err(Denial::NotHeld);
        }
        if !self.members.contains_key(&to.0.session.node) {
            return Err(Denial::NoSuchNode);
        }
        let stays_behind = |other: &&Arc<Grant>| {
            other.id() != id && matches!(other.standing, GrantState::Granted | GrantState::Revoking(_))
        };
        if let Some(other) = self.grants.overlapping(&grant.claim.targets).find(stays_behind) {
            return Err(Denial::Entangled(other.id().clone()));
        }
        let then = Revocation::Transfer { to: Box::new(to.clone()), note: note.to_owned() };
        self.grants.set_state(&grant, GrantState::Revoking(then));
        Ok(Outcome::Done)
    }

    pub(super) fn stopped(&mut self, node: NodeId, claims: &[ClaimId], seen: u64) -> Outcome {
        // A claim keeps its id through a transfer. Ignore a grant made after the last entry that the node had applied,
        // since the node was reporting on an earlier holder.
        let unseen_fence = self.mesh.fence(seen);
        let is_meant = |grant: &&Arc<Grant>| grant.node() == node && grant.fence < unseen_fence;
        let mut freed = Vec::new();
        for id in claims {
            if let Some(grant) = self.grants.get(id).filter(is_meant).cloned()
                && let GrantState::Revoking(then) = &grant.standing
            {
                self.conclude(&grant, then);
                freed.push(grant);
            }
        }
        self.advance_past(&freed)
    }

    pub(super) fn expire(
        &mut self,
        node: &NodeId,
        renewal: u64,
        elapsed: Duration,
        unlanded: &[(ClaimId, Vec<Target>)],
    ) -> Outcome {
        if self.renewals.get(node) != Some(&renewal) {
            return Outcome::Done;
        }
        let due: Vec<_> = self.due(node, elapsed).cloned().collect();
        for grant in &due {
            match &grant.standing {
                GrantState::Revoking(then) => self.conclude(grant, then),
                GrantState::Waiting { .. } => self.end(grant, "wait_ended", "no longer awaited: its lease lapsed"),
                _ => {
                    let paths = unlanded.iter().find(|(id, _)| id == grant.id()).map(|(_, paths)| paths.clone());
                    self.grants.set_state(grant, GrantState::Lapsed { unlanded: paths.unwrap_or_default() });
                    self.record(Event::about_claim(self.at, "claim_lapsed", &grant.claim, "lapsed").told());
                }
            }
        }
        if !self.members.contains_key(node) && self.grants.of_node(node).next().is_none() {
            self.renewals.remove(node);
        }
        self.advance_past(&due)
    }

    /// The claims of `node` that are over once `elapsed` has passed without a renewal.
    pub fn due(&self, node: &NodeId, elapsed: Duration) -> impl Iterator<Item = &Arc<Grant>> + use<'_> {
        self.grants.by_expiry(node).take_while(move |grant| grant.expires_after() <= elapsed)
    }

    /// For each node with leased claims: the index of its latest renewal, and how long after that its first claim
    /// expires.
    pub fn leases(&self) -> impl Iterator<Item = (NodeId, u64, Duration)> {
        let first_expiry = |node| self.grants.by_expiry(node).next().map(|grant| grant.expires_after());
        self.renewals.iter().filter_map(move |(node, renewal)| Some((*node, *renewal, first_expiry(node)?)))
    }

    /// Finishes a revocation, now that the holder has stopped.
    fn conclude(&mut self, grant: &Grant, then: &Revocation) {
        match then {
            Revocation::End { why } => self.end(grant, "claim_released", &format!("released: {why}")),
            Revocation::Transfer { to, .. } if !self.members.contains_key(&to.0.session.node) => {
                self.end(grant, "claim_released", "released: its recipient left the mesh");
            }
            Revocation::Transfer { to, note } => self.hand_over(grant, to, note),
        }
    }

    fn hand_over(&mut self, grant: &Grant, (owner, process): &(Owner, Option<Process>), note: &str) {
        let from = self.address(&grant.claim.owner.session);
        let claim =
            Claim { owner: owner.clone(), process: *process, ends_at: None, inside: Vec::new(), ..grant.claim.clone() };
        // The recipient may not have renewed for days; its TTL starts now.
        self.renewals.insert(owner.session.node, self.index());
        let moved = Grant { claim, fence: 0, former_ttl: None, asked: RequestId::default(), ..grant.clone() };
        let moved = self.grant(moved, "claim_granted", "granted");
        let note = if note.is_empty() { String::new() } else { format!(": {note}") };
        let what = format!("was handed over by {from}{note}");
        self.record(Event::about_claim(self.at, "claim_transferred", &moved.claim, &what).told());
        self.advance_after_grant(&moved);
    }

    fn end(&mut self, grant: &Grant, kind: &str, what: &str) {
        self.grants.take(grant.id());
        self.record(Event::about_claim(self.at, kind, &grant.claim, what));
    }

    pub(super) fn advance_past(&mut self, freed: &[Arc<Grant>]) -> Outcome {
        freed.iter().for_each(|grant| self.advance(&grant.claim.targets));
        Outcome::Done
    }
}
