//! File descriptors: their limit, how a node shares that out, and which ones it inherits.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::platform::MOST_DESCRIPTORS;

/// The limit that this process was started with, once it has raised its own.
static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();

/// Raises the soft limit as far as the hard limit lets it. On macOS it starts at 256.
pub fn raise_limit() -> io::Result<()> {
    let original = getrlimit(Resource::Nofile);
    let wanted = original.maximum.unwrap_or(u64::MAX).min(MOST_DESCRIPTORS);
    if original.current.is_none_or(|soft| soft >= wanted) {
        return Ok(());
    }

    setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..original })?;
    ORIGINAL.get_or_init(|| original);
    Ok(())
}

/// Has `command` start with the limit from before [`raise_limit`]. A program that uses `select` breaks above 1,024.
#[allow(unsafe_code)]
pub fn restore_limit_in(command: &mut Command) {
    let Some(original) = ORIGINAL.get().copied() else { return };
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(move || Ok(setrlimit(Resource::Nofile, original)?));
    }
}

/// Has `command` inherit only the three standard streams.
///
/// Git passes its hooks the pipes to Git LFS, and waits for ever if a node that a hook has started keeps them open.
#[allow(unsafe_code)]
pub fn pass_only_standard_streams(command: &mut Command) {
    // SAFETY: this function is async-signal-safe, so it may run between fork and exec.
    unsafe {
        command.pre_exec(|| {
            close_fds::set_fds_cloexec(3, &[]);
            Ok(())
        });
    }
}

/// How many connections of each kind a node keeps open at once.
///
/// They add up to two thirds of the limit. The rest is for the disk, process checks, git and the other members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    /// Clients on the node's own socket.
    pub local: usize,
    /// Connections to the peer port that have not shown a member's key.
    pub strangers: usize,
    /// Readers of the metrics port.
    pub metrics: usize,
}

impl Budget {
    /// Under this process's soft limit as it is now.
    pub fn current() -> Self {
        Self::under(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX))
    }

    fn under(limit: u64) -> Self {
        let limit = limit.min(MOST_DESCRIPTORS) as usize;
        Self { local: (limit / 2).max(1), strangers: (limit / 8).clamp(1, 256), metrics: (limit / 32).clamp(1, 16) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_of_any_limit_is_left_for_the_node_itself() {
        for limit in [64, 256, 1_024, 10_240, u64::MAX] {
            let Budget { local, strangers, metrics } = Budget::under(limit);
            assert!((local + strangers + metrics) as u64 <= limit / 3 * 2, "under {limit}");
        }
    }
}
