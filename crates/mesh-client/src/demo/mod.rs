//! `meshctl demo`: real nodes and scripted agents in a scratch folder.
//!
//! A second process, the stage, runs all of it and tells this one what to show. The stage removes everything once its
//! standard input closes, so nothing is left even if this process is killed.

mod stage;
mod story;

use std::io;
use std::path::Path;
use std::process::Stdio;

use mesh_core::problem::{Code, Problem};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub use self::stage::perform;
use crate::interruptions::Interruptions;
use crate::{Client, Result};

/// The hidden option of `meshctl demo` that makes it the stage.
pub const STAGE_OPTION: &str = "stage";

#[derive(Debug, Clone, Copy, Default)]
pub struct DemoOptions {
    /// With no pauses for reading.
    pub fast: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Chapter {
        title: String,
    },
    Remark {
        text: String,
    },
    Page {
        url: String,
    },
    /// A command that has really run, and what it printed.
    Command {
        who: String,
        line: String,
        output: String,
    },
    /// One more line from the last command, which is still running.
    Output {
        line: String,
    },
    Removed {
        folder: String,
    },
}

impl Client {
    /// Returns once the demo is over or has been interrupted, and nothing of it is left.
    pub fn demo(&self, options: DemoOptions, mut show: impl FnMut(Event)) -> Result<()> {
        let mut interruptions = Interruptions::catch(&self.runtime).map_err(failed)?;
        let folder = tempfile::Builder::new().prefix("meshctl-demo-").tempdir().map_err(failed)?;
        let performance = async {
            let stage = start_stage(folder.path(), options)?;
            relay(stage, &mut interruptions, &mut show).await
        };
        self.runtime.block_on(performance).map_err(failed)?
    }
}

fn start_stage(folder: &Path, options: DemoOptions) -> io::Result<Child> {
    let mut command = Command::new(crate::program::path()?);
    command.args(["demo", &format!("--{STAGE_OPTION}")]).arg(folder).args(options.fast.then_some("--fast"));
    // In a group of its own, Ctrl-C does not end it before it has tidied up.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
}

/// Shows what the stage says until it exits. The inner result is the stage's own.
async fn relay(
    mut stage: Child,
    interruptions: &mut Interruptions,
    show: &mut impl FnMut(Event),
) -> io::Result<Result<()>> {
    let mut lifeline = stage.stdin.take();
    let mut lines = BufReader::new(stage.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).lines();
    let mut outcome = Ok(());
    loop {
        let line = tokio::select! {
            line = lines.next_line() => line?,
            () = interruptions.wait(), if lifeline.is_some() => {
                lifeline = None;
                continue;
            }
        };
        let Some(line) = line else { break };
        match serde_json::from_str::<Result<Event>>(&line)? {
            Ok(event) => show(event),
            Err(problem) => outcome = Err(problem),
        }
    }

    let status = stage.wait().await?;
    if status.success() { Ok(outcome) } else { Err(io::Error::other(format!("its stage ended with {status}"))) }
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    let hint = "it needs git, sh, and a temporary folder in which programs can run; set TMPDIR to name another";
    Problem::of(Code::System, format!("the demo could not go on: {cause}"), hint)
}
