//! mDNS. It suggests addresses and nothing more: keys decide who is let in, and SWIM who is alive.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use mdns_sd::{ResolvedService, ServiceDaemon, ServiceEvent, ServiceInfo};
use mesh_core::ids::NodeId;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use crate::sockets::is_dialable;

const SERVICE: &str = "_meshctl._udp.local.";
/// Anyone on the LAN can announce, so what is remembered is bounded.
const NODES_KEPT: usize = 1_024;
const ADDRESSES_KEPT: usize = 8;

/// What mDNS has said about one key. Nobody vouches for it.
#[derive(Debug, Clone, Default)]
pub struct DiscoveredNode {
    /// The latest first.
    pub addresses: VecDeque<SocketAddr>,
    /// The fingerprint of the CA whose certificates it admits.
    pub fleet: Option<String>,
    /// Higher for a node that was seen later.
    order: u64,
}

pub struct Discovery {
    daemon: ServiceDaemon,
    seen: Arc<Mutex<BTreeMap<NodeId, DiscoveredNode>>>,
    /// This node's own service, once it has been announced.
    own: Option<ServiceInfo>,
    _listening: AbortOnDropHandle<()>,
}

impl Discovery {
    pub fn browse() -> io::Result<Self> {
        let daemon = ServiceDaemon::new().map_err(io::Error::other)?;
        let events = daemon.browse(SERVICE).map_err(io::Error::other)?;
        let seen = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let noted = seen.clone();

        let listening = tokio::spawn(async move {
            let mut order = 0;
            while let Ok(event) = events.recv_async().await {
                if let ServiceEvent::ServiceResolved(service) = event {
                    order += 1;
                    note(&mut noted.lock(), &service, order);
                }
            }
        });
        Ok(Self { daemon, seen, own: None, _listening: AbortOnDropHandle::new(listening) })
    }

    pub(crate) fn announce(&mut self, me: NodeId, listen: SocketAddr, fleet: Option<&str>) -> io::Result<()> {
        let key = me.hex();
        let everywhere = listen.ip().is_unspecified();
        let name = &key[..32];
        let properties: Vec<_> =
            [("key", key.as_str())].into_iter().chain(fleet.map(|fleet| ("fleet", fleet))).collect();
        let address = if everywhere { String::new() } else { listen.ip().to_string() };

        let service =
            ServiceInfo::new(SERVICE, name, &format!("{name}.local."), address, listen.port(), &properties[..]);
        let mut service = service.map_err(io::Error::other)?;
        // The name comes from the key, so there is no clash to probe for.
        service.set_requires_probe(false);
        self.own = Some(if everywhere { service.enable_addr_auto() } else { service });
        self.announce_again()
    }

    /// Announces this node at the addresses that it has now.
    pub(crate) fn announce_again(&self) -> io::Result<()> {
        self.own.clone().map_or(Ok(()), |service| self.daemon.register(service)).map_err(io::Error::other)
    }

    pub fn addresses(&self, node: &NodeId) -> Vec<SocketAddr> {
        self.seen.lock().get(node).map(|found| found.addresses.clone().into()).unwrap_or_default()
    }

    pub fn nodes(&self) -> BTreeMap<NodeId, DiscoveredNode> {
        self.seen.lock().clone()
    }
}

impl Drop for Discovery {
    fn drop(&mut self) {
        if let Err(error) = self.daemon.shutdown() {
            debug!(%error, "the mDNS thread was not stopped");
        }
    }
}

/// Adds to what is known, since one event may hold only some of a node's addresses.
fn note(seen: &mut BTreeMap<NodeId, DiscoveredNode>, service: &ResolvedService, order: u64) {
    let Some(node) = service.get_property_val_str("key").and_then(NodeId::from_hex) else { return };
    let found = seen.entry(node).or_default();
    found.order = order;
    found.fleet = service.get_property_val_str("fleet").map(str::to_owned);

    for ip in service.addresses.iter().map(|ip| ip.to_ip_addr()).filter(is_dialable) {
        let address = SocketAddr::new(ip, service.port);
        found.addresses.retain(|known| *known != address);
        found.addresses.push_front(address);
    }
    found.addresses.truncate(ADDRESSES_KEPT);

    if seen.len() > NODES_KEPT
        && let Some(oldest) = seen.iter().min_by_key(|(_, found)| found.order).map(|(node, _)| *node)
    {
        seen.remove(&oldest);
    }
}
