//! The state that the public handle and the background tasks share. Each field's module says what it guarantees.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::HolderState;
use mesh_core::ids::NodeId;
use mesh_core::lease::HolderLease;
use mesh_core::ledger::Ledger;
use mesh_core::time::Moment;
use parking_lot::Mutex;

use crate::disk::Disk;
use crate::forks::Forks;
use crate::holder::Holder;
use crate::replica::Replica;
use crate::replicated::Options;
use crate::requests::Requests;
use crate::rpc::{Peers, Transfers};
use crate::runner::RaftRunner;
use crate::sleep::SleepState;
use crate::status::Status;
use crate::surroundings::Surroundings;
use crate::transport::Transport;
use crate::watermarks::Watermarks;

const SMALL_MESH: usize = 16;
const MOST_PATIENT: u32 = 5;

/// The ledger and this node's holdings at one instant. Keeping it holds up nothing, and it never changes.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub ledger: Arc<Ledger>,
    pub holdings: Arc<HolderState>,
}

pub(crate) struct Shared {
    pub me: NodeId,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub surroundings: Arc<dyn Surroundings>,
    pub entries_per_snapshot: u64,
    pub replica: Arc<Replica>,
    pub raft: RaftRunner,
    pub status: Status,
    pub watermarks: Arc<Mutex<Watermarks>>,
    pub peers: Mutex<Peers>,
    pub transfers: Transfers,
    pub sleep: SleepState,
    pub forks: Forks,
    pub requests: Requests,
    pub holder: Holder,
}

impl Shared {
    pub async fn load(options: Options) -> io::Result<Self> {
        let Options { me, incarnation, disk, transport, surroundings, trusted_share, entries_per_snapshot } = options;
        let raft = RaftRunner::load(&*disk)?;
        let watermarks = Watermarks::begin_run(&*disk, raft.id()).await?;
        let replica = Replica::load(disk.clone(), surroundings.highest_level())?;
        let holder = Holder::load(&*disk, HolderLease::new(trusted_share))?;

        Ok(Self {
            me,
            disk,
            transport,
            surroundings,
            entries_per_snapshot,
            replica: Arc::new(replica),
            raft,
            status: Status::default(),
            watermarks: Arc::new(Mutex::new(watermarks)),
            peers: Mutex::default(),
            transfers: Transfers::default(),
            sleep: SleepState::default(),
            forks: Forks::default(),
            requests: Requests::new(incarnation),
            holder,
        })
    }

    pub fn now(&self) -> Moment {
        self.surroundings.now()
    }

    pub fn snapshot(&self) -> Snapshot {
        // No step is applied in between, so the holdings cannot show a renewal that this ledger has not applied.
        self.replica.peek(|ledger| Snapshot { ledger: ledger.clone(), holdings: self.holder.holdings() })
    }

    pub fn is_sole_voter(&self) -> bool {
        let id = self.raft.id();
        self.replica.peek(|ledger| ledger.raft_membership().voters.iter().eq([&id]))
    }

    /// The factor for the pauses and timeouts of calls, so that all members together ask no more of a leader than a
    /// few would. It is 1 in a small mesh.
    pub fn slowdown(&self) -> u32 {
        self.replica.peek(|ledger| ledger.members().len()).div_ceil(SMALL_MESH).max(1) as u32
    }

    /// How long to wait for a call that `usual` is enough for in a small mesh. One that is repeated is served twice.
    pub fn patience(&self, usual: Duration) -> Duration {
        usual * self.slowdown().min(MOST_PATIENT)
    }

    pub fn other_members(&self) -> Vec<NodeId> {
        self.replica.ledger().members().keys().copied().filter(|node| *node != self.me).collect()
    }

    /// Returns once `condition` holds. It is tested whenever [`Replica::changes`] wakes.
    pub async fn until(&self, condition: impl Fn() -> bool) {
        let mut changes = self.replica.changes();
        while !condition() {
            changes.next().await;
        }
    }
}
