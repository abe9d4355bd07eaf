//! What systemd and launchd have in common, as far as one user's node needs them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mesh_core::problem::{Code, Problem};

use crate::Result;

/// How the node is to be started.
pub struct Launch {
    pub program: String,
    pub home: String,
    /// `PATH`, where the node finds git.
    pub path: String,
    /// `MESH_LOG`, if it is set.
    pub log: Option<String>,
}

pub trait Manager {
    fn file(&self, user_home: &Path) -> PathBuf;
    fn definition(&self, launch: &Launch) -> String;
    /// The part of a definition that names the node's folder.
    fn home_setting(&self, home: &str) -> String;
    /// Has the written definition start from now on, without starting it yet.
    fn enable(&self) -> Result<()>;
    fn start(&self, file: &Path) -> Result<()>;
    /// Stops the node, and has it start no more.
    fn disable(&self) -> Result<()>;
    /// Why a written definition would not bring the node back after a reboot.
    fn reboot_risk(&self) -> Option<Problem>;
    /// When a definition with no such risk starts the node.
    fn starts(&self) -> &'static str;
}

/// Runs a service manager's command, and returns what it printed.
pub fn run(program: &str, words: &[&str]) -> Result<String> {
    let failed = |cause: &str| {
        let hint =
            "run this in a login session of your own, or have your own service manager run `meshctl up --foreground`";
        Problem::of(Code::ServiceManager, format!("`{program} {}` failed: {}", words.join(" "), cause.trim()), hint)
    };
    let ran = Command::new(program).args(words).stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| failed(&error.to_string()))?;
    match ran.status.success() {
        true => Ok(String::from_utf8_lossy(&ran.stdout).trim().to_owned()),
        false => Err(failed(&String::from_utf8_lossy(&ran.stderr).replace('\n', " "))),
    }
}
