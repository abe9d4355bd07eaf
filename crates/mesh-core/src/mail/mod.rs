//! The rules of messages between nodes.
//!
//! The sender's node gossips a message until the recipient's node has stored it and gossips a receipt. A message is
//! therefore never dropped: it is delivered, or it goes back to its sender.

mod unread;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use self::unread::{Handed, HandedOver, NOTICE_ID, Room, Unread};
use crate::board::{Board, Contact};
use crate::bulletin::{Bulletin, Message, Receipt, Record};
use crate::ids::NodeId;
use crate::ledger::Ledger;
use crate::limits::{UNDELIVERED_PER_NODE, UNREAD_PER_NODE};
use crate::problem::{Code, Problem};
use crate::session::SessionId;
use crate::time::{Moment, WallTime};

/// The sender of notices and of returned messages.
pub const MESHCTL: &str = "meshctl";
/// A receipt outlasts its message until no stored copy of the sender's records can bring that back.
const RECEIPT_LINGERS: Duration = Duration::from_secs(30);

/// One node's own messages.
#[derive(Default)]
pub struct Outbox {
    /// The record keys of those that have a receipt.
    pub delivered: Vec<String>,
    /// The recipient of each that has none.
    pub undelivered: Vec<SessionId>,
    /// The undelivered ones whose node is no longer in the mesh.
    pub stranded: Vec<Message>,
}

impl Outbox {
    pub fn of(board: &Board<'_>) -> Self {
        let ledger = board.ledger;
        // A stale ledger may not yet list a member.
        let knows_members = board.ledger_is_current || ledger.members().len() == 1;
        let is_gone = |node| ledger.was_removed(node) || (knows_members && !ledger.members().contains_key(node));
        let receipts: BTreeSet<_> = board.bulletin.receipts().map(|(_, receipt)| receipt.id).collect();

        let mut outbox = Self::default();
        for (_, message) in board.bulletin.messages().filter(|(sender, _)| *sender == board.me) {
            if receipts.contains(&message.id) {
                outbox.delivered.push(Record::message_key(message.id));
                continue;
            }
            outbox.undelivered.push(message.to.clone());
            if is_gone(&message.to.node) {
                outbox.stranded.push(message.clone());
            }
        }
        outbox
    }
}

/// The messages for `me` that it has not stored yet and that are `wanted`, oldest first, each with its receipt.
pub fn arrivals(bulletin: &Bulletin, me: NodeId, wanted: impl Fn(&Message) -> bool) -> Vec<(Message, Receipt)> {
    let mut arrived = Vec::new();
    for (sender, message) in bulletin.messages().filter(|(_, message)| message.to.node == me && wanted(message)) {
        let receipt = Receipt { id: message.id, sender };
        if bulletin.get(&me, &Record::Receipt(receipt).key()).is_none() {
            arrived.push((message.clone(), receipt));
        }
    }
    arrived.sort_by_key(|(message, _)| message.at);
    arrived
}

/// What goes back to the session on `me` that sent a stranded message. A duty's message has no session to return to.
pub fn returned(stranded: &Message, ledger: &Ledger, me: NodeId, now: WallTime) -> Option<Message> {
    let (sender, _) = stranded.from.split_once('@')?;
    let was_removed = ledger.was_removed(&stranded.to.node);
    let cause = if was_removed { "that node has left the mesh" } else { "that node is not in this one's mesh" };
    Some(Message {
        id: stranded.id,
        from: MESHCTL.into(),
        to: SessionId { node: me, name: sender.into() },
        text: format!("your message to {} was not delivered, as {cause}: {}", stranded.to.name, stranded.text),
        at: now,
    })
}

/// Refuses a message for a session on another node if too many already wait for it.
pub fn check_room_elsewhere(board: &Board<'_>, to: &SessionId) -> Result<(), Problem> {
    if board.bulletin.get(&to.node, &Record::full_inbox_key(&to.name)).is_some() {
        return Err(unread::too_many_unread(&to.name));
    }

    let for_node = || board.bulletin.messages().filter(|(_, earlier)| earlier.to.node == to.node);
    let waiting = for_node().count();
    if waiting < UNDELIVERED_PER_NODE {
        return Ok(());
    }
    if !board.is_reachable(&to.node) || waiting >= UNREAD_PER_NODE {
        let message = format!("the limit of {UNDELIVERED_PER_NODE} messages are already waiting for that node");
        return Err(Problem::of(Code::Limit, message, "wake it, or remove it with `meshctl nodes remove NAME`"));
    }

    // A node that is up holds messages back only for full inboxes, which must not keep out those for others.
    if for_node().filter(|(_, earlier)| earlier.to == *to).count() >= UNDELIVERED_PER_NODE {
        return Err(unread::too_many_unread(&to.name));
    }
    Ok(())
}

/// Since when each of a node's receipts has had no message left, with its sender in reach.
#[derive(Default)]
pub struct ReceiptTimers(BTreeMap<u64, Moment>);

impl ReceiptTimers {
    /// The record keys of the receipts that can go.
    pub fn review(&mut self, board: &Board<'_>) -> Vec<String> {
        let pending: BTreeSet<_> = board.bulletin.messages().map(|(_, message)| message.id).collect();
        let earlier = std::mem::take(&mut self.0);

        let mut spent = Vec::new();
        for (node, receipt) in board.bulletin.receipts() {
            let is_member = board.ledger.members().contains_key(&receipt.sender);
            let sender_has_seen_it = board.contact(&receipt.sender) == Contact::Current || !is_member;
            if node != board.me || pending.contains(&receipt.id) || !sender_has_seen_it {
                continue;
            }
            let since = earlier.get(&receipt.id).copied().unwrap_or(board.now);
            self.0.insert(receipt.id, since);
            if board.now.since(since) >= RECEIPT_LINGERS {
                spent.push(Record::Receipt(*receipt).key());
            }
        }
        spent
    }

    /// When the next receipt can go, if nothing changes.
    pub fn next_due(&self) -> Option<Moment> {
        self.0.values().min().map(|since| *since + RECEIPT_LINGERS)
    }
}
