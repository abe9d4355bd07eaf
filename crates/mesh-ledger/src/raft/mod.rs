//! Everything that names an openraft type. None of them reaches the disk, the wire or another crate.

mod log_store;
mod machine;
mod network;
mod runtime;
mod stored;
mod voter;

use std::fmt;
use std::sync::Arc;

use mesh_core::ids::NodeId;
use mesh_core::ledger::{Outcome, Request};

pub(crate) use self::network::{RaftCall, RaftReply};
pub(crate) use self::stored::logged_steps;
pub(crate) use self::voter::{Leading, MetricsChanges, Voter, erase_log, has_log};

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Proposal,
        R = Option<Outcome>,
        Node = Key,
        AsyncRuntime = runtime::SeededTokio,
);

#[derive(Debug, Clone)]
pub(crate) struct Proposal(Arc<Request>);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {} of {}", self.0.id.seq, self.0.node)
    }
}

/// Which member sits behind a Raft id. Raft's own log knows it even when the ledger has yet to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(NodeId);

impl Default for Key {
    fn default() -> Self {
        Self(NodeId([0; 32]))
    }
}

#[cfg(test)]
mod tests {
    use mesh_core::ids::MeshId;
    use mesh_core::ledger::{Ledger, Profile};
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};
    use tempfile::TempDir;

    use super::log_store::LogStore;
    use super::machine::Machine;
    use super::*;
    use crate::marks::Marks;
    use crate::replica::Replica;
    use crate::{Disk, RedbDisk, Replicated};

    struct OnRedb;

    impl StoreBuilder<Types, LogStore, Machine, TempDir> for OnRedb {
        async fn build(&self) -> Result<(TempDir, LogStore, Machine), StorageError<Types>> {
            let folder = TempDir::new().unwrap();
            let path = folder.path().join("state.redb");
            let profile = Profile {
                name: "n".into(),
                raft_id: 1,
                addresses: vec![],
                anchor: false,
                ephemeral: false,
                battery: false,
            };
            let ledger = Ledger::found(MeshId { id: 1, epoch: 0 }, NodeId([1; 32]), profile);
            RedbDisk::create(&path, &Replicated::start_from(&ledger, 1, None)).unwrap();
            let disk: Arc<dyn Disk> = Arc::new(RedbDisk::open(&path).unwrap());
            let marks = Arc::new(Marks::default().into());
            let machine =
                Machine::load(Arc::new(Replica::load(disk.clone(), mesh_core::level::HIGHEST).unwrap()), &*disk)
                    .unwrap();
            Ok((folder, LogStore::load(disk, marks).unwrap().0, machine))
        }
    }

    #[tokio::test]
    async fn the_store_passes_openrafts_own_suite() {
        Suite::test_all(OnRedb).await.unwrap();
    }
}
