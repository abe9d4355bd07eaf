//! Messages between sessions. One that is acknowledged is stored: in its recipient's inbox, or here on its way.

mod delivery;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::address::Addressee;
use mesh_core::board::Board;
use mesh_core::bulletin::{Message, Record};
use mesh_core::claim::Targets;
use mesh_core::ids::NodeId;
use mesh_core::mail::{HandedOver, Room};
use mesh_core::problem::{Code, Problem};
use mesh_core::session::{Name, SessionId};
use mesh_core::{limits, mail};
use mesh_proto::{Empty, InboxReply, InboxRequest, LARGEST_MESSAGE, MessageIds, SendReply, SendRequest};

use crate::changes::{Topic, longest_wait};
use crate::edges::Clock;
use crate::inbox::{self, Arrival, Inbox};
use crate::keyed_lock::KeyedLock;
use crate::membership::Mesh;
use crate::records::{Batch, Records};
use crate::sessions::Sessions;
use crate::{Result, random, refusals};

pub(crate) struct Mail {
    /// Held from checking that a queue has room until the message is synced.
    queues: KeyedLock<Queue>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    inbox: Arc<Inbox>,
    sessions: Arc<Sessions>,
    clock: Arc<dyn Clock>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    InboxOf(Name),
    OutboxFor(NodeId),
}

impl Mail {
    pub fn new(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        inbox: &Arc<Inbox>,
        sessions: &Arc<Sessions>,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        Self {
            queues: KeyedLock::new(),
            mesh: mesh.clone(),
            records: records.clone(),
            inbox: inbox.clone(),
            sessions: sessions.clone(),
            clock: clock.clone(),
        }
    }

    pub async fn send(&self, request: SendRequest) -> Result<SendReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_length("the message", &request.text, limits::MESSAGE_BYTES)?;
        if request.text.trim().is_empty() {
            return Err(Problem::usage("the message is empty", "write it after the session's name, in quotes"));
        }
        let seat = request.seat.unwrap_or_default().read(&caller.repo)?;
        let owner = self.sessions.enter(&caller).await?;
        self.mesh.settle().await;

        let (to, recipient) = self.mesh.view(Some(&owner), |view| -> Result<_> {
            let address = if seat.is_empty() { request.session } else { holder_of(&view.board, &seat)? };
            let Addressee { id, session } = view.board.find_session(&address, view.wall_time)?;
            let mut recipient = view.session(&id.node, &session, Some(&caller.repo));
            if view.board.bulletin.session(&id).is_none() && view.board.is_reachable(&id.node) {
                recipient.state = "unlisted".into();
            }
            Ok((id, recipient))
        })?;
        self.post(self.mesh.address(&owner.session), to, request.text).await?;
        Ok(SendReply { recipient: Some(recipient) })
    }

    /// Returns once the message is stored, here or on its way.
    pub async fn post(&self, from: String, to: SessionId, text: String) -> Result<()> {
        let message = Message { id: random::id(), from, to, text, at: self.clock.wall_time() };
        if message.to.node == self.records.me() {
            let _queue = self.queues.lock(Queue::InboxOf(message.to.name.clone())).await;
            return self.store(self.inbox.accept(message)?, Batch::default()).await;
        }

        let _queue = self.queues.lock(Queue::OutboxFor(message.to.node)).await;
        self.mesh.board(|board| mail::check_room_elsewhere(board, &message.to))?;
        self.records.commit(Batch::put(Record::Message(message))).await
    }

    pub async fn read(self: &Arc<Self>, request: InboxRequest) -> Result<InboxReply> {
        let owner = self.sessions.enter(&request.caller.unwrap_or_default()).await?;
        self.mesh.settle().await;
        // On a task of its own, since a reader that hangs up must not leave a message stored without its receipt sent.
        let mail = self.clone();
        tokio::spawn(async move { mail.store_arrivals().await }).await.map_err(|_| refusals::node_stopping())??;

        let room = Room::About(if request.bytes == 0 { LARGEST_MESSAGE / 2 } else { request.bytes as usize });
        let longest = if request.wait { longest_wait(request.wait_ms) } else { Duration::ZERO };
        let handed = tokio::time::timeout(longest, self.next_messages(&owner.session.name, room)).await;
        let handed = handed.unwrap_or_default();
        Ok(InboxReply { messages: inbox::shown(&handed), more: handed.left.len() as u32 })
    }

    pub async fn mark_read(&self, request: MessageIds) -> Result<Empty> {
        self.inbox.mark_read(&request.ids).await?;
        Ok(Empty {})
    }

    async fn next_messages(&self, reader: &Name, room: Room) -> HandedOver {
        let mut changes = self.mesh.subscribe(&[Topic::Inbox]);
        loop {
            let handed = self.inbox.hand_over(reader, room);
            if !handed.messages.is_empty() {
                return handed;
            }
            changes.changed_or_due(handed.next_offer.map(|at| at.since(self.clock.now()))).await;
        }
    }

    /// Syncs an arriving message together with `batch`, and then shows it.
    async fn store(&self, arrival: Arrival<'_>, batch: Batch) -> Result<()> {
        self.records.commit(batch.with(arrival.write())).await?;
        arrival.deliver();
        Ok(())
    }
}

fn holder_of(board: &Board<'_>, seat: &Targets) -> Result<String> {
    let nobody = || Problem::of(Code::NoHolder, format!("nobody holds {}", seat.summary()), "see `meshctl board`");
    board.holder(seat).map(|holder| board.ledger.address(&holder)).ok_or_else(nobody)
}
