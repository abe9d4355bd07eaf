//! Codex CLI.

use std::ffi::OsString;

use mesh_core::usage_limit::{self, Kind, Limit};
use serde_json::Value;
use toml_edit::{Array, InlineTable, Value as Toml};

use super::permissions::MCP_TOOLS;
use super::transcript::{Event, items, text};
use super::{Turn, option, resolved};
use crate::MCP_SERVER_VARIABLES;

pub const NO_CONVERSATION: &str = "Error: thread/resume: ";

pub fn arguments(turn: &Turn) -> Vec<OsString> {
    let mut words = vec![
        "exec".into(),
        "--json".into(),
        setting("approval_policy", "never"),
        // It would wait for the network for ever, and nobody would learn of the outage.
        setting("features.unbounded_connection_retries", false),
    ];
    words.extend(if turn.is_review { reviewer_flags(turn) } else { worker_flags(turn) });
    words.extend(turn.model.map(|model| option("--model", model)));
    // After `resume` they would be taken for the prompt.
    words.extend_from_slice(turn.extra);

    if let Some(conversation) = turn.resume {
        words.extend(["resume", "--", conversation].map(OsString::from));
    }
    words.push("-".into());
    words
}

fn worker_flags(turn: &Turn) -> Vec<OsString> {
    // Its sandbox keeps commands from the node's socket, so the worker reaches the node through the MCP server.
    let tools = MCP_TOOLS.into_iter().chain(["task_update"]);
    vec![
        "--sandbox=workspace-write".into(),
        option("--add-dir", turn.outbox),
        // Hooks need both. `--trust` would be saved in the user's settings.
        "--dangerously-bypass-hook-trust".into(),
        setting("projects", table(&resolved(turn.worktree), table("trust_level", "trusted"))),
        setting("mcp_servers.mesh.command", "meshctl"),
        setting("mcp_servers.mesh.args", Array::from_iter(["mcp"])),
        setting("mcp_servers.mesh.env_vars", Array::from_iter(MCP_SERVER_VARIABLES)),
        setting("mcp_servers.mesh.enabled_tools", Array::from_iter(tools)),
        setting("mcp_servers.mesh.default_tools_approval_mode", "approve"),
    ]
}

/// `--sandbox=read-only` would ignore `--add-dir`, so the reviewer gets a profile of its own.
fn reviewer_flags(turn: &Turn) -> Vec<OsString> {
    let outbox = resolved(turn.outbox);
    if outbox.contains(['*', '?', '[', ']']) {
        // A profile would take the path for a pattern, and refuse it.
        return vec!["--sandbox=workspace-write".into(), option("--add-dir", turn.outbox)];
    }

    let access = InlineTable::from_iter([(":root", "read"), (&outbox, "write")]);
    vec![setting("default_permissions", "mesh-review"), setting("permissions.mesh-review.filesystem", access)]
}

fn setting(key: &str, value: impl Into<Toml>) -> OsString {
    option("--config", format!("{key}={}", value.into()))
}

/// A path goes in a table, since Codex would cut a key at its dots.
fn table(key: &str, value: impl Into<Toml>) -> InlineTable {
    InlineTable::from_iter([(key, value.into())])
}

pub fn is_headless(words: &[&str]) -> bool {
    words.contains(&"exec") || words.first() == Some(&"e")
}

/// `None` if `event` is not Codex's.
pub fn read(event: &Value) -> Option<Vec<Event>> {
    let read = match event["type"].as_str()? {
        "thread.started" => Some(Event::Conversation(text(&event["thread_id"]))),
        "item.completed" => item(&event["item"]),
        "turn.completed" => Some(Event::Finished(String::new())),
        "turn.failed" => Some(failure(text(&event["error"]["message"]))),
        // Other programs print events of this type too, with more fields.
        "error" if event.as_object()?.len() == 2 => Some(failure(event["message"].as_str()?.to_owned())),
        "turn.started" | "item.started" | "item.updated" => None,
        _ => return None,
    };
    Some(read.into_iter().collect())
}

fn item(item: &Value) -> Option<Event> {
    let call = |tool: &str, subject: String| Event::ToolCall { tool: tool.to_owned(), subject };
    match item["type"].as_str()? {
        "agent_message" => Some(Event::Said(text(&item["text"]))),
        "command_execution" => Some(call("shell", text(&item["command"]))),
        "web_search" => Some(call("web_search", text(&item["query"]))),
        "mcp_tool_call" => Some(Event::tool_call(&text(&item["tool"]), &item["arguments"])),
        "file_change" => {
            let paths: Vec<String> = items(&item["changes"]).iter().map(|change| text(&change["path"])).collect();
            Some(call("apply_patch", paths.join(" ")))
        }
        // A warning. The one about the flag that we pass ourselves comes on every run.
        "error" => Some(text(&item["message"])).filter(|said| !said.contains("bypass-hook-trust")).map(Event::Notice),
        _ => None,
    }
}

fn failure(message: String) -> Event {
    // In plain text these two could be any program's.
    let openings = [("Reconnecting... ", Kind::Outage), ("Missing environment variable: ", Kind::Account)];
    let kind = openings.into_iter().find_map(|(opening, kind)| message.starts_with(opening).then_some(kind));
    let limit = usage_limit::read(&message).or_else(|| Some(Limit::new(kind?, &message)));
    Event::Failed { message, limit }
}

/// A patch that is refused has no event, only a line on standard error.
pub fn denied_tool(line: &str) -> Option<&'static str> {
    let (_, error) = line.split_once(" ERROR codex_core::tools::router: error=")?;
    if error.starts_with("patch rejected") {
        return Some("apply_patch");
    }
    error.starts_with("approval request failed").then_some("a tool that needs approval")
}

/// Whether Codex prints `line` after the error that ends a run without `--json`.
pub fn is_epilogue(line: &str) -> bool {
    let is_count = line.chars().all(|c| c.is_ascii_digit() || c == ',');
    line == "tokens used" || is_count || line.starts_with("hook: ") || line.contains(" ERROR codex_")
}
