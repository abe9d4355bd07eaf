//! The parent of a worker. On SIGTERM, or if the worker fails, it stops every process that the worker has started.
//!
//! A process group is not enough for that: agent clients run their tools in sessions of their own.

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use mesh_os::Home;
use mesh_os::descendants::{Descendants, adopt_orphans};
use mesh_os::process::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

/// The hidden command that calls [`keep`], with the worker's command as its arguments.
pub const KEEPER_COMMAND: &str = "task-keeper";
/// Between SIGTERM and SIGKILL, and again until it gives up on a process that the kernel does not let go.
const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// As a shell reports a command that SIGTERM ended.
const TERMINATED: u8 = 143;

/// Runs `words`, and returns the code that a shell would report.
pub fn keep(words: &[OsString]) -> io::Result<u8> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(words))
}

async fn run(words: &[OsString]) -> io::Result<u8> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut child_changes = signal(SignalKind::child())?;
    let mut stop = signal(SignalKind::terminate())?;
    // These go to the whole group, and are for the worker to act on.
    let passed_over = [SignalKind::interrupt(), SignalKind::hangup(), SignalKind::quit()];
    let user_defined = [SignalKind::user_defined1(), SignalKind::user_defined2()];
    passed_over.into_iter().chain(user_defined).try_for_each(|kind| signal(kind).map(drop))?;

    adopt_orphans()?;
    let worker = Pid::from_raw(Command::new(program).args(arguments).spawn()?.id().cast_signed());
    loop {
        tokio::select! {
            biased;
            _ = stop.recv() => return stop_descendants(worker).await.map(|()| TERMINATED),
            _ = child_changes.recv() => {}
        }
        match reap(worker) {
            // A build server that it has left running may be serving other workers by now.
            Some(0) => return Ok(0),
            // What a failed worker has left running would write into the next attempt.
            Some(code) => return stop_descendants(worker).await.map(|()| code),
            None => {}
        }
    }
}

/// Reaps every child that has exited, and returns the code of `worker` if that is among them.
fn reap(worker: Pid) -> Option<u8> {
    let mut code = None;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, exit)) if pid == worker => code = Some(exit as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == worker => code = Some(128 + signal as u8),
            Ok(WaitStatus::StillAlive) | Err(_) => return code,
            Ok(_) => {}
        }
    }
}

async fn stop_descendants(worker: Pid) -> io::Result<()> {
    let began = Instant::now();
    let mut descendants = Descendants::default();
    descendants.refresh(node_pid)?;
    descendants.signal(Signal::TERM);
    descendants.signal(Signal::CONT);

    while descendants.refresh(node_pid)? && began.elapsed() < GRACE * 2 {
        if began.elapsed() >= GRACE {
            descendants.signal(Signal::KILL);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        reap(worker);
    }
    reap(worker);
    Ok(())
}

/// A worker's command may have started the node, which serves everyone.
fn node_pid() -> Option<u32> {
    io::read_to_string(Home::from_env().ok()?.node_lock().ok()?).ok()?.trim().parse().ok()
}
