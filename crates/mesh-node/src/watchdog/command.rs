//! Running a duty's command, which only the node where it was added ever sees.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::session::SessionId;
use mesh_core::watchdog::Duty;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use super::duties::event;
use crate::node::Node;

/// Commands run one after another, but a long one holds up the next no longer than this.
const HEAD_START: Duration = Duration::from_secs(2);
const LOG_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// A shell line. Facts reach it in its environment, never in its text.
    pub command: String,
    pub folder: String,
    /// `PATH`, as its author had it.
    pub path: String,
}

/// Each duty and session whose command has not ended.
pub type Running = Mutex<BTreeSet<(String, Option<SessionId>)>>;

impl Node {
    pub(super) async fn run_order(
        self: &Arc<Self>,
        duty: &Duty,
        session: Option<&SessionId>,
        order: &Order,
        facts: Vec<(&str, String)>,
    ) {
        let (node, duty, slot) = (self.clone(), duty.clone(), (duty.key(), session.cloned()));
        if !self.watchdog.commands.lock().insert(slot.clone()) {
            return;
        }
        let log = self.store.home().logs().join("duties.log");
        let started = start(order, facts, &log, self.store.home().path());
        let finishing = tokio::spawn(async move {
            let failure = match async { started?.wait().await }.await {
                Ok(status) if status.success() => None,
                Ok(status) => Some(format!("had a command that failed ({status}); see {}", log.display())),
                Err(error) => Some(format!("could not start its command: {error}")),
            };
            node.watchdog.commands.lock().remove(&slot);
            failure.inspect(|what| node.broadcast(event(&duty, &duty.added_by, "duty_failed", what)));
        });
        drop(tokio::time::timeout(HEAD_START, finishing).await);
    }
}

fn start(order: &Order, facts: Vec<(&str, String)>, log: &Path, home: &Path) -> io::Result<Child> {
    let output = File::options().create(true).append(true).open(log)?;
    if output.metadata()?.len() > LOG_BYTES {
        output.set_len(0)?;
    }
    let mut command = Command::new("/bin/sh");
    // The worktree from which it was added may be gone by now.
    let folder = Path::new(&order.folder).ancestors().find(|folder| folder.is_dir()).unwrap_or(home);
    command.arg("-c").arg(&order.command).current_dir(folder).process_group(0);
    mesh_os::descriptors::restore_limit_in(command.as_std_mut());
    mesh_os::SESSION_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command.env("MESH_HOME", home).envs((!order.path.is_empty()).then_some(("PATH", &order.path)));
    command.envs(facts.into_iter().map(|(name, value)| (name, value.replace('\0', ""))));
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()
}
