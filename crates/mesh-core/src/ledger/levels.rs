//! How a command is written for the mesh's rule level, how it is read back, and how the level rises.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Command, Denial, GIVEN_UP, History, HistoryView, Ledger, Outcome, Relation, TaskChange, Tip};
use crate::codec;
use crate::event::Event;
use crate::level::{self, Level};

/// A command in the bytes that its proposer chose, with the level whose rules it means.
///
/// Voters store and forward the bytes untouched, so none can drop a field that it does not know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    level: Level,
    bytes: ByteBuf,
}

/// An entry was written under rules that this build does not have. Nothing after it can be applied either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the ledger holds an entry that needs a newer meshctl")]
pub struct TooNew;

impl Sealed {
    pub fn new(level: Level, bytes: Vec<u8>) -> Self {
        Self { level, bytes: bytes.into() }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Command {
    /// The form in which to propose it to a mesh at `level`.
    pub fn for_level(&self, level: Level) -> Result<Self, Denial> {
        if level < level::HASHED {
            return self.for_first_level();
        }
        Ok(match self {
            // A renewal has no content to fix, and replicas tell it from other entries without opening it.
            Self::Renew | Self::Sealed(_) => self.clone(),
            _ => Self::Sealed(Sealed::new(level, codec::encode(self))),
        })
    }

    /// At level 1, a release whose reason is [`GIVEN_UP`] is what abandons a claim.
    fn for_first_level(&self) -> Result<Self, Denial> {
        let needs_level = Denial::NeedsLevel(level::HASHED);
        Ok(match self {
            Self::Abandon { claims } => Self::Release { claims: claims.clone(), why: GIVEN_UP.to_owned() },
            Self::Release { claims, why } if why == GIVEN_UP => {
                Self::Release { claims: claims.clone(), why: format!("{why}.") }
            }
            Self::Reconcile(_)
            | Self::ReleaseNumber { .. }
            | Self::AddImported { .. }
            | Self::ChangeTask {
                change: TaskChange::Start { .. } | TaskChange::Progress(_) | TaskChange::Reclaim { .. },
                ..
            } => return Err(needs_level),
            Self::AddTask { task, .. } if task.parent.is_some() => return Err(needs_level),
            Self::ChangeTask { by, id, change: TaskChange::Hold(change) } => {
                Self::ChangeTask { by: by.clone(), id: *id, change: change.for_first_level().ok_or(needs_level)? }
            }
            Self::Import(import) => {
                let mut import = import.clone();
                import.tasks.iter_mut().for_each(|task| *task = task.for_first_level());
                Self::Import(import)
            }
            _ => self.clone(),
        })
    }

    /// Whether it is a [`Self::Remove`], sealed or not.
    pub fn is_removal(&self) -> bool {
        self.unseal(level::HIGHEST).is_ok_and(|(command, _)| matches!(*command, Self::Remove { .. }))
    }

    /// The command that was proposed, and the level whose rules apply to it.
    ///
    /// That is its proposer's level and not the ledger's, since a request can be overtaken by a raise.
    pub(super) fn unseal(&self, highest: Level) -> Result<(Cow<'_, Self>, Level), TooNew> {
        let (command, rules) = match self {
            Self::Sealed(sealed) if sealed.level > highest => return Err(TooNew),
            Self::Sealed(sealed) => (Cow::Owned(codec::decode(&sealed.bytes).map_err(|_| TooNew)?), sealed.level),
            plain => (Cow::Borrowed(plain), level::FIRST),
        };
        match *command {
            Self::Raise { level, .. } if level > highest => Err(TooNew),
            _ => Ok((command, rules)),
        }
    }
}

impl Ledger {
    pub fn level(&self) -> Level {
        self.level
    }

    /// Starts a new epoch at the highest level, with the random identity `origin`. Only for a ledger that has not
    /// started, since the change is not a step.
    pub fn at_highest_level(self, origin: u64) -> Self {
        Self { level: level::HIGHEST, history: Some(History::begin(origin, self.applied)), ..self }
    }

    pub(super) fn raise(&mut self, level: Level, origin: u64) -> Outcome {
        if level > self.level {
            self.level = level;
            self.history.get_or_insert_with(|| History::begin(origin, self.applied));
            self.record(Event::new(self.at, "level_raised", format!("the mesh now runs at rule level {level}")));
        }
        Outcome::Done
    }

    pub fn history(&self) -> Option<&History> {
        self.history.as_ref()
    }

    pub fn tip(&self) -> Tip {
        Tip::of(self.applied, self.history())
    }

    pub fn relation_to(&self, tip: &Tip) -> Relation {
        Relation::between(self.applied, self.history(), tip)
    }

    /// Whether `other` is proved to be a past or present state of this ledger.
    pub fn contains(&self, other: &Self) -> bool {
        other.applied <= self.applied && self.relation_to(&other.tip()) == Relation::Same
    }

    /// Whether the two are copies of one epoch's ledger, as far as they can tell.
    pub fn shares_history_with(&self, other: &Self) -> bool {
        self.mesh == other.mesh && !self.history_view().is_forked_from(other.history_view())
    }

    fn history_view(&self) -> HistoryView<'_> {
        HistoryView { applied: self.applied, history: self.history() }
    }
}
