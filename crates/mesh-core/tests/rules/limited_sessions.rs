//! The entries and screens here are cut down from those of Claude Code 2.1, Codex 0.177 and Gemini CLI 0.72.

use mesh_core::session::{Session, SessionState as State};
use mesh_core::time::WallTime;
use mesh_core::usage_limit::{Kind, Limit, Reset};
use mesh_core::watchdog::dialog::{self, Exit};
use mesh_core::watchdog::limit;
use mesh_core::watchdog::timeline::Span;
use mesh_core::watchdog::transcript::{Ending, ending};
use serde_json::{Value, json};

const MINUTE: u64 = 60_000;
const TURN_BEGAN: WallTime = WallTime(10 * MINUTE);

fn working() -> Session {
    let mut session = Session::new("ada".into(), WallTime(0));
    session.enter_state(State::Working, "", WallTime(0));
    session
}

/// Each entry with a time gets one within the turn.
fn read(client: &str, entries: &[Value]) -> Option<Ending> {
    let line = |entry: &Value| {
        let mut entry = entry.clone();
        entry.as_object_mut().unwrap().entry("timestamp").or_insert(WallTime(11 * MINUTE).rfc3339().into());
        format!("{entry}\n")
    };
    let tail = format!("cut in the middle\"}}\n{}{{\"half writ", entries.iter().map(line).collect::<String>());
    ending(client, &tail, TURN_BEGAN)
}

fn boxed(lines: &[&str]) -> String {
    let rows: String = lines.iter().map(|line| format!("│ {line:<50} │\n")).collect();
    format!(" > do it\n╭────╮\n{rows}│    │\n╰────╯\n\n\n")
}

#[test]
fn only_the_time_until_the_reset_counts_as_limited() {
    let mut session = working();
    session.meet_limit(Some(WallTime(60 * MINUTE)), "error rate_limit", WallTime(MINUTE));
    session.lift_limit_if_due(WallTime(59 * MINUTE));
    assert!(Span::of(&session, WallTime(59 * MINUTE)).limited);

    session.lift_limit_if_due(WallTime(61 * MINUTE));
    let after = Span::of(&session, WallTime(70 * MINUTE));
    assert_eq!((after.limited, after.start), (false, WallTime(60 * MINUTE)));
}

#[test]
fn a_reset_that_has_passed_or_is_absurd_gives_way_to_a_delay_which_starts_afresh_once_the_model_answers() {
    let mut session = working();
    let now = WallTime(100 * MINUTE);
    let mut delay = |state, reset| {
        session.enter_state(state, "", now);
        session.meet_limit(reset, "error rate_limit", now);
        session.holding_limit().unwrap().until.since(now).as_secs()
    };
    assert_eq!(delay(State::Working, Some(WallTime(99 * MINUTE))), 60);
    assert_eq!(delay(State::Working, Some(WallTime(u64::MAX))), 120);
    assert_eq!((0..400).map(|_| delay(State::Working, None)).last(), Some(1_800));
    assert_eq!(delay(State::InTool, None), 60);
}

#[test]
fn a_time_of_day_means_the_end_of_its_minute() {
    let end = |message| limit::end_of(&Limit::new(Kind::Usage, message), |_| Some(WallTime(MINUTE)));
    assert_eq!(end("Try again at 6:37 AM."), Some(WallTime(MINUTE + 59_000)));
    assert_eq!((end("Try again in 5s."), end("Try again later.")), (Some(WallTime(MINUTE)), None));
}

#[test]
fn the_same_failure_reported_twice_keeps_its_reset() {
    let mut session = working();
    session.meet_limit(Some(WallTime(60 * MINUTE)), "error rate_limit", WallTime(MINUTE));
    let before = session.clone();
    session.meet_limit(None, "error rate_limit", WallTime(2 * MINUTE));
    assert_eq!(session, before);
}

#[test]
fn claude_s_transcript_gives_an_interruption_and_the_exact_reset_but_only_of_this_turn() {
    let user = |text: &str| json!({ "type": "user", "message": { "content": [{ "type": "text", "text": text }] } });
    let interruption = user("[Request interrupted by user for tool use]");
    let aside = json!({ "type": "mode", "timestamp": null });
    assert_eq!(read("claude", &[interruption.clone(), aside]), Some(Ending::Interrupted));
    assert_eq!(read("claude", &[interruption.clone(), user("go on")]), None);
    for (field, value) in [("timestamp", json!(WallTime(9 * MINUTE).rfc3339())), ("isSidechain", json!(true))] {
        let mut another_s = interruption.clone();
        another_s[field] = value;
        assert_eq!(read("claude", &[another_s]), None);
    }

    let error = json!({ "type": "assistant", "quotaLimits": { "resetsAt": 7_200 } });
    assert_eq!(read("claude", &[error, json!({ "type": "system" })]), Some(Ending::ResetsAt(WallTime(7_200_000))));
}

#[test]
fn codex_s_transcript_tells_a_limit_an_outage_an_error_and_an_interruption_apart() {
    let event = |payload: Value| json!({ "type": "event_msg", "payload": payload });
    let failed = |message: &str, info: Value| {
        event(json!({ "type": "task_complete", "error": { "message": message, "codex_error_info": info } }))
    };
    let limit_of = |entries: &[Value]| match read("codex", entries) {
        Some(Ending::Limited(limit)) => (limit.kind, limit.reset),
        other => panic!("{other:?}"),
    };
    let usage = failed("You’ve hit your usage limit. Try again at 6:37 AM.", json!("usage_limit_exceeded"));
    let windows = json!({
        "primary": { "used_percent": 100.0, "resets_at": 7_200 },
        "secondary": { "used_percent": 40.0, "resets_at": 500_000 },
    });
    let counts = event(json!({ "type": "token_count", "rate_limits": windows }));

    assert!(matches!(limit_of(std::slice::from_ref(&usage)), (Kind::Usage, Some(Reset::Clock(_)))));
    assert_eq!(limit_of(&[counts, usage.clone()]), (Kind::Usage, Some(Reset::At(WallTime(7_200_000)))));
    let too_many = failed("exceeded retry limit, last status: 429 Too Many Requests", json!({}));
    assert_eq!(limit_of(&[too_many]), (Kind::Usage, None));
    assert_eq!(limit_of(&[failed("High demand.", json!("internal_server_error"))]), (Kind::Outage, None));

    assert_eq!(read("codex", &[failed("That makes no sense.", json!("other"))]), Some(Ending::Failed));
    let aborted = event(json!({ "type": "turn_aborted", "reason": "interrupted" }));
    assert_eq!(read("codex", &[aborted]), Some(Ending::Interrupted));
    assert_eq!(read("codex", &[usage, event(json!({ "type": "task_started" }))]), None);
    let quoting = event(json!({ "type": "task_complete", "last_agent_message": "You've hit your usage limit." }));
    assert_eq!(read("codex", &[quoting]), None);
}

#[test]
fn gemini_s_transcript_counts_its_own_notices_and_not_the_model_s_words() {
    let entry = |kind: &str, content: &str| json!({ "type": kind, "content": content });
    let rewind = json!({ "$rewindTo": "a5", "timestamp": null });
    assert_eq!(read("gemini", &[entry("info", "Request cancelled."), rewind]), Some(Ending::Interrupted));
    assert_eq!(read("gemini", &[entry("gemini", "Request cancelled.")]), None);
    let quota = entry("error", "[API Error: You have exhausted your daily quota on this model.]");
    assert!(matches!(read("gemini", std::slice::from_ref(&quota)), Some(Ending::Limited(_))));
    assert_eq!(read("gemini", &[quota, entry("user", "again")]), None);
}

#[test]
fn gemini_s_dialog_is_left_by_trying_again_or_by_stopping_and_never_by_changing_the_model() {
    let limit = "Usage limit reached for all Pro models.";
    let retry = dialog::read(&boxed(&[limit, "Access resets at 6:37 AM UTC.", "", "● 1. Keep trying", "  2. Stop"]));
    let retry = retry.unwrap();
    assert_eq!((retry.exit, retry.limit.kind, retry.limit.reset.is_some()), (Exit::Retry('1'), Kind::Usage, true));

    let paid = boxed(&[limit, "", "● 1. Switch to gemini-2.5-flash", "  2. Upgrade for higher limits", "  3. Stop"]);
    assert_eq!(dialog::read(&paid).unwrap().exit, Exit::Stop('3'));
}

#[test]
fn no_other_dialog_and_no_picture_of_one_is_answered() {
    let limit = "Usage limit reached for all Pro models.";
    for screen in [
        boxed(&[limit, "1. Keep trying", "2. Stop", "Allow execution?", "", "● 1. Allow once", "  2. No (esc)"]),
        boxed(&[limit, "", "● 1. Use AI Credits", "  2. Stop"]),
        boxed(&["Model \"x\" was not found or is invalid.", "", "● 1. Switch to gemini-2.5-flash", "  2. Stop"]),
        boxed(&[limit, "", "● 1. Keep trying", "  2. Stop"]) + " >   Type your message\n",
        String::new(),
    ] {
        assert_eq!(dialog::read(&screen), None, "{screen}");
    }
}
