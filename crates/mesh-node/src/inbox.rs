//! The messages that have reached this node and are still unread, in memory and in the store.
//!
//! A message from a session is shown to its reader only once it is synced. Numbers never repeat, so that a late
//! `MarkRead` cannot remove a later message.

use std::sync::Arc;

use mesh_core::bulletin::Message;
use mesh_core::mail::{HandedOver, MESHCTL, NOTICE_ID, Room, Unread};
use mesh_core::session::{Name, SessionId};
use mesh_ledger::{Table, Write};
use parking_lot::Mutex;

use crate::Result;
use crate::changes::{Changes, Topic};
use crate::edges::Clock;
use crate::store::Store;

pub(crate) struct Inbox {
    state: Mutex<State>,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    changes: Arc<Changes>,
}

struct State {
    unread: Unread,
    last_number: u64,
    /// How many messages have been given room and are still being stored.
    arriving: usize,
}

/// Room for one message, kept while that is being stored.
pub(crate) struct Arrival<'a> {
    inbox: &'a Inbox,
    number: u64,
    message: Message,
}

impl Inbox {
    pub fn load(store: &Arc<Store>, clock: &Arc<dyn Clock>, changes: &Arc<Changes>) -> Result<Self> {
        // The clock keeps the numbers of messages that were read from coming round again.
        let mut state = State { unread: Unread::default(), last_number: clock.wall_time().0 * 1_000, arriving: 0 };
        for (number, message) in store.numbered::<Message>(Table::Inbox, |_, _| true)? {
            state.last_number = state.last_number.max(number);
            state.unread.insert(number, message);
        }
        Ok(Self { state: Mutex::new(state), store: store.clone(), clock: clock.clone(), changes: changes.clone() })
    }

    pub fn has_room(&self, session: &Name) -> bool {
        let state = self.state.lock();
        state.unread.check_room(session, state.arriving).is_ok()
    }

    /// Refuses `message` if there is no room. Only one message for each session may be arriving at a time.
    pub fn accept(&self, message: Message) -> Result<Arrival<'_>> {
        let mut state = self.state.lock();
        state.unread.check_room(&message.to.name, state.arriving)?;
        Ok(self.arrival(&mut state, message))
    }

    /// For a message that must not be lost and has nowhere else to wait.
    pub fn accept_beyond_limit(&self, message: Message) -> Arrival<'_> {
        self.arrival(&mut self.state.lock(), message)
    }

    /// Adds a notice from meshctl itself, which is stored shortly after. With no room, an older notice gives way.
    pub fn notify(&self, to: &SessionId, text: &str) {
        let at = self.clock.wall_time();
        let notice = Message { id: NOTICE_ID, from: MESHCTL.into(), to: to.clone(), text: text.into(), at };

        let dropped = self.state.lock().unread.notice_to_drop(&to.name);
        self.remove(dropped.as_slice());

        let arrival = self.accept_beyond_limit(notice);
        self.store.stage([arrival.write()]);
        arrival.deliver();
    }

    pub fn hand_over(&self, to: &Name, room: Room) -> HandedOver {
        let now = self.clock.now();
        self.state.lock().unread.hand_over(to, room, now)
    }

    pub fn has_unread(&self, to: &Name) -> bool {
        self.state.lock().unread.count(to) > 0
    }

    /// The sessions that have as many unread messages as are kept.
    pub fn full(&self) -> Vec<Name> {
        self.state.lock().unread.full()
    }

    pub async fn mark_read(&self, numbers: &[u64]) -> Result<()> {
        self.remove(numbers);
        // Messages may be waiting for the room.
        self.changes.publish(Topic::Mail);
        self.store.flush().await
    }

    fn arrival(&self, state: &mut State, message: Message) -> Arrival<'_> {
        state.arriving += 1;
        state.last_number += 1;
        Arrival { inbox: self, number: state.last_number, message }
    }

    fn remove(&self, numbers: &[u64]) {
        let mut state = self.state.lock();
        numbers.iter().for_each(|number| state.unread.remove(*number));
        self.store.stage(numbers.iter().map(|number| Write::Delete(Table::Inbox, number.to_be_bytes().into())));
    }
}

impl Arrival<'_> {
    pub fn write(&self) -> Write {
        Write::numbered(Table::Inbox, self.number, &self.message)
    }

    /// Shows the message to its reader, once [`Self::write`] has been stored.
    pub fn deliver(self) {
        let is_full = {
            let mut state = self.inbox.state.lock();
            state.unread.insert(self.number, self.message.clone());
            state.unread.is_full(&self.message.to.name)
        };
        self.inbox.changes.publish(Topic::Inbox);
        if is_full {
            self.inbox.changes.publish(Topic::Mail);
        }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.inbox.state.lock().arriving -= 1;
    }
}

/// The messages as a client is given them.
pub(crate) fn shown(handed: &HandedOver) -> Vec<mesh_proto::Message> {
    let shown = handed.messages.iter().map(|handed| mesh_proto::Message {
        id: handed.number,
        from: handed.message.from.clone(),
        text: handed.message.text.clone(),
        time: handed.message.at.rfc3339(),
    });
    shown.collect()
}
