//! What a starting node makes of its hint: an unsynced note of where its ledger ended when it last answered a client.
//!
//! The stored copy can be a second behind that, and the log does not say what was committed. Without the hint, a voter
//! that was killed would let the other side of a fork overwrite that second unnoticed.

use std::io;

use mesh_core::codec;
use mesh_core::ids::RaftId;
use mesh_core::ledger::{Ledger, Tip};
use mesh_core::level::Level;

use crate::disk::Disk;
use crate::raft;
use crate::runner::RaftRunner;

/// The `stored` ledger, moved on to the hint if the log leads to the very hash that the hint names.
pub(crate) fn catch_up(stored: Ledger, disk: &dyn Disk, highest_level: Level) -> io::Result<Ledger> {
    let is_ahead = |hint: &Tip| hint.applied > stored.applied() && hint.is_of_same_epoch(&stored.tip());
    // A hint is not synced, so one that is missing or torn is normal.
    let Some(hint) = codec::decode(&disk.hint()?).ok().filter(is_ahead) else { return Ok(stored) };

    let mut ledger = stored.clone();
    let logged = raft::logged_steps(disk, stored.applied())?;
    for step in logged.iter().take_while(|step| step.index < hint.applied) {
        if ledger.try_apply_within(step, highest_level).is_err() {
            break;
        }
    }
    if ledger.tip() == hint {
        return Ok(ledger);
    }

    // Other nodes hear of entries before they have stored them. A sole voter answers only from its own log.
    let own_id = disk.meta::<RaftId>(RaftRunner::ID)?;
    if ledger.applied() < hint.applied && ledger.raft_membership().voters.iter().eq(&own_id) {
        let cause = "it lacks the last things that this node acknowledged, according to state.hint";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(stored)
}
