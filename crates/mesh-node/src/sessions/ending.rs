//! A session's end, and what it gets back if it resumes. It is told of each claim that it does not get back.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::{Claim, Owner};
use mesh_core::event::Event;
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
    pub async fn resume(self: Arc<Self>, caller: Caller, owner: Owner) {
        let mut suspended = self.update_local(&owner.session.name, LocalSession::take_suspended);
        let process = self.agent_process(&caller, &owner);
        let renewed = |claim: &Claim| Claim {
            id: new_claim_id(),
            owner: Owner { session: owner.session.clone(), ..claim.owner.clone() },
            process,
            ..claim.clone()
        };

        for former in &suspended.advisory {
            if let Err(problem) = self.claims.announce(renewed(former)).await {
                warn!(claim = %former.id, %problem, "a resumed session did not get an advisory claim back");
            }
        }

        suspended.exclusive.retain(|request| is_still_wanted(&self.mesh.ledger(), &request.claim, &owner.session));
        for former in &suspended.exclusive {
            let outcome = self.acquire_again(&caller, GrantRequest { claim: renewed(&former.claim), ..former.clone() });
            let what = match outcome.await {
                Ok(Outcome::Granted(_)) => continue,
                Ok(Outcome::Refused { ref blockers, .. }) if let Some(holder) = blockers.first() => {
                    format!("is now held by {}", self.mesh.address(&holder.claim.owner.session))
                }
                other => {
                    debug!(claim = %former.claim.id, problem = ?other.err(), "a claim was not granted again");
                    "could not be claimed again, as no leader granted it".to_owned()
                }
            };
            self.mesh.record(Event::about_claim(self.clock.wall_time(), "claim_lost", &former.claim, &what).told());
        }
    }

    async fn acquire_again(&self, caller: &Caller, request: GrantRequest) -> Result<Outcome> {
        self.mesh.check_may_grant(caller).await?;
        // The hook that brought the session back does not wait for this, so its short timeout does not apply.
        self.claims.acquire(request, Caller::default().timeout()).await
    }
}

/// A task that has gone to someone else meanwhile has taken its claim along.
fn is_still_wanted(ledger: &Ledger, claim: &Claim, session: &SessionId) -> bool {
    let mut tasks = claim.targets.seats.iter().filter_map(|seat| ledger.tasks().get(task::id_of_seat(seat)?));
    tasks.all(|task| task.held_by().is_some_and(|holder| holder.owner.session == *session))
}
