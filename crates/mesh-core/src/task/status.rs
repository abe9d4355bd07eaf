//! The one word for where a task stands, as people see it.

use super::{Hold, Phase, Stage, Task};
use crate::ledger::{Ledger, Obstacle};
use crate::time::WallTime;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Draft,
    Ready,
    Blocked,
    Deferred,
    Working,
    Paused,
    Reviewing,
    Landing,
    InReview,
    Asking,
    Failed,
    Done,
    /// With no commit.
    Closed,
}

impl Status {
    pub const ALL: [Self; 13] = [
        Self::Draft,
        Self::Ready,
        Self::Blocked,
        Self::Deferred,
        Self::Working,
        Self::Paused,
        Self::Reviewing,
        Self::Landing,
        Self::InReview,
        Self::Asking,
        Self::Failed,
        Self::Done,
        Self::Closed,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Ready => "ready",
            Self::Blocked => "blocked",
            Self::Deferred => "deferred",
            Self::Working => "working",
            Self::Paused => "paused",
            Self::Reviewing => "reviewing",
            Self::Landing => "landing",
            Self::InReview => "in_review",
            Self::Asking => "asking",
            Self::Failed => "failed",
            Self::Done => "done",
            Self::Closed => "closed",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == text)
    }

    pub fn needs_person(self) -> bool {
        matches!(self, Self::InReview | Self::Asking | Self::Failed)
    }
}

impl Ledger {
    /// A task is `Blocked` here only by other tasks. Whether a claim blocks it depends on who asks.
    pub fn status(&self, task: &Task, now: WallTime) -> Status {
        match (&task.stage, &task.progress.hold) {
            (Stage::Closed { commit: Some(_) }, _) => Status::Done,
            (Stage::Closed { commit: None }, _) => Status::Closed,
            (_, Some(Hold::Failed { .. })) => Status::Failed,
            (_, Some(Hold::Asking { .. })) => Status::Asking,
            (_, Some(Hold::InReview { .. })) => Status::InReview,
            (Stage::Draft, _) => Status::Draft,
            _ if task.held_by().is_some() => status_while_held(task),
            _ => match self.obstacle_among_tasks(task, now) {
                Some(Obstacle::Deferred(_)) => Status::Deferred,
                Some(_) => Status::Blocked,
                None => Status::Ready,
            },
        }
    }
}

fn status_while_held(task: &Task) -> Status {
    if !task.is_supervised() {
        // At rule level 1, a supervisor that gives up leaves no other trace.
        return if task.was_taken_by_supervisor() { Status::Failed } else { Status::Working };
    }
    match task.progress.phase {
        Phase::Queued => Status::Ready,
        Phase::Working => Status::Working,
        Phase::Paused { .. } => Status::Paused,
        Phase::Reviewing => Status::Reviewing,
        Phase::Landing => Status::Landing,
    }
}
