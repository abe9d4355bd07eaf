//! The one handle through which a node uses the ledger. This file opens, starts and stops it.
//!
//! It owns the background tasks. Nothing is sent or granted before `start`, or after `stop` has returned.

mod commands;
mod peers;
mod reads;

use std::io;
use std::sync::Arc;

use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::{Import, Ledger};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::disk::{Disk, Table, Write};
use crate::halt::Halt;
use crate::ordered_disk::OrderedDisk;
use crate::replica::Replica;
use crate::runner::RaftRunner;
use crate::shared::Shared;
use crate::surroundings::Surroundings;
use crate::transport::Transport;
use crate::watermarks::Watermarks;
use crate::{expiry, feed, forks, halt, holder, leader_transfer, raft, rpc, runner, saving, status, voter_changes};

/// The key of what this node did alone and has yet to enter in the mesh's ledger.
const IMPORT: &str = "carry";

pub struct Options {
    pub me: NodeId,
    /// Higher than at any earlier start.
    pub incarnation: u64,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub surroundings: Arc<dyn Surroundings>,
    /// See [`mesh_core::lease::TRUSTED_SHARE`].
    pub trusted_share: f64,
    pub entries_per_snapshot: u64,
}

pub struct Replicated {
    shared: Arc<Shared>,
    disk: Arc<OrderedDisk>,
    tasks: Mutex<JoinSet<()>>,
}

impl Replicated {
    /// The writes after which a store belongs to `ledger`'s mesh, and remembers nothing of another.
    pub fn start_from(ledger: &Ledger, raft_id: RaftId, import: Option<&Import>) -> Vec<Write> {
        let mut writes = raft::erase_log();
        writes.extend(holder::erase_pending());
        writes.extend([
            Write::Delete(Table::Meta, Watermarks::PEERS.into()),
            Write::meta(Replica::STORED, ledger),
            Write::meta(RaftRunner::ID, &raft_id),
            Write::meta(IMPORT, &import),
        ]);
        writes
    }

    /// The stored ledger of a node that is not running. It may lack the last few seconds.
    pub fn stored(disk: &dyn Disk) -> io::Result<Option<Ledger>> {
        disk.meta(Replica::STORED)
    }

    /// Loads the stored state. Nothing is sent or granted until [`Self::start`].
    pub async fn open(options: Options) -> io::Result<Self> {
        let disk = Arc::new(OrderedDisk::new(options.disk));
        let shared = Shared::load(Options { disk: disk.clone(), ..options }).await?;
        Ok(Self { shared: Arc::new(shared), disk, tasks: Mutex::default() })
    }

    pub fn start(&self) {
        self.start_after(std::future::ready(()));
    }

    /// The same, but this node neither votes nor leads until `cleared` is done.
    pub fn start_after(&self, cleared: impl Future<Output = ()> + Send + 'static) {
        let shared = &self.shared;
        let mut tasks = self.tasks.lock();
        tasks.spawn(status::publish_changes(shared.clone()));
        tasks.spawn(runner::supervise(shared.clone(), cleared));
        tasks.spawn(forks::resolve_forks(shared.clone()));
        tasks.spawn(halt::renounce_when_halted(shared.clone()));
        tasks.spawn(feed::follow(shared.clone()));
        tasks.spawn(rpc::sweep_transfers(shared.clone()));
        tasks.spawn(saving::save_changes(shared.clone()));
        tasks.spawn(holder::renew_lease(shared.clone()));
        tasks.spawn(holder::finish_releases(shared.clone()));
        tasks.spawn(expiry::expire_leases(shared.clone()));
        tasks.spawn(voter_changes::manage_voters(shared.clone()));
    }

    /// Passes on leadership, or the only vote, if any member can take it.
    pub async fn hand_over(&self) {
        leader_transfer::before_shutdown(&self.shared).await;
    }

    /// Keeps another member caught up while this node is the sole voter, so that a sleep can pass on the vote quickly.
    pub fn keep_successor_ready(&self, is_wanted: bool) {
        self.shared.sleep.keep_successor_ready(is_wanted);
    }

    /// Passes on leadership and the vote, as far as any member can take them. Returns once nothing more can be done.
    pub async fn prepare_for_sleep(&self, keeps_only_vote: bool) {
        self.shared.prepare_for_sleep(keeps_only_vote).await;
    }

    /// Undoes [`Self::prepare_for_sleep`]. A change of voters that has begun is still finished.
    pub fn wake(&self) {
        self.shared.sleep.wake();
    }

    /// From this moment the node holds nothing and grants nothing.
    pub fn renounce(&self) {
        self.shared.halt(Halt::Renounced);
    }

    /// Returns once nothing more will be granted. A release can still be stored for later.
    pub async fn stop(&self) {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;

        runner::stop_raft(&self.shared).await;
        saving::save(&self.shared).await;
    }

    /// Returns once nothing more will be written, so that another ledger can have the disk. Call [`Self::stop`] first.
    pub async fn close(&self) {
        self.disk.close().await;
    }

    /// What this node brought from working alone and has yet to enter in the mesh's ledger.
    pub fn carry(&self) -> io::Result<Option<Import>> {
        Ok(self.shared.disk.meta::<Option<Import>>(IMPORT)?.flatten())
    }

    pub async fn forget_carry(&self) -> io::Result<()> {
        self.shared.replica.save(vec![Write::meta(IMPORT, &None::<Import>)]).await
    }
}
