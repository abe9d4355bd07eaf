//! Running a duty's command, which only the node where it was added ever sees. One runs at a time for each stall.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use mesh_core::session::SessionId;
use mesh_os::Home;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

const LOG_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct DutyCommand {
    /// A shell line. Facts reach it in its environment, never in its text.
    pub command: String,
    pub folder: String,
    /// `PATH`, as its author had it.
    pub path: String,
}

/// The key of a duty's record, and the session that stalled.
pub(super) type StallKey = (String, Option<SessionId>);

pub(super) struct Commands {
    running: Mutex<BTreeSet<StallKey>>,
    home: Home,
}

impl Commands {
    pub fn new(home: Home) -> Self {
        Self { running: Mutex::default(), home }
    }

    /// Runs `command` to its end, unless it is still running for `stall`. An error completes "the duty".
    pub async fn run(
        self: Arc<Self>,
        stall: StallKey,
        command: DutyCommand,
        variables: Vec<(&'static str, String)>,
    ) -> Result<(), String> {
        if !self.running.lock().insert(stall.clone()) {
            return Ok(());
        }
        let log = self.home.logs().join("duties.log");
        let status = match self.start(&command, variables, &log) {
            Ok(mut child) => child.wait().await,
            Err(error) => Err(error),
        };
        self.running.lock().remove(&stall);

        match status {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("had a command that failed ({status}); see {}", log.display())),
            Err(error) => Err(format!("could not start its command: {error}")),
        }
    }

    fn start(&self, wanted: &DutyCommand, variables: Vec<(&str, String)>, log: &Path) -> io::Result<Child> {
        let output = File::options().create(true).append(true).open(log)?;
        if output.metadata()?.len() > LOG_BYTES {
            output.set_len(0)?;
        }

        // The worktree from which it was added may be gone by now.
        let folder = Path::new(&wanted.folder).ancestors().find(|folder| folder.is_dir()).unwrap_or(self.home.path());
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&wanted.command).current_dir(folder).process_group(0);
        mesh_os::descriptors::restore_limit_in(command.as_std_mut());

        for name in mesh_os::SESSION_VARIABLES {
            command.env_remove(name);
        }
        command.env("MESH_HOME", self.home.path());
        if !wanted.path.is_empty() {
            command.env("PATH", &wanted.path);
        }
        command.envs(variables.into_iter().map(|(name, value)| (name, value.replace('\0', ""))));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()
    }
}
