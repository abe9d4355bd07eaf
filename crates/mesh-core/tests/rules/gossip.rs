//! The merge, under any order, loss and repetition.

use std::collections::BTreeMap;

use mesh_core::gossip::{Delta, Gossip, Merged, PIECE_BYTES, Version};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::mesh::node;

const NODES: u8 = 3;

type Records = BTreeMap<String, Vec<u8>>;

fn records(at: &Gossip, owner: u8) -> Records {
    at.records(&node(owner)).map(|entry| (entry.key.clone(), entry.value.clone().unwrap().into_vec())).collect()
}

fn repair(from: &Gossip, to: &mut Gossip) {
    from.digest().into_iter().for_each(|(owner, version)| to.hear(owner, version));
    from.deltas(&to.digest()).for_each(|delta| assert_ne!(to.merge(delta), Merged::Gap));
}

#[derive(Debug, Clone)]
enum Move {
    Write {
        at: u8,
        key: u8,
        value: Option<u8>,
    },
    /// One node answers another's digest. The answer may arrive anywhere, at any time, or never.
    Answer {
        from: u8,
        to: u8,
    },
    Deliver {
        packet: Index,
        to: u8,
    },
    Restart(u8),
}

fn any_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        6 => (0..NODES, 0..3_u8, any::<Option<u8>>()).prop_map(|(at, key, value)| Move::Write { at, key, value }),
        4 => (0..NODES, 0..NODES).prop_map(|(from, to)| Move::Answer { from, to }),
        12 => (any::<Index>(), 0..NODES).prop_map(|(packet, to)| Move::Deliver { packet, to }),
        1 => (0..NODES).prop_map(Move::Restart),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_copy_is_always_a_past_state_of_its_owner_and_repairs_bring_the_present(
        moves in prop::collection::vec(any_move(), 1..120),
    ) {
        let mut nodes: Vec<_> = (0..NODES).map(|n| Gossip::new(node(n), 1)).collect();
        let (mut sent, mut past) = (Vec::<Delta>::new(), BTreeMap::<(u8, Version), Records>::new());
        for next in moves {
            match next {
                Move::Write { at, key, value } => {
                    let writer = &mut nodes[usize::from(at)];
                    let before = writer.version(&node(at));
                    writer.write(&key.to_string(), value.map(|value| vec![value]));
                    sent.extend(writer.delta(&node(at), before));
                    past.insert((at, writer.version(&node(at))), records(writer, at));
                }
                Move::Answer { from, to } => sent.extend(nodes[usize::from(from)].deltas(&nodes[usize::from(to)].digest())),
                Move::Restart(at) => {
                    let restarted = &mut nodes[usize::from(at)];
                    *restarted = Gossip::new(node(at), restarted.version(&node(at)).incarnation + 1);
                }
                Move::Deliver { .. } if sent.is_empty() => {}
                Move::Deliver { packet, to } => {
                    let (delta, to) = (packet.get(&sent).clone(), &mut nodes[usize::from(to)]);
                    let owner = delta.owner.0[0];
                    let (before, mut told) = (to.version(&delta.owner), records(to, owner));
                    if let Merged::Changed(entries) = to.merge(delta) {
                        for entry in entries {
                            told.remove(&entry.key);
                            told.extend(entry.value.map(|value| (entry.key, value.into_vec())));
                        }
                    }
                    let version = to.version(&node(owner));
                    prop_assert!(version >= before);
                    prop_assert_eq!(&records(to, owner), &told, "the changes reported are the changes made");
                    prop_assert_eq!(told, past.get(&(owner, version)).cloned().unwrap_or_default());
                }
            }
        }
        // The two ends never speak to each other, so the middle has to relay.
        for (from, to) in [(0, 1), (2, 1), (1, 0), (1, 2)] {
            repair(&nodes[from].clone(), &mut nodes[to]);
        }
        for (owner, copy) in (0..NODES).flat_map(|owner| nodes.iter().map(move |copy| (owner, copy))) {
            prop_assert_eq!(records(copy, owner), records(&nodes[usize::from(owner)], owner));
            prop_assert!(!copy.lags(&node(owner)));
        }
    }
}

#[test]
fn a_record_deleted_during_a_long_absence_does_not_come_back() {
    let [mut owner, mut sleeper, mut relay] = [0, 1, 2].map(|n| Gossip::new(node(n), 1));
    owner.write("claim", Some(vec![1]));
    repair(&owner, &mut sleeper);
    owner.write("claim", None);
    for key in (0..2_000).map(|n| n.to_string()) {
        owner.write(&key, Some(vec![1]));
        owner.write(&key, None);
    }
    repair(&owner, &mut relay);
    repair(&sleeper, &mut relay);
    repair(&relay, &mut sleeper);
    assert_eq!((records(&relay, 0), records(&sleeper, 0)), (Records::new(), Records::new()));
    assert_eq!(sleeper.version(&node(0)), owner.version(&node(0)));
}

#[test]
fn a_missed_push_is_reported_as_a_gap() {
    let [mut owner, mut peer] = [0, 1].map(|n| Gossip::new(node(n), 1));
    repair(&owner, &mut peer);
    owner.write("missed", Some(vec![1]));
    let before = owner.version(&node(0));
    owner.write("pushed", Some(vec![2]));
    assert_eq!(peer.merge(owner.delta(&node(0), before).unwrap()), Merged::Gap);
    assert!(peer.lags(&node(0)) && records(&peer, 0).is_empty());
}

#[test]
fn a_node_that_forgot_its_incarnation_moves_above_its_old_records() {
    let (mut earlier, mut peer) = (Gossip::new(node(0), 9), Gossip::new(node(1), 1));
    earlier.write("old", Some(vec![1]));
    repair(&earlier, &mut peer);
    let mut restored = Gossip::new(node(0), 2);
    restored.write("new", Some(vec![2]));
    repair(&peer, &mut restored);
    repair(&restored, &mut peer);
    assert_eq!(records(&peer, 0), [("new".into(), vec![2])].into());
}

fn write_backlog(at: &mut Gossip) {
    (0..18).for_each(|n| at.write(&format!("message/{n}"), Some(vec![n; 65_000])));
}

#[test]
fn a_backlog_goes_in_pieces_and_its_copy_lags_until_the_last() {
    let (mut sender, mut sleeper) = (Gossip::new(node(1), 1), Gossip::new(node(2), 1));
    sender.write("changed", Some(vec![1]));
    sender.write("deleted", Some(vec![1]));
    repair(&sender, &mut sleeper);
    write_backlog(&mut sender);
    sender.write("changed", Some(vec![2]));
    sender.write("deleted", None);

    sleeper.hear(node(1), sender.version(&node(1)));
    let mut pieces = 0;
    while let Some(piece) = sender.next_delta(&node(1), sleeper.version(&node(1)), PIECE_BYTES) {
        assert!(sleeper.lags(&node(1)) && !piece.needs_parts() && piece.size() < PIECE_BYTES + 66_000);
        assert_ne!(sleeper.merge(piece.to_delta()), Merged::Gap);
        pieces += 1;
    }
    assert_eq!((pieces, sleeper.lags(&node(1))), (4, false));
    assert!(records(&sleeper, 1) == records(&sender, 1));
}

#[test]
fn a_large_whole_state_goes_in_parts_that_add_up_to_it() {
    let mut sender = Gossip::new(node(1), 1);
    write_backlog(&mut sender);
    let whole = sender.next_delta(&node(1), Version::default(), PIECE_BYTES).unwrap();
    let parts: Vec<_> = whole.parts().collect();
    assert_eq!((whole.needs_parts(), parts.len()), (true, 4));
    assert!(parts.into_iter().flat_map(|part| part.entries).eq(whole.to_delta().entries));
}
