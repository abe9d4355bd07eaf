//! Tasks, as one caller sees them.

use mesh_core::ledger::Obstacle;
use mesh_core::supervisor::SupervisorState;
use mesh_core::task::{self, Hold, Phase, Sighting, Stage, Status};
use mesh_core::text::clip;
use mesh_core::time::WallTime;

use crate::views::{Viewer, spelt};
use crate::{Path, Supervisor, Task, TaskLanding, TaskNote};

/// How much of a reason or a question a list shows.
const LISTED_CHARS: usize = 300;

impl Task {
    /// `None` from a node that is too old to say.
    pub fn known_status(&self) -> Option<Status> {
        Status::parse(&self.status)
    }

    pub fn has_status(&self, status: Status) -> bool {
        self.known_status() == Some(status)
    }

    pub fn needs_person(&self) -> bool {
        self.known_status().is_some_and(Status::needs_person)
    }

    /// The command with which a person lets it go on. It holds nobody's text.
    pub fn next_command(&self) -> Option<String> {
        let id = self.id;
        match self.known_status()? {
            Status::Failed => Some(format!("meshctl task retry {id}")),
            Status::Asking => Some(format!("meshctl task answer {id} TEXT")),
            Status::InReview => Some(format!("meshctl task done {id} --commit SHA")),
            Status::Draft => Some(format!("meshctl task ready {id}")),
            _ => None,
        }
    }
}

impl Supervisor {
    pub fn is_paused(&self) -> bool {
        self.state == SupervisorState::Paused.as_str()
    }

    /// Whether it will go on without a person.
    pub fn is_alive(&self) -> bool {
        self.is_paused() || self.state == SupervisorState::Running.as_str()
    }
}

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
        let status = ledger.status(task, self.wall_time);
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
                (Some(Sighting::Worktree { .. }), _) if status.needs_person() => "its work remains".into(),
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
            status: status.as_str().into(),
            reason: clip(&self.reason(task, status), LISTED_CHARS).into_owned(),
            parent: task.parent,
            children: task.children.clone(),
            question: task.progress.question().map(|question| clip(question, LISTED_CHARS).into_owned()),
            until: self.until(task, status).map(WallTime::rfc3339),
            cost_usd: task.progress.usage_since(WallTime::default()).cost_usd(),
            pushed_to: task.progress.pushed_to.clone(),
            source: task.source.clone(),
            ..Task::default()
        }
    }

    pub fn whole_task(&self, task: &task::Task) -> Task {
        let ledger = self.board.ledger;
        let note =
            |note: &task::Note| TaskNote { by: note.by.clone(), time: note.at.rfc3339(), text: note.text.clone() };
        Task {
            body: task.spec.body.clone(),
            targets: Path::all(&task.spec.paths),
            started_from: task.started_from.clone(),
            notes: task.notes.iter().map(note).collect(),
            reason: self.reason(task, ledger.status(task, self.wall_time)),
            question: task.progress.question().map(str::to_owned),
            last_words: task.progress.last_words.clone(),
            landing: task.progress.landing.clone().map(|task::Landing { commit, onto }| TaskLanding { commit, onto }),
            prerequisites: ledger.tasks().prerequisites(task).collect(),
            ..self.task(task)
        }
    }

    /// Why `task` has its `status`, in a sentence.
    fn reason(&self, task: &task::Task, status: Status) -> String {
        let ledger = self.board.ledger;
        let holder = task.held_by().map(|holder| &holder.owner.session);
        let node = holder.map(|holder| ledger.node_name(&holder.node)).unwrap_or_default();
        match (status, &task.progress.hold, &task.progress.phase) {
            (_, Some(Hold::Failed { why } | Hold::InReview { why }), _) => why.clone(),
            (_, Some(Hold::Asking { question, .. }), _) => format!("it asks: {question}"),
            (Status::Failed | Status::InReview | Status::Asking, ..) => {
                task.notes.last().map_or("its supervisor left it to a person".into(), |note| note.text.clone())
            }
            (Status::Draft, ..) => "it is not handed out until it is made ready".into(),
            (Status::Blocked | Status::Deferred, ..) => {
                let obstacle = ledger.obstacle_among_tasks(task, self.wall_time);
                obstacle.map(|obstacle| format!("it {}", self.obstacle(task, &obstacle))).unwrap_or_default()
            }
            (Status::Done | Status::Closed, ..) if ledger.tasks().are_children_closed(task) => {
                "its children are closed".into()
            }
            (Status::Done, ..) => "its work is on the base".into(),
            (Status::Closed, ..) => "it was closed with no commit".into(),
            _ if holder.is_some_and(|holder| !self.board.is_reachable(&holder.node)) => {
                format!("it is on {node}, which is unreachable")
            }
            (Status::Ready, ..) if holder.is_some() => {
                format!("it waits for the supervisor on {node}, which has its work")
            }
            (Status::Ready, ..) if task.is_lost() => "its last holder is gone, so it can be taken again".into(),
            (Status::Ready, ..) => "it can be taken".into(),
            (_, _, Phase::Paused { until: Some(until), why }) if status == Status::Paused => {
                format!("{node} is paused until {:.19}Z: {why}", until.rfc3339())
            }
            (_, _, Phase::Paused { why, .. }) if status == Status::Paused => format!("{node} is paused: {why}"),
            (Status::Reviewing, ..) => format!("its work is being reviewed on {node}"),
            (Status::Landing, ..) => format!("its work is being landed from {node}"),
            _ => format!("{} has it", holder.map(|holder| ledger.address(holder)).unwrap_or_default()),
        }
    }

    fn until(&self, task: &task::Task, status: Status) -> Option<WallTime> {
        match (status, &task.progress.phase) {
            (Status::Paused, Phase::Paused { until, .. }) => *until,
            (Status::Deferred, _) => match self.board.ledger.obstacle_among_tasks(task, self.wall_time)? {
                Obstacle::Deferred(until) => Some(until),
                _ => None,
            },
            _ => None,
        }
    }

    /// Those of one repository, or of all.
    pub fn supervisors(&self, repo: Option<&str>) -> Vec<Supervisor> {
        let board = &self.board;
        let is_at_work = |task: &&task::Task| !matches!(task.progress.phase, Phase::Queued | Phase::Paused { .. });
        let listed = board.bulletin.supervisors().filter(|(_, listed)| repo.is_none_or(|repo| *listed.repo == *repo));
        let shown = listed.map(|(node, supervisor)| Supervisor {
            node: board.ledger.node_name(&node),
            state: board.supervisor_state(&node, supervisor).as_str().into(),
            workers: board.supervised_on(node, &supervisor.repo).filter(is_at_work).count() as u32,
            paused_until: supervisor.paused_until.map(WallTime::rfc3339),
            slots: supervisor.slots,
            reason: supervisor.reason.clone(),
            repo: supervisor.repo.to_string(),
            local: node == board.me,
        });
        let mut shown: Vec<_> = shown.collect();
        shown.sort_by(|a, b| a.node.cmp(&b.node));
        shown
    }

    /// Completes a sentence that begins with the task.
    pub fn obstacle(&self, task: &task::Task, obstacle: &Obstacle) -> String {
        let ledger = self.board.ledger;
        let has_status = |status| ledger.status(task, self.wall_time) == status;
        match obstacle {
            Obstacle::Stage if has_status(Status::Failed) => "has failed".into(),
            Obstacle::Stage if has_status(Status::Asking) => "waits for the answer to a question".into(),
            Obstacle::Stage if has_status(Status::InReview) => "is in review".into(),
            Obstacle::Stage if let Some(holder) = task.held_by() => {
                format!("is taken by {}", ledger.address(&holder.owner.session))
            }
            Obstacle::Stage if task.stage == Stage::Draft => "is a draft".into(),
            Obstacle::Stage => format!("is {}", task.stage.as_str()),
            Obstacle::Declined => "was declined by this session".into(),
            Obstacle::After(earlier) => format!("waits for task {earlier}"),
            Obstacle::Child(child) => format!("closes with its children, of which task {child} is open"),
            Obstacle::Deferred(until) => format!("is deferred until {:.19}Z", until.rfc3339()),
            Obstacle::TooCostly => "has too many globs or long paths to compare with those that are claimed".into(),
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
