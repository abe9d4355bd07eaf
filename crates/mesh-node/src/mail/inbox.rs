//! The messages that have reached this node and are still unread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Message;
use mesh_core::session::{Name, SessionId};
use mesh_core::text::printable;
use mesh_core::time::Moment;
use mesh_ledger::{Table, Write};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Result;
use crate::store::Store;

/// A message that was handed over and not marked as read is offered again after this long.
const READER_HAS: Duration = Duration::from_secs(5);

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

    pub(super) fn number(&self, message: &Message) -> (u64, Write) {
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
        self.add(number, message);
    }

    pub(super) fn add(&self, number: u64, message: Message) {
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
