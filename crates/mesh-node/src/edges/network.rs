//! The real network, which is all in `mesh-net`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::board::Contact;
use mesh_core::ids::NodeId;
use mesh_net::{Config, Discovery, ExpectedPeer, Host, Identity, Sockets};

use super::{Links, Network, Port};

pub(crate) struct SystemNetwork;

#[async_trait]
impl Network for SystemNetwork {
    fn generate_key(&self) -> io::Result<Vec<u8>> {
        Identity::generate_key()
    }

    fn bind(&self, address: SocketAddr) -> io::Result<Arc<dyn Port>> {
        Ok(Arc::new(Sockets::bind(address)?))
    }

    async fn knock(
        &self,
        identity: &Identity,
        expected: ExpectedPeer,
        addresses: Vec<SocketAddr>,
        request: Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        mesh_net::knock(identity, expected, addresses, request).await
    }

    fn browse(&self) -> io::Result<Discovery> {
        Discovery::browse()
    }

    async fn resolve(&self, peers: &[String]) -> Vec<SocketAddr> {
        mesh_net::resolve(peers).await
    }
}

impl Port for Sockets {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn public_addresses(&self) -> Vec<SocketAddr> {
        Sockets::public_addresses(self)
    }

    fn serve(&self, config: Config, host: Arc<dyn Host>) -> io::Result<Arc<dyn Links>> {
        Ok(Arc::new(SystemLinks(mesh_net::Network::start(config, self, host)?)))
    }
}

struct SystemLinks(mesh_net::Network);

#[async_trait]
impl Links for SystemLinks {
    async fn call(&self, to: NodeId, request: Vec<u8>, is_large: bool) -> io::Result<Vec<u8>> {
        self.0.call(to, request, is_large).await
    }

    async fn fetch_log(&self, to: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>> {
        self.0.fetch_log(to, request).await
    }

    async fn ping(&self, node: &NodeId, timeout: Duration) -> bool {
        self.0.ping(node, timeout).await
    }

    fn contact(&self, node: &NodeId) -> Contact {
        self.0.contact(node)
    }

    fn is_linked(&self, node: &NodeId) -> bool {
        self.0.is_linked(node)
    }

    fn is_advertised(&self, node: &NodeId) -> bool {
        self.0.is_advertised(node)
    }

    fn addresses_of(&self, node: &NodeId) -> Vec<SocketAddr> {
        self.0.addresses_of(node)
    }

    fn uses_mdns(&self) -> bool {
        self.0.uses_mdns()
    }

    fn push(&self) {
        self.0.push();
    }

    fn members_changed(&self) {
        self.0.members_changed();
    }

    fn reconnect(&self) {
        self.0.reconnect();
    }

    async fn stop(&self, farewell: bool) {
        self.0.stop(farewell).await;
    }
}
