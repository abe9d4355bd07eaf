//! Gets a request to whoever leads, retrying under one id until it is answered or the asker's patience ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mesh_core::ids::{NodeId, RequestId};
use mesh_core::ledger::{Command, Denial, Outcome, Request};
use mesh_core::voters::Presence;
use tokio::time::timeout;

use crate::messages::{Call, Errand, Reply};
use crate::replicated::Shared;

pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);

/// No leader answered in time. What was asked may still happen.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("no leader within reach")]
pub struct NoLeader;

/// This node's requests that somebody still waits for.
pub(crate) struct Requests {
    next: RequestId,
    open: BTreeSet<RequestId>,
}

impl Requests {
    pub fn new(boot: u64) -> Self {
        Self { next: RequestId { boot, seq: 1 }, open: BTreeSet::new() }
    }

    /// Above every request made so far.
    pub fn next(&self) -> RequestId {
        self.next
    }

    /// Every request below this is answered or given up.
    pub fn settled(&self) -> RequestId {
        self.open.first().copied().unwrap_or(self.next)
    }
}

/// Keeps a request open for as long as it lives.
pub(crate) struct Ticket<'a> {
    shared: &'a Shared,
    pub id: RequestId,
}

impl<'a> Ticket<'a> {
    pub fn open(shared: &'a Shared) -> Self {
        let mut requests = shared.requests.lock();
        let id = requests.next;
        requests.next.seq += 1;
        requests.open.insert(id);
        Self { shared, id }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.shared.requests.lock().open.remove(&self.id);
    }
}

impl Shared {
    pub async fn propose(&self, command: Command, patience: Duration) -> Result<Outcome, NoLeader> {
        self.within(patience, self.commit(command, &mut Ticket::open(self))).await
    }

    pub async fn sync(&self, patience: Duration) -> Result<(), NoLeader> {
        self.within(patience, self.run_errand(Errand::Read)).await.map(drop)
    }

    /// Waits for `answer`, but not past `patience` or a halt.
    pub async fn within<T>(&self, patience: Duration, answer: impl Future<Output = T>) -> Result<T, NoLeader> {
        tokio::select! {
            biased;
            () = self.replica.until_halted() => Err(NoLeader),
            answer = timeout(patience, answer) => answer.map_err(|_| NoLeader),
        }
    }

    pub async fn commit<'a>(&'a self, command: Command, ticket: &mut Ticket<'a>) -> Outcome {
        loop {
            // Nothing new is asked for while it is open whether this side of a fork goes on.
            if !matches!(command, Command::Renew | Command::Reconcile(_)) {
                self.disputes.until_none_is_open().await;
            }
            let (sent, renews) = (self.world.now(), command.renews());
            let level = self.replica.ledger().level();
            let command = match command.for_level(level) {
                Ok(command) => command,
                Err(denial) => return Outcome::Denied(denial),
            };
            let request = Request {
                node: self.me,
                id: ticket.id,
                settled: self.requests.lock().settled().seq.min(ticket.id.seq),
                seen: self.replica.applied(),
                at: self.world.wall_time(),
                command,
            };
            match self.run_errand(Errand::Commit(Arc::new(request))).await {
                // An earlier life of this node counted higher than this one remembers.
                Outcome::Denied(Denial::Outdated { boot }) => {
                    let mut requests = self.requests.lock();
                    requests.next.boot = requests.next.boot.max(boot.saturating_add(1));
                    drop(requests);
                    *ticket = Ticket::open(self);
                }
                outcome => {
                    self.replica.write_hint();
                    if renews && outcome != Outcome::Denied(Denial::NotAMember) {
                        self.holder.confirm_renewal(sent);
                        self.replica.notify();
                    }
                    return outcome;
                }
            }
        }
    }

    /// Returns once the local ledger holds the errand's result.
    async fn run_errand(&self, errand: Errand) -> Outcome {
        let mut leader = self.leader.subscribe();
        let mut round = 0;
        loop {
            let believed = *leader.borrow_and_update();
            let sent = self.world.now();
            let target = self.whom_to_ask(believed, round);
            let reply = tokio::select! {
                biased;
                // Boxed, since it would make the future of every request to the node larger and deeper.
                reply = self.attempt(target, &errand).boxed() => reply,
                // The one being asked may never answer; its successor will.
                true = async { leader.wait_for(|now| *now != believed && *now != Some(target)).await.is_ok() } => {
                    round = 0;
                    continue;
                }
            };
            if let Some(Reply::Led { leader, outcome, reach, steps }) = reply {
                self.replica.apply_all(steps);
                self.replica.until_applied(reach).await;
                self.confirm(Some(leader), sent);
                return outcome;
            }
            drop(timeout(Duration::from_millis((2 << round.min(5)).min(40)), leader.changed()).await);
            round += 1;
        }
    }

    async fn attempt(&self, target: NodeId, errand: &Errand) -> Option<Reply> {
        if target == self.me {
            return timeout(ATTEMPT_TIMEOUT, self.respond_as_leader(errand.clone(), u64::MAX, false)).await.ok();
        }
        let call = Call::Lead { errand: errand.clone(), applied: self.replica.applied(), pass_on: true };
        self.call(target, call, ATTEMPT_TIMEOUT).await.ok()
    }

    /// The likely leader on every other round, and in between each member that could pass the errand on.
    fn whom_to_ask(&self, believed: Option<NodeId>, round: u64) -> NodeId {
        let leads = self.seat.voter().is_some_and(|voter| voter.claims_to_lead());
        let is_here = |node: &NodeId| *node == self.me || self.world.presence(node) == Presence::Here;
        let likely = if leads { Some(self.me) } else { believed.filter(|leader| round == 0 || is_here(leader)) };
        match likely {
            Some(leader) if round.is_multiple_of(2) => leader,
            _ => self.source(round / if likely.is_some() { 2 } else { 1 }).unwrap_or(self.me),
        }
    }

    /// Another member to try: in turn those that seem to be here, voters first, and failing that any.
    pub fn source(&self, turn: u64) -> Option<NodeId> {
        let ledger = self.replica.ledger();
        let mut others: Vec<_> = ledger.members().keys().copied().filter(|node| *node != self.me).collect();
        if others.iter().any(|node| self.world.presence(node) == Presence::Here) {
            others.retain(|node| self.world.presence(node) == Presence::Here);
        }
        others.sort_by_key(|node| !ledger.is_voter(node));
        others.get(turn.checked_rem(others.len() as u64)? as usize).copied()
    }
}
