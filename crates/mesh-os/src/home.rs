//! The node's folder, and what lives where in it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use mesh_core::problem::{Code, Problem};
use mesh_core::task::TaskId;
use tempfile::TempDir;

use crate::platform;

const SOCKET: &str = "node.sock";
/// The shorter of the two systems' limits on a socket's path.
const SOCKET_PATH_BYTES: usize = 103;

/// What [`Home::purge`] deletes.
const OWN_ENTRIES: [&str; 15] = [
    "state.redb",
    "state.hint",
    "format",
    "former",
    "logs",
    "cache",
    "in-flight",
    "pid-namespace",
    "installed",
    "tasks",
    "slots",
    "checks",
    SOCKET,
    "node.lock",
    "start.lock",
];

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

/// A path to the socket that is short enough to bind or dial, for as long as this value lives.
pub struct ShortPath {
    pub path: PathBuf,
    _link: Option<TempDir>,
}

impl Home {
    /// `MESH_HOME`, or else the platform's state folder.
    pub fn from_env() -> Result<Self, Problem> {
        let named = std::env::var_os("MESH_HOME").filter(|named| !named.is_empty()).map(PathBuf::from);
        let folder = named.or_else(|| Some(platform::state_folder()?.join("meshctl")));
        let folder = folder.and_then(|folder| std::path::absolute(folder).ok());
        folder
            .map(Self)
            .ok_or_else(|| Problem::of(Code::NoHome, "there is no folder for the node", "set MESH_HOME or HOME"))
    }

    /// The folder at `path`, which must be absolute.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<(), Problem> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.logs()).map_err(|error| self.unusable(&error))
    }

    pub fn unusable(&self, error: &io::Error) -> Problem {
        let message = format!("the node's folder {} cannot be used: {error}", self.0.display());
        Problem::of(Code::BadHome, message, "make it a writable folder with room to spare, or point MESH_HOME at one")
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    pub fn short_socket(&self) -> io::Result<ShortPath> {
        if self.socket().as_os_str().len() <= SOCKET_PATH_BYTES {
            return Ok(ShortPath { path: self.socket(), _link: None });
        }
        // TMPDIR may be as long as the folder is.
        let link = tempfile::tempdir_in("/tmp")?;
        std::os::unix::fs::symlink(&self.0, link.path().join("h"))?;
        Ok(ShortPath { path: link.path().join("h").join(SOCKET), _link: Some(link) })
    }

    pub fn state(&self) -> PathBuf {
        self.0.join("state.redb")
    }

    pub fn format(&self) -> PathBuf {
        self.0.join("format")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn log(&self) -> PathBuf {
        self.logs().join("node.log")
    }

    /// The standard error of the last node that a command started.
    pub fn start_log(&self) -> PathBuf {
        self.logs().join("start.log")
    }

    /// Results of git surveys. Deleting it loses nothing.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// Which worktree has which slot and ports.
    pub fn slots(&self) -> PathBuf {
        self.0.join("slots")
    }

    /// The worktrees that `land` keeps between landings.
    pub fn worktrees(&self) -> PathBuf {
        self.0.join("worktrees")
    }

    /// The output of the latest checks that `land` ran.
    pub fn checks(&self) -> PathBuf {
        self.0.join("checks")
    }

    /// The output of a supervised task's workers.
    pub fn task_log(&self, id: TaskId) -> PathBuf {
        self.0.join("tasks").join(id.to_string()).join("log")
    }

    /// The exclusive claims that have been asked for and not yet answered.
    pub fn in_flight(&self) -> PathBuf {
        self.0.join("in-flight")
    }

    /// Deletes what meshctl keeps here, and the folder if that was all. Returns what is left.
    ///
    /// `MESH_HOME` may name a folder that holds other things, so it goes by name. The copies of the user's own files
    /// stay, and so do worktrees.
    pub fn purge(&self) -> io::Result<Vec<PathBuf>> {
        for path in OWN_ENTRIES.map(|name| self.0.join(name)) {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir_all(&path)?,
                Ok(_) => fs::remove_file(&path)?,
                Err(_) => {}
            }
        }
        // Each of these fails, as it should, unless the folder is empty.
        drop(fs::remove_dir(self.worktrees()));
        if fs::remove_dir(&self.0).is_ok() || !self.0.exists() {
            return Ok(Vec::new());
        }
        self.0.read_dir()?.map(|entry| Ok(entry?.path())).collect()
    }

    /// Locked by the node for as long as it runs, and holding its process id.
    pub fn node_lock(&self) -> io::Result<fs::File> {
        self.lock_file("node.lock")
    }

    /// Locked by the one command that starts the node.
    pub fn start_lock(&self) -> io::Result<fs::File> {
        self.lock_file("start.lock")
    }

    fn lock_file(&self, name: &str) -> io::Result<fs::File> {
        fs::File::options().create(true).read(true).append(true).open(self.0.join(name))
    }
}
