//! A session's end, and what it gets back if it resumes.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::claim::{Claim, Owner};
use mesh_core::event::Event;
use mesh_core::ids::Process;
use mesh_core::ledger::{Ask, Outcome};
use mesh_core::lifetime::{ClaimEnd, SessionEnd};
use mesh_core::session::{Name, SessionState};
use mesh_core::task;
use mesh_os::process::liveness;
use mesh_proto::Caller;

use crate::claims::new_id;
use crate::node::Node;

impl Node {
    /// Ends a session that comes back in a new process before the sweep has seen the old one go, as after a reboot.
    pub(super) async fn notice_death(&self, name: &Name, calling: Option<Process>) {
        let Some(session) = self.own_session(name).filter(|session| session.state != SessionState::Dead) else {
            return;
        };
        if session.process.is_some_and(|former| Some(former) != calling && liveness(&former).is_gone()) {
            self.end_session(name, SessionEnd::ProcessGone).await;
        }
    }

    /// Marks a session dead and releases its claims, remembering them in case it resumes.
    pub async fn end_session(&self, name: &Name, why: SessionEnd) {
        let Some(session) = self.own_session(name) else { return };
        let (exclusive, advisory): (Vec<Ask>, Vec<Claim>) = self.view(None, |view| {
            // A run, or a claim tied to another process, ends with that process instead.
            let ends_too = |claim: &Claim| {
                claim.owner.session.name == *name
                    && claim.run.is_none()
                    && claim.process.is_none_or(|own| Some(own) == session.process)
            };
            let (mut exclusive, mut advisory) = (Vec::new(), Vec::new());
            for listed in view.board.local_claims().filter(|listed| ends_too(listed.claim)) {
                let claim = listed.claim.clone();
                match listed.grant {
                    None => advisory.push(claim),
                    Some(grant)
                        if matches!(listed.state, ClaimState::Held | ClaimState::Uncertain | ClaimState::Lapsed) =>
                    {
                        exclusive.push(Ask::at_once(claim, grant.ttl));
                    }
                    Some(_) => {}
                }
            }
            (exclusive, advisory)
        });
        let ids: Vec<_> =
            exclusive.iter().map(|ask| &ask.claim).chain(&advisory).map(|claim| claim.id.clone()).collect();
        self.with_private(name, |private| {
            // Its process may go on to another conversation.
            (private.process, private.has_own_process) = (None, false);
            if !ids.is_empty() {
                (private.suspended, private.suspended_advisory) = (exclusive, advisory);
            }
        });
        self.amend_session(name, |session| {
            session.enter_state(SessionState::Dead, &why.into_reason(), mesh_os::wall_time());
            session.last_active = crate::clock::steady_date();
        });
        if let Err(problem) = self.let_go(ids, ClaimEnd::SessionEnded.as_str(), Duration::ZERO).await {
            tracing::warn!("the claims of {name} were not released: {problem}");
        }
    }

    /// Gives a resumed session back what is still free, and tells it what is not.
    pub(super) async fn resume(self: Arc<Self>, caller: Caller, owner: Owner) {
        let (exclusive, advisory) = self.with_private(&owner.session.name, |private| {
            (std::mem::take(&mut private.suspended), std::mem::take(&mut private.suspended_advisory))
        });
        let process = self.agent_process(&caller, &owner);
        let renewed = |claim: Claim| {
            let owner = Owner { session: owner.session.clone(), ..claim.owner.clone() };
            Claim { id: new_id(), owner, process, ..claim }
        };
        for claim in advisory {
            drop(self.clone().announce(renewed(claim)).await);
        }
        // A task that has gone to someone else meanwhile has taken its claim along.
        let is_still_wanted = |ask: &Ask| {
            let life = self.life();
            let ledger = life.ledger.ledger();
            let mut tasks =
                ask.claim.targets.seats.iter().filter_map(|seat| ledger.tasks().get(task::id_of_seat(seat)?));
            tasks.all(|task| task.held_by().is_some_and(|holder| holder.owner.session == owner.session))
        };
        for ask in exclusive.into_iter().filter(is_still_wanted).collect::<Vec<_>>() {
            let (former, ask) = (ask.claim.clone(), Ask { claim: renewed(ask.claim.clone()), ..ask });
            let outcome = match self.check_may_grant(&caller).await {
                Ok(()) => self.ask_once(ask, Caller::patience_of(0)).await.ok(),
                Err(_) => None,
            };
            let what = match outcome {
                Some(Outcome::Granted(_)) => continue,
                Some(Outcome::Refused { ref blockers, .. }) if let Some(holder) = blockers.first() => {
                    format!("is now held by {}", self.life().ledger.ledger().address(&holder.claim.owner.session))
                }
                _ => "could not be claimed again, as no leader granted it".to_owned(),
            };
            self.record(Event::about_claim(mesh_os::wall_time(), "claim_lost", &former, &what).told());
        }
    }
}
