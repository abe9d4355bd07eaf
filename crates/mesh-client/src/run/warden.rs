//! The process that leads a run's process group and stops it in time.
//!
//! It depends on nothing but the clock, so the command stops even if the node and `run` are both frozen or killed.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::sync::mpsc;

use mesh_core::deadline::{CHECK_INTERVAL, Deadline};
use mesh_core::time::Moment;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, getpid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};

use crate::client::{RUNS_VARIABLE, variable};

/// The hidden command that calls [`serve`].
pub const COMMAND: &str = "warden";

/// Reads one deadline as [`Warden::send_deadline`] writes it. `None` once the input has ended.
fn read_deadline(input: &mut impl Read) -> Option<Deadline> {
    let mut moment = || {
        let mut bytes = [0; 8];
        input.read_exact(&mut bytes).ok().map(|()| Moment(u64::from_be_bytes(bytes)))
    };
    Some(Deadline { stop_at: moment()?, kill_at: moment()? })
}

/// What a warden reads from its `run`.
enum Input {
    Until(Deadline),
    RunIsGone,
}

/// Reads deadlines from standard input until one passes or the input ends, then stops its own process group.
pub fn serve() -> io::Result<()> {
    // Signals for the command go to the whole process group, so the warden must block them.
    SigSet::all().thread_block()?;
    io::stdout().write_all(b"\n")?;
    let Some(mut deadline) = read_deadline(&mut io::stdin()) else { return Ok(()) };
    let is_nested = variable(RUNS_VARIABLE).is_some();

    // Keep one sender here. Otherwise `recv_timeout` would return at once after the input ends, and the loop would
    // spin.
    let (sender, inputs) = mpsc::sync_channel(1);
    let readers_sender = sender.clone();
    std::thread::spawn(move || read_inputs(&readers_sender));

    let mut was_asked_to_stop = false;
    loop {
        let now = mesh_os::now();
        if now >= deadline.stop_at && !was_asked_to_stop {
            killpg(getpid(), Signal::SIGTERM)?;
            was_asked_to_stop = true;
        }
        if now >= deadline.kill_at {
            return Ok(killpg(getpid(), Signal::SIGKILL)?);
        }

        match inputs.recv_timeout(CHECK_INTERVAL.min(deadline.kill_at.since(now))) {
            Ok(Input::Until(next)) if !was_asked_to_stop => deadline = next,
            // An outer warden kills this `run` as its own claim runs out, which leaves no time for a grace.
            Ok(Input::RunIsGone) if is_nested => deadline = Deadline { stop_at: now, kill_at: now },
            Ok(Input::RunIsGone) => deadline = deadline.brought_forward(mesh_os::now()),
            Ok(Input::Until(_)) | Err(_) => {}
        }
    }
}

fn read_inputs(inputs: &mpsc::SyncSender<Input>) -> Result<(), mpsc::SendError<Input>> {
    while let Some(deadline) = read_deadline(&mut io::stdin()) {
        inputs.send(Input::Until(deadline))?;
    }
    inputs.send(Input::RunIsGone)
}

/// `run`'s handle on its warden.
pub(crate) struct Warden {
    process: Child,
    group: Pid,
    inputs: Option<ChildStdin>,
    /// The latest deadline that reached the warden before the one before it had passed.
    deadline: Option<Deadline>,
}

impl Warden {
    pub fn spawn() -> io::Result<Self> {
        let mut command = Command::new(crate::program::path()?);
        command.arg(COMMAND).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn()?;
        let group = Pid::from_raw(process.id().ok_or(io::ErrorKind::NotFound)?.cast_signed());
        Ok(Self { inputs: process.stdin.take(), process, group, deadline: None })
    }

    pub fn id(&self) -> u32 {
        self.group.as_raw().unsigned_abs()
    }

    pub fn group(&self) -> Pid {
        self.group
    }

    /// Returns once the warden is ready and has its first deadline.
    pub async fn arm(&mut self, deadline: Deadline) -> io::Result<()> {
        self.process.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.read_u8().await?;
        self.send_deadline(deadline).await
    }

    /// A deadline that has passed stays passed, since the command may already have been told to stop.
    pub async fn extend(&mut self, deadline: Deadline) {
        if self.is_due() || self.send_deadline(deadline).await.is_err() {
            self.stop_now().await;
        }
    }

    async fn send_deadline(&mut self, deadline: Deadline) -> io::Result<()> {
        let bytes = [deadline.stop_at.0.to_be_bytes(), deadline.kill_at.0.to_be_bytes()].concat();
        self.inputs.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&bytes).await?;
        // The warden may have read the clock just before this arrived.
        if !self.is_due() {
            self.deadline = Some(deadline);
        }
        Ok(())
    }

    pub fn is_due(&self) -> bool {
        self.deadline.is_some_and(|deadline| mesh_os::now() >= deadline.stop_at)
    }

    /// Starts stopping the group now, with the usual grace between SIGTERM and SIGKILL.
    pub async fn stop_now(&mut self) {
        let Some(deadline) = self.deadline else { return };
        if self.send_deadline(deadline.brought_forward(mesh_os::now())).await.is_err() {
            // The end of its input stops the group too.
            self.inputs = None;
        }
    }

    /// Waits for the warden to exit without reaping it, so that the group's id cannot be reused by another process.
    pub async fn exited(&mut self) {
        if let Some(output) = &mut self.process.stdout {
            while output.read_u8().await.is_ok() {}
        }
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only when there is nobody left to signal.
        let _ = killpg(self.group, signal);
    }

    /// Ends the warden alone, so that servers which the command started stay up.
    pub async fn withdraw(mut self) {
        if let Err(error) = self.process.kill().await {
            tracing::debug!(%error, "the warden was not reaped");
        }
    }

    /// Ends whatever the command left running in its group, and the warden with it.
    pub async fn dismiss(mut self) {
        self.signal(Signal::SIGKILL);
        if let Err(error) = self.process.wait().await {
            tracing::debug!(%error, "the warden was not reaped");
        }
    }
}
