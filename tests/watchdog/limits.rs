//! Usage limits and interruptions in interactive sessions. The stand-ins write and show what the real clients do.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use mesh_core::time::WallTime;
use serde_json::json;

use super::*;
use crate::agents::client::{Claude, assert_holds, context, hook, name_in};

const NOTIFY: &str = r#"--notify 'echo "$MESH_LIMITED_UNTIL $MESH_REPORT" >> "$PWD/../notified"'"#;

/// Gemini CLI at a limit. It sends no event, and shows a dialog that takes one key.
const GEMINI: &str = r#"
    export MESH_SESSION=gem
    hook() { printf '{"session_id":"g","hook_event_name":"%s"}' "$1" | meshctl hook gemini --timeout 50s > /dev/null; }
    hook SessionStart; hook BeforeAgent
    printf '╭──╮\n│ Usage limit reached for all Pro models. │\n│ Access resets in 2s. │\n│ │\n'
    printf '│ ● 1. Keep trying │\n│   2. Stop │\n╰──╯\n'
    read -r -s -n 1 key; printf '\n> '; echo "$key" > "$HOME/pressed"
    read -r line"#;

fn now() -> WallTime {
    WallTime(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis().try_into().unwrap())
}

/// Appends `entry` to the transcript, and returns the path of that.
fn record(machine: &Machine, mut entry: Value) -> String {
    let path = machine.work.join("../transcript.jsonl");
    entry["timestamp"] = now().rfc3339().into();
    writeln!(std::fs::File::options().create(true).append(true).open(&path).unwrap(), "{entry}").unwrap();
    path.display().to_string()
}

#[test]
fn a_night_tells_a_person_once_of_a_long_limit_and_wakes_the_session_only_after_the_reset() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    laptop.ctl("up --nudge").ok();
    let tmux = Tmux::start(&laptop, "sleep 600");
    let agent = Agent::start(&laptop, &tmux, "ada", "");
    let transcript = record(&laptop, json!({ "type": "user" }));
    let meet_limit = |resets_in: &str| {
        let message = format!("You've hit your limit · resets in {resets_in}");
        let fields = json!({ "error": "rate_limit", "last_assistant_message": message, "transcript_path": transcript });
        laptop.write("../failure", format!(",{}", fields.to_string().trim_matches(['{', '}'])));
        agent.enter("limit");
    };
    meet_limit("5h");
    until(|| listed(&laptop, "ada")["limited"] == true);

    // The transcript's exact reset takes the place of the message's.
    let exact = now().0 / 1_000 + 4 * 3_600;
    record(&laptop, json!({ "type": "assistant", "quotaLimits": { "resetsAt": exact } }));
    let until_when = WallTime(exact * 1_000).rfc3339();
    let shown = eventually(|| listed(&studio, "ada"), |session| session["limited_until"] == until_when);
    assert_eq!((&shown["state"], &shown["reset_is_stated"]), (&json!("idle"), &json!(true)));
    studio.ctl("board").ok().says(&format!("limited until {}", until_when[..16].replace('T', " ")));
    studio.ctl("nudge ada").exits(3).says("it is limited until");

    studio.ctl(&format!("night --for 9h --idle-after 1s -m 'drain the queue' {NOTIFY}")).ok();
    let notified = eventually(|| lines_of(&studio, "notified"), |lines| !lines.is_empty());
    assert_holds(&notified[0], &[&until_when, "ada@laptop is limited until"]);
    assert_eq!(agent.nudges(), 0);

    let reset = WallTime(now().0 + 3_000);
    meet_limit("3s");
    until(|| agent.nudges() == 1);
    assert!(now() >= reset, "it was nudged before the reset");
    assert_eq!(agent.is("working")["limited"], false);
    assert_holds(&agent.log("told"), &["should be over", "> drain the queue"]);
    assert_eq!((lines_of(&studio, "notified").len(), events(&studio, "stall_unmended").len()), (1, 1));
}

#[test]
fn a_push_that_runs_into_a_limit_is_not_one_of_the_40() {
    let alone = World::new().node("alone");
    let agent = Claude::start(&alone, "s-1");
    alone.ctl("night --for 9h -m 'drain the queue'").ok();
    let is_pushed = || agent.event("Stop", json!({}))["decision"] == "block";
    for _ in 0..3 {
        assert!(is_pushed());
        agent.event("StopFailure", json!({ "error": "server_error" }));
        alone.ctl("board").ok().says("limited, to be tried again at");
        agent.event("UserPromptSubmit", json!({}));
    }
    assert_eq!((0..42).take_while(|_| is_pushed()).count(), 40);
}

#[test]
fn a_stall_that_no_nudge_mends_is_announced_once_however_many_duties_fire_and_how_often() {
    let alone = World::new().node("alone");
    let agent = Claude::start(&alone, "s-1");
    agent.event("Notification", json!({ "notification_type": "permission_prompt" }));
    alone.ctl("night --for 9h --idle-after 1s").ok();
    alone.ctl(&format!("duty add own --watch {} --idle-after 1s", agent.name)).ok();
    until(|| events(&alone, "duty_fired").len() >= 4);
    let announced = events(&alone, "stall_unmended");
    assert_eq!(announced.len(), 1);
    assert!(text(&announced[0]["text"]).starts_with(&format!("{}@alone has been waiting", agent.name)));
}

#[test]
fn esc_at_a_permission_prompt_leaves_the_session_idle() {
    let alone = World::new().node("alone");
    let agent = Claude::start(&alone, "s-1");
    let transcript = record(&alone, json!({ "type": "assistant" }));
    agent.event("PreToolUse", json!({ "tool_name": "Bash", "transcript_path": transcript }));
    agent.event("Notification", json!({ "notification_type": "permission_prompt" }));
    let content = json!([{ "type": "text", "text": "[Request interrupted by user for tool use]" }]);
    record(&alone, json!({ "type": "user", "message": { "content": content } }));

    let shown = eventually(|| listed(&alone, &agent.name), |session| session["state"] == "idle");
    assert_eq!((&shown["reason"], &shown["limited"]), (&json!("interrupted"), &json!(false)));
}

#[test]
fn codex_is_limited_by_its_own_record_whose_words_stay_out_of_the_mesh() {
    let alone = World::new().node("alone");
    let transcript = record(&alone, json!({ "type": "session_meta" }));
    let event = |name: &str| json!({ "hook_event_name": name, "session_id": "c", "transcript_path": transcript });
    let name = name_in(&context(&hook(&alone, "codex", event("SessionStart"))));
    hook(&alone, "codex", event("UserPromptSubmit"));
    let error = json!({ "message": "A secret. Try again in 2 hours.", "codex_error_info": "usage_limit_exceeded" });
    record(&alone, json!({ "type": "event_msg", "payload": { "type": "task_complete", "error": error } }));

    let shown = eventually(|| listed(&alone, &name), |session| session["limited"] == true);
    assert_eq!((&shown["reason"], &shown["reset_is_stated"]), (&json!("error rate_limit"), &json!(true)));
    hook(&alone, "codex", event("Stop"));
    assert_eq!(listed(&alone, &name)["limited"], false, "a turn that ends well ends the limit");
}

#[test]
fn a_night_names_a_codex_whose_hooks_come_from_its_background_server() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash", "python3"]) else { return };
    let alone = world.machine("alone").started("--nudge");
    let tmux = Tmux::start(&alone, "sleep 600");
    for (name, leaves_terminal) in [("served", "os.setsid()"), ("direct", "")] {
        let event = json!({ "hook_event_name": "SessionStart", "session_id": name });
        let script = format!(
            "import os, subprocess, sys\n{leaves_terminal}\n\
             subprocess.run('meshctl hook codex --timeout 50s'.split(), input=b'{event}')\nsys.stdin.read()\n"
        );
        alone.write(&format!("../{name}.py"), script);
        let line = format!("sleep 600 | MESH_SESSION={name} python3 ../{name}.py");
        tmux.call(&["new-window", "-d", &line]).ok();
        until(|| listed(&alone, name)["state"] == "idle");
    }

    let warnings = alone.ctl("night --for 9h").json()["warnings"].clone();
    assert_eq!(list(&warnings).len(), 1, "{warnings}");
    assert_holds(&text(&warnings[0]), &["served@alone cannot be woken", "codex --no-daemon"]);
}

#[test]
fn gemini_is_limited_by_its_dialog_and_told_to_keep_trying_after_the_reset() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash", "python3"]) else { return };
    let alone = world.machine("alone").started("--nudge");
    alone.write("../gemini", GEMINI);
    alone.ctl("night --for 9h").ok();
    // A shell is not taken for a client's process.
    let _tmux = Tmux::start(&alone, r#"python3 -c "import os; os.system('bash ../gemini')""#);

    eventually(|| lines_of(&alone, "pressed"), |keys| keys == &["1"]);
    until(|| listed(&alone, "gem")["state"] == "working");
    assert_holds(&text(&events(&alone, "duty_fired")[0]["text"]), &["should be over", "error rate_limit"]);
    assert_eq!(events(&alone, "stall_unmended"), Vec::<Value>::new());
}

#[test]
fn a_night_does_not_push_a_gemini_whose_turn_ended_on_a_limit() {
    let alone = World::new().node("alone");
    alone.ctl("night --for 9h -m 'drain the queue'").ok();
    let transcript = record(&alone, json!({ "type": "user" }));
    let end = json!({
        "hook_event_name": "AfterAgent",
        "session_id": "g",
        "prompt_response": "[no response text]",
        "transcript_path": transcript,
    });
    assert_eq!(hook(&alone, "gemini", end.clone())["decision"], "deny", "it only had nothing to say");

    record(&alone, json!({ "type": "error", "content": "[API Error: You have exhausted your daily quota.]" }));
    assert_eq!(hook(&alone, "gemini", end), Value::Null);
    alone.ctl("board").ok().says("limited, to be tried again at");
}

#[test]
fn a_gemini_that_switches_model_under_a_new_id_is_the_same_session_and_no_longer_limited() {
    let alone = World::new().node("alone");
    let transcript =
        record(&alone, json!({ "type": "error", "content": "[API Error: You have exhausted your quota]" }));
    let event = |name: &str, id: &str, response: &str| {
        let fields = json!({ "hook_event_name": name, "session_id": id, "prompt_response": response, "transcript_path": transcript });
        hook(&alone, "gemini", fields)
    };
    let name = name_in(&context(&event("SessionStart", "g-1", "")));
    event("AfterAgent", "g-1", "[no response text]");
    assert_eq!(listed(&alone, &name)["limited"], true);

    event("AfterAgent", "g-2", "Done.");
    let board = alone.board();
    let agents = list(&board["sessions"]).iter().filter(|session| session["client"] == "gemini");
    let shown: Vec<_> = agents.map(|session| (text(&session["name"]), session["limited"] == true)).collect();
    assert_eq!(shown, [(name, false)]);
}
