//! One row for each thing on the board.

use mesh_client::describe::{self, age, some_of};
use mesh_core::text::{clip, count};
use mesh_proto::{BoardReply, Claim, Footprint, Number, Session, Supervisor, Task};

use super::summary::STATES;
use crate::commands::task::list;

fn address(session: &str, node: &str, ours: bool) -> String {
    format!("{session}@{node}{}", if ours { " (you)" } else { "" })
}

/// The parts that are not empty, one after another.
fn joined(parts: [&str; 3]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).map(|part| clip(part, 200)).collect::<Vec<_>>().join(" · ")
}

pub fn claim_row(claim: &Claim) -> Vec<String> {
    let state =
        if claim.mode == "advisory" && claim.state == "held" { String::new() } else { format!("{} ", claim.state) };
    vec![
        claim.id.clone(),
        address(&claim.session, &claim.node, claim.ours),
        format!("{state}{}", age(claim.age_seconds)),
        joined([&describe::targets(claim), &claim.intent, &claim.note]),
    ]
}

/// Every task that needs a person or is taken, and the head of the queue.
pub fn task_rows(tasks: Vec<&Task>) -> Vec<Vec<String>> {
    let shown = tasks.iter().filter(|task| task.needs_person() || task.state == "taken").count() + 5;
    let rest = (tasks.len() > shown).then(|| {
        vec![String::new(), format!("{} more", tasks.len() - shown), String::new(), "see `meshctl task list`".into()]
    });
    list::by_urgency(tasks).into_iter().take(shown).map(list::row).chain(rest).collect()
}

pub fn supervisor_row(supervisor: &Supervisor) -> Vec<String> {
    let until = supervisor.paused_until.as_ref().map(|until| format!("until {until:.19}Z")).unwrap_or_default();
    let next = if supervisor.is_alive() { "" } else { "next: start `meshctl supervise` there again" };
    let workers = format!("{} of {} at work", supervisor.workers, count(supervisor.slots as usize, "worker"));
    vec![
        supervisor.node.clone(),
        supervisor.state.clone(),
        if supervisor.is_alive() { workers } else { String::new() },
        joined([&until, &supervisor.reason, next]),
    ]
}

pub fn number_row(number: &Number) -> Vec<String> {
    let state = if number.state == "reserved" { "" } else { &number.state };
    let holder = address(&number.session, &number.node, number.ours);
    vec![
        format!("{} {}", number.series, number.number),
        holder,
        age(number.age_seconds),
        joined([state, &number.why, ""]),
    ]
}

pub fn footprint_row(footprint: &Footprint) -> Vec<String> {
    let branch = if footprint.branch.is_empty() { "(detached)" } else { &footprint.branch };
    let parked = if footprint.checkout.is_empty() { "not checked out" } else { "" };
    let state = if footprint.unreadable.is_some() { "unreadable" } else { parked };
    let what = joined([&some_of(&footprint.paths, 3), &some_of(&footprint.sessions, 3), state]);
    vec![footprint.node.clone(), branch.to_owned(), age(footprint.age_seconds), what]
}

/// Those that need a person come first. The dead that left nothing behind share the last row.
pub fn session_rows(board: &BoardReply, sessions: Vec<&Session>) -> Vec<Vec<String>> {
    let (spent, mut sessions): (Vec<_>, Vec<_>) =
        sessions.into_iter().partition(|session| session.state == "dead" && !has_work(board, session));
    let folded = (!spent.is_empty()).then(|| {
        let what = "no claim, task or unlanded change; `--json` lists them";
        vec![count(spent.len(), "session"), "dead".into(), what.into()]
    });

    let urgency = |session: &Session| STATES.iter().position(|state| *state == session.state).unwrap_or(STATES.len());
    sessions.sort_by_key(|session| (!session.silent, urgency(session), &session.node, &session.name));
    sessions.into_iter().map(session_row).chain(folded).collect()
}

fn has_work(board: &BoardReply, session: &Session) -> bool {
    let is_it = |name: &str, node: &str| name == session.name && node == session.node;
    let holds =
        |task: &Task| task.session.as_ref().zip(task.node.as_ref()).is_some_and(|(name, node)| is_it(name, node));
    let has_changed = |changes: &Footprint| match changes.sessions.is_empty() {
        // No hook tells of what a shell command changes.
        true => changes.node == session.node && !changes.checkout.is_empty() && changes.checkout == session.checkout,
        false => changes.sessions.iter().any(|name| is_it(name, &changes.node)),
    };
    board.claims.iter().any(|claim| is_it(&claim.session, &claim.node))
        || board.numbers.iter().any(|number| is_it(&number.session, &number.node))
        || board.tasks.iter().any(holds)
        || board.footprints.iter().any(has_changed)
}

fn session_row(session: &Session) -> Vec<String> {
    let state = if session.state == "unknown" {
        String::new()
    } else {
        format!("{} {}", session.state, age(session.state_seconds))
    };
    vec![
        address(&session.name, &session.node, session.ours),
        state,
        joined([&mesh_client::describe::remarks(session), &session.branch, ""]),
    ]
}
