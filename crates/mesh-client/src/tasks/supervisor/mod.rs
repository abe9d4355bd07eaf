//! Keeps a number of workers busy on this machine. What it must remember is in the ledger, so it can be restarted.

mod launch;
mod presence;
mod start;
mod submitted;
mod tracking;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mesh_core::ids::Process;
use mesh_core::problem::{Code, Problem};
use mesh_core::supervisor::{self, Blocker, FailureStreak, Load, TaskStatus};
use mesh_core::task::Status;
use mesh_core::text::clip;
use mesh_proto::{SupervisorReport, Task, TaskList, TasksRequest};
use tokio::time::timeout;

use super::shift::{Halt, Shift};
use super::{Policy, TakeOptions, describe, job};
use crate::{Client, Result};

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

/// Why a supervisor has returned.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Supervised {
    /// No task can go on without a person. `stuck` has those that have failed or ask.
    Drained { stuck: Vec<u64> },
    /// With what was spent, in US dollars.
    OverBudget(f64),
}

#[derive(Default)]
struct Launched {
    process: Option<Process>,
    at: Option<Instant>,
    /// How many processes this supervisor has started for the task.
    count: u32,
    /// Its end has been reported, although its process may still be cleaning up.
    is_reported: bool,
    /// As it was last told.
    status: Option<Status>,
}

struct Supervisor<'a> {
    client: &'a Client,
    options: SuperviseOptions,
    policy: Policy,
    shift: Shift,
    /// Called for each task as it starts and ends.
    tell: &'a dyn Fn(&Task, String),
    launched: BTreeMap<u64, Launched>,
    /// The tasks whose wait for a claim has been reported.
    awaited: BTreeSet<u64>,
    failures: FailureStreak,
    /// What the board was last told of this supervisor.
    reported: Option<SupervisorReport>,
    /// When it last looked whether people have merged the work that it left to them.
    looked_for_merges: Option<Instant>,
}

/// Reads the wire's form of a task.
fn status(task: &Task) -> TaskStatus {
    if task.state == "ready" || task.place.as_deref() == Some("lost") {
        let kind = if ends_by_itself(task) { Blocker::Claim } else { Blocker::Other };
        TaskStatus::Available { blocker: task.blocked.is_some().then_some(kind) }
    } else if task.state == "taken" {
        TaskStatus::Held { is_local: task.local, is_supervised: task.supervised, has_worker: task.working }
    } else {
        TaskStatus::Inactive
    }
}

/// Whether what blocks it needs no person.
fn ends_by_itself(task: &Task) -> bool {
    task.awaits_claim || task.has_status(Status::Deferred)
}

fn is_ours(task: &Task) -> bool {
    status(task).is_supervised_here()
}

fn is_drained(tasks: &[Task]) -> bool {
    supervisor::is_drained(tasks.iter().map(status))
}

impl Client {
    pub fn supervise(&self, options: SuperviseOptions, tell: &dyn Fn(&Task, String)) -> Result<()> {
        self.supervise_with(options, Policy::default(), tell).map(drop)
    }

    pub fn supervise_with(
        &self,
        mut options: SuperviseOptions,
        policy: Policy,
        tell: &dyn Fn(&Task, String),
    ) -> Result<Supervised> {
        options.command = start::check(self, &options, &policy)?;
        let shift = Shift::of(self)?;
        let _only_supervisor = job::lock(&shift.folder)?.ok_or_else(|| {
            let message = "a supervisor already runs for this repository on this machine";
            let hint = "stop it, and start one with a higher --max; its workers carry on";
            Problem::of(Code::AlreadySupervising, message, hint)
        })?;
        shift.begin(&policy)?;

        let mut supervisor = Supervisor {
            client: self,
            options,
            policy,
            shift,
            tell,
            launched: BTreeMap::new(),
            awaited: BTreeSet::new(),
            failures: FailureStreak::default(),
            reported: None,
            looked_for_merges: None,
        };
        let ended = supervisor.run();
        supervisor.take_leave(&ended);
        ended
    }
}

impl Supervisor<'_> {
    fn run(&mut self) -> Result<Supervised> {
        loop {
            match self.watch() {
                Err(problem) if problem.is_transient() => {
                    self.reported = None;
                    std::thread::sleep(POLL_INTERVAL);
                    // A node that its user stopped is not started again.
                    while problem.is(Code::NodeStopping) && !self.client.node_is_up() {
                        std::thread::sleep(POLL_INTERVAL * 5);
                    }
                }
                ended => return ended,
            }
        }
    }

    /// Follows the queue until it is drained, or the connection to the node fails.
    fn watch(&mut self) -> Result<Supervised> {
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
            let tasks = &latest.tasks;
            let shift = self.shift.state();
            let is_halted = shift.halt(self.policy.budget).is_some();
            let pause = shift.pause.filter(|pause| pause.is_on(mesh_os::wall_time()));
            self.show_presence(pause.as_ref(), tasks)?;

            if !is_halted {
                self.adopt(tasks)?;
            }
            self.reap(tasks)?;
            self.report_changes(tasks);
            if !is_halted && pause.is_none() {
                self.take_free_tasks(tasks)?;
            }
            let until_next_look = self.close_merged_tasks(tasks)?;

            // The node reports the end of a process that it knows to be working, so only the others need polling.
            let is_working = |id: &u64| tasks.iter().any(|task| task.id == *id && is_ours(task) && task.working);
            let must_poll = pause.is_some() || !self.launched.keys().all(is_working);
            wait = if must_poll { POLL_INTERVAL } else { until_next_look };

            if self.launched.is_empty()
                && let Some(ended) = self.while_idle(tasks)?
            {
                return Ok(ended);
            }
        }
    }

    /// Whether to return, now that no task has a process here.
    fn while_idle(&mut self, tasks: &[Task]) -> Result<Option<Supervised>> {
        self.report_waits(tasks);
        if self.options.drain && is_drained(tasks) {
            return self.confirm_drained();
        }
        match self.shift.state().halt(self.policy.budget) {
            None => Ok(None),
            Some(Halt::OverBudget(spent)) => Ok(Some(Supervised::OverBudget(spent))),
            Some(halt @ Halt::Account(_)) => {
                let hint = "log the client in or add credit, and start the supervisor again; no task has used an attempt for this";
                Err(Problem::of(Code::WorkersFailing, halt.describe(), hint))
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
        for task in tasks.iter().filter(|task| ends_by_itself(task) && self.awaited.insert(task.id)) {
            (self.tell)(task, format!("waiting: {}", describe::line(task)));
        }
    }

    /// Tells when a task pauses, or its work goes to review or to the merge queue.
    fn report_changes(&mut self, tasks: &[Task]) {
        for task in tasks {
            let status = task.known_status();
            if let Some(launched) = self.launched.get_mut(&task.id)
                && std::mem::replace(&mut launched.status, status) != status
                && matches!(status, Some(Status::Paused | Status::Reviewing | Status::Landing))
            {
                (self.tell)(task, format!("task {} ({}): {}", task.id, clip(&task.title, 120), task.reason));
            }
        }
    }

    /// Asks the leader whether the queue is drained, and if so tells what is left for a person.
    fn confirm_drained(&self) -> Result<Option<Supervised>> {
        let left = self.client.ask_for_tasks(TasksRequest { for_supervisor: true, ..TasksRequest::default() })?.tasks;
        if !is_drained(&left) {
            return Ok(None);
        }
        for task in &left {
            (self.tell)(task, format!("left: {}", describe::line(task)));
        }
        let stuck = left.iter().filter(|task| task.has_status(Status::Failed) || task.has_status(Status::Asking));
        Ok(Some(Supervised::Drained { stuck: stuck.map(|task| task.id).collect() }))
    }

    /// How many more tasks can have a process now.
    fn room(&self, tasks: &[Task]) -> usize {
        let is_landing = |task: &&Task| task.has_status(Status::Landing) && self.launched.contains_key(&task.id);
        Load { slots: self.options.max, tasks: self.launched.len(), landing: tasks.iter().filter(is_landing).count() }
            .room()
    }

    fn clean_up_worktree(&self, task: &Task) -> Result<()> {
        if let Some(_lock) = job::lock(&job::folder_of(self.client, task.id)?)? {
            let tell = |line| (self.tell)(task, line);
            self.client.clean_up_worktree(task, &tell).unwrap_or_else(|problem| tell(problem.message));
        }
        Ok(())
    }

    fn take_free_tasks(&mut self, tasks: &[Task]) -> Result<()> {
        let is_free = |task: &&Task| status(task).can_be_taken() && !self.launched.contains_key(&task.id);
        let free_tasks = tasks.iter().filter(is_free).count();
        for _ in 0..free_tasks.min(self.room(tasks)) {
            let options = TakeOptions { ttl: self.options.ttl, ..TakeOptions::default() };
            let Some(task) = self.client.request_task(&options, true, false)?.task else { break };
            (self.tell)(&task, describe::headline(&task));
            self.launch(&task)?;
        }
        Ok(())
    }
}
