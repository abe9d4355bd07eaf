//! Finding a task's program, and starting its process in the background or in tmux.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mesh_core::problem::{Code, Problem};

use crate::Result;

/// The absolute path of a program. Workers run in other folders, and a misspelt command must fail here, before it uses
/// up every task's attempts.
pub(crate) fn locate(program: &std::ffi::OsStr, dir: &Path) -> Result<PathBuf> {
    let folders = match program.as_encoded_bytes().contains(&b'/') {
        true => vec![dir.to_owned()],
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let runs =
        |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found =
        folders.iter().map(|folder| folder.join(program)).find(runs).and_then(|file| std::path::absolute(file).ok());
    found.ok_or_else(|| {
        let message = format!("`{}` is not a program that can be run", program.to_string_lossy());
        Problem::of(
            Code::CannotRun,
            message,
            "check its name, its permissions and PATH; for a shell line, write: -- sh -c '...'",
        )
    })
}

pub(super) fn in_background(
    words: &[OsString],
    environment: Vec<(OsString, OsString)>,
    folder: &Path,
) -> io::Result<u32> {
    let log = File::options().create(true).append(true).open(folder.join("log"))?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(environment).stdin(Stdio::null());
    let mut child = command.stdout(log.try_clone()?).stderr(log).spawn()?;
    let pid = child.id();
    std::thread::spawn(move || child.wait());
    Ok(pid)
}

/// In the tmux session that the supervisor runs in, or else in one named `meshctl`.
pub(super) fn in_window(name: &str, words: &[OsString]) -> io::Result<u32> {
    let tmux = || Command::new("tmux");
    let session_args: &[&str] = match std::env::var_os("TMUX") {
        Some(_) => &["new-window"],
        None if tmux().args(["has-session", "-t", "=meshctl"]).output()?.status.success() => {
            &["new-window", "-t", "=meshctl:"]
        }
        None => &["new-session", "-s", "meshctl"],
    };
    let made =
        tmux().args(session_args).args(["-d", "-P", "-F", "#{pane_pid}", "-n", name, "--"]).args(words).output()?;
    let complaint = |_| io::Error::other(format!("tmux said: {}", String::from_utf8_lossy(&made.stderr).trim()));
    String::from_utf8_lossy(&made.stdout).trim().parse().map_err(complaint)
}
