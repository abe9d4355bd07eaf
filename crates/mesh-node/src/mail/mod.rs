//! Messages between sessions. The sender's node gossips one until the recipient's node has stored it.

mod inbox;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::bulletin::{Message, Receipt, Record};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::SessionId;
use mesh_core::text::clip;
use mesh_core::time::Moment;
use mesh_proto::views::Viewer;
use mesh_proto::{InboxReply, InboxRequest, LARGEST_MESSAGE, SendReply, SendRequest};

pub use self::inbox::{Inbox, Room};
use crate::node::Node;
use crate::{Result, sessions};

/// A receipt outlasts its message until no stored copy of the sender's records can bring that back.
const RECEIPT_LINGERS: Duration = Duration::from_secs(30);
const UNDELIVERED_LIMIT: usize = 1_000;

impl Node {
    pub async fn send(self: Arc<Self>, request: SendRequest) -> Result<SendReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_length("the message", &request.text, limits::MESSAGE_BYTES)?;
        if request.text.trim().is_empty() {
            return Err(Problem::usage("the message is empty", "write it after the session's name, in quotes"));
        }
        let seat = request.seat.unwrap_or_default().read(&caller.repo)?;
        let owner = self.enter(&caller).await?;
        self.settle().await;
        let (from, to, recipient) = self.view(Some(&owner), |view| {
            let address = if seat.is_empty() { request.session } else { holder_of(view, &seat)? };
            let (to, session) = sessions::addressed(view, &address)?;
            let mut recipient = view.session(&to.node, &session, Some(&caller.repo));
            if view.board.bulletin.session(&to).is_none() && view.board.is_reachable(&to.node) {
                recipient.state = "unlisted".into();
            }
            Result::<_>::Ok((view.board.ledger.address(&owner.session), to, recipient))
        })?;
        self.post(from, to, request.text).await?;
        Ok(SendReply { recipient: Some(recipient) })
    }

    /// Returns once the message is stored, here or on its way.
    pub async fn post(&self, from: String, to: SessionId, text: String) -> Result<()> {
        let message = Message { id: rand::random(), from, to, text, at: mesh_os::wall_time() };
        if message.to.node == self.records.me() {
            return self.receive(message, Vec::new()).await;
        }
        let waiting =
            self.records.bulletin().messages().filter(|(_, earlier)| earlier.to.node == message.to.node).count();
        if waiting >= UNDELIVERED_LIMIT {
            let text = format!("the limit of {UNDELIVERED_LIMIT} messages are already waiting for that node");
            return Err(Problem::new("limit", text, "wake it, or remove it with `meshctl nodes remove NAME`"));
        }
        self.records.commit(vec![Record::Message(message)], Vec::new(), Vec::new()).await
    }

    async fn receive(&self, message: Message, receipt: Vec<Record>) -> Result<()> {
        let (number, write) = self.inbox.number(&message);
        self.records.commit(receipt, Vec::new(), vec![write]).await?;
        self.inbox.add(number, message);
        self.journal.changed.send_replace(());
        Ok(())
    }

    pub async fn read_inbox(&self, request: InboxRequest) -> Result<InboxReply> {
        let owner = self.enter(&request.caller.unwrap_or_default()).await?;
        self.settle().await;
        self.take_deliveries().await?;
        let patience = match (request.wait, request.wait_ms) {
            (false, _) => Duration::ZERO,
            (true, 0) => Duration::MAX,
            (true, longest) => Duration::from_millis(longest),
        };
        let room = Room::About(if request.bytes == 0 { LARGEST_MESSAGE / 2 } else { request.bytes as usize });
        let (mut messages, mut rest) = (Vec::new(), Vec::new());
        let has_come = || {
            (messages, rest) = self.inbox.hand_over(&owner.session.name, room);
            !messages.is_empty()
        };
        self.within(patience, has_come).await;
        Ok(InboxReply { messages, more: rest.len() as u32 })
    }

    pub async fn take_deliveries(&self) -> Result<()> {
        let (_alone, me) = (self.amending.lock().await, self.records.me());
        let mut arrived: Vec<_> = {
            let bulletin = self.records.bulletin();
            let for_us = bulletin.messages().filter(|(_, message)| message.to.node == me);
            let receipted =
                for_us.map(|(sender, message)| (message, Record::Receipt(Receipt { id: message.id, sender })));
            let new = receipted.filter(|(_, receipt)| bulletin.get(&me, &receipt.key()).is_none());
            new.map(|(message, receipt)| (message.clone(), receipt)).collect()
        };
        arrived.sort_by_key(|(message, _)| message.at);
        for (message, receipt) in arrived {
            self.receive(message, vec![receipt]).await?;
        }
        Ok(())
    }
}

fn holder_of(view: &Viewer<'_>, seat: &mesh_core::claim::Targets) -> Result<String> {
    let nobody = || Problem::new("no_holder", format!("nobody holds {}", seat.summary()), "see `meshctl board`");
    view.board.holder(seat).map(|holder| view.board.ledger.address(&holder)).ok_or_else(nobody)
}

pub async fn keep_delivering(node: Arc<Node>) {
    let mut answered_since = HashMap::new();
    loop {
        if let Err(problem) = node.take_deliveries().await {
            tracing::warn!("a message was not stored: {problem}");
        }
        let (mut spent, stranded) = node.view(None, |view| (spent_records(view, &mut answered_since), stranded(view)));
        for (message, recipient) in stranded {
            let name = message.from.split('@').next().unwrap_or_default();
            let what = format!("your message to {recipient} was not delivered, as that node has left the mesh");
            let sender = SessionId { node: node.records.me(), name: name.into() };
            // A duty's message has no session to return to.
            if message.from.contains('@') {
                node.inbox.notify(&sender, &format!("{what}: {}", clip(&message.text, 200)));
            }
            spent.push(Record::Message(message).key());
        }
        if !spent.is_empty() {
            drop(node.records.commit(Vec::new(), spent, Vec::new()).await);
        }
        drop(tokio::time::timeout(Duration::from_secs(5), node.inbox.post_came.notified()).await);
    }
}

/// This node's messages that can no longer arrive, each with its recipient's name.
fn stranded(view: &Viewer<'_>) -> Vec<(Message, String)> {
    let (board, bulletin) = (&view.board, view.board.bulletin);
    let own = bulletin.messages().filter(|(sender, _)| *sender == board.me).map(|(_, message)| message);
    let has_arrived = |message: &Message| bulletin.receipts().any(|(_, receipt)| receipt.id == message.id);
    let stranded = own.filter(|message| board.ledger.was_removed(&message.to.node) && !has_arrived(message));
    stranded.map(|message| (message.clone(), message.to.name.to_string())).collect()
}

/// The keys of this node's messages that have arrived, and of receipts that their senders have long since seen.
fn spent_records(view: &Viewer<'_>, answered_since: &mut HashMap<u64, Moment>) -> Vec<String> {
    let (board, bulletin) = (&view.board, view.board.bulletin);
    let is_member = |node| board.ledger.members().contains_key(node);
    let receipts: BTreeSet<_> = bulletin.receipts().map(|(_, receipt)| receipt.id).collect();
    let own = bulletin.messages().filter(|(sender, _)| *sender == board.me).map(|(_, message)| message);
    let is_done = |message: &&Message| receipts.contains(&message.id);
    let mut spent: Vec<_> = own.filter(is_done).map(|message| Record::Message(message.clone()).key()).collect();
    let pending: BTreeSet<_> = bulletin.messages().map(|(_, message)| message.id).collect();
    let earlier = std::mem::take(answered_since);
    let own_receipts: Vec<_> =
        bulletin.receipts().filter(|(node, _)| *node == board.me).map(|(_, receipt)| *receipt).collect();
    for receipt in own_receipts.iter().filter(|receipt| !pending.contains(&receipt.id)) {
        if board.contact(&receipt.sender) == Contact::Current || !is_member(&receipt.sender) {
            let since = earlier.get(&receipt.id).copied().unwrap_or(board.now);
            answered_since.insert(receipt.id, since);
            spent.extend((board.now.since(since) >= RECEIPT_LINGERS).then(|| Record::Receipt(*receipt).key()));
        }
    }
    spent
}
