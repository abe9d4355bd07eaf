//! What a supervisor hands to the process of one task, and the folder that the two share.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mesh_core::codec;
use mesh_core::problem::{Code, Problem};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Policy, unwritable};
use crate::{Client, Result};

/// In a task's folder.
pub(super) const FILE: &str = "job";
/// In a task's folder: why its worktree could not be prepared, for the supervisor to read.
const UNPREPARED_FILE: &str = "unprepared";

/// It is passed in a file, since tmux takes some arguments for its own. An older supervisor may have written it.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub task: u64,
    pub checkout: PathBuf,
    pub worktrees: PathBuf,
    pub command: Vec<OsString>,
    pub retries: u32,
    pub ttl: Option<Duration>,
    pub in_terminal: bool,
    /// Set where the process that starts the job is not the supervisor's child.
    pub environment: Option<Vec<(OsString, OsString)>>,
    #[serde(default)]
    pub policy: Policy,
    /// How many workers may run at once on this machine.
    #[serde(default)]
    pub slots: Option<usize>,
}

/// Where a task's brief, log and lock live.
pub(super) fn folder_of(client: &Client, id: u64) -> Result<PathBuf> {
    Ok(client.home()?.path().join("tasks").join(id.to_string()))
}

/// Locks `folder`. `None` if another process holds the lock.
pub(super) fn lock(folder: &Path) -> Result<Option<File>> {
    try_lock(folder, "lock")
}

pub(super) fn try_lock(folder: &Path, name: &str) -> Result<Option<File>> {
    let file = open_lock(folder, name)?;
    Ok(file.try_lock().is_ok().then_some(file))
}

pub(super) fn open_lock(folder: &Path, name: &str) -> Result<File> {
    fs::create_dir_all(folder).and_then(|()| File::create(folder.join(name))).map_err(unwritable(folder))
}

/// Replaces `file` whole, so that no reader sees half of it.
pub(super) fn save(file: &Path, value: &impl Serialize) -> Result<()> {
    let replace = || {
        let folder = file.parent().ok_or(ErrorKind::NotFound)?;
        let mut draft = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
        draft.write_all(&codec::encode(value))?;
        draft.persist(file)?;
        Ok(())
    };
    replace().map_err(unwritable(file))
}

/// `None` if there is no such file.
pub(super) fn load<T: DeserializeOwned>(file: &Path) -> io::Result<Option<T>> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(codec::decode(&read?)?)),
    }
}

/// For what can be done without: a file that a crash has damaged counts as missing.
pub(super) fn load_or_default<T: DeserializeOwned + Default>(file: &Path) -> T {
    let loaded = load(file).inspect_err(|error| tracing::warn!(file = %file.display(), %error, "it is begun anew"));
    loaded.ok().flatten().unwrap_or_default()
}

pub(super) fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(unwritable(file)(error)),
        _ => Ok(()),
    }
}

pub(super) fn note_preparation_failure(folder: &Path, problem: &Problem) -> Result<()> {
    save(&folder.join(UNPREPARED_FILE), &(&problem.message, &problem.hint))
}

/// Why the process of task `id` gave it back, if it did. Asking clears the answer.
pub(super) fn take_preparation_failure(client: &Client, id: u64) -> Result<Option<Problem>> {
    let file = folder_of(client, id)?.join(UNPREPARED_FILE);
    let noted = load::<(String, String)>(&file).map_err(unwritable(&file))?;
    remove(&file)?;
    Ok(noted.map(|(message, hint)| Problem::of(Code::SetupFailed, message, hint)))
}

impl Client {
    /// Where `land` notes the commits of a task's worker, who may then delete their branch and worktree.
    pub(crate) fn landings_file(&self, id: u64) -> Result<PathBuf> {
        Ok(folder_of(self, id)?.join("landings"))
    }
}
