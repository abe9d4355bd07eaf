//! Messages between sessions. The sender's node gossips one until the recipient's node has stored it.

mod delivery;
mod inbox;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::bulletin::{Message, Record};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::SessionId;
use mesh_proto::views::Viewer;
use mesh_proto::{InboxReply, InboxRequest, LARGEST_MESSAGE, SendReply, SendRequest};

pub use self::delivery::keep_delivering;
pub use self::inbox::{Inbox, Room};
use crate::node::Node;
use crate::{Result, sessions};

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
        let message = Message { id: rand::random_range(1..u64::MAX), from, to, text, at: mesh_os::wall_time() };
        let _alone = self.amending.lock().await;
        if message.to.node == self.records.me() {
            self.inbox.check_room(&message.to.name)?;
            return self.receive(message, Vec::new(), Vec::new()).await;
        }
        self.check_room_elsewhere(&message.to)?;
        self.records.commit(vec![Record::Message(message)], Vec::new(), Vec::new()).await
    }

    fn check_room_elsewhere(&self, to: &SessionId) -> Result<()> {
        let is_up = self.life().wire.contact(&to.node) == Contact::Current;
        let bulletin = self.records.bulletin();
        if bulletin.get(&to.node, &Record::full_inbox_key(&to.name)).is_some() {
            return Err(inbox::too_many_unread(&to.name));
        }
        let for_node = || bulletin.messages().filter(|(_, earlier)| earlier.to.node == to.node);
        let waiting = for_node().count();
        if waiting < limits::UNDELIVERED_PER_NODE {
            return Ok(());
        }
        if !is_up || waiting >= limits::UNREAD_PER_NODE {
            let text =
                format!("the limit of {} messages are already waiting for that node", limits::UNDELIVERED_PER_NODE);
            return Err(Problem::new("limit", text, "wake it, or remove it with `meshctl nodes remove NAME`"));
        }
        // A node that is up holds messages back only for full inboxes, which must not keep out those for others.
        if for_node().filter(|(_, earlier)| earlier.to == *to).count() >= limits::UNDELIVERED_PER_NODE {
            return Err(inbox::too_many_unread(&to.name));
        }
        Ok(())
    }

    /// Stores `message` in one commit with the records to `put` and to `delete`.
    async fn receive(&self, message: Message, put: Vec<Record>, delete: Vec<String>) -> Result<()> {
        let (number, write) = self.inbox.number(&message);
        self.records.commit(put, delete, vec![write]).await?;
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
}

fn holder_of(view: &Viewer<'_>, seat: &mesh_core::claim::Targets) -> Result<String> {
    let nobody = || Problem::new("no_holder", format!("nobody holds {}", seat.summary()), "see `meshctl board`");
    view.board.holder(seat).map(|holder| view.board.ledger.address(&holder)).ok_or_else(nobody)
}
