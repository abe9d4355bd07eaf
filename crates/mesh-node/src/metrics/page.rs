//! The figures, in Prometheus's text format. They are counts alone, since whoever reaches the port may read them.

use mesh_proto::Caller;
use mesh_proto::views::Viewer;

use crate::membership::Mesh;

const NODE_STATES: &[&str] = &["up", "syncing", "unreachable"];
const CLAIM_STATES: &[&str] = &["waiting", "held", "uncertain", "revoking", "lapsed", "lost"];
const SESSION_STATES: &[&str] = &["working", "in_tool", "waiting", "idle", "dead", "unreachable", "unknown"];
const TASK_STATES: &[&str] = &["draft", "ready", "taken"];

pub(super) fn of(mesh: &Mesh) -> String {
    let snapshot = mesh.snapshot();
    let gaps = mesh.gaps_in(&snapshot, &Caller::default(), true);
    snapshot.view(None, |view| figures(view, gaps, mesh.disk_failure().is_some()))
}

fn figures(view: &Viewer<'_>, gaps: Vec<String>, disk_fails: bool) -> String {
    let ledger = view.board.ledger;
    let board = view.whole(None, gaps);
    let (exclusive, advisory): (Vec<_>, Vec<_>) = board.claims.iter().partition(|claim| claim.mode == "exclusive");
    let voters_up = board.nodes.iter().filter(|member| member.role != "follower" && member.state != "unreachable");
    [
        family("info", "The version that runs.", [(format!("{{version=\"{}\"}}", env!("CARGO_PKG_VERSION")), 1)]),
        single("has_leader", "1 while a leader is within reach.", view.leader.is_some().into()),
        single("is_leader", "1 while this node leads.", (view.leader == Some(view.board.me)).into()),
        single("voters", "Machines that vote.", ledger.voters().count() as u64),
        single("voters_reachable", "Voters that this node hears from.", voters_up.count() as u64),
        single("board_complete", "1 while this node's view lacks nothing.", board.complete.into()),
        single("disk_failing", "1 while the ledger cannot be written.", disk_fails.into()),
        single("ledger_index", "The latest ledger entry applied here.", ledger.applied()),
        single("safeguard_warnings", "Duties and hooks that have gone or cannot work.", board.warnings.len() as u64),
        single("advisory_claims", "Advisory claims.", advisory.len() as u64),
        by_state("exclusive_claims", "Exclusive claims.", CLAIM_STATES, exclusive.iter().map(|claim| &claim.state)),
        by_state("nodes", "Members of the mesh.", NODE_STATES, board.nodes.iter().map(|member| &member.state)),
        by_state("sessions", "Sessions.", SESSION_STATES, board.sessions.iter().map(|session| &session.state)),
        by_state("tasks", "Open tasks.", TASK_STATES, board.tasks.iter().map(|task| &task.state)),
    ]
    .concat()
}

fn single(name: &str, help: &str, value: u64) -> String {
    family(name, help, [(String::new(), value)])
}

/// Every state has its line, so that an alert can tell none from no answer.
fn by_state<'a>(name: &str, help: &str, states: &[&str], found: impl Iterator<Item = &'a String> + Clone) -> String {
    let count = |state: &str| found.clone().filter(|found| *found == state).count() as u64;
    family(name, help, states.iter().map(|state| (format!("{{state=\"{state}\"}}"), count(state))))
}

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) -> String {
    let lines = samples.into_iter().map(|(labels, value)| format!("meshctl_{name}{labels} {value}\n"));
    format!("# HELP meshctl_{name} {help}\n# TYPE meshctl_{name} gauge\n{}", lines.collect::<String>())
}
