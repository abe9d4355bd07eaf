//! The hooks inside the real agent clients, against a scripted model.

use serde_json::{Value, json};

use super::client::assert_holds;
use super::conflicts::{sees_change, world_with};
use crate::support::clients::Offline;
use crate::support::tmux::Tmux;
use crate::support::*;

/// The client runs as the session `agent`, with meshctl's hooks, and asks nobody's permission.
fn project(world: &World, client: &str, script: &Value) -> Option<Offline> {
    let mut offline = Offline::new(world, client, script)?;
    offline.machine.ctl(&format!("setup {client}")).ok();
    offline.machine.sh("git add .; git commit -qm hooks; git push -q").ok();
    offline.trust_checkout();
    offline.machine.environment.push(("MESH_SESSION".into(), "agent".into()));
    Some(offline)
}

fn one_turn(offline: &Offline, client: &str) {
    let line = match client {
        "claude" => "claude -p Begin. --allowedTools Bash Edit Write",
        "codex" => "codex exec -s danger-full-access --dangerously-bypass-hook-trust Begin.",
        _ => "gemini --yolo -p Begin.",
    };
    offline.machine.sh(line).ok();
}

/// What was added to the conversation for each request: the result of the step before it, and what hooks said.
fn news(offline: &Offline) -> Vec<String> {
    let conversation = |request: &String| {
        let request: Value = serde_json::from_str(request).unwrap();
        ["messages", "input", "contents"].iter().find_map(|field| request[field].as_array().cloned()).unwrap()
    };
    let mut known = 0;
    let added = |all: Vec<Value>| json!(all[std::mem::replace(&mut known, all.len()).min(all.len())..]).to_string();
    offline.requests().iter().map(conversation).map(added).collect()
}

fn is_guarded(client: &str) {
    let world = world_with("");
    let script = json!([
        { "write": "src/held.rs", "content": "mine\n" },
        { "run": "cd src && sed -i s/b/mine/ lib.rs" },
        { "run": "cat src/lib.rs; meshctl send --session rival agent 'the schema has landed'" },
        { "run": "sh ../script" },
        { "run": "sed -i 's/line 10;/mine/' f.txt" },
        { "run": "sed -i 's/line 10;/mine/' f.txt" },
        { "say": "Done." },
    ]);
    let Some(offline) = project(&world, client, &script) else { return };
    let machine = &offline.machine;
    machine.write("../script", "echo hidden > src/hidden.rs; exit 1");
    machine.sh("git worktree add -q ../tree; sed -i 's/line 10;/theirs/' ../tree/f.txt").ok();
    sees_change(machine, 10);
    machine.claim("rival", "-x src/ --ttl 10m");

    one_turn(&offline, client);

    let news = news(&offline);
    assert_holds(&news[1], &["meshctl refused this edit", "held by rival"]);
    assert_holds(&news[2], &["meshctl refused this edit", "held by rival"]);
    assert_holds(&news[3], &["from rival@offline"]);
    assert_holds(&news[4], &["src/hidden.rs changed while that command ran"]);
    assert_holds(&news[5], &["stopped this edit once", "f.txt, line 10: changed by"]);
    assert!(!news[6].contains("meshctl"), "{}", news[6]);
    assert_eq!(machine.sh("git status --short").ok().out, " M f.txt\n?? src/hidden.rs\n");

    let last = offline.requests().pop().unwrap();
    assert_eq!(last.matches("meshctl coordinates the sessions").count(), 1, "it is briefed once");
    if client == "gemini" {
        let request: Value = serde_json::from_str(&last).unwrap();
        let tools = list(&request["tools"][0]["functionDeclarations"]).iter();
        let ours: Vec<_> = tools.filter(|tool| text(&tool["name"]).starts_with("mcp_mesh_")).collect();
        let bytes = json!(ours).to_string().len();
        assert!(ours.len() > 10 && bytes <= 6_400, "{} tools take {bytes} bytes", ours.len());
    }
}

fn keeps_a_worker_in_its_worktree(client: &str) {
    let world = world_with("check = 'true'\n");
    let stray = world.path("offline/work/stray.txt");
    let script =
        json!([{ "write": stray, "content": "x\n" }, { "write": "own.txt", "content": "x\n" }, { "say": "Done." }]);
    let Some(mut offline) = project(&world, client, &script) else { return };
    offline.machine.environment.pop();
    offline.machine.add_task("Write");

    offline.machine.ctl(&format!("supervise --agent {client} --land --drain")).ok();

    // Gemini CLI refuses it before any hook runs.
    let refusal = if client == "gemini" { "Path not in workspace" } else { "lies in another checkout" };
    assert_holds(&news(&offline)[1], &[refusal, "work.tasks/task-1"]);
    assert!(!stray.exists());
}

fn goes_on_during_a_night(client: &str) {
    let world = World::new();
    let script = json!([{ "say": "I stop here." }, { "say": "I went on." }]);
    let Some(offline) = project(&world, client, &script) else { return };
    offline.machine.by("lead", "night --for 1h -m 'keep the parser going'").ok();

    one_turn(&offline, client);

    assert_holds(&news(&offline)[1], &["a night is on", "keep the parser going"]);
}

fn is_nudged_in_tmux(client: &str) {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux"]) else { return };
    let Some(offline) = project(&world, client, &json!([{ "say": "Resting." }])) else {
        return;
    };
    let machine = &offline.machine;
    machine.ctl("up --nudge").ok();
    let line = match client {
        "claude" => "claude Begin.",
        "codex" => "codex --no-daemon --dangerously-bypass-hook-trust Begin.",
        _ => "gemini -i Begin.",
    };
    let terminal = Tmux::start(machine, line);
    terminal.shows("Resting.");
    machine.by("lead", "wait agent --until idle").ok();

    // The client draws its prompt a moment after its turn has ended.
    eventually(|| machine.by("lead", "nudge agent -m 'the schema has landed'").run(), |nudged| nudged.code == 0);

    until(|| {
        offline
            .requests()
            .iter()
            .any(|sent| sent.contains("read your messages") && sent.contains("the schema has landed"))
    });
}

macro_rules! with_client {
    ($client:ident $(, #[$ignore:meta])?) => {
        mod $client {
            #[test]
            $(#[$ignore])?
            fn edits_and_commands_are_refused_stopped_or_caught_and_messages_arrive() {
                super::is_guarded(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_worker_is_refused_in_the_root_checkout() {
                super::keeps_a_worker_in_its_worktree(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn the_stop_hook_sends_it_back_to_work_during_a_night() {
                super::goes_on_during_a_night(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_nudge_in_tmux_wakes_it() {
                super::is_nudged_in_tmux(stringify!($client));
            }
        }
    };
}

with_client!(claude);
with_client!(codex, #[ignore = "needs `.ci/install-clients codex`"]);
with_client!(gemini, #[ignore = "needs `.ci/install-clients gemini`"]);
