//! Linux, where processes are read from `/proc`.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use etcetera::BaseStrategy;
use mesh_core::time::Moment;
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::Facts;

/// Linux asks no permission for traffic on the local network.
pub const LOCAL_NETWORK_HINT: Option<&str> = None;
/// Runs the command that follows it, and keeps the machine from sleeping meanwhile. The screen may still lock.
pub const INHIBIT_SLEEP: [&str; 5] =
    ["systemd-inhibit", "--what=sleep", "--mode=block", "--who=meshctl", "--why=Unattended work is running"];
/// Far more than a full mesh needs. The hard limit can be a billion.
pub const MOST_DESCRIPTORS: u64 = 65_536;
/// The kernel's fixed inode number for the PID namespace that contains all others.
pub const INITIAL_NAMESPACE: u64 = 0xEFFF_FFFC;
/// `/proc` gives start times in hundredths of a second.
const MILLIS_PER_TICK: u64 = 10;

pub fn steady_clock() -> Moment {
    let time = clock_gettime(ClockId::Boottime);
    Moment(time.tv_sec.unsigned_abs() * 1_000 + time.tv_nsec.unsigned_abs() / 1_000_000)
}

/// The start time that a process would have if it started now.
pub fn start_time_now() -> u64 {
    steady_clock().0 / MILLIS_PER_TICK
}

pub fn state_folder() -> Option<PathBuf> {
    etcetera::base_strategy::Xdg::new().ok()?.state_dir()
}

pub fn has_battery() -> bool {
    let reads = |supply: &fs::DirEntry, file, word| {
        fs::read_to_string(supply.path().join(file)).is_ok_and(|text| text.trim() == word)
    };
    // A wireless mouse has a battery too, but says that it powers only itself.
    let mut supplies = fs::read_dir("/sys/class/power_supply").into_iter().flatten().flatten();
    supplies.any(|supply| reads(&supply, "type", "Battery") && !reads(&supply, "scope", "Device"))
}

/// Start times count from the boot, so they compare only within one. Zero where the system hides the boot's id.
pub fn boot() -> io::Result<u64> {
    static BOOT: OnceLock<u64> = OnceLock::new();
    if let Some(boot) = BOOT.get() {
        return Ok(*boot);
    }

    let boot = match fs::read_to_string("/proc/sys/kernel/random/boot_id") {
        Ok(id) => id.get(..8).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => 0,
        // A passing failure must not be remembered as the answer.
        Err(error) => return Err(error),
    };
    Ok(*BOOT.get_or_init(|| boot))
}

/// A number that differs after each boot, if the system gives one.
pub fn boot_id() -> Option<u64> {
    boot().ok().filter(|boot| *boot != 0)
}

/// `None` if the process is not listed, which may also mean that it is hidden from this user.
///
/// Libraries give start times as wall time, which moves when the clock is set; the kernel's own ticks do not.
pub fn facts(pid: u32) -> io::Result<Option<Facts>> {
    let Some(stat) = Stat::of(pid)? else { return Ok(None) };
    Ok(Some(Facts {
        parent: stat.number(Stat::PARENT)?,
        started: stat.number(Stat::START_TIME)?,
        has_exited: stat.has_exited(),
        name: stat.name,
    }))
}

/// Whether what is typed at its terminal reaches it now.
pub fn is_in_foreground(pid: u32) -> bool {
    let Ok(Some(stat)) = Stat::of(pid) else { return false };
    let is_stopped = stat.field(Stat::STATE) == Some("T");
    !stat.has_exited() && !is_stopped && stat.field(Stat::GROUP) == stat.field(Stat::FOREGROUND_GROUP)
}

/// Linux counts zombies as members of their group, and a container may have nobody to reap them.
///
/// rustix's `getpgid` is undefined for a kernel thread, whose group is zero, so this reads every process.
pub fn group_has_only_zombies(group: u32, _may_signal: bool) -> io::Result<bool> {
    let group = group.to_string();
    let mut has_zombie = false;
    for pid in pids()? {
        let Some(stat) = Stat::of(pid)? else { continue };
        if stat.field(Stat::GROUP) != Some(&group) {
            continue;
        }
        if !stat.has_exited() {
            return Ok(false);
        }
        has_zombie = true;
    }

    if has_zombie && hides_other_users()? {
        return Err(ErrorKind::PermissionDenied.into());
    }
    Ok(has_zombie)
}

/// Whether `/proc` is mounted with `hidepid`, so that a group may have members that it does not list.
fn hides_other_users() -> io::Result<bool> {
    if crate::user_id() == 0 {
        return Ok(false);
    }
    let mounts = fs::read("/proc/self/mounts")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let topmost = mounts.lines().rfind(|mount| mount.split(' ').nth(1) == Some("/proc"));
    Ok(topmost.is_some_and(|mount| mount.contains("hidepid=")))
}

/// Every process that is listed.
pub fn pids() -> io::Result<Vec<u32>> {
    check_proc_is_ours()?;
    let mut pids = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let name = entry?.file_name();
        pids.extend(name.to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    Ok(pids)
}

pub fn own_namespace() -> io::Result<u64> {
    Ok(fs::metadata("/proc/self/ns/pid")?.ino())
}

/// The PID namespace of a process.
pub fn namespace_of(pid: u32) -> io::Result<u64> {
    check_proc_is_ours()?;
    Ok(fs::metadata(format!("/proc/{pid}/ns/pid"))?.ino())
}

/// The ids of a process, from this PID namespace inwards to its own. Empty if it is not listed.
pub fn ids_of(pid: u32) -> io::Result<Vec<u32>> {
    let Some(status) = read_about(pid, "status")? else { return Ok(Vec::new()) };
    match status.lines().find_map(|line| line.strip_prefix("NSpid:")) {
        Some(ids) => ids.split_whitespace().map(|id| id.parse().map_err(io::Error::other)).collect(),
        // This kernel has no PID namespaces.
        None => Ok(vec![pid]),
    }
}

/// A process that entered a new PID namespace and kept the old `/proc` would read about strangers there.
fn check_proc_is_ours() -> io::Result<()> {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let own_id = std::process::id().to_string();
        fs::read_link("/proc/self").is_ok_and(|listed| listed == Path::new(&own_id))
    });
    if *IS_OURS { Ok(()) } else { Err(io::Error::other("/proc is not that of this PID namespace")) }
}

/// A file in `/proc/PID`, or `None` if the process is not listed.
fn read_about(pid: u32, file: &str) -> io::Result<Option<String>> {
    check_proc_is_ours()?;
    match fs::read(format!("/proc/{pid}/{file}")) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        // The second is for a process that was reaped after the file was opened.
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// `/proc/PID/stat`.
struct Stat {
    name: String,
    after_name: String,
}

impl Stat {
    // Fields, numbered as in proc(5).
    const STATE: usize = 3;
    const PARENT: usize = 4;
    const GROUP: usize = 5;
    const FOREGROUND_GROUP: usize = 8;
    const THREADS: usize = 20;
    const START_TIME: usize = 22;

    fn of(pid: u32) -> io::Result<Option<Self>> {
        let Some(line) = read_about(pid, "stat")? else { return Ok(None) };
        // The name may itself hold brackets and spaces.
        let parts = line.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") "));
        let (name, after_name) = parts.ok_or(ErrorKind::InvalidData)?;
        Ok(Some(Self { name: name.to_owned(), after_name: after_name.to_owned() }))
    }

    fn field(&self, number: usize) -> Option<&str> {
        self.after_name.split(' ').nth(number - Self::STATE)
    }

    fn number<T: std::str::FromStr>(&self, field: usize) -> io::Result<T> {
        self.field(field).and_then(|text| text.parse().ok()).ok_or_else(|| ErrorKind::InvalidData.into())
    }

    /// A process whose first thread has exited shows as a zombie while its other threads work on.
    fn has_exited(&self) -> bool {
        matches!(self.field(Self::STATE), Some("Z" | "X")) && matches!(self.field(Self::THREADS), Some("0" | "1"))
    }
}
