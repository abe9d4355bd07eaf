//! Listing tasks and changing them.

mod following;
mod offering;
mod sighting;
mod taking;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Owner;
use mesh_core::ledger::{Command, Obstacle, Outcome, Standing, Take, TaskChange, TaskDenial};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::task::{Priority, Spec, Stage, Task, TaskId};
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, TaskList, TaskReply, TaskSpec, TasksRequest};

pub use self::sighting::keep_sighting;
pub use self::taking::probe;
use crate::node::Node;
use crate::service::Outlet;
use crate::{Result, refusals};

const FRAME: Duration = Duration::from_millis(50);

fn find<'a>(view: &Viewer<'a>, caller: &Caller, id: TaskId) -> Result<&'a Arc<Task>> {
    let task = view.board.ledger.tasks().get(id).filter(|task| *task.repo == *caller.repo);
    task.ok_or_else(|| denied(TaskDenial::NoSuchTask(id)))
}

/// Adds what would keep `probe` from taking it.
pub fn judged(view: &Viewer<'_>, probe: &Take, shown: mesh_proto::Task) -> mesh_proto::Task {
    let ledger = view.board.ledger;
    let on_offer = ledger.tasks().get(shown.id).filter(|task| task.stage == Stage::Ready || task.is_lost());
    let Some((task, obstacle)) = on_offer.and_then(|task| Some((task, ledger.obstacle(task, probe)?))) else {
        return shown;
    };
    let awaits_claim = matches!(obstacle, Obstacle::Claim(_));
    mesh_proto::Task { blocked: Some(view.obstacle(task, &obstacle)), awaits_claim, ..shown }
}

fn done(task: mesh_proto::Task) -> TaskReply {
    TaskReply { outcome: "done".into(), task: Some(task), ..TaskReply::default() }
}

impl Node {
    pub async fn tasks(&self, request: TasksRequest) -> Result<TaskList> {
        let caller = request.caller.clone().unwrap_or_default();
        let owner = self.recognise(&caller).await?;
        self.settle().await;
        if request.for_supervisor {
            // It may stop for good on this answer.
            self.sync(caller.patience()).await?;
        } else if !request.ids.is_empty() && self.life().ledger.is_current() {
            drop(self.sync(caller.patience()).await);
        }
        self.list_tasks(&request, &caller, &owner)
    }

    fn list_tasks(&self, request: &TasksRequest, caller: &Caller, owner: &Owner) -> Result<TaskList> {
        let (gaps, probe) = (self.gaps(caller, false), probe(owner, request.for_supervisor));
        self.view(Some(owner), |view| {
            let whole = |id: &TaskId| find(view, caller, *id).map(|task| judged(view, &probe, view.whole_task(task)));
            if !request.ids.is_empty() {
                return Ok(TaskList { tasks: request.ids.iter().map(whole).collect::<Result<_>>()?, gaps });
            }
            let all = view.board.ledger.tasks().iter().map(|task| &**task);
            let closed = all.filter(|task| request.closed_too && task.is_closed() && *task.repo == *caller.repo);
            let listed = view.open_tasks(Some(&caller.repo)).chain(closed);
            let tasks = listed.map(|task| judged(view, &probe, view.task(task))).collect();
            Ok(TaskList { tasks, gaps })
        })
    }

    pub async fn watch_tasks(self: Arc<Self>, request: TasksRequest, outlet: Outlet<TaskList>) -> Result<()> {
        let caller = request.caller.clone().unwrap_or_default();
        let (owner, mut shown) = (self.recognise(&caller).await?, None);
        self.settle().await;
        let mut changed = self.journal.changed.subscribe();
        loop {
            let list = self.list_tasks(&request, &caller, &owner)?;
            let ageless = |task: &mesh_proto::Task| mesh_proto::Task { age_seconds: 0, ..task.clone() };
            let gist = Some((list.tasks.iter().map(ageless).collect::<Vec<_>>(), list.gaps.len()));
            if gist != shown {
                shown = gist;
                outlet.send(list).await;
            }
            tokio::time::sleep(FRAME).await;
            drop(changed.changed().await);
        }
    }

    pub async fn change_task(self: Arc<Self>, request: mesh_proto::TaskChange) -> Result<TaskReply> {
        let mesh_proto::TaskChange { caller, id, action, text: why, spec, ready, commit } = request;
        let (caller, spec) = (caller.unwrap_or_default(), spec.unwrap_or_default());
        Problem::check_length("the note", &why, limits::NOTE_BYTES)?;
        commit.iter().try_for_each(|commit| Problem::check_name("the commit", commit))?;
        self.check_may_grant(&caller).await?;
        if action == "add" {
            let spec = amended(Spec::default(), spec, &caller)?;
            let task = Task::new(
                rand::random(),
                caller.repo.as_str().into(),
                spec,
                if ready { Stage::Ready } else { Stage::Draft },
            );
            let owner = self.enter(&caller).await?;
            return self
                .commit_task(&caller, &owner, Command::AddTask { by: owner.session.clone(), task: task.into() })
                .await;
        }
        self.sync(caller.patience()).await?;
        let former = self.view(None, |view| find(view, &caller, id).cloned())?.spec.clone();
        let change = match action.as_str() {
            "edit" => TaskChange::Edit { spec: amended(former.clone(), spec, &caller)?.into(), former: former.into() },
            "ready" => TaskChange::Ready,
            "note" if why.trim().is_empty() => {
                return Err(Problem::usage("the note is empty", "write it after the id"));
            }
            "note" => TaskChange::Note(why),
            "drop" | "draft" => TaskChange::Drop { why, to_draft: action == "draft" },
            "decline" => TaskChange::Decline { why },
            "close" => TaskChange::Close { commit, why },
            "rest" => TaskChange::Rest { why },
            _ => {
                return Err(Problem::usage(
                    format!("`{action}` cannot be done to a task"),
                    "see `meshctl task --help`",
                ));
            }
        };
        let owner = self.enter(&caller).await?;
        self.commit_task(&caller, &owner, Command::ChangeTask { by: owner.session.clone(), id, change }).await
    }

    async fn commit_task(&self, caller: &Caller, owner: &Owner, command: Command) -> Result<TaskReply> {
        let task = match self.propose(command, caller.patience()).await? {
            Outcome::Task(task) => task,
            other => return Err(refusals::unexpected(&other)),
        };
        // Its claim ends a moment later, and the caller may want to take its paths next.
        let is_free = |view: &Viewer<'_>| {
            let ending = task.holder.as_ref().and_then(|holder| view.board.ledger.grants().get(&holder.claim));
            ending.is_none_or(|grant| {
                !matches!(grant.standing, Standing::Revoking(_)) || !view.board.is_reachable(&grant.node())
            })
        };
        self.within(caller.patience() / 2, || self.view(None, is_free)).await;
        Ok(done(self.view(Some(owner), |view| view.whole_task(&task))))
    }
}

fn amended(spec: Spec, changes: TaskSpec, caller: &Caller) -> Result<Spec> {
    let priority = |word: String| {
        let unknown = || Problem::usage(format!("`{word}` is not a priority"), "use high, medium or low");
        Priority::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(&word)).ok_or_else(unknown)
    };
    let mut spec = Spec {
        title: changes.title.unwrap_or(spec.title),
        body: changes.body.unwrap_or(spec.body),
        priority: changes.priority.map_or(Ok(spec.priority), priority)?,
        paths: changes.targets.map_or(Ok(spec.paths), |targets| targets.read(&caller.repo).map(|read| read.paths))?,
        after: changes.after.map_or(spec.after, |after| after.ids),
        difficulty: changes.difficulty.unwrap_or(spec.difficulty),
        model: changes.model.unwrap_or(spec.model),
        role: changes.role.unwrap_or(spec.role).to_lowercase(),
    };
    spec.after.sort_unstable();
    spec.after.dedup();
    spec.validate(&caller.repo.as_str().into())?;
    Ok(spec)
}

pub fn denied(denial: TaskDenial) -> Problem {
    match denial {
        TaskDenial::NoSuchTask(id) => {
            Problem::new("no_such_task", format!("this repository has no task {id}"), "see `meshctl task list --all`")
        }
        TaskDenial::Stage(id, stage) => {
            let hint = match stage {
                Stage::Draft => format!("make it ready with `meshctl task ready {id}`"),
                Stage::Ready => format!("nobody holds it; to withdraw it, run `meshctl task drop {id} --draft`"),
                Stage::Taken => format!("take it back first with `meshctl task drop {id}`"),
                Stage::Closed { .. } => "add a new task for what is left".to_owned(),
            };
            Problem::new("task_state", format!("that cannot be done while task {id} is {}", stage.as_str()), hint)
        }
        TaskDenial::Cycle(id, other) => {
            let message = format!("task {id} cannot come after task {other}, as each would wait for the other");
            Problem::new("task_cycle", message, "leave one of the dependencies out")
        }
        TaskDenial::Changed(id) => {
            Problem::new("retry", format!("task {id} changed meanwhile"), "look at it, then try again")
        }
        TaskDenial::TooManyTasks => Problem::new(
            "limit",
            format!("the mesh is at its limit of {} open tasks", limits::OPEN_TASKS),
            "close some",
        ),
        TaskDenial::TooManyNotes(id) => {
            let message = format!("task {id} is at its limit of {} notes", limits::NOTES_PER_TASK);
            Problem::new("limit", message, "keep further notes in a file on its branch")
        }
    }
}
