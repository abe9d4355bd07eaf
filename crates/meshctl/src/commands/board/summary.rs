//! The board in counts. It holds nobody's text, so it is safe in a shell's prompt.

use mesh_core::text::count;
use mesh_proto::{BoardReply, Claim, Session};
use serde::Serialize;

/// The states of a session, from the one that most needs a person.
pub const STATES: [&str; 6] = ["waiting", "dead", "unreachable", "idle", "working", "in_tool"];

#[derive(PartialEq, Serialize)]
pub struct Summary {
    complete: bool,
    nodes: usize,
    nodes_up: usize,
    exclusive: usize,
    advisory: usize,
    queued: usize,
    yours: usize,
    /// The caller's exclusive claims that it can no longer count on.
    pub yours_at_risk: usize,
    working: usize,
    idle: usize,
    waiting: usize,
    dead: usize,
    warnings: usize,
}

impl Summary {
    pub fn of(board: &BoardReply) -> Self {
        let claims = |fits: &dyn Fn(&Claim) -> bool| board.claims.iter().filter(|claim| fits(claim)).count();
        let sessions = |states: &[&str]| board.sessions.iter().filter(|one| states.contains(&&*one.state)).count();
        let is_exclusive_in =
            |claim: &Claim, states: &[&str]| claim.mode == "exclusive" && states.contains(&&*claim.state);
        Self {
            complete: board.complete,
            nodes: board.nodes.len(),
            nodes_up: board.nodes.iter().filter(|node| node.state != "unreachable").count(),
            exclusive: claims(&|claim| is_exclusive_in(claim, &["held", "uncertain", "revoking"])),
            advisory: claims(&|claim| claim.mode == "advisory"),
            queued: claims(&|claim| claim.state == "waiting"),
            yours: claims(&|claim| claim.ours),
            yours_at_risk: claims(&|claim| claim.ours && is_exclusive_in(claim, &["uncertain", "lapsed", "lost"])),
            working: sessions(&["working", "in_tool"]),
            idle: sessions(&["idle"]),
            waiting: sessions(&["waiting"]),
            dead: sessions(&["dead"]),
            warnings: board.warnings.len(),
        }
    }

    /// Such as `3/3 up, 2 exclusive, 5 working`. A count of nothing is left out.
    pub fn line(&self) -> String {
        let counts = [
            (self.yours_at_risk, "of yours AT RISK"),
            (self.exclusive, "exclusive"),
            (self.advisory, "advisory"),
            (self.queued, "queued"),
            (self.yours, "yours"),
            (self.working, "working"),
            (self.idle, "idle"),
            (self.waiting, "waiting"),
            (self.dead, "dead"),
        ];
        let nodes = format!("{}{}/{} up", if self.complete { "" } else { "INCOMPLETE " }, self.nodes_up, self.nodes);
        let warnings = (self.warnings > 0).then(|| count(self.warnings, "warning"));
        [nodes].into_iter().chain(said(counts)).chain(warnings).collect::<Vec<_>>().join(", ")
    }

    /// The first line of the whole board.
    pub fn headline(&self) -> String {
        let whole = if self.complete { "complete" } else { "incomplete" };
        format!("{} of {} up, {whole}", self.nodes_up, count(self.nodes, "node"))
    }
}

/// Such as `2 waiting, 40 working`.
pub fn states(sessions: &[&Session]) -> String {
    let counts = STATES.map(|state| (sessions.iter().filter(|session| session.state == state).count(), state));
    said(counts).collect::<Vec<_>>().join(", ")
}

fn said<const N: usize>(counts: [(usize, &str); N]) -> impl Iterator<Item = String> {
    counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}"))
}
