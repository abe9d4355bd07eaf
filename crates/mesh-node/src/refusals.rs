//! Why the node cannot do what was asked, in words that name the next step.

use std::io;
use std::net::SocketAddr;

use mesh_core::ledger::{Denial, Outcome};
use mesh_core::limits;
use mesh_core::problem::{Exit, Problem};
use mesh_core::text::rough;

use crate::membership::Shutout;

pub fn denied(denial: Denial) -> Problem {
    match denial {
        Denial::NotAMember => Shutout::Removed.problem(),
        Denial::Outdated { .. } | Denial::IdInUse => Problem::new("retry", "the request was overtaken", "try again"),
        Denial::TooManyClaims => too_many_claims(),
        Denial::TooManyNodes => {
            let message = format!("the mesh is at its limit of {} nodes", limits::NODES);
            Problem::new("limit", message, "remove one with `meshctl nodes remove NAME`")
        }
        Denial::HoldingOff(wait) => {
            let message = format!("the mesh was just recovered, and grants nothing for up to {}", rough(wait));
            Problem::new("recovering", message, "old holders must run out first; queue with --wait")
                .exiting(Exit::NoLeader)
        }
        Denial::NoSuchClaim => Problem::new("no_such_claim", "that claim has already ended", "see `meshctl board`"),
        Denial::NotHeld => Problem::new("not_held", "that claim is not held", "see its state on `meshctl board`"),
        Denial::RunCannotMove => {
            Problem::new("run_claim", "a run's claim stays with its command", "let the other session queue with --wait")
        }
        Denial::Entangled(other) => {
            let message = format!("claim {other} overlaps it and would stay behind, leaving two holders");
            Problem::new("entangled", message, format!("release that one first: meshctl release {other}"))
        }
        Denial::RangeExhausted => {
            Problem::new("range_exhausted", "the series has too few numbers left", "widen its `range` in .mesh.toml")
        }
        Denial::BadInvite => Problem::new(
            "bad_invite",
            "the invite is used up or has expired",
            "ask for a new one with `meshctl invite`",
        ),
        Denial::KeyShutOut => Problem::new(
            "removed",
            "this key was removed from the mesh",
            "issue a new key and certificate, or use an invite",
        ),
        Denial::NameTaken => Problem::new("name_taken", "another node has that name", "choose another with --name"),
        Denial::NoSuchNode => Problem::new("no_such_node", "that node is not in the mesh", "see `meshctl nodes`"),
        Denial::Task(denial) => crate::tasks::denied(denial),
        Denial::TaskCannotMove(task) => {
            let hint = format!("run `meshctl task drop {task}`, and let the other session take it");
            Problem::new("task_claim", format!("that claim stays with task {task}"), hint)
        }
        Denial::NeedsLevel(level) => {
            let message = format!("that needs rule level {level}, which the mesh has not reached");
            Problem::new("needs_level", message, "`meshctl status` names the machines to upgrade")
        }
        Denial::LastVoter => {
            let hint = "remove the others first, or join a machine that is not ephemeral";
            Problem::new("last_voter", "no other node could take over the ledger", hint)
        }
    }
}

pub fn left_while_waiting() -> Problem {
    let hint = "its holder may still be at work in that mesh; join it again, or claim anew to work alone";
    Problem::new("left_mesh", "this node left its mesh while the claim was awaited", hint).exiting(Exit::NoLeader)
}

pub fn too_many_claims() -> Problem {
    let message = format!("the mesh is at its limit of {} live claims", limits::LIVE_CLAIMS);
    Problem::new("limit", message, "release some, or claim folders rather than files")
}

pub fn cannot_listen(address: SocketAddr, error: &io::Error) -> Problem {
    let hint = "choose another address with `meshctl up --listen IP:PORT`";
    Problem::new("cannot_listen", format!("cannot listen on {address}: {error}"), hint)
}

pub fn unexpected(outcome: &Outcome) -> Problem {
    Problem::new(
        "internal",
        format!("the ledger gave an unexpected answer: {outcome:?}"),
        "run the same meshctl on every node",
    )
}
