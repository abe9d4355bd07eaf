//! The four agent clients. Each adapter only translates: events in, answers out, and where its settings live.

mod claude;
mod codex;
mod cursor;
mod gemini;
mod tools;

use std::path::PathBuf;

use serde_json::Value;

use crate::hook::event::{Answer, Event, Kind};
use crate::setup::Layout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentClient {
    Claude,
    Codex,
    Gemini,
    Cursor,
}

pub(crate) trait Adapter: Sync {
    /// What the event means. Fails for an edit whose paths cannot be found.
    fn kind(&self, name: &str, input: &Value) -> Result<Kind, String>;

    /// The session's id, and the subagent's if the event comes from one.
    fn ids<'a>(&self, input: &'a Value) -> (&'a str, &'a str) {
        (text(input, "session_id"), text(input, "agent_id"))
    }

    /// Whether the answer to such an event can put text before the model without changing what it does next.
    fn carries_context(&self, kind: &Kind) -> bool;

    /// What to print. No adapter ever prints a permission.
    fn write(&self, event: &str, answer: &Answer) -> Option<Value>;

    fn layout(&self, user: bool) -> Layout;
}

impl AgentClient {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Cursor];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|client| client.name() == name)
    }

    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Gemini => &gemini::Gemini,
            Self::Cursor => &cursor::Cursor,
        }
    }

    /// The client that really sent the event. Cursor also runs the hooks installed for Claude Code, with its own
    /// events.
    pub(crate) fn or_sender_of(self, input: &Value) -> Self {
        if input.get("cursor_version").is_some() { Self::Cursor } else { self }
    }

    pub(crate) fn read(self, input: &Value) -> Result<Event, String> {
        let adapter = self.adapter();
        let name = event_name(input);
        if name.is_empty() {
            return Err("the event has no hook_event_name".into());
        }
        let (kind, (id, subagent)) = (adapter.kind(name, input)?, adapter.ids(input));
        let mut agent = mesh_client::agent::of_hook(self.name(), id.into());
        agent.id_is_successor = match kind {
            Kind::Start => text(input, "source") == "clear",
            // Gemini CLI changes the id without an event when it falls back to another model, as at a limit.
            _ => self == Self::Gemini,
        };
        agent.subagent = subagent.into();
        let carries_context = adapter.carries_context(&kind);
        let is_prolonged = input["stop_hook_active"] == true || input["loop_count"].as_u64() > Some(0);
        let may_go_on =
            matches!(&kind, Kind::TurnEnd(error) if error.is_empty()) && !is_prolonged && subagent.is_empty();
        Ok(Event {
            name: name.into(),
            kind,
            agent,
            cwd: cwd(input),
            carries_context,
            may_go_on,
            transcript: text(input, "transcript_path").into(),
        })
    }
}

pub(crate) fn event_name(input: &Value) -> &str {
    text(input, "hook_event_name")
}

/// Empty where the client does not say.
fn cwd(input: &Value) -> PathBuf {
    let first_root = input["workspace_roots"][0].as_str().unwrap_or_default();
    [text(input, "cwd"), first_root].into_iter().find(|folder| !folder.is_empty()).unwrap_or_default().into()
}

/// Empty where the field is absent or is not text.
fn text<'a>(input: &'a Value, field: &str) -> &'a str {
    input[field].as_str().unwrap_or_default()
}

/// The folder that `variable` names, or else `usual` under the home folder.
fn user_folder(variable: &str, usual: &str) -> PathBuf {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).unwrap_or_else(|| usual.into()).into()
}
