//! One node's clocks: a steady one that counts suspend, and a wall clock that cannot be trusted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mesh_core::time::{Moment, WallTime, millis};
use tokio::time::Instant;

use crate::edges::Clock;

/// Less than the 8 hours of inactivity that end a session, which a restart would otherwise seem to bring.
const WALL_CLOCK_SPREAD_MS: u64 = 6 * 3_600_000;

pub struct SimClock {
    started: Instant,
    started_at: Moment,
    /// Milliseconds of suspend, which the steady clock counts and tokio's does not.
    suspended: AtomicU64,
    wall_time_at_start: WallTime,
}

impl SimClock {
    /// Call it inside the node's runtime.
    pub fn start(now: Moment) -> Self {
        Self { started: Instant::now(), started_at: now, suspended: 0.into(), wall_time_at_start: any_wall_time() }
    }

    pub fn add_suspend(&self, span: Duration) {
        self.suspended.fetch_add(millis(span), Relaxed);
    }
}

impl Clock for SimClock {
    fn now(&self) -> Moment {
        self.started_at + self.started.elapsed() + Duration::from_millis(self.suspended.load(Relaxed))
    }

    /// It jumps at each reading, since nothing may depend on it.
    fn wall_time(&self) -> WallTime {
        any_wall_time()
    }

    fn steady(&self) -> Moment {
        Moment(self.wall_time_at_start.0) + self.now().since(self.started_at)
    }
}

fn any_wall_time() -> WallTime {
    WallTime(1_800_000_000_000 + fastrand::u64(..WALL_CLOCK_SPREAD_MS))
}
