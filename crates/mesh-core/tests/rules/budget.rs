//! Paths and globs that would take too long to compare.

use mesh_core::codec;
use mesh_core::ledger::{Denial, Ledger, Obstacle, Outcome};

use crate::mesh::{Mesh, ask};
use crate::tasks::{spec, take};

fn many(count: usize, path: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(path)).join(" ")
}

fn long_files() -> String {
    many(64, |n| format!("{}{n}.rs", "a".repeat(3_990)))
}

/// Each nearly fits a long file at every position.
fn long_globs() -> String {
    many(64, |n| format!("*{}b{n}*.rs", "a".repeat(1_990)))
}

fn raised() -> Mesh {
    let mut mesh = Mesh::of(1);
    mesh.raise();
    mesh
}

#[test]
fn a_claim_past_the_budget_is_denied_by_a_replica_from_a_snapshot_too_and_a_release_never_is() {
    let mut mesh = raised();
    let files = mesh.granted(ask("ada@1", &long_files()));
    mesh.ledger = codec::decode::<Ledger>(&codec::encode(&mesh.ledger)).unwrap();
    assert_eq!(mesh.claim(ask("bo@1", &long_globs())), Outcome::Denied(Denial::TooCostly));

    mesh.granted(ask("bo@1", "**/*.md"));
    mesh.release(&files);
    mesh.granted(ask("bo@1", &long_globs()));
}

#[test]
fn a_full_claim_of_globs_that_end_differently_is_within_the_budget() {
    let mut mesh = raised();
    mesh.granted(ask("ada@1", &many(1_024, |n| format!("src/module{n}/lib.rs"))));
    mesh.granted(ask("bo@1", &many(1_024, |n| format!("**/*-{n}.rs"))));
}

#[test]
fn a_task_past_the_budget_is_blocked_with_that_reason() {
    let mut mesh = raised();
    mesh.add(spec(&long_files()));
    mesh.take(take("ada@1")).unwrap();
    let costly = mesh.add(spec(&long_globs()));
    assert_eq!(mesh.ledger.obstacle(mesh.task(costly), &take("bo@1")), Some(Obstacle::TooCostly));
}

#[test]
fn a_taken_tasks_paths_block_in_a_ledger_from_a_snapshot() {
    let mut mesh = raised();
    let taken = mesh.add(spec("src/**/*.rs"));
    mesh.take(take("ada@1")).unwrap();
    let rival = mesh.add(spec("src/lib.rs"));
    mesh.ledger = codec::decode::<Ledger>(&codec::encode(&mesh.ledger)).unwrap();

    assert_eq!(mesh.ledger.obstacle(mesh.task(rival), &take("bo@1")), Some(Obstacle::Task(taken)));
    assert_eq!(mesh.ledger.task_of(&mesh.task(taken).held_by().unwrap().claim), Some(taken));
}

#[test]
fn costly_tasks_share_one_budget_in_a_take_and_do_not_hide_a_cheap_one() {
    let mut mesh = raised();
    mesh.add(spec(&long_files()));
    mesh.take(take("ada@1")).unwrap();
    let costly = spec(&format!("*{}b*.rs", "a".repeat(1_990)));
    for _ in 0..100 {
        mesh.add(costly.clone());
    }
    let cheap = mesh.add(spec("docs/**/*.md"));
    assert_eq!(mesh.take(take("bo@1")), Some(cheap));
}

#[test]
fn long_globs_cost_a_claim_of_ordinary_files_next_to_nothing() {
    let mut mesh = raised();
    mesh.granted(ask("ada@1", &many(300, |n| format!("*{}{n}*", "a".repeat(3_000)))));
    mesh.granted(ask("bo@1", &many(100, |n| format!("src/f{n}.rs"))));
}
