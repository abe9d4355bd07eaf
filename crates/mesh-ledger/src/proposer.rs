//! Gets a request to whoever leads, retrying under one id until it is answered or its time is up.
//!
//! An outcome is returned only once the local ledger shows it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Command, Denial, Outcome, Request};
use mesh_core::voters::Presence;
use tokio::time;
use tracing::debug;

use crate::requests::OpenRequest;
use crate::rpc::{Call, LeaderRequest, Reply};
use crate::shared::Shared;

pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_millis(40);
/// Each member that is tried costs a handshake, and any that can reach the leader will do.
const MOST_TRIED: usize = 8;

/// No leader answered in time. What was asked may still happen.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("no leader within reach")]
pub struct NoLeader;

impl Shared {
    pub async fn propose(&self, command: Command, timeout: Duration) -> Result<Outcome, NoLeader> {
        self.within(timeout, self.commit(command, &mut self.requests.open())).await
    }

    pub async fn propose_large(&self, command: Command, timeout: Duration) -> Result<Outcome, NoLeader> {
        let mut open = self.requests.open();
        let mut committing = pin!(self.commit(command, &mut open));
        loop {
            let before = self.transfers.bytes_moved();
            match self.within(timeout, &mut committing).await {
                Err(NoLeader) if self.transfers.bytes_moved() > before && !self.replica.is_halted() => {}
                answer => return answer,
            }
        }
    }

    pub async fn sync(&self, timeout: Duration) -> Result<(), NoLeader> {
        self.within(timeout, self.ask_leader(LeaderRequest::ReadIndex)).await?;
        Ok(())
    }

    /// Waits for `answer`, but not past `timeout` or a halt.
    pub async fn within<T>(&self, timeout: Duration, answer: impl Future<Output = T>) -> Result<T, NoLeader> {
        tokio::select! {
            biased;
            () = self.replica.until_halted() => Err(NoLeader),
            answer = time::timeout(timeout, answer) => answer.map_err(|_| NoLeader),
        }
    }

    /// Tries for as long as it takes. `open` is replaced if the ledger refuses its id.
    pub async fn commit<'a>(&'a self, command: Command, open: &mut OpenRequest<'a>) -> Outcome {
        loop {
            // Nothing new is asked for until it is known whether this side of a fork goes on.
            if !matches!(command, Command::Renew | Command::Reconcile(_)) {
                self.forks.until_resolved().await;
            }

            let sent = self.now();
            let request = match self.request_for(&command, open) {
                Ok(request) => Arc::new(request),
                Err(denial) => return Outcome::Denied(denial),
            };
            let outcome = self.ask_leader(LeaderRequest::Commit(request)).await;

            if let Outcome::Denied(Denial::Outdated { boot }) = outcome {
                // An earlier run of this node counted higher than its folder remembers.
                self.requests.skip_past(boot);
                *open = self.requests.open();
                continue;
            }

            self.replica.write_hint();
            if command.renews() && outcome != Outcome::Denied(Denial::NotAMember) {
                self.holder.confirm_renewal(sent);
                self.replica.notify();
            }
            return outcome;
        }
    }

    fn request_for(&self, command: &Command, open: &OpenRequest<'_>) -> Result<Request, Denial> {
        let command = command.for_level(self.replica.level())?;
        Ok(Request {
            node: self.me,
            id: open.id,
            settled: self.requests.settled().seq.min(open.id.seq),
            seen: self.replica.applied(),
            at: self.surroundings.wall_time(),
            command,
        })
    }

    /// Returns once the local ledger holds the request's result.
    async fn ask_leader(&self, request: LeaderRequest) -> Outcome {
        let mut last_leader = self.status.last_leader();
        let mut round = 0;
        loop {
            let believed = *last_leader.borrow_and_update();
            let sent = self.now();
            let target = self.whom_to_ask(believed, round);

            let is_another = |leader: &Option<NodeId>| *leader != believed && *leader != Some(target);
            let reply = tokio::select! {
                biased;
                // Boxed, since it would make the future of every request to the node larger and deeper.
                reply = self.attempt(target, &request).boxed() => reply,
                // The node being asked may never answer, but its successor will.
                true = async { last_leader.wait_for(is_another).await.is_ok() } => {
                    round = 0;
                    continue;
                }
            };

            if let Some(Reply::FromLeader { leader, outcome, applied, steps }) = reply {
                self.replica.apply_all(steps);
                self.replica.until_applied(applied).await;
                self.confirm(Some(leader), sent);
                return outcome;
            }

            // Word of a new leader cuts the pause short. Either way, the next round follows.
            drop(time::timeout(self.backoff(round), last_leader.changed()).await);
            round += 1;
        }
    }

    /// Each member may have many requests open, so the longest pause grows faster than the mesh.
    fn backoff(&self, round: u64) -> Duration {
        let slowdown = self.slowdown();
        (Duration::from_millis(2 << round.min(12)) * slowdown).min(LONGEST_BACKOFF * slowdown * slowdown)
    }

    async fn attempt(&self, target: NodeId, request: &LeaderRequest) -> Option<Reply> {
        let request = request.clone();
        let timeout = self.patience(ATTEMPT_TIMEOUT);
        if target == self.me {
            // The leader has applied the result already, so it needs no steps with the reply.
            let reply = time::timeout(timeout, self.respond_as_leader(request, u64::MAX, false)).await;
            return reply.inspect_err(|_| debug!("this node's own Raft did not answer a request in time")).ok();
        }

        // `call` logs its own failures.
        let call = Call::ToLeader { request, applied: self.replica.applied(), may_forward: true };
        self.call(target, call, timeout).await.ok()
    }

    /// The likely leader on every other round, and in between each member that could forward the request.
    fn whom_to_ask(&self, believed: Option<NodeId>, round: u64) -> NodeId {
        let is_here = |node: &NodeId| *node == self.me || self.surroundings.presence(node) == Presence::Here;
        let likely_leader = match self.raft.instance() {
            Some(raft) if raft.believes_it_leads() => Some(self.me),
            _ => believed.filter(|leader| round == 0 || is_here(leader)),
        };

        let turn = match likely_leader {
            Some(leader) if round.is_multiple_of(2) => return leader,
            Some(_) => round / 2,
            None => round,
        };
        self.member_to_try(turn).unwrap_or(self.me)
    }

    /// Goes round a few of the other members that seem reachable, voters first. If none does, it goes round them all.
    pub fn member_to_try(&self, turn: u64) -> Option<NodeId> {
        let is_here = |node: &NodeId| self.surroundings.presence(node) == Presence::Here;
        let mut others = self.other_members();
        let is_any_here = others.iter().any(is_here);
        if is_any_here {
            others.retain(is_here);
        }

        let ledger = self.replica.ledger();
        others.sort_by_key(|node| !ledger.is_voter(node));
        if is_any_here {
            others.truncate(MOST_TRIED);
        }
        let position = turn.checked_rem(others.len() as u64)?;
        others.get(position as usize).copied()
    }
}
