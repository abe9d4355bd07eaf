//! The path by which to start meshctl again.
//!
//! An upgrade replaces the binary under long-lived processes, such as an MCP server or a supervisor. From then on
//! `current_exe` names a deleted file, so the paths are noted when the process starts.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Where meshctl was when this process started, in order of preference.
static PATHS: LazyLock<Vec<PathBuf>> = LazyLock::new(find_paths);

/// Notes where meshctl is. `main` calls this first, before an upgrade can move the file.
pub fn remember() {
    LazyLock::force(&PATHS);
}

/// The installed meshctl. After an upgrade, that is the new one.
pub fn path() -> io::Result<PathBuf> {
    if let Some(path) = PATHS.iter().find(|path| path.is_file()) {
        return Ok(path.clone());
    }

    let message = match PATHS.first() {
        Some(path) => format!("meshctl is no longer at {}; install it there again", path.display()),
        None => "meshctl cannot find its own file; start it by its full path".to_owned(),
    };
    Err(io::Error::new(io::ErrorKind::NotFound, message))
}

fn find_paths() -> Vec<PathBuf> {
    // `None` if the file was replaced while this process was being loaded.
    let running = std::env::current_exe().and_then(|path| path.canonicalize()).ok();

    // Package managers keep a link in one place and point it at each new version, so the link comes first.
    // A parent can pass any name, though, so it counts only if it leads to the running file.
    let invoked = invoked_path().filter(|path| running.is_none() || path.canonicalize().ok() == running);

    invoked.into_iter().chain(running).collect()
}

/// The name by which this process was started, looked up as a shell would.
fn invoked_path() -> Option<PathBuf> {
    let name = std::env::args_os().next()?;
    crate::tasks::locate(&name, Path::new(".")).ok()
}
