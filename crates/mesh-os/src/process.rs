//! Processes, known by pid and start time so that a reused pid fools nothing.
//!
//! Only the system's "no such process" counts as gone. Any other failure to look leaves the answer unknown.

use std::io::{self, ErrorKind};

use mesh_core::ids::Process;
use mesh_core::lifetime::{Doubt, Liveness};
use rustix::io::Errno;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process_group, test_kill_process, test_kill_process_group};

pub use crate::platform::is_in_foreground;
use crate::platform::{self, Facts};
use crate::relocation;

/// The running process with this pid. `None` if there is certainly none.
pub fn find(pid: u32) -> Result<Option<Process>, Doubt> {
    let Some(facts) = facts_of(pid)?.filter(|facts| !facts.has_exited) else { return Ok(None) };
    let process = Process { pid, started: facts.started, boot: platform::boot().map_err(doubt_from)? };
    relocation::note_seen(&process);
    Ok(Some(process))
}

/// The running process with this pid, if there is one and it can be looked at.
pub fn identify(pid: u32) -> Option<Process> {
    find(pid).ok().flatten()
}

pub fn liveness(process: &Process) -> Liveness {
    match occupant(process) {
        Ok(Occupant::Itself) => Liveness::Alive,
        Ok(Occupant::Nobody | Occupant::Stranger) if relocation::may_be_foreign(process) => relocation::search(process),
        Ok(Occupant::Nobody | Occupant::Stranger | Occupant::AfterReboot) => Liveness::Gone,
        Err(doubt) => Liveness::Unknown(doubt),
    }
}

/// True unless the process is known to be gone. [`liveness`] tells the other two answers apart.
pub fn is_alive(process: &Process) -> bool {
    !liveness(process).is_gone()
}

/// This process's parent, then its parent, and so on, with their names.
pub fn ancestors() -> impl Iterator<Item = (u32, String)> {
    lineage(std::os::unix::process::parent_id())
}

/// The process `pid`, then its parent, and so on, with their names. It stops at one that cannot be looked at.
pub fn lineage(pid: u32) -> impl Iterator<Item = (u32, String)> {
    let with_facts = |pid: u32| {
        let facts = platform::facts(pid).ok()??;
        (pid > 1 && !facts.has_exited).then_some((pid, facts))
    };
    std::iter::successors(with_facts(pid), move |(_, facts)| with_facts(facts.parent))
        .map(|(pid, facts)| (pid, facts.name))
}

/// Signals the group that `leader` founded, unless its id may have come to mean another group.
pub fn signal_group(leader: &Process, signal: Signal) {
    let is_its_group = matches!(occupant(leader), Ok(Occupant::Itself | Occupant::Nobody));
    if let Some(group) = group_id(leader).filter(|_| is_its_group && !relocation::may_be_foreign(leader)) {
        // It fails when nobody is left who may be signalled, and `group_liveness` then says why.
        let _ = kill_process_group(group, signal);
    }
}

/// Whether anything still runs in the group that `leader` founded.
pub fn group_liveness(leader: &Process) -> Liveness {
    let Some(group) = group_id(leader) else { return Liveness::Gone };
    match occupant(leader) {
        Ok(Occupant::Itself) => Liveness::Alive,
        Ok(Occupant::AfterReboot) => Liveness::Gone,
        Ok(_) if relocation::may_be_foreign(leader) => Liveness::Unknown(Doubt::OtherNamespace),
        // A pid is not reused while its group has members.
        Ok(Occupant::Stranger) => Liveness::Gone,
        Ok(Occupant::Nobody) => liveness_of_members(group),
        Err(doubt) => Liveness::Unknown(doubt),
    }
}

/// True only if the group is known to be gone.
pub fn group_is_gone(leader: &Process) -> bool {
    group_liveness(leader).is_gone()
}

fn liveness_of_members(group: Pid) -> Liveness {
    let may_signal = match test_kill_process_group(group) {
        Ok(()) => true,
        Err(Errno::SRCH) => return Liveness::Gone,
        Err(_) => false,
    };
    match platform::group_has_only_zombies(group.as_raw_pid().unsigned_abs(), may_signal) {
        Ok(true) => Liveness::Gone,
        Ok(false) if may_signal => Liveness::Alive,
        Ok(false) => Liveness::Unknown(Doubt::OtherUser),
        Err(error) => Liveness::Unknown(doubt_from(error)),
    }
}

/// Group 1 is left out, since a signal to it would go to every process.
fn group_id(leader: &Process) -> Option<Pid> {
    valid_pid(leader.pid).filter(|pid| !pid.is_init())
}

fn valid_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

/// Who has a known process's pid now.
enum Occupant {
    Itself,
    /// No process, or only its own zombie.
    Nobody,
    Stranger,
    /// The machine has restarted since, so the pid says nothing.
    AfterReboot,
}

fn occupant(process: &Process) -> Result<Occupant, Doubt> {
    let boot = platform::boot().map_err(doubt_from)?;
    // Zero stands for a boot whose id was hidden.
    if boot != process.boot && boot != 0 && process.boot != 0 {
        return Ok(Occupant::AfterReboot);
    }

    let Some(facts) = facts_of(process.pid)? else { return Ok(Occupant::Nobody) };
    if facts.started != process.started {
        return Ok(Occupant::Stranger);
    }
    relocation::note_seen(process);
    Ok(if facts.has_exited { Occupant::Nobody } else { Occupant::Itself })
}

/// `None` only if the system says that there is no such process.
fn facts_of(pid: u32) -> Result<Option<Facts>, Doubt> {
    let Some(id) = valid_pid(pid) else { return Ok(None) };
    let failure = match platform::facts(pid) {
        Ok(Some(facts)) => return Ok(Some(facts)),
        Ok(None) => None,
        Err(error) => Some(doubt_from(error)),
    };

    // The null signal needs no descriptor, and also finds a process that is hidden from this user.
    match test_kill_process(id) {
        Err(Errno::SRCH) => Ok(None),
        Err(_) => Err(failure.unwrap_or(Doubt::OtherUser)),
        Ok(()) => Err(failure.unwrap_or(Doubt::Unreadable)),
    }
}

pub(crate) fn doubt_from(error: io::Error) -> Doubt {
    match Errno::from_io_error(&error) {
        Some(Errno::MFILE | Errno::NFILE) => Doubt::NoDescriptors,
        _ if error.kind() == ErrorKind::PermissionDenied => Doubt::OtherUser,
        _ => Doubt::Unreadable,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_with_the_same_pid_and_another_start_is_not_the_same() {
        let me = identify(std::process::id()).unwrap();
        assert_eq!(liveness(&me), Liveness::Alive);
        assert_eq!(liveness(&Process { started: me.started + 1, ..me }), Liveness::Gone);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_process_of_an_earlier_boot_is_gone() {
        let me = identify(std::process::id()).unwrap();
        assert_eq!(liveness(&Process { boot: me.boot + 1, ..me }), Liveness::Gone);
    }

    #[test]
    fn a_group_whose_id_was_reused_is_never_signalled() {
        let mut stranger = Command::new("sleep").arg("30").process_group(0).spawn().unwrap();
        let leader = identify(stranger.id()).unwrap();
        let earlier = Process { started: leader.started - 1, ..leader };

        signal_group(&earlier, Signal::KILL);
        assert!(group_is_gone(&earlier));
        assert!(!group_is_gone(&leader));

        signal_group(&leader, Signal::TERM);
        while identify(stranger.id()).is_some() {
            std::thread::yield_now();
        }
        #[cfg(target_os = "linux")]
        assert!(group_is_gone(&leader), "a group of unreaped processes is gone");
        assert_eq!(stranger.wait().unwrap().signal(), Some(15));
        assert!(group_is_gone(&leader));
    }
}
