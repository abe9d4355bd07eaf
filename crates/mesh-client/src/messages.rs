//! Writing to other sessions, and reading what they wrote.

use std::time::Duration;

use mesh_proto::{InboxReply, InboxRequest, Message, MessageIds, SendRequest, Session};

use crate::{Client, Result, Wanted};

impl Client {
    /// Sends to `session`, or to whoever holds a seat of `seat`, and returns the recipient.
    pub fn send(&self, session: String, seat: &Wanted, text: String) -> Result<Session> {
        let (caller, seat) = self.caller_and_targets(seat)?;
        let request = SendRequest { caller: Some(caller), session, seat: Some(seat), text };
        Ok(self.ask(async |node| node.send(request).await)?.recipient.unwrap_or_default())
    }

    /// The unread messages, up to about `bytes` of them unless that is zero. They come again unless they are passed
    /// to [`Self::mark_read`] once shown.
    pub fn inbox(&self, wait: bool, bytes: u32) -> Result<InboxReply> {
        let request = InboxRequest { caller: Some(self.caller_anywhere()?), wait, wait_ms: self.timeout_ms(), bytes };
        let longest = if wait { self.options.timeout.unwrap_or(Duration::MAX) } else { Duration::ZERO };
        self.ask_within(longest.saturating_add(Duration::from_secs(10)), async |node| node.inbox(request).await)
    }

    pub fn mark_read(&self, messages: &[Message]) -> Result<()> {
        let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
        if ids.is_empty() { Ok(()) } else { self.ask(async |node| node.mark_read(MessageIds { ids }).await).map(drop) }
    }
}
