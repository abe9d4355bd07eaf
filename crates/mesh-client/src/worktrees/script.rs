//! Running a project's `setup` or `teardown` line, within a time limit.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use mesh_core::deadline::Deadline;
use mesh_core::text::clip;

use crate::interruptions::Interruptions;
use crate::run::warden::Warden;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const TAIL_BYTES: u64 = 4_096;
const TAIL_LINES: usize = 12;
const LINE_LENGTH: usize = 300;

pub(super) enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Interrupted,
}

/// Runs it in a process group of its own, which a warden stops at the limit, or if this process dies.
///
/// Its output goes to a file and not to a pipe, which a server that it leaves running would hold open.
pub(super) async fn run(
    command: Command,
    log: &Path,
    limit: Duration,
    interruptions: &mut Interruptions,
) -> io::Result<Ending> {
    let output = File::create(log)?;
    let mut warden = Warden::spawn()?;
    let stop_at = mesh_os::now() + limit;
    warden.arm(Deadline { stop_at, kill_at: stop_at + GRACE }).await?;

    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(warden.group().as_raw());
    let mut child = command.spawn()?;
    let ending = tokio::select! {
        status = child.wait() => if warden.is_due() { Ending::TimedOut } else { Ending::Exited(status?) },
        () = interruptions.wait() => {
            warden.stop_now().await;
            child.wait().await?;
            Ending::Interrupted
        }
    };

    match ending {
        Ending::Exited(status) if status.success() => warden.withdraw().await,
        _ => warden.dismiss().await,
    }
    Ok(ending)
}

/// The last lines of `log`, as one.
pub(super) fn tail(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;

    let text = String::from_utf8_lossy(&bytes);
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.map(|line| clip(line, LINE_LENGTH)).collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join(" | "))
}
