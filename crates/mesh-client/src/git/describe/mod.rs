//! What git's answers mean, in words, for people and for agents. Whoever shows a line must escape it.

mod collisions;
mod conflicts;
mod guard;
mod landing;
mod numbers;
mod order;

use mesh_git::Freshness;

pub use self::collisions::{collision_gaps, collisions, collisions_step, finding, finding_identity};
pub use self::conflicts::{conflict, conflict_steps, conflicts};
pub use self::guard::{guard_steps, objections};
pub use self::landing::landed;
pub(crate) use self::landing::landing_facts;
pub use self::numbers::{clash, clash_steps, clashes, holder, reservation_notes};
pub use self::order::{fixed, order_fault, order_faults, order_steps, unmarked};
use crate::describe::age;

/// Says so if newer branches may exist on a remote.
pub fn old_fetch(freshness: &Freshness) -> Option<String> {
    let seconds = freshness.last_fetch_seconds.filter(|_| freshness.fetch_is_old)?;
    Some(format!("note: the last fetch was {} ago; --fetch brings newer branches", age(seconds)))
}
