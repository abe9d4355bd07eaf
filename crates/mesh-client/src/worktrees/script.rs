//! Running one of the project's shell lines, such as `setup` or the check, within a time limit.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use mesh_core::deadline::Deadline;
use mesh_core::text::clip;

use crate::run::warden::Warden;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// Stands for no limit, and leaves room for the grace.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 86_400);
const TAIL_BYTES: u64 = 8_192;
const LINE_LENGTH: usize = 300;

/// Completes when a script is to be stopped early. It is not polled again after that.
pub(crate) type Stop<'a> = &'a mut (dyn Future<Output = ()> + Unpin);

pub(crate) enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Interrupted,
}

/// A command in a process group of its own, which a warden stops at the limit, or if this process dies.
pub(crate) struct Script {
    child: tokio::process::Child,
    warden: Warden,
}

impl Script {
    /// Its output goes to a file and not to a pipe, which a server that it leaves running would hold open.
    pub async fn start(command: Command, output: File, limit: Duration) -> io::Result<Self> {
        let mut warden = Warden::spawn()?;
        let stop_at = mesh_os::now() + limit.min(FOR_EVER);
        warden.arm(Deadline { stop_at, kill_at: stop_at + GRACE }).await?;

        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(warden.group().as_raw());
        Ok(Self { child: command.spawn()?, warden })
    }

    /// It is safe to cancel.
    pub async fn ended(&mut self) -> io::Result<Ending> {
        let status = self.child.wait().await?;
        Ok(if self.warden.is_due() { Ending::TimedOut } else { Ending::Exited(status) })
    }

    /// Stops it if it still runs, and whatever it has left in its group.
    pub async fn stop(mut self) -> io::Result<()> {
        if self.child.try_wait()?.is_none() {
            self.warden.stop_now().await;
            self.child.wait().await?;
        }
        self.warden.dismiss().await;
        Ok(())
    }
}

/// Runs it to its end. If it succeeds, servers that it started stay up.
pub(crate) async fn run(command: Command, output: File, limit: Duration, stop: Stop<'_>) -> io::Result<Ending> {
    let mut script = Script::start(command, output, limit).await?;
    let ending = tokio::select! {
        ending = script.ended() => ending?,
        () = stop => Ending::Interrupted,
    };

    match ending {
        Ending::Exited(status) if status.success() => script.warden.withdraw().await,
        _ => script.stop().await?,
    }
    Ok(ending)
}

/// The last lines of `log` that are not blank, up to `most`.
pub(crate) fn tail(log: &Path, most: usize) -> io::Result<Vec<String>> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;

    let text = String::from_utf8_lossy(&bytes);
    let lines = text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty());
    let mut lines: Vec<_> = lines.map(|line| clip(line, LINE_LENGTH).into_owned()).collect();
    Ok(lines.split_off(lines.len().saturating_sub(most)))
}
