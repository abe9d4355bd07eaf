//! Adding, taking and finishing tasks. A task is closed as done only when git shows its work on the base.

mod agents;
mod backlog;
mod brief;
mod cleaning;
pub mod describe;
mod diff;
mod import;
mod job;
mod keeper;
mod launching;
mod log;
mod policy;
mod progress;
mod shift;
mod supervisor;
mod worker;

use std::path::Path as FilePath;
use std::time::Duration;

use mesh_core::problem::{Code, Problem};
use mesh_core::text::{clip, shell_word};
use mesh_git::Oid;
use mesh_git::workshop::{Mainlines, Proof};
use mesh_proto::{
    OfferRequest, Path, TakeRequest, Targets, Task, TaskChange, TaskIds, TaskList, TaskReply, TaskSpec, TasksRequest,
};
use serde::Serialize;

pub use self::agents::Agent;
pub use self::cleaning::{Cleaned, KeptWork, Remains, RemovedWork};
pub use self::diff::TaskDiff;
pub use self::import::Imported;
pub use self::keeper::{KEEPER_COMMAND, keep};
pub(crate) use self::launching::locate;
pub use self::policy::Policy;
pub use self::supervisor::{SuperviseOptions, Supervised};
pub use self::worker::{WORKER_COMMAND, work_on};
use crate::client::nonzero_millis;
use crate::{Client, Result, git_problem};

/// What to write into a task. What is absent stays as it was.
#[derive(Debug, Clone, Default)]
pub struct TaskFields {
    pub title: Option<String>,
    pub body: Option<String>,
    pub priority: Option<String>,
    /// As they were typed.
    pub paths: Option<Vec<String>>,
    pub after: Option<Vec<u64>>,
    pub difficulty: Option<String>,
    pub model: Option<String>,
    pub role: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub enum TaskAction {
    Ready,
    Note,
    Drop,
    Draft,
    Decline,
    Close,
    /// Its supervisor leaves it to a person.
    Rest,
}

impl TaskAction {
    /// As the node names it.
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Clone, Default)]
pub struct TakeOptions {
    pub id: Option<u64>,
    pub wait: bool,
    pub ttl: Option<Duration>,
    pub pid: Option<u32>,
}

/// The verdict on a report that a task is done.
#[derive(Debug, Clone, Serialize)]
pub struct Verified {
    #[serde(flatten)]
    pub reply: TaskReply,
    pub base: String,
    /// The task's worktree, if it still exists on this machine.
    pub worktree_left: Option<String>,
    /// The next step, after a refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

fn first(list: TaskList) -> Task {
    list.tasks.into_iter().next().unwrap_or_default()
}

impl Client {
    fn spec(&self, fields: TaskFields) -> Result<TaskSpec> {
        let TaskFields { title, body, priority, paths, after, difficulty, model, role } = fields;
        let paths = paths.map(|typed| self.targets(&typed)).transpose()?;
        let targets = paths.map(|paths| Targets { paths: Path::all(&paths), ..Targets::default() });
        role.iter().try_for_each(|role| self.template(&role.to_lowercase()).map(drop))?;
        Ok(TaskSpec {
            title,
            body,
            priority,
            targets,
            after: after.map(|ids| TaskIds { ids }),
            difficulty,
            model,
            role,
        })
    }

    fn send_change(&self, action: &str, change: TaskChange) -> Result<TaskReply> {
        let change = TaskChange { caller: Some(self.caller()?), action: action.into(), ..change };
        self.ask(async |node| node.change_task(change).await)
    }

    pub fn add_task(&self, fields: TaskFields, ready: bool) -> Result<TaskReply> {
        self.add_task_under(None, fields, ready)
    }

    pub fn edit_task(&self, id: u64, fields: TaskFields) -> Result<TaskReply> {
        self.send_change("edit", TaskChange { id, spec: Some(self.spec(fields)?), ..TaskChange::default() })
    }

    /// `text` is the note, or the reason.
    pub fn change_task(&self, id: u64, action: TaskAction, text: &str) -> Result<TaskReply> {
        self.send_change(&action.name(), TaskChange { id, text: text.into(), ..TaskChange::default() })
    }

    fn ask_for_tasks(&self, request: TasksRequest) -> Result<TaskList> {
        let request = TasksRequest { caller: Some(self.caller()?), ..request };
        self.ask(async |node| node.tasks(request).await)
    }

    pub fn tasks(&self, closed_too: bool) -> Result<TaskList> {
        self.ask_for_tasks(TasksRequest { closed_too, ..TasksRequest::default() })
    }

    /// One task, whole.
    pub fn task(&self, id: u64) -> Result<TaskReply> {
        let mut list = self.ask_for_tasks(TasksRequest { ids: vec![id], ..TasksRequest::default() })?;
        let gaps = std::mem::take(&mut list.gaps);
        Ok(TaskReply { outcome: "done".into(), task: Some(first(list)), gaps, ..TaskReply::default() })
    }

    /// A task of any repository, by that repository's id.
    pub fn task_of(&self, repo: &str, id: u64) -> Result<Task> {
        let request = TasksRequest { caller: Some(self.caller_for(repo)?), ids: vec![id], ..TasksRequest::default() };
        self.ask(async |node| node.tasks(request).await).map(first)
    }

    pub fn take_task(&self, options: &TakeOptions) -> Result<TaskReply> {
        let reply = self.request_task(options, false, false)?;
        if let Some(task) = reply.task.as_ref().filter(|task| reply.claim.is_some() && task.started_from.is_empty()) {
            let tips = self.mainlines().and_then(|mainlines| mainlines.latest_tips().map_err(git_problem));
            self.note_start(task.id, tips);
        }
        Ok(reply)
    }

    /// Records where the base stands, for `task done`. The task is taken either way, so a failure is only logged.
    fn note_start(&self, id: u64, tips: Result<Vec<Oid>>) {
        let noted = tips.and_then(|tips| {
            let started_from = tips.iter().map(Oid::to_string).collect();
            self.send_change("start", TaskChange { id, started_from, ..TaskChange::default() })
        });
        match noted {
            Err(problem) if problem.is(Code::NeedsLevel) => {
                tracing::debug!(%problem, "the task's start is not recorded")
            }
            Err(problem) => {
                tracing::warn!(%problem, "the task's start is not recorded, so any landed commit closes it")
            }
            Ok(_) => {}
        }
    }

    fn request_task(&self, options: &TakeOptions, supervised: bool, is_attempt: bool) -> Result<TaskReply> {
        let (mut caller, &TakeOptions { id, wait, ttl, pid }) = (self.caller()?, options);
        let wait_ms = if wait { std::mem::take(&mut caller.patience_ms) } else { 0 };
        let ttl_ms = ttl.map_or(0, nonzero_millis);
        let pid = pid.unwrap_or(0);
        let request = TakeRequest { caller: Some(caller), id, wait, wait_ms, ttl_ms, pid, supervised, is_attempt };
        let longest =
            if wait { self.options.timeout.unwrap_or(Duration::MAX) } else { self.options.timeout.unwrap_or_default() };
        self.ask_within(longest.saturating_add(Duration::from_secs(15)), async |node| node.take_task(request).await)
    }

    /// With no `session`, to whichever has been idle longest.
    pub fn offer_task(&self, id: u64, session: Option<String>) -> Result<TaskReply> {
        let task = self.task(id)?.task.unwrap_or_default();
        let answer = format!(
            "Task {id} is on offer to this session. `meshctl task take {id}` takes it, and `meshctl task decline {id}` declines it."
        );
        // A message is no longer than a body may be, so a long brief is cut.
        let brief = format!(
            "{answer} `meshctl task show {id} --brief` prints all of it.\n\n{}",
            clip(&self.brief(&task)?, 12_000)
        );
        let request = OfferRequest { caller: Some(self.caller()?), id, session: session.unwrap_or_default(), brief };
        self.ask_within(Duration::from_secs(30), async |node| node.offer_task(request).await)
    }

    /// On a mesh of one, work may also land on the root checkout's branch.
    fn mainlines(&self) -> Result<Mainlines<'_>> {
        Mainlines::of(self.repo()?, self.status()?.nodes.len() == 1).map_err(git_problem)
    }

    /// This client with the settings of the base, as this clone has it.
    fn with_base_settings(&self) -> Result<Self> {
        let mainlines = self.mainlines()?;
        self.with_settings_from(mainlines.base_tip().map_err(git_problem)?, &mainlines.base.name)
    }

    /// Closes the task if `commit` proves it done. The base is fetched if need be. Otherwise the outcome is a refusal.
    pub fn finish_task(&self, id: u64, commit: &str, note: &str) -> Result<Verified> {
        self.finish_task_if(id, commit, note, true)
    }

    /// The same, with a choice of whether the work must touch the task's paths.
    fn finish_task_if(&self, id: u64, commit: &str, note: &str, touches_paths: bool) -> Result<Verified> {
        let shown = self.task(id)?;
        let task = shown.task.clone().unwrap_or_default();
        let mainlines = self.mainlines()?;
        let paths = if touches_paths { Path::read_all(task.targets) } else { Vec::new() };
        let prove = || mainlines.prove(commit, &task.started_from, &paths).map_err(git_problem);
        let mut proof = prove()?;
        if matches!(proof, Proof::NotLanded | Proof::UnknownStart(_)) {
            mainlines.fetch().map_err(git_problem)?;
            proof = prove()?;
        }

        let Proof::Done { base, commit: landed } = proof else {
            let base = mainlines.base.name.clone();
            let (reason, hint) = describe::unproved(&proof, id, &shell_word(commit), &base);
            let reply = TaskReply { outcome: "refused".into(), reasons: vec![reason], ..shown };
            return Ok(Verified { reply, base, worktree_left: None, hint: Some(hint) });
        };
        // After a squash, the base's tip stands for the work, and that moves on. A repeat must not be an error.
        let was_rewritten = self.repo()?.resolve(commit).map_err(git_problem)? != Some(landed);
        let landed = task.commit.filter(|_| was_rewritten).unwrap_or_else(|| landed.to_string());
        let change = TaskChange { id, commit: Some(landed), text: note.into(), ..TaskChange::default() };
        let reply = self.send_change("close", change)?;
        let is_left = |task: &Task| task.worktree.clone().filter(|folder| task.local && FilePath::new(folder).exists());
        Ok(Verified { worktree_left: reply.task.as_ref().and_then(is_left), reply, base, hint: None })
    }
}

fn unwritable(path: &FilePath) -> impl FnOnce(std::io::Error) -> Problem {
    move |error| {
        Problem::of(
            Code::Unwritable,
            format!("cannot write {}: {error}", path.display()),
            "check that you may, and that there is room",
        )
    }
}
