//! What meshctl asks of the operating system. All that differs between Linux and macOS is in `platform`.

pub mod descendants;
pub mod descriptors;
mod home;
pub mod input;
pub mod installed;
pub mod log_filter;
pub mod namespace;
mod platform;
pub mod ports;
pub mod process;
pub mod relocation;
mod reset;
pub mod transcript;

use std::time::{SystemTime, UNIX_EPOCH};

use mesh_core::time::{Moment, WallTime, millis};

pub use self::home::{Home, ShortPath};
pub use self::platform::{HAS_LAUNCHD, INHIBIT_SLEEP, LOCAL_NETWORK_HINT, boot_id, has_battery};
pub use self::reset::reset_time;

/// The variables that tie a process to a session, an agent or a run. Remove them from a child that must not act as its
/// parent.
pub const SESSION_VARIABLES: [&str; 11] = [
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "GEMINI_SESSION_ID",
    "MESH_CLAIM",
    "MESH_FENCE",
    "MESH_RUNS",
    "MESH_SESSION",
];

/// The machine's steady clock. It is the same in every process, runs during suspend, and starts anew at each boot.
pub fn now() -> Moment {
    platform::steady_clock()
}

pub fn wall_time() -> WallTime {
    WallTime(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis))
}

/// The kernel's version, as `uname -r` prints it.
pub fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// The machine's name, without its domain.
pub fn host_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().split('.').next().unwrap_or_default().to_owned()
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Runs `work` on a thread of its own. `None` if it takes longer than `timeout`; it is then left to finish unheard.
pub fn within<T: Send + 'static>(timeout: std::time::Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(work()).is_ok());
    outcome.recv_timeout(timeout).ok()
}
