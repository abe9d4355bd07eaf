//! The state that the network's tasks share. Every task is spawned here, so that a stop can end and await them all.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::NodeId;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::client::Clients;
use crate::discovery::Discovery;
use crate::fleet::Fleet;
use crate::host::Host;
use crate::identity::Identity;
use crate::links::Links;
use crate::strain::Strain;
use crate::swim::Swim;
use crate::tls::Trust;

const PATIENCE_PER_LINK: Duration = Duration::from_millis(250);

pub(crate) struct Shared {
    pub identity: Identity,
    /// The TLS name of this mesh and epoch.
    pub server_name: String,
    /// Drawn at each start, so that two processes with one key can be told apart.
    pub instance: u64,
    pub fleet: Option<Fleet>,
    pub host: Arc<dyn Host>,
    /// QUIC connections, for gossip.
    pub links: Links,
    /// Outgoing gRPC connections, for the ledger.
    pub clients: Clients,
    pub swim: Swim,
    pub strain: Strain,
    /// Bounds the repairs that this node asks for at a time.
    pub repair_turns: Semaphore,
    pub discovery: Mutex<Option<Discovery>>,
    /// What the static peers' names last resolved to.
    pub static_addresses: Mutex<Vec<SocketAddr>>,
    /// Notified when this node has records to push.
    pub push_wanted: Notify,
    /// Sent when the links are to push them.
    pub own_records_changed: watch::Sender<()>,
    /// Held while a whole state arrives in parts.
    pub joining_parts: tokio::sync::Mutex<()>,
    pub members_changed: watch::Sender<()>,
    pub wake_dialer: Notify,
    /// Has the dialer forget its pauses, and the dials that are under way.
    pub redial: Notify,
    pub stopping: CancellationToken,
    pub tasks: TaskTracker,
}

impl Shared {
    /// Runs `task` until it ends or the network stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// How long to wait for a member that may only be busy. The larger the mesh, the more it costs to connect again.
    pub fn patience(&self) -> Duration {
        PATIENCE_PER_LINK * (self.links.count() as u32 + 1)
    }

    /// See [`Strain`].
    pub fn stretch(&self) -> u32 {
        self.strain.stretch(self.links.count())
    }

    pub fn trust_members(&self) -> Trust {
        let host = self.host.clone();
        Trust::new(move |key, _| host.is_member(&key))
    }

    pub async fn until_removed(&self, node: NodeId) {
        let mut changed = self.members_changed.subscribe();
        while self.host.is_member(&node) && changed.changed().await.is_ok() {}
    }

    pub fn is_someone_unlinked(&self) -> bool {
        self.host.members().len() > self.links.nodes().len() + 1
    }

    /// Where mDNS has seen `node`.
    pub fn discovered_addresses(&self, node: &NodeId) -> Vec<SocketAddr> {
        self.discovery.lock().as_ref().map(|discovery| discovery.addresses(node)).unwrap_or_default()
    }

    /// Every address at which `node` might answer over TCP.
    pub fn addresses_to_call(&self, node: &NodeId) -> BTreeSet<SocketAddr> {
        let mut addresses = BTreeSet::from_iter(self.discovered_addresses(node));
        let listed = self.host.members().into_iter().filter(|(member, _)| member == node);
        addresses.extend(listed.flat_map(|(_, listed)| listed));

        // UDP may pass where TCP does not, and the other way round, so a link's address is only one more to try.
        match self.links.to(node) {
            Some(link) => addresses.extend([link.address()]),
            None => addresses.extend(self.static_addresses.lock().iter().copied()),
        }
        addresses
    }
}
