//! The command of a run, in its warden's process group, with the signals and the terminal that it would have had alone.

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command};
use std::task::Poll;

use mesh_core::problem::{Code, Problem};
use mesh_proto::Claim;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{self, SignalKind};

use super::system;
use super::terminal::Terminal;
use super::warden::Warden;
use crate::Result;
use crate::client::{RUNS_VARIABLE, variable};

const FORWARDED_SIGNALS: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGTSTP,
];

pub(super) struct Child {
    pid: Pid,
    /// If it was given a pipe.
    pub stdin: Option<ChildStdin>,
    forwarded: Vec<(Signal, unix::Signal)>,
    state_changes: unix::Signal,
    terminal: Terminal,
    has_warden_exited: bool,
}

impl Child {
    /// The warden must be armed.
    pub fn start(mut command: Command, claim: &Claim, warden: &Warden) -> Result<Self> {
        let listen = |kind: Signal| unix::signal(SignalKind::from_raw(kind as i32)).map(|stream| (kind, stream));
        let forwarded = FORWARDED_SIGNALS.into_iter().map(listen).collect::<io::Result<_>>().map_err(system)?;
        let state_changes = unix::signal(SignalKind::child()).map_err(system)?;
        let terminal = Terminal::lend_to(warden.group());

        let runs = variable(RUNS_VARIABLE).into_iter().chain([claim.id.clone()]).collect::<Vec<_>>().join(",");
        command.env("MESH_CLAIM", &claim.id).env("MESH_FENCE", claim.fence.to_string());
        command.env("MESH_SESSION", &claim.session).env(RUNS_VARIABLE, runs);
        command.process_group(warden.group().as_raw());
        let mut child = command.spawn().map_err(|error| unstartable(&command, &error))?;

        let pid = Pid::from_raw(child.id().cast_signed());
        Ok(Self { pid, stdin: child.stdin.take(), forwarded, state_changes, terminal, has_warden_exited: false })
    }

    /// Forwards signals until it exits, and returns the code that a shell would report. It is safe to cancel.
    pub async fn exited(&mut self, warden: &mut Warden) -> Result<u8> {
        loop {
            match waitpid(self.pid, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)).map_err(system)? {
                WaitStatus::Exited(_, code) => return Ok(code as u8),
                WaitStatus::Signaled(_, signal, _) => return Ok(128 + signal as u8),
                WaitStatus::Stopped(_, signal) => self.terminal.follow_stop(signal),
                _ => {}
            }

            let signalled = std::future::poll_fn(|context| {
                let mut streams = self.forwarded.iter_mut();
                let ready = streams.find_map(|(kind, stream)| stream.poll_recv(context).is_ready().then_some(*kind));
                ready.map_or(Poll::Pending, Poll::Ready)
            });
            tokio::select! {
                _ = self.state_changes.recv() => {}
                kind = signalled => warden.signal(kind),
                () = warden.exited(), if !self.has_warden_exited => {
                    self.has_warden_exited = true;
                    warden.signal(Signal::SIGKILL);
                }
            }
        }
    }

    pub fn was_stopped_by(&self, warden: &Warden) -> bool {
        self.has_warden_exited || warden.is_due()
    }
}

fn unstartable(command: &Command, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        ErrorKind::NotFound => "check its name and PATH; for a shell line, write: -- sh -c '...'",
        _ => "check that it is a program that you may run",
    };
    Problem::of(
        Code::CannotRun,
        format!("`{}` could not be started: {error}", command.get_program().to_string_lossy()),
        hint,
    )
}
