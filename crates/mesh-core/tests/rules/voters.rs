//! Which members are chosen to vote.

use std::time::Duration;

use mesh_core::ids::NodeId;
use mesh_core::ledger::{Command, Profile};
use mesh_core::voters::{self, EPHEMERAL_KEPT_FOR, Presence, VOTER_KEPT_FOR};

use crate::mesh::{Mesh, node, profile};

const BRIEFLY_AWAY: Presence = Presence::Away(Duration::from_secs(5));
const LONG_AWAY: Presence = Presence::Away(VOTER_KEPT_FOR);

/// One letter a node, from node 1: a desktop, a laptop, an anchor or an ephemeral one.
fn mesh(kinds: &str, seated: &[u64]) -> Mesh {
    let profiles = kinds.chars().zip(1..);
    let mut mesh = Mesh::with(profiles.map(|(kind, n)| Profile {
        battery: kind == 'l',
        anchor: kind == 'a',
        ephemeral: kind == 'e',
        ..profile(n)
    }));
    mesh.seat(seated);
    mesh
}

fn presence(absent: &[(u8, Presence)]) -> impl Fn(&NodeId) -> Presence {
    move |id| absent.iter().find(|(n, _)| node(*n) == *id).map_or(Presence::Here, |(_, presence)| *presence)
}

fn wanted(kinds: &str, seated: &[u64], absent: &[(u8, Presence)]) -> Vec<u64> {
    voters::wanted(&mesh(kinds, seated).ledger, presence(absent)).into_iter().collect()
}

#[test]
fn one_of_two_nodes_votes_and_three_of_any_more() {
    assert_eq!(wanted("dd", &[2], &[]), [2]);
    assert_eq!(wanted("ddd", &[1], &[]), [1, 2, 3]);
    assert_eq!(wanted("dddddd", &[4, 5, 6], &[]), [4, 5, 6]);
}

#[test]
fn machines_without_a_battery_come_first() {
    assert_eq!(wanted("ld", &[1], &[]), [2]);
    assert_eq!(wanted("lldld", &[1, 2, 4], &[]), [1, 3, 5]);
}

#[test]
fn where_there_are_anchors_only_one_three_or_five_of_them_vote() {
    assert_eq!(wanted("ddda", &[1, 2, 3], &[]), [4]);
    assert_eq!(wanted("daa", &[3], &[]), [3]);
    assert_eq!(wanted("daaaa", &[2], &[]), [2, 3, 4]);
    assert_eq!(wanted("aaaaaa", &[1], &[]), [1, 2, 3, 4, 5]);
}

#[test]
fn an_absent_node_is_not_given_a_seat() {
    assert_eq!(wanted("ddd", &[1], &[(3, BRIEFLY_AWAY)]), [1]);
    assert_eq!(wanted("la", &[1], &[(2, BRIEFLY_AWAY)]), [1]);
}

#[test]
fn a_voter_keeps_its_seat_through_a_restart_and_is_replaced_after_that() {
    assert_eq!(wanted("dddl", &[1, 2, 3], &[(2, BRIEFLY_AWAY)]), [1, 2, 3]);
    assert_eq!(wanted("dddl", &[1, 2, 3], &[(2, LONG_AWAY)]), [1, 3, 4]);
    assert_eq!(wanted("ddd", &[1, 2, 3], &[(2, LONG_AWAY)]), [1, 2, 3]);
}

#[test]
fn a_voter_that_shuts_down_or_leaves_is_replaced_at_once() {
    assert_eq!(wanted("dl", &[1], &[(1, Presence::Going)]), [2]);
    assert_eq!(wanted("d", &[1], &[(1, Presence::Going)]), [1]);
    let mut mesh = mesh("ddd", &[1, 2, 3]);
    mesh.send(1, Command::Remove { node: node(1), why: "left".into() });
    assert_eq!(voters::wanted(&mesh.ledger, presence(&[])), [2].into());
}

#[test]
fn an_ephemeral_node_never_votes_and_is_forgotten_after_an_hour() {
    assert_eq!(wanted("lee", &[1], &[]), [1]);
    assert_eq!(wanted("de", &[1], &[(1, Presence::Going)]), [1]);
    let gone = Presence::Away(EPHEMERAL_KEPT_FOR);
    let absent = [(2, gone), (3, gone), (4, LONG_AWAY)];
    assert_eq!(voters::forgotten(&mesh("ddee", &[1]).ledger, presence(&absent)), [node(3)]);
}

#[test]
fn the_machines_that_grants_depend_on_are_named() {
    assert_eq!(voters::dependence(&mesh("dd", &[2]).ledger), "grants depend on n2, which must stay awake");
    assert_eq!(voters::dependence(&mesh("dddd", &[1, 2, 4]).ledger), "grants need any 2 of n1, n2, n4 awake");
}
