//! Gemini CLI.

use std::path::PathBuf;

use mesh_core::time::WallTime;
use mesh_core::watchdog::transcript::{self, Ending};
use serde_json::{Value, json};

use super::claude::Claude;
use super::tools::Tools;
use super::{Adapter, text};
use crate::hook::event::{Answer, Kind};
use crate::setup::{Hooks, Layout, Server};

pub struct Gemini;

const TOOLS: Tools =
    Tools { editors: &["write_file", "replace"], path_fields: &["file_path"], shell: "run_shell_command" };
const EVENTS: [&str; 8] = [
    "SessionStart",
    "BeforeAgent",
    "BeforeTool",
    "AfterTool",
    "PreCompress",
    "Notification",
    "AfterAgent",
    "SessionEnd",
];

/// What a turn that failed has in place of the model's words.
const NO_RESPONSE: &str = "[no response text]";

impl Adapter for Gemini {
    fn kind(&self, name: &str, input: &Value) -> Result<Kind, String> {
        Ok(match name {
            "SessionStart" | "SessionEnd" => Claude.kind(name, input)?,
            "BeforeAgent" => Kind::Prompt,
            "BeforeTool" => TOOLS.before(input)?,
            "AfterTool" => TOOLS.after(input),
            "PreCompress" => Kind::Compacting { is_certain: text(input, "trigger") == "manual" },
            "Notification" if text(input, "notification_type") == "ToolPermission" => {
                Kind::Waiting("permission_prompt".into())
            }
            "AfterAgent" if text(input, "prompt_response") == NO_RESPONSE => end_without_response(input),
            "AfterAgent" => Kind::TurnEnd(String::new()),
            _ => Kind::Other,
        })
    }

    fn carries_context(&self, kind: &Kind) -> bool {
        matches!(kind, Kind::Start | Kind::Compacted | Kind::Prompt | Kind::AfterTool { .. })
    }

    fn write(&self, event: &str, answer: &Answer) -> Option<Value> {
        match answer.refusal.as_ref().or(answer.go_on.as_ref()) {
            Some(refusal) => Some(json!({ "decision": "deny", "reason": refusal })),
            None => Claude.write(event, answer),
        }
    }

    fn layout(&self, _: bool) -> Layout {
        let settings = PathBuf::from(".gemini/settings.json");
        Layout {
            hooks: Hooks::grouped(
                settings.clone(),
                &EVENTS,
                |_, command| json!({ "name": "mesh", "type": "command", "command": command, "timeout": 5_000 }),
            ),
            server: Server::Json(settings, json!({ "command": "meshctl", "args": ["mcp"] })),
            next_step: "start a new Gemini CLI session in a trusted folder",
        }
    }
}

/// The event is the same whether the model had nothing to say or its API failed. Only the transcript tells which.
fn end_without_response(input: &Value) -> Kind {
    let tail = mesh_os::transcript::tail(text(input, "transcript_path"));
    let tail = tail.inspect_err(|error| tracing::debug!(%error, "the transcript was not read")).unwrap_or_default();
    let Some(ending) = transcript::ending("gemini", &tail, WallTime::default()) else {
        return Kind::TurnEnd(String::new());
    };

    let reason = ending.reason().to_owned();
    match ending {
        Ending::Limited(limit) => Kind::Limited { reason, limit },
        _ => Kind::TurnEnd(reason),
    }
}
