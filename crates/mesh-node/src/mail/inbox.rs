//! The messages that have reached this node and are still unread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Message;
use mesh_core::limits::{UNREAD_PER_NODE, UNREAD_PER_SESSION};
use mesh_core::problem::Problem;
use mesh_core::session::{Name, SessionId};
use mesh_core::text::{printable, shell_word};
use mesh_core::time::Moment;
use mesh_ledger::{Table, Write};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Result;
use crate::store::Store;

/// A message that was handed over and not marked as read is offered again after this long.
const READER_HAS: Duration = Duration::from_secs(5);
/// No message that a session sent has this id.
const NOTICE_ID: u64 = 0;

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

pub(super) fn too_many_unread(session: &Name) -> Problem {
    let message = format!("{session} has the limit of {UNREAD_PER_SESSION} unread messages, so this one was not sent");
    Problem::new("limit", message, read_them(session))
}

fn read_them(session: &Name) -> String {
    format!("on its machine, `meshctl inbox --session {}` reads them", shell_word(session.as_str()))
}

#[derive(Default)]
struct Unread {
    /// By arrival, each with when it was last handed over.
    messages: BTreeMap<u64, (Message, Option<Moment>)>,
    counts: BTreeMap<Name, usize>,
}

impl Unread {
    fn insert(&mut self, number: u64, message: Message) {
        *self.counts.entry(message.to.name.clone()).or_default() += 1;
        self.messages.insert(number, (message, None));
    }

    fn remove(&mut self, number: u64) {
        let Some((message, _)) = self.messages.remove(&number) else { return };
        match self.count(&message.to.name) {
            0 | 1 => self.counts.remove(&message.to.name),
            count => self.counts.insert(message.to.name, count - 1),
        };
    }

    fn count(&self, session: &Name) -> usize {
        self.counts.get(session).copied().unwrap_or_default()
    }

    /// The notice that gives way to a new one for `session`, where there is no room. The history still has it.
    fn notice_to_drop(&self, session: &Name) -> Option<u64> {
        let mut notices = self.messages.iter().filter(|(_, (message, _))| message.id == NOTICE_ID);
        let oldest = match self.count(session) {
            UNREAD_PER_SESSION.. => notices.find(|(_, (message, _))| message.to.name == *session),
            _ if self.messages.len() >= UNREAD_PER_NODE => notices.next(),
            _ => None,
        };
        oldest.map(|(number, _)| *number)
    }
}

pub struct Inbox {
    unread: Mutex<Unread>,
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
        let mut unread = Unread::default();
        stored.into_iter().for_each(|(number, message)| unread.insert(number, message));
        Ok(Self { unread: Mutex::new(unread), last_number: last_number.into(), store, post_came: Notify::new() })
    }

    pub(super) fn number(&self, message: &Message) -> (u64, Write) {
        let mut last = self.last_number.lock();
        *last += 1;
        (*last, Write::numbered(Table::Inbox, *last, message))
    }

    /// A notice from meshctl itself.
    pub fn notify(&self, to: &SessionId, text: &str) {
        let message = Message {
            id: NOTICE_ID,
            from: "meshctl".into(),
            to: to.clone(),
            text: text.into(),
            at: mesh_os::wall_time(),
        };
        let (number, write) = self.number(&message);
        let dropped = self.unread.lock().notice_to_drop(&to.name);
        self.forget(dropped.as_slice());
        self.store.stage([write]);
        self.add(number, message);
    }

    pub(super) fn add(&self, number: u64, message: Message) {
        let (mut unread, session) = (self.unread.lock(), message.to.name.clone());
        unread.insert(number, message);
        if unread.count(&session) == UNREAD_PER_SESSION {
            self.post_came.notify_one();
        }
    }

    pub(super) fn check_room(&self, session: &Name) -> Result<()> {
        let unread = self.unread.lock();
        if unread.count(session) >= UNREAD_PER_SESSION {
            return Err(too_many_unread(session));
        }
        if unread.messages.len() < UNREAD_PER_NODE {
            return Ok(());
        }
        let fullest = unread.counts.iter().max_by_key(|(_, count)| **count).map_or(session, |(name, _)| name);
        let message = format!("this node has the limit of {UNREAD_PER_NODE} unread messages, most for {fullest}");
        Err(Problem::new("limit", message, read_them(fullest)))
    }

    /// The sessions that have as many unread messages as are kept.
    pub(super) fn full(&self) -> Vec<Name> {
        let unread = self.unread.lock();
        unread.counts.iter().filter(|(_, count)| **count >= UNREAD_PER_SESSION).map(|(name, _)| name.clone()).collect()
    }

    /// The oldest unread messages that fit in `room`, and the numbers of the rest.
    pub fn hand_over(&self, to: &Name, room: Room) -> (Vec<mesh_proto::Message>, Vec<u64>) {
        let (now, mut unread) = (mesh_os::now(), self.unread.lock());
        let (mut handed, mut rest, mut used) = (Vec::new(), Vec::new(), 0_usize);
        for (number, (message, at)) in unread.messages.iter_mut().filter(|(_, (message, _))| message.to.name == *to) {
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
        self.unread.lock().count(to) > 0
    }

    pub async fn mark_read(&self, numbers: &[u64]) -> Result<()> {
        self.forget(numbers);
        // Messages may be waiting for the room.
        self.post_came.notify_one();
        self.store.commit(Vec::new()).await
    }

    fn forget(&self, numbers: &[u64]) {
        let mut unread = self.unread.lock();
        numbers.iter().for_each(|number| unread.remove(*number));
        self.store.stage(numbers.iter().map(|number| Write::Delete(Table::Inbox, number.to_be_bytes().into())));
    }
}
