use std::sync::Arc;

use mesh_core::bulletin::Record;
use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Change, Command, Denial, Numbers, Profile, Sealed, Step, TooNew};
use mesh_core::level::{self, Announcement};
use mesh_core::voters::{self, Presence};

use crate::mesh::*;

/// Every node but those of `old` has the highest level.
fn all_but(old: &[u8]) -> impl Fn(&NodeId) -> level::Level {
    move |node| if old.contains(&node.0[0]) { level::FIRST } else { level::HIGHEST }
}

#[test]
fn a_raise_is_due_once_every_member_that_is_not_ephemeral_has_the_level() {
    let mut mesh = Mesh::with([profile(1), profile(2), Profile { ephemeral: true, ..profile(3) }]);
    assert_eq!(level::due(&mesh.ledger, all_but(&[2])), None, "a member that does not vote counts too");
    assert_eq!(level::due(&mesh.ledger, all_but(&[3])), Some(2));
    assert_eq!(level::due(&mesh.ledger, |_| 9), Some(level::HIGHEST), "never past what this build has");
    mesh.raise();
    assert_eq!(level::due(&mesh.ledger, all_but(&[])), None);
}

#[test]
fn a_command_of_a_higher_level_is_refused_and_the_machines_to_upgrade_are_named() {
    let mesh = Mesh::with([profile(1), profile(2), profile(3), Profile { ephemeral: true, ..profile(4) }]);
    let command = Command::Reconcile(Numbers::default());
    assert_eq!(command.for_level(mesh.ledger.level()), Err(Denial::NeedsLevel(2)));
    let refusal = level::too_low(&mesh.ledger, 2, all_but(&[2, 3, 4]));
    assert_eq!(refusal.hint, "upgrade meshctl on n2, n3, or go on without them with `meshctl nodes raise`");
}

#[test]
fn an_entry_that_this_build_cannot_apply_changes_nothing() {
    let too_new = [
        Command::Sealed(Sealed::new(level::HIGHEST + 1, codec::encode(&Command::Reopen))),
        Command::Sealed(Sealed::new(level::HIGHEST, codec::encode("ACommandOfTomorrow"))),
        Command::Raise { level: level::HIGHEST + 1, origin: 1 }.for_level(level::HIGHEST).unwrap(),
    ];
    for command in too_new {
        let mut mesh = Mesh::of(1);
        mesh.raise();
        let change = Change::Request(Arc::new(mesh.request(1, command)));
        let before = codec::encode(&mesh.ledger);
        assert_eq!(mesh.ledger.try_apply(&Step { index: mesh.ledger.applied(), change }), Err(TooNew));
        assert_eq!(codec::encode(&mesh.ledger), before);
    }
}

#[test]
fn a_raise_counts_even_if_its_proposer_had_given_up_on_it() {
    let mut mesh = Mesh::of(1);
    let late = mesh.request(1, Command::Raise { level: 2, origin: 1 });
    let next = mesh.request(1, Command::Renew);
    mesh.commit(&mesh_core::ledger::Request { settled: next.id.seq, ..next });
    mesh.commit(&late);
    assert_eq!(mesh.ledger.level(), 2);
}

#[test]
fn a_member_that_may_not_vote_loses_its_seat_and_is_given_none() {
    let mut mesh = Mesh::of(4);
    mesh.seat(&[1, 2, 3]);
    let wanted = |barred: &[u8]| {
        let voters = voters::wanted_among(&mesh.ledger, |node| !barred.contains(&node.0[0]), |_| Presence::Here);
        Vec::from_iter(voters)
    };
    assert_eq!(wanted(&[3]), [1, 2, 4]);
    assert_eq!(wanted(&[3, 4]), [1]);
}

#[test]
fn a_version_with_no_level_is_the_first_level() {
    assert_eq!(Announcement::decode("0.1.0"), Announcement { version: "0.1.0", level: 1 });
    let later = Announcement { version: "0.3.0-rc.1", level: 7 };
    assert_eq!(Announcement::decode(&later.encode()), later);
}

#[test]
fn a_record_of_a_later_kind_is_passed_over_but_an_unreadable_claim_is_a_gap() {
    let unknown = codec::encode(&std::collections::BTreeMap::from([("Weather", "fine")]));
    assert_eq!(Record::decode("weather/today", &unknown), None);
    assert_eq!(Record::decode("claim/k3f9x2qa", &unknown), Some(Record::Undecodable));
}
