//! A running check, and its log.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use mesh_core::problem::{Code, Problem};

use super::{CheckLog, LandOutcome, Verdict};
use crate::worktrees::script::{self, Ending, Script};
use crate::{Client, Result};

const ECHO_EVERY: Duration = Duration::from_millis(50);
/// A log that reaches this size starts again, since its end is what matters.
const LOG_BYTES: u64 = 64 << 20;
const LOGS_KEPT: usize = 100;
const TAIL_LINES: usize = 20;

pub(super) struct Check<'a> {
    client: &'a Client,
    line: &'a str,
    limit: Duration,
    script: Script,
    log: PathBuf,
    /// The log, read as far as it has been shown.
    unshown: File,
}

/// A check that did not pass.
pub(super) struct Failure {
    outcome: LandOutcome,
    log: CheckLog,
}

impl Failure {
    pub fn into_verdict(self) -> Verdict {
        let mut verdict = Verdict::from(self.outcome);
        verdict.check_log = Some(self.log);
        verdict
    }
}

impl<'a> Check<'a> {
    pub fn start(client: &'a Client, line: &'a str, shell: Command, branch: &str) -> Result<Self> {
        let limit = client.config()?.land.timeout.unwrap_or(Duration::MAX);
        let folder = client.home()?.checks();
        let start = async {
            let (output, log) = create_log(&folder, branch)?;
            let unshown = File::options().read(true).write(true).open(&log)?;
            Ok(Self { client, line, limit, script: Script::start(shell, output, limit).await?, log, unshown })
        };
        client.runtime.block_on(start).map_err(cannot_run)
    }

    /// Shows the output until the check ends. It is safe to cancel.
    pub async fn ended(&mut self) -> Result<Ending> {
        loop {
            let ending = tokio::time::timeout(ECHO_EVERY, self.script.ended()).await;
            if let Err(error) = self.echo() {
                tracing::debug!(%error, "the check's output was not shown");
            }
            if let Ok(ending) = ending {
                return ending.map_err(cannot_run);
            }
        }
    }

    /// Standard output is for the outcome.
    fn echo(&mut self) -> io::Result<()> {
        let shown = io::copy(&mut (&self.unshown).take(LOG_BYTES), &mut io::stderr());
        if self.unshown.metadata()?.len() >= LOG_BYTES {
            self.unshown.set_len(0)?;
            self.unshown.rewind()?;
        }
        shown.map(drop)
    }

    /// Stops whatever is left of it. Only a failure keeps its log.
    pub fn finish(self, ending: Ending) -> Result<Option<Failure>> {
        self.client.runtime.block_on(self.script.stop()).map_err(cannot_run)?;
        let check = self.line.to_owned();
        let outcome = match ending {
            Ending::Exited(status) if !status.success() => LandOutcome::CheckFailed { check, status: status.code() },
            Ending::TimedOut => LandOutcome::CheckTimedOut { check, seconds: self.limit.as_secs() },
            Ending::Exited(_) | Ending::Interrupted => {
                remove(&self.log);
                return Ok(None);
            }
        };

        let output = script::tail(&self.log, TAIL_LINES);
        let output = output.unwrap_or_else(|error| vec![format!("(the log cannot be read: {error})")]);
        Ok(Some(Failure { outcome, log: CheckLog { log: self.log, output } }))
    }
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
