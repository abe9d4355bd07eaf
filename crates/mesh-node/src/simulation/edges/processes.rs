//! One machine's processes, and the wardens among them.
//!
//! The table holds the truth. A node gets only [`Processes`], which may answer that it does not know.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::ids::Process;
use mesh_core::lifetime::{Doubt, Liveness};
use mesh_core::time::Moment;
use parking_lot::Mutex;

use crate::edges::Processes;
use crate::planted::Bug;

#[derive(Default)]
pub struct ProcessTable(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Ids are never used again, so an id alone names a process.
    last_pid: u32,
    running: BTreeSet<u32>,
    /// The commands that run, by the warden that founded their group.
    commands: BTreeMap<u32, Command>,
    /// The node can look at no process just now.
    is_blind: bool,
}

struct Command {
    deadline: Deadline,
    ignores_stop: bool,
}

/// When a warden asks its group to stop, and when it kills it.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub stop_at: Moment,
    pub kill_at: Moment,
}

impl ProcessTable {
    pub fn spawn(&self) -> u32 {
        let mut table = self.0.lock();
        table.last_pid += 1;
        let pid = table.last_pid;
        table.running.insert(pid);
        pid
    }

    /// Ends one process. A warden's command runs on without it.
    pub fn kill(&self, pid: u32) {
        self.0.lock().running.remove(&pid);
    }

    pub fn end_group(&self, warden: u32) {
        self.0.lock().end_group(warden);
    }

    pub fn lose_power(&self) {
        let mut table = self.0.lock();
        table.running.clear();
        table.commands.clear();
    }

    pub fn set_blind(&self, is_blind: bool) {
        self.0.lock().is_blind = is_blind;
    }

    pub fn is_blind(&self) -> bool {
        self.0.lock().is_blind
    }

    pub fn is_running(&self, pid: u32) -> bool {
        self.0.lock().running.contains(&pid)
    }

    pub fn start_command(&self, warden: u32, deadline: Deadline, ignores_stop: bool) {
        self.0.lock().commands.insert(warden, Command { deadline, ignores_stop });
    }

    /// The deadline of the command in the group of `warden`, for as long as it runs.
    pub fn deadline(&self, warden: u32) -> Option<Deadline> {
        self.0.lock().commands.get(&warden).map(|command| command.deadline)
    }

    pub fn set_deadline(&self, warden: u32, deadline: Deadline) {
        if let Some(command) = self.0.lock().commands.get_mut(&warden) {
            command.deadline = deadline;
        }
    }

    /// Has every warden that is alive act on its deadline.
    pub fn run_wardens(&self, now: Moment) {
        let Table { running, commands, .. } = &mut *self.0.lock();
        commands.retain(|warden, Command { deadline, ignores_stop }| {
            let ends_at = if *ignores_stop { deadline.kill_at } else { deadline.stop_at };
            now < ends_at || !running.remove(warden)
        });
    }
}

impl Table {
    fn end_group(&mut self, warden: u32) {
        self.running.remove(&warden);
        self.commands.remove(&warden);
    }

    fn as_seen(&self, is_running: bool) -> Liveness {
        match (self.is_blind, is_running) {
            (true, _) if Bug::UnknownIsGone.is_planted() => Liveness::Gone,
            (true, _) => Liveness::Unknown(Doubt::NoDescriptors),
            (false, true) => Liveness::Alive,
            (false, false) if Bug::GoneIsAlive.is_planted() => Liveness::Alive,
            (false, false) => Liveness::Gone,
        }
    }
}

impl Processes for ProcessTable {
    fn find(&self, pid: u32) -> Result<Option<Process>, Doubt> {
        let process = Process { pid, started: 0, boot: 0 };
        match self.liveness(&process) {
            Liveness::Alive => Ok(Some(process)),
            Liveness::Gone => Ok(None),
            Liveness::Unknown(doubt) => Err(doubt),
        }
    }

    fn liveness(&self, process: &Process) -> Liveness {
        let table = self.0.lock();
        table.as_seen(table.running.contains(&process.pid))
    }

    fn group_liveness(&self, leader: &Process) -> Liveness {
        let table = self.0.lock();
        table.as_seen(table.running.contains(&leader.pid) || table.commands.contains_key(&leader.pid))
    }

    /// The real one signals no group that it cannot identify.
    fn kill_group(&self, leader: &Process) {
        let mut table = self.0.lock();
        if !table.is_blind {
            table.end_group(leader.pid);
        }
    }
}
