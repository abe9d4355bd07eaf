//! Cursor.

use serde_json::{Value, json};

use super::tools::Tools;
use super::{Adapter, text};
use crate::hook::event::{Answer, Kind};
use crate::setup::{Hooks, Layout, Server};

pub struct Cursor;

const TOOLS: Tools =
    Tools { editors: &["Write", "Delete", "Edit"], path_fields: &["file_path", "path"], shell: "Shell" };
const EVENTS: [&str; 8] = [
    "sessionStart",
    "beforeSubmitPrompt",
    "preToolUse",
    "postToolUse",
    "subagentStart",
    "preCompact",
    "stop",
    "sessionEnd",
];

impl Adapter for Cursor {
    fn kind(&self, name: &str, input: &Value) -> Result<Kind, String> {
        // Through Claude Code's settings an event may keep Claude Code's spelling.
        Ok(match name.to_ascii_lowercase().as_str() {
            "sessionstart" => Kind::Start,
            "beforesubmitprompt" | "userpromptsubmit" => Kind::Prompt,
            "pretooluse" => TOOLS.before(input)?,
            "posttooluse" | "posttoolusefailure" => TOOLS.after(input),
            "precompact" => Kind::Compacting { is_certain: true },
            "stop" => Kind::TurnEnd(text(input, "status").replace("completed", "")),
            "sessionend" => Kind::End,
            _ => Kind::Other,
        })
    }

    fn ids<'a>(&self, input: &'a Value) -> (&'a str, &'a str) {
        let ids = ["parent_conversation_id", "conversation_id", "session_id"].map(|field| text(input, field));
        (ids.into_iter().find(|id| !id.is_empty()).unwrap_or_default(), text(input, "subagent_id"))
    }

    fn carries_context(&self, kind: &Kind) -> bool {
        matches!(kind, Kind::Start | Kind::AfterTool { .. })
    }

    /// Always an object, since some versions take empty output for a fault and stop the action.
    fn write(&self, event: &str, answer: &Answer) -> Option<Value> {
        Some(match &answer.refusal {
            Some(refusal) => json!({ "permission": "deny", "user_message": refusal, "agent_message": refusal }),
            None if let Some(reason) = &answer.go_on => json!({ "followup_message": reason }),
            None if !answer.context.is_empty() => json!({ "additional_context": answer.context }),
            None if event == "beforeSubmitPrompt" => json!({ "continue": true }),
            None if event.eq_ignore_ascii_case("preToolUse") && !answer.notice.is_empty() => {
                json!({ "user_message": answer.notice, "agent_message": answer.notice })
            }
            None => json!({}),
        })
    }

    fn layout(&self, _: bool) -> Layout {
        // Cursor does not start a server in the project's folder.
        let server = json!({ "type": "stdio", "command": "meshctl", "args": ["mcp", "-C", "${workspaceFolder}"] });
        Layout {
            hooks: Hooks::flat(
                ".cursor/hooks.json".into(),
                &EVENTS,
                |_, command| json!({ "command": command, "timeout": 5 }),
            ),
            server: Server::Json(".cursor/mcp.json".into(), server),
            next_step: "start a new conversation in Cursor, and turn the mesh server on in its MCP settings",
        }
    }
}
