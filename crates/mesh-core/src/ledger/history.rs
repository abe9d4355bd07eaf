//! A running hash of the ledger's entries, by which two copies can tell whether they have one history.
//!
//! The hash of every past entry cannot be kept. But histories part where a new leader begins, so a checkpoint is kept
//! there. The checkpoints' places follow from the entries alone, and so two copies of one history have the same ones.

use std::collections::VecDeque;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::{Change, Command};

const CHECKPOINTS_KEPT: usize = 512;
const RECENT_KEPT: usize = 1_024;
/// A virtual machine that is resumed twice can fork with no election, so long terms get checkpoints too.
const CHECKPOINT_EVERY: u64 = 4_096;

/// The hash of a history once `applied` entries are in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point(u64, u64);

impl Point {
    fn applied(self) -> u64 {
        self.0
    }

    fn hash(self) -> u64 {
        self.1
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct History {
    /// The epoch's random identity, drawn when it was founded or first raised.
    origin: u64,
    /// How many entries came before the hashing began.
    began: u64,
    head: Point,
    /// The hashes before the head, the latest last.
    recent: VecDeque<u64>,
    /// Never empty, the latest last.
    checkpoints: VecDeque<Point>,
    /// Two leaders can begin at one index with entries that look alike, so their first requests are checkpoints too.
    awaits_first_request: bool,
}

/// Where a copy of the ledger ends. It is small enough to travel with every call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tip {
    pub applied: u64,
    /// `None` before the raise to the level that hashes.
    hashed: Option<Hashed>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Hashed {
    origin: u64,
    hash: u64,
    checkpoint: Point,
}

/// How another copy's tip stands to this copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// As far as can be told from here, one of the two continues the other.
    Same,
    /// It is past a checkpoint that this copy has yet to reach, so only its owner can tell.
    Ahead,
    /// It is older than the oldest checkpoint, or than the hashing itself.
    Unknown,
    Forked,
}

/// The history of one copy of the ledger, for comparing with another's.
#[derive(Clone, Copy)]
pub(crate) struct HistoryView<'a> {
    pub applied: u64,
    pub history: Option<&'a History>,
}

impl HistoryView<'_> {
    /// Only the longer of two histories can tell, so each is asked about the other.
    pub fn is_forked_from(self, other: Self) -> bool {
        self.sees_fork_in(other) || other.sees_fork_in(self)
    }

    fn sees_fork_in(self, other: Self) -> bool {
        let tip = Tip::of(other.applied, other.history);
        Relation::between(self.applied, self.history, &tip) == Relation::Forked
    }
}

impl Tip {
    pub fn of(applied: u64, history: Option<&History>) -> Self {
        let hashed = history.map(|history| Hashed {
            origin: history.origin,
            hash: history.head.hash(),
            checkpoint: history.last_checkpoint(),
        });
        Self { applied, hashed }
    }

    /// `false` before the hashing began, when an epoch has no identity.
    pub fn is_of_same_epoch(&self, other: &Self) -> bool {
        self.hashed.zip(other.hashed).is_some_and(|(one, other)| one.origin == other.origin)
    }

    pub fn checkpoint(&self) -> Option<Point> {
        self.hashed.map(|hashed| hashed.checkpoint)
    }
}

impl Relation {
    pub fn between(applied: u64, history: Option<&History>, tip: &Tip) -> Self {
        match (history, tip.hashed) {
            (Some(history), Some(hashed)) => history.relation_to(tip.applied, &hashed),
            // In these two, one copy has a raise where the other has something else.
            (Some(history), None) if tip.applied >= history.began => Self::Forked,
            (None, Some(_)) if tip.applied <= applied => Self::Forked,
            (None, Some(_)) => Self::Ahead,
            (_, None) => Self::Unknown,
        }
    }

    fn of_match(matches: bool) -> Self {
        if matches { Self::Same } else { Self::Forked }
    }
}

impl History {
    pub(super) fn begin(origin: u64, applied: u64) -> Self {
        let head = Point(applied, origin);
        Self {
            origin,
            began: applied,
            head,
            recent: VecDeque::new(),
            checkpoints: [head].into(),
            awaits_first_request: true,
        }
    }

    pub(super) fn extend(&mut self, change: &Change) {
        push_bounded(&mut self.recent, self.head.hash(), RECENT_KEPT);
        self.head = Point(self.head.applied() + 1, chain(self.head, change));

        let is_checkpoint = match change {
            Change::Nothing => {
                self.awaits_first_request = true;
                true
            }
            Change::Request(_) => std::mem::take(&mut self.awaits_first_request),
            Change::Seating(_) => false,
        };
        if is_checkpoint || self.head.applied().is_multiple_of(CHECKPOINT_EVERY) {
            push_bounded(&mut self.checkpoints, self.head, CHECKPOINTS_KEPT);
        }
    }

    fn last_checkpoint(&self) -> Point {
        self.checkpoints.back().copied().unwrap_or(self.head)
    }

    fn hash_at(&self, applied: u64) -> Option<u64> {
        match usize::try_from(self.head.applied().checked_sub(applied)?).ok()? {
            0 => Some(self.head.hash()),
            back => self.recent.get(self.recent.len().checked_sub(back)?).copied(),
        }
    }

    fn relation_to(&self, applied: u64, theirs: &Hashed) -> Relation {
        if theirs.origin != self.origin {
            return Relation::Forked;
        }
        if theirs.checkpoint.applied() > self.head.applied() {
            return Relation::Ahead;
        }
        if let Some(hash) = self.hash_at(applied) {
            return Relation::of_match(hash == theirs.hash);
        }
        match self.checkpoints.iter().rfind(|checkpoint| checkpoint.applied() <= applied) {
            Some(checkpoint) => Relation::of_match(*checkpoint == theirs.checkpoint),
            None => Relation::Unknown,
        }
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() >= most {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// Every version must get the same hash, so nothing here is encoded anew: a later version would add fields.
fn chain(before: Point, change: &Change) -> u64 {
    let mut hasher = Context::new(&SHA256);
    let mut add_numbers = |numbers: &[u64]| numbers.iter().for_each(|number| hasher.update(&number.to_be_bytes()));
    add_numbers(&[before.applied(), before.hash()]);

    match change {
        Change::Nothing => add_numbers(&[0]),
        Change::Seating(membership) => {
            add_numbers(&[1, membership.voters.len() as u64]);
            add_numbers(&Vec::from_iter(membership.voters.iter().chain(&membership.learners).copied()));
        }
        Change::Request(request) => {
            add_numbers(&[2, request.id.boot, request.id.seq, request.at.0]);
            hasher.update(&request.node.0);
            if let Command::Sealed(sealed) = &request.command {
                hasher.update(sealed.bytes());
            }
        }
    }

    let mut first_bytes = [0; 8];
    first_bytes.copy_from_slice(&hasher.finish().as_ref()[..8]);
    u64::from_be_bytes(first_bytes)
}
