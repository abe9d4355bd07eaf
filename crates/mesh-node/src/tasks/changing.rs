//! Adding a task, and every change to one that is not a take.

use mesh_core::board::Board;
use mesh_core::claim::Owner;
use mesh_core::ledger::{Command, GrantState, Outcome, TaskChange};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::task::{Priority, Spec, Stage, Task};
use mesh_proto::{Caller, TaskReply, TaskSpec};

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
        let change = read_change(request, &task.spec, &caller)?;
        let owner = self.sessions.enter(&caller).await?;
        self.commit(&caller, &owner, Command::ChangeTask { by: owner.session.clone(), id, change }).await
    }

    async fn add(&self, caller: &Caller, request: mesh_proto::TaskChange) -> Result<TaskReply> {
        let spec = amended(Spec::default(), request.spec.unwrap_or_default(), caller)?;
        let stage = if request.ready { Stage::Ready } else { Stage::Draft };
        let task = Task::new(random::number(), caller.repo.as_str().into(), spec, stage);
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

fn read_change(request: mesh_proto::TaskChange, former: &Spec, caller: &Caller) -> Result<TaskChange> {
    let why = request.text;
    Ok(match request.action.as_str() {
        "edit" => {
            let spec = amended(former.clone(), request.spec.unwrap_or_default(), caller)?;
            TaskChange::Edit { spec: spec.into(), former: former.clone().into() }
        }
        "ready" => TaskChange::Ready,
        "note" if why.trim().is_empty() => return Err(Problem::usage("the note is empty", "write it after the id")),
        "note" => TaskChange::Note(why),
        "drop" => TaskChange::Drop { why, to_draft: false },
        "draft" => TaskChange::Drop { why, to_draft: true },
        "decline" => TaskChange::Decline { why },
        "close" => TaskChange::Close { commit: request.commit, why },
        "rest" => TaskChange::Rest { why },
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
    let priority = changes.priority.as_deref().map(read_priority).transpose()?;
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

fn read_priority(word: &str) -> Result<Priority> {
    let unknown = || Problem::usage(format!("`{word}` is not a priority"), "use high, medium or low");
    Priority::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(word)).ok_or_else(unknown)
}
