//! A worker on one node, and what it is doing.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{NodeId, Process, RepoId};
use crate::lifetime::{Doubt, SessionEnd};
use crate::text::fold;
use crate::time::WallTime;
use crate::watchdog::Duty;
use crate::watchdog::limit::Limited;

/// A name that keeps its spelling and ignores letter case.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Name {
    spelt: Arc<str>,
    key: Arc<str>,
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.spelt
    }

    pub fn key(&self) -> &str {
        &self.key
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        let (spelt, key): (Arc<str>, _) = (text.into(), fold(text));
        Self { key: if *key == *spelt { spelt.clone() } else { key.into() }, spelt }
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.spelt.to_string()
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelt)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelt.fmt(f)
    }
}

/// One name on two nodes is two sessions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId {
    pub node: NodeId,
    pub name: Name,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Working,
    InTool,
    /// For a person.
    Waiting,
    /// Its turn ended.
    Idle,
    Dead,
    Unreachable,
    #[default]
    Unknown,
}

impl SessionState {
    pub const ALL: [Self; 7] =
        [Self::Working, Self::InTool, Self::Waiting, Self::Idle, Self::Dead, Self::Unreachable, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::InTool => "in_tool",
            Self::Waiting => "waiting",
            Self::Idle => "idle",
            Self::Dead => "dead",
            Self::Unreachable => "unreachable",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_busy(self) -> bool {
        matches!(self, Self::Working | Self::InTool)
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == text)
    }
}

/// A checkout on some node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub repo: RepoId,
    pub repo_name: Arc<str>,
    pub checkout: Arc<str>,
    pub branch: Arc<str>,
}

/// A process of which its node cannot tell whether it runs. Whatever is tied to it is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unchecked {
    pub process: Process,
    pub doubt: Doubt,
}

/// What every node knows about a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub name: Name,
    /// Where it last worked in each repository, the latest first.
    pub places: Vec<Place>,
    pub state: SessionState,
    pub state_since: WallTime,
    pub last_active: WallTime,
    /// Why it is in that state: a tool's name, or an error that ended its turn.
    #[serde(default)]
    pub reason: String,
    /// The agent client, such as `claude`. Empty for a person or a script.
    #[serde(default)]
    pub client: String,
    pub process: Option<Process>,
    /// When its present turn or pause began, and how much of that turn it spent in tools that have returned.
    pub span_since: WallTime,
    pub in_tools: Duration,
    /// It says that it is at work, and has sent no event for too long.
    pub silent: bool,
    /// The address of the session that directs it, or nothing.
    pub director: String,
    /// It has nothing left to do, and may rest until a person gives it more.
    pub finished: bool,
    /// Why its node could not nudge it; empty if it could.
    pub cannot_wake: String,
    /// The start of the latest night that sent it back to work, and how often that did.
    pub pushes: (WallTime, u32),
    /// The latest of those has had no answer from its model yet.
    #[serde(default)]
    pub push_is_unanswered: bool,
    /// It is kept through the next turn's start, so that the delay grows if that turn fails too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limited>,
    /// Its own process and those of its claims, where they cannot be checked just now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Unchecked>,
}

impl Session {
    pub fn new(name: Name, now: WallTime) -> Self {
        Self {
            name,
            places: Vec::new(),
            state: SessionState::Unknown,
            state_since: now,
            last_active: now,
            reason: String::new(),
            client: String::new(),
            process: None,
            span_since: now,
            in_tools: Duration::ZERO,
            silent: false,
            director: String::new(),
            finished: false,
            cannot_wake: String::new(),
            pushes: Default::default(),
            push_is_unanswered: false,
            limit: None,
            unchecked: Vec::new(),
        }
    }

    pub fn enter_state(&mut self, state: SessionState, reason: &str, now: WallTime) {
        if self.state != state {
            if !(self.state.is_busy() && state.is_busy()) {
                (self.span_since, self.in_tools) = (now, Duration::ZERO);
            } else if self.state == SessionState::InTool {
                self.in_tools += now.since(self.state_since);
            }
            // A prompt alone does not show that the model answers.
            if state != SessionState::Working {
                self.forget_limit();
            }
            self.finished &= !(self.state == SessionState::Idle && state.is_busy());
            (self.state, self.state_since, self.silent) = (state, now, false);
        } else if state == SessionState::Idle && reason.is_empty() {
            // A client repeats that it is idle, but not the error that made it so.
            return;
        }
        reason.clone_into(&mut self.reason);
    }

    /// Why it is dead, if it is.
    pub fn end(&self) -> Option<SessionEnd> {
        (self.state == SessionState::Dead).then(|| SessionEnd::from_reason(&self.reason))
    }

    /// Why its own process cannot be checked.
    pub fn doubt(&self) -> Option<Doubt> {
        self.doubt_about(&self.process?)
    }

    pub fn doubt_about(&self, process: &Process) -> Option<Doubt> {
        self.unchecked.iter().find(|unchecked| unchecked.process == *process).map(|unchecked| unchecked.doubt)
    }

    pub fn pushes_in(&self, night: &Duty) -> u32 {
        if self.pushes.0 == night.added { self.pushes.1 } else { 0 }
    }

    pub fn place_in(&self, repo: &str) -> Option<&Place> {
        self.places.iter().find(|place| *place.repo == *repo)
    }
}
