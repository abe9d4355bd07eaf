//! Joining, leaving and recovering.

use std::time::Duration;

use mesh_core::ids::NodeId;
use mesh_core::ledger::{Admission, Command, Denial, GrantRequest, Invite, Outcome, Profile};
use mesh_core::limits;
use mesh_core::time::{Moment, WallTime};

use crate::mesh::{Mesh, TTL, ask, ids, node, profile};
use crate::numbers::next;

const SECRET: [u8; 32] = [7; 32];

fn invited(uses: u32) -> Mesh {
    let mut mesh = Mesh::of(2);
    let invite = Invite { secret_hash: SECRET, uses, issuer: node(1), expires: Moment(100) };
    mesh.send(1, Command::Invite { invite, now: Moment(0) });
    mesh
}

fn join(n: u8, secret_hash: [u8; 32], now: u64) -> Command {
    Command::Admit {
        node: node(n),
        profile: profile(n),
        admission: Admission::Invite { secret_hash, now: Moment(now) },
    }
}

fn remove(n: u8) -> Command {
    Command::Remove { node: node(n), why: "left".into() }
}

#[test]
fn an_invite_admits_as_many_as_it_says_and_a_repeated_join_uses_nothing() {
    let mut mesh = invited(2);
    let outcomes = [3, 3, 4, 5].map(|n| mesh.send(1, join(n, SECRET, 99)));
    assert_eq!(outcomes, [Outcome::Done, Outcome::Done, Outcome::Done, Outcome::Denied(Denial::BadInvite)]);
}

#[test]
fn an_invite_that_is_wrong_expired_or_shown_to_another_node_admits_nobody() {
    let mut mesh = invited(1);
    for (host, join) in [(1, join(3, [8; 32], 0)), (1, join(3, SECRET, 100)), (2, join(3, SECRET, 0))] {
        assert_eq!(mesh.send(host, join), Outcome::Denied(Denial::BadInvite));
    }
    assert_eq!(mesh.claim(ask("eve@3", "src/")), Outcome::Denied(Denial::NotAMember));
    assert!(mesh.ledger.honours(&node(1), &SECRET, Moment(0)));
}

#[test]
fn two_nodes_never_share_a_name() {
    let mut mesh = Mesh::with([profile(1), Profile { name: "N1".into(), ..profile(2) }]);
    assert_eq!(mesh.ledger.node_name(&node(2)), "N1-2");
    let rename = Command::Update(Profile { name: "n1".into(), ..profile(2) });
    assert_eq!(mesh.send(2, rename), Outcome::Denied(Denial::NameTaken));
}

#[test]
fn a_full_mesh_admits_nobody() {
    let mut mesh = Mesh::with((0..=u8::MAX).map(profile));
    assert_eq!(mesh.ledger.members().len(), limits::NODES);
    let stranger = NodeId(std::array::from_fn(|n| n as u8));
    let admit = Command::Admit { node: stranger, profile: profile(0), admission: Admission::Certificate };
    assert_eq!(mesh.send(0, admit), Outcome::Denied(Denial::TooManyNodes));
}

#[test]
fn a_removed_nodes_claim_blocks_until_its_lease_ends_and_only_an_invite_lets_it_back() {
    let mut mesh = invited(1);
    let held = mesh.granted(ask("ada@2", "src/"));
    let waiter = mesh.queued(ask("bo@1", "src/"));
    mesh.send(1, remove(2));
    assert_eq!(mesh.send(2, Command::Renew), Outcome::Denied(Denial::NotAMember));
    assert_eq!((mesh.standing(&held), mesh.standing(&waiter)), ("revoking", "waiting"));
    mesh.lapse(2);
    assert_eq!(mesh.standing(&waiter), "granted");
    let by_certificate = Command::Admit { node: node(2), profile: profile(2), admission: Admission::Certificate };
    assert_eq!(mesh.send(1, by_certificate), Outcome::Denied(Denial::KeyShutOut));
    assert_eq!(mesh.send(1, join(2, SECRET, 0)), Outcome::Done);
}

#[test]
fn a_voter_leaves_only_once_its_vote_has_moved_and_the_last_cannot() {
    let mut mesh = Mesh::of(2);
    mesh.send(1, remove(1));
    assert!(mesh.ledger.members()[&node(1)].leaving);
    assert_eq!(mesh.send(2, remove(2)), Outcome::Denied(Denial::LastVoter));
    mesh.seat(&[2]);
    assert!(mesh.ledger.was_removed(&node(1)));
}

#[test]
fn a_node_that_worked_alone_brings_its_claims_and_numbers_and_hears_of_each_clash() {
    let (mut mesh, mut alone) = (Mesh::of(2), Mesh::with([profile(2)]));
    mesh.granted(ask("ada@1", "src/"));
    mesh.reserve(next("ada@1", 5));
    let (clashing, free) = (alone.granted(ask("bo@2", "src/a.rs")), alone.granted(ask("bo@2", "docs/")));
    (0..2).for_each(|_| drop(alone.reserve(next("bo@2", 5))));
    // The second time stands for a crash before the joiner could note that it was done.
    for _ in 0..2 {
        let import = Command::Import(Box::new(alone.ledger.export(&node(2))));
        let Outcome::Imported { lost, repeated } = mesh.send(2, import) else { panic!() };
        assert_eq!(ids(&lost), [&clashing]);
        assert_eq!(repeated, ["adr 0005 of bo@n2 was also given to ada@n1"]);
        assert_eq!((mesh.standing(&free), mesh.ledger.grants().len()), ("granted", 3));
    }
    assert_eq!(mesh.reserve(next("ada@1", 1)), Outcome::Reserved(vec![7]));
}

#[test]
fn a_recovery_voids_claims_keeps_numbers_and_holds_off_for_the_longest_ttl() {
    let mut old = Mesh::of(2);
    old.granted(ask("ada@1", "docs/"));
    let longest = old.granted(GrantRequest { ttl: TTL * 3, ..ask("bo@2", "src/") });
    old.reserve(next("bo@2", 41));
    let mut mesh = Mesh::from(old.ledger.recovered(1, node(1), profile(1), Duration::ZERO, WallTime(0)));
    assert!(mesh.ledger.grants().is_empty() && mesh.told("ada@1")[0].contains("voided"));
    assert_eq!(mesh.send(2, Command::Renew), Outcome::Denied(Denial::NotAMember));
    assert_eq!(mesh.claim(ask("ada@1", "src/")), Outcome::Denied(Denial::HoldingOff(TTL * 3)));
    assert_eq!(mesh.reserve(next("ada@1", 1)), Outcome::Reserved(vec![42]));
    mesh.send(1, Command::Reopen);
    let id = mesh.granted(ask("ada@1", "src/"));
    assert!(mesh.grant(&id).fence > old.grant(&longest).fence);
}
