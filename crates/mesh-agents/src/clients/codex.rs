//! Codex CLI, whose events and answers are Claude Code's except for how it edits.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::claude::Claude;
use super::{Adapter, Edited, after_tool, before_tool, text, user_folder};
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
const PATH_HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

impl Adapter for Codex {
    fn kind(&self, name: &str, input: &Value) -> Result<Kind, String> {
        match name {
            "PreToolUse" => before_tool(input, patched_files(input)),
            "PostToolUse" => Ok(after_tool(patched_files(input))),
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

fn patched_files(input: &Value) -> Edited {
    let patch = text(&input["tool_input"], "command");
    // A model may also type the patch at the shell.
    if text(input, "tool_name") != "apply_patch" && !patch.trim_start().starts_with("apply_patch <<") {
        return Ok(Vec::new());
    }
    // A line of content begins with a space, `+` or `-`, so it cannot pass for a heading.
    let path_in = |line: &str| PATH_HEADINGS.iter().find_map(|heading| Some(line.strip_prefix(heading)?.trim().into()));
    let files: Vec<PathBuf> = patch.lines().filter_map(path_in).collect();
    if files.is_empty() { Err("the patch names no file".into()) } else { Ok(files) }
}
