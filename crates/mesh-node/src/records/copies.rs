//! The stored copies of other nodes' records, by which an absent node's claims are still listed after a restart.
//!
//! Each record is written once, under its sequence number, and only a piece's worth at a time: the ledger waits for the
//! same disk. A copy's manifest is written last, so a crash leaves the copy as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mesh_core::gossip::{Delta, Entry, Gossip, PIECE_BYTES, Version};
use mesh_core::ids::NodeId;
use mesh_ledger::Write;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::store::{Collection, Store};

const MANIFESTS: Collection = Collection("copy");
const RECORDS: Collection = Collection("copied");
/// Format 2 stored each copy as one value.
const WHOLE_COPIES: Collection = Collection("peer");

#[derive(Serialize, Deserialize)]
struct Manifest {
    owner: NodeId,
    version: Version,
    seqs: Vec<u64>,
}

pub(super) struct Copies {
    /// For each owner, the versions at which the records on disk were written.
    stored: BTreeMap<NodeId, BTreeSet<Version>>,
    store: Arc<Store>,
}

/// Writes that go to the disk together, and what they make of [`Copies::stored`].
#[derive(Default)]
struct Piece {
    writes: Vec<Write>,
    size: usize,
    stored: Vec<(NodeId, BTreeSet<Version>)>,
}

impl Copies {
    pub fn load(store: &Arc<Store>) -> Result<(Self, Vec<Delta>)> {
        let mut records = store.load::<Entry>(RECORDS)?;
        let mut wholes = Vec::from_iter(store.load::<Delta>(WHOLE_COPIES)?.into_values());
        let mut stored = BTreeMap::new();
        for Manifest { owner, version, seqs } in store.load::<Manifest>(MANIFESTS)?.into_values() {
            let listed: BTreeSet<_> = seqs.into_iter().map(|seq| Version { seq, ..version }).collect();
            let names: Vec<_> = listed.iter().map(|written| name_of(owner, *written)).collect();
            if !names.iter().all(|name| records.contains_key(name)) {
                tracing::warn!(peer = %owner, "the stored copy of a peer's records is not whole, so it is fetched anew");
                continue;
            }
            let entries = names.iter().filter_map(|name| records.remove(name)).collect();
            wholes.push(Delta { owner, version, after: None, entries });
            stored.insert(owner, listed);
        }

        // A crash left these before their manifest. The deletes go ahead of any later write under the same name.
        store.stage(records.keys().map(|name| RECORDS.delete(name)));
        Ok((Self { stored, store: store.clone() }, wholes))
    }

    /// Brings the stored copies of `owners` up to date.
    pub async fn save(&mut self, mut owners: BTreeSet<NodeId>, gossip: &Mutex<Gossip>) -> Result<()> {
        while !owners.is_empty() {
            let mut piece = Piece::default();
            while let Some(owner) = owners.first().copied().filter(|_| piece.size < PIECE_BYTES) {
                if self.add_copy(&mut piece, owner, &gossip.lock()) {
                    owners.remove(&owner);
                }
            }

            self.store.commit(piece.writes).await?;
            self.stored.extend(piece.stored);
            self.stored.retain(|_, stored| !stored.is_empty());
        }
        Ok(())
    }

    /// Adds as much of one copy as there is room for. Returns whether that was all.
    fn add_copy(&self, piece: &mut Piece, owner: NodeId, gossip: &Gossip) -> bool {
        let version = gossip.version(&owner);
        let written_at = |entry: &Entry| Version { seq: entry.seq, ..version };
        let mut stored = self.stored.get(&owner).cloned().unwrap_or_default();

        for entry in gossip.records(&owner) {
            if piece.size >= PIECE_BYTES {
                piece.stored.push((owner, stored));
                return false;
            }
            if stored.insert(written_at(entry)) {
                piece.writes.push(RECORDS.put(&name_of(owner, written_at(entry)), entry));
                piece.size += entry.size();
            }
        }

        let live: BTreeSet<_> = gossip.records(&owner).map(written_at).collect();
        let manifest = Manifest { owner, version, seqs: live.iter().map(|written| written.seq).collect() };
        let is_forgotten = version == Version::default();
        piece.writes.push(MANIFESTS.set(&owner.hex(), (!is_forgotten).then_some(&manifest)));
        piece.writes.push(WHOLE_COPIES.delete(&owner.hex()));
        piece.writes.extend(stored.difference(&live).map(|gone| RECORDS.delete(&name_of(owner, *gone))));
        piece.stored.push((owner, live));
        true
    }
}

fn name_of(owner: NodeId, written: Version) -> String {
    format!("{}/{:x}/{:x}", owner.hex(), written.incarnation, written.seq)
}
