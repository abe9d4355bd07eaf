//! Everything that names an openraft type. None of them reaches the disk, the wire or another crate.

mod instance;
mod log_store;
mod messages;
mod metrics;
mod network;
mod runtime;
mod state_machine;
mod stored;
mod ticks;

use std::sync::Arc;
use std::{fmt, io};

use mesh_core::ids::NodeId;
use mesh_core::ledger::{Outcome, Request};

pub(crate) use self::instance::{LeaderAnswer, RaftInstance};
pub(crate) use self::messages::{RaftCall, RaftReply};
pub(crate) use self::metrics::{LeaderState, MetricsChanges};
pub(crate) use self::stored::logged_steps;
use crate::disk::{Disk, Table, Write};

type Raft = openraft::Raft<Types, state_machine::StateMachine>;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Proposal,
        R = Option<Outcome>,
        Node = NodeKey,
        AsyncRuntime = runtime::SeededTokio,
);

#[derive(Debug, Clone)]
pub(crate) struct Proposal(Arc<Request>);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {} of {}", self.0.id.seq, self.0.node)
    }
}

/// Which member has a Raft id. Raft's own log knows it even when the ledger has yet to be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NodeKey(NodeId);

impl Default for NodeKey {
    fn default() -> Self {
        Self(NodeId([0; 32]))
    }
}

/// Whether Raft has ever stored anything under the present id.
pub(crate) fn has_log(disk: &dyn Disk) -> io::Result<bool> {
    Ok(disk.get(Table::Meta, log_store::VOTE.as_bytes())?.is_some())
}

/// The writes that remove all of Raft's state. The ledger stays.
pub(crate) fn erase_log() -> Vec<Write> {
    vec![
        Write::Delete(Table::Meta, log_store::VOTE.into()),
        Write::Delete(Table::Meta, log_store::PURGED.into()),
        Write::Delete(Table::Meta, state_machine::SNAPSHOT_META.into()),
        Write::DeleteRange(Table::Log, 0, u64::MAX),
    ]
}

#[cfg(test)]
mod tests {
    use mesh_core::ids::MeshId;
    use mesh_core::ledger::{Ledger, Profile};
    use mesh_core::level;
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};
    use tempfile::TempDir;

    use super::log_store::LogStore;
    use super::state_machine::StateMachine;
    use super::*;
    use crate::replica::Replica;
    use crate::watermarks::Watermarks;
    use crate::{RedbDisk, Replicated};

    struct OnRedb;

    impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for OnRedb {
        async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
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
            let watermarks = Arc::new(Watermarks::default().into());
            let machine =
                StateMachine::load(Arc::new(Replica::load(disk.clone(), level::HIGHEST).unwrap()), &*disk).unwrap();
            Ok((folder, LogStore::load(disk, watermarks).unwrap().0, machine))
        }
    }

    #[tokio::test]
    async fn the_store_passes_openrafts_own_suite() {
        Suite::test_all(OnRedb).await.unwrap();
    }
}
