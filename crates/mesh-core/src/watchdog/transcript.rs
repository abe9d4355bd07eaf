//! What the end of an agent client's own transcript says about a turn whose end sent no hook event.
//!
//! Only the clients' own entries count, never the text of a model, a tool or a person. An unknown format says nothing.

use std::time::UNIX_EPOCH;

use serde_json::Value;

use crate::time::{WallTime, millis};
use crate::usage_limit::{self, Kind, Limit, Reset};

/// The last thing that happened in a conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// A person stopped the turn, as with Esc at a permission prompt.
    Interrupted,
    Limited(Limit),
    /// Some other error ended the turn.
    Failed,
    /// The exact end of a limit that a hook has reported.
    ResetsAt(WallTime),
}

impl Ending {
    /// The session's reason on the board. It is worded like those from Claude Code's hook, and quotes nothing.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Interrupted => "interrupted",
            Self::Failed => "error",
            Self::Limited(Limit { kind: Kind::Usage, .. }) | Self::ResetsAt(_) => "error rate_limit",
            Self::Limited(Limit { kind: Kind::Outage, .. }) => "error server_error",
            Self::Limited(Limit { kind: Kind::Account, .. }) => "error account",
        }
    }
}

/// How the conversation ended, if it did so at `since` or later. `tail` is JSON lines, of which the outer two may be cut.
pub fn ending(client: &str, tail: &str, since: WallTime) -> Option<Ending> {
    let latest_first = tail.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let recent = latest_first.filter_map(|entry| Some((time_of(&entry)?, entry))).take_while(|(at, _)| *at >= since);
    let entries = recent.map(|(_, entry)| entry);
    match client {
        "claude" => of_claude(entries),
        "codex" => of_codex(entries),
        "gemini" => of_gemini(entries),
        _ => None,
    }
}

fn of_claude(mut entries: impl Iterator<Item = Value>) -> Option<Ending> {
    const INTERRUPTIONS: [&str; 2] = ["[Request interrupted by user]", "[Request interrupted by user for tool use]"];

    let last =
        entries.find(|entry| matches!(text(&entry["type"]), "user" | "assistant") && entry["isSidechain"] != true)?;
    if last["type"] == "assistant" {
        return from_seconds(&last["quotaLimits"]["resetsAt"]).map(Ending::ResetsAt);
    }
    INTERRUPTIONS.contains(&text(&last["message"]["content"][0]["text"])).then_some(Ending::Interrupted)
}

fn of_codex(entries: impl Iterator<Item = Value>) -> Option<Ending> {
    // Whatever precedes the last item of the conversation was got past.
    let events = entries.take_while(|entry| entry["type"] != "response_item").map(|mut entry| entry["payload"].take());
    let mut events = events.take_while(|event| event["type"] != "task_started");

    let ending = events.find_map(|event| match text(&event["type"]) {
        "turn_aborted" if event["reason"] == "interrupted" => Some(Ending::Interrupted),
        "task_complete" if event["error"].is_object() => {
            Some(codex_limit(&event["error"]).map_or(Ending::Failed, Ending::Limited))
        }
        "error" => codex_limit(&event).map(Ending::Limited),
        _ => None,
    })?;
    let Ending::Limited(limit) = ending else { return Some(ending) };

    // The message gives the reset only to the minute, and in a zone that it does not name.
    let counts = events.find(|event| event["type"] == "token_count").unwrap_or_default();
    let windows = ["primary", "secondary"].map(|window| &counts["rate_limits"][window]);
    let used_up = windows.into_iter().filter(|window| window["used_percent"].as_f64() >= Some(100.0));
    let reset = used_up.filter_map(|window| from_seconds(&window["resets_at"])).max();
    Some(Ending::Limited(limit.with_reset(reset.map(Reset::At))))
}

fn codex_limit(error: &Value) -> Option<Limit> {
    let message = text(&error["message"]);
    match text(&error["codex_error_info"]) {
        "usage_limit_exceeded" => Some(Limit::new(Kind::Usage, message)),
        "internal_server_error" | "server_overloaded" => Some(Limit::new(Kind::Outage, message)),
        _ => usage_limit::read(message),
    }
}

fn of_gemini(entries: impl Iterator<Item = Value>) -> Option<Ending> {
    let mut notices = entries.take_while(|entry| !matches!(text(&entry["type"]), "user" | "gemini"));
    notices.find_map(|notice| match (text(&notice["type"]), text(&notice["content"])) {
        ("info", "Request cancelled.") => Some(Ending::Interrupted),
        ("error", message) if message.starts_with("[API Error: ") => {
            Some(usage_limit::read(message).map_or(Ending::Failed, Ending::Limited))
        }
        _ => None,
    })
}

fn time_of(entry: &Value) -> Option<WallTime> {
    let time = humantime::parse_rfc3339(text(&entry["timestamp"])).ok()?;
    Some(WallTime(millis(time.duration_since(UNIX_EPOCH).ok()?)))
}

fn from_seconds(seconds: &Value) -> Option<WallTime> {
    seconds.as_u64()?.checked_mul(1_000).map(WallTime)
}

/// Empty for anything but a string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
