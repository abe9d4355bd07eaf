//! Lapsing, regaining and losing, and the timers on both ends.

use std::time::Duration;

use mesh_core::lease::{HolderLease, LeaseTimers, TRUSTED_SHARE};
use mesh_core::ledger::{Command, GrantRequest, Request};
use mesh_core::target::Target;
use mesh_core::time::Moment;

use crate::mesh::{Mesh, TTL, ask, node, run};

#[test]
fn a_lapsed_claim_is_regained_with_a_new_fence_but_a_run_is_not() {
    let mut mesh = Mesh::of(2);
    let (claim, command) = (mesh.granted(ask("ada@2", "src/")), mesh.granted(run("ada@2", "#deploy", 7)));
    let fence = mesh.grant(&command).fence;
    mesh.lapse(2);
    assert_eq!(mesh.standing(&claim), "lapsed");
    mesh.send(2, Command::Renew);
    assert_eq!((mesh.standing(&claim), mesh.standing(&command)), ("granted", "lapsed"));
    assert!(mesh.grant(&claim).fence > fence);
}

#[test]
fn a_lapsed_claim_is_lost_for_good_to_an_overlapping_grant_and_claiming_again_leaves_one_record() {
    let mut mesh = Mesh::of(2);
    let lapsed = mesh.granted(ask("ada@2", "src/"));
    mesh.lapse(2);
    let winner = mesh.granted(ask("bo@1", "src/a.rs"));
    mesh.release(&winner);
    mesh.send(2, Command::Renew);
    assert_eq!(mesh.standing(&lapsed), "lost");
    let [lapsed, lost] = mesh.told("ada@2")[..] else { panic!("{:?}", mesh.told("ada@2")) };
    assert!(lapsed.contains("lapsed") && lost.contains("was lost to bo@n1"));
    mesh.granted(ask("ada@2", "src/"));
    assert_eq!(mesh.ledger.grants().len(), 1);
}

#[test]
fn a_lapsed_holders_unlanded_changes_block_unless_taken_over() {
    let mut mesh = Mesh::of(2);
    let lapsed = mesh.granted(ask("ada@2", "src/"));
    mesh.send(1, mesh.expiry(2, TTL, vec![(lapsed.clone(), vec![Target::file("src/a.rs")])]));
    assert_eq!(mesh.refused(ask("bo@1", "src/*.rs")), std::slice::from_ref(&lapsed));
    mesh.granted(GrantRequest { take_over: true, ..ask("bo@1", "src/*.rs") });
    assert_eq!(mesh.standing(&lapsed), "lost");
}

#[test]
fn a_waiter_blocked_by_unlanded_changes_goes_on_once_that_claim_is_lost() {
    let mut mesh = Mesh::of(2);
    let lapsed = mesh.granted(ask("ada@2", "src/"));
    mesh.send(1, mesh.expiry(2, TTL, vec![(lapsed.clone(), vec![Target::file("src/a.rs")])]));
    let waiter = mesh.queued(ask("bo@1", "src/a.rs"));
    mesh.granted(ask("cy@1", "src/b.rs"));
    assert_eq!((mesh.standing(&lapsed), mesh.standing(&waiter)), ("lost", "granted"));
}

#[test]
fn an_expiry_that_a_renewal_overtook_does_nothing() {
    let mut mesh = Mesh::of(2);
    let id = mesh.granted(ask("ada@2", "src/"));
    let late = mesh.expiry(2, TTL, Vec::new());
    mesh.send(2, Command::Renew);
    mesh.send(1, late);
    assert_eq!(mesh.standing(&id), "granted");
}

#[test]
fn each_claim_lapses_after_its_own_ttl() {
    let mut mesh = Mesh::of(2);
    let (short, long) =
        (mesh.granted(ask("ada@2", "a/")), mesh.granted(GrantRequest { ttl: TTL * 2, ..ask("ada@2", "b/") }));
    mesh.lapse(2);
    assert_eq!((mesh.standing(&short), mesh.standing(&long)), ("lapsed", "granted"));
}

#[test]
fn a_shortened_ttl_counts_only_once_the_holder_has_seen_it() {
    let mut mesh = Mesh::of(2);
    let id = mesh.granted(GrantRequest { ttl: TTL * 6, ..ask("ada@2", "src/") });
    let seen = mesh.ledger.applied();
    mesh.granted(ask("ada@2", "src/"));
    let unaware = Request { seen, ..mesh.request(2, Command::Renew) };
    mesh.commit(&unaware);
    mesh.lapse(2);
    assert_eq!(mesh.standing(&id), "granted");
    mesh.send(2, Command::Renew);
    mesh.lapse(2);
    assert_eq!(mesh.standing(&id), "lapsed");
}

#[test]
fn the_holder_gives_up_before_a_voter_finds_its_lease_overdue() {
    let mut mesh = Mesh::of(2);
    let (mut holder, mut timers) = (HolderLease::new(TRUSTED_SHARE), LeaseTimers::default());
    assert_eq!(holder.next_renewal(&mesh.ledger, &node(2)), None);
    let id = mesh.granted(ask("ada@2", "src/"));
    assert_eq!(holder.held_until(mesh.grant(&id)), None);
    holder.confirm(Moment(1_000));
    assert_eq!(holder.held_until(mesh.grant(&id)), Some(Moment(10_000)));
    assert_eq!(holder.next_renewal(&mesh.ledger, &node(2)), Some(Moment(4_333)));
    for now in [1_000, 10_999] {
        assert_eq!(timers.review(&mesh.ledger, Moment(now)), (Vec::new(), Some(Moment(11_000))));
    }
    assert_eq!(timers.review(&mesh.ledger, Moment(11_000)).0[0].elapsed, Duration::from_secs(10));
    mesh.send(2, Command::Renew);
    assert_eq!(timers.review(&mesh.ledger, Moment(12_000)), (Vec::new(), Some(Moment(22_000))));
}
