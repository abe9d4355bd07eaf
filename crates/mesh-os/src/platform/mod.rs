//! Everything that differs between Linux and macOS. The two modules offer the same names.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(target_os = "macos")]
pub use self::macos::*;

/// Which service manager there is: launchd, or else systemd.
pub const HAS_LAUNCHD: bool = cfg!(target_os = "macos");

/// What the system lists about a process.
pub struct Facts {
    pub name: String,
    pub parent: u32,
    /// In a unit that setting the wall clock does not move.
    pub started: u64,
    /// It is a zombie: over, and not yet reaped by its parent.
    pub has_exited: bool,
}
