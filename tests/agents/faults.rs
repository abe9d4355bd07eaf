use serde_json::{Value, json};

use super::client::*;
use crate::support::*;

fn edit(machine: &Machine) -> Value {
    json!({
        "hook_event_name": "PreToolUse", "session_id": "s-1", "cwd": machine.work,
        "tool_name": "Write", "tool_input": { "file_path": "src/lib.rs" },
    })
}

/// Exits 0 with one JSON object that decides nothing, and gives `cause` to the person.
#[track_caller]
fn passes(call: Call, cause: &str) -> Value {
    let ran = call.ok();
    assert_holds(&ran.err, &["let this through", cause]);
    let answer = ran.json();
    let decisions = [&answer["decision"], &answer["permission"], &answer["hookSpecificOutput"]["permissionDecision"]];
    assert!(answer.is_object() && decisions.iter().all(|decision| decision.is_null()), "{answer}");
    answer
}

#[test]
fn bad_input_and_bad_command_lines_let_the_edit_through_and_say_so() {
    let studio = World::new().node("studio");
    studio.claim("rival", "-x src/");
    let event = edit(&studio).to_string();
    for client in ["claude", "codex", "gemini", "cursor"] {
        let hook = |flags: &str| studio.ctl(&format!("hook {client} {flags}"));
        for input in [&b""[..], b"\xff\xfe\0", &event.as_bytes()[..40], &[b'['; 100_000]] {
            passes(hook("").input(input), "not JSON");
        }
        passes(hook("").input("[1]"), "no hook_event_name");
        passes(hook("--flag-of-the-future").input(event.clone()), "--flag-of-the-future");
        passes(hook("--timeout soon").input(event.clone()), "soon");
    }
    for line in ["hook", "hook vim", "--json -C . hook claude extra", "--unknown hook claude"] {
        assert!(passes(studio.ctl(line).input(event.clone()), "")["systemMessage"].is_string());
    }
    let mut pathless = edit(&studio);
    pathless["tool_input"] = json!({ "file_path": 7 });
    passes(studio.ctl("hook claude").input(pathless.to_string()), "has no file_path");
    studio.ctl("hook --help").ok().says("Example");
}

#[test]
fn a_node_that_hangs_or_is_down_lets_the_edit_through_and_one_that_can_start_is_started() {
    let studio = World::new().node("studio");
    studio.claim("rival", "-x src/");
    let event = edit(&studio).to_string();
    studio.freeze();
    assert_holds(&context(&passes(studio.ctl("hook claude").input(event.clone()), "time")), &["checked nothing"]);
    studio.kill();
    let without_start = studio.ctl(&format!("hook claude {LONG_TIMEOUT}")).env("MESH_AUTOSTART", "0");
    passes(without_start.input(event), "the node is not running");
    assert_eq!(hook(&studio, "claude", edit(&studio))["hookSpecificOutput"]["permissionDecision"], "deny");
}

#[test]
fn a_git_that_hangs_does_not_hold_the_hook() {
    let studio = World::new().machine("studio");
    // It ends when the hook that started it does.
    studio.write("../slow/git", "#!/bin/sh\nwhile kill -0 $PPID 2>/dev/null; do sleep 0.1; done\n");
    let line = "chmod +x ../slow/git && PATH=$PWD/../slow:$PATH meshctl hook claude";
    passes(studio.sh(line).input(edit(&studio).to_string()), "ran out of time");
}

#[test]
fn outside_a_repository_a_hook_says_nothing_and_starts_no_node() {
    let studio = World::new().machine("studio");
    let start = json!({ "hook_event_name": "SessionStart", "session_id": "s-1", "cwd": studio.work.parent() });
    assert_eq!(hook(&studio, "claude", start), Value::Null);
    assert_eq!(studio.pid(), None);
}

#[test]
fn cursor_is_answered_in_its_own_terms_through_claude_codes_hook() {
    let studio = World::new().node("studio");
    studio.claim("rival", "-x src/");
    let event = json!({
        "hook_event_name": "preToolUse", "conversation_id": "c-1", "cursor_version": "2026.09.02", "cwd": "",
        "workspace_roots": [studio.work], "tool_name": "Write", "tool_input": { "file_path": "src/lib.rs" },
    });
    let call = studio.ctl(&format!("hook claude {LONG_TIMEOUT}")).dir("..").input(format!("\u{feff}{event}\r\n"));
    assert_eq!(call.ok().json()["permission"], "deny");
    studio.ctl("status").ok().says("cursor preToolUse").says("none ever came from claude, codex, gemini");
}
