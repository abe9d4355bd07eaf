//! The report's second half: how each session spent its time, and the longest stalls.

use mesh_client::describe::age;
use mesh_core::text::count;
use mesh_proto::{HistoryReply, Pause, TimeSpent};

use super::format::{Format, Writer};

/// Each supervised task has a session, and a chat's message has a limit.
const SESSIONS_IN_MARKDOWN: usize = 20;
const CELL_CHARS: usize = 300;

pub fn write(writer: &mut Writer<'_>, history: &HistoryReply) {
    let format = writer.format;
    writer.heading("Sessions");
    if history.sessions.is_empty() {
        return writer.item("no agent session has reported in that time; see `meshctl setup --help`");
    }

    let most = if format == Format::Markdown { SESSIONS_IN_MARKDOWN } else { usize::MAX };
    let titles = ["", "worked", "in tools", "idle", "waiting", "dead", "unreachable"];
    writer.table(&titles, history.sessions.iter().take(most).map(|spent| time_row(format, spent)));
    if history.sessions.len() > most {
        writer.item(format!("and {}; see `meshctl report`", count(history.sessions.len() - most, "more session")));
    }

    if !history.stalls.is_empty() {
        writer.heading("Longest stalls");
        writer.table(&[], history.stalls.iter().map(|stall| stall_row(format, stall)));
    }
}

fn address(format: Format, session: &str, node: &str) -> String {
    format.theirs(&format!("{session}@{node}"), CELL_CHARS)
}

fn time_row(format: Format, spent: &TimeSpent) -> Vec<String> {
    let branch = if spent.director.is_some() { "└ " } else { "" };
    let name = format!("{branch}{}", address(format, &spent.session, &spent.node));
    let spans = [
        spent.working_seconds,
        spent.in_tool_seconds,
        spent.idle_seconds,
        spent.waiting_seconds,
        spent.dead_seconds,
        spent.unreachable_seconds,
    ];
    [name].into_iter().chain(spans.map(|seconds| if seconds == 0 { "-".into() } else { age(seconds) })).collect()
}

fn stall_row(format: Format, stall: &Pause) -> Vec<String> {
    let theirs = |text| format.theirs(text, CELL_CHARS);
    let end = stall.ended_by.as_ref().map_or("not over".into(), |by| format!("ended by {}", theirs(by)));
    let reason = if stall.reason.is_empty() { String::new() } else { format!(" · {}", theirs(&stall.reason)) };
    let what = format!("{} {}", stall.state, age(stall.seconds));
    vec![address(format, &stall.session, &stall.node), what, format!("{:.16}Z", stall.began), end + &reason]
}
