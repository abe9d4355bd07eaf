//! Delivering a message to a shell line. The facts reach it in its environment, never in its text.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use mesh_core::ids::Process;
use mesh_core::notification::Message;
use mesh_core::text::rough;
use mesh_os::Home;
use mesh_os::process::{self, Signal};
use tokio::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// What the shell exits with if it finds no such program.
const NOT_FOUND: i32 = 127;

/// Kills a command and all that it started, when its time is up or the node stops.
struct RunningGroup(Option<Process>);

impl Drop for RunningGroup {
    fn drop(&mut self) {
        if let Some(leader) = &self.0 {
            process::signal_group(leader, Signal::KILL);
        }
    }
}

/// Its output is discarded, since an error of the shell or of `curl` would put the target into a log.
pub(super) async fn run(line: &str, folder: &str, path: &str, home: &Home, message: &Message) -> Result<(), String> {
    // The worktree in which it was given may be gone by now.
    let folder = Path::new(folder).ancestors().find(|folder| folder.is_dir()).unwrap_or(home.path());
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line).current_dir(folder).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    mesh_os::descriptors::restore_limit_in(command.as_std_mut());

    for name in mesh_os::SESSION_VARIABLES {
        command.env_remove(name);
    }
    command.env("MESH_HOME", home.path()).envs(variables(message));
    if !path.is_empty() {
        command.env("PATH", path);
    }

    let mut child = command.spawn().map_err(|error| format!("it could not be started: {error}"))?;
    let mut group = RunningGroup(child.id().and_then(process::identify));
    let status = tokio::time::timeout(TIME_LIMIT, child.wait())
        .await
        .map_err(|_| format!("it was stopped after {}", rough(TIME_LIMIT)))?
        .map_err(|error| format!("it could not be waited for: {error}"))?;
    // What it has left in the background is its own affair.
    group.0 = None;

    match status.code() {
        Some(0) => Ok(()),
        Some(NOT_FOUND) => Err(format!("it exited with {NOT_FOUND}, as when a program is not found")),
        Some(code) => Err(format!("it exited with {code}")),
        None => Err(format!("it was ended by {status}")),
    }
}

fn variables(message: &Message) -> [(&'static str, String); 5] {
    let tasks: Vec<_> = message.tasks.iter().map(u64::to_string).collect();
    [
        ("MESH_REPORT", message.text.clone()),
        ("MESH_KIND", message.kind.as_str().to_owned()),
        ("MESH_REPOSITORY", message.repository.clone()),
        ("MESH_TASK", message.task().map(|id| id.to_string()).unwrap_or_default()),
        ("MESH_TASKS", tasks.join(" ")),
    ]
}
