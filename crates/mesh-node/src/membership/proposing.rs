//! Asking the leader, whether this node may, and what to say when no answer comes.

use std::time::Duration;

use mesh_core::ids::{ClaimId, NodeId};
use mesh_core::ledger::{Command, Denial, Grant, GrantRequest, Outcome, TakeRequest};
use mesh_core::level;
use mesh_core::no_leader::{self, VoteHistory};
use mesh_core::problem::{Code, Problem};
use mesh_ledger::{CallError, NoLeader, Released};
use mesh_proto::Caller;

use super::Mesh;
use crate::changes::Topic;
use crate::{Result, refusals};

/// Keeps a request that fails at once from being repeated in a tight loop.
const SHORTEST_RETRY: Duration = Duration::from_millis(250);

impl Mesh {
    /// Refuses unless this node may ask for claims and numbers on behalf of `caller`.
    pub async fn check_may_grant(&self, caller: &Caller) -> Result<()> {
        self.incarnation().check_after_pause().await;
        if let Some(problem) = self.membership_problem(caller) {
            return Err(problem);
        }
        if !self.incarnation().import.is_pending() {
            return Ok(());
        }
        // Boxed, since it would make the future of every request larger.
        let importing = Box::pin(tokio::time::timeout(caller.timeout(), self.import_pending(caller.timeout())));
        importing.await.unwrap_or_else(|_| Err(self.still_importing()))
    }

    /// Waits at most `longest` until it is worth asking again, after no leader answered or a recovery held grants off.
    pub async fn wait_to_retry(&self, longest: Duration) {
        tokio::time::sleep(SHORTEST_RETRY).await;
        let could_grant = || self.is_current() && self.ledger().hold_off().is_none();
        let left = longest.saturating_sub(SHORTEST_RETRY);
        self.subscribe(&[Topic::Ledger]).within(left, || could_grant() || self.is_excluded()).await;
    }

    /// Commits `command`. A denial or a missing leader is an error.
    pub async fn propose(&self, command: Command, timeout: Duration) -> Result<Outcome> {
        let unanswered = || {
            let cause = self.no_leader();
            let message = format!("{}; whether the request still takes effect is unknown", cause.message);
            let hint = format!("see `meshctl events` before you repeat it; {}", cause.hint);
            Problem { message, hint, ..cause }
        };
        self.propose_or(command, timeout, unanswered).await
    }

    /// The same, with the problem to give if no answer comes. The command may then still commit.
    pub async fn propose_or(
        &self,
        command: Command,
        timeout: Duration,
        unanswered: impl FnOnce() -> Problem,
    ) -> Result<Outcome> {
        self.incarnation().check_not_excluded()?;
        match self.try_propose(command, timeout).await {
            Err(NoLeader) => Err(unanswered()),
            Ok(Outcome::Denied(Denial::NeedsLevel(needed))) => {
                Err(self.board(|board| level::too_low(board.ledger, needed, |node| board.bulletin.level_of(node))))
            }
            Ok(Outcome::Denied(denial)) => Err(refusals::denied(denial)),
            Ok(outcome) => Ok(outcome),
        }
    }

    /// Commits `command`, for a caller that judges denials itself.
    pub async fn try_propose(&self, command: Command, timeout: Duration) -> Result<Outcome, NoLeader> {
        self.incarnation().ledger.propose(command, timeout).await
    }

    /// Asks for an exclusive claim. Unless an answer is returned, whatever it may yet be granted is released.
    pub async fn claim(&self, request: GrantRequest, timeout: Duration) -> Result<Outcome> {
        self.incarnation().ledger.claim(request, timeout).await.map_err(|NoLeader| self.no_leader())
    }

    /// The same for a task and its claim.
    pub async fn take(&self, request: TakeRequest, timeout: Duration) -> Result<Outcome> {
        self.incarnation().ledger.take(request, timeout).await.map_err(|NoLeader| self.no_leader())
    }

    /// Stops treating this node's exclusive `claims` as held, and ends them in the ledger now or when a leader is back.
    pub async fn release(&self, claims: Vec<ClaimId>, why: &str, timeout: Duration) -> Result<Released> {
        if claims.is_empty() {
            return Ok(Released::Now);
        }
        let released = self.incarnation().ledger.release(claims, why, timeout).await;
        released.map_err(|error| self.base.store.unwritable(error))
    }

    /// The same, except for any of `grants` that is asked for again since it was read.
    pub async fn release_unchanged(&self, grants: Vec<Grant>, why: &str, timeout: Duration) -> Result<Released> {
        let released = self.incarnation().ledger.release_unchanged(grants, why, timeout).await;
        released.map_err(|error| self.base.store.unwritable(error))
    }

    /// Releases without waiting, for claims whose clients never heard of them. A task that came with one is given back.
    pub async fn abandon(&self, claims: Vec<ClaimId>) -> Result<Released> {
        let released = self.incarnation().ledger.abandon(claims, Duration::ZERO).await;
        released.map_err(|error| self.base.store.unwritable(error))
    }

    /// Brings the local ledger up to everything that was acknowledged anywhere before the call.
    pub async fn sync(&self, timeout: Duration) -> Result<()> {
        let incarnation = self.incarnation();
        incarnation.check_not_excluded()?;
        incarnation.ledger.sync(timeout).await.map_err(|NoLeader| self.no_leader())
    }

    /// Whether the ledger of `node` answers a call.
    pub async fn answers(&self, node: NodeId, timeout: Duration) -> bool {
        self.incarnation().ledger.answers(node, timeout).await
    }

    /// The same, with the cause if it does not.
    pub async fn probe(&self, node: NodeId, timeout: Duration) -> Result<(), CallError> {
        self.incarnation().ledger.probe(node, timeout).await
    }

    /// `what` completes "it is unknown whether", and `how` says how to find out.
    pub fn outcome_unknown(&self, what: &str, how: &str) -> Problem {
        let message = format!("it is unknown whether {what}: {}", self.no_leader().message);
        Problem::of(Code::OutcomeUnknown, message, format!("once a leader is back, {how}"))
    }

    /// The likeliest reason why no leader answered.
    pub fn no_leader(&self) -> Problem {
        if let Some(exclusion) = self.incarnation().exclusion() {
            return exclusion.problem();
        }
        if let Some(fork) = self.fork_warnings().pop() {
            let hint = "the voters settle within seconds which side goes on; see `meshctl status`";
            return Problem::of(Code::Forked, fork, hint);
        }
        if let Some(problem) = self.vote_given_up() {
            return problem;
        }
        if let Some(failure) = self.disk_failure() {
            return self.base.store.unwritable(failure);
        }

        let incarnation = self.incarnation();
        if incarnation.ledger.is_transferring() {
            return no_leader::still_catching_up();
        }
        let gave_up_vote = *incarnation.gave_up_vote.lock();
        let history = VoteHistory { unfinished_change: incarnation.ledger.joint_voters(), gave_up_vote };
        self.board(|board| board.no_leader(&history))
    }

    /// A voter that finds its folder to be an old copy takes a new Raft id, which only a leader can make a voter.
    pub(super) fn vote_given_up(&self) -> Option<Problem> {
        let incarnation = self.incarnation();
        let ledger = incarnation.ledger.ledger();
        let listed_id = ledger.members().get(&incarnation.me).map(|member| member.profile.raft_id);
        let has_new_id = ledger.is_voter(&incarnation.me) && listed_id != Some(incarnation.ledger.raft_id());
        (has_new_id && !incarnation.ledger.is_current()).then(|| {
            let message = "no leader within reach, and this node has given up its vote, as its folder is an old copy";
            let hint = "wake the other voters; if there are none, run `meshctl recover` on another machine and join it";
            Problem::of(Code::NoLeader, message, hint)
        })
    }
}
