//! A node that learns that it is out of its mesh. From that moment it holds nothing, and its commands are stopped.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Claim;
use mesh_core::event::Event;
use mesh_core::problem::{Exit, Problem};
use mesh_ledger::{Halt, Surroundings};
use serde::{Deserialize, Serialize};

use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;

const STOP_POLL: Duration = Duration::from_millis(50);

/// Why a node takes no part in its mesh. It never falls back to granting alone, since others would not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shutout {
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

impl Shutout {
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
    pub(super) fn is_still_listed(self) -> bool {
        matches!(self, Self::OldCopy | Self::Outvoted | Self::TooOld)
    }

    /// A restart may mend the others: a clone's original may have gone for good, and the binary may be newer.
    fn outlasts_restart(self) -> bool {
        !matches!(self, Self::Clone | Self::TooOld)
    }

    pub fn problem(self) -> Problem {
        let rejoin = "`meshctl join` with a new invite, or `meshctl leave` to work alone";
        let (code, message, hint) = match self {
            Self::Removed => ("removed", "this node was removed from its mesh", rejoin),
            Self::Superseded => ("superseded", "the mesh was recovered into a new epoch without this node", rejoin),
            Self::Clone => (
                "cloned_node",
                "another machine is already running with this node's key, as happens when a disk is cloned",
                "give this one a key of its own with `meshctl leave --force`, then join again",
            ),
            Self::AwaitingFleet => (
                "awaiting_fleet",
                "this node has not yet found its fleet's mesh",
                "start the fleet's first node with --found; without mDNS, name a member with --peer HOST:PORT",
            ),
            Self::OldCopy => (
                "old_copy",
                "this node is behind its mesh: its folder is an old copy, from before the other machines joined",
                "`meshctl join` with a new invite; if the others have no leader, run `meshctl recover` on one first",
            ),
            Self::Outvoted => (
                "forked",
                "the ledger forked, and the mesh goes on with the other side's history",
                "`meshctl join` with a new invite, which brings this node's tasks and numbers along",
            ),
            Self::Deadlocked => (
                "forked",
                "the ledger forked, and neither side has a majority of the voters",
                "run `meshctl recover` on one machine, then `meshctl join` the others to it",
            ),
            Self::TooOld => (
                "upgrade_needed",
                "the mesh runs on rules that this meshctl does not have",
                "upgrade meshctl here, then run `meshctl down` and `meshctl up`",
            ),
        };
        Problem::new(code, message, hint).exiting(Exit::NoLeader)
    }
}

pub async fn halt_when_shut_out(node: Arc<Node>, life: Arc<Life>) {
    let shutout = life.until_shut_out().await;
    let held = life.held_claims();

    for claim in &held {
        let what = format!("is no longer held: {}", shutout.problem().message);
        node.record(Event::about_claim(mesh_os::wall_time(), "claim_lost", claim, &what).told());
    }
    report_repeated_numbers(&node, &life);
    // The runs in a clone's ledger are the original's.
    if shutout != Shutout::Clone {
        node.spawn(stop_commands(life.clone(), held));
    }
    node.journal.changed.send_replace(());

    // Halting ends the life that this task belongs to.
    tokio::spawn(async move {
        let _turn = node.turning.lock().await;
        if life.ended.is_cancelled() {
            return;
        }
        life.end(false).await;
        *node.sockets.lock() = None;
        node.record(Event::new(mesh_os::wall_time(), "node_shut_out", shutout.problem().message));
        if shutout.outlasts_restart()
            && let Err(problem) = node.remember(Settings { shutout: Some(shutout), ..node.settings() }).await
        {
            tracing::warn!("that this node is shut out was not stored: {problem}");
        }
    });
}

fn report_repeated_numbers(node: &Node, life: &Life) {
    let halt = life.ledger.halted().borrow().clone();
    let Some(Halt::Outvoted(numbers) | Halt::Deadlocked(numbers)) = halt else { return };
    let repeats = life.ledger.ledger().repeats(&numbers);
    for event in repeats.into_iter().flat_map(|repeat| repeat.events) {
        node.record(Event { at: mesh_os::wall_time(), ..event });
    }
}

/// `run` stops its command when it hears that the claim is lost. This is for one that is frozen or gone.
async fn stop_commands(life: Arc<Life>, mut claims: Vec<Claim>) {
    while !claims.is_empty() {
        claims.retain(|claim| !life.wire.ensure_stopped(claim));
        tokio::time::sleep(STOP_POLL).await;
    }
}
