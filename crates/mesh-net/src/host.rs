//! What the network needs from the node that it serves.
//!
//! The synchronous methods run on async workers, some inside a TLS handshake, so none may block.

use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use mesh_core::gossip::{Delta, Gossip};
use mesh_core::ids::NodeId;
use mesh_core::time::Moment;

/// A caller of the `Door` service, who has proved only that it holds its key.
pub struct Stranger {
    pub key: NodeId,
    /// Its certificate comes from the fleet's CA.
    pub is_certified: bool,
}

#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// On a clock that runs during suspend.
    fn now(&self) -> Moment;
    fn is_member(&self, node: &NodeId) -> bool;
    /// Every member, with the addresses that it last gave.
    fn members(&self) -> Vec<(NodeId, Vec<SocketAddr>)>;
    fn gossip(&self) -> parking_lot::MutexGuard<'_, Gossip>;
    /// Returns `false` if something before `delta` was missed.
    fn merge(&self, delta: Delta) -> bool;
    /// The answer of [`Network::contact`](crate::Network::contact) for `node` has changed.
    fn contact_changed(&self, node: NodeId, reachable: bool);
    /// A member says that another machine is already running with this node's key.
    fn found_to_be_a_clone(&self);
    /// Where this node's ledger ends. It travels with gossip, so that any two members that meet compare histories.
    fn tip(&self) -> Vec<u8> {
        Vec::new()
    }
    /// Whether `node`, whose ledger ends at `tip`, has another history.
    fn is_forked_from(&self, _node: NodeId, _tip: &[u8]) -> bool {
        false
    }
    /// Answers a member's [`Network::call`](crate::Network::call).
    async fn answer(&self, from: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>>;
    /// Answers a member's [`Network::fetch_log`](crate::Network::fetch_log).
    async fn answer_log_request(&self, _from: NodeId, _request: Vec<u8>) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Answers a [`knock`](crate::knock).
    async fn answer_door(&self, stranger: Stranger, request: Vec<u8>) -> io::Result<Vec<u8>>;
}
