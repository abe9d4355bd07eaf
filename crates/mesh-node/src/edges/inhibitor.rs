//! The system's own lock against sleep, held by a child process.
//!
//! The system's program takes the lock and runs `cat`, which reads a pipe from the node. However the node ends, the pipe
//! closes, and the lock goes with it.

use std::process::Stdio;
use std::time::Duration;

use mesh_core::text::{clip, printable};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::timeout;

const TAKEN_WITHIN: Duration = Duration::from_secs(30);
const COMPLAINT_BYTES: u64 = 1_024;

pub(crate) struct Inhibitor;

/// The machine stays awake until this is dropped.
pub(crate) struct Inhibition {
    child: Child,
    /// Kept apart, since waiting for a child closes its input.
    input: ChildStdin,
}

impl Inhibitor {
    /// Returns once the lock is held. An error is a sentence about the system's program.
    pub async fn inhibit(&self) -> Result<Inhibition, String> {
        let [program, arguments @ ..] = mesh_os::INHIBIT_SLEEP;
        let mut command = Command::new(program);
        command.args(arguments).arg("cat").process_group(0).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let mut child = command.spawn().map_err(|error| format!("{program} could not be started: {error}"))?;
        let input = child.stdin.take().ok_or_else(|| format!("{program} has no input"))?;
        let mut inhibition = Inhibition { child, input };
        match timeout(TAKEN_WITHIN, inhibition.echo()).await {
            Ok(Ok(())) => Ok(inhibition),
            Ok(Err(_)) => Err(inhibition.ended().await),
            Err(_) => Err(format!("{program} did not answer")),
        }
    }
}

impl Inhibition {
    /// Waits until the lock is lost, and says why it was.
    pub async fn ended(&mut self) -> String {
        let [program, ..] = mesh_os::INHIBIT_SLEEP;
        let status = match self.child.wait().await {
            Ok(status) => status,
            Err(error) => return format!("{program} could not be waited for: {error}"),
        };

        // A `cat` that has outlived the program keeps the pipe open, so this takes only what is there.
        let mut complaint = Vec::with_capacity(COMPLAINT_BYTES as usize);
        if let Some(errors) = self.child.stderr.take() {
            let _read_or_not =
                timeout(Duration::from_secs(1), errors.take(COMPLAINT_BYTES).read_buf(&mut complaint)).await;
        }
        match String::from_utf8_lossy(&complaint).trim() {
            "" => format!("{program} ended ({status})"),
            complaint => format!("{program} said: {}", clip(&printable(complaint), 200)),
        }
    }

    /// `cat` runs only under the lock, so its echo shows that the lock is held.
    async fn echo(&mut self) -> std::io::Result<()> {
        self.input.write_all(b"\n").await?;
        let output = self.child.stdout.as_mut().ok_or(std::io::ErrorKind::BrokenPipe)?;
        output.read_u8().await.map(drop)
    }
}
