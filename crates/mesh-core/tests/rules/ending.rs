//! Which claims end: by themselves, with their session, or by a `release`.

use mesh_core::bulletin::Record;
use mesh_core::claim::Targets;
use mesh_core::ids::{ClaimId, Process};
use mesh_core::lifetime::{ClaimEnd, Doubt, Liveness};
use mesh_core::release::{Release, Transfer};
use mesh_core::session::{SessionState, Unchecked};
use mesh_core::sweep::{Findings, Probes, claims_ending_with};
use mesh_core::time::{Moment, WallTime};

use crate::mesh::*;
use crate::viewpoint::Viewpoint;

const PROCESS: Process = Process { pid: 7, started: 0, boot: 0 };

fn sweep(at: &Viewpoint, liveness: Liveness) -> Findings {
    let probes =
        Probes { now: at.now, liveness: &|_| liveness, group_liveness: &|_| liveness, has_expired_unseen: &|_| false };
    at.look(|board| Findings::of(board, &probes))
}

fn tied_claim(at: &mut Viewpoint, worker: &str, wanted: &str) -> ClaimId {
    let mut request = ask(worker, wanted);
    request.claim.process = Some(PROCESS);
    at.mesh.granted(request)
}

#[test]
fn a_claim_ends_when_its_process_is_gone_and_is_kept_and_flagged_when_that_is_unknown() {
    let mut at = Viewpoint::of(2);
    at.begin("ada@1", |_| {});
    let own = tied_claim(&mut at, "ada@1", "src/");
    tied_claim(&mut at, "bo@2", "docs/");

    assert_eq!(sweep(&at, Liveness::Alive), Findings::default());
    assert_eq!(sweep(&at, Liveness::Gone).ended_claims, [(ClaimEnd::ProcessEnded, vec![own])].into());

    let unknown = sweep(&at, Liveness::Unknown(Doubt::NoDescriptors));
    assert!(!unknown.ends_anything());
    assert_eq!(unknown.unchecked[&"ada".into()], [Unchecked { process: PROCESS, doubt: Doubt::NoDescriptors }]);
}

#[test]
fn a_dead_sessions_claims_are_left_to_its_end_which_spares_its_runs() {
    let mut at = Viewpoint::of(1);
    at.begin("ada@1", |session| session.process = Some(PROCESS));
    let tied = tied_claim(&mut at, "ada@1", "src/");
    let findings = sweep(&at, Liveness::Gone);
    assert_eq!((findings.died, findings.ended_claims.len()), (vec!["ada".into()], 0));

    at.mesh.granted(run("ada@1", "#deploy", 9));
    let session = at.bulletin.session(&owner("ada@1").session).unwrap();
    let ending = at.look(|board| claims_ending_with(board, session));
    assert_eq!(Vec::from_iter(ending.claims().map(|claim| &claim.id)), [&tied]);
}

#[test]
fn the_next_end_is_named_until_it_comes() {
    let mut at = Viewpoint::of(1);
    at.begin("ada@1", |_| {});
    let mut claim = ask("ada@1", "src/").claim;
    claim.ends_at = Some(Moment(5_000));
    at.gossip(1, Record::Claim(claim.clone()));
    assert_eq!(sweep(&at, Liveness::Alive), Findings { next_end: Some(Moment(5_000)), ..Findings::default() });

    at.now = Moment(5_000);
    let ended = [(ClaimEnd::TimeUp, vec![claim.id])].into();
    assert_eq!(sweep(&at, Liveness::Alive), Findings { ended_claims: ended, ..Findings::default() });
}

/// For each chosen claim, what is kept of it and whether it must be revoked. Or the error's code.
fn release(at: &Viewpoint, worker: &str, wanted: &str, force: bool) -> Result<Vec<(String, bool)>, String> {
    let targets = ask(worker, wanted).claim.targets;
    let release = Release { by: &owner(worker), ids: &[], targets: &targets, all: false, force };
    at.look(|board| {
        let chosen = release.choose(board).map_err(|problem| problem.code)?.into_iter();
        Ok(chosen
            .map(|one| (one.rest.as_ref().map(Targets::summary).unwrap_or_default(), one.needs_revoking))
            .collect())
    })
}

#[test]
fn a_release_keeps_what_was_not_named_and_takes_anothers_claim_only_by_force() {
    let mut at = Viewpoint::of(2);
    at.mesh.granted(ask("ada@1", "src/ docs/"));
    at.mesh.granted(ask("bo@2", "web/"));
    at.gossip(2, Record::Claim(ask("bo@2", "notes/").claim));

    assert_eq!(release(&at, "ada@1", "src/", false), Ok(vec![("docs/".into(), false)]));
    assert_eq!(release(&at, "ada@1", "src/a.rs", false), Err("nothing_released".into()));
    assert_eq!(release(&at, "ada@1", "web/", false), Err("not_yours".into()));
    assert_eq!(release(&at, "ada@1", "web/", true), Ok(vec![(String::new(), true)]));
    assert_eq!(release(&at, "ada@1", "notes/", true), Err("not_yours".into()));
}

#[test]
fn a_claim_is_handed_only_by_its_holder_and_only_to_a_session_that_can_have_it() {
    let mut at = Viewpoint::of(3);
    let id = at.mesh.granted(ask("ada@1", "src/"));
    at.begin("bo@2", |_| {});
    at.begin("cy@2", |session| session.state = SessionState::Dead);
    at.begin("di@3", |_| {});
    at.silent.insert(node(3));
    let plan = |by: &str, to: &str| {
        let plan = at.look(|board| Transfer::plan(board, &id, &owner(by), to, WallTime(0)));
        plan.map(|plan| plan.to.session).map_err(|problem| problem.code)
    };

    assert_eq!(plan("ada@1", "bo"), Ok(owner("bo@2").session));
    assert_eq!(plan("ada@1", "new@n2"), Ok(owner("new@2").session));
    assert_eq!(plan("eve@1", "bo"), Err("not_yours".into()));
    assert_eq!(plan("ada@1", "cy"), Err("recipient_gone".into()));
    assert_eq!(plan("ada@1", "di"), Err("recipient_gone".into()));
    assert_eq!(plan("ada@1", "new"), Err("no_such_session".into()));
}
