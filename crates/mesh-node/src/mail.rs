//! Messages between sessions. The sender's node gossips one until the recipient's node has stored it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::bulletin::{Message, Receipt, Record};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::{Name, SessionId};
use mesh_core::text::printable;
use mesh_core::time::Moment;
use mesh_ledger::{Table, Write};
use mesh_proto::views::Viewer;
use mesh_proto::{InboxReply, InboxRequest, LARGEST_MESSAGE, SendReply, SendRequest};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::node::Node;
use crate::store::Store;
use crate::{Result, sessions};

/// A message that was handed over and not marked as read is offered again after this long.
const READER_HAS: Duration = Duration::from_secs(5);
/// A receipt outlasts its message until no stored copy of the sender's records can bring that back.
const RECEIPT_LINGERS: Duration = Duration::from_secs(30);
const UNDELIVERED_LIMIT: usize = 1_000;

/// How many bytes of messages a reader can show.
#[derive(Clone, Copy)]
pub enum Room {
    Strictly(usize),
    /// The first message is handed over whatever its size.
    About(usize),
}

/// At least what a message takes with its heading, and with each line escaped and marked as a quotation.
fn quoted_size(message: &Message) -> usize {
    message.text.lines().map(|line| printable(line).len() + 3).sum::<usize>() + message.from.len() + 64
}

pub struct Inbox {
    /// By arrival, each with when it was last handed over.
    unread: Mutex<BTreeMap<u64, (Message, Option<Moment>)>>,
    /// Numbers never repeat, so that a late `MarkRead` cannot remove a later message.
    last_number: Mutex<u64>,
    store: Arc<Store>,
    pub post_came: Notify,
}

impl Inbox {
    pub fn load(store: Arc<Store>) -> Result<Self> {
        let stored =
            store.disk.numbered::<Message>(Table::Inbox, |_, _| true).map_err(|error| store.unreadable(error))?;
        let last_number = stored.last().map_or(0, |(number, _)| *number).max(mesh_os::wall_time().0 * 1_000);
        let unread = stored.into_iter().map(|(number, message)| (number, (message, None))).collect();
        Ok(Self { unread: Mutex::new(unread), last_number: last_number.into(), store, post_came: Notify::new() })
    }

    fn number(&self, message: &Message) -> (u64, Write) {
        let mut last = self.last_number.lock();
        *last += 1;
        (*last, Write::numbered(Table::Inbox, *last, message))
    }

    /// A notice from meshctl itself.
    pub fn notify(&self, to: &SessionId, text: &str) {
        let message =
            Message { id: 0, from: "meshctl".into(), to: to.clone(), text: text.into(), at: mesh_os::wall_time() };
        let (number, write) = self.number(&message);
        self.store.stage([write]);
        self.unread.lock().insert(number, (message, None));
    }

    /// The oldest unread messages that fit in `room`, and the numbers of the rest.
    pub fn hand_over(&self, to: &Name, room: Room) -> (Vec<mesh_proto::Message>, Vec<u64>) {
        let (now, mut unread) = (mesh_os::now(), self.unread.lock());
        let (mut handed, mut rest, mut used) = (Vec::new(), Vec::new(), 0_usize);
        for (number, (message, at)) in unread.iter_mut().filter(|(_, (message, _))| message.to.name == *to) {
            if at.is_some_and(|at| now.since(at) < READER_HAS) {
                continue;
            }
            let size = quoted_size(message);
            let fits = match room {
                // One that could never fit must not hold back those behind it.
                Room::Strictly(bytes) if size > bytes => false,
                Room::Strictly(bytes) | Room::About(bytes) => {
                    used = used.saturating_add(size);
                    used <= bytes || handed.is_empty()
                }
            };
            if !fits {
                rest.push(*number);
                continue;
            }
            *at = Some(now);
            let (from, text, time) = (message.from.clone(), message.text.clone(), message.at.rfc3339());
            handed.push(mesh_proto::Message { from, text, time, id: *number });
        }
        (handed, rest)
    }

    pub fn has_unread(&self, to: &Name) -> bool {
        self.unread.lock().values().any(|(message, _)| message.to.name == *to)
    }

    pub async fn mark_read(&self, numbers: &[u64]) -> Result<()> {
        self.unread.lock().retain(|number, _| !numbers.contains(number));
        self.store.stage(numbers.iter().map(|number| Write::Delete(Table::Inbox, number.to_be_bytes().into())));
        self.store.commit(Vec::new()).await
    }
}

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
        self.inbox.unread.lock().insert(number, (message, None));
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
        let spent = node.view(None, |view| spent_records(view, &mut answered_since));
        if !spent.is_empty() {
            drop(node.records.commit(Vec::new(), spent, Vec::new()).await);
        }
        drop(tokio::time::timeout(Duration::from_secs(5), node.inbox.post_came.notified()).await);
    }
}

/// The keys of this node's messages that have arrived, and of receipts that their senders have long since seen.
fn spent_records(view: &Viewer<'_>, answered_since: &mut HashMap<u64, Moment>) -> Vec<String> {
    let (board, bulletin) = (&view.board, view.board.bulletin);
    let is_member = |node| board.ledger.members().contains_key(node);
    let receipts: BTreeSet<_> = bulletin.receipts().map(|(_, receipt)| receipt.id).collect();
    let own = bulletin.messages().filter(|(sender, _)| *sender == board.me).map(|(_, message)| message);
    let is_done = |message: &&Message| receipts.contains(&message.id) || board.ledger.was_removed(&message.to.node);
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
