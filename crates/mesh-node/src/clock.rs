//! The clock for what must outlast a reboot (`--for`, invites and inactivity, but never leases), and the node's rounds.

use std::sync::LazyLock;
use std::time::Duration;

use mesh_core::time::{Moment, WallTime};

/// Reads as the wall clock did when the node started, and runs steadily from there.
pub fn steady() -> Moment {
    static AHEAD: LazyLock<u64> = LazyLock::new(|| mesh_os::wall_time().0.saturating_sub(mesh_os::now().0));
    Moment(mesh_os::now().0 + *AHEAD)
}

pub fn steady_date() -> WallTime {
    WallTime(steady().0)
}

pub async fn next_round(period: Duration) {
    tokio::time::sleep(mesh_os::now().until_next(period)).await;
}
