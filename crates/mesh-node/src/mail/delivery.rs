//! Stores what has arrived, clears away what has been delivered, and returns what never will be.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::{Message, Record};
use mesh_core::level;
use mesh_core::mail::{self, Outbox, ReceiptTimers};
use tracing::warn;

use super::{Mail, Queue};
use crate::Result;
use crate::changes::Topic;
use crate::records::Batch;

/// After a failure, and for what depends on the ledger, whose every change would be too many wake-ups.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);
const SHORTEST_ROUND: Duration = Duration::from_millis(20);

impl Mail {
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.mesh.subscribe(&[Topic::Mail, Topic::Members, Topic::Peers]);
        let mut receipts = ReceiptTimers::default();
        loop {
            let results =
                [self.store_arrivals().await, self.clear_outbox().await, self.clear_receipts(&mut receipts).await];
            self.announce_full_inboxes();

            let failure = results.into_iter().find_map(Result::err);
            if let Some(problem) = &failure {
                warn!(%problem, "messages were not stored or cleared away");
            }
            // Each round looks at every message, so a burst of them is taken together.
            tokio::time::sleep(SHORTEST_ROUND).await;
            let is_unfinished = failure.is_some() || self.has_undelivered() || !self.inbox.full().is_empty();
            let next_receipt = receipts.next_due().map(|due| due.since(self.clock.now()));
            changes.changed_or_due(if is_unfinished { Some(LOOK_AGAIN_AFTER) } else { next_receipt }).await;
        }
    }

    /// A message for a full inbox gets no receipt, so it stays with its sender until there is room.
    pub async fn store_arrivals(&self) -> Result<()> {
        let has_room = |message: &Message| self.inbox.has_room(&message.to.name);
        let arrivals = mail::arrivals(&self.records.bulletin(), self.records.me(), has_room);
        for (listed, receipt) in arrivals {
            let Some(message) = self.records.whole_message(receipt.sender, listed.id) else { continue };
            let _queue = self.queues.lock(Queue::InboxOf(message.to.name.clone())).await;
            let receipt = Record::Receipt(receipt);
            // A reader may have stored it meanwhile.
            if self.records.own(&receipt.key()).is_none()
                && let Ok(arrival) = self.inbox.accept(message)
            {
                self.store(arrival, Batch::put(receipt)).await?;
            }
        }
        Ok(())
    }

    /// Forgets the messages that have arrived, and returns to its sender each whose node is no longer in the mesh.
    pub async fn clear_outbox(&self) -> Result<()> {
        let Outbox { delivered, stranded, .. } = self.mesh.board(Outbox::of);
        if !delivered.is_empty() {
            self.records.commit(Batch::delete(delivered)).await?;
        }
        for listed in stranded {
            let Some(message) = self.records.whole_message(self.records.me(), listed.id) else { continue };
            self.return_to_sender(&message).await?;
        }
        Ok(())
    }

    async fn return_to_sender(&self, stranded: &Message) -> Result<()> {
        let key = Record::message_key(stranded.id);
        let Some(returned) = mail::returned(stranded, &self.mesh.ledger(), self.records.me(), self.clock.wall_time())
        else {
            warn!(from = stranded.from, "a message was not delivered, as its node has left the mesh");
            return self.records.commit(Batch::delete(vec![key])).await;
        };

        let _queue = self.queues.lock(Queue::InboxOf(returned.to.name.clone())).await;
        // A `leave` may have returned it meanwhile.
        if self.records.own(&key).is_none() {
            return Ok(());
        }
        self.store(self.inbox.accept_beyond_limit(returned), Batch::delete(vec![key])).await
    }

    async fn clear_receipts(&self, receipts: &mut ReceiptTimers) -> Result<()> {
        let spent = self.mesh.board(|board| receipts.review(board));
        if spent.is_empty() {
            return Ok(());
        }
        self.records.commit(Batch::delete(spent)).await
    }

    /// Lets senders on other nodes be refused at once. A level 1 node would take the record for a gap in its board.
    fn announce_full_inboxes(&self) {
        let may_announce = self.mesh.ledger().level() > level::FIRST;
        let full = if may_announce { self.inbox.full() } else { Vec::new() };
        let announced: Vec<_> = self.records.bulletin().full_inboxes_of(self.records.me()).cloned().collect();

        for session in announced.iter().filter(|session| !full.contains(session)) {
            self.records.delete(&Record::full_inbox_key(session));
        }
        full.into_iter().for_each(|session| self.records.put(Record::FullInbox(session)));
    }

    fn has_undelivered(&self) -> bool {
        self.records.bulletin().messages().any(|(sender, _)| sender == self.records.me())
    }
}
