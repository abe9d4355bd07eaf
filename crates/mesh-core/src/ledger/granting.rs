//! How an exclusive claim begins: granted, refreshed, regained or brought along by a joining node.

use std::sync::Arc;

use super::queue::Availability;
use super::{Denial, Grant, GrantRequest, GrantState, Import, Ledger, Outcome};
use crate::claim::{Claim, Targets};
use crate::event::Event;
use crate::ids::{NodeId, RequestId};
use crate::level::{self, Level};
use crate::limits;
use crate::target::Budget;

impl Ledger {
    /// Grants all of `ask`'s targets or none. A refusal changes nothing.
    pub(super) fn claim(&mut self, ask: &GrantRequest, asked: RequestId) -> Result<Outcome, Denial> {
        if let Some(wait) = self.hold_off {
            return Err(Denial::HoldingOff(wait));
        }
        let mut wanted = Grant::waiting(ask, asked, self.index());
        let earlier = self
            .grants
            .overlapping(&ask.claim.targets)
            .find(|grant| grant.claim.is_repeated_by(&ask.claim) && !matches!(grant.standing, GrantState::Revoking(_)))
            .cloned();
        // A node's requests can commit out of order, and a release must still see the latest.
        wanted.asked = earlier.as_ref().map_or(asked, |earlier| earlier.asked.max(asked));
        match &earlier {
            Some(held) if held.is_granted() => return Ok(Outcome::Granted(self.refresh(held, wanted))),
            Some(waiting) if let Some(ticket) = waiting.ticket() => {
                wanted =
                    Grant { claim: waiting.claim.refreshed(&ask.claim), ..Grant::waiting(ask, wanted.asked, ticket) };
            }
            _ if self.grants.get(&ask.claim.id).is_some() => return Err(Denial::IdInUse),
            None if self.grants.len() >= limits::LIVE_CLAIMS => return Err(Denial::TooManyClaims),
            _ => {}
        }
        let blockers = match self.availability(&wanted) {
            Availability::Free => Vec::new(),
            Availability::Blocked(blockers) if ask.wait => blockers,
            Availability::Deadlock { blockers, cycle } if ask.wait => return Ok(Outcome::Refused { blockers, cycle }),
            Availability::Blocked(blockers) | Availability::Deadlock { blockers, .. } => {
                return Ok(Outcome::Refused { blockers, cycle: Vec::new() });
            }
        };
        if let Some(earlier) = &earlier {
            self.grants.take(earlier.id());
            self.note_unblocked(earlier);
        }
        if blockers.is_empty() {
            let granted = self.grant(wanted, "claim_granted", "granted");
            self.advance_after_grant(&granted);
            return Ok(Outcome::Granted(granted));
        }
        if earlier.is_none_or(|earlier| earlier.ticket().is_none()) {
            self.record(Event::about_claim(self.at, "claim_queued", &wanted.claim, "awaited"));
        }
        Ok(Outcome::Queued { place: self.grants.put(wanted), blockers })
    }

    /// Charges `budget` for comparing `targets` with the exclusive claims and the taken tasks.
    pub(crate) fn charge(&self, targets: &Targets, budget: &Budget) {
        targets.charge_for_own(budget);
        self.grants.charge(targets, budget);
        self.tasks.charge(targets, budget);
    }

    /// Whether comparing `targets` with those would take more than one request may.
    pub fn is_too_costly(&self, targets: &Targets) -> bool {
        let budget = Budget::for_one_request();
        self.charge(targets, &budget);
        budget.is_spent()
    }

    /// Level 1 has no rule about the cost of a request.
    pub(super) fn budget(&self) -> Budget {
        if self.level == level::FIRST { Budget::unlimited() } else { Budget::for_one_request() }
    }

    /// A node checks this before it proposes, but requests that race can each pass there.
    pub(super) fn denies_as_too_costly(&self, targets: &Targets) -> bool {
        self.level > level::FIRST && self.is_too_costly(targets)
    }

    pub(super) fn refresh(&mut self, held: &Grant, again: Grant) -> Arc<Grant> {
        // The answer may never reach the holder, which would then go on trusting the longer TTL.
        let former_ttl = (again.ttl < held.expires_after()).then(|| (held.expires_after(), self.index()));
        let claim = held.claim.refreshed(&again.claim);
        self.grants.put(Grant { claim, standing: GrantState::Granted, fence: held.fence, former_ttl, ..again })
    }

    /// Gives `grant` a new fence. The caller has made sure that nothing blocks it.
    pub(super) fn grant(&mut self, mut grant: Grant, kind: &str, what: &str) -> Arc<Grant> {
        let beaten = |other: &&Arc<Grant>| {
            matches!(other.standing, GrantState::Lapsed { .. })
                && other.id() != grant.id()
                && !other.claim.shares_holder(&grant.claim)
        };
        for lapsed in self.grants.overlapping(&grant.claim.targets).filter(beaten).cloned().collect::<Vec<_>>() {
            self.lose(&lapsed, self.address(&grant.claim.owner.session));
        }
        if grant.fence == 0 {
            grant.claim.since = self.at;
        }
        grant.standing = GrantState::Granted;
        grant.fence = self.mesh.fence(self.index());
        let intent = if grant.claim.intent.is_empty() { "" } else { ": " };
        let what = format!("{what} exclusively{intent}{}", crate::text::clip(&grant.claim.intent, 120));
        self.record(Event::about_claim(self.at, kind, &grant.claim, &what));
        self.grants.put(grant)
    }

    fn lose(&mut self, loser: &Grant, to: String) -> Arc<Grant> {
        self.record(Event::about_claim(self.at, "claim_lost", &loser.claim, &format!("was lost to {to}")).told());
        self.note_unblocked(loser);
        self.grants.set_state(loser, GrantState::Lost { to })
    }

    /// Has the queue checked again at the end of the step, if the unlanded changes of `gone` may have blocked it.
    fn note_unblocked(&mut self, gone: &Grant) {
        if matches!(&gone.standing, GrantState::Lapsed { unlanded } if !unlanded.is_empty()) {
            self.unblocked.push(gone.claim.targets.clone());
        }
    }

    /// Restarts the node's lease, and grants again each lapsed claim of that node that nobody else has taken.
    pub(super) fn renew(&mut self, node: NodeId, seen: u64) {
        self.renewals.insert(node, self.index());
        let outdated = |grant: &Grant| grant.former_ttl.is_some_and(|(_, shortened_at)| shortened_at < seen);
        let due = self.grants.unsettled(&node).filter(|grant| grant.is_regainable() || outdated(grant));
        for id in due.map(|grant| grant.id().clone()).collect::<Vec<_>>() {
            let Some(grant) = self.grants.get(&id).cloned() else { continue };
            let former_ttl = grant.former_ttl.filter(|_| !outdated(&grant));
            let grant = self.grants.put(Grant { former_ttl, ..(*grant).clone() });
            if grant.is_regainable() && !self.is_entangled_in_transfer(&grant) {
                let regained = self.grant((*grant).clone(), "claim_regained", "regained");
                self.advance_after_grant(&regained);
            }
        }
    }

    fn is_entangled_in_transfer(&self, lapsed: &Grant) -> bool {
        self.grants.overlapping(&lapsed.claim.targets).any(|other| matches!(other.standing, GrantState::Revoking(_)))
    }

    /// Safe to repeat: what is already here is left alone.
    pub(super) fn import(&mut self, node: NodeId, import: &Import, asked: RequestId, rules: Level) -> Outcome {
        let mut lost = Vec::new();
        let of_tasks = self.import_tasks(node, &import.tasks, rules);
        for ask in &import.claims {
            let targets = of_tasks.get(&ask.claim.id).unwrap_or(&ask.claim.targets).clone();
            let ask = &GrantRequest { claim: Claim { targets, ..ask.claim.clone() }, ..ask.clone() };
            if let Some(known) = self.grants.get(&ask.claim.id) {
                lost.extend(matches!(known.standing, GrantState::Lost { .. }).then(|| known.clone()));
                continue;
            }
            let wanted = Grant::waiting(ask, asked, self.index());
            match self.claim(ask, asked) {
                Ok(Outcome::Granted(_)) => {}
                Ok(Outcome::Refused { ref blockers, .. }) if let Some(winner) = blockers.first() => {
                    lost.push(self.lose(&wanted, self.address(&winner.claim.owner.session)));
                }
                _ => lost.push(self.lose(&wanted, "a mesh that can grant nothing now".into())),
            }
        }
        let repeated = match rules {
            level::FIRST => self.import_numbers(&import.numbers),
            _ => self.reconcile_numbers(&import.numbers),
        };
        Outcome::Imported { lost, repeated }
    }

    /// The claims of `node`, with every number and task, for importing into another mesh.
    pub fn export(&self, node: &NodeId) -> Import {
        let kept = self.grants.of_node(node).filter(|grant| grant.is_granted() || grant.is_regainable());
        let ask = |grant: &Arc<Grant>| GrantRequest::at_once(grant.claim.clone(), grant.ttl);
        let tasks = self.tasks.iter().map(|task| (**task).clone()).collect();
        Import { claims: kept.map(ask).collect(), numbers: self.numbers.clone(), tasks }
    }
}
