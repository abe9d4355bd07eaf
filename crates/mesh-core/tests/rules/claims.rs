//! Granting, refreshing, releasing, forcing and transferring.

use mesh_core::ids::{ClaimId, RequestId};
use mesh_core::ledger::{Change, Command, Denial, Outcome, Request, Step};
use mesh_core::limits;

use crate::mesh::{Mesh, ask, owner, run};

fn force(claim: &ClaimId) -> Command {
    Command::Force { claim: claim.clone(), by: owner("boss@1").session, why: "it hung".into() }
}

fn transfer(claim: &ClaimId, by: &str, to: &str) -> Command {
    let (by, to) = (owner(by).session, Box::new((owner(to), None)));
    Command::Transfer { claim: claim.clone(), by, to, note: "tests are red".into() }
}

fn stopped(claim: &ClaimId) -> Command {
    Command::Stopped { claims: vec![claim.clone()] }
}

#[test]
fn a_claim_takes_all_its_targets_or_none() {
    let mut mesh = Mesh::of(2);
    let held = mesh.granted(ask("ada@1", "src/"));
    assert_eq!(mesh.refused(ask("bo@2", "docs/ src/a.rs")), [held]);
    mesh.granted(ask("cy@2", "docs/"));
}

#[test]
fn a_session_may_overlap_itself_but_its_namesake_on_another_node_may_not() {
    let mut mesh = Mesh::of(2);
    mesh.granted(ask("ada@1", "src/"));
    mesh.granted(ask("ADA@1", "src/a.rs"));
    assert_eq!(mesh.refused(ask("ada@2", "src/a.rs")).len(), 2);
}

#[test]
fn only_a_global_seat_is_shared_between_repositories() {
    let mut mesh = Mesh::of(1);
    let from = |worker, wanted, repo: &str, global| {
        let mut ask = ask(worker, wanted);
        (ask.claim.targets.repo, ask.claim.targets.global) = (repo.into(), global);
        ask
    };
    mesh.granted(from("ada@1", "src/ #deploy", "one", false));
    mesh.granted(from("bo@1", "src/ #deploy", "two", false));
    let global = mesh.granted(from("ada@1", "#gpu", "one", true));
    assert_eq!(mesh.refused(from("bo@1", "#GPU", "two", true)), [global]);
}

#[test]
fn the_same_claim_again_is_refreshed_under_its_id_and_fence() {
    let mut mesh = Mesh::of(1);
    let id = mesh.granted(ask("ada@1", "src/ #deploy"));
    let (fence, mut again) = (mesh.grant(&id).fence, ask("ada@1", "#Deploy ./SRC"));
    again.claim.intent = "now the parser".into();
    assert_eq!(mesh.granted(again), id);
    assert_eq!(mesh.granted(ask("ada@1", "src/ #deploy")), id);
    assert_eq!((mesh.grant(&id).fence, mesh.grant(&id).claim.intent.as_str()), (fence, "now the parser"));
    assert_eq!(mesh.ledger.grants().len(), 1);
}

#[test]
fn only_its_own_node_releases_a_claim() {
    let mut mesh = Mesh::of(2);
    let id = mesh.granted(ask("ada@1", "src/"));
    mesh.send(2, mesh.release_of(&id));
    assert_eq!(mesh.standing(&id), "granted");
    mesh.release(&id);
    assert_eq!(mesh.standing(&id), "gone");
}

#[test]
fn a_late_release_spares_a_claim_that_was_asked_for_since_in_whatever_order_requests_commit() {
    for waits in [false, true] {
        let mut mesh = Mesh::of(2);
        let again = || Command::Claim(Box::new(mesh_core::ledger::GrantRequest { wait: true, ..ask("ada@1", "src/") }));
        let id = if waits {
            mesh.granted(ask("bo@2", "src/"));
            mesh.queued(ask("ada@1", "src/"))
        } else {
            mesh.granted(ask("ada@1", "src/"))
        };
        let older = mesh.request(1, again());
        let release = mesh.request(1, mesh.release_of(&id));
        let newer = mesh.request(1, again());
        [newer, older, release].iter().for_each(|request| drop(mesh.commit(request)));
        assert_eq!(mesh.standing(&id), if waits { "waiting" } else { "granted" });
    }
}

#[test]
fn a_forced_claim_blocks_until_its_holder_has_stopped() {
    let mut mesh = Mesh::of(2);
    let id = mesh.granted(run("ada@2", "#deploy", 7));
    let next = mesh.queued(ask("bo@1", "#deploy"));
    mesh.send(1, force(&id));
    mesh.send(1, stopped(&id));
    assert_eq!((mesh.standing(&id), mesh.standing(&next)), ("revoking", "waiting"));
    assert!(mesh.told("ada@2")[0].contains("forced by boss@n1: it hung"));
    mesh.send(2, stopped(&id));
    assert_eq!((mesh.standing(&id), mesh.standing(&next)), ("gone", "granted"));
    assert_eq!(mesh.send(1, force(&id)), Outcome::Denied(Denial::NoSuchClaim));
}

#[test]
fn a_forced_claim_of_a_silent_node_ends_with_its_lease() {
    let mut mesh = Mesh::of(2);
    let id = mesh.granted(ask("ada@2", "#deploy"));
    mesh.send(1, force(&id));
    assert_eq!(mesh.refused(ask("ada@2", "#deploy")), std::slice::from_ref(&id));
    mesh.lapse(2);
    assert_eq!(mesh.standing(&id), "gone");
}

#[test]
fn a_transfer_gives_a_new_fence_and_leaves_no_free_moment() {
    let mut mesh = Mesh::of(3);
    let id = mesh.granted(ask("ada@1", "src/"));
    let (fence, waiter) = (mesh.grant(&id).fence, mesh.queued(ask("cy@3", "src/")));
    for step in [transfer(&id, "ada@1", "bo@2"), stopped(&id)] {
        assert_eq!(mesh.send(1, step), Outcome::Done);
        assert!(mesh.refused(ask("di@3", "src/")).contains(&id));
    }
    assert_eq!((mesh.standing(&id), mesh.standing(&waiter)), ("granted", "waiting"));
    assert!(mesh.grant(&id).claim.owner == owner("bo@2") && mesh.grant(&id).fence > fence);
    assert!(mesh.told("bo@2")[0].contains("handed over by ada@n1: tests are red"));
    mesh.lapse(2);
    assert_eq!(mesh.standing(&waiter), "granted");
}

#[test]
fn a_late_word_that_one_holder_has_stopped_does_not_speak_for_the_next() {
    let mut mesh = Mesh::of(2);
    let id = mesh.granted(ask("ada@2", "src/"));
    mesh.send(2, transfer(&id, "ada@2", "bo@2"));
    let late = mesh.request(2, stopped(&id));
    mesh.send(2, stopped(&id));
    mesh.send(1, force(&id));
    mesh.commit(&late);
    assert_eq!(mesh.standing(&id), "revoking");
}

#[test]
fn a_transfer_is_denied_where_it_could_leave_two_holders_or_none() {
    let mut mesh = Mesh::of(2);
    let (folder, file) = (mesh.granted(ask("ada@1", "src/")), mesh.granted(ask("ada@1", "src/a.rs")));
    let (command, docs) = (mesh.granted(run("ada@1", "#deploy", 7)), mesh.granted(ask("ada@1", "docs/")));
    assert_eq!(mesh.send(1, transfer(&folder, "ada@1", "bo@2")), Outcome::Denied(Denial::Entangled(file)));
    assert_eq!(mesh.send(1, transfer(&command, "ada@1", "bo@2")), Outcome::Denied(Denial::RunCannotMove));
    assert_eq!(mesh.send(2, transfer(&docs, "bo@2", "bo@2")), Outcome::Denied(Denial::NotHeld));
    assert_eq!(mesh.send(1, transfer(&docs, "ada@1", "bo@9")), Outcome::Denied(Denial::NoSuchNode));
}

#[test]
fn a_run_blocks_its_own_sessions_runs_except_one_nested_in_it() {
    let mut mesh = Mesh::of(1);
    let outer = mesh.granted(run("ada@1", "#deploy", 1));
    assert_eq!(mesh.refused(run("ada@1", "#deploy", 2)), std::slice::from_ref(&outer));
    let second = mesh.queued(run("ada@1", "#deploy", 2));
    let mut nested = run("ada@1", "#deploy", 3);
    nested.claim.inside = vec![outer.clone()];
    let nested = mesh.granted(nested);
    mesh.release(&outer);
    assert_eq!(mesh.standing(&second), "waiting");
    mesh.release(&nested);
    assert_eq!(mesh.standing(&second), "granted");
}

#[test]
fn a_retry_gets_the_first_answer_and_changes_nothing() {
    let mut mesh = Mesh::of(1);
    let asked = ask("ada@1", "src/");
    let request = mesh.request(1, Command::Claim(Box::new(asked.clone())));
    let first = mesh.commit(&request);
    mesh.release(&asked.claim.id);
    assert_eq!(mesh.commit(&request), first);
    assert!(mesh.ledger.grants().is_empty());
}

#[test]
fn a_request_that_its_node_gave_up_on_or_made_before_a_restart_never_applies() {
    let mut mesh = Mesh::of(1);
    let forsaken = mesh.request(1, Command::Claim(Box::new(ask("ada@1", "src/"))));
    let renew = mesh.request(1, Command::Renew);
    mesh.commit(&Request { settled: renew.id.seq, ..renew.clone() });
    assert_eq!(mesh.commit(&forsaken), Outcome::Denied(Denial::Outdated { boot: 1 }));
    mesh.commit(&Request { id: RequestId { boot: 2, seq: 1 }, ..renew });
    assert_eq!(mesh.claim(ask("ada@1", "src/")), Outcome::Denied(Denial::Outdated { boot: 2 }));
    assert!(mesh.ledger.grants().is_empty());
}

#[test]
fn a_step_out_of_turn_is_not_applied() {
    let mut ledger = Mesh::of(2).ledger;
    assert!([0, 2].iter().all(|index| ledger.apply(&Step { index: *index, change: Change::Nothing }).is_none()));
    assert_eq!(ledger.applied(), 1);
}

#[test]
fn at_the_limit_of_claims_a_new_one_is_denied_while_a_refresh_and_a_release_work() {
    let mut mesh = Mesh::of(1);
    let first = mesh.granted(ask("ada@1", "#0"));
    (1..limits::LIVE_CLAIMS).for_each(|n| drop(mesh.granted(ask("ada@1", &format!("#{n}")))));
    assert_eq!(mesh.claim(ask("ada@1", "#more")), Outcome::Denied(Denial::TooManyClaims));
    assert_eq!(mesh.granted(ask("ada@1", "#0")), first);
    mesh.release(&first);
    mesh.granted(ask("ada@1", "#more"));
}
