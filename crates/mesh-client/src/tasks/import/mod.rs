//! Adding many tasks from one text: a Markdown checklist, JSON lines, or the issues that `gh` lists.

mod checklist;
mod json;
mod sources;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use mesh_core::ids::RepoId;
use mesh_core::ledger::{self, TaskDenial};
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::task::{self, Priority, Spec, Stage, Status};
use mesh_core::text::plain;
use mesh_proto::{ImportReply, ImportRequest, ImportedTask, Task, TaskSpec};
use serde::Serialize;

use super::TaskFields;
use crate::describe::some_of;
use crate::{Client, Result};

/// The result of an import, and what its author may not expect.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Imported {
    #[serde(flatten)]
    pub reply: ImportReply,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One entry of the text. It names others by their position, from 0.
#[derive(Debug, Default)]
struct Item {
    line: usize,
    /// `after` in here has the numbers of tasks that exist already.
    fields: TaskFields,
    /// It is checked or closed. It becomes no task, but it still tells its children and its namesakes apart.
    is_done: bool,
    identity: Identity,
    parent: Option<usize>,
    after: Vec<usize>,
}

/// What a later import knows an item by.
#[derive(Debug)]
enum Identity {
    /// Its title and its parents' titles.
    Title {
        heading: String,
    },
    Key(String),
    IssueUrl(String),
    IssueNumber(u64),
}

impl Default for Identity {
    fn default() -> Self {
        Self::Title { heading: String::new() }
    }
}

impl Client {
    /// Adds all the tasks in `text` that no earlier import has added, or none. Under a `parent`, only earlier imports
    /// under that parent count.
    pub fn import_tasks(&self, text: &str, ready: bool, parent: Option<u64>) -> Result<ImportReply> {
        Ok(self.import_text(text, ready, parent)?.reply)
    }

    /// The same from a file, or with `-` from standard input.
    pub fn import_file(&self, file: &Path, ready: bool, parent: Option<u64>) -> Result<Imported> {
        let unreadable = |cause: &dyn std::fmt::Display, hint| {
            Problem::of(Code::BadFile, format!("{} cannot be read: {cause}", file.display()), hint)
        };
        let most = limits::IMPORT_BYTES as u64 + 1;
        let mut bytes = Vec::new();
        let read = match file.as_os_str() == "-" {
            true => std::io::stdin().take(most).read_to_end(&mut bytes),
            false => File::open(self.options.dir.join(file)).and_then(|file| file.take(most).read_to_end(&mut bytes)),
        };
        read.map_err(|error| unreadable(&error, "name a file, or - for standard input"))?;
        check_size(bytes.len())?;

        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = Lines::of(&bytes).at(error.valid_up_to());
            unreadable(&format!("line {line} is not UTF-8"), "save it as UTF-8 text")
        })?;
        self.import_text(text, ready, parent)
    }

    /// [`Self::import_tasks`], with its warnings.
    pub fn import_text(&self, text: &str, ready: bool, parent: Option<u64>) -> Result<Imported> {
        check_size(text.len())?;
        let text = plain(text);
        let mut warnings = Vec::new();
        let items = if json::is_json(&text) {
            json::read(&text, &mut warnings)?
        } else {
            checklist::read(&text, &mut warnings)?
        };

        let known = self.tasks(true)?.tasks;
        let sources = sources::choose(&items, &known, parent, &mut warnings);
        sources::check_titles(&items, &sources, &known, &mut warnings)?;
        let tasks = self.tasks_of(&items, sources, &known)?;
        let request = ImportRequest { caller: Some(self.caller()?), tasks, ready, parent };
        let reply = self.ask(async |node| node.import_tasks(request).await)?;

        let drafts = known.iter().filter(|task| task.has_status(Status::Draft) && reply.unchanged.contains(&task.id));
        if ready
            && let drafts = some_of(drafts.map(|task| task.id.to_string()), 32)
            && !drafts.is_empty()
        {
            warnings
                .push(format!("--ready is for new tasks; these stay drafts until `meshctl task ready ID`: {drafts}"));
        }
        Ok(Imported { reply, warnings })
    }

    /// Checks here whatever can be checked, since the node knows no lines.
    fn tasks_of(&self, items: &[Item], sources: Vec<String>, known: &[Task]) -> Result<Vec<ImportedTask>> {
        let open: Vec<_> = (0..items.len()).filter(|index| !items[*index].is_done).collect();
        let position_of = |index: usize| open.binary_search(&index).ok().map(|position| position as u32);
        // A text means the same in whichever folder it is imported.
        let at_root = self.inside(self.repo()?.root())?;
        let repo = self.caller()?.repo.as_str().into();

        let mut tasks = Vec::new();
        for (item, source) in items.iter().zip(sources).filter(|(item, _)| !item.is_done) {
            tasks.push(ImportedTask {
                source,
                spec: Some(at_root.checked_spec(&item.fields, &repo, known).map_err(on_line(item.line))?),
                parent: ancestors(items, item).find_map(position_of),
                after: item.after.iter().copied().filter_map(position_of).collect(),
            });
        }
        check_links(&tasks, |position| items[open[position]].line)?;
        Ok(tasks)
    }

    fn checked_spec(&self, fields: &TaskFields, repo: &RepoId, known: &[Task]) -> Result<TaskSpec> {
        if let Some(id) = fields.after.iter().flatten().find(|id| !known.iter().any(|task| task.id == **id)) {
            let hint = "give the line that it comes after an `id`, or see `meshctl task list --all`";
            return Err(Problem::of(Code::NoSuchTask, format!("this repository has no task {id}"), hint));
        }
        fields.priority.iter().try_for_each(|word| Priority::read(word).map(drop))?;

        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let spec = Spec {
            title: text(&fields.title),
            body: text(&fields.body),
            paths: self.targets(fields.paths.as_deref().unwrap_or_default())?,
            difficulty: text(&fields.difficulty),
            model: text(&fields.model),
            role: text(&fields.role),
            ..Spec::default()
        };
        spec.validate(repo)?;
        self.spec(fields.clone())
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes <= limits::IMPORT_BYTES {
        return Ok(());
    }
    let message = format!("the import is over its limit of {} MiB", limits::IMPORT_BYTES >> 20);
    Err(Problem::of(Code::Limit, message, "split it into several"))
}

/// Refuses cycles and families that are too large, by the ledger's own rules.
fn check_links(tasks: &[ImportedTask], line_of: impl Fn(usize) -> usize) -> Result<()> {
    let links = |imported: &ImportedTask| ledger::ImportedTask {
        task: task::Task::new(0, "".into(), Spec::default(), Stage::Draft),
        parent: imported.parent.map(|position| position as usize),
        after: imported.after.iter().map(|position| *position as usize).collect(),
    };
    let line = |id: u64| line_of(id as usize - 1);
    let (id, problem) = match ledger::ImportedTask::check_links(&tasks.iter().map(links).collect::<Vec<_>>()) {
        Err(TaskDenial::Cycle(id, other)) => {
            let message = format!("it waits for the task on line {}, and that leads to a cycle", line(other));
            (id, Problem::of(Code::TaskCycle, message, "leave a dependency out; a parent waits for its children"))
        }
        Err(TaskDenial::NoSuchTask(id)) => {
            (id, Problem::of(Code::TaskCycle, "it is its own parent", "name another parent"))
        }
        Err(TaskDenial::TooDeep(id)) => {
            let message = format!("its children would have more than {} parents above them", limits::TASK_DEPTH);
            (id, Problem::of(Code::Limit, message, "nest them less deeply, and not in a circle"))
        }
        Err(TaskDenial::TooManyChildren(id)) => {
            let message = format!("it would pass its limit of {} children", limits::CHILDREN_PER_TASK);
            (id, Problem::of(Code::Limit, message, "group them under several parents"))
        }
        _ => return Ok(()),
    };
    Err(on_line(line(id))(problem))
}

/// The positions of the items above `item`, the nearest first. It ends even if parents form a circle.
fn ancestors(items: &[Item], item: &Item) -> impl Iterator<Item = usize> {
    std::iter::successors(item.parent, |index| items[*index].parent).take(limits::TASK_DEPTH * 2)
}

fn on_line(line: usize) -> impl Fn(Problem) -> Problem {
    move |problem| Problem { message: format!("line {line}: {}; nothing was added", problem.message), ..problem }
}

/// Where each line of a text ends.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &[u8]) -> Self {
        Self((0..text.len()).filter(|offset| text[*offset] == b'\n').collect())
    }

    /// The line, from 1, that has the byte at `offset`.
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }
}
