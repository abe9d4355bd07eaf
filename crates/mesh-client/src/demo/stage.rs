//! Runs the demo's commands in their scratch world, and removes that world afterwards.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use mesh_core::problem::Exit;
use mesh_os::descendants::{Descendants, Signal, adopt_orphans, reap_children};

use super::{DemoOptions, Event, failed, story};
use crate::Result;

/// Generous, since it is reached only if something is wrong.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

const GIT_CONFIG: &str = "[user]\nname = demo\nemail = demo@example.invalid\n[init]\ndefaultBranch = main\n";

/// A person or a session on one machine.
#[derive(Clone, Copy)]
pub(super) struct Actor {
    pub machine: &'static str,
    /// `None` for the machine's own user.
    pub session: Option<&'static str>,
}

impl Actor {
    fn name(self) -> String {
        self.session.map_or(self.machine.to_owned(), |session| format!("{session}@{}", self.machine))
    }
}

pub(super) struct Stage {
    folder: PathBuf,
    is_fast: bool,
    /// Cleared when the tidying begins, and held while a process is started, so that none starts after that.
    is_open: Mutex<bool>,
    jobs_started: AtomicU32,
}

/// A command that has been started.
pub(super) struct Job {
    actor: Actor,
    line: String,
    child: Child,
    output: PathBuf,
}

/// Tells the story in `folder`, until it is over or standard input closes. Each event is a line of JSON.
pub fn perform(folder: &Path, options: DemoOptions) -> Result<()> {
    // It is removed afterwards, so it must hold nobody's work.
    if fs::read_dir(folder).map_err(failed)?.next().is_some() {
        return Err(failed(format!("{} is not empty", folder.display())));
    }
    adopt_orphans().map_err(failed)?;
    let folder = folder.canonicalize().map_err(failed)?;
    let stage = Arc::new(Stage { folder, is_fast: options.fast, is_open: true.into(), jobs_started: 0.into() });

    let (story_ended, ended) = mpsc::sync_channel(2);
    let input_closed = story_ended.clone();
    let performer = stage.clone();
    thread::spawn(move || story_ended.send(performer.furnish().and_then(|()| story::tell(&performer))));
    thread::spawn(move || input_closed.send(io::copy(&mut io::stdin(), &mut io::sink()).map(drop)));

    let told = ended.recv().map_err(io::Error::other).flatten();
    let removed = stage.remove();
    if removed.is_ok() {
        send(&Ok(Event::Removed { folder: stage.folder.display().to_string() }));
    }
    if let Err(error) = told.and(removed) {
        send(&Err(failed(error)));
    }
    Ok(())
}

fn send(message: &Result<Event>) {
    let sent =
        serde_json::to_string(message).map_err(io::Error::from).and_then(|line| writeln!(io::stdout(), "{line}"));
    if let Err(error) = sent {
        tracing::debug!(%error, "nobody is watching the demo, so it ends");
    }
}

impl Stage {
    pub fn is_fast(&self) -> bool {
        self.is_fast
    }

    pub fn tell(&self, event: Event) {
        send(&Ok(event));
    }

    /// Time to read, or to look at the page.
    pub fn pause(&self, seconds: u64) {
        if !self.is_fast {
            thread::sleep(Duration::from_secs(seconds));
        }
    }

    pub fn start(&self, actor: Actor, line: &str) -> io::Result<Job> {
        let is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_open {
            return Err(io::ErrorKind::Interrupted.into());
        }

        let output = self.folder.join(format!("tmp/output-{}", self.jobs_started.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&output)?;
        let mut command = self.shell(actor)?;
        let child = command.arg(line).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Job { actor, line: line.to_owned(), child, output })
    }

    /// Runs a command that the viewer does not see.
    pub fn run(&self, actor: Actor, line: &str) -> io::Result<String> {
        self.start(actor, line)?.finish(Exit::Done)
    }

    /// Runs a command, and shows it with what it printed.
    pub fn show(&self, actor: Actor, line: &str, expected: Exit) -> io::Result<()> {
        self.show_end(self.start(actor, line)?, expected)
    }

    pub fn show_end(&self, mut job: Job, expected: Exit) -> io::Result<()> {
        let output = job.finish(expected)?;
        self.tell(Event::Command { who: job.actor.name(), line: job.line, output });
        self.pause(3);
        Ok(())
    }

    /// The same for a long command, whose lines are shown as it prints them.
    pub fn follow(&self, actor: Actor, line: &str, expected: Exit) -> io::Result<()> {
        let mut job = self.start(actor, line)?;
        self.tell(Event::Command { who: actor.name(), line: line.to_owned(), output: String::new() });
        let mut shown = 0;
        wait_for(line, || {
            let status = job.child.try_wait()?;
            for line in job.printed()?.split_inclusive('\n').skip(shown).filter_map(|line| line.strip_suffix('\n')) {
                self.tell(Event::Output { line: line.to_owned() });
                shown += 1;
            }
            Ok(status)
        })?;
        job.finish(expected).map(drop)
    }

    /// Repeats a command until it succeeds, as news takes a moment to reach another node.
    pub fn until(&self, actor: Actor, line: &str) -> io::Result<()> {
        self.run(actor, &format!("until {line}; do sleep 0.2; done")).map(drop)
    }

    /// Nothing of the user's reaches it but `PATH`, so it cannot find their node, their settings or their system bus.
    fn shell(&self, Actor { machine, session }: Actor) -> io::Result<Command> {
        let home = self.folder.join(machine);
        let checkout = home.join("shop");
        fs::create_dir_all(&checkout)?;
        let users_path = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.folder.join("bin")].into_iter().chain(std::env::split_paths(&users_path));

        let mut command = Command::new("sh");
        command.arg("-ec").current_dir(checkout).env_clear();
        command.env("PATH", std::env::join_paths(path).map_err(io::Error::other)?);
        command.env("HOME", &home).env("MESH_HOME", home.join("mesh")).env("TMPDIR", self.folder.join("tmp"));
        command.env("GIT_CONFIG_GLOBAL", self.folder.join("gitconfig")).env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/dev/null").env("MESH_AUTOSTART", "0");
        command.env("DEMO", &self.folder).env("DEMO_PID", std::process::id().to_string());
        command.env("DEMO_SECONDS", if self.is_fast { "0" } else { "4" });
        command.envs(session.map(|session| ("MESH_SESSION", session)));
        Ok(command)
    }

    fn furnish(&self) -> io::Result<()> {
        let _is_open = self.is_open.lock();
        ["bin", "tmp"].into_iter().try_for_each(|name| fs::create_dir(self.folder.join(name)))?;
        std::os::unix::fs::symlink(crate::program::path()?, self.folder.join("bin/meshctl"))?;
        fs::write(self.folder.join("gitconfig"), GIT_CONFIG)?;
        story::SCRIPTS.into_iter().try_for_each(|(name, script)| fs::write(self.folder.join(name), script))
    }

    /// Nothing here is worth a clean shutdown, so every process is killed.
    fn remove(&self) -> io::Result<()> {
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = false;
        let mut descendants = Descendants::default();
        wait_for("its processes to end", || {
            let any_runs = descendants.refresh(|| None)?;
            descendants.signal(Signal::KILL);
            Ok((!any_runs).then_some(()))
        })?;
        reap_children();
        fs::remove_dir_all(&self.folder)
    }
}

impl Job {
    pub fn first_line(&self) -> io::Result<String> {
        wait_for(&self.line, || Ok(self.printed()?.split_once('\n').map(|(line, _)| line.to_owned())))
    }

    /// What it printed. Any other exit code than `expected` is an error, since the story would no longer be true.
    fn finish(&mut self, expected: Exit) -> io::Result<String> {
        let status = wait_for(&self.line, || self.child.try_wait())?;
        let output = self.printed()?;
        match status.code() == Some(expected as i32) {
            true => Ok(output),
            false => Err(io::Error::other(format!("`{}` ended with {status}: {}", self.line, output.trim()))),
        }
    }

    fn printed(&self) -> io::Result<String> {
        mesh_os::input::read_text(&self.output)
    }
}

fn wait_for<T>(what: &str, mut look: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let began = Instant::now();
    while began.elapsed() < STEP_TIMEOUT {
        if let Some(found) = look()? {
            return Ok(found);
        }
        thread::sleep((began.elapsed() / 4).clamp(POLL / 20, POLL));
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, format!("it waited too long for {what}")))
}
