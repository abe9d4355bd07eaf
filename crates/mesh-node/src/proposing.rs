//! Asking the leader, and whether this node may.

use std::io;
use std::time::Duration;

use mesh_core::ledger::{Command, Denial, Outcome};
use mesh_core::problem::{Exit, Problem};
use mesh_core::voters;
use mesh_proto::Caller;

use crate::Result;
use crate::membership::{self, Shutout};
use crate::node::Node;
use crate::refusals::denied;

impl Node {
    /// Commits `command`. A denial or a missing leader is an error.
    pub async fn propose(&self, command: Command, patience: Duration) -> Result<Outcome> {
        let unanswered = || {
            let cause = self.no_leader();
            let message = format!("{}; whether the request still takes effect is unknown", cause.message);
            let hint = format!("see `meshctl events` before you repeat it; {}", cause.hint);
            Problem { message, hint, ..cause }
        };
        self.propose_or(command, patience, unanswered).await
    }

    /// The same, with the problem to give if no answer comes. The command may then still commit.
    pub async fn propose_or(
        &self,
        command: Command,
        patience: Duration,
        unanswered: impl FnOnce() -> Problem,
    ) -> Result<Outcome> {
        let life = self.life();
        life.shutout().map_or(Ok(()), |shutout| Err(shutout.problem()))?;
        match life.ledger.propose(command, patience).await.map_err(|_| unanswered())? {
            Outcome::Denied(Denial::NeedsLevel(level)) => Err(self.level_too_low(level)),
            Outcome::Denied(denial) => Err(denied(denial)),
            outcome => Ok(outcome),
        }
    }

    /// Brings the local ledger up to everything that was acknowledged anywhere before the call.
    pub async fn sync(&self, patience: Duration) -> Result<()> {
        let life = self.life();
        life.shutout().map_or(Ok(()), |shutout| Err(shutout.problem()))?;
        life.ledger.sync(patience).await.map_err(|_| self.no_leader())
    }

    /// Whether this node's mesh is the one that a repository is pinned to. With no pin, any is.
    pub fn is_in(&self, pinned: &str) -> bool {
        pinned.is_empty() || pinned.eq_ignore_ascii_case(&self.life().ledger.ledger().mesh().name())
    }

    /// Why this node's mesh is not the one that `caller` should be in.
    pub fn estrangement(&self, caller: &Caller) -> Option<Problem> {
        let pinned = &caller.pinned_mesh;
        let elsewhere = (!self.is_in(pinned)).then(|| {
            let message = format!(".mesh.toml names the mesh {pinned}, and this node is not in it");
            let hint = "run `meshctl invite` on a machine in that mesh, then the `meshctl join` that it prints here";
            Problem::new("not_joined", message, hint).exiting(Exit::NoLeader)
        });
        self.life().shutout().map(Shutout::problem).or(elsewhere)
    }

    /// Refuses unless this node may ask for claims and numbers on behalf of `caller`.
    pub async fn check_may_grant(&self, caller: &Caller) -> Result<()> {
        membership::ask_after_a_pause(&self.life()).await;
        self.estrangement(caller).map_or(Ok(()), Err)?;
        self.enter_carry(caller.patience()).await
    }

    /// `what` completes "it is unknown whether", and `how` says how to find out.
    pub fn outcome_unknown(&self, what: &str, how: &str) -> Problem {
        let message = format!("it is unknown whether {what}: {}", self.no_leader().message);
        Problem::new("outcome_unknown", message, format!("once a leader is back, {how}")).exiting(Exit::NoLeader)
    }

    /// A voter that finds its folder to be an old copy takes a new Raft id, which only a leader can seat.
    pub fn vote_given_up(&self) -> Option<Problem> {
        let life = self.life();
        let is_unseated = life.ledger.read(|ledger, _| {
            let listed = ledger.members().get(&life.me).map(|member| member.profile.raft_id);
            ledger.is_voter(&life.me) && listed != Some(life.ledger.raft_id())
        });
        (is_unseated && !life.ledger.is_current()).then(|| {
            let message = "no leader within reach, and this node has given up its vote, as its folder is an old copy";
            let hint = "wake the other voters; if there are none, run `meshctl recover` on another machine and join it";
            Problem::new("no_leader", message, hint).exiting(Exit::NoLeader)
        })
    }

    pub fn no_leader(&self) -> Problem {
        if let Some(shutout) = self.life().shutout() {
            return shutout.problem();
        }
        if let Some(fork) = self.fork_warnings().pop() {
            let hint = "the voters settle within seconds which side goes on; see `meshctl status`";
            return Problem::new("forked", fork, hint).exiting(Exit::NoLeader);
        }
        if let Some(problem) = self.vote_given_up() {
            return problem;
        }
        if let Some(failure) = self.life().ledger.disk_failure() {
            return self.store.unwritable(io::Error::other(failure));
        }
        self.view(None, |view| {
            let ledger = view.board.ledger;
            let (mut missing, others): (Vec<_>, Vec<_>) =
                ledger.voters().partition(|voter| !view.board.is_reachable(voter));
            // It takes a few seconds to be sure of a silence.
            let verb = if missing.is_empty() { "no majority answered among" } else { "not heard from" };
            if missing.is_empty() {
                missing = others;
            }
            let names: Vec<_> = missing.iter().map(|voter| ledger.node_name(voter)).collect();
            let hint = format!("{}; if they are gone for good, run `meshctl recover`", voters::dependence(ledger));
            Problem::new("no_leader", format!("no leader within reach; {verb}: {}", names.join(", ")), hint)
                .exiting(Exit::NoLeader)
        })
    }
}
