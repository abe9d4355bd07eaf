//! What every node knows of a supervisor, and what follows when there is none.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::board::{Board, Contact};
use crate::ids::{NodeId, Process, RepoId};
use crate::level;
use crate::task::{Status, Task};
use crate::text::count;
use crate::time::WallTime;

/// How long a supervisor that has ended stays on the board, if work is left all that time.
const END_SHOWN_FOR: Duration = Duration::from_secs(24 * 3_600);

/// One `meshctl supervise`. Not gossiped at level 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Supervisor {
    pub repo: RepoId,
    pub process: Option<Process>,
    pub state: SupervisorState,
    /// When it entered that state.
    pub since: WallTime,
    /// Why it is paused or has stopped.
    pub reason: String,
    pub paused_until: Option<WallTime>,
    /// The most workers that it runs at once.
    pub slots: u32,
    /// With `--push`: how long another machine may be away before its pushed tasks are handed out again.
    pub reclaims_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SupervisorState {
    Running,
    /// By a usage limit or an outage.
    Paused,
    /// It exited with work left, and said why.
    Stopped,
    /// Its process ended without a word.
    Lost,
    /// Its node is. This is never stored.
    Unreachable,
}

impl SupervisorState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Stopped => "stopped",
            Self::Lost => "lost",
            Self::Unreachable => "unreachable",
        }
    }

    /// Whether it will go on without a person.
    pub fn is_alive(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

impl Supervisor {
    pub fn key(repo: &str) -> String {
        format!("supervisor/{repo}")
    }
}

impl<'a> Board<'a> {
    pub fn supervisor_state(&self, node: &NodeId, supervisor: &Supervisor) -> SupervisorState {
        match supervisor.state {
            state if state.is_alive() && !self.is_reachable(node) => SupervisorState::Unreachable,
            state => state,
        }
    }

    /// Whether a live supervisor could go on with `task`. For one that is held, only that on its holder's node can.
    pub(crate) fn has_supervisor(&self, task: &Task) -> bool {
        let place = place_of(task);
        self.bulletin.supervisors().any(|(node, supervisor)| {
            supervisor.repo == task.repo
                && place.is_none_or(|place| place == node)
                && self.supervisor_state(&node, supervisor).is_alive()
        })
    }

    /// The tasks of `repo` that the supervisor on `node` holds.
    pub fn supervised_on(&self, node: NodeId, repo: &str) -> impl Iterator<Item = &'a Task> {
        let is_there = move |task: &&Task| task.held_by().is_some_and(|holder| holder.owner.session.node == node);
        let held = self.ledger.tasks().held().map(|task| &**task);
        held.filter(move |task| *task.repo == *repo && task.is_supervised()).filter(is_there)
    }

    /// Whether the supervisor of `repo` on `node` has, or will have, something to do.
    pub fn has_work_for_supervisor(&self, node: NodeId, repo: &str, now: WallTime) -> bool {
        let is_coming = |task: &Task| match self.ledger.status(task, now) {
            Status::Ready | Status::Deferred => task.held_by().is_none(),
            _ => false,
        };
        let tasks = || self.ledger.tasks().iter().filter(|task| *task.repo == *repo);
        let may_become_free = || {
            tasks().any(|task| task.is_supervised())
                && tasks().any(|task| self.ledger.status(task, now) == Status::Blocked)
        };
        self.supervised_on(node, repo).next().is_some() || tasks().any(|task| is_coming(task)) || may_become_free()
    }

    /// Whether this node's `supervisor` has ended, and nobody need know of that any longer.
    pub fn is_spent(&self, supervisor: &Supervisor, now: WallTime) -> bool {
        let has_work = || self.has_work_for_supervisor(self.me, &supervisor.repo, now);
        !supervisor.state.is_alive() && (now.since(supervisor.since) > END_SHOWN_FOR || !has_work())
    }

    /// The tasks that this node's `supervisor` may have handed out again, since their machine has long been away.
    pub fn reclaimable(&self, supervisor: &Supervisor) -> Vec<&'a Task> {
        let Some(after) = supervisor.reclaims_after.filter(|_| supervisor.state == SupervisorState::Running) else {
            return Vec::new();
        };
        let is_away = |task: &Task| {
            let contact = task.held_by().map(|holder| self.contact(&holder.owner.session.node));
            matches!(contact, Some(Contact::Silent(span)) if span >= after)
        };
        let held = self.ledger.tasks().held().map(|task| &**task);
        held.filter(|task| task.repo == supervisor.repo && is_away(task) && self.ledger.can_reclaim(task)).collect()
    }

    /// One sentence for each repository in which ready tasks wait and no supervisor would start them.
    pub fn unsupervised_work(&self, repo: Option<&str>, now: WallTime) -> Vec<String> {
        if self.ledger.level() < level::HASHED {
            return Vec::new();
        }

        // A task whose work is on one machine waits for the supervisor there.
        let mut waiting = BTreeMap::<(&RepoId, Option<NodeId>), usize>::new();
        for task in self.ledger.tasks().iter().filter(|task| repo.is_none_or(|repo| *task.repo == *repo)) {
            if !task.is_closed() && !self.has_supervisor(task) && self.ledger.status(task, now) == Status::Ready {
                *waiting.entry((&task.repo, place_of(task))).or_default() += 1;
            }
        }
        let sentence = |((_, place), tasks): ((_, Option<NodeId>), _)| {
            let there = place.map(|node| format!(" on {}, which has the work", self.ledger.node_name(&node)));
            let tasks = count(tasks, "ready task");
            format!("no supervisor runs for {tasks}{}; see `meshctl supervise`", there.unwrap_or_default())
        };
        waiting.into_iter().map(sentence).collect()
    }
}

/// The node on which `task` is held.
fn place_of(task: &Task) -> Option<NodeId> {
    task.held_by().map(|holder| holder.owner.session.node)
}
