//! What only git can tell about a new file: a branch that already carries it, or a number that is taken.
//!
//! A first scan can take seconds, so it has a process of its own, which outlives the hook and leaves its warnings
//! with the node.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use mesh_client::{Client, Options, Result};
use mesh_core::problem::Problem;
use mesh_core::target::Target;
use serde::{Deserialize, Serialize};

use super::edits::Edits;

/// The hidden command that runs a scan. It reads its request from standard input.
pub const COMMAND: &str = "hook-scan";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ScanPaths {
    /// New files and folders that a branch may carry.
    paths: Vec<Target>,
    /// New files of a numbered series.
    numbered: Vec<Target>,
}

#[derive(Serialize, Deserialize)]
struct ScanRequest {
    #[serde(rename = "question")]
    paths_to_scan: ScanPaths,
    /// `NAME@NODE`.
    session: String,
    subagent: String,
}

impl ScanPaths {
    /// Leaves out what is known to be clear without git.
    pub fn about(client: &Client, edits: &Edits) -> Result<Self> {
        let config = client.config()?;
        let is_private = |path: &&Target| !config.is_shared(path);
        let numbered = edits.new_files.iter().filter(|file| config.member(file.path()).is_some()).cloned().collect();
        let new: Vec<_> = edits.new_files.iter().chain(&edits.new_folders).filter(is_private).cloned().collect();
        Ok(Self { paths: client.possibly_on_branches(new), numbered })
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.numbered.is_empty()
    }

    /// A session asks about each path once.
    pub fn keys(&self) -> Vec<String> {
        let numbered = self.numbered.iter().map(|file| key("number", file));
        self.paths.iter().map(|path| key("branch", path)).chain(numbered).collect()
    }

    pub fn keep_only(&mut self, keys: &[String]) {
        self.paths.retain(|path| keys.contains(&key("branch", path)));
        self.numbered.retain(|file| keys.contains(&key("number", file)));
    }
}

fn key(subject: &str, path: &Target) -> String {
    format!("{subject}/{}", path.key())
}

pub(super) struct RunningScan(Child);

pub(super) fn start(client: &Client, paths_to_scan: &ScanPaths, session: &str) -> io::Result<RunningScan> {
    let subagent = client.options.agent.as_ref().map(|agent| agent.subagent.clone()).unwrap_or_default();
    let request =
        serde_json::to_vec(&ScanRequest { paths_to_scan: paths_to_scan.clone(), session: session.into(), subagent })?;
    let mut command = Command::new(mesh_client::program::path()?);
    // The agent client waits until the hook's streams close, and may kill its process group, so the scan shares
    // neither.
    command.arg(COMMAND).arg("-C").arg(&client.options.dir).process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    child.stdin.take().map(|mut input| input.write_all(&request)).transpose()?;
    Ok(RunningScan(child))
}

/// Starts filling the cache in the background, so that the first edit in a large repository need not wait for git.
pub(super) fn read_ahead(client: &Client) {
    if let Err(error) = start(client, &ScanPaths::default(), "") {
        tracing::debug!(%error, "the branches are not read ahead, so the first edit reads them");
    }
}

impl RunningScan {
    /// Returns once the warnings are with the node, or after `timeout`.
    pub fn wait(mut self, timeout: Duration) {
        let (done, is_done) = mpsc::channel();
        if let Some(mut output) = self.0.stdout.take() {
            std::thread::spawn(move || done.send(output.read(&mut [0]).is_ok()));
            if is_done.recv_timeout(timeout).is_err() {
                tracing::debug!("the scan goes on, and leaves its warnings for a later event");
            }
        }
    }
}

/// The scan's own process.
pub fn serve(options: Options) -> Result<()> {
    let request = serde_json::from_reader(io::stdin().lock().take(mesh_os::input::LARGEST_TEXT as u64));
    let ScanRequest { paths_to_scan, session, subagent } =
        request.map_err(|error| Problem::usage(error.to_string(), "only `meshctl hook` runs this command"))?;
    // It asks as the checkout, since asking as the session would revive one that has ended meanwhile.
    let client = Client::for_agent_hook(Options { session: None, agent: None, autostart: false, ..options })?;
    let keep = |subject: &str, found: Result<Vec<String>>| {
        let warnings = found.unwrap_or_else(|problem| vec![format!("{subject} were not read: {problem}")]);
        client.keep_warnings(&session, &subagent, warnings)
    };
    // The quickest first, since the hook takes what is there when its time is up.
    for file in &paths_to_scan.numbered {
        keep("the reserved numbers", client.reservation_warnings(file, &session))?;
    }
    if !paths_to_scan.paths.is_empty() {
        keep("the branches", client.branch_warnings(paths_to_scan.paths))?;
    }
    for file in &paths_to_scan.numbered {
        keep("the numbers in git", client.number_warnings(file))?;
    }
    // Tells the hook that the warnings are ready. This fails if it has stopped waiting.
    drop(writeln!(io::stdout()));
    client.read_branches_ahead()
}
