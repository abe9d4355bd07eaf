//! A piece of work that the mesh hands to one session, and where it is once taken.

mod log;
mod outcomes;
mod progress;
mod status;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::log::LogEnd;
pub use self::outcomes::Outcomes;
pub use self::progress::{Hold, Landing, Phase, Progress, ProgressReport, Usage};
pub use self::status::Status;
use crate::claim::{Owner, Targets};
pub use crate::deprecated::task::*;
use crate::ids::{ClaimId, Process, RepoId};
use crate::limits;
use crate::problem::{Code, Problem};
use crate::session::{Name, SessionId};
use crate::target::Target;
use crate::time::WallTime;

pub type TaskId = u64;

/// How long a task may be held with no sign of a session or a worktree.
pub const FRESH_FOR: Duration = Duration::from_secs(3_600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Priority {
    High,
    #[default]
    Medium,
    Low,
}

impl Priority {
    pub const ALL: [Self; 3] = [Self::High, Self::Medium, Self::Low];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }

    pub fn read(word: &str) -> Result<Self, Problem> {
        let unknown = || Problem::usage(format!("`{word}` is not a priority"), "use high, medium or low");
        Self::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(word)).ok_or_else(unknown)
    }
}

/// The fields that a task's author sets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub title: String,
    pub body: String,
    pub priority: Priority,
    pub paths: Vec<Target>,
    /// The tasks that must be closed first.
    pub after: Vec<TaskId>,
    pub difficulty: String,
    pub model: String,
    /// Names the template of its brief.
    pub role: String,
}

impl Spec {
    pub fn validate(&self, repo: &RepoId) -> Result<(), Problem> {
        if self.title.trim().is_empty() {
            return Err(Problem::usage("the task has no title", "say in a line what is to be done"));
        }
        Problem::check_length("the title", &self.title, limits::INTENT_BYTES / 4)?;
        Problem::check_length("the body", &self.body, limits::MESSAGE_BYTES)?;
        Problem::check_length("the difficulty", &self.difficulty, limits::NAME_BYTES)?;
        Problem::check_length("the model", &self.model, limits::NAME_BYTES)?;
        Problem::check_length("the role", &self.role, limits::NAME_BYTES)?;
        if !self.role.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            let message = format!("the role `{}` cannot name a template", self.role);
            return Err(Problem::of(Code::BadName, message, "use letters, digits, `-` and `_`"));
        }
        targets(repo, 0, &self.paths).validate()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Stays the same when it is renumbered by a move to another mesh.
    pub key: u64,
    pub repo: RepoId,
    pub spec: Spec,
    pub stage: Stage,
    /// When it reached its stage.
    pub since: WallTime,
    pub notes: Vec<Note>,
    pub declined: Vec<SessionId>,
    pub offered: Option<SessionId>,
    /// Its current holder if it is taken, and otherwise its last one.
    pub holder: Option<Holder>,
    /// Where the base stood when it was first taken. Nothing that these commits contain can be its work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub started_from: Vec<String>,
    /// The task that it is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<TaskId>,
    /// Its parts. It is not handed out while it has any, and closes with the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<TaskId>,
    /// What it was imported from, by which a second import knows it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    #[serde(default, skip_serializing_if = "Progress::is_empty")]
    pub progress: Progress,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Draft,
    Ready,
    Taken,
    /// With no commit, it was closed by hand.
    Closed {
        commit: Option<String>,
    },
}

impl Stage {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Ready => "ready",
            Self::Taken => "taken",
            Self::Closed { .. } => "closed",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// `NAME@NODE`.
    pub by: String,
    pub at: WallTime,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub owner: Owner,
    pub claim: ClaimId,
    /// The log index of the latest take. Reports about the holder from before that index are ignored.
    pub turn: u64,
    pub is_first_turn: bool,
    pub process: Option<Process>,
    /// `owner.place` is a worktree of the task's own.
    pub has_worktree: bool,
    pub sighting: Sighting,
    /// A supervisor on its node starts a worker whenever there is none.
    pub supervised: bool,
    /// How many workers have been started for it there.
    pub attempts: u32,
}

/// What keeps a taken task alive, as reported by its holder's node: a live session, a worktree, or a recent take.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sighting {
    Session,
    Worktree { session_died: bool },
    Fresh,
    Unreadable(String),
    Lost,
}

/// The facts from which a holder's node derives a [`Sighting`].
pub struct HolderEvidence {
    /// `None` if no process is known.
    pub is_alive: Option<bool>,
    pub held_for: Duration,
    pub silent_for: Duration,
    pub had_worktree: bool,
    /// Whether the task's worktree exists. For a task without one: whether its checkout has unlanded changes in the
    /// task's paths.
    pub work_remains: Result<bool, String>,
}

impl Sighting {
    pub fn from(evidence: HolderEvidence) -> Self {
        match (evidence.is_alive, evidence.work_remains) {
            (Some(true), _) => Self::Session,
            (_, Err(cause)) => Self::Unreadable(cause),
            (is_alive, Ok(true)) => Self::Worktree { session_died: is_alive.is_some() },
            _ if !evidence.had_worktree && evidence.held_for < FRESH_FOR => Self::Fresh,
            (None, _) if !evidence.had_worktree && evidence.silent_for < FRESH_FOR => Self::Session,
            _ => Self::Lost,
        }
    }
}

/// The seat that a task's claim holds, and the name of a supervised worker's session.
pub fn seat(id: TaskId) -> Name {
    format!("task-{id}").into()
}

pub fn id_of_seat(name: &Name) -> Option<TaskId> {
    name.key().strip_prefix("task-")?.parse().ok().filter(|id| seat(*id) == *name)
}

fn targets(repo: &RepoId, id: TaskId, paths: &[Target]) -> Targets {
    Targets { seats: vec![seat(id)], ..Targets::of_paths(repo.clone(), paths.to_vec()) }
}

impl Task {
    pub fn new(key: u64, repo: RepoId, spec: Spec, stage: Stage) -> Self {
        Self {
            id: 0,
            key,
            repo,
            spec,
            stage,
            since: WallTime::default(),
            notes: Vec::new(),
            declined: Vec::new(),
            offered: None,
            holder: None,
            started_from: Vec::new(),
            parent: None,
            children: Vec::new(),
            source: String::new(),
            progress: Progress::default(),
        }
    }

    /// Without what a level 1 replica would drop, and then differ from the others.
    pub(crate) fn for_first_level(&self) -> Self {
        let Self { id, key, repo, spec, stage, since, notes, declined, offered, holder, .. } = self.clone();
        Self { id, since, notes, declined, offered, holder, ..Self::new(key, repo, spec, stage) }
    }

    pub fn targets(&self) -> Targets {
        targets(&self.repo, self.id, &self.spec.paths)
    }

    /// The intent shown on the task's claim.
    pub(crate) fn intent(&self) -> String {
        format!("task {}: {}", self.id, self.spec.title)
    }

    /// How events and warnings name it, such as `task 3 (Parse dates)`.
    pub fn label(&self) -> String {
        format!("task {} ({})", self.id, crate::text::clip(&self.spec.title, 60))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.stage, Stage::Closed { .. })
    }

    pub fn is_lost(&self) -> bool {
        self.stage == Stage::Taken && self.held_by().is_none()
    }

    /// Its holder, if the task is taken and not lost. Only then do its paths block others.
    pub fn held_by(&self) -> Option<&Holder> {
        self.holder.as_ref().filter(|holder| self.stage == Stage::Taken && holder.sighting != Sighting::Lost)
    }

    /// Whether a supervisor starts workers for it.
    pub fn is_supervised(&self) -> bool {
        self.held_by().is_some_and(|holder| holder.supervised)
    }

    /// Whether a supervisor took it, although that may since have left it to a person.
    pub fn was_taken_by_supervisor(&self) -> bool {
        self.held_by().is_some_and(|holder| holder.owner.session.name == seat(self.id))
    }

    /// `at`, `fresh`, `unknown` or `lost`, if it is taken.
    pub fn location(&self, node_is_reachable: bool) -> Option<&'static str> {
        Some(match self.holder.as_ref().filter(|_| self.stage == Stage::Taken)?.sighting {
            Sighting::Lost => "lost",
            _ if !node_is_reachable => "unknown",
            Sighting::Unreadable(_) => "unknown",
            Sighting::Fresh => "fresh",
            Sighting::Session | Sighting::Worktree { .. } => "at",
        })
    }
}

/// The source of a task that was imported under `parent`. Two parents may each have a child from the same text.
pub fn source_under(parent: Option<TaskId>, source: &str) -> String {
    parent.map_or(source.to_owned(), |parent| format!("{parent}/{source}"))
}

/// `source`, once the parent that it was imported under has the number that `renumbered` gives.
pub(crate) fn renumbered_source(source: &str, renumbered: impl Fn(TaskId) -> Option<TaskId>) -> String {
    let scoped = source.split_once('/').and_then(|(parent, rest)| Some((renumbered(parent.parse().ok()?)?, rest)));
    scoped.map_or(source.to_owned(), |(parent, rest)| source_under(Some(parent), rest))
}

/// Whether `branch` is named after the task, as `task/12-parser` and `ada/task-12` are.
pub fn is_branch_of(id: TaskId, branch: &str) -> bool {
    let words: Vec<_> = branch.split(['/', '-', '_']).collect();
    words.windows(2).any(|pair| pair[0].eq_ignore_ascii_case("task") && pair[1].parse() == Ok(id))
}

/// The branch that a supervisor makes for a task.
pub fn branch_for(id: TaskId, title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| (1..=20).contains(&word.len()));
    words.take(5).fold(format!("task/{id}"), |name, word| format!("{name}-{}", word.to_ascii_lowercase()))
}
