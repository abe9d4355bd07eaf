//! How each session spent its time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::RepoId;
use crate::session::{Name, Session, SessionState};
use crate::time::WallTime;

/// A turn of work, or the pause between two. Its session's node writes it down once it is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub session: Name,
    pub repo: RepoId,
    /// A turn is `Working`, tools included.
    pub state: SessionState,
    pub start: WallTime,
    pub end: WallTime,
    pub in_tools: Duration,
    pub reason: String,
    /// Who ended a pause, if it was not a person.
    pub ended_by: Option<String>,
    /// The session spent this pause held by a usage limit of its model.
    #[serde(default)]
    pub limited: bool,
    /// The session had said that it has nothing left to do.
    #[serde(default)]
    pub finished: bool,
}

impl Span {
    /// The present span of `session`, up to `end`.
    pub fn of(session: &Session, end: WallTime) -> Self {
        let in_tool =
            if session.state == SessionState::InTool { end.since(session.state_since) } else { Duration::ZERO };
        let is_busy = session.state.is_busy();
        Self {
            session: session.name.clone(),
            repo: session.places.first().map(|place| place.repo.clone()).unwrap_or_default(),
            state: if is_busy { SessionState::Working } else { session.state },
            start: session.span_since,
            end,
            in_tools: session.in_tools + in_tool,
            reason: if is_busy { String::new() } else { session.reason.clone() },
            ended_by: None,
            finished: session.finished,
            limited: session.holding_limit().is_some(),
        }
    }

    pub fn key(&self) -> String {
        format!("span/{}/{}", self.session.key(), self.start.0)
    }

    pub fn length(&self) -> Duration {
        self.end.since(self.start)
    }

    /// The part of it after `from`. Time in tools is taken to be spread evenly over a turn.
    pub fn after(&self, from: WallTime) -> Option<Self> {
        let cut = Self { start: self.start.max(from), ..self.clone() };
        let share = || cut.length().div_duration_f64(self.length());
        (self.end > cut.start)
            .then(|| Self { in_tools: self.in_tools.min(self.length()).mul_f64(share()), ..cut.clone() })
    }
}

/// The time that `spans` spent in `state`.
pub fn time_in(spans: &[Span], state: SessionState) -> Duration {
    let part = |span: &Span| match (state, span.state) {
        (SessionState::InTool, _) => span.in_tools,
        _ if state == span.state => span.length().saturating_sub(span.in_tools),
        _ => Duration::ZERO,
    };
    spans.iter().map(part).sum()
}
