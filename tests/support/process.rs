//! Running a command in a cleared environment, and checking how it ended.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};

pub use rustix::process::Signal;
use serde_json::Value;

use super::{eventually, until};

pub struct Call {
    command: Command,
    input: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A command that is killed if the test ends first.
pub struct Background {
    child: Child,
    out: File,
    err: File,
}

impl Call {
    pub fn new(words: &[impl AsRef<OsStr>], environment: &[(String, String)], dir: &Path) -> Self {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(environment.iter().cloned()).current_dir(dir);
        Self { command, input: Vec::new() }
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.command.arg(word);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn session(self, name: &str) -> Self {
        self.env("MESH_SESSION", name)
    }

    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        let dir = self.command.get_current_dir().unwrap().join(dir);
        self.command.current_dir(dir);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// For a test that needs pipes of its own.
    pub fn into_command(self) -> Command {
        self.command
    }

    pub fn spawn(self) -> Background {
        let [mut input, out, err] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        input.write_all(&self.input).and_then(|()| input.rewind()).unwrap();
        let child =
            self.into_command().stdin(input).stdout(out.try_clone().unwrap()).stderr(err.try_clone().unwrap()).spawn();
        Background { child: child.unwrap(), out, err }
    }

    #[track_caller]
    pub fn run(self) -> Ran {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        self.run().exited(code)
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    /// Adds `--json`, and expects `code`.
    #[track_caller]
    pub fn json_exits(self, code: i32) -> Value {
        self.arg("--json").exits(code).json()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        self.json_exits(0)
    }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Checks that either stream holds `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.out.contains(words) || self.err.contains(words),
            "`{words}` is missing from:\n{}{}",
            self.out,
            self.err
        );
        self
    }
}

impl Background {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, kind: Signal) {
        signal(self.pid(), kind);
    }

    /// Both streams so far.
    pub fn output(&self) -> String {
        read(&self.out) + &read(&self.err)
    }

    #[track_caller]
    pub fn until_it_says(self, words: &str) -> Self {
        eventually(|| self.output(), |output| output.contains(words));
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        eventually(|| (self.has_ended(), self.output()), |(has_ended, _)| *has_ended);
        let status = self.child.wait().unwrap();
        Ran {
            code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()),
            out: read(&self.out),
            err: read(&self.err),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

fn read(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// After `SIGSTOP` it returns once the process has stopped. Until then its threads go on working.
pub fn signal(pid: u32, kind: Signal) {
    let _ = rustix::process::kill_process(rustix::process::Pid::from_raw(pid.cast_signed()).unwrap(), kind);
    if kind == Signal::STOP {
        until(|| !has_running_thread(pid));
    }
}

/// False where there is no `/proc` to ask.
fn has_running_thread(pid: u32) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['T', 'Z', 'X'])))
}

pub fn is_running(pid: u32) -> bool {
    mesh_os::process::identify(pid).is_some()
}
