//! What the replicated ledger needs from the node around it.

use async_trait::async_trait;
use mesh_core::claim::Claim;
use mesh_core::ids::NodeId;
use mesh_core::level::{self, Level};
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct CallError(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallStream {
    /// Small both ways, so it may queue with others.
    Shared,
    /// It or its answer may be large, and must not hold up a heartbeat.
    Apart,
}

/// Carries a request to another member's [`Replicated::answer`](crate::Replicated::answer).
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    async fn call(&self, to: NodeId, request: Vec<u8>, lane: CallStream) -> Result<Vec<u8>, CallError>;
}

pub trait Surroundings: Send + Sync + 'static {
    fn now(&self) -> Moment;
    fn wall_time(&self) -> WallTime;
    fn presence(&self, node: &NodeId) -> Presence;
    /// The highest rule level that `node` has announced.
    fn level_of(&self, _node: &NodeId) -> Level {
        level::HIGHEST
    }
    /// The highest rule level that this node understands. It is read once, when the ledger is opened.
    fn highest_level(&self) -> Level {
        level::HIGHEST
    }
    /// Where the holder of `claim` has changes that have not landed.
    fn unlanded(&self, claim: &Claim) -> Vec<Target>;
    /// Whether nothing runs under this node's `claim` any more. Asked repeatedly, it must bring that about.
    fn ensure_stopped(&self, claim: &Claim) -> bool;
}
