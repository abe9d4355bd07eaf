//! Codex CLI, whose events and answers are Claude Code's except for how it edits.

use serde_json::{Value, json};

use super::claude::Claude;
use super::tools::Tools;
use super::{Adapter, user_folder};
use crate::hook::event::{Answer, Kind};
use crate::setup::{Hooks, Layout, Server};

pub struct Codex;

const EVENTS: [&str; 9] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "SubagentStart",
    "PreCompact",
    "Stop",
    "SessionEnd",
];
const TOOLS: Tools = Tools { editors: &["apply_patch"], path_fields: &[], shell: "Bash" };

impl Adapter for Codex {
    fn kind(&self, name: &str, input: &Value) -> Result<Kind, String> {
        match name {
            "PreToolUse" => TOOLS.before(input),
            "PostToolUse" => Ok(TOOLS.after(input)),
            _ => Claude.kind(name, input),
        }
    }

    fn carries_context(&self, kind: &Kind) -> bool {
        Claude.carries_context(kind)
    }

    fn write(&self, event: &str, answer: &Answer) -> Option<Value> {
        Claude.write(event, answer)
    }

    fn layout(&self, user: bool) -> Layout {
        let folder = if user { user_folder("CODEX_HOME", ".codex") } else { ".codex".into() };
        Layout {
            hooks: Hooks::grouped(folder.join("hooks.json"), &EVENTS, |event, command| {
                // This is the longest timeout that Codex allows for the end of a session.
                json!({ "type": "command", "command": command, "timeout": if event == "SessionEnd" { 3 } else { 5 } })
            }),
            server: Server::Toml(folder.join("config.toml")),
            next_step: "start Codex and trust the new hooks in /hooks; it skips them until then",
        }
    }
}
