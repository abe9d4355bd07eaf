//! Claude Code.

use std::ffi::OsString;

use mesh_core::time::WallTime;
use mesh_core::usage_limit::{self, Kind, Limit, Reset};
use serde_json::{Value, json};

use super::permissions::{MCP_TOOLS, worker_commands};
use super::transcript::{Event, items, text};
use super::{Turn, has_flag, option, resolved};

pub const NO_CONVERSATION: &str = "No conversation found with session ID";

const STREAM_FLAGS: [&str; 2] = ["--output-format=stream-json", "--verbose"];

/// A denial outranks whatever the user's or the project's settings allow.
const DENIED_COMMANDS: [&str; 3] = ["git push", "meshctl land", "meshctl push"];

pub fn arguments(turn: &Turn) -> Vec<OsString> {
    let mut words = vec![OsString::from("--print")];
    words.extend(STREAM_FLAGS.map(OsString::from));
    words.push(option("--add-dir", turn.outbox));

    // Claude Code knows which git commands only read, and unlike a prefix it refuses `git diff --output=FILE`.
    let mut allowed = Vec::new();
    if turn.is_review {
        let flags = ["--permission-mode=dontAsk", "--tools=Bash,Glob,Grep,Read,Write", "--strict-mcp-config"];
        words.extend(flags.map(OsString::from));
        allowed.push(format!("Edit(/{}/**)", escaped(&resolved(turn.outbox), "\\()[]*?")));
    } else {
        words.push("--permission-mode=acceptEdits".into());
        allowed.extend(worker_commands(turn.check).into_iter().map(prefix_rule));
        allowed.extend(turn.check.map(|line| format!("Bash({})", escaped(line.trim(), "\\()"))));
        allowed.extend(MCP_TOOLS.map(|tool| format!("mcp__mesh__{tool}")));
    }

    // `--allowedTools` would split a rule at its commas.
    let settings = json!({ "permissions": { "allow": allowed, "deny": DENIED_COMMANDS.map(prefix_rule) } });
    words.push(option("--settings", settings.to_string()));

    words.extend(turn.model.map(|model| option("--model", model)));
    words.extend(turn.resume.map(|conversation| option("--resume", conversation)));
    // It refuses a budget of zero.
    words.extend(turn.budget_left.map(|dollars| option("--max-budget-usd", format!("{:.4}", dollars.max(0.0001)))));
    words.extend_from_slice(turn.extra);
    words
}

fn prefix_rule(command: &str) -> String {
    format!("Bash({} *)", escaped(command, "\\()"))
}

fn escaped(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// What to add to a user's own command. `None` if that is interactive.
pub fn headless_flags(words: &[&str]) -> Option<&'static [&'static str]> {
    if !has_flag(words, "-p") && !has_flag(words, "--print") {
        return None;
    }
    Some(if has_flag(words, "--output-format") { &[] } else { &STREAM_FLAGS })
}

/// `None` if `event` is not Claude Code's.
pub fn read(event: &Value) -> Option<Vec<Event>> {
    let has = |field| event.get(field).is_some();
    match event["type"].as_str()? {
        "system" if has("subtype") => Some(system(event)),
        "assistant" if has("message") => Some(assistant(event)),
        "user" if has("message") => Some(hook_refusals(event)),
        "rate_limit_event" => Some(rate_limit(&event["rate_limit_info"]).into_iter().collect()),
        "result" if has("subtype") || has("is_error") || has("total_cost_usd") => Some(result(event)),
        _ => (has("session_id") && has("uuid")).then(Vec::new),
    }
}

fn system(event: &Value) -> Vec<Event> {
    match text(&event["subtype"]).as_str() {
        "init" => vec![Event::Conversation(text(&event["session_id"]))],
        "permission_denied" => vec![denial(event)],
        "model_fallback" => vec![Event::Notice(text(&event["content"]))],
        "api_retry" => {
            let message = format!("the model's API failed ({}); trying again", text(&event["error"]));
            let kind = event["error_status"].as_u64().map_or(Some(Kind::Outage), Kind::of_status);
            vec![Event::Failed { limit: kind.map(|kind| Limit::new(kind, &message)), message }]
        }
        _ => Vec::new(),
    }
}

fn assistant(event: &Value) -> Vec<Event> {
    // The client words an API error as a message of the model's. The result repeats it.
    if event["message"]["model"] == "<synthetic>" || event["is_api_error_message"] == true {
        return Vec::new();
    }

    let read_block = |block: &Value| match block["type"].as_str()? {
        "text" => Some(Event::Said(text(&block["text"]))),
        "tool_use" => Some(Event::tool_call(&text(&block["name"]), &block["input"])),
        _ => None,
    };
    items(&event["message"]["content"]).iter().filter_map(read_block).collect()
}

/// The result lists a call that a hook refused among the denials, though no permission was lacking.
fn hook_refusals(event: &Value) -> Vec<Event> {
    items(&event["message"]["content"])
        .iter()
        .filter(|block| block["is_error"] == true && text(&block["content"]).starts_with("PreToolUse:"))
        .map(|block| Event::RefusedByHook { call: text(&block["tool_use_id"]), reason: text(&block["content"]) })
        .collect()
}

fn denial(entry: &Value) -> Event {
    Event::Denied { tool: text(&entry["tool_name"]), call: entry["tool_use_id"].as_str().map(str::to_owned) }
}

fn rate_limit(info: &Value) -> Option<Event> {
    if info["status"] != "rejected" || info["isUsingOverage"] == true {
        return None;
    }
    let reset = info["resetsAt"].as_u64().map(|seconds| Reset::At(WallTime(seconds.saturating_mul(1_000))));
    let message = "the usage limit is reached".to_owned();
    Some(Event::Failed { limit: Some(Limit::new(Kind::Usage, &message).with_reset(reset)), message })
}

fn result(event: &Value) -> Vec<Event> {
    let mut events: Vec<Event> = items(&event["permission_denials"]).iter().map(denial).collect();

    // After a failed resume it repeats the id that it did not find, with a cost of zero.
    if event["num_turns"] != 0 {
        events.push(Event::Conversation(text(&event["session_id"])));
        events.extend(event["total_cost_usd"].as_f64().map(Event::Cost));
    }
    if event["subtype"] == "error_max_budget_usd" {
        events.push(Event::OverBudget);
    }

    let errors = || items(&event["errors"]).iter().map(text).collect::<Vec<_>>().join("\n");
    let message = event["result"].as_str().map_or_else(errors, str::to_owned);
    if event["is_error"] == true {
        let limit = usage_limit::read(&message).or_else(|| Some(Limit::new(error_kind(event)?, &message)));
        events.push(Event::Failed { message, limit });
    } else {
        events.push(Event::Finished(message));
    }
    events
}

fn error_kind(result: &Value) -> Option<Kind> {
    match result["api_error"].as_str() {
        Some("usage_limit_reached") => Some(Kind::Usage),
        Some("connection_failed") => Some(Kind::Outage),
        Some("no_credential") => Some(Kind::Account),
        _ => Kind::of_status(result["api_error_status"].as_u64()?),
    }
}
