//! Adding a task, and every change to one that is not a take.

use std::time::Duration;

use mesh_core::board::Board;
use mesh_core::claim::Owner;
use mesh_core::ledger::{Command, GrantState, HoldChange, Outcome, TaskChange};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::task::{Priority, Spec, Stage, Task};
use mesh_core::time::WallTime;
use mesh_proto::{Caller, TaskReply, TaskSpec};

use super::progress::read_progress;
use super::{Tasks, find, reply};
use crate::changes::Topic;
use crate::{Result, random, refusals};

/// The base, and the root checkout's branch.
const MOST_MAINLINES: usize = 2;

impl Tasks {
    pub async fn change(&self, mut request: mesh_proto::TaskChange) -> Result<TaskReply> {
        let caller = request.caller.take().unwrap_or_default();
        Problem::check_length("the note", &request.text, limits::NOTE_BYTES)?;
        request.commit.iter().try_for_each(|commit| Problem::check_name("the commit", commit))?;
        self.mesh.check_may_grant(&caller).await?;
        if request.action == "add" {
            return self.add(&caller, request).await;
        }

        let id = request.id;
        self.mesh.sync(caller.timeout()).await?;
        let task = self.mesh.view(None, |view| find(view, &caller, id).cloned())?;
        let owner = self.sessions.enter(&caller).await?;
        let change = match request.action.as_str() {
            "progress" => TaskChange::Progress(
                read_progress(request.progress.unwrap_or_default(), self.mesh.shares_logs())?.into(),
            ),
            _ => read_change(request, &task, &caller, &owner, self.clock.wall_time())?,
        };
        self.commit(&caller, &owner, Command::ChangeTask { by: owner.session.clone(), id, change }).await
    }

    async fn add(&self, caller: &Caller, request: mesh_proto::TaskChange) -> Result<TaskReply> {
        let task = new_task(request.spec, request.ready, request.parent, caller)?;
        let owner = self.sessions.enter(caller).await?;
        self.commit(caller, &owner, Command::AddTask { by: owner.session.clone(), task: task.into() }).await
    }

    pub(super) async fn commit(&self, caller: &Caller, owner: &Owner, command: Command) -> Result<TaskReply> {
        let task = match self.mesh.propose(command, caller.timeout()).await? {
            Outcome::Task(task) => task,
            other => return Err(refusals::unexpected(&other)),
        };

        // Its claim ends a moment later, and the caller may want to take its paths next.
        let changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Peers]);
        changes.within(caller.timeout() / 2, || !self.mesh.board(|board| claim_is_ending(board, &task))).await;

        let shown = self.mesh.view(Some(owner), |view| view.whole_task(&task));
        Ok(TaskReply { task: Some(shown), ..reply("done") })
    }
}

/// Whether its claim is being revoked, and the node that must confirm that is in reach.
fn claim_is_ending(board: &Board<'_>, task: &Task) -> bool {
    let grant = task.holder.as_ref().and_then(|holder| board.ledger.grants().get(&holder.claim));
    grant.is_some_and(|grant| matches!(grant.standing, GrantState::Revoking(_)) && board.is_reachable(&grant.node()))
}

pub(super) fn new_task(spec: Option<TaskSpec>, is_ready: bool, parent: Option<u64>, caller: &Caller) -> Result<Task> {
    let spec = amended(Spec::default(), spec.unwrap_or_default(), caller)?;
    let stage = if is_ready { Stage::Ready } else { Stage::Draft };
    Ok(Task { parent, ..Task::new(random::number(), caller.repo.as_str().into(), spec, stage) })
}

fn read_change(
    request: mesh_proto::TaskChange,
    task: &Task,
    caller: &Caller,
    owner: &Owner,
    now: WallTime,
) -> Result<TaskChange> {
    let why = request.text;
    let keeps_work = !request.has_no_work;
    let is_worker = task.held_by().is_some_and(|holder| holder.supervised && holder.owner.session == owner.session);
    Ok(match request.action.as_str() {
        "edit" => {
            let spec = amended(task.spec.clone(), request.spec.unwrap_or_default(), caller)?;
            TaskChange::Edit { spec: spec.into(), former: task.spec.clone().into() }
        }
        "ready" => TaskChange::Ready,
        action @ ("note" | "ask" | "answer") if why.trim().is_empty() => {
            let what = if action == "ask" { "question" } else { action };
            return Err(Problem::usage(format!("the {what} is empty"), "write it after the id"));
        }
        "note" => TaskChange::Note(why),
        "drop" => TaskChange::Drop { why, to_draft: false },
        // Nobody would look for a draft that a worker gave up on during the night.
        "draft" if is_worker => {
            let why = if why.trim().is_empty() { "its worker gave up".to_owned() } else { why };
            TaskChange::Hold(HoldChange::Fail { why, keeps_work: false })
        }
        "draft" => TaskChange::Drop { why, to_draft: true },
        "decline" => TaskChange::Decline { why },
        "close" => TaskChange::Close { commit: request.commit, why },
        "rest" => TaskChange::Hold(HoldChange::Fail { why, keeps_work: true }),
        "submit" => TaskChange::Hold(HoldChange::Submit { why }),
        "ask" => TaskChange::Hold(HoldChange::Ask { question: why, keeps_work }),
        "park" => TaskChange::Hold(HoldChange::Park { keeps_work }),
        "answer" => TaskChange::Hold(HoldChange::Answer { text: why }),
        "retry" => TaskChange::Hold(HoldChange::Retry),
        "defer" => TaskChange::Hold(HoldChange::Defer { until: now + Duration::from_millis(request.for_ms) }),
        "start" => {
            let from: Vec<_> = request.started_from.into_iter().take(MOST_MAINLINES).collect();
            from.iter().try_for_each(|commit| Problem::check_name("the commit", commit))?;
            TaskChange::Start { from }
        }
        other => {
            return Err(Problem::usage(format!("`{other}` cannot be done to a task"), "see `meshctl task --help`"));
        }
    })
}

fn amended(spec: Spec, changes: TaskSpec, caller: &Caller) -> Result<Spec> {
    let priority = changes.priority.as_deref().map(Priority::read).transpose()?;
    let targets = changes.targets.map(|targets| targets.read(&caller.repo)).transpose()?;
    let mut spec = Spec {
        title: changes.title.unwrap_or(spec.title),
        body: changes.body.unwrap_or(spec.body),
        priority: priority.unwrap_or(spec.priority),
        paths: targets.map_or(spec.paths, |targets| targets.paths),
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
