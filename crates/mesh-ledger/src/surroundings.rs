//! What the ledger asks of the node around it: clocks, what gossip knows, and the processes under a claim.
//!
//! No method may block, since each is called on an async worker.

use mesh_core::claim::Claim;
use mesh_core::ids::NodeId;
use mesh_core::level::{self, Level};
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;

pub trait Surroundings: Send + Sync + 'static {
    /// The clock that leases count on. It runs during suspend.
    fn now(&self) -> Moment;

    /// Only for people to read. No decision rests on it.
    fn wall_time(&self) -> WallTime;

    /// Whether the failure detector reaches `node`.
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

    /// Whether nothing runs under this node's `claim` any more. Repeated calls must stop whatever does.
    fn ensure_stopped(&self, claim: &Claim) -> bool;
}
