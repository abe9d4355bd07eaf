//! Keeps a number of workers busy on this machine. What it must remember is in the ledger, so it can be restarted.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use mesh_core::ids::Process;
use mesh_core::problem::{Code, Problem};
use mesh_core::supervisor::{self, Blocker, FailureStreak, MAX_FAILURES_IN_A_ROW, Relaunch, TaskStatus};
use mesh_core::{codec, task};
use mesh_os::process;
use mesh_proto::{Task, TaskList, TasksRequest};
use tokio::time::timeout;

use super::launching::{in_background, in_window, locate};
use super::worker::{self, Job, WORKER_COMMAND};
use super::{TakeOptions, TaskAction, describe, unwritable};
use crate::{Client, Options, Result};

/// How often to probe a task's process while the node cannot report on it: just after its start, and near its end.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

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
    /// Its end has been reported, although its process may still be cleaning up.
    is_reported: bool,
}

struct Supervisor<'a> {
    client: &'a Client,
    options: SuperviseOptions,
    /// Called for each task as it starts and ends.
    tell: &'a dyn Fn(&Task, String),
    launched: BTreeMap<u64, Launched>,
    /// The tasks whose wait for a claim has been reported.
    awaited: BTreeSet<u64>,
    failures: FailureStreak,
}

/// Reads the wire's form of a task.
fn status(task: &Task) -> TaskStatus {
    if task.state == "ready" || task.place.as_deref() == Some("lost") {
        let kind = if task.awaits_claim { Blocker::Claim } else { Blocker::Other };
        TaskStatus::Available { blocker: task.blocked.is_some().then_some(kind) }
    } else if task.state == "taken" {
        TaskStatus::Held { is_local: task.local, is_supervised: task.supervised, has_worker: task.working }
    } else {
        TaskStatus::Inactive
    }
}

fn is_ours(task: &Task) -> bool {
    status(task).is_supervised_here()
}

fn is_drained(tasks: &[Task]) -> bool {
    supervisor::is_drained(tasks.iter().map(status))
}

impl Client {
    pub fn supervise(&self, mut options: SuperviseOptions, tell: &dyn Fn(&Task, String)) -> Result<()> {
        mesh_git::require_recent().map_err(crate::git_problem)?;
        options.command[0] = locate(&options.command[0], &self.options.dir)?.into();
        if options.tmux {
            locate("tmux".as_ref(), &self.options.dir)?;
        }
        let _only_supervisor =
            worker::lock(&self.home()?.path().join("tasks").join(self.caller()?.repo))?.ok_or_else(|| {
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
            failures: FailureStreak::default(),
        };
        loop {
            match supervisor.watch() {
                Err(problem) if problem.is_transient() => {
                    std::thread::sleep(POLL_INTERVAL);
                    // A node that its user stopped is not started again.
                    while problem.is(Code::NodeStopping) && !self.node_is_up() {
                        std::thread::sleep(POLL_INTERVAL * 5);
                    }
                }
                ended => return ended,
            }
        }
    }
}

impl Supervisor<'_> {
    /// Follows the queue until it is drained, or the connection to the node fails.
    fn watch(&mut self) -> Result<()> {
        self.remove_closed_worktrees()?;

        let client = self.client;
        let request = TasksRequest { caller: Some(client.caller()?), for_supervisor: true, ..TasksRequest::default() };
        let mut lists = client.ask(async |node| node.watch_tasks(request).await)?;
        let mut latest = TaskList::default();
        let mut wait = Duration::MAX;
        loop {
            if let Ok(next) = client.runtime.block_on(async { timeout(wait, lists.message()).await }) {
                let next = next.and_then(|list| list.ok_or_else(|| tonic::Status::aborted("")));
                latest = next.map_err(|status| client.failure(&status))?;
            }

            self.adopt(&latest.tasks)?;
            self.reap(&latest.tasks)?;
            self.take_free_tasks(&latest.tasks)?;

            // The node reports the end of a process that it knows to be working, so only the others need polling.
            let is_working = |id: &u64| latest.tasks.iter().any(|task| task.id == *id && is_ours(task) && task.working);
            wait = if self.launched.keys().all(is_working) { Duration::MAX } else { POLL_INTERVAL };

            if self.launched.is_empty() {
                self.report_waits(&latest.tasks);
                if self.options.drain && is_drained(&latest.tasks) && self.confirm_drained()? {
                    return Ok(());
                }
            }
        }
    }

    /// Cleans up after tasks that were closed while no supervisor ran.
    fn remove_closed_worktrees(&self) -> Result<()> {
        for task in self.client.tasks(true)?.tasks {
            let has_worktree = task.worktree.as_ref().is_some_and(|folder| Path::new(folder).exists());
            if task.local && task.supervised && task.state == "closed" && has_worktree {
                self.clean_up_worktree(&task)?;
            }
        }
        Ok(())
    }

    /// A claim may last for hours, and a silent wait would look like a hang.
    fn report_waits(&mut self, tasks: &[Task]) {
        for task in tasks.iter().filter(|task| task.awaits_claim && self.awaited.insert(task.id)) {
            (self.tell)(task, format!("waiting: {}", describe::line(task)));
        }
    }

    /// Asks the leader whether the queue is drained, and if so tells what is left for a person.
    fn confirm_drained(&self) -> Result<bool> {
        let left = self.client.ask_for_tasks(TasksRequest { for_supervisor: true, ..TasksRequest::default() })?.tasks;
        let is_drained = is_drained(&left);
        if is_drained {
            for task in &left {
                (self.tell)(task, format!("left: {}", describe::line(task)));
            }
        }
        Ok(is_drained)
    }

    /// Starts tracking the tasks that an earlier supervisor left on this node.
    fn adopt(&mut self, tasks: &[Task]) -> Result<()> {
        for task in tasks.iter().filter(|task| is_ours(task)) {
            // The list may be a moment old, and show a task whose end has just been reported.
            if !self.launched.contains_key(&task.id) && self.client.task(task.id)?.task.as_ref().is_some_and(is_ours) {
                (self.tell)(task, format!("picked up: {}", describe::headline(task)));
                self.launched.insert(task.id, Launched { process: None, at: None, count: 0, is_reported: false });
            }
        }
        Ok(())
    }

    /// Deals with each task whose process has ended: starts it again, or reports how the task ended.
    fn reap(&mut self, open_tasks: &[Task]) -> Result<()> {
        for id in self.launched.keys().copied().collect::<Vec<_>>() {
            self.report_if_closed(id, open_tasks)?;

            let Launched { process, at, count, is_reported } = self.launched[&id];
            let is_running = process.is_some_and(|process| process::is_alive(&process))
                || worker::lock(&worker::folder_of(self.client, id)?)?.is_none();
            if is_running {
                continue;
            }

            let task = self.client.task(id)?.task.unwrap_or_default();
            if !is_ours(&task) {
                self.finish(id, &task, is_reported)?;
                continue;
            }
            match Relaunch::decide(count, self.options.retries, at.map(|at| at.elapsed())) {
                Relaunch::Now => self.launch(&task)?,
                Relaunch::Later => {}
                Relaunch::GiveUp => self.give_up(id)?,
            }
        }
        Ok(())
    }

    /// Does not wait for the task's process to end, or a task that depends on this one would seem to start first.
    fn report_if_closed(&mut self, id: u64, open_tasks: &[Task]) -> Result<()> {
        if let Some(launched) = self.launched.get_mut(&id).filter(|launched| !launched.is_reported)
            && open_tasks.iter().all(|open| open.id != id)
            && let Some(closed) = self.client.task(id)?.task.filter(|task| task.state == "closed")
        {
            launched.is_reported = true;
            (self.tell)(&closed, describe::headline(&closed));
        }
        Ok(())
    }

    /// Stops tracking a task that is no longer supervised here. Fails if too many in a row ended with no work.
    fn finish(&mut self, id: u64, task: &Task, is_reported: bool) -> Result<()> {
        self.launched.remove(&id);
        if !is_reported {
            let why = task.notes.last().filter(|_| task.state != "closed").map(|note| format!("; {}", note.text));
            (self.tell)(task, describe::headline(task) + &why.unwrap_or_default());
        }
        self.clean_up_worktree(task)?;

        let unprepared = worker::take_preparation_failure(self.client, id)?;
        self.failures.record(task.state == "draft" || unprepared.is_some());
        if self.failures.is_too_long() {
            if let Some(problem) = unprepared {
                let message = format!("no worktree can be prepared, so no more tasks are taken: {}", problem.message);
                return Err(Problem { message, ..problem });
            }
            let message = format!("{MAX_FAILURES_IN_A_ROW} tasks in a row came to nothing, so no more are taken");
            let folder = worker::folder_of(self.client, id)?;
            let hint = format!("read {}/log, mend the command, and make them ready again", folder.display());
            return Err(Problem::of(Code::WorkersFailing, message, hint));
        }
        Ok(())
    }

    /// For a fault that stops a task's own process before it can count an attempt.
    fn give_up(&self, id: u64) -> Result<()> {
        let holder = Options { session: Some(task::seat(id).to_string()), agent: None, ..self.client.options.clone() };
        let why = format!("its process keeps failing; see {}", worker::folder_of(self.client, id)?.display());
        Client::new(holder)?.change_task(id, TaskAction::Rest, &why).map(drop)
    }

    fn clean_up_worktree(&self, task: &Task) -> Result<()> {
        if let Some(_lock) = worker::lock(&worker::folder_of(self.client, task.id)?)? {
            let tell = |line| (self.tell)(task, line);
            self.client.clean_up_worktree(task, &tell).unwrap_or_else(|problem| tell(problem.message));
        }
        Ok(())
    }

    fn take_free_tasks(&mut self, tasks: &[Task]) -> Result<()> {
        let is_free = |task: &&Task| status(task).can_be_taken() && !self.launched.contains_key(&task.id);
        let free_tasks = tasks.iter().filter(is_free).count();
        let free_slots = self.options.max.saturating_sub(self.launched.len());
        for _ in 0..free_tasks.min(free_slots) {
            let options = TakeOptions { ttl: self.options.ttl, ..TakeOptions::default() };
            let Some(task) = self.client.request_task(&options, true, false)?.task else { break };
            (self.tell)(&task, describe::headline(&task));
            self.launch(&task)?;
        }
        Ok(())
    }

    fn launch(&mut self, task: &Task) -> Result<()> {
        let repo = self.client.repo()?;
        let folder = worker::folder_of(self.client, task.id)?;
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
            let checkout = repo.root().to_owned();
            let worktrees = worktrees?;
            let file = folder.join("job");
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
            Launched { process: process::identify(pid), at: Some(Instant::now()), count, is_reported: false },
        );
        Ok(())
    }
}
