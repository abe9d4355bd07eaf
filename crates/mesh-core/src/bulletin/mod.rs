//! What gossip carries, decoded and indexed: advisory claims, sessions, footprints, messages and duties.
//!
//! Readers work on clones, so every table is a persistent map: a clone shares it, and a write copies one path of it.

mod records;

use std::sync::Arc;

use imbl::OrdMap;

pub use self::records::{Footprint, Message, Notice, Provisional, Receipt, Record, SharedPaths};
use crate::claim::{Claim, ClaimIndex, Targets};
use crate::ids::{ClaimId, NodeId};
use crate::level::{self, Announcement, Level};
use crate::merge_queue::Report;
use crate::session::{Name, Session, SessionId};
use crate::supervisor::Supervisor;
use crate::target::{Budget, Target};
use crate::watchdog::timeline::Span;
use crate::watchdog::{Duty, MissingHooks, Nudge};

/// Records are filed by key first, so that each kind is one range.
type RecordKey = (Arc<str>, NodeId);

#[derive(Debug, Clone, Default)]
pub struct Bulletin {
    records: OrdMap<RecordKey, Arc<Record>>,
    /// An index by owner, so that listing one node's records costs the same in a mesh of any size.
    by_owner: OrdMap<(NodeId, Arc<str>), Arc<Record>>,
    by_target: ClaimIndex<RecordKey>,
    claims: usize,
    undecodable: OrdMap<NodeId, usize>,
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

    /// Whether `owner` has said that it goes to sleep, and not yet that it has woken.
    pub fn is_asleep(&self, owner: &NodeId) -> bool {
        self.get(owner, Record::ASLEEP_KEY).is_some()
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
        supervisors: Supervisor under "supervisor/",
        shared_paths: SharedPaths under "shared/",
    }

    /// The report that the node of `claim` gives for it.
    pub fn landing(&self, claim: &Claim) -> Option<&Report> {
        as_landing(self.get(&claim.owner.session.node, &Report::key(&claim.id))?)
    }

    pub fn landings_of(&self, owner: NodeId) -> impl Iterator<Item = &Report> {
        self.owned_under(owner, "landing/").filter_map(as_landing)
    }

    pub fn session(&self, id: &SessionId) -> Option<&Session> {
        as_session(self.get(&id.node, &Record::session_key(&id.name))?)
    }

    fn overlapping(&self, targets: &Targets) -> impl Iterator<Item = (NodeId, &Record)> + use<'_> {
        self.by_target.overlapping(targets).into_iter().filter_map(|slot| Some((slot.1, &**self.records.get(&slot)?)))
    }

    pub(crate) fn charge(&self, targets: &Targets, budget: &Budget) {
        self.by_target.charge(targets, budget);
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

fn as_landing(record: &Record) -> Option<&Report> {
    match record {
        Record::Landing(report) => Some(report),
        _ => None,
    }
}

fn as_footprint((node, record): (NodeId, &Record)) -> Option<(NodeId, &Footprint)> {
    match record {
        Record::Footprint(footprint) => Some((node, footprint)),
        _ => None,
    }
}
