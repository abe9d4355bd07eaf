//! What the task tools take, and what they answer.

use mesh_client::tasks::{TakeOptions, TaskAction, TaskFields, describe};
use mesh_client::{Client, Result};
use mesh_core::problem::Problem;
use mesh_core::text::{clip, printable};
use mesh_core::time::parse_duration;
use mesh_proto::{Task, TaskReply};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::inputs::WorkingFolder;
use super::{ANSWER_BYTES, text};
use crate::page::quoted;

const LOG_LINE_CHARS: usize = 400;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TasksInput {
    /// One task, by its number.
    id: Option<u64>,
    /// With id: log (the end of its worker's output) or diff (its changes), in place of the task.
    show: String,
    #[serde(flatten)]
    pub(super) folder: WorkingFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskAdd {
    /// What is to be done, in a line.
    title: Option<String>,
    /// In place of title, many tasks: a Markdown checklist, or JSON lines with these fields and id. Safe to repeat.
    import: Option<String>,
    /// The task that it is a part of, which closes with its last child.
    parent: Option<u64>,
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
    /// note, ready, drop, decline (drop it and never be offered it again), done, close (with no commit), retry, defer, ask
    /// or answer.
    action: String,
    /// The note, reason, question or answer.
    #[serde(default)]
    text: String,
    /// For done: the commit, such as HEAD.
    commit: Option<String>,
    /// For defer: how long, such as 8h.
    duration: Option<String>,
    #[serde(flatten)]
    pub(super) folder: WorkingFolder,
}

fn quote_title(task: &mut Task) {
    task.title = quoted(&task.title);
}

/// For a task on one line. In full, a reason or a question has quoted lines of its own.
fn quote_all(task: &mut Task) {
    quote_title(task);
    if let Some(explanation) = describe::explanation(task).map(quoted) {
        task.question = None;
        task.reason = explanation;
    }
}

fn answer(mut reply: TaskReply, in_full: bool) -> String {
    reply.task.iter_mut().chain(&mut reply.blocked).for_each(if in_full { quote_title } else { quote_all });
    text(describe::reply(&reply, in_full), &reply.gaps, "task show")
}

impl TasksInput {
    pub fn run(self, client: &Client) -> Result<String> {
        match (self.id, self.show.as_str()) {
            (None, "") => list(client),
            (Some(id), "") => client.task(id).map(|reply| answer(reply, true)),
            (Some(id), "log") => log(client, id),
            (Some(id), "diff") => diff(client, id),
            _ => Err(Problem::usage("show takes log or diff, and needs an id", "give both, or leave show out")),
        }
    }
}

fn log(client: &Client, id: u64) -> Result<String> {
    let log = client.task_log(id, None)?;
    // An answer is cut at its end, which in a log is the part that matters.
    let lines: Vec<_> = describe::quoted(&log.text).map(|line| clip(&line, LOG_LINE_CHARS).into_owned()).collect();
    let mut bytes = 0;
    let fitting = lines.iter().rev().take_while(|line| {
        bytes += printable(line).len() + 1;
        bytes <= ANSWER_BYTES / 2
    });
    let first = lines.len() - fitting.count();

    let heading = match (lines.is_empty(), log.truncated || first > 0) {
        (true, _) => format!("the log of task {id} on {} is empty", log.node),
        (_, true) => format!("the end of the log of task {id} on {}; `meshctl task log {id}` has more:", log.node),
        (_, false) => format!("the log of task {id} on {}:", log.node),
    };
    let lines = [heading].into_iter().chain(lines.into_iter().skip(first));
    Ok(text(lines.collect(), &log.gaps, &format!("task log {id}")))
}

fn diff(client: &Client, id: u64) -> Result<String> {
    let found = client.task_diff(id)?;
    let heading = match found.diff.is_empty() {
        true => format!("task {id} has no change in {}", quoted(&found.source)),
        false => format!("the changes of task {id} in {}:", quoted(&found.source)),
    };
    let lines = [heading].into_iter().chain(describe::quoted(&found.diff));
    Ok(text(lines.collect(), &found.gaps, &format!("task diff {id}")))
}

fn list(client: &Client) -> Result<String> {
    let mut list = client.tasks(false)?;
    list.tasks.iter_mut().for_each(quote_all);
    // A long list is cut at its end.
    list.tasks.sort_by_key(|task| !task.needs_person());
    let warnings = list.warnings.iter().map(|warning| format!("warning: {warning}"));
    let none = list.tasks.is_empty().then(|| "there is no open task".to_owned());
    Ok(text(warnings.chain(list.tasks.iter().map(describe::line)).chain(none).collect(), &list.gaps, "task list"))
}

impl TaskAdd {
    pub fn run(self, client: &Client) -> Result<String> {
        let Self { title, import, parent, body, paths, after, priority, role, ready, .. } = self;
        let Some(import) = import.filter(|import| !import.is_empty()) else {
            let fields = TaskFields { title, body, paths, after, priority, role, ..TaskFields::default() };
            return client.add_task_under(parent, fields, ready).map(|reply| answer(reply, false));
        };

        let has_text = [title, body, priority, role].into_iter().flatten().any(|text| !text.is_empty());
        if has_text || paths.is_some_and(|all| !all.is_empty()) || after.is_some_and(|all| !all.is_empty()) {
            return Err(Problem::usage("import goes only with parent and ready", "put the other fields in its lines"));
        }
        let imported = client.import_text(&import, ready, parent)?;
        Ok(text(describe::imported(&imported, ready), &[], "task list"))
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
        let change = |action| client.change_task(self.id, action, &self.text);
        let reply = match (self.action.as_str(), &self.commit) {
            ("note", _) => change(TaskAction::Note),
            ("ready", _) => change(TaskAction::Ready),
            ("drop", _) => change(TaskAction::Drop),
            ("decline", _) => change(TaskAction::Decline),
            ("close", _) => change(TaskAction::Close),
            ("retry", _) if self.text.trim().is_empty() => client.retry_task(self.id),
            ("retry", _) => change(TaskAction::Note).and_then(|_| client.retry_task(self.id)),
            ("ask", _) => client.ask_about_task(self.id, &self.text),
            ("answer", _) => client.answer_task(self.id, &self.text),
            ("defer", _) => {
                let span = parse_duration(self.duration.as_deref().unwrap_or_default());
                let unreadable =
                    |cause| Problem::usage(format!("defer needs a duration: {cause}"), "give duration, such as 8h");
                client.defer_task(self.id, span.map_err(unreadable)?)
            }
            ("done", Some(commit)) => {
                let mut verified = client.finish_task(self.id, commit, &self.text)?;
                verified.reply.task.iter_mut().for_each(quote_all);
                return Ok(text(describe::verified(&verified), &verified.reply.gaps, "task show"));
            }
            ("done", None) => return Err(Problem::usage("done needs a commit", "give commit, or use close")),
            (other, _) => {
                return Err(Problem::usage(
                    format!("`{other}` is no action"),
                    "use note, ready, drop, decline, done, close, retry, defer, ask or answer",
                ));
            }
        };
        reply.map(|reply| answer(reply, false))
    }
}
