//! Claude Code.

use std::path::PathBuf;

use mesh_core::usage_limit::{self, Limit};
use serde_json::{Map, Value, json};

use super::tools::Tools;
use super::{Adapter, text, user_folder};
use crate::hook::event::{Answer, Kind};
use crate::setup::{Hooks, Layout, Server};

pub struct Claude;

const TOOLS: Tools = Tools {
    editors: &["Edit", "Write", "MultiEdit", "NotebookEdit"],
    path_fields: &["file_path", "notebook_path"],
    shell: "Bash",
};
const EVENTS: [&str; 10] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "SubagentStart",
    "Notification",
    "Stop",
    "StopFailure",
    "SessionEnd",
];

impl Adapter for Claude {
    fn kind(&self, name: &str, input: &Value) -> Result<Kind, String> {
        let tool = text(input, "tool_name");
        let notice = text(input, "notification_type");
        Ok(match name {
            "SessionStart" if text(input, "source") == "compact" => Kind::Compacted,
            "SessionStart" => Kind::Start,
            "SubagentStart" => Kind::SubagentStart,
            "UserPromptSubmit" => Kind::Prompt,
            "PreToolUse" if matches!(tool, "AskUserQuestion" | "ExitPlanMode") => Kind::Waiting(tool.into()),
            "PreToolUse" => TOOLS.before(input)?,
            "PostToolUse" | "PostToolUseFailure" => TOOLS.after(input),
            "PreCompact" => Kind::Compacting { is_certain: true },
            "PermissionRequest" => Kind::Waiting("permission_prompt".into()),
            "Notification" => match notice {
                "permission_prompt" | "agent_needs_input" | "elicitation_dialog" => Kind::Waiting(notice.into()),
                "idle_prompt" => Kind::StillIdle,
                _ => Kind::Other,
            },
            "Stop" => Kind::TurnEnd(String::new()),
            "StopFailure" => failure(input),
            // A new id follows at once, and the session goes on under it.
            "SessionEnd" if text(input, "reason") == "clear" => Kind::Other,
            "SessionEnd" => Kind::End,
            _ => Kind::Other,
        })
    }

    fn carries_context(&self, kind: &Kind) -> bool {
        use Kind::{AfterTool, BeforeTool, Compacted, Prompt, Start, SubagentStart};
        matches!(kind, Start | Compacted | SubagentStart | Prompt | BeforeTool { .. } | AfterTool { .. })
    }

    fn write(&self, event: &str, answer: &Answer) -> Option<Value> {
        if let Some(reason) = &answer.go_on {
            return Some(json!({ "decision": "block", "reason": reason }));
        }
        let mut output = Map::new();
        if let Some(refusal) = &answer.refusal {
            let reason = format!("{refusal}{}", answer.context);
            let denial =
                json!({ "hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": reason });
            output.insert("hookSpecificOutput".into(), denial);
        } else if !answer.context.is_empty() {
            let context = json!({ "hookEventName": event, "additionalContext": answer.context });
            output.insert("hookSpecificOutput".into(), context);
        }
        if !answer.notice.is_empty() {
            output.insert("systemMessage".into(), answer.notice.as_str().into());
        }
        (!output.is_empty()).then_some(output.into())
    }

    fn layout(&self, user: bool) -> Layout {
        let (folder, servers) = match user {
            true => {
                (user_folder("CLAUDE_CONFIG_DIR", ".claude"), user_folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"))
            }
            false => (PathBuf::from(".claude"), PathBuf::from(".mcp.json")),
        };
        Layout {
            hooks: Hooks::grouped(
                folder.join("settings.json"),
                &EVENTS,
                |_, command| json!({ "type": "command", "command": command, "timeout": 5 }),
            ),
            server: Server::Json(servers, json!({ "type": "stdio", "command": "meshctl", "args": ["mcp"] })),
            next_step: "start a new Claude Code session; it asks once before it uses a project's MCP server",
        }
    }
}

fn failure(input: &Value) -> Kind {
    let error = text(input, "error");
    let message = text(input, "last_assistant_message");
    let limit = match error {
        "rate_limit" => Some(Limit::new(usage_limit::Kind::Usage, message)),
        "server_error" | "overloaded" => Some(Limit::new(usage_limit::Kind::Outage, message)),
        "billing_error" | "authentication_failed" => Some(Limit::new(usage_limit::Kind::Account, message)),
        // A spend limit comes as `unknown`.
        _ => usage_limit::read(message),
    };

    let reason = format!("error {error}").trim_end().to_owned();
    match limit {
        Some(limit) => Kind::Limited { reason, limit },
        None => Kind::TurnEnd(reason),
    }
}
