//! Running the check, and keeping its log.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use mesh_core::problem::{Code, Problem};

use super::{CheckLog, LandOutcome, interrupted};
use crate::worktrees::script::{self, Ending, Script, Stop};
use crate::{Client, Result};

const ECHO_EVERY: Duration = Duration::from_millis(50);
/// A log that reaches this size starts again, since its end is what matters.
const LOG_BYTES: u64 = 64 << 20;
const LOGS_KEPT: usize = 100;
const TAIL_LINES: usize = 20;

/// `None` if it passes. Only a failure keeps its log.
pub(super) fn run(
    client: &Client,
    line: &str,
    shell: Command,
    branch: &str,
    limit: Duration,
    stop: Stop<'_>,
) -> Result<Option<(LandOutcome, CheckLog)>> {
    let (output, log) = create_log(&client.home()?.checks(), branch).map_err(cannot_run)?;
    let ending = client.runtime.block_on(run_and_echo(shell, output, &log, limit, stop)).map_err(cannot_run)?;

    let check = line.to_owned();
    let outcome = match ending {
        Ending::Exited(status) if !status.success() => LandOutcome::CheckFailed { check, status: status.code() },
        Ending::TimedOut => LandOutcome::CheckTimedOut { check, seconds: limit.as_secs() },
        Ending::Exited(_) => {
            remove(&log);
            return Ok(None);
        }
        Ending::Interrupted => {
            remove(&log);
            return Err(interrupted());
        }
    };
    let output = script::tail(&log, TAIL_LINES);
    let output = output.unwrap_or_else(|error| vec![format!("(the log cannot be read: {error})")]);
    Ok(Some((outcome, CheckLog { log, output })))
}

async fn run_and_echo(shell: Command, output: File, log: &Path, limit: Duration, stop: Stop<'_>) -> io::Result<Ending> {
    let unshown = File::options().read(true).write(true).open(log)?;
    let mut script = Script::start(shell, output, limit).await?;
    let ending = loop {
        let ending = tokio::select! {
            biased;
            () = &mut *stop => Some(Ending::Interrupted),
            ending = script.ended() => Some(ending?),
            () = tokio::time::sleep(ECHO_EVERY) => None,
        };
        if let Err(error) = echo(&unshown) {
            tracing::debug!(%error, "the check's output was not shown");
        }
        if let Some(ending) = ending {
            break ending;
        }
    };
    script.stop().await?;
    Ok(ending)
}

/// Shows the log from where it was last read. Standard output is for the outcome.
fn echo(mut log: &File) -> io::Result<()> {
    let shown = io::copy(&mut log.take(LOG_BYTES), &mut io::stderr());
    if log.metadata()?.len() >= LOG_BYTES {
        log.set_len(0)?;
        log.rewind()?;
    }
    shown.map(drop)
}

/// A new log in `folder`, from which the oldest are removed.
fn create_log(folder: &Path, branch: &str) -> io::Result<(File, PathBuf)> {
    fs::create_dir_all(folder)?;
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut logs: Vec<(SystemTime, PathBuf)> = fs::read_dir(folder)?.flatten().filter_map(dated).collect();
    logs.sort();
    logs.iter().rev().skip(LOGS_KEPT).for_each(|(_, log)| remove(log));

    let name: String = branch.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let file = tempfile::Builder::new().prefix(&format!("{name}-")).suffix(".log").append(true).tempfile_in(folder)?;
    Ok(file.keep()?)
}

fn remove(log: &Path) {
    if let Err(error) = fs::remove_file(log) {
        tracing::debug!(log = %log.display(), %error, "a check's log was not removed");
    }
}

fn cannot_run(error: io::Error) -> Problem {
    let hint = "put `sh` on PATH, and check that MESH_HOME has room";
    Problem::of(Code::CannotRun, format!("the check could not be run: {error}"), hint)
}
