//! A hook's event and its answer, in no client's own terms.

use std::path::PathBuf;

use mesh_core::usage_limit::Limit;
use mesh_proto::Agent;

use crate::tool::ToolCall;

pub struct Event {
    /// The client's own name for it.
    pub name: String,
    pub kind: Kind,
    pub agent: Agent,
    /// Empty where the client does not say.
    pub cwd: PathBuf,
    pub carries_context: bool,
    /// The turn is ending without an error, and no hook has already extended it.
    pub may_go_on: bool,
    /// The file in which the client records the conversation, or nothing.
    pub transcript: String,
}

pub enum Kind {
    /// The session begins, resumes or has been cleared.
    Start,
    /// The context is about to be compacted, or with `is_certain` false it may be.
    Compacting {
        is_certain: bool,
    },
    Compacted,
    SubagentStart,
    Prompt,
    BeforeTool {
        tool: String,
        call: ToolCall,
    },
    AfterTool {
        call: ToolCall,
    },
    /// For a person, with the reason.
    Waiting(String),
    /// With the error that ended it, if one did.
    TurnEnd(String),
    /// The turn ended on a limit or an outage of the model's API.
    Limited {
        reason: String,
        limit: Limit,
    },
    StillIdle,
    End,
    Other,
}

#[derive(Default)]
pub struct Answer {
    /// Why the edit must not be made.
    pub refusal: Option<String>,
    /// For the model.
    pub context: String,
    /// For the person who watches.
    pub notice: String,
    /// Why the turn should not end yet.
    pub go_on: Option<String>,
}

impl Event {
    pub fn call(&self) -> Option<&ToolCall> {
        if let Kind::BeforeTool { call, .. } | Kind::AfterTool { call } = &self.kind { Some(call) } else { None }
    }

    pub fn is_before_an_edit(&self) -> bool {
        matches!(&self.kind, Kind::BeforeTool { call, .. } if !call.writes.is_empty() || !call.wipes.is_empty())
    }

    pub fn opens_a_context(&self) -> bool {
        matches!(self.kind, Kind::Start | Kind::Compacted | Kind::SubagentStart)
    }
}
