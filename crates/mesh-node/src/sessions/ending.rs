//! A session's end, and what it gets back if it resumes. It is told of each claim that it does not get back.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::{Claim, Owner};
use mesh_core::event::Event;
use mesh_core::ids::ClaimId;
use mesh_core::ledger::{GrantRequest, Ledger, Outcome};
use mesh_core::lifetime::{ClaimEnd, SessionEnd};
use mesh_core::local_session::LocalSession;
use mesh_core::session::{Name, SessionId, SessionState};
use mesh_core::{sweep, task};
use mesh_proto::Caller;
use tracing::{debug, warn};

use super::Sessions;
use crate::Result;
use crate::local_claims::new_claim_id;

impl Sessions {
    /// Marks a session dead and releases its claims, remembering them in case it resumes.
    pub async fn end(&self, name: &Name, why: SessionEnd) {
        let Some(session) = self.record(name) else { return };
        let held = self.mesh.board(|board| sweep::claims_ending_with(board, &session));
        let ids = held.claims().map(|claim| claim.id.clone()).collect();

        self.update_local(name, |local| local.end(held));
        self.update(name, |session| {
            session.enter_state(SessionState::Dead, &why.into_reason(), self.clock.wall_time());
            session.last_active = self.clock.steady_date();
        });
        if let Err(problem) = self.claims.release(ids, ClaimEnd::SessionEnded.as_str(), Duration::ZERO).await {
            warn!(session = %name, %problem, "the claims of a session that ended were not released");
        }
    }

    /// Gives a resumed session back what is still free.
    ///
    /// Each claim stays on the session's list until it is asked for, so that a release meanwhile can take it off.
    pub async fn resume(self: Arc<Self>, caller: Caller, owner: Owner) {
        let name = &owner.session.name;
        let suspended = self.local(name, LocalSession::suspended).unwrap_or_default();
        let process = self.agent_process(&caller, &owner);
        let renewed = |claim: &Claim| Claim {
            id: new_claim_id(),
            owner: Owner { session: owner.session.clone(), ..claim.owner.clone() },
            process,
            ..claim.clone()
        };

        for former in &suspended.advisory {
            if self.forget_suspended(name, &former.id)
                && let Err(problem) = self.claims.announce(renewed(former)).await
            {
                warn!(claim = %former.id, %problem, "a resumed session did not get an advisory claim back");
            }
        }

        for former in suspended.exclusive {
            let may_grant = self.mesh.check_may_grant(&caller).await;
            let is_listed = self.forget_suspended(name, &former.claim.id);
            if !is_listed || !is_still_wanted(&self.mesh.ledger(), &former.claim, &owner.session) {
                continue;
            }

            // The hook that brought the session back does not wait for this, so its short timeout does not apply.
            let request = GrantRequest { claim: renewed(&former.claim), ..former.clone() };
            let outcome = match may_grant {
                Ok(()) => self.claims.acquire(request, Caller::default().timeout()).await,
                Err(problem) => Err(problem),
            };
            self.tell_unless_granted(&former.claim, outcome);
        }
    }

    /// Keeps a session from getting the claim `id` back when it resumes. Returns whether it would have.
    pub fn forget_suspended(&self, name: &Name, id: &ClaimId) -> bool {
        let has_any = self.local(name, LocalSession::has_suspended_claims) == Some(true);
        has_any && self.update_local(name, |local| local.forget_suspended(id))
    }

    fn tell_unless_granted(&self, former: &Claim, outcome: Result<Outcome>) {
        let what = match outcome {
            Ok(Outcome::Granted(_)) => return,
            Ok(Outcome::Refused { ref blockers, .. }) if let Some(holder) = blockers.first() => {
                format!("is now held by {}", self.mesh.address(&holder.claim.owner.session))
            }
            other => {
                debug!(claim = %former.id, problem = ?other.err(), "a claim was not granted again");
                "could not be claimed again, as no leader granted it".to_owned()
            }
        };
        self.mesh.record(Event::about_claim(self.clock.wall_time(), "claim_lost", former, &what).told());
    }
}

/// A task that has gone to someone else meanwhile has taken its claim along.
fn is_still_wanted(ledger: &Ledger, claim: &Claim, session: &SessionId) -> bool {
    let mut tasks = claim.targets.seats.iter().filter_map(|seat| ledger.tasks().get(task::id_of_seat(seat)?));
    tasks.all(|task| task.held_by().is_some_and(|holder| holder.owner.session == *session))
}
