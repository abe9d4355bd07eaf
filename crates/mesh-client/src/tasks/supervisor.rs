//! Keeps a number of workers busy on this machine. What it must remember is in the ledger, so it can be restarted.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use mesh_core::ids::Process;
use mesh_core::problem::{Code, Problem};
use mesh_core::{codec, task};
use mesh_os::process;
use mesh_proto::{Task, TaskList, TasksRequest};
use tokio::time::timeout;

use super::launching::{in_background, in_window, locate};
use super::worker::{self, Job, WORKER_COMMAND, is_passing};
use super::{TakeOptions, TaskAction, describe, unwritable};
use crate::{Client, Options, Result};

/// How often a process is looked at while the ledger cannot yet, or no longer, speak for it.
const GLANCE: Duration = Duration::from_millis(200);
const RELAUNCH_AFTER: Duration = Duration::from_secs(2);
/// When this many tasks in a row come to nothing, the command is the likelier cause.
const FAILURES_IN_A_ROW: u32 = 3;

#[derive(Debug, Clone, Default)]
pub struct SuperviseOptions {
    pub command: Vec<OsString>,
    pub max: usize,
    pub retries: u32,
    pub ttl: Option<Duration>,
    /// With none, beside the checkout.
    pub worktrees: Option<PathBuf>,
    pub tmux: bool,
    /// Return once no task is ready or with a supervisor.
    pub drain: bool,
}

struct Launched {
    process: Option<Process>,
    at: Option<Instant>,
    /// How many processes this supervisor has started for the task.
    count: u32,
    /// Its end has been told, although its process is still tidying up.
    is_told: bool,
}

struct Supervisor<'a> {
    client: &'a Client,
    options: SuperviseOptions,
    /// Hears of each task as it starts and ends.
    tell: &'a dyn Fn(&Task, String),
    launched: BTreeMap<u64, Launched>,
    /// The tasks that it has said it waits for.
    awaited: BTreeSet<u64>,
    failures: u32,
}

fn is_ours(task: &Task) -> bool {
    task.state == "taken" && task.local && task.supervised && task.place.as_deref() != Some("lost")
}

impl Client {
    pub fn supervise(&self, mut options: SuperviseOptions, tell: &dyn Fn(&Task, String)) -> Result<()> {
        options.command[0] = locate(&options.command[0], &self.options.dir)?.into();
        if options.tmux {
            locate("tmux".as_ref(), &self.options.dir)?;
        }
        let _alone = worker::lock(&self.home()?.path().join("tasks").join(self.caller()?.repo))?.ok_or_else(|| {
            let message = "a supervisor already runs for this repository on this machine";
            Problem::of(
                Code::AlreadySupervising,
                message,
                "stop it, and start one with a higher --max; its workers carry on",
            )
        })?;
        let mut supervisor = Supervisor {
            client: self,
            options,
            tell,
            launched: BTreeMap::new(),
            awaited: BTreeSet::new(),
            failures: 0,
        };
        loop {
            match supervisor.watch() {
                Err(problem) if is_passing(&problem) => {
                    std::thread::sleep(GLANCE);
                    // A node that its user stopped is not started again.
                    while problem.is(Code::NodeStopping) && !self.node_is_up() {
                        std::thread::sleep(GLANCE * 5);
                    }
                }
                ended => return ended,
            }
        }
    }
}

impl Supervisor<'_> {
    fn watch(&mut self) -> Result<()> {
        let client = self.client;
        for task in
            client.tasks(true)?.tasks.iter().filter(|task| task.local && task.supervised && task.state == "closed")
        {
            if task.worktree.as_ref().is_some_and(|folder| Path::new(folder).exists()) {
                self.tidy(task)?;
            }
        }
        let request = TasksRequest { caller: Some(client.caller()?), for_supervisor: true, ..TasksRequest::default() };
        let mut lists = client.ask(async |node| node.watch_tasks(request).await)?;
        let (mut latest, mut patience) = (TaskList::default(), Duration::MAX);
        loop {
            if let Ok(next) = client.runtime.block_on(async { timeout(patience, lists.message()).await }) {
                let next = next.and_then(|list| list.ok_or_else(|| tonic::Status::aborted("")));
                latest = next.map_err(|status| client.failure(&status))?;
            }
            self.reap(&latest.tasks)?;
            self.fill(&latest.tasks)?;
            let is_settled = |id: &u64| latest.tasks.iter().any(|task| task.id == *id && is_ours(task) && task.working);
            patience = if self.launched.keys().all(is_settled) { Duration::MAX } else { GLANCE };
            if self.launched.is_empty() {
                self.tell_what_it_awaits(&latest.tasks);
                if self.options.drain && is_drained(&latest.tasks) && self.ends_drained()? {
                    return Ok(());
                }
            }
        }
    }

    /// A claim may last for hours, and a silent wait would look like a hang.
    fn tell_what_it_awaits(&mut self, tasks: &[Task]) {
        for task in tasks.iter().filter(|task| task.awaits_claim && self.awaited.insert(task.id)) {
            (self.tell)(task, format!("waiting: {}", describe::line(task)));
        }
    }

    /// Asks the leader whether the queue is drained, and if so tells what is left for a person.
    fn ends_drained(&self) -> Result<bool> {
        let left = self.client.ask_for_tasks(TasksRequest { for_supervisor: true, ..TasksRequest::default() })?.tasks;
        let is_drained = is_drained(&left);
        left.iter()
            .filter(|_| is_drained)
            .for_each(|task| (self.tell)(task, format!("left: {}", describe::line(task))));
        Ok(is_drained)
    }

    /// Reports the tasks whose processes have ended, and adopts those of an earlier supervisor.
    fn reap(&mut self, tasks: &[Task]) -> Result<()> {
        for task in tasks.iter().filter(|task| is_ours(task)) {
            // The list may be a moment old, and show a task that has just been reported.
            if !self.launched.contains_key(&task.id) && self.client.task(task.id)?.task.as_ref().is_some_and(is_ours) {
                (self.tell)(task, format!("picked up: {}", describe::headline(task)));
                self.launched.insert(task.id, Launched { process: None, at: None, count: 0, is_told: false });
            }
        }
        for id in self.launched.keys().copied().collect::<Vec<_>>() {
            // At once, or a task that waited for this one would seem to have started first.
            if let Some(launched) = self.launched.get_mut(&id).filter(|launched| !launched.is_told)
                && tasks.iter().all(|open| open.id != id)
                && let Some(closed) = self.client.task(id)?.task.filter(|task| task.state == "closed")
            {
                launched.is_told = true;
                (self.tell)(&closed, describe::headline(&closed));
            }
            let Launched { process, at, count, is_told } = self.launched[&id];
            if process.is_some_and(|process| process::is_alive(&process))
                || worker::lock(&worker::folder_of(self.client, id)?)?.is_none()
            {
                continue;
            }
            let task = self.client.task(id)?.task.unwrap_or_default();
            if is_ours(&task) {
                if count > self.options.retries.saturating_add(2) {
                    self.give_up(id)?;
                } else if at.is_none_or(|at| at.elapsed() >= RELAUNCH_AFTER) {
                    self.launch(&task)?;
                }
                continue;
            }
            self.launched.remove(&id);
            let why = task.notes.last().filter(|_| task.state != "closed").map(|note| format!("; {}", note.text));
            if !is_told {
                (self.tell)(&task, describe::headline(&task) + &why.unwrap_or_default());
            }
            self.tidy(&task)?;
            self.failures = if task.state == "draft" { self.failures + 1 } else { 0 };
            if self.failures == FAILURES_IN_A_ROW {
                let message = format!("{FAILURES_IN_A_ROW} tasks in a row came to nothing, so no more are taken");
                let hint = format!(
                    "read {}/log, mend the command, and make them ready again",
                    worker::folder_of(self.client, id)?.display()
                );
                return Err(Problem::of(Code::WorkersFailing, message, hint));
            }
        }
        Ok(())
    }

    /// For a fault that stops a task's own process before it can count an attempt.
    fn give_up(&self, id: u64) -> Result<()> {
        let holder = Options { session: Some(task::seat(id).to_string()), agent: None, ..self.client.options.clone() };
        let why = format!("its process keeps failing; see {}", worker::folder_of(self.client, id)?.display());
        Client::new(holder)?.change_task(id, TaskAction::Rest, &why).map(drop)
    }

    fn tidy(&self, task: &Task) -> Result<()> {
        if let Some(_lock) = worker::lock(&worker::folder_of(self.client, task.id)?)? {
            let kept = self.client.tidy(task).unwrap_or_else(|problem| Some(problem.message));
            kept.into_iter().for_each(|line| (self.tell)(task, line));
        }
        Ok(())
    }

    fn fill(&mut self, tasks: &[Task]) -> Result<()> {
        let is_free =
            |task: &&Task| is_on_offer(task) && task.blocked.is_none() && !self.launched.contains_key(&task.id);
        for _ in 0..tasks.iter().filter(is_free).count().min(self.options.max.saturating_sub(self.launched.len())) {
            let options = TakeOptions { ttl: self.options.ttl, ..TakeOptions::default() };
            let Some(task) = self.client.request_task(&options, true, false)?.task else { break };
            (self.tell)(&task, describe::headline(&task));
            self.launch(&task)?;
        }
        Ok(())
    }

    fn launch(&mut self, task: &Task) -> Result<()> {
        let (repo, folder) = (self.client.repo()?, worker::folder_of(self.client, task.id)?);
        let beside = repo
            .root()
            .with_file_name(format!("{}.tasks", repo.root().file_name().unwrap_or_default().to_string_lossy()));
        let worktrees = self
            .options
            .worktrees
            .as_ref()
            .map_or(Ok(beside), |named| std::path::absolute(self.client.options.dir.join(named)));
        let home = (OsString::from("MESH_HOME"), self.client.home()?.path().into());
        let environment =
            std::env::vars_os().filter(|(name, _)| mesh_os::SESSION_VARIABLES.iter().all(|dropped| name != dropped));
        let environment: Vec<_> = environment.chain([home]).collect();
        let SuperviseOptions { command, retries, ttl, tmux, .. } = self.options.clone();
        let start = || {
            let (checkout, worktrees, file) = (repo.root().to_owned(), worktrees?, folder.join("job"));
            let carried = tmux.then(|| environment.clone());
            let job = Job {
                task: task.id,
                checkout,
                worktrees,
                command,
                retries,
                ttl,
                in_terminal: tmux,
                environment: carried,
            };
            let mut draft = fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder))?;
            io::Write::write_all(&mut draft, &codec::encode(&job))?;
            draft.persist(&file)?;
            let words = [crate::program::path()?.into(), WORKER_COMMAND.into(), file.into()];
            if tmux {
                in_window(task::seat(task.id).as_str(), &words)
            } else {
                in_background(&words, environment, &folder)
            }
        };
        let pid = start().map_err(unwritable(&folder)).map_err(|problem| Problem {
            message: format!("no worker could be started for task {}: {}", task.id, problem.message),
            ..problem
        })?;
        let count = self.launched.get(&task.id).map_or(0, |earlier| earlier.count) + 1;
        self.launched.insert(
            task.id,
            Launched { process: process::identify(pid), at: Some(Instant::now()), count, is_told: false },
        );
        Ok(())
    }
}

fn is_on_offer(task: &Task) -> bool {
    task.state == "ready" || task.place.as_deref() == Some("lost")
}

/// Whether nothing is left that could go on without a person.
fn is_drained(tasks: &[Task]) -> bool {
    let is_busy = |task: &Task| task.state == "taken" && !is_on_offer(task) && (task.supervised || task.working);
    let may_come = |task: &Task| is_on_offer(task) && (task.blocked.is_none() || task.awaits_claim);
    !tasks.iter().any(|task| is_busy(task) || may_come(task))
}
