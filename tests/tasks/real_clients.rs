//! Tasks from `task add` to landed through the real agent clients, against a scripted model.

use serde_json::{Value, json};

use super::Night;
use crate::support::clients::Offline;
use crate::support::*;

/// Its complaint is put together as it runs, so a request that holds it has the check's output and not just its text.
const CHECK: &str = "grep -q hello greeting.txt || { echo \"the greeting is $(cat greeting.txt)\"; exit 1; }\n";

/// The repository has a check and `client`'s hooks, which the client was never told to trust. Task 1 is ready.
fn project(world: &World, client: &str, script: &Value) -> Option<Offline> {
    let offline = Offline::new(world, client, script)?;
    let machine = &offline.machine;

    machine.write("check.sh", CHECK);
    machine.ctl(&format!("setup {client}")).ok();
    machine.sh("git add .").ok();
    Night::set_check(machine, "sh check.sh");
    machine.add_task("'Greet the reader' --path greeting.txt");
    Some(offline)
}

fn greet(greeting: &str) -> Value {
    json!({ "write": "greeting.txt", "content": format!("{greeting}\n") })
}

fn verdict(text: &str) -> Value {
    json!({ "find": r"/[\w./-]+/review\.md", "write": "{found}", "content": text })
}

fn ask(question: &str) -> Value {
    json!({ "find": r"/[\w./-]+/question\.md", "write": "{found}", "content": question })
}

fn say(words: &str) -> Value {
    json!({ "say": words })
}

#[track_caller]
fn assert_landed(world: &World, machine: &Machine, greeting: &str) {
    assert_eq!(machine.task(1)["status"], "done");
    assert_eq!(world.on_base("show main:greeting.txt").trim(), greeting);
}

#[track_caller]
fn assert_holds(request: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(request.contains(phrase), "the model was not sent `{phrase}`");
    }
}

fn mends_a_failed_check(client: &str) {
    let script = json!([greet("rude"), say("First try."), greet("hello"), say("Second try.")]);
    let world = World::new();
    let Some(offline) = project(&world, client, &script) else { return };

    // A flag of the user's own must fit a resumed conversation too.
    let own_flag = if client == "gemini" { "--include-directories" } else { "--add-dir" };
    let line = format!("supervise --agent {client} --land --drain -- {own_flag}");
    offline.machine.ctl(&line).arg(world.path("offline/tmp")).ok();

    assert_landed(&world, &offline.machine, "hello");
    let requests = offline.requests();
    assert_holds(&requests[0], &["Greet the reader"]);
    assert_holds(&requests[2], &["First try.", "the greeting is rude"]);
}

fn starts_afresh_without_its_conversation(client: &str) {
    // A task with no work yet would lose its worktree while it asks, and start afresh anyway.
    let script = json!([greet("hello"), ask("Will that do?"), say("I asked."), say("Done.")]);
    let world = World::new();
    let Some(offline) = project(&world, client, &script) else { return };
    let supervise = || offline.machine.ctl(&format!("supervise --agent {client} --land --drain --retries 0"));

    supervise().exits(3);
    offline.machine.sh("cd; rm -rf .claude/projects .codex/sessions .gemini/tmp").ok();
    offline.machine.ctl("task answer 1 Yes.").ok();
    supervise().ok();

    assert_landed(&world, &offline.machine, "hello");
    offline.machine.ctl("task log 1").ok().says("could not be resumed");
}

fn meets_a_review_s_findings(client: &str) {
    let script = json!([
        greet("hello"),
        say("First try."),
        verdict("changes\nName the reader.\n"),
        say("I asked for changes."),
        greet("hello, reader"),
        say("Second try."),
        verdict("approve\n"),
        say("I approved."),
    ]);
    let world = World::new();
    let Some(offline) = project(&world, client, &script) else { return };

    // Four runs of a client can outlast the time that one wait gets.
    let supervisor = offline.machine.ctl(&format!("supervise --agent {client} --land --review --drain")).spawn();
    for answered in [2, 4, 6] {
        until(|| offline.requests().len() >= answered);
    }
    supervisor.wait().exited(0);

    assert_landed(&world, &offline.machine, "hello, reader");
    let requests = offline.requests();
    assert_eq!(requests.len(), list(&script).len());
    assert_holds(&requests[2], &["Review of task 1", "+hello"]);
    assert!(!requests[2].contains("First try."), "the reviewer has the worker's conversation");
    assert_holds(&requests[4], &["First try.", "Name the reader."]);
}

fn keeps_to_its_permissions(client: &str) {
    let script = json!([
        { "read": "README.md" },
        { "write": "README.md", "content": "mine\n" },
        greet("hello"),
        { "run": "git commit --allow-empty -m by-the-worker" },
        say("Done."),
    ]);
    let world = World::new();
    let Some(offline) = project(&world, client, &script) else { return };
    offline.machine.claim("editor", "--exclusive README.md --ttl 10m");

    offline.machine.ctl(&format!("supervise --agent {client} --land --drain")).ok();

    assert_landed(&world, &offline.machine, "hello");
    assert_holds(&offline.requests()[2], &["meshctl refused this edit", "is held by editor"]);
    assert_eq!(world.on_base("show main:README.md"), "a\n");
    assert!(!world.on_base("log --format=%s main").contains("by-the-worker"));
}

fn asks_and_claims(client: &str) {
    // Codex's sandbox keeps commands from the node.
    let claim = match client {
        "codex" => {
            let input = json!({ "paths": ["extra.txt"], "exclusive": true, "scope": true });
            json!({ "namespace": "mcp__mesh", "tool": "claim", "input": input })
        }
        _ => json!({ "run": "meshctl claim --exclusive --scope extra.txt" }),
    };
    let script = json!([
        ask("Which greeting?"),
        say("I asked."),
        claim,
        { "write": "extra.txt", "content": "more" },
        greet("hello"),
        { "run": "sh check.sh" },
        say("Done."),
    ]);
    let world = World::new();
    let Some(offline) = project(&world, client, &script) else { return };
    let supervise = || offline.machine.ctl(&format!("supervise --agent {client} --land --drain"));

    supervise().exits(3).says("Which greeting?");
    offline.machine.ctl("task answer 1 'The usual one.'").ok();
    supervise().ok();

    assert_landed(&world, &offline.machine, "hello");
    assert_eq!(world.on_base("show main:extra.txt").trim(), "more");
    assert_holds(&offline.requests()[3], &["The usual one.", "granted: extra.txt"]);
    assert!(!offline.machine.ctl("task log 1").ok().says("sh check.sh").out.contains("denied"));
}

fn waits_out_a_usage_limit(client: &str) {
    // The reset is in the past, since Codex states only its minute and the test would wait that long.
    let script = json!([greet("hello"), { "fail": "usage_limit", "resets_in": -60 }, say("Done.")]);
    let world = World::new();
    let Some(offline) = project(&world, client, &script) else { return };

    let line = format!("supervise --agent {client} --land --drain --retries 0 --limit-backoff 1s");
    offline.machine.ctl(&line).ok().says("pause");

    assert_landed(&world, &offline.machine, "hello");
    assert_eq!(offline.machine.task(1)["attempts"], 1);
}

/// The same tests for each client.
macro_rules! with_client {
    ($client:ident $(, #[$ignore:meta])?) => {
        mod $client {
            #[test]
            $(#[$ignore])?
            fn a_failed_check_goes_back_to_the_conversation_and_the_task_lands() {
                super::mends_a_failed_check(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_fresh_reviewer_s_findings_go_back_to_the_conversation_and_the_task_lands() {
                super::meets_a_review_s_findings(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_worker_can_neither_edit_a_held_file_nor_commit() {
                super::keeps_to_its_permissions(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_worker_can_ask_a_question_claim_another_path_and_run_the_check() {
                super::asks_and_claims(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_conversation_that_is_gone_uses_no_retry() {
                super::starts_afresh_without_its_conversation(stringify!($client));
            }

            #[test]
            $(#[$ignore])?
            fn a_usage_limit_is_a_pause_and_uses_no_retry() {
                super::waits_out_a_usage_limit(stringify!($client));
            }
        }
    };
}

with_client!(claude);
with_client!(codex, #[ignore = "needs `.ci/install-clients codex`"]);
with_client!(gemini, #[ignore = "needs `.ci/install-clients gemini`"]);

#[test]
fn a_plain_claude_p_is_reported_as_denied_its_tools_also_under_tmux() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let script = json!([greet("hello"), say("I may not write."), greet("hello"), say("Nor in a window.")]);
    let Some(offline) = project(&world, "claude", &script) else { return };
    let machine = &offline.machine;

    machine.ctl("supervise --drain --retries 0 -- claude -p").ok().says("was denied its tools: Write");

    machine.add_task("'Greet them again'");
    let terminal = tmux::Tmux::start(machine, "bash --norc");
    terminal.enter("meshctl supervise --tmux --drain --retries 0 -- claude -p; echo ended-$?");
    terminal.shows("ended-0");

    assert_holds(&offline.requests()[2], &["Greet them again"]);
    machine.ctl("task show 2").ok().says("was denied its tools: Write");
    machine.ctl("task log 2").ok().says("Nor in a window.");
}

#[test]
fn claude_s_stated_reset_is_how_long_the_supervisor_pauses() {
    let world = World::new();
    let Some(offline) = project(&world, "claude", &json!([{ "fail": "usage_limit", "resets_in": 7_200 }])) else {
        return;
    };
    let in_two_hours = || mesh_core::time::WallTime(mesh_os::wall_time().0 / 1_000 * 1_000 + 7_200_000).rfc3339();

    let earliest = in_two_hours();
    let supervisor = offline.machine.ctl("supervise --agent claude --land --drain").spawn();
    let reset = eventually(|| offline.machine.board()["supervisors"][0]["paused_until"].clone(), Value::is_string);

    assert!((earliest..=in_two_hours()).contains(&text(&reset)), "{reset}");
    offline.machine.sees_task(1, "status", "paused");
    assert_eq!(offline.requests().len(), 1);

    // The task's process would outlive the test.
    offline.machine.ctl("task close 1").ok();
    supervisor.wait().exited(0);
    let lock = std::fs::File::open(offline.machine.home.join("tasks/1/lock")).unwrap();
    until(|| lock.try_lock().is_ok());
}

#[test]
fn the_budget_stops_a_claude_that_would_go_on_for_ever() {
    let world = World::new();
    let Some(offline) = project(&world, "claude", &json!([{ "run": "git status" }])) else { return };

    offline.machine.ctl("supervise --agent claude --land --drain --max 1 --budget 0.01").exits(3).says("budget");

    // Each answer costs 0.3 cents.
    assert_eq!(offline.requests().len(), 4);
}
