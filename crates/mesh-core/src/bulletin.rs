//! What gossip carries, decoded and indexed: advisory claims, sessions, footprints, messages and duties.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::claim::{Claim, ClaimIndex, Owner, Targets};
use crate::event::Event;
use crate::ids::{ClaimId, NodeId};
use crate::ledger::Reservation;
use crate::level::{self, Announcement, Level};
use crate::session::{Name, Place, Session, SessionId};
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
    /// Which meshctl its node runs, as an [`Announcement`].
    Version(String),
    /// This session of its node has as many unread messages as are kept. Not gossiped at level 1.
    FullInbox(Name),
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
    /// For the answer to a nudge, the id of that.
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
            Self::Undecodable => String::new(),
        }
    }

    /// A record that is no part of what this build shows, such as one of a later kind, leaves the board complete.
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

    fn targets(&self) -> Option<Targets> {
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

/// Records are filed by key first, so that each kind is one range.
type Slot = (Arc<str>, NodeId);

#[derive(Debug, Clone, Default)]
pub struct Bulletin {
    records: BTreeMap<Slot, Arc<Record>>,
    /// So that a node's rounds over its own records cost the same in a mesh of any size.
    by_owner: BTreeMap<(NodeId, Arc<str>), Arc<Record>>,
    by_target: ClaimIndex<Slot>,
    claims: usize,
    undecodable: BTreeMap<NodeId, usize>,
}

/// Defines a method that lists one kind of record, each with its node.
macro_rules! records_of_kind {
    ($($name:ident: $kind:ident under $prefix:literal),* $(,)?) => {$(
        pub fn $name(&self) -> impl Iterator<Item = (NodeId, &$kind)> {
            self.under($prefix.into()).filter_map(|(node, record)| match record {
                Record::$kind(found) => Some((node, found)),
                _ => None,
            })
        }
    )*};
}

impl Bulletin {
    /// Writes or deletes a record, and returns the one that it replaces.
    pub fn set(&mut self, owner: NodeId, key: &str, record: Option<Arc<Record>>) -> Option<Arc<Record>> {
        let slot = (Arc::from(key), owner);
        let old = self.records.remove(&slot);
        if let Some(old) = &old {
            old.targets().inspect(|targets| self.by_target.remove(&slot, targets));
            self.tally(owner, old, -1);
            self.by_owner.remove(&(owner, slot.0.clone()));
        }
        if let Some(record) = record {
            record.targets().inspect(|targets| self.by_target.insert(&slot, targets));
            self.tally(owner, &record, 1);
            self.by_owner.insert((owner, slot.0.clone()), record.clone());
            self.records.insert(slot, record);
        }
        old
    }

    fn tally(&mut self, owner: NodeId, record: &Record, change: isize) {
        let count = match record {
            Record::Claim(_) => &mut self.claims,
            Record::Undecodable => self.undecodable.entry(owner).or_default(),
            _ => return,
        };
        *count = count.saturating_add_signed(change);
    }

    pub fn get(&self, owner: &NodeId, key: &str) -> Option<&Arc<Record>> {
        self.records.get(&(Arc::from(key), *owner))
    }

    pub fn announcement(&self, owner: &NodeId) -> Option<Announcement<'_>> {
        match &**self.get(owner, Record::VERSION_KEY)? {
            Record::Version(text) => Some(Announcement::decode(text)),
            _ => None,
        }
    }

    /// The highest rule level that `owner` is known to understand.
    pub fn level_of(&self, owner: &NodeId) -> Level {
        self.announcement(owner).map_or(level::FIRST, |announced| announced.level)
    }

    pub fn claim_count(&self) -> usize {
        self.claims
    }

    pub fn has_undecodable(&self, owner: &NodeId) -> bool {
        self.undecodable.get(owner).is_some_and(|count| *count > 0)
    }

    fn under(&self, prefix: String) -> impl Iterator<Item = (NodeId, &Record)> {
        let start = (Arc::from(prefix.as_str()), NodeId([0; 32]));
        let found = self.records.range(start..).take_while(move |((key, _), _)| key.starts_with(&prefix));
        found.map(|((_, owner), record)| (*owner, &**record))
    }

    fn owned_under(&self, owner: NodeId, prefix: &'static str) -> impl Iterator<Item = &Record> {
        let found = self.by_owner.range((owner, Arc::from(prefix))..);
        found.take_while(move |((node, key), _)| *node == owner && key.starts_with(prefix)).map(|(_, record)| &**record)
    }

    pub fn claims_of(&self, owner: NodeId) -> impl Iterator<Item = &Claim> {
        self.owned_under(owner, "claim/").filter_map(as_claim)
    }

    pub fn sessions_of(&self, owner: NodeId) -> impl Iterator<Item = &Session> {
        self.owned_under(owner, "session/").filter_map(as_session)
    }

    pub fn full_inboxes_of(&self, owner: NodeId) -> impl Iterator<Item = &Name> {
        self.owned_under(owner, "full-inbox/").filter_map(|record| match record {
            Record::FullInbox(session) => Some(session),
            _ => None,
        })
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.under("claim/".into()).filter_map(|(_, record)| as_claim(record))
    }

    pub fn claim(&self, id: &ClaimId) -> Option<&Claim> {
        self.under(Record::claim_key(id)).find_map(|(_, record)| as_claim(record))
    }

    records_of_kind! {
        sessions: Session under "session/",
        footprints: Footprint under "footprint/",
        provisionals: Provisional under "provisional/",
        messages: Message under "message/",
        receipts: Receipt under "receipt/",
        duties: Duty under "duty/",
        nudges: Nudge under "nudge/",
        notices: Notice under "notice/",
        spans: Span under "span/",
        missing_hooks: MissingHooks under "hooks/",
    }

    pub fn session(&self, id: &SessionId) -> Option<&Session> {
        as_session(self.get(&id.node, &Record::session_key(&id.name))?)
    }

    fn overlapping(&self, targets: &Targets) -> impl Iterator<Item = (NodeId, &Record)> + use<'_> {
        self.by_target.overlapping(targets).into_iter().filter_map(|slot| Some((slot.1, &**self.records.get(&slot)?)))
    }

    pub fn claims_over(&self, targets: &Targets) -> impl Iterator<Item = &Claim> + use<'_> {
        self.overlapping(targets).filter_map(|(_, record)| as_claim(record))
    }

    pub fn footprints_over(&self, targets: &Targets) -> impl Iterator<Item = (NodeId, &Footprint)> + use<'_> {
        self.overlapping(targets).filter_map(as_footprint)
    }

    /// The paths inside `claim` where its holder has changes that have not landed.
    pub fn unlanded(&self, claim: &Claim) -> Vec<Target> {
        let theirs = self.footprints_over(&claim.targets).filter(|(node, footprint)| {
            let session = &claim.owner.session;
            footprint.is_where(node, &claim.owner)
                || (*node == session.node && footprint.editors.contains_key(&session.name))
        });
        let inside = |path: &&Target| claim.targets.paths.iter().any(|target| target.overlaps(path));
        theirs.flat_map(|(_, footprint)| &footprint.paths).filter(inside).cloned().collect()
    }
}

fn as_claim(record: &Record) -> Option<&Claim> {
    match record {
        Record::Claim(claim) => Some(claim),
        _ => None,
    }
}

fn as_session(record: &Record) -> Option<&Session> {
    match record {
        Record::Session(session) => Some(session),
        _ => None,
    }
}

fn as_footprint((node, record): (NodeId, &Record)) -> Option<(NodeId, &Footprint)> {
    match record {
        Record::Footprint(footprint) => Some((node, footprint)),
        _ => None,
    }
}
