//! Each node's records, copied to every other node.
//!
//! Only a record's owner writes it, so versions never conflict. A copy is always some past state of its owner: it
//! moves by a delta that starts where the copy ends, or by the owner's whole state. Nothing deleted comes back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::ids::NodeId;

/// A peer that has missed more deletions than this gets the whole state.
const DELETIONS_KEPT: usize = 1_024;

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
    entries: BTreeMap<u64, Entry>,
    deletions: std::collections::BTreeSet<u64>,
}

impl OwnerState {
    fn put(&mut self, entry: Entry) {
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

    fn live(&self) -> impl Iterator<Item = &Entry> {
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
            own.put(Entry { key: key.to_owned(), seq: own.version.seq, value });
        }
    }

    pub fn records(&self, owner: &NodeId) -> impl Iterator<Item = &Entry> + use<'_> {
        self.copies.get(owner).into_iter().flat_map(OwnerState::live)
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
        let copy = self.copies.get(owner).filter(|copy| copy.version > theirs)?;
        let continues = theirs.incarnation == copy.version.incarnation && theirs.seq >= copy.floor;
        let entries = match continues {
            true => copy.entries.range(theirs.seq + 1..).map(|(_, entry)| entry.clone()).collect(),
            false => copy.live().cloned().collect(),
        };
        Some(Delta { owner: *owner, version: copy.version, after: continues.then_some(theirs.seq), entries })
    }

    /// Everything that a peer with `digest` lacks.
    pub fn deltas(&self, digest: &Digest) -> impl Iterator<Item = Delta> {
        self.copies.keys().filter_map(|owner| self.delta(owner, digest.get(owner).copied().unwrap_or_default()))
    }

    pub fn merge(&mut self, delta: Delta) -> Merged {
        let owner = delta.owner;
        self.hear(owner, delta.version);
        let merged = self.apply_delta(delta);
        if self.heard.get(&owner).is_some_and(|heard| *heard <= self.version(&owner)) {
            self.heard.remove(&owner);
        }
        merged
    }

    fn apply_delta(&mut self, delta: Delta) -> Merged {
        let held = self.version(&delta.owner);
        if delta.owner == self.me || delta.version <= held {
            return Merged::Changed(Vec::new());
        }
        let Some(after) = delta.after else {
            return Merged::Changed(self.replace(delta));
        };
        let continues = held.incarnation == delta.version.incarnation && after <= held.seq;
        let Some(copy) = self.copies.get_mut(&delta.owner).filter(|_| continues) else {
            return Merged::Gap;
        };
        let news: Vec<_> = delta.entries.into_iter().filter(|entry| entry.seq > held.seq).collect();
        news.iter().for_each(|entry| copy.put(entry.clone()));
        copy.version = delta.version;
        Merged::Changed(news)
    }

    fn replace(&mut self, whole: Delta) -> Vec<Entry> {
        let mut copy = OwnerState { version: whole.version, floor: whole.version.seq, ..OwnerState::default() };
        whole.entries.into_iter().for_each(|entry| copy.put(entry));
        let old = self.copies.remove(&whole.owner).unwrap_or_default();
        let deleted = old.live().filter(|entry| copy.value(&entry.key).is_none());
        let deleted = deleted.map(|entry| Entry { key: entry.key.clone(), seq: whole.version.seq, value: None });
        let written = copy.live().filter(|entry| old.value(&entry.key) != entry.value.as_ref()).cloned();
        let changes = deleted.chain(written).collect();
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
