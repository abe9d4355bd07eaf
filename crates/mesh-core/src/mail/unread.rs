//! The messages that have reached a node and are still unread, within the limits for a session and for the node.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::bulletin::Message;
use crate::limits::{UNREAD_PER_NODE, UNREAD_PER_SESSION};
use crate::problem::{Code, Problem};
use crate::session::Name;
use crate::text::{printable, shell_word};
use crate::time::Moment;

/// The id of every notice from meshctl itself. No message that a session sent has it.
pub const NOTICE_ID: u64 = 0;
/// A message that was handed over and not marked as read is offered again after this long.
const OFFERED_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// How many bytes of messages a reader can show.
#[derive(Clone, Copy)]
pub enum Room {
    Strictly(usize),
    /// The first message is handed over whatever its size.
    About(usize),
}

#[derive(Default)]
pub struct HandedOver {
    pub messages: Vec<Handed>,
    /// The numbers of those that did not fit.
    pub left: Vec<u64>,
    /// When one that another reader was given is offered again.
    pub next_offer: Option<Moment>,
}

pub struct Handed {
    /// By this the reader marks it as read.
    pub number: u64,
    pub message: Message,
}

struct Waiting {
    message: Message,
    handed_at: Option<Moment>,
}

#[derive(Default)]
pub struct Unread {
    /// By a number that grows with each arrival.
    messages: BTreeMap<u64, Waiting>,
    counts: BTreeMap<Name, usize>,
}

impl Unread {
    pub fn insert(&mut self, number: u64, message: Message) {
        *self.counts.entry(message.to.name.clone()).or_default() += 1;
        self.messages.insert(number, Waiting { message, handed_at: None });
    }

    pub fn remove(&mut self, number: u64) {
        let Some(Waiting { message, .. }) = self.messages.remove(&number) else { return };
        match self.count(&message.to.name) {
            0 | 1 => self.counts.remove(&message.to.name),
            count => self.counts.insert(message.to.name, count - 1),
        };
    }

    pub fn count(&self, session: &Name) -> usize {
        self.counts.get(session).copied().unwrap_or_default()
    }

    pub fn is_full(&self, session: &Name) -> bool {
        self.count(session) >= UNREAD_PER_SESSION
    }

    /// The sessions that have as many unread messages as are kept.
    pub fn full(&self) -> Vec<Name> {
        self.counts.keys().filter(|session| self.is_full(session)).cloned().collect()
    }

    /// `arriving` is how many messages for any session are being stored and will be inserted.
    pub fn check_room(&self, session: &Name, arriving: usize) -> Result<(), Problem> {
        if self.is_full(session) {
            return Err(too_many_unread(session));
        }
        if self.messages.len() + arriving < UNREAD_PER_NODE {
            return Ok(());
        }
        let fullest = self.counts.iter().max_by_key(|(_, count)| **count).map_or(session, |(name, _)| name);
        let message = format!("this node has the limit of {UNREAD_PER_NODE} unread messages, most for {fullest}");
        Err(Problem::of(Code::Limit, message, how_to_read(fullest)))
    }

    /// The notice that gives way to a new one for `session`, where there is no room. The history still has it.
    pub fn notice_to_drop(&self, session: &Name) -> Option<u64> {
        let mut notices = self.messages.iter().filter(|(_, waiting)| waiting.message.id == NOTICE_ID);
        let oldest = if self.is_full(session) {
            notices.find(|(_, waiting)| waiting.message.to.name == *session)
        } else if self.messages.len() >= UNREAD_PER_NODE {
            notices.next()
        } else {
            None
        };
        oldest.map(|(number, _)| *number)
    }

    /// The oldest messages for `to` that fit in `room`. They stay unread, and no other reader gets them for a while.
    pub fn hand_over(&mut self, to: &Name, room: Room, now: Moment) -> HandedOver {
        let mut handed = HandedOver::default();
        let mut used = 0_usize;
        for (number, waiting) in self.messages.iter_mut().filter(|(_, waiting)| waiting.message.to.name == *to) {
            let offered_again = waiting.handed_at.map(|at| at + OFFERED_AGAIN_AFTER);
            if let Some(at) = offered_again.filter(|at| now < *at) {
                handed.next_offer = Some(handed.next_offer.map_or(at, |earlier| earlier.min(at)));
                continue;
            }

            let size = quoted_size(&waiting.message);
            let fits = match room {
                // One that could never fit must not hold back those behind it.
                Room::Strictly(bytes) if size > bytes => false,
                Room::Strictly(bytes) | Room::About(bytes) => {
                    used = used.saturating_add(size);
                    used <= bytes || handed.messages.is_empty()
                }
            };
            if fits {
                waiting.handed_at = Some(now);
                handed.messages.push(Handed { number: *number, message: waiting.message.clone() });
            } else {
                handed.left.push(*number);
            }
        }
        handed
    }
}

/// At least what a message takes with its heading, and with each line escaped and marked as a quotation.
fn quoted_size(message: &Message) -> usize {
    message.text.lines().map(|line| printable(line).len() + 3).sum::<usize>() + message.from.len() + 64
}

pub(super) fn too_many_unread(session: &Name) -> Problem {
    let message = format!("{session} has the limit of {UNREAD_PER_SESSION} unread messages, so this one was not sent");
    Problem::of(Code::Limit, message, how_to_read(session))
}

fn how_to_read(session: &Name) -> String {
    format!("on its machine, `meshctl inbox --session {}` reads them", shell_word(session.as_str()))
}
