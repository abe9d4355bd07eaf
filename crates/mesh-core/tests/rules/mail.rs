use mesh_core::bulletin::{Message, Receipt, Record};
use mesh_core::limits::{UNREAD_PER_NODE, UNREAD_PER_SESSION};
use mesh_core::mail::{self, Outbox, ReceiptTimers, Room, Unread};
use mesh_core::time::{Moment, WallTime};

use crate::mesh::*;
use crate::viewpoint::Viewpoint;

fn message(id: u64, to: &str) -> Message {
    Message { id, from: "ada@n1".into(), to: owner(to).session, text: "hello".into(), at: WallTime(id) }
}

#[test]
fn a_message_is_stranded_only_once_a_current_ledger_lacks_its_node() {
    let mut at = Viewpoint::of(2);
    for sent in [message(1, "bo@2"), message(2, "bo@2"), message(3, "cy@3")] {
        at.gossip(1, Record::Message(sent));
    }
    at.gossip(2, Record::Receipt(Receipt { id: 1, sender: node(1) }));

    let outbox = at.look(Outbox::of);
    assert_eq!(outbox.delivered, [Record::message_key(1)]);
    assert_eq!(outbox.undelivered, [owner("bo@2").session, owner("cy@3").session]);
    assert_eq!(outbox.stranded, [message(3, "cy@3")]);
    let returned = mail::returned(&outbox.stranded[0], &at.mesh.ledger, node(1), WallTime(9)).unwrap();
    assert_eq!((returned.to, returned.text.ends_with(": hello")), (owner("ada@1").session, true));

    at.is_current = false;
    assert_eq!(at.look(Outbox::of).stranded, []);
}

#[test]
fn a_message_arrives_once_and_its_receipt_outlasts_it_by_half_a_minute_in_reach() {
    let mut at = Viewpoint::of(2);
    at.gossip(2, Record::Message(message(1, "ada@1")));
    let (_, receipt) = mail::arrivals(&at.bulletin, node(1), |_| true).pop().unwrap();
    at.gossip(1, Record::Receipt(receipt));
    assert_eq!(mail::arrivals(&at.bulletin, node(1), |_| true), []);

    let mut timers = ReceiptTimers::default();
    let mut spent_at = |at: &mut Viewpoint, seconds: u64| {
        at.now = Moment(seconds * 1_000);
        (at.look(|board| timers.review(board)).len(), timers.next_due())
    };
    assert_eq!(spent_at(&mut at, 100), (0, None));
    at.bulletin.set(node(2), &Record::message_key(1), None);
    assert_eq!(spent_at(&mut at, 200), (0, Some(Moment(230_000))));
    at.silent.insert(node(2));
    assert_eq!(spent_at(&mut at, 230), (0, None));
    at.silent.clear();
    assert_eq!(spent_at(&mut at, 240).0, 0);
    assert_eq!(spent_at(&mut at, 270).0, 1);
}

#[test]
fn a_message_that_was_handed_over_and_not_read_is_offered_again() {
    let mut unread = Unread::default();
    unread.insert(1, message(1, "ada@1"));
    let mut hand_over = |now| {
        let handed = unread.hand_over(&"ada".into(), Room::About(1), Moment(now));
        (handed.messages.len(), handed.next_offer)
    };
    assert_eq!(hand_over(0), (1, None));
    assert_eq!(hand_over(4_999), (0, Some(Moment(5_000))));
    assert_eq!(hand_over(5_000), (1, None));
}

#[test]
fn messages_that_are_being_stored_count_towards_the_nodes_limit() {
    let mut unread = Unread::default();
    (0..UNREAD_PER_SESSION as u64).for_each(|number| unread.insert(number, message(number, "ada@1")));
    let room = UNREAD_PER_NODE - UNREAD_PER_SESSION;
    assert!(unread.check_room(&"ada".into(), 0).is_err());
    assert!(unread.check_room(&"bo".into(), room - 1).is_ok());
    assert!(unread.check_room(&"bo".into(), room).is_err());
}
