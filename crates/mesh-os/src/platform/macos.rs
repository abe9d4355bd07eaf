//! macOS, which has no PID namespaces and shows little of other users' processes.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use etcetera::BaseStrategy;
use mesh_core::time::Moment;
use nix::time::{ClockId, clock_gettime};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::Facts;

/// What to try when no peer on the local network answers. The system reports the refusal as "no route to host".
pub const LOCAL_NETWORK_HINT: Option<&str> =
    Some("on \"no route to host\", allow meshctl in System Settings > Privacy & Security > Local Network");
/// Runs the command that follows it, and keeps the machine from sleeping meanwhile. The screen may still lock.
pub const INHIBIT_SLEEP: [&str; 3] = ["/usr/bin/caffeinate", "-i", "-s"];
/// `OPEN_MAX`. `setrlimit` may refuse more, even under an unlimited hard limit.
pub const MOST_DESCRIPTORS: u64 = 10_240;
/// Every process is counted as being in this one namespace.
pub const INITIAL_NAMESPACE: u64 = 0;

/// `CLOCK_MONOTONIC` is derived from the wall clock here, and the clock behind `Instant` stops during sleep.
pub fn steady_clock() -> Moment {
    let clock = ClockId::from_raw(nix::libc::CLOCK_MONOTONIC_RAW);
    let time = clock_gettime(clock).expect("every macOS that Rust supports has this clock");
    Moment(time.tv_sec().unsigned_abs() * 1_000 + time.tv_nsec().unsigned_abs() / 1_000_000)
}

/// The start time that a process would have if it started now.
pub fn start_time_now() -> u64 {
    crate::wall_time().0 / 1_000
}

pub fn state_folder() -> Option<PathBuf> {
    Some(etcetera::base_strategy::Apple::new().ok()?.data_dir())
}

/// Asked once, since it starts a program and a Mac's battery is built in.
pub fn has_battery() -> bool {
    static HAS_BATTERY: LazyLock<bool> = LazyLock::new(|| {
        output_of("/usr/bin/pmset", &["-g", "batt"]).is_ok_and(|report| report.contains("InternalBattery"))
    });
    *HAS_BATTERY
}

/// Start times are fixed dates here, so they already differ between boots.
pub fn boot() -> io::Result<u64> {
    Ok(0)
}

/// A number that differs after each boot, if the system gives one.
pub fn boot_id() -> Option<u64> {
    static BOOT_ID: LazyLock<Option<u64>> = LazyLock::new(|| {
        let uuid = output_of("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"]).ok()?;
        u64::from_str_radix(uuid.get(..8)?, 16).ok()
    });
    *BOOT_ID
}

/// `None` if the process is not listed, or is a zombie that the system no longer describes.
pub fn facts(pid: u32) -> io::Result<Option<Facts>> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new().map_err(io::Error::other)?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    let Some(process) = system.process(pid) else { return Ok(None) };

    // sysinfo leaves the start time at zero when the system refuses to give it.
    if process.start_time() == 0 {
        return Err(ErrorKind::PermissionDenied.into());
    }
    Ok(Some(Facts {
        name: process.name().to_string_lossy().into_owned(),
        parent: process.parent().map_or(0, Pid::as_u32),
        started: process.start_time(),
        has_exited: process.status() == ProcessStatus::Zombie,
    }))
}

/// Whether what is typed at its terminal reaches it now.
pub fn is_in_foreground(pid: u32) -> bool {
    let state = output_of("/bin/ps", &["-o", "stat=", "-p", &pid.to_string()]);
    state.is_ok_and(|state| state.contains('+') && !state.starts_with('T'))
}

/// A signal is refused both for a group of zombies and for another user's group. Only `ps` may tell them apart.
pub fn group_has_only_zombies(group: u32, may_signal: bool) -> io::Result<bool> {
    if may_signal {
        return Ok(false);
    }
    let group = group.to_string();
    let listing = output_of("/bin/ps", &["-A", "-o", "pgid=", "-o", "stat="])?;
    let rows = listing.lines().filter_map(|row| row.trim().split_once(' '));
    let states: Vec<_> = rows.filter(|(id, _)| *id == group).map(|(_, state)| state.trim()).collect();
    Ok(!states.is_empty() && states.iter().all(|state| state.starts_with('Z')))
}

/// Every process that is listed.
pub fn pids() -> io::Result<Vec<u32>> {
    let mut system = System::new().map_err(io::Error::other)?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
    Ok(system.processes().keys().map(|pid| pid.as_u32()).collect())
}

pub fn own_namespace() -> io::Result<u64> {
    Ok(INITIAL_NAMESPACE)
}

pub fn namespace_of(_pid: u32) -> io::Result<u64> {
    Ok(INITIAL_NAMESPACE)
}

/// A process has only one id here.
pub fn ids_of(pid: u32) -> io::Result<Vec<u32>> {
    Ok(vec![pid])
}

fn output_of(program: &str, arguments: &[&str]) -> io::Result<String> {
    let output = Command::new(program).args(arguments).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{program} failed: {}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
