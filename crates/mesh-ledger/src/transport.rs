//! How the ledger reaches other members. A transport may lose, delay, reorder or repeat any call.

use async_trait::async_trait;
use mesh_core::ids::NodeId;

/// Why a call has no answer. The other member may still have acted on it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct CallError(pub String);

/// Whether a call may share a stream with others to the same member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallStream {
    /// The call and its answer are small, so it may queue with others.
    Shared,
    /// The call or its answer may be large, and must not hold up a heartbeat.
    Apart,
}

/// Carries a request to another member's [`Replicated::answer`](crate::Replicated::answer).
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    async fn call(&self, to: NodeId, request: Vec<u8>, stream: CallStream) -> Result<Vec<u8>, CallError>;
}
