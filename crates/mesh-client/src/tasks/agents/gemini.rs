//! Gemini CLI.

use std::ffi::OsString;

use mesh_core::usage_limit::{self, Kind, Limit};
use serde_json::Value;

use super::permissions::{MCP_TOOLS, READING_GIT, worker_commands};
use super::transcript::{Event, text};
use super::{Turn, has_flag, option};

pub const NO_CONVERSATION: &str = "Error resuming session: ";

pub fn arguments(turn: &Turn) -> Vec<OsString> {
    // The empty prompt selects the non-interactive mode, and is added to standard input.
    let flags = ["--prompt", "", "--output-format=stream-json", "--approval-mode=default", "--skip-trust"];
    let mut words = Vec::from(flags.map(OsString::from));
    words.push(option("--include-directories", turn.outbox));

    let mut tools = vec!["write_file".to_owned()];
    let mut commands = READING_GIT.to_vec();
    if !turn.is_review {
        tools.push("replace".to_owned());
        tools.extend(MCP_TOOLS.map(|tool| format!("mcp_mesh_{tool}")));
        commands.extend(worker_commands(turn.check));
    }

    // It splits the flag's value at commas, and would take what follows one for another tool. A prefix covers the rest.
    let prefixes = commands.into_iter().filter_map(before_word_with_comma);
    tools.extend(prefixes.map(|command| format!("run_shell_command({command})")));
    words.extend(tools.into_iter().map(|tool| option("--allowed-tools", tool)));

    words.extend(turn.model.map(|model| option("--model", model)));
    words.extend(turn.resume.map(|conversation| option("--resume", conversation)));
    words.extend_from_slice(turn.extra);
    words
}

fn before_word_with_comma(command: &str) -> Option<&str> {
    match command.split_once(',') {
        Some((start, _)) => start.rsplit_once(' ').map(|(whole_words, _)| whole_words),
        None => Some(command),
    }
}

/// With `--skip-trust` alone it starts, but ignores the project's hooks and MCP servers. That suits only a reviewer.
pub fn environment(turn: &Turn) -> &'static [(&'static str, &'static str)] {
    if turn.is_review { &[] } else { &[("GEMINI_CLI_TRUST_WORKSPACE", "true")] }
}

pub fn is_headless(words: &[&str]) -> bool {
    has_flag(words, "-p") || has_flag(words, "--prompt")
}

/// `None` if `event` is neither one of Gemini CLI's events nor its one JSON document.
pub fn read(event: &Value) -> Option<Vec<Event>> {
    let Some(kind) = event["type"].as_str() else { return read_document(event) };
    event.get("timestamp")?;

    let read = match kind {
        "init" => Some(Event::Conversation(event["session_id"].as_str()?.to_owned())),
        "message" => (event["role"].as_str()? == "assistant").then(|| Event::Saying(text(&event["content"]))),
        "tool_use" => Some(Event::tool_call(event["tool_name"].as_str()?, &event["parameters"])),
        "tool_result" if event.get("tool_id").is_some() => None,
        "error" if event.get("severity").is_some() => Some(Event::Notice(text(&event["message"]))),
        "result" if event["status"] == "success" => Some(Event::Finished(String::new())),
        "result" if event["status"] == "error" => return Some(failure(&event["error"])),
        _ => return None,
    };
    Some(read.into_iter().collect())
}

fn read_document(document: &Value) -> Option<Vec<Event>> {
    let mut events = vec![Event::Conversation(document["session_id"].as_str()?.to_owned())];
    match document.get("error") {
        Some(error) => events.extend(failure(error)),
        None => events.push(Event::Finished(document["response"].as_str()?.to_owned())),
    }
    Some(events)
}

fn failure(error: &Value) -> Vec<Event> {
    let message = text(&error["message"]);
    let by_status = || Some(Limit::new(Kind::of_status(error["code"].as_u64()?)?, &message));
    let limit = usage_limit::read(&message).or_else(by_status);
    vec![Event::Failed { message, limit }, Event::StatusIsExitCode]
}

/// After an error of the API it exits with the HTTP status, of which an exit code keeps only the low byte.
pub fn kind_of_exit(exit_code: u8) -> Option<Kind> {
    Kind::of_status(256 + u64::from(exit_code))
}

/// In every format, it reports a denial on standard error. A tool that is not allowed at all is "not found".
pub fn denied_tool(line: &str) -> Option<&str> {
    let (tool, error) = line.strip_prefix("Error executing tool ")?.split_once(": ")?;
    let is_denial = error.contains("denied by policy") || error.starts_with(&format!("Tool \"{tool}\" not found"));
    is_denial.then_some(tool)
}

/// Whether Gemini CLI prints `line` after the error that ends a run.
pub fn is_epilogue(line: &str) -> bool {
    ["Please wait and try again later", "Update your environment and try again"].iter().any(|end| line.starts_with(end))
}
