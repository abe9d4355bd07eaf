//! Waiting in the ledger's queue on a client's behalf.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::claim::Claim;
use mesh_core::ledger::{Ask, Denial, Grant, Outcome};
use mesh_core::lifetime::ClaimEnd;
use mesh_proto::{Caller, ClaimReply};
use tokio::time::{Instant, sleep, timeout_at};

use super::new_id;
use crate::node::Node;
use crate::service::Outlet;
use crate::{Result, clock, refusals};

const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 86_400);

/// A place in the queue, given up when its waiter hangs up or runs out of time.
struct Place<'a> {
    node: &'a Arc<Node>,
    grant: Option<Arc<Grant>>,
}

impl Place<'_> {
    fn vacate(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        let (place, life) = (self.grant.take()?, self.node.life());
        // A later request of the same session has taken the place over.
        life.ledger.ledger().grants().get(place.id()).filter(|now| now.asked == place.asked)?;
        let patience = Duration::from_secs(1);
        Some(async move {
            let released = life.ledger.release(vec![place.id().clone()], ClaimEnd::WaiterLeft.as_str(), patience).await;
            if let Err(error) = released {
                tracing::warn!("claim {} stays in the queue, though its waiter left: {error}", place.id());
            }
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        // Across a restart of the node the waiter keeps its place, and comes back for it.
        if !self.node.stopping.is_cancelled() {
            self.vacate().map(tokio::spawn);
        }
    }
}

impl Node {
    /// Asks until `ask` is granted, would deadlock, or has waited `longest`; zero is for ever.
    pub(super) async fn wait_for(
        self: &Arc<Self>,
        caller: &Caller,
        ask: Ask,
        longest: Duration,
        lasts: Option<Duration>,
        progress: Option<&Outlet<ClaimReply>>,
    ) -> Result<Outcome> {
        let deadline = Instant::now() + if longest.is_zero() { FOR_EVER } else { longest.min(FOR_EVER) };
        let mut has_complained = false;
        let departures = self.departures.subscribe();
        loop {
            self.check_may_grant(caller).await?;
            // Alone, the node would grant at once what another machine still holds.
            if departures.has_changed().unwrap_or(true) {
                return Err(refusals::left_while_waiting());
            }
            let ends_at = lasts.map(|span| clock::steady() + span);
            let ask = Ask { claim: Claim { id: new_id(), ends_at, ..ask.claim.clone() }, ..ask.clone() };
            let patience = caller.patience().min(deadline.duration_since(Instant::now()).max(Duration::from_secs(1)));
            let flight = self.begin_flight(&ask.claim.id);
            let obstacle = match self.life().ledger.claim(ask.clone(), patience).await {
                Ok(Outcome::Queued { place, blockers }) => {
                    let mut held = Place { node: self, grant: Some(place.clone()) };
                    // A run's claim ends with its waiter anyway.
                    if let Some(waiter) = ask.waiter.filter(|_| ask.claim.run.is_none()) {
                        self.note_unanswered(place.id(), waiter).await?;
                    }
                    // Its waiter's end now releases it. Until then the waiter keeps its place, also across a restart.
                    if ask.waiter.is_some() {
                        flight.unmark();
                    }
                    if let Some(progress) = progress {
                        let queued = Outcome::Queued { place: place.clone(), blockers: blockers.clone() };
                        progress.send(self.reply_to(&ask.claim.owner, queued)?).await;
                    }
                    match timeout_at(deadline, self.until(|| self.turn_of(&place))).await {
                        Ok(Some(granted)) => {
                            let outcome = self.restart_clock(granted, ask, lasts, patience).await;
                            flight.finish(&outcome)?;
                            held.grant = None;
                            return Ok(outcome);
                        }
                        Ok(None) => held.grant = None,
                        Err(_) => {
                            if let Some(vacating) = held.vacate() {
                                vacating.await;
                            }
                            return self.refusal_after(&ask, blockers);
                        }
                    }
                    continue;
                }
                Ok(Outcome::Denied(denial @ Denial::HoldingOff(_))) => refusals::denied(denial),
                Ok(outcome) => return flight.finish(&outcome).map(|()| outcome),
                Err(_) => self.no_leader(),
            };
            if Instant::now() >= deadline {
                return Err(obstacle);
            }
            if let Some(progress) = progress.filter(|_| !std::mem::replace(&mut has_complained, true)) {
                progress
                    .send(ClaimReply {
                        outcome: "queued".into(),
                        gaps: vec![obstacle.message],
                        ..ClaimReply::default()
                    })
                    .await;
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// `Some(None)` once the place is gone, so that it must be asked for again.
    fn turn_of(&self, place: &Grant) -> Option<Option<Arc<Grant>>> {
        let life = self.life();
        life.ledger.read(|ledger, holdings| {
            let Some(grant) = ledger.grants().get(place.id()).filter(|_| life.shutout().is_none()) else {
                return Some(None);
            };
            match holdings.state(grant, mesh_os::now()) {
                ClaimState::Held => Some(Some(grant.clone())),
                ClaimState::Waiting | ClaimState::Uncertain => None,
                ClaimState::Revoking | ClaimState::Lapsed | ClaimState::Lost => Some(None),
            }
        })
    }

    /// `--for` counts from the grant, not from the start of the wait.
    async fn restart_clock(
        &self,
        granted: Arc<Grant>,
        mut ask: Ask,
        lasts: Option<Duration>,
        patience: Duration,
    ) -> Outcome {
        let Some(span) = lasts else { return Outcome::Granted(granted) };
        (ask.claim.id, ask.claim.ends_at, ask.wait) = (new_id(), Some(clock::steady() + span), false);
        self.life().ledger.claim(ask, patience).await.unwrap_or(Outcome::Granted(granted))
    }

    /// Names whoever is in the way now, which may no longer be who was at first.
    fn refusal_after(&self, ask: &Ask, at_first: Vec<Arc<Grant>>) -> Result<Outcome> {
        if !self.life().ledger.is_current() {
            return Err(self.no_leader());
        }
        let holders: Vec<_> = self.view(None, |view| {
            let overlapping = view.board.claims_over(&ask.claim.targets).into_iter();
            let rivals = overlapping.filter(|listed| listed.blocks() && !listed.claim.shares_holder(&ask.claim));
            rivals.filter_map(|listed| listed.grant.cloned().map(Arc::new)).collect()
        });
        Ok(Outcome::Refused { blockers: if holders.is_empty() { at_first } else { holders }, cycle: Vec::new() })
    }
}
