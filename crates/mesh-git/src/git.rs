//! Running the user's `git`, insulated from hooks' variables, locks and the network.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mesh_core::text::{clip, printable};

use crate::{GitError, Oid, Repo, Result};

/// Set by git for its hooks, or by users; each would redirect a command or change what a pathspec means.
const REDIRECTING: [&str; 15] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_EXTERNAL_DIFF",
    "GIT_DIFF_OPTS",
    "GIT_CONFIG",
];

const MOST_PROCESSES: usize = 4;
const SMALLEST_SHARE: usize = 256;

const NO_HOOKS: &str = "core.hooksPath=/dev/null";

/// One git command, not yet started.
pub(crate) struct Git {
    command: Command,
    name: &'static str,
}

pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    name: &'static str,
}

impl Repo {
    /// A command that only reads: it takes no optional lock and cannot reach a remote.
    pub(crate) fn git(&self, name: &'static str) -> Git {
        self.git_configured(&[], name)
    }

    /// The same with more `KEY=VALUE` settings.
    pub(crate) fn git_configured(&self, more: &[&str], name: &'static str) -> Git {
        let settings =
            ["core.fsmonitor=false", "core.splitIndex=false", NO_HOOKS].into_iter().chain(more.iter().copied());
        let args: Vec<&str> = settings.flat_map(|setting| ["-c", setting]).chain([name]).collect();
        self.git_with(&args, name)
            .env("LC_ALL", "C")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_NO_LAZY_FETCH", "1")
            // Git before 2.45 ignores the variable above, but cannot fetch with no protocol allowed.
            .env("GIT_ALLOW_PROTOCOL", "none")
            .env("GIT_FLUSH", "0")
    }

    /// A command that acts as the user's own would, with their hooks, remotes and locale, but never waits for a
    /// password.
    pub(crate) fn git_as_user(&self, name: &'static str) -> Git {
        self.git_with(&["-c", "maintenance.auto=false", name], name).env("GIT_TERMINAL_PROMPT", "0")
    }

    /// The same for a scratch worktree, which neither hooks nor recorded resolutions should touch.
    pub(crate) fn git_in_scratch(&self, name: &'static str) -> Git {
        self.git_in_scratch_with(&[], name)
    }

    /// The same with more `KEY=VALUE` settings.
    pub(crate) fn git_in_scratch_with(&self, more: &[String], name: &'static str) -> Git {
        let usual = [
            "maintenance.auto=false",
            "core.fsmonitor=false",
            "core.ignoreStat=false",
            "rerere.enabled=false",
            "submodule.recurse=false",
            NO_HOOKS,
        ];
        let settings = usual.into_iter().chain(more.iter().map(String::as_str));
        let args: Vec<&str> = settings.flat_map(|setting| ["-c", setting]).chain([name]).collect();
        self.git_with(&args, name).env("GIT_TERMINAL_PROMPT", "0")
    }

    /// A reading command that sees the index being committed: `git commit -a` gives its hooks a temporary one.
    pub(crate) fn git_on_pending_index(&self, name: &'static str) -> Git {
        let given = self.extra_env().filter(|(name, _)| *name == "GIT_INDEX_FILE").last().map(|(_, file)| file.into());
        let index = given.or_else(|| std::env::var_os("GIT_INDEX_FILE")).map(|file| self.root().join(file));
        match index.and_then(|file| file.canonicalize().ok()).filter(|file| file.parent() == Some(self.git_dir())) {
            Some(index) => self.git(name).env("GIT_INDEX_FILE", index),
            None => self.git(name),
        }
    }

    fn git_with(&self, args: &[&str], name: &'static str) -> Git {
        let mut command = Command::new("git");
        mesh_os::descriptors::restore_limit_in(&mut command);
        command.current_dir(self.root()).envs(self.extra_env()).args(args);
        for variable in REDIRECTING {
            command.env_remove(variable);
        }
        Git { command, name }
    }
}

impl Git {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it in `folder` instead of the checkout's root, so that pathspecs start from there.
    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Runs it to its end, whatever its exit code.
    pub fn finish(mut self) -> Result<Finished> {
        let output = self.command.stdin(Stdio::null()).output().map_err(|error| self.not_started(error))?;
        Ok(Finished { status: output.status, stdout: output.stdout, stderr: text(&output.stderr), name: self.name })
    }

    pub fn output(self) -> Result<Vec<u8>> {
        self.finish()?.success()
    }

    /// The same, but it is ended once it has printed more than `limit` bytes, of which one more is returned.
    pub fn output_up_to(mut self, limit: u64) -> Result<Vec<u8>> {
        let mut process = self.spawn()?;
        let stdout = process.child.stdout.take().ok_or_else(|| GitError::garbled(self.name))?;
        let mut output = Vec::new();
        stdout.take(limit + 1).read_to_end(&mut output).map_err(GitError::NoGit)?;
        if output.len() as u64 > limit { Ok(output) } else { process.wait(output)?.success() }
    }

    /// The same, but it is killed if it takes longer than `limit`.
    pub fn output_within(self, limit: Duration) -> Result<Vec<u8>> {
        self.finish_within(limit)?.success()
    }

    /// The same, whatever its exit code.
    pub fn finish_within(mut self, limit: Duration) -> Result<Finished> {
        let mut process = self.spawn()?;
        process.child.stdin = None;
        let stdout = drain(process.child.stdout.take());
        let (sender, output) = mpsc::channel();
        thread::spawn(move || sender.send(stdout.join().unwrap_or_default()));

        let late = |_| GitError::git_failed(self.name, format!("it had not answered after {} s", limit.as_secs()));
        process.wait(output.recv_timeout(limit).map_err(late)?)
    }

    /// The one line that it prints, or `None` if it exits 1, which is how git says "no".
    pub fn answer(self) -> Result<Option<String>> {
        let finished = self.finish()?;
        if finished.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(text(&finished.success()?).trim_end_matches('\n').to_owned()))
    }

    pub fn output_for(self, input: &[u8]) -> Result<Vec<u8>> {
        let mut batch = self.batch()?;
        batch.send(input);
        batch.answers()
    }

    /// The one object id that it prints.
    pub fn id(self) -> Result<Oid> {
        let name = self.name;
        Oid::from_hex(self.output()?.trim_ascii()).ok_or_else(|| GitError::garbled(name))
    }

    /// The same, given `input`.
    pub fn id_for(self, input: &[u8]) -> Result<Oid> {
        let name = self.name;
        Oid::from_hex(self.output_for(input)?.trim_ascii()).ok_or_else(|| GitError::garbled(name))
    }

    /// Starts a command that answers requests from its standard input.
    pub fn batch(mut self) -> Result<Batch> {
        let mut process = self.spawn()?;
        let stdout = drain(process.child.stdout.take());
        Ok(Batch { stdin: process.child.stdin.take().map(BufWriter::new), stdout, process })
    }

    /// Feeds it `input`, which it must read whole before it prints, and hands over each line until `each` breaks.
    pub fn stream(self, input: &str, each: impl FnMut(&[u8]) -> Result<ControlFlow<()>>) -> Result<()> {
        self.split(input, b'\n', each)
    }

    /// The same for the fields of `-z` output, with no input.
    pub fn stream_fields(self, each: impl FnMut(&[u8]) -> Result<ControlFlow<()>>) -> Result<()> {
        self.split("", 0, each)
    }

    fn split(mut self, input: &str, end: u8, mut each: impl FnMut(&[u8]) -> Result<ControlFlow<()>>) -> Result<()> {
        let mut process = self.spawn()?;
        if let Some(mut stdin) = process.child.stdin.take() {
            // If git has died, its exit status says more than the broken pipe.
            let _ = stdin.write_all(input.as_bytes());
        }
        let stdout = process.child.stdout.take().ok_or_else(|| GitError::garbled(self.name))?;
        for line in BufReader::new(stdout).split(end) {
            if each(&line.map_err(|_| GitError::garbled(self.name))?)?.is_break() {
                return Ok(());
            }
        }
        process.wait(Vec::new())?.success().map(drop)
    }

    fn spawn(&mut self) -> Result<Process> {
        let spawned = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| self.not_started(error))?;
        Ok(Process { stderr: Some(drain(child.stderr.take())), child, name: self.name })
    }

    fn not_started(&self, source: io::Error) -> GitError {
        match self.command.get_current_dir() {
            Some(folder) if folder.read_dir().is_err() => GitError::Read { path: folder.to_owned(), source },
            _ => GitError::NoGit(source),
        }
    }
}

impl Finished {
    pub fn success(self) -> Result<Vec<u8>> {
        if self.status.success() { Ok(self.stdout) } else { Err(self.error()) }
    }

    pub fn error(&self) -> GitError {
        GitError::git_failed(self.name, self.complaint())
    }

    /// What git said, on one line that is safe to print.
    pub fn complaint(&self) -> String {
        let lines = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
        let said = lines.collect::<Vec<_>>().join("; ");
        if said.is_empty() { self.status.to_string() } else { printable(&clip(&said, 600)).into_owned() }
    }
}

/// A running `--stdin` or `--batch` command. Git works on the first requests while later ones are still being found.
pub(crate) struct Batch {
    process: Process,
    stdin: Option<BufWriter<ChildStdin>>,
    stdout: JoinHandle<Vec<u8>>,
}

impl Batch {
    pub fn ask(&mut self, request: std::fmt::Arguments<'_>) {
        if self.stdin.as_mut().is_some_and(|stdin| writeln!(stdin, "{request}").is_err()) {
            self.stdin = None;
        }
    }

    pub fn send(&mut self, input: &[u8]) {
        if let Some(stdin) = &mut self.stdin {
            // If git has died, its exit status says more than the broken pipe.
            let _ = stdin.write_all(input);
        }
    }

    pub fn finish(mut self) -> Result<Finished> {
        self.stdin = None;
        self.process.wait(self.stdout.join().unwrap_or_default())
    }

    pub fn answers(self) -> Result<Vec<u8>> {
        self.finish()?.success()
    }
}

/// Puts `count` requests to a batch command. Many are shared out among processes, whose answers return in order.
pub(crate) fn ask_all<R: std::fmt::Display>(
    git: impl Fn() -> Git,
    count: usize,
    request: impl Fn(usize) -> R,
    report: impl Fn(usize),
) -> Result<Vec<Finished>> {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let processes =
        if count < 2 * SMALLEST_SHARE { 1 } else { cores().min(MOST_PROCESSES).min(count / SMALLEST_SHARE) };
    let mut batches = (0..processes).map(|_| git().batch()).collect::<Result<Vec<_>>>()?;
    // Each gets a run of neighbours, whose trees git stores as differences from one another.
    let share = count.div_ceil(processes);
    for turn in 0..share * processes {
        let process = turn % processes;
        let position = turn / processes;
        report(turn.min(count));
        if process * share + position < count {
            batches[process].ask(format_args!("{}", request(process * share + position)));
        }
    }
    batches.iter_mut().for_each(|batch| batch.stdin = None);
    batches.into_iter().map(Batch::finish).collect()
}

/// Ends its child when dropped, so that no early return leaves one behind.
struct Process {
    child: Child,
    stderr: Option<JoinHandle<Vec<u8>>>,
    name: &'static str,
}

impl Process {
    fn wait(&mut self, stdout: Vec<u8>) -> Result<Finished> {
        let status = self.child.wait().map_err(GitError::NoGit)?;
        let stderr = self.stderr.take().and_then(|reader| reader.join().ok()).unwrap_or_default();
        Ok(Finished { status, stdout, stderr: text(&stderr), name: self.name })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<Vec<u8>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            // Every parser counts the answers, so a short read surfaces there.
            let _ = pipe.read_to_end(&mut bytes);
        }
        bytes
    })
}

/// The pathspec for exactly `path`, which starts from the root, whatever characters it has.
pub(crate) fn literal_pathspec(path: &str) -> String {
    format!(":(literal,top){path}")
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The fields of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = String> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty()).map(text)
}

/// The bytes before the first `end`, which are removed from `rest` along with it.
pub(crate) fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let length = rest.iter().position(|&byte| byte == end)?;
    let taken = &rest[..length];
    *rest = &rest[length + 1..];
    Some(taken)
}
