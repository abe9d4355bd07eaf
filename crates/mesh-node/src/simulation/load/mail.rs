//! Sending and reading messages.

use mesh_proto::{InboxRequest, MessageIds, SendRequest};

use super::{Agent, SESSIONS};
use crate::simulation::connection::{Failure, Reply};
use crate::simulation::machine::machine_named;
use crate::simulation::setup::pick;

impl Agent {
    /// A session on some member of the mesh, as `NAME@NODE`, and its machine.
    pub(super) fn any_address(&self) -> Reply<(usize, String)> {
        let ledger = self.machine().ledger().ok_or(Failure::NodeDown)?;
        let node = &fastrand::choice(ledger.members().values()).ok_or(Failure::NodeDown)?.profile.name;
        let machine = machine_named(node.as_str());
        Ok((machine, format!("{}{machine}@{node}", pick(&SESSIONS))))
    }

    pub(super) async fn send(&self) -> Reply<&'static str> {
        let (recipient, session) = self.any_address()?;
        let text = format!("[m{}]", self.tick());
        // It may be read before its sender hears that it was accepted.
        self.world.history.borrow_mut().unread.insert(text.clone(), [self.machine, recipient]);

        let request = SendRequest { caller: self.caller(), session, seat: None, text: text.clone() };
        let sent = self.machine().ask_to_finish(|node| async move { node.mail.send(request).await }).await;
        if sent.is_err() {
            self.world.history.borrow_mut().unread.remove(&text);
        }
        sent.map(|_| "done")
    }

    /// A message that came back to its sender counts as read too.
    pub async fn read_inbox(&self) -> Reply<&'static str> {
        let request = InboxRequest { caller: self.caller(), ..InboxRequest::default() };
        let messages = self.machine().ask(|node| async move { node.mail.read(request).await }).await?.messages;
        if messages.is_empty() {
            return Ok("empty");
        }
        let was_read = |text: &str| messages.iter().any(|message| message.text.contains(text));
        self.world.history.borrow_mut().unread.retain(|text, _| !was_read(text));

        let ids = MessageIds { ids: messages.iter().map(|message| message.id).collect() };
        self.machine().ask_to_finish(|node| async move { node.mail.mark_read(ids).await }).await?;
        Ok("done")
    }
}
