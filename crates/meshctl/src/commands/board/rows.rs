//! One row for each thing on the board.

use mesh_client::describe::{self, age, some_of};
use mesh_core::text::clip;
use mesh_proto::{Claim, Footprint, Number, Session, Task};

use super::summary::STATES;
use crate::commands::task;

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

/// Every taken task, and the head of the queue.
pub fn task_rows(tasks: Vec<&Task>) -> Vec<Vec<String>> {
    let shown = tasks.iter().filter(|task| task.state == "taken").count() + 5;
    let rest = (tasks.len() > shown).then(|| {
        vec![String::new(), format!("{} more", tasks.len() - shown), String::new(), "see `meshctl task list`".into()]
    });
    tasks.into_iter().take(shown).map(task::row).chain(rest).collect()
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

/// Those that need a person come first.
pub fn session_rows(mut sessions: Vec<&Session>) -> Vec<Vec<String>> {
    let urgency = |session: &Session| STATES.iter().position(|state| *state == session.state).unwrap_or(STATES.len());
    sessions.sort_by_key(|session| (!session.silent, urgency(session), &session.node, &session.name));
    sessions.into_iter().map(session_row).collect()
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
