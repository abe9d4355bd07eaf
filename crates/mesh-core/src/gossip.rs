//! Each node's records, copied to every other node.
//!
//! Only a record's owner writes it, so versions never conflict. A copy moves by a delta that starts where the copy
//! ends, or by the owner's whole state. Nothing deleted comes back. A copy is some past state of its owner, except
//! in the middle of a long delta, when it lacks the records that changed again later.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::ids::NodeId;

/// A peer that has missed more deletions than this gets the whole state.
const DELETIONS_KEPT: usize = 1_024;
/// About how much is sent or stored at a time. One record may be larger.
pub const PIECE_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub incarnation: u64,
    pub seq: u64,
}

/// The latest version that a node holds of each owner's records. Its size depends only on the number of nodes.
pub type Digest = BTreeMap<NodeId, Version>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delta {
    pub owner: NodeId,
    pub version: Version,
    /// The sequence number that it continues from; `None` for the whole state.
    pub after: Option<u64>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub key: String,
    pub seq: u64,
    /// `None` once deleted.
    pub value: Option<ByteBuf>,
}

impl Entry {
    pub fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, |value| value.len())
    }
}

/// A delta that is yet to be sent. It shares its records with the copy, so it is small however large they are.
#[derive(Debug, Clone)]
pub struct Outgoing {
    pub owner: NodeId,
    pub version: Version,
    after: Option<u64>,
    entries: Vec<Arc<Entry>>,
}

impl Outgoing {
    pub fn size(&self) -> usize {
        self.entries.iter().map(|entry| entry.size()).sum()
    }

    /// Whether it is larger than one piece.
    pub fn needs_parts(&self) -> bool {
        fitting(&self.entries, PIECE_BYTES) < self.entries.len()
    }

    pub fn to_delta(&self) -> Delta {
        self.with(&self.entries)
    }

    /// Its entries, one piece at a time. They may be merged only once they are joined again.
    pub fn parts(&self) -> impl Iterator<Item = Delta> {
        let mut rest = self.entries.as_slice();
        std::iter::from_fn(move || {
            let part = rest.split_off(..fitting(rest, PIECE_BYTES)).filter(|part| !part.is_empty())?;
            Some(self.with(part))
        })
    }

    fn with(&self, entries: &[Arc<Entry>]) -> Delta {
        let entries = entries.iter().map(|entry| Entry::clone(entry)).collect();
        Delta { owner: self.owner, version: self.version, after: self.after, entries }
    }
}

/// How many of `entries` it takes to reach `bytes`, or all.
fn fitting(entries: &[Arc<Entry>], bytes: usize) -> usize {
    let mut size = 0;
    let fills_piece = |entry: &Arc<Entry>| {
        size += entry.size();
        size >= bytes
    };
    entries.iter().position(fills_piece).map_or(entries.len(), |last| last + 1)
}

/// What merging a delta did.
#[derive(Debug, PartialEq, Eq)]
pub enum Merged {
    /// The records that now differ; none if the delta was old.
    Changed(Vec<Entry>),
    /// Nothing: something before it was missed, and a digest exchange is needed.
    Gap,
}

#[derive(Debug, Clone, Default)]
struct OwnerState {
    version: Version,
    /// Deletions up to this sequence number are forgotten.
    floor: u64,
    seq_of: BTreeMap<String, u64>,
    entries: BTreeMap<u64, Arc<Entry>>,
    deletions: std::collections::BTreeSet<u64>,
}

impl OwnerState {
    fn put(&mut self, entry: Arc<Entry>) {
        if let Some(replaced) = self.seq_of.insert(entry.key.clone(), entry.seq) {
            self.entries.remove(&replaced);
            self.deletions.remove(&replaced);
        }
        if entry.value.is_none() {
            self.deletions.insert(entry.seq);
        }
        self.entries.insert(entry.seq, entry);
        if self.deletions.len() > DELETIONS_KEPT
            && let Some(oldest) = self.deletions.pop_first().and_then(|seq| self.entries.remove(&seq))
        {
            self.seq_of.remove(&oldest.key);
            self.floor = self.floor.max(oldest.seq);
        }
    }

    fn value(&self, key: &str) -> Option<&ByteBuf> {
        self.entries.get(self.seq_of.get(key)?)?.value.as_ref()
    }

    fn live(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.values().filter(|entry| entry.value.is_some())
    }
}

#[derive(Debug, Clone)]
pub struct Gossip {
    me: NodeId,
    copies: BTreeMap<NodeId, OwnerState>,
    /// The newest version heard of for each owner, until it has arrived.
    heard: Digest,
}

impl Gossip {
    /// `incarnation` must be higher than at any earlier start that the node remembers.
    pub fn new(me: NodeId, incarnation: u64) -> Self {
        let own = OwnerState { version: Version { incarnation, seq: 0 }, ..OwnerState::default() };
        Self { me, copies: [(me, own)].into(), heard: Digest::new() }
    }

    pub fn version(&self, owner: &NodeId) -> Version {
        self.copies.get(owner).map(|copy| copy.version).unwrap_or_default()
    }

    /// Writes or deletes one of this node's own records.
    pub fn write(&mut self, key: &str, value: Option<Vec<u8>>) {
        let own = self.copies.entry(self.me).or_default();
        let value = value.map(ByteBuf::from);
        if own.value(key) != value.as_ref() {
            own.version.seq += 1;
            own.put(Arc::new(Entry { key: key.to_owned(), seq: own.version.seq, value }));
        }
    }

    pub fn records(&self, owner: &NodeId) -> impl Iterator<Item = &Entry> + use<'_> {
        self.copies.get(owner).into_iter().flat_map(OwnerState::live).map(|entry| &**entry)
    }

    pub fn value(&self, owner: &NodeId, key: &str) -> Option<&ByteBuf> {
        self.copies.get(owner)?.value(key)
    }

    pub fn digest(&self) -> Digest {
        self.copies.iter().map(|(owner, copy)| (*owner, copy.version)).collect()
    }

    /// Notes that `version` of `owner` exists. If a peer knows a later version of this node than it has itself (say
    /// after a restore), this node takes a higher incarnation, so that its current records win.
    pub fn hear(&mut self, owner: NodeId, version: Version) {
        if version <= self.version(&owner) {
            return;
        }
        if owner != self.me {
            let heard = self.heard.entry(owner).or_default();
            *heard = version.max(*heard);
        } else if let Some(own) = self.copies.get_mut(&owner) {
            own.version.incarnation = version.incarnation.saturating_add(1);
        }
    }

    /// Whether a newer state of `owner` is known to exist than the one held.
    pub fn lags(&self, owner: &NodeId) -> bool {
        !self.copies.contains_key(owner) || self.heard.contains_key(owner)
    }

    /// The members whose latest records have not arrived. `members` must be sorted.
    pub fn lagging(&self, members: &[NodeId]) -> std::collections::BTreeSet<NodeId> {
        let none_lags = self.heard.is_empty() && self.copies.keys().eq(members);
        members.iter().copied().filter(|member| !none_lags && self.lags(member)).collect()
    }

    /// The changes to `owner`'s records that a peer at version `theirs` is missing.
    pub fn delta(&self, owner: &NodeId, theirs: Version) -> Option<Delta> {
        Some(self.missing(owner, theirs)?.to_delta())
    }

    /// The same, but only about the first `bytes` if it continues their copy. The next follows from its version.
    pub fn next_delta(&self, owner: &NodeId, theirs: Version, bytes: usize) -> Option<Outgoing> {
        let mut delta = self.missing(owner, theirs)?;
        let count = fitting(&delta.entries, bytes);
        if delta.after.is_some() && count < delta.entries.len() {
            delta.entries.truncate(count);
            delta.version.seq = delta.entries.last()?.seq;
        }
        Some(delta)
    }

    fn missing(&self, owner: &NodeId, theirs: Version) -> Option<Outgoing> {
        let copy = self.copies.get(owner).filter(|copy| copy.version > theirs)?;
        let continues = theirs.incarnation == copy.version.incarnation && theirs.seq >= copy.floor;
        let entries = match continues {
            true => copy.entries.range(theirs.seq + 1..).map(|(_, entry)| entry.clone()).collect(),
            false => copy.live().cloned().collect(),
        };
        Some(Outgoing { owner: *owner, version: copy.version, after: continues.then_some(theirs.seq), entries })
    }

    /// Everything that a peer with `digest` lacks.
    pub fn deltas(&self, digest: &Digest) -> impl Iterator<Item = Delta> {
        self.copies.keys().filter_map(|owner| self.delta(owner, digest.get(owner).copied().unwrap_or_default()))
    }

    pub fn merge(&mut self, delta: Delta) -> Merged {
        match self.take_in(delta) {
            Some(changes) => Merged::Changed(changes.into_iter().map(Arc::unwrap_or_clone).collect()),
            None => Merged::Gap,
        }
    }

    /// The same without copying the records that now differ. `None` for a gap.
    pub fn take_in(&mut self, delta: Delta) -> Option<Vec<Arc<Entry>>> {
        let owner = delta.owner;
        self.hear(owner, delta.version);
        let changes = self.apply_delta(delta);
        if self.heard.get(&owner).is_some_and(|heard| *heard <= self.version(&owner)) {
            self.heard.remove(&owner);
        }
        changes
    }

    fn apply_delta(&mut self, delta: Delta) -> Option<Vec<Arc<Entry>>> {
        let held = self.version(&delta.owner);
        if delta.owner == self.me || delta.version <= held {
            return Some(Vec::new());
        }
        let Some(after) = delta.after else {
            return Some(self.replace(delta));
        };
        let continues = held.incarnation == delta.version.incarnation && after <= held.seq;
        let copy = self.copies.get_mut(&delta.owner).filter(|_| continues)?;
        let news: Vec<_> = delta.entries.into_iter().filter(|entry| entry.seq > held.seq).map(Arc::new).collect();
        news.iter().for_each(|entry| copy.put(entry.clone()));
        copy.version = delta.version;
        Some(news)
    }

    fn replace(&mut self, whole: Delta) -> Vec<Arc<Entry>> {
        let mut copy = OwnerState { version: whole.version, floor: whole.version.seq, ..OwnerState::default() };
        whole.entries.into_iter().for_each(|entry| copy.put(Arc::new(entry)));
        let old = self.copies.remove(&whole.owner).unwrap_or_default();
        let deleted = old.live().filter(|entry| copy.value(&entry.key).is_none());
        let deleted = deleted.map(|entry| Entry { key: entry.key.clone(), seq: whole.version.seq, value: None });
        let written = copy.live().filter(|entry| old.value(&entry.key) != entry.value.as_ref()).cloned();
        let changes = deleted.map(Arc::new).chain(written).collect();
        self.copies.insert(whole.owner, copy);
        changes
    }

    /// Drops the copy of a node that has left the mesh.
    pub fn forget(&mut self, owner: &NodeId) {
        if *owner != self.me {
            self.copies.remove(owner);
            self.heard.remove(owner);
        }
    }
}
