//! The kinds of record that gossip carries, and the key under which each is filed.
//!
//! Nodes of other versions read these, so a key's form and a field's stored name never change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::claim::{Claim, Owner, Targets};
use crate::conflict::{Changes, Side};
use crate::event::Event;
use crate::ids::{ClaimId, NodeId, RepoId};
use crate::ledger::Reservation;
use crate::merge_queue::Report;
use crate::session::{Name, Place, Session, SessionId};
use crate::supervisor::Supervisor;
use crate::target::Target;
use crate::time::WallTime;
use crate::watchdog::timeline::Span;
use crate::watchdog::{Duty, MissingHooks, Nudge};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Claim(Claim),
    Session(Session),
    Footprint(Footprint),
    Provisional(Provisional),
    Message(Message),
    Receipt(Receipt),
    Duty(Duty),
    Nudge(Nudge),
    Notice(Notice),
    Span(Span),
    MissingHooks(MissingHooks),
    /// Which meshctl its node runs, as an [`Announcement`](crate::level::Announcement).
    Version(String),
    /// This session of its node has as many unread messages as are kept. Not gossiped at level 1.
    FullInbox(Name),
    /// How far one of its node's landers has come. Not gossiped at level 1, and never stored.
    Landing(Report),
    /// Not gossiped at level 1.
    Supervisor(Supervisor),
    /// Its node was told that the machine goes to sleep. Not gossiped at level 1, and never stored.
    Asleep,
    /// Not gossiped at level 1, and never stored.
    SharedPaths(SharedPaths),
    /// Written by a later version, so the board cannot be complete.
    #[serde(skip)]
    Undecodable,
}

/// What a checkout, or a branch that is not checked out, has changed and not landed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub place: Place,
    pub paths: Vec<Target>,
    /// The paths that each session's hooks saw it edit.
    #[serde(default)]
    pub editors: BTreeMap<Name, Vec<Target>>,
    /// Why the checkout cannot be read. `paths` is then the last that was known.
    #[serde(default)]
    pub unreadable: Option<String>,
    pub changed: WallTime,
    /// The same changes by line. An older node sends none, and neither does a repository that keeps them at home.
    #[serde(default, skip_serializing_if = "Changes::is_empty")]
    pub lines: Changes,
}

/// The `shared` paths of a repository, as its node's clones have them. A machine with no clone learns them so.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedPaths {
    pub repo: RepoId,
    pub paths: Vec<Target>,
}

impl SharedPaths {
    pub fn key(repo: &str) -> String {
        format!("shared/{repo}")
    }
}

/// A number given out with no leader, which may repeat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provisional {
    pub series: Name,
    pub reservation: Reservation,
    /// The ledger has given it to someone else.
    pub clashed: bool,
    /// The mesh that its repository is pinned to, which alone can confirm it. Empty if there is none.
    #[serde(default)]
    pub mesh: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    /// `NAME@NODE`, or `meshctl` for a notice.
    pub from: String,
    pub to: SessionId,
    pub text: String,
    pub at: WallTime,
}

/// The recipient's node has stored a message.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub id: u64,
    pub sender: NodeId,
}

/// An event that one node enters in the history of all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// If this answers a nudge, the id of that nudge.
    pub id: u64,
    pub event: Event,
    /// Why that nudge was not typed.
    pub refusal: Option<String>,
}

impl Notice {
    pub fn key(id: u64) -> String {
        format!("notice/{id}")
    }
}

impl Record {
    pub const VERSION_KEY: &str = "version";
    pub const ASLEEP_KEY: &str = "asleep";

    pub fn key(&self) -> String {
        match self {
            Self::Claim(claim) => Self::claim_key(&claim.id),
            Self::Session(session) => Self::session_key(&session.name),
            Self::Footprint(footprint) => Self::footprint_key(&footprint.place),
            Self::Provisional(Provisional { series, reservation, .. }) => {
                format!("provisional/{}/{}/{}", reservation.owner.place.repo, series.key(), reservation.number)
            }
            Self::Message(message) => Self::message_key(message.id),
            Self::Receipt(receipt) => format!("receipt/{}", receipt.id),
            Self::Duty(duty) => duty.key(),
            Self::Nudge(nudge) => nudge.key(),
            Self::Notice(notice) => Notice::key(notice.id),
            Self::Span(span) => span.key(),
            Self::MissingHooks(hooks) => hooks.key(),
            Self::Version(_) => Self::VERSION_KEY.into(),
            Self::FullInbox(session) => Self::full_inbox_key(session),
            Self::Landing(report) => Report::key(&report.claim),
            Self::Supervisor(supervisor) => Supervisor::key(&supervisor.repo),
            Self::Asleep => Self::ASLEEP_KEY.into(),
            Self::SharedPaths(shared) => SharedPaths::key(&shared.repo),
            Self::Undecodable => String::new(),
        }
    }

    /// Decodes a record. One that fails to decode makes the board incomplete only if it is of a kind that this build
    /// shows.
    pub fn decode(key: &str, bytes: &[u8]) -> Option<Self> {
        const SHOWN: [&str; 7] = ["claim", "session", "footprint", "provisional", "message", "duty", "hooks"];
        let is_shown = key.split_once('/').is_some_and(|(kind, _)| SHOWN.contains(&kind));
        crate::codec::decode(bytes).ok().or(is_shown.then_some(Self::Undecodable))
    }

    pub fn message_key(id: u64) -> String {
        format!("message/{id}")
    }

    pub fn full_inbox_key(session: &Name) -> String {
        format!("full-inbox/{}", session.key())
    }

    pub fn claim_key(id: &ClaimId) -> String {
        format!("claim/{id}")
    }

    pub fn footprint_key(place: &Place) -> String {
        match place.checkout.is_empty() {
            true => format!("footprint/{}/{}", place.repo, place.branch),
            false => format!("footprint/{}", place.checkout),
        }
    }

    pub fn session_key(name: &Name) -> String {
        format!("session/{}", name.key())
    }

    pub(super) fn targets(&self) -> Option<Targets> {
        match self {
            Self::Claim(claim) => Some(claim.targets.clone()),
            Self::Footprint(footprint) => {
                Some(Targets::of_paths(footprint.place.repo.clone(), footprint.paths.clone()))
            }
            _ => None,
        }
    }
}

impl Footprint {
    pub fn side(&self) -> Side {
        Side::new(self.lines.clone(), self.paths.iter().map(Target::path))
    }

    pub fn editors_of<'a>(&'a self, path: &Target) -> impl Iterator<Item = &'a Name> {
        self.editors
            .iter()
            .filter(|(_, edited)| edited.iter().any(|file| file.overlaps(path)))
            .map(|(editor, _)| editor)
    }

    /// Whether `owner` works in this checkout, or on this branch while it is not checked out.
    pub fn is_where(&self, node: &NodeId, owner: &Owner) -> bool {
        let here = if self.place.checkout.is_empty() {
            self.place.branch == owner.place.branch && self.place.repo == owner.place.repo
        } else {
            self.place.checkout == owner.place.checkout
        };
        *node == owner.session.node && here
    }
}
