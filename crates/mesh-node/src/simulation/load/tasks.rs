//! Adding, taking, dropping and closing tasks.

use mesh_core::ids::MeshId;
use mesh_proto::{TakeRequest, Task, TaskChange, TaskSpec, TasksRequest};

use super::claims::id_of;
use super::{Agent, following, mesh_of, targets};
use crate::simulation::checks::history::{NEVER, Tick};
use crate::simulation::checks::tasks::{Acknowledged, Take};
use crate::simulation::connection::{Failure, Reply};
use crate::simulation::setup::{one_in, pick};

impl Agent {
    pub(super) async fn add_task(&self) -> Reply<&'static str> {
        let began = self.tick();
        // Few tasks want what plain claims do, or those would seldom be granted.
        let path = if one_in(8) { "src/b.md" } else { pick(&["docs/a.md", "docs/b.md", "docs/c.md", "docs/"]) };
        let spec = TaskSpec {
            title: Some(format!("[t{began}]")),
            targets: Some(targets(&[path], &[])),
            ..TaskSpec::default()
        };
        let change = TaskChange { action: "add".into(), spec: Some(spec), ready: true, ..TaskChange::default() };

        let added = self.change_task(change, began).await?;
        self.world.history.borrow_mut().tasks.added.push(added);
        Ok("done")
    }

    pub(super) async fn take_task(&self) -> Reply<&'static str> {
        let began = self.tick();
        let pid = self.pid.get();
        let request = TakeRequest { caller: self.caller(), ttl_ms: 3_000, pid, ..TakeRequest::default() };
        let taking = self.machine().ask(|node| async move { Ok((node.tasks.take(request).await?, mesh_of(&node))) });
        let (reply, mesh) = self.impatiently(taking).await.ok_or(Failure::NoAnswer)??;
        let Some((task, claim)) = reply.task.zip(reply.claim) else { return Ok("refused") };

        let take = Take { request: self.acknowledged(task, mesh, began), pid };
        let is_running = |take: &Take| self.world.machines[take.request.machine].processes.is_running(take.pid);
        self.world.require(self.world.history.borrow().check_task_was_free(&take, is_running));

        // Whoever drops or closes the task ends its claim.
        self.world.history.borrow_mut().claims.meddled_with.insert(id_of(&claim));
        self.world.history.borrow_mut().tasks.taken.push(take);
        following::watch(&self.world, self.machine, id_of(&claim), began);
        Ok("done")
    }

    /// Drops or closes one of the tasks that the session holds.
    pub(super) async fn end_task(&self, action: &str) -> Reply<&'static str> {
        let request = TasksRequest { caller: self.caller(), ..TasksRequest::default() };
        let mut tasks = self.machine().ask(|node| async move { node.tasks.list(request).await }).await?.tasks;
        tasks.retain(|task| task.ours && task.state == "taken");
        let Some(task) = fastrand::choice(tasks) else { return Ok("nothing to do") };

        // With no answer it may take effect at any later time.
        let history = &self.world.history;
        let index = history.borrow().tasks.given_back.len();
        history.borrow_mut().tasks.given_back.push((task.title, NEVER));
        let change = TaskChange { id: task.id, action: action.into(), ..TaskChange::default() };
        let ended = self.change_task(change, self.tick()).await?;

        let tasks = &mut history.borrow_mut().tasks;
        tasks.given_back[index] = (ended.title.clone(), ended.ended);
        tasks.closed.extend((action == "close").then_some(ended));
        Ok("done")
    }

    async fn change_task(&self, change: TaskChange, began: Tick) -> Reply<Acknowledged> {
        let change = TaskChange { caller: self.caller(), ..change };
        let changing =
            self.machine().ask_to_finish(|node| async move { Ok((node.tasks.change(change).await?, mesh_of(&node))) });
        let (reply, mesh) = changing.await?;
        Ok(self.acknowledged(reply.task.unwrap(), mesh, began))
    }

    fn acknowledged(&self, task: Task, mesh: MeshId, began: Tick) -> Acknowledged {
        self.world.trace(|| format!("{} is told that task {} {} is {}", self.session, task.id, task.title, task.state));
        Acknowledged { title: task.title, machine: self.machine, mesh, began, ended: self.tick() }
    }
}
