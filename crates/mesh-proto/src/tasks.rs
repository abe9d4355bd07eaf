//! Tasks, as one caller sees them.

use mesh_core::ledger::Obstacle;
use mesh_core::task::{self, Sighting, Stage};

use crate::views::{Viewer, spelt};
use crate::{Path, Task, TaskNote};

impl Viewer<'_> {
    /// Taken ones first, then the ready in order of priority, then drafts.
    pub fn open_tasks(&self, repo: Option<&str>) -> impl Iterator<Item = &task::Task> {
        let shown = |task: &&task::Task| !task.is_closed() && repo.is_none_or(|repo| *task.repo == *repo);
        let mut open: Vec<_> = self.board.ledger.tasks().iter().map(|task| &**task).filter(shown).collect();
        open.sort_by_key(|task| (task.stage != Stage::Taken, task.stage == Stage::Draft, task.spec.priority));
        open.into_iter()
    }

    /// Without its body and notes.
    pub fn task(&self, task: &task::Task) -> Task {
        let ledger = self.board.ledger;
        let spec = &task.spec;
        let last = task.holder.as_ref();
        let holder = last.filter(|_| task.stage == Stage::Taken || task.is_closed());
        let is_reachable = holder.is_some_and(|holder| self.board.is_reachable(&holder.owner.session.node));
        let sighting = task.held_by().map(|holder| &holder.sighting);
        Task {
            id: task.id,
            title: spec.title.clone(),
            state: task.stage.as_str().into(),
            place: task.location(is_reachable).map(Into::into),
            session: holder.map(|holder| holder.owner.session.name.to_string()),
            node: holder.map(|holder| ledger.node_name(&holder.owner.session.node)),
            priority: spec.priority.as_str().into(),
            paths: spelt(&spec.paths),
            after: spec.after.clone(),
            difficulty: spec.difficulty.clone(),
            model: spec.model.clone(),
            role: spec.role.clone(),
            branch: last.map(|last| last.owner.place.branch.to_string()).unwrap_or_default(),
            worktree: last.filter(|last| last.has_worktree).map(|last| last.owner.place.checkout.to_string()),
            commit: if let Stage::Closed { commit } = &task.stage { commit.clone() } else { None },
            remark: match (sighting, &task.offered) {
                (Some(_), _) if !is_reachable => "its node is unreachable".into(),
                (Some(Sighting::Unreadable(cause)), _) => format!("its worktree cannot be read: {cause}"),
                (Some(Sighting::Worktree { session_died: true }), _)
                    if holder.is_some_and(|holder| holder.supervised) =>
                {
                    "no worker runs; its worktree remains".into()
                }
                (Some(Sighting::Worktree { session_died: true }), _) => "its session died; its work remains".into(),
                (_, Some(to)) => format!("offered to {}", ledger.address(to)),
                _ => String::new(),
            },
            age_seconds: self.age(task.since),
            repo: task.repo.to_string(),
            ours: task.held_by().is_some_and(|holder| self.is_ours(&holder.owner)),
            local: last.is_some_and(|last| last.owner.session.node == self.board.me),
            supervised: holder.is_some_and(|holder| holder.supervised),
            working: is_reachable && sighting == Some(&Sighting::Session),
            attempts: holder.map_or(0, |holder| holder.attempts),
            ..Task::default()
        }
    }

    pub fn whole_task(&self, task: &task::Task) -> Task {
        let note =
            |note: &task::Note| TaskNote { by: note.by.clone(), time: note.at.rfc3339(), text: note.text.clone() };
        Task {
            body: task.spec.body.clone(),
            targets: Path::all(&task.spec.paths),
            started_from: task.started_from.clone(),
            notes: task.notes.iter().map(note).collect(),
            ..self.task(task)
        }
    }

    /// Completes a sentence that begins with the task.
    pub fn obstacle(&self, task: &task::Task, obstacle: &Obstacle) -> String {
        let ledger = self.board.ledger;
        match obstacle {
            Obstacle::Stage if let Some(holder) = task.held_by() => {
                format!("is taken by {}", ledger.address(&holder.owner.session))
            }
            Obstacle::Stage if task.stage == Stage::Draft => "is a draft".into(),
            Obstacle::Stage => format!("is {}", task.stage.as_str()),
            Obstacle::Declined => "was declined by this session".into(),
            Obstacle::After(earlier) => format!("waits for task {earlier}"),
            Obstacle::Task(other) => format!("overlaps task {other}, which is taken"),
            Obstacle::Claim(grant) => {
                let claim = &grant.claim;
                let verb = if grant.ticket().is_some() { "awaited" } else { "held" };
                let holder = ledger.address(&claim.owner.session);
                format!("overlaps {}, {verb} by {holder} (claim {})", claim.targets.summary(), claim.id)
            }
        }
    }
}
