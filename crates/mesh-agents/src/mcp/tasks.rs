//! What the task tools take, and what they answer.

use mesh_client::tasks::{TakeOptions, TaskAction, TaskFields, describe};
use mesh_client::{Client, Result};
use mesh_core::problem::Problem;
use mesh_proto::{Task, TaskReply};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::inputs::WorkingFolder;
use super::text;
use crate::page::quoted;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TasksInput {
    /// One task, by its number.
    id: Option<u64>,
    #[serde(flatten)]
    pub(super) folder: WorkingFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskAdd {
    /// What is to be done, in a line.
    title: String,
    /// All that a worker with no other context must know.
    body: Option<String>,
    /// The files, folders or globs that it will change.
    paths: Option<Vec<String>>,
    /// Tasks that must be closed first.
    after: Option<Vec<u64>>,
    /// high, medium or low.
    priority: Option<String>,
    /// implementer, researcher or reviewer.
    role: Option<String>,
    /// Hand it out at once. Otherwise it is a draft.
    #[serde(default)]
    ready: bool,
    #[serde(flatten)]
    pub(super) folder: WorkingFolder,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskTake {
    /// This task, rather than the best.
    id: Option<u64>,
    /// Wait this long, at most 50, for one to become free.
    pub(super) wait_seconds: u32,
    #[serde(flatten)]
    pub(super) folder: WorkingFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskUpdate {
    /// The task's number.
    id: u64,
    /// note, ready, drop, decline (drop it and never be offered it again), done or close (with no commit).
    action: String,
    /// The note, or the reason.
    #[serde(default)]
    text: String,
    /// For done: the commit, such as HEAD.
    commit: Option<String>,
    #[serde(flatten)]
    pub(super) folder: WorkingFolder,
}

fn quote_title(task: &mut Task) {
    task.title = quoted(&task.title);
}

fn answer(mut reply: TaskReply, in_full: bool) -> String {
    reply.task.iter_mut().chain(&mut reply.blocked).for_each(quote_title);
    text(describe::reply(&reply, in_full), &reply.gaps, "task show")
}

impl TasksInput {
    pub fn run(self, client: &Client) -> Result<String> {
        if let Some(id) = self.id {
            return client.task(id).map(|reply| answer(reply, true));
        }
        let mut list = client.tasks(false)?;
        list.tasks.iter_mut().for_each(quote_title);
        let none = list.tasks.is_empty().then(|| "there is no open task".to_owned());
        Ok(text(list.tasks.iter().map(describe::line).chain(none).collect(), &list.gaps, "task list"))
    }
}

impl TaskAdd {
    pub fn run(self, client: &Client) -> Result<String> {
        let Self { title, body, paths, after, priority, role, ready, .. } = self;
        let fields = TaskFields { title: Some(title), body, paths, after, priority, role, ..TaskFields::default() };
        client.add_task(fields, ready).map(|reply| answer(reply, false))
    }
}

impl TaskTake {
    pub fn run(self, client: &Client) -> Result<String> {
        let reply =
            client.take_task(&TakeOptions { id: self.id, wait: self.wait_seconds > 0, ..TakeOptions::default() })?;
        let step =
            "next: change only its paths, commit, run `meshctl land`, then call task_update with done and the commit\n";
        let step = if reply.task.is_some() { step } else { "" };
        Ok(answer(reply, true) + step)
    }
}

impl TaskUpdate {
    pub fn run(self, client: &Client) -> Result<String> {
        let action = match (self.action.as_str(), self.commit) {
            ("note", _) => TaskAction::Note,
            ("ready", _) => TaskAction::Ready,
            ("drop", _) => TaskAction::Drop,
            ("decline", _) => TaskAction::Decline,
            ("close", _) => TaskAction::Close,
            ("done", Some(commit)) => {
                let mut verified = client.finish_task(self.id, &commit, &self.text)?;
                verified.reply.task.iter_mut().for_each(quote_title);
                return Ok(text(describe::verified(&verified), &verified.reply.gaps, "task show"));
            }
            ("done", None) => return Err(Problem::usage("done needs a commit", "give commit, or use close")),
            (other, _) => {
                return Err(Problem::usage(
                    format!("`{other}` is no action"),
                    "use note, ready, drop, decline, done or close",
                ));
            }
        };
        client.change_task(self.id, action, &self.text).map(|reply| answer(reply, false))
    }
}
