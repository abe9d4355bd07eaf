//! A node that learns that it is out of its mesh. From that moment it holds nothing, and its commands are stopped.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Claim;
use mesh_core::event::Event;
use mesh_core::problem::{Code, Problem};
use mesh_ledger::Halt;
use serde::{Deserialize, Serialize};

use super::Membership;
use super::incarnation::Incarnation;
use super::settings::Settings;
use crate::changes::Topic;
use crate::refusals::{self, REJOIN};
use crate::runs::Runs;

/// The system tells nobody when a process group ends, so one that is being stopped is looked at this often.
const STOP_POLL: Duration = Duration::from_millis(50);

/// Why a node takes no part in its mesh. It never falls back to granting alone, since others would not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Exclusion {
    Removed,
    /// The mesh was recovered without it.
    Superseded,
    Clone,
    AwaitingFleet,
    /// Its folder is from before some members joined, so it cannot catch up from them.
    OldCopy,
    /// The ledger forked, and the other side goes on.
    Outvoted,
    /// The ledger forked, and neither side has a majority.
    Deadlocked,
    /// The mesh runs at a rule level that this build does not have.
    TooOld,
}

impl Exclusion {
    pub fn of(halt: &Halt) -> Option<Self> {
        match halt {
            Halt::TooOld => Some(Self::TooOld),
            Halt::Outvoted(_) => Some(Self::Outvoted),
            Halt::Deadlocked(_) => Some(Self::Deadlocked),
            Halt::Renounced => None,
        }
    }

    /// A node that waits for its fleet keeps its claims, to bring them along.
    pub fn voids_claims(self) -> bool {
        self != Self::AwaitingFleet
    }

    /// Whether the others still count this node as a member, and would give way to a recovery here.
    pub fn is_still_listed(self) -> bool {
        matches!(self, Self::OldCopy | Self::Outvoted | Self::TooOld)
    }

    /// A restart may mend the others: a clone's original may have gone for good, and the binary may be newer.
    fn outlasts_restart(self) -> bool {
        !matches!(self, Self::Clone | Self::TooOld)
    }

    pub fn problem(self) -> Problem {
        match self {
            Self::Removed => refusals::removed(),
            Self::Superseded => {
                Problem::of(Code::Superseded, "the mesh was recovered into a new epoch without this node", REJOIN)
            }
            Self::Clone => Problem::of(
                Code::ClonedNode,
                "another machine is already running with this node's key, as happens when a disk is cloned",
                "give this one a key of its own with `meshctl leave --force`, then join again",
            ),
            Self::AwaitingFleet => Problem::of(
                Code::AwaitingFleet,
                "this node has not yet found its fleet's mesh",
                "start the fleet's first node with --found; without mDNS, name a member with --peer HOST:PORT",
            ),
            Self::OldCopy => Problem::of(
                Code::OldCopy,
                "this node is behind its mesh: its folder is an old copy, from before the other machines joined",
                "`meshctl join` with a new invite; if the others have no leader, run `meshctl recover` on one first",
            ),
            Self::Outvoted => Problem::of(
                Code::Forked,
                "the ledger forked, and the mesh goes on with the other side's history",
                "`meshctl join` with a new invite, which brings this node's tasks and numbers along",
            ),
            Self::Deadlocked => Problem::of(
                Code::Forked,
                "the ledger forked, and neither side has a majority of the voters",
                "run `meshctl recover` on one machine, then `meshctl join` the others to it",
            ),
            Self::TooOld => Problem::of(
                Code::UpgradeNeeded,
                "the mesh runs on rules that this meshctl does not have",
                "upgrade meshctl here, then run `meshctl down` and `meshctl up`",
            ),
        }
    }
}

impl Membership {
    pub(super) async fn halt_when_excluded(self: Arc<Self>, incarnation: Arc<Incarnation>) {
        let exclusion = incarnation.until_excluded().await;

        let what = format!("is no longer held: {}", exclusion.problem().message);
        for claim in &incarnation.held_claims() {
            self.record_claim_lost(claim, &what);
        }
        self.record_duplicate_numbers(&incarnation);
        // The runs in a clone's ledger are the original's.
        if exclusion != Exclusion::Clone {
            self.stop_all_commands(&incarnation);
        }
        self.mesh.publish(Topic::Ledger);

        // On a task of its own, since it ends the incarnation that this one belongs to.
        tokio::spawn(self.halt(incarnation, exclusion));
    }

    /// Also those of claims that were already being revoked or released, since a halted ledger no longer sees to that.
    pub(super) fn stop_all_commands(&self, incarnation: &Incarnation) {
        let ledger = incarnation.ledger.snapshot().ledger;
        let claims = ledger.grants().of_node(&incarnation.me).map(|grant| grant.claim.clone()).collect();
        let stopping = stop_commands(self.base.runs.clone(), claims);
        tokio::spawn(self.base.stopping.clone().run_until_cancelled_owned(stopping));
    }

    /// Tells the holder of `claim`. `what` completes the sentence that its targets begin.
    pub(super) fn record_claim_lost(&self, claim: &Claim, what: &str) {
        self.mesh.record(Event::about_claim(self.base.clock.wall_time(), "claim_lost", claim, what).told());
    }

    async fn halt(self: Arc<Self>, incarnation: Arc<Incarnation>, exclusion: Exclusion) {
        let _reconfiguring = self.reconfiguration.lock().await;
        if incarnation.has_ended() {
            return;
        }
        incarnation.end(false).await;
        self.port.close();
        self.mesh.publish(Topic::Peers);
        self.base.journal.record_and_log("node_shut_out", exclusion.problem().message);

        if exclusion.outlasts_restart() {
            let settings = Settings { exclusion: Some(exclusion), ..self.mesh.settings() };
            if let Err(problem) = self.save_settings(settings).await {
                tracing::warn!(%problem, "that this node is shut out was not stored");
            }
        }
    }

    /// After a fork, tells of each number that the other side gave out too.
    fn record_duplicate_numbers(&self, incarnation: &Incarnation) {
        let halt = incarnation.ledger.halted().borrow().clone();
        let Some(Halt::Outvoted(theirs) | Halt::Deadlocked(theirs)) = halt else { return };
        self.mesh.record_duplicates(&incarnation.ledger.ledger().duplicate_numbers(&theirs));
    }
}

/// `run` stops its command when it hears that the claim is lost. This is for one that is frozen or gone.
async fn stop_commands(runs: Arc<Runs>, mut claims: Vec<Claim>) {
    #[cfg(test)]
    if crate::planted::Bug::ShutOutLeavesCommands.is_planted() {
        return;
    }
    while !claims.is_empty() {
        claims.retain(|claim| !runs.ensure_stopped(claim));
        tokio::time::sleep(STOP_POLL).await;
    }
}
