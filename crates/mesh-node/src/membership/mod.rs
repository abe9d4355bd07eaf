//! This node's membership of a mesh. It owns the settings, the port, the ledger and the links.
//!
//! Joining, leaving, recovering and some changes of settings replace the ledger and the links with a new
//! [`Incarnation`]. The old one has stopped granting before the new one is stored, and the stored settings always go
//! with the stored ledger. Other parts see only [`Mesh`], which stays the same throughout.

mod backups;
mod door;
mod exclusion;
mod fleet;
mod hosts;
mod importing;
mod incarnation;
#[cfg(test)]
mod inside;
mod joining;
mod leaving;
mod listing;
mod mesh;
mod port;
mod proposing;
mod raising;
mod reconfiguring;
mod recovery;
mod seeking;
mod settings;
mod sleeping;
mod snapshot;
mod staleness;
mod status;
mod task_logs;

use std::io;
use std::sync::Arc;

use mesh_core::bulletin::Record;
use mesh_core::ids::{MeshId, NodeId, RaftId};
use mesh_core::ledger::{Ledger, Profile};
use mesh_core::level::{self, Announcement};
use mesh_ledger::{Replicated, Write};
use tokio_util::sync::CancellationToken;

use self::incarnation::Incarnation;
#[cfg(test)]
pub(crate) use self::inside::Inside;
pub(crate) use self::mesh::Mesh;
use self::port::PortSlot;
use self::settings::Settings;
pub(crate) use self::snapshot::Snapshot;
use crate::changes::Changes;
use crate::edges::{Clock, Machine, Network};
use crate::journal::Journal;
use crate::records::Records;
use crate::runs::Runs;
use crate::store::Store;
use crate::{Result, random};

/// The edges and the lower parts. They outlast every incarnation.
pub(crate) struct Foundation {
    pub changes: Arc<Changes>,
    pub clock: Arc<dyn Clock>,
    pub journal: Arc<Journal>,
    pub machine: Machine,
    pub network: Arc<dyn Network>,
    pub records: Arc<Records>,
    pub runs: Arc<Runs>,
    pub stopping: CancellationToken,
    pub store: Arc<Store>,
}

pub(crate) struct Membership {
    base: Arc<Foundation>,
    mesh: Arc<Mesh>,
    port: PortSlot,
    /// Serialises join, leave, recover and changes of settings, since each can restart the ledger and the links.
    reconfiguration: tokio::sync::Mutex<()>,
    /// The bytes that have arrived and the whole size, while the ledger of a mesh that is being joined is on its way.
    receiving: parking_lot::Mutex<Option<(usize, usize)>>,
}

impl Membership {
    /// Loads the stored ledger. Nothing is sent or granted until [`Self::start`].
    pub async fn open(base: Foundation) -> Result<Self> {
        let base = Arc::new(base);
        let settings = Settings::load(&base.store)?;
        let incarnation = Incarnation::open(&base, &settings).await?;
        Ok(Self {
            mesh: Arc::new(Mesh::new(base.clone(), settings, incarnation)),
            port: PortSlot::new(base.network.clone()),
            reconfiguration: tokio::sync::Mutex::default(),
            receiving: parking_lot::Mutex::default(),
            base,
        })
    }

    pub fn mesh(&self) -> &Arc<Mesh> {
        &self.mesh
    }

    /// Applies `new_settings`, and takes part in the mesh from then on.
    pub async fn start(self: &Arc<Self>, new_settings: &mesh_proto::Settings) -> Result<()> {
        let announcement = Announcement { version: env!("CARGO_PKG_VERSION"), level: self.base.machine.highest_level };
        self.base.records.put(Record::Version(announcement.encode()));
        self.start_with(new_settings).await
    }

    /// Hands over the lead, and returns once nothing more will be granted, written or sent.
    pub async fn stop(&self) {
        let _reconfiguring = self.reconfiguration.lock().await;
        let incarnation = self.mesh.incarnation();
        incarnation.ledger.hand_over().await;
        incarnation.end(true).await;
        self.base.journal.copy_from(&incarnation.ledger.ledger());
    }

    /// What the ledger should say of this node under `settings`.
    fn profile(&self, settings: &Settings, raft_id: RaftId) -> Profile {
        settings.profile(raft_id, self.port.public_addresses(), self.base.machine)
    }
}

/// This node's key, and a number for this start of it.
pub(crate) async fn identify_node(store: &Store, clock: &dyn Clock) -> Result<(NodeId, u64)> {
    let me = Settings::load(store)?.identity()?.id();
    Ok((me, incarnation::next_number(store, clock).await?))
}

/// What a new node's store holds: a key, and a mesh of one.
pub(crate) fn first_contents(host_name: &str, machine: Machine, network: &dyn Network) -> io::Result<Vec<Write>> {
    let settings = Settings::fresh(host_name, network.generate_key()?);
    let me = settings.identity().map_err(io::Error::other)?.id();
    let raft_id = random::id();
    let ledger = Ledger::found(new_mesh_id(), me, settings.profile(raft_id, Vec::new(), machine));

    let mut writes = Replicated::start_from(&at_level_of(machine, ledger), raft_id, None);
    writes.push(settings.write());
    Ok(writes)
}

fn new_mesh_id() -> MeshId {
    MeshId { id: random::number(), epoch: 0 }
}

/// A new mesh starts at the highest level that its founder has.
fn at_level_of(machine: Machine, ledger: Ledger) -> Ledger {
    if machine.highest_level == level::HIGHEST { ledger.at_highest_level(random::number()) } else { ledger }
}
