//! Watching sessions, waking them, and asking how they spent their time.

use std::time::Duration;

use mesh_core::problem::Code;
use mesh_core::time::millis;
use mesh_proto::{
    AwaitRequest, DutyReply, DutyRequest, HistoryReply, HistoryRequest, NudgeReply, NudgeRequest, PushReply,
    RemoveDutyRequest, Session, SessionChange,
};

use crate::client::{nonzero_millis, variable};
use crate::{Client, Result};

#[derive(Debug, Clone, Default)]
pub struct DutyOptions {
    pub name: String,
    /// With neither a session nor a seat, it is the night, which watches every session.
    pub session: Option<String>,
    pub seat: Option<String>,
    pub idle_after: Option<Duration>,
    pub message: Option<String>,
    pub command: Option<String>,
    pub no_nudge: bool,
    pub lasts: Option<Duration>,
}

impl Client {
    /// Changes what the caller's session says of itself, and returns that session.
    pub fn change_session(&self, director: Option<String>, finished: Option<bool>) -> Result<Session> {
        let change = SessionChange { caller: Some(self.caller_anywhere()?), director, finished };
        self.ask(async |node| node.change_session(change).await)
    }

    /// The session once it is in one of `states` or dead, or else as it is when the time is up.
    pub fn await_session(&self, session: &str, states: &[String]) -> Result<Session> {
        let began = std::time::Instant::now();
        let longest = self.options.timeout;
        loop {
            let left = longest.map(|longest| longest.saturating_sub(began.elapsed()));
            let caller = Some(self.caller_anywhere()?);
            let wait_ms = left.map_or(0, nonzero_millis);
            let request = AwaitRequest { caller, session: session.into(), states: states.into(), wait_ms };
            let timeout = left.unwrap_or(Duration::MAX).saturating_add(Duration::from_secs(10));
            match self.ask_within(timeout, async |node| node.await_session(request).await) {
                Err(problem) if problem.is(Code::NodeGone) && self.options.autostart => {
                    std::thread::sleep(Duration::from_millis(200))
                }
                answer => return answer,
            }
        }
    }

    pub fn add_duty(&self, options: DutyOptions) -> Result<DutyReply> {
        let request = DutyRequest {
            caller: Some(if options.session.is_some() { self.caller_anywhere()? } else { self.caller()? }),
            name: options.name,
            session: options.session.unwrap_or_default(),
            seat: options.seat.unwrap_or_default(),
            idle_after_ms: options.idle_after.map_or(0, nonzero_millis),
            message: options.message.unwrap_or_default(),
            command: options.command.unwrap_or_default(),
            path: variable("PATH").unwrap_or_default(),
            no_nudge: options.no_nudge,
            for_ms: options.lasts.map(millis),
        };
        self.ask(async |node| node.add_duty(request).await)
    }

    pub fn remove_duty(&self, name: &str, why: &str) -> Result<DutyReply> {
        let request = RemoveDutyRequest { caller: Some(self.caller_anywhere()?), name: name.into(), why: why.into() };
        self.ask(async |node| node.remove_duty(request).await)
    }

    pub fn nudge(&self, session: String, text: String, clear: bool) -> Result<NudgeReply> {
        let request = NudgeRequest { caller: Some(self.caller_anywhere()?), session, text, clear };
        self.ask_within(Duration::from_secs(30), async |node| node.nudge(request).await)
    }

    /// Counts as a push if the answer is to go on.
    pub fn push(&self) -> Result<PushReply> {
        let caller = self.caller_anywhere()?;
        self.ask(async |node| node.push(caller).await)
    }

    pub fn history(&self, since: Duration) -> Result<HistoryReply> {
        self.history_of(&self.caller_anywhere()?.repo, since)
    }

    /// The same for any repository, by its id.
    pub fn history_of(&self, repo: &str, since: Duration) -> Result<HistoryReply> {
        let request = HistoryRequest {
            caller: Some(self.caller_for(repo)?),
            since_ms: millis(since),
            with_spans: false,
            with_tasks: true,
        };
        self.ask(async |node| node.history(request).await)
    }

    /// The history of any repository, with each turn and pause.
    pub fn timeline_of(&self, repo: &str, since: Duration) -> Result<HistoryReply> {
        let request = HistoryRequest {
            caller: Some(self.caller_for(repo)?),
            since_ms: millis(since),
            with_spans: true,
            with_tasks: false,
        };
        self.ask(async |node| node.history(request).await)
    }
}
