//! The commands that change a mesh, each held to what it reports.

use mesh_core::problem::Code;
use mesh_proto::{
    InviteRequest, JoinRequest, LeaveRequest, RecoverRequest, RemoveNodeRequest, Settings, Task, TasksRequest,
};

use super::Operator;
use crate::simulation::checks::Promise;
use crate::simulation::checks::tasks::check_tasks_came_along;
use crate::simulation::connection::{Failure, Reply};
use crate::simulation::load::onlooker;
use crate::simulation::machine::{Machine, machine_named};

const TIMEOUT_MS: u64 = 2_000;

impl Operator {
    pub async fn join(&self, joiner: &Machine, inviter: &Machine) -> Reply<()> {
        let request = InviteRequest { patience_ms: TIMEOUT_MS, ..InviteRequest::default() };
        let invite = inviter.ask_to_finish(|node| async move { node.membership.invite(request).await }).await?;
        let (inviter_key, theirs) = inviter.inside(|inside| (inside.me(), inside.ledger())).ok_or(Failure::NodeDown)?;

        let own = joiner.ledger().ok_or(Failure::NodeDown)?;
        let brings_tasks = own.members().len() == 1 || own.mesh().id == theirs.mesh().id;
        let before = TasksBefore::of(joiner).await?;
        let request = JoinRequest { token: invite.token, ephemeral: false, patience_ms: TIMEOUT_MS };
        let joining = joiner.ask_to_finish(|node| async move { node.admin.join(request).await });
        let reply = self.as_move(joiner.index, joining).await?;

        let status = reply.status.unwrap_or_default();
        let sees_inviter =
            status.nodes.iter().any(|member| member.name == theirs.node_name(&inviter_key) && !member.this);
        // The inviter's own removal may have been under way.
        let inviter_is_gone = joiner.ledger().is_some_and(|ledger| ledger.was_removed(&inviter_key));
        let has_joined = status.mesh == theirs.mesh().name()
            && status.epoch == theirs.mesh().epoch
            && (sees_inviter || inviter_is_gone);
        self.world.require(Promise::JoinHasJoined.require(has_joined, || format!("n{}: {status:?}", joiner.index)));

        let is_entered = joiner.inside(|inside| !inside.has_pending_import());
        if brings_tasks && is_entered == Some(true) {
            self.check_tasks(joiner, before, &reply.dropped).await;
        }
        Ok(())
    }

    pub async fn leave(&self, machine: &Machine, force: bool) -> Reply<()> {
        {
            let mut history = self.world.history.borrow_mut();
            let now = history.tick();
            history.last_leave.insert(machine.index, now);
            history.may_need_recovery |= force;
            history.note_may_forget(machine.index);
        }
        let request = LeaveRequest { force, patience_ms: TIMEOUT_MS };
        let leaving = machine.ask_to_finish(|node| async move { node.admin.leave(request).await });
        let left = self.as_move(machine.index, leaving).await;

        self.world.history.borrow_mut().note_may_forget(machine.index);
        left.map(drop)
    }

    /// Runs a command that moves a node from one mesh to another. Its error says whether it may have done so.
    async fn as_move<T>(&self, machine: usize, command: impl Future<Output = Reply<T>>) -> Reply<T> {
        self.world.history.borrow_mut().begin_move(machine);
        let reply = command.await;

        let mut history = self.world.history.borrow_mut();
        match &reply {
            Ok(_) => history.end_move(),
            Err(failure)
                if *failure == Failure::NoAnswer || failure.is(Code::OutcomeUnknown) || failure.is(Code::Disk) => {}
            Err(_) => history.cancel_move(),
        }
        reply
    }

    /// The node that is removed may learn of it at any later time.
    pub async fn remove(&self, machine: &Machine, name: String) -> Reply<()> {
        self.world.history.borrow_mut().begin_move(machine_named(&name));
        self.remove_name(machine, name).await
    }

    pub async fn remove_name(&self, machine: &Machine, name: String) -> Reply<()> {
        let request = RemoveNodeRequest { name, patience_ms: TIMEOUT_MS };
        machine.ask(|node| async move { node.admin.remove_node(request).await }).await.map(drop)
    }

    pub async fn set_anchor(&self, machine: &Machine, anchor: bool) -> Reply<()> {
        let settings = Settings { anchor: Some(anchor), ..Settings::default() };
        machine.ask_to_finish(|node| async move { node.admin.configure(settings).await }).await.map(drop)
    }

    pub async fn back_up(&self, machine: &Machine) -> Reply<Vec<u8>> {
        machine.ask(|node| async move { Ok(node.membership.backup().await.backup) }).await
    }

    /// `recover --force`, or with a backup `restore --force`.
    pub async fn recover(&self, machine: &Machine, backup: Option<Vec<u8>>) -> Reply<()> {
        let before = TasksBefore::of(machine).await?;
        self.world.history.borrow_mut().note_disaster();
        self.world.history.borrow_mut().recovered.insert(machine.index);
        let request = RecoverRequest { backup, force: true };
        let status = machine.ask_to_finish(|node| async move { node.admin.recover(request).await }).await?;
        self.check_tasks(machine, before, &status.warnings).await;
        Ok(())
    }

    /// A node that was killed in between may have lost its last second.
    async fn check_tasks(&self, machine: &Machine, before: TasksBefore, warnings: &[String]) {
        if let Ok(after) = all_tasks(machine).await
            && machine.started_at() == before.node_started_at
        {
            self.world.require(check_tasks_came_along(&before.tasks, &after, warnings));
        }
    }
}

struct TasksBefore {
    tasks: Vec<Task>,
    node_started_at: Option<u64>,
}

impl TasksBefore {
    async fn of(machine: &Machine) -> Reply<Self> {
        let node_started_at = machine.started_at();
        Ok(Self { tasks: all_tasks(machine).await?, node_started_at })
    }
}

pub async fn all_tasks(machine: &Machine) -> Reply<Vec<Task>> {
    let request = TasksRequest { caller: Some(onlooker()), closed_too: true, ..TasksRequest::default() };
    Ok(machine.ask(|node| async move { node.tasks.list(request).await }).await?.tasks)
}
