//! Waiting in the ledger's queue on a client's behalf. A client that gives up leaves nothing behind in it.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, ClaimState};
use mesh_core::claim::Claim;
use mesh_core::ledger::{Denial, Grant, GrantRequest, Outcome};
use mesh_core::lifetime::ClaimEnd;
use mesh_core::problem::Problem;
use mesh_proto::{Caller, ClaimReply};
use tokio::time::{Instant, timeout_at};

use super::{Claims, reply};
use crate::local_claims::new_claim_id;
use crate::membership::Mesh;
use crate::reply_stream::ReplyStream;
use crate::{Result, refusals};

/// A deadline any further away would overflow.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 86_400);
/// Even a wait that is nearly over gives the leader this long to answer.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Wait<'a> {
    pub longest: Duration,
    /// How long the claim is to last, from its grant.
    pub lasts: Option<Duration>,
    pub progress: Option<&'a ReplyStream<ClaimReply>>,
}

/// How one request to the leader ended.
enum Attempt {
    Answered(Outcome),
    /// It was queued, and then dropped from the queue.
    Dropped,
    /// There was no leader, or it grants nothing yet.
    Obstructed(Problem),
}

enum QueueExit {
    Granted(Arc<Grant>),
    Dropped,
}

/// An entry in the queue, which is withdrawn when its waiter hangs up or runs out of time.
struct QueueEntry<'a> {
    claims: &'a Claims,
    /// `None` once there is nothing to withdraw.
    grant: Option<Arc<Grant>>,
}

impl Claims {
    /// Asks until `request` is granted, would deadlock, or has waited as long as it may.
    pub(super) async fn wait_for_grant(
        &self,
        caller: &Caller,
        request: GrantRequest,
        wait: Wait<'_>,
    ) -> Result<Outcome> {
        let deadline = Instant::now() + wait.longest.min(FOR_EVER);
        let departures = self.mesh.departures();
        let mut has_reported_obstacle = false;
        loop {
            self.mesh.check_may_grant(caller).await?;
            // Alone, the node would grant at once what another machine still holds.
            if departures.has_changed().unwrap_or(true) {
                let hint = "its holder may still be at work in that mesh; join it again, or claim anew to work alone";
                return Err(refusals::left_while_waiting("the claim", hint));
            }

            let timeout = caller.timeout().min(deadline.duration_since(Instant::now()).max(SHORTEST_TIMEOUT));
            let obstacle = match self.attempt(self.renewed(&request, wait.lasts), &wait, timeout, deadline).await? {
                Attempt::Answered(outcome) => return Ok(outcome),
                Attempt::Dropped => continue,
                Attempt::Obstructed(obstacle) => obstacle,
            };
            if Instant::now() >= deadline {
                return Err(obstacle);
            }

            if let Some(progress) = wait.progress.filter(|_| !has_reported_obstacle) {
                progress.send(ClaimReply { gaps: vec![obstacle.message], ..reply("queued") }).await;
                has_reported_obstacle = true;
            }
            self.mesh.wait_to_retry(deadline.duration_since(Instant::now())).await;
        }
    }

    async fn attempt(
        &self,
        request: GrantRequest,
        wait: &Wait<'_>,
        timeout: Duration,
        deadline: Instant,
    ) -> Result<Attempt> {
        let flight = self.local.begin_flight(&request.claim.id);
        let (queued, blockers) = match self.mesh.claim(request.clone(), timeout).await {
            Ok(Outcome::Queued { place, blockers }) => (place, blockers),
            Ok(Outcome::Denied(denial @ Denial::HoldingOff(_))) => {
                return Ok(Attempt::Obstructed(refusals::denied(denial)));
            }
            Ok(outcome) => {
                flight.before_answering(&outcome)?;
                return Ok(Attempt::Answered(outcome));
            }
            Err(no_leader) => return Ok(Attempt::Obstructed(no_leader)),
        };

        let mut entry = QueueEntry { claims: self, grant: Some(queued.clone()) };
        if let Some(waiter) = request.waiter {
            // A run's claim ends with its waiter anyway.
            if request.claim.run.is_none() {
                self.local.add_waiter(queued.id(), waiter).await?;
            }
            // Its waiter's end now releases it. Until then the waiter keeps its turn, also across a restart.
            flight.unmark();
        }
        if let Some(progress) = wait.progress {
            let outcome = Outcome::Queued { place: queued.clone(), blockers: blockers.clone() };
            progress.send(self.reply_to(&request.claim.owner, outcome)?).await;
        }

        match timeout_at(deadline, self.until_out_of_queue(&queued)).await {
            Ok(QueueExit::Granted(grant)) => {
                let outcome = self.restart_clock(grant, &request, wait.lasts, timeout).await;
                // This waits for the disk, and a client that hangs up meanwhile must not be left with the claim.
                self.local.forget_waiter_if_granted(&outcome).await?;
                flight.before_answering(&outcome)?;
                entry.grant = None;
                Ok(Attempt::Answered(outcome))
            }
            Ok(QueueExit::Dropped) => {
                entry.grant = None;
                Ok(Attempt::Dropped)
            }
            Err(_elapsed) => {
                if let Some(grant) = entry.grant.take() {
                    withdraw(self.mesh.clone(), grant).await;
                }
                self.refusal_after(&request, blockers).map(Attempt::Answered)
            }
        }
    }

    /// `request` under a new id, with its time counted from now.
    fn renewed(&self, request: &GrantRequest, lasts: Option<Duration>) -> GrantRequest {
        let ends_at = lasts.map(|span| self.clock.steady() + span);
        GrantRequest { claim: Claim { id: new_claim_id(), ends_at, ..request.claim.clone() }, ..request.clone() }
    }

    async fn until_out_of_queue(&self, queued: &Grant) -> QueueExit {
        loop {
            let moved = self.queue_watch.watch(queued.id());
            if let Some(exit) = self.queue_exit(queued) {
                return exit;
            }
            // A claim that is granted but not yet certain comes here again at each change.
            let _woken = moved.await;
        }
    }

    /// `None` while it still waits.
    fn queue_exit(&self, queued: &Grant) -> Option<QueueExit> {
        if self.mesh.is_excluded() {
            return Some(QueueExit::Dropped);
        }
        let mesh_ledger::Snapshot { ledger, holdings } = self.mesh.ledger_and_holdings();
        let Some(grant) = ledger.grants().get(queued.id()) else { return Some(QueueExit::Dropped) };
        match holdings.state(grant, self.clock.now()) {
            ClaimState::Held => Some(QueueExit::Granted(grant.clone())),
            ClaimState::Waiting | ClaimState::Uncertain => None,
            ClaimState::Revoking | ClaimState::Lapsed | ClaimState::Lost => Some(QueueExit::Dropped),
        }
    }

    /// `--for` counts from the grant, not from the start of the wait.
    async fn restart_clock(
        &self,
        grant: Arc<Grant>,
        request: &GrantRequest,
        lasts: Option<Duration>,
        timeout: Duration,
    ) -> Outcome {
        if lasts.is_none() {
            return Outcome::Granted(grant);
        }
        let again = GrantRequest { wait: false, ..self.renewed(request, lasts) };
        self.mesh.claim(again, timeout).await.unwrap_or_else(|problem| {
            tracing::debug!(claim = %grant.id(), %problem, "a claim's time still counts from the start of its wait");
            Outcome::Granted(grant)
        })
    }

    /// Names whoever is in the way now, which may no longer be who was at first.
    fn refusal_after(&self, request: &GrantRequest, at_first: Vec<Arc<Grant>>) -> Result<Outcome> {
        if !self.mesh.is_current() {
            return Err(self.mesh.no_leader());
        }
        let holders = self.mesh.board(|board| rival_holders(board, &request.claim));
        Ok(Outcome::Refused { blockers: if holders.is_empty() { at_first } else { holders }, cycle: Vec::new() })
    }
}

impl Drop for QueueEntry<'_> {
    fn drop(&mut self) {
        // Across a restart of the node the waiter keeps its turn, and comes back for it.
        if let Some(grant) = self.grant.take().filter(|_| !self.claims.stopping.is_cancelled()) {
            tokio::spawn(withdraw(self.claims.mesh.clone(), grant));
        }
    }
}

/// A later request of the same session may be taking the entry over, and then keeps it.
async fn withdraw(mesh: Arc<Mesh>, queued: Arc<Grant>) {
    let why = ClaimEnd::WaiterLeft.as_str();
    if let Err(problem) = mesh.release_unchanged(vec![Grant::clone(&queued)], why, SHORTEST_TIMEOUT).await {
        tracing::warn!(claim = %queued.id(), %problem, "a claim stays in the queue, though its waiter left");
    }
}

fn rival_holders(board: &Board<'_>, claim: &Claim) -> Vec<Arc<Grant>> {
    let overlapping = board.ledger.grants().overlapping(&claim.targets).map(|grant| board.exclusive(grant));
    let rivals = overlapping.filter(|listed| listed.blocks() && !listed.claim.shares_holder(claim));
    rivals.filter_map(|listed| listed.grant.cloned().map(Arc::new)).collect()
}
