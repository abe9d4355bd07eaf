//! What to tell someone whose request found no leader. The safe remedies come first, and `recover` last.

use std::collections::BTreeSet;

use crate::board::Board;
use crate::ids::NodeId;
use crate::problem::{Code, Problem};
use crate::voters;

const MEANWHILE: &str = "meanwhile, `number next --provisional` gives a number, and a claim without --exclusive \
    needs no leader";
const NEXT_TIME: &str = "for next time, run `meshctl up --anchor` on a machine that is always on";

/// What a node knows about the votes beyond its copy of the ledger.
#[derive(Debug, Default)]
pub struct VoteHistory {
    /// The voters of both sides of a change that was begun and not finished. Empty if there is none.
    pub unfinished_change: BTreeSet<NodeId>,
    /// Whether this node set out to pass on the only vote when it last went to sleep.
    pub gave_up_vote: bool,
}

pub fn still_catching_up() -> Problem {
    let message = "no leader answered in time, as a large part of the ledger is still on its way to or from this node";
    Problem::of(Code::NoLeader, message, format!("wait for it with a longer --timeout; {MEANWHILE}"))
}

impl Board<'_> {
    pub fn no_leader(&self, history: &VoteHistory) -> Problem {
        let voters: BTreeSet<_> = self.ledger.voters().chain(history.unfinished_change.iter().copied()).collect();
        let silent: Vec<_> = voters.iter().filter(|voter| !self.is_reachable(voter)).copied().collect();
        let (asleep, missing): (Vec<_>, Vec<_>) = silent.iter().partition(|voter| self.bulletin.is_asleep(voter));
        let names = |nodes: &[NodeId]| self.ledger.node_names(nodes).join(", ");

        let mut message = "no leader within reach".to_owned();
        // It takes a few seconds to be sure of a silence.
        let unanswering = if silent.is_empty() { Vec::from_iter(voters.iter().copied()) } else { Vec::new() };
        let groups = [("asleep", &asleep), ("not heard from", &missing), ("no majority answered among", &unanswering)];
        for (state, nodes) in groups.into_iter().filter(|(_, nodes)| !nodes.is_empty()) {
            message += &format!("; {state}: {}", names(nodes));
        }

        let needed: Vec<_> = silent.into_iter().chain(unanswering).filter(|voter| *voter != self.me).collect();
        let why = self.why_needed(&voters, history);
        if needed.is_empty() {
            return Problem::of(Code::NoLeader, message, format!("{why}; try again, or see `meshctl doctor`"));
        }

        let lacking = (voters.len() / 2 + 1).saturating_sub(voters.len() - needed.len());
        let some_of = if (1..needed.len()).contains(&lacking) { format!("any {lacking} of ") } else { String::new() };
        let needed = names(&needed);
        let mut steps = vec![format!("wake {some_of}{needed}: {why}"), MEANWHILE.to_owned()];
        if !self.ledger.members().values().any(|member| member.profile.anchor) {
            steps.push(NEXT_TIME.to_owned());
        }
        steps.push(format!(
            "only if {needed} will never be back, run `meshctl recover`, which shuts out every other machine and can \
             give a claim or a number twice if they still grant"
        ));
        Problem::of(Code::NoLeader, message, steps.join("; "))
    }

    fn why_needed(&self, voters: &BTreeSet<NodeId>, history: &VoteHistory) -> String {
        if !history.unfinished_change.is_empty() {
            return "the voters were cut off in the middle of passing on a vote, and finish that when they meet".into();
        }
        if history.gave_up_vote && voters.len() == 1 && !voters.contains(&self.me) {
            return "it has the only vote, which this machine passed on before it slept".into();
        }
        voters::dependence(self.ledger)
    }
}
