//! The round that stores what has arrived, clears away what has been delivered, and returns what never will be.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::bulletin::{Message, Receipt, Record};
use mesh_core::level;
use mesh_core::session::SessionId;
use mesh_core::time::Moment;
use mesh_proto::views::Viewer;

use crate::Result;
use crate::node::Node;

/// A receipt outlasts its message until no stored copy of the sender's records can bring that back.
const RECEIPT_LINGERS: Duration = Duration::from_secs(30);
const ROUND: Duration = Duration::from_secs(5);

pub async fn keep_delivering(node: Arc<Node>) {
    let mut answered_since = HashMap::new();
    loop {
        if let Err(problem) = node.take_deliveries().await {
            tracing::warn!("a message was not stored: {problem}");
        }
        node.announce_full_inboxes();
        if let Err(problem) = node.clear_outbox().await {
            tracing::warn!("sent messages were not cleared away: {problem}");
        }
        let spent = node.view(None, |view| spent_receipts(view, &mut answered_since));
        if !spent.is_empty()
            && let Err(problem) = node.records.commit(Vec::new(), spent, Vec::new()).await
        {
            tracing::warn!("receipts were not cleared away: {problem}");
        }
        tokio::select! {
            () = node.inbox.post_came.notified() => {}
            () = tokio::time::sleep(ROUND) => {}
        }
    }
}

impl Node {
    /// A message for a full inbox gets no receipt, so it stays with its sender until there is room.
    pub async fn take_deliveries(&self) -> Result<()> {
        let (_alone, me) = (self.amending.lock().await, self.records.me());
        let mut arrived: Vec<_> = {
            let bulletin = self.records.bulletin();
            let has_room = |message: &Message| self.inbox.check_room(&message.to.name).is_ok();
            let for_us = bulletin.messages().filter(|(_, message)| message.to.node == me && has_room(message));
            let receipted =
                for_us.map(|(sender, message)| (message, Record::Receipt(Receipt { id: message.id, sender })));
            let new = receipted.filter(|(_, receipt)| bulletin.get(&me, &receipt.key()).is_none());
            new.map(|(message, receipt)| (message.clone(), receipt)).collect()
        };
        arrived.sort_by_key(|(message, _)| message.at);
        for (message, receipt) in arrived {
            if self.inbox.check_room(&message.to.name).is_ok() {
                self.receive(message, vec![receipt], Vec::new()).await?;
            }
        }
        Ok(())
    }

    /// Lets senders on other nodes be refused at once. A level 1 node would take the record for a gap in its board.
    fn announce_full_inboxes(&self) {
        let may_announce = self.life().ledger.ledger().level() > level::FIRST;
        let full = if may_announce { self.inbox.full() } else { Vec::new() };
        let announced: Vec<_> = self.records.bulletin().full_inboxes_of(self.records.me()).cloned().collect();

        for session in announced.iter().filter(|session| !full.contains(session)) {
            self.records.set(&Record::full_inbox_key(session), None);
        }
        full.into_iter().for_each(|session| self.records.put(Record::FullInbox(session)));
    }

    /// The recipients of this node's messages for which no receipt has come, one for each message.
    pub fn undelivered(&self) -> Vec<SessionId> {
        self.view(None, |view| outbox(view).undelivered.iter().map(|message| message.to.clone()).collect())
    }

    /// Forgets the messages that have arrived, and returns to its sender each whose node is no longer in the mesh.
    pub async fn clear_outbox(&self) -> Result<()> {
        let _alone = self.amending.lock().await;
        let (delivered, stranded) = self.view(None, |view| {
            let (board, outbox) = (&view.board, outbox(view));
            // A stale ledger may not yet list a member.
            let knows_members = board.ledger_is_current || board.ledger.members().len() == 1;
            let is_gone =
                |node| board.ledger.was_removed(node) || (knows_members && !board.ledger.members().contains_key(node));
            let stranded = outbox.undelivered.into_iter().filter(|message| is_gone(&message.to.node));
            (outbox.delivered, stranded.cloned().collect())
        });
        if !delivered.is_empty() {
            self.records.commit(Vec::new(), delivered, Vec::new()).await?;
        }
        self.return_to_senders(stranded).await
    }

    async fn return_to_senders(&self, messages: Vec<Message>) -> Result<()> {
        for message in messages {
            let key = Record::message_key(message.id);
            // A duty's message has no session to return to.
            let Some((sender, _)) = message.from.split_once('@') else {
                tracing::warn!("a message of {} was not delivered, as its node has left the mesh", message.from);
                self.records.commit(Vec::new(), vec![key], Vec::new()).await?;
                continue;
            };
            let was_removed = self.life().ledger.ledger().was_removed(&message.to.node);
            let cause = if was_removed { "that node has left the mesh" } else { "that node is not in this one's mesh" };
            let text = format!("your message to {} was not delivered, as {cause}: {}", message.to.name, message.text);
            let to = SessionId { node: self.records.me(), name: sender.into() };
            let returned = Message { from: "meshctl".into(), to, text, at: mesh_os::wall_time(), id: message.id };
            self.receive(returned, Vec::new(), vec![key]).await?;
        }
        Ok(())
    }
}

/// This node's own messages.
#[derive(Default)]
struct Outbox<'a> {
    /// Their keys.
    delivered: Vec<String>,
    undelivered: Vec<&'a Message>,
}

fn outbox<'a>(view: &Viewer<'a>) -> Outbox<'a> {
    let bulletin = view.board.bulletin;
    let receipts: BTreeSet<_> = bulletin.receipts().map(|(_, receipt)| receipt.id).collect();
    let mut outbox = Outbox::default();
    for (_, message) in bulletin.messages().filter(|(sender, _)| *sender == view.board.me) {
        match receipts.contains(&message.id) {
            true => outbox.delivered.push(Record::message_key(message.id)),
            false => outbox.undelivered.push(message),
        }
    }
    outbox
}

/// The keys of receipts that their senders have long since seen.
fn spent_receipts(view: &Viewer<'_>, answered_since: &mut HashMap<u64, Moment>) -> Vec<String> {
    let (board, bulletin) = (&view.board, view.board.bulletin);
    let pending: BTreeSet<_> = bulletin.messages().map(|(_, message)| message.id).collect();
    let earlier = std::mem::take(answered_since);

    let mut spent = Vec::new();
    for (_, receipt) in
        bulletin.receipts().filter(|(node, receipt)| *node == board.me && !pending.contains(&receipt.id))
    {
        let is_member = board.ledger.members().contains_key(&receipt.sender);
        if board.contact(&receipt.sender) == Contact::Current || !is_member {
            let since = earlier.get(&receipt.id).copied().unwrap_or(board.now);
            answered_since.insert(receipt.id, since);
            spent.extend((board.now.since(since) >= RECEIPT_LINGERS).then(|| Record::Receipt(*receipt).key()));
        }
    }
    spent
}
