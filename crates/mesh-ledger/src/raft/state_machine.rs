//! Hands Raft's committed entries to the replica.
//!
//! The replica may be ahead of Raft, having heard the same entries another way. So a snapshot is the ledger as it now
//! stands, under the id of the last entry that Raft knows it to contain.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership};
use parking_lot::Mutex;

use super::Types;
use super::stored::{StoredSnapshotMeta, step_of};
use crate::disk::{Disk, Write};
use crate::replica::Replica;

pub(super) const SNAPSHOT_META: &str = "raft_snapshot";

/// A snapshot's ledger. Raft asks for snapshots far more often than it sends one, so ours is encoded only then.
pub(crate) enum SnapshotData {
    Own(Arc<Replica>),
    Received(Vec<u8>),
}

impl SnapshotData {
    pub async fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Own(replica) => replica.encode(replica.ledger()).await,
            Self::Received(bytes) => Ok(bytes),
        }
    }
}

#[derive(Clone)]
pub(crate) struct StateMachine {
    replica: Arc<Replica>,
    /// The last entry and the last membership that Raft has handed over.
    applied: SnapshotMetaOf<Types>,
    stored_snapshot: Arc<Mutex<Option<SnapshotMetaOf<Types>>>>,
    /// Orders the writes of snapshots, since a builder is a clone that runs beside the state machine.
    store_lock: Arc<tokio::sync::Mutex<()>>,
}

impl StateMachine {
    pub(super) fn load(replica: Arc<Replica>, disk: &dyn Disk) -> io::Result<Self> {
        let snapshot =
            disk.meta::<StoredSnapshotMeta>(SNAPSHOT_META)?.map(StoredSnapshotMeta::into_raft).transpose()?;
        let applied = snapshot.clone().unwrap_or_default();
        Ok(Self { replica, applied, stored_snapshot: Arc::new(snapshot.into()), store_lock: Arc::default() })
    }

    fn check_not_halted(&self) -> io::Result<()> {
        if self.replica.is_halted() { Err(io::Error::other("the ledger has halted")) } else { Ok(()) }
    }

    async fn store_snapshot(&self) -> io::Result<()> {
        let _in_order = self.store_lock.lock().await;
        // A snapshot that was slow to build must not replace one installed meanwhile.
        let stored = self.stored_snapshot.lock().as_ref().and_then(|stored| stored.last_log_id);
        if stored <= self.applied.last_log_id {
            self.replica.save(vec![Write::meta(SNAPSHOT_META, &StoredSnapshotMeta::from(&self.applied))]).await?;
            *self.stored_snapshot.lock() = Some(self.applied.clone());
        }
        Ok(())
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        self.store_snapshot().await?;
        Ok(Snapshot { meta: self.applied.clone(), snapshot: SnapshotData::Own(self.replica.clone()) })
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + openraft::OptionalSend,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            if let EntryPayload::Membership(membership) = &entry.payload {
                self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership.clone());
            }
            self.applied.last_log_id = Some(entry.log_id);

            let outcome = self.replica.apply(step_of(entry));
            // Raft must not count the entry as applied, or it would drop it from the log with the next snapshot.
            self.check_not_halted()?;
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, snapshot: SnapshotData) -> io::Result<()> {
        self.replica.install(snapshot.into_bytes().await?).await?;
        self.check_not_halted()?;

        self.applied = meta.clone();
        self.store_snapshot().await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        let meta = self.stored_snapshot.lock().clone();
        Ok(meta.map(|meta| Snapshot { meta, snapshot: SnapshotData::Own(self.replica.clone()) }))
    }
}
