//! What the network and the door need from the ledger: answering a member, and judging what another node shows.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Ledger, Relation};
use mesh_core::transfer::{Offer, Piece, PieceRequest};

use super::Replicated;
use crate::rpc::Call;
use crate::transport::CallError;
use crate::watermarks::Watermark;

impl Replicated {
    /// Answers what `from` sent through its [`Transport`](crate::Transport).
    pub async fn answer(&self, from: NodeId, request: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.shared.answer(from, request).await)
    }

    /// Whether `node` may talk to this one. A voter counts even before its admission has been applied here.
    pub fn is_member(&self, node: &NodeId) -> bool {
        let ledger = self.ledger();
        let is_known_to_raft = || self.shared.raft.instance().is_some_and(|raft| raft.has_member(node));
        ledger.members().contains_key(node) || (!ledger.was_removed(node) && is_known_to_raft())
    }

    /// Whether `node` answers a call.
    pub async fn answers(&self, node: NodeId, timeout: Duration) -> bool {
        self.shared.call(node, Call::Hello, timeout).await.is_ok()
    }

    /// The same, with the cause if it does not.
    pub async fn probe(&self, node: NodeId, timeout: Duration) -> Result<(), CallError> {
        let began = self.shared.now();
        let first = self.shared.call(node, Call::Hello, timeout).await;
        let left = timeout.saturating_sub(self.shared.now().since(began));
        // An old connection only says that it has ended. A new one gets the system's own error.
        match first {
            Err(_) if left > timeout / 2 => self.shared.call(node, Call::Hello, left).await.map(drop),
            first => first.map(drop),
        }
    }

    /// Keeps `ledger` encoded for `node` to fetch through [`Self::serve_piece`], in place of any earlier offer.
    pub async fn offer_ledger(&self, node: NodeId, ledger: Arc<Ledger>) -> io::Result<Offer> {
        Ok(self.shared.offer(node, self.shared.replica.encode(ledger).await?))
    }

    /// `None` if the offer has ended.
    pub fn serve_piece(&self, node: &NodeId, request: PieceRequest) -> Option<Piece> {
        self.shared.serve_piece(node, request)
    }

    /// Whether a call to `node` has just failed, which shows sooner than gossip that something is wrong with it.
    pub fn call_failed(&self, node: &NodeId) -> bool {
        self.shared.call_failed(node)
    }

    /// Where this node's ledger ends, for another member's [`Self::is_forked_from`].
    pub fn tip(&self) -> Vec<u8> {
        codec::encode(&self.ledger().tip())
    }

    /// Whether `node`, whose ledger ends at `tip`, has another history. If so, the two begin to resolve that.
    pub fn is_forked_from(&self, node: NodeId, tip: &[u8]) -> bool {
        // A level 1 node sends no tip.
        codec::decode(tip).is_ok_and(|tip| self.shared.compare_history(node, &tip) == Relation::Forked)
    }

    /// The highest watermarks that this node has heard from `node`.
    pub fn watermarks_of(&self, node: &NodeId) -> Vec<Watermark> {
        self.shared.watermarks.lock().of(node)
    }

    /// Whether a peer that has `heard` these watermarks from this node has seen writes that this folder lacks.
    pub fn is_rolled_back(&self, heard: &[Watermark]) -> bool {
        self.shared.watermarks.lock().is_rolled_back(heard)
    }
}
