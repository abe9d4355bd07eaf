//! The machine's own clocks and process table.

use mesh_core::ids::Process;
use mesh_core::lifetime::{Doubt, Liveness};
use mesh_core::time::{Moment, WallTime};
use mesh_os::process::{self, Signal};

use super::{Clock, Processes};

pub(crate) struct SystemClock {
    /// How far the wall clock was ahead of the steady one when the node started, in milliseconds.
    wall_offset: u64,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { wall_offset: mesh_os::wall_time().0.saturating_sub(mesh_os::now().0) }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Moment {
        mesh_os::now()
    }

    fn wall_time(&self) -> WallTime {
        mesh_os::wall_time()
    }

    fn steady(&self) -> Moment {
        Moment(mesh_os::now().0 + self.wall_offset)
    }
}

pub(crate) struct SystemProcesses;

impl Processes for SystemProcesses {
    fn find(&self, pid: u32) -> Result<Option<Process>, Doubt> {
        process::find(pid)
    }

    fn liveness(&self, asked: &Process) -> Liveness {
        process::liveness(asked)
    }

    fn group_liveness(&self, leader: &Process) -> Liveness {
        process::group_liveness(leader)
    }

    fn kill_group(&self, leader: &Process) {
        process::signal_group(leader, Signal::KILL);
    }
}
