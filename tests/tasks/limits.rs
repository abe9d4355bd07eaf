//! Usage limits, budgets, and workers that hang.

use serde_json::Value;

use super::{Night, supervise};
use crate::support::*;

fn supervisor_on(machine: &Machine, node: &str) -> Value {
    list(&machine.board()["supervisors"]).iter().find(|listed| listed["node"] == node).cloned().unwrap_or_default()
}

#[test]
fn a_limit_pauses_every_worker_and_uses_no_retry_and_one_worker_tries_first() {
    let Night { world, alone } = Night::with_check("true");
    let ids = [1, 2, 3, 4].map(|file| alone.add_task(&format!("t --path f{file}")));
    // Only a worker that starts after a pause finds `paused`, and two of those at once find `trying`.
    let script = r#"if [ -e "$HOME/reset" ]; then touch "f$MESH_TASK"; exit; fi
        if [ -e "$HOME/paused" ]; then mkdir "$HOME/trying" || touch "$HOME/together"; sleep 0.3; rmdir "$HOME/trying"; echo >> "$HOME/tries"; fi
        echo "API Error: Repeated 529 Overloaded errors"; exit 1"#;
    let supervisor = supervise(&alone, "--land --drain --retries 0 --limit-backoff 300ms", script);
    until(|| ids[..3].iter().all(|id| alone.task(*id)["status"] == "paused"));
    world.sh("touch alone/paused").ok();
    until(|| std::fs::read(world.path("alone/tries")).is_ok_and(|tries| tries.len() >= 2));
    world.sh("touch alone/reset").ok();

    supervisor.wait().exited(0).says("Overloaded");
    assert!(!world.path("alone/together").exists());
    assert_eq!(ids.map(|id| alone.task(id)["attempts"].as_u64()), [Some(1); 4]);
}

#[test]
fn the_board_says_until_when_and_another_machine_takes_over_a_paused_task_with_no_work() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    Night::set_check(&studio, "true");
    let [untouched, begun] = ["untouched", "begun"].map(|name| studio.add_task(&format!("{name} --path {name}")));
    let script = r#"if [ "$MESH_TASK_TITLE" = begun ]; then echo half > begun; else until [ -e ../task-2/begun ]; do sleep 0.1; done; fi; exit 75"#;
    let limited = supervise(&studio, "--land --limit-backoff 20m", script);
    let paused = [untouched, begun].map(|id| laptop.sees_task(id, "status", "paused"));
    let shown = eventually(|| supervisor_on(&laptop, "studio"), |shown| shown["state"] == "paused");
    assert!(shown["paused_until"].is_string() && shown["paused_until"] == paused[0]["until"], "{shown} {paused:?}");

    laptop.ctl("board").ok().says("Supervisors").says(&format!("until {:.19}Z", text(&shown["paused_until"])));

    let _healthy = supervise(&laptop, "--land", r#"touch "$MESH_TASK_TITLE""#);
    assert_eq!(laptop.sees_task(untouched, "status", "done")["node"], "laptop");
    assert_eq!(laptop.task(begun)["status"], "paused");

    drop(limited);
    eventually(|| supervisor_on(&laptop, "studio"), |shown| shown["state"] == "lost");
    laptop.ctl("report").ok().says("studio").says("lost");
    drop(supervise(&studio, "--land", "true").until_it_says("--unpause"));
    studio.ctl("task drop 2 --draft").ok();
}

#[test]
fn an_account_that_no_wait_mends_stops_the_supervisor_and_fails_no_task() {
    let Night { world: _world, alone } = Night::with_check("true");
    let id = alone.add_task("t");
    let flags = "--land --drain --retries 0 --limit-backoff 100ms";
    supervise(&alone, flags, "echo 'Credit balance is too low'; exit 1")
        .wait()
        .exited(1)
        .says("account cannot be used");
    assert_eq!([&alone.task(id)["status"], &supervisor_on(&alone, "alone")["state"]], ["ready", "stopped"]);
    supervise(&alone, flags, "touch f").wait().exited(0);
}

#[test]
fn a_budget_ends_the_night_and_leaves_the_rest_ready() {
    let Night { world: _world, alone } = Night::with_check("true");
    let ids = [(); 3].map(|()| alone.add_task("t"));
    let script = r#"touch "f$MESH_TASK"; echo '{"type":"result","subtype":"success","is_error":false,"result":"ok","total_cost_usd":0.6}'"#;
    supervise(&alone, "--land --max 1 --budget 1", script).wait().exited(3).says("the budget is spent, at $1.20");
    assert_eq!(ids.map(|id| text(&alone.task(id)["status"])), ["done", "done", "ready"]);
    assert_eq!(alone.task(ids[0])["cost_usd"], 0.6);
    assert_eq!(supervisor_on(&alone, "alone")["state"], "stopped");
    alone.ctl("report").ok().says("cost: $1.20");

    supervise(&alone, "--land --drain", "touch free").wait().exited(0);
    alone.ctl("report").ok().says("cost: at least $1.20");
}

#[test]
fn a_worker_that_hangs_is_stopped_with_all_that_it_started_and_its_work_stays() {
    let world = World::new();
    let Some(()) = needs(&world, &["setsid"]) else { return };
    let alone = world.node("alone");
    let [silent, chatty] = ["silent", "chatty"].map(|title| alone.add_task(title));
    let script = r#"echo "$MESH_ATTEMPT" >> half
        if [ "$MESH_TASK_TITLE" = chatty ]; then while :; do printf .; sleep 0.1; done; fi
        (setsid sh -c '[ "$MESH_ATTEMPT" = 2 ] || trap "" TERM; echo $$ >> "$HOME/pids"; sleep 1000' &); sleep 1000"#;
    supervise(&alone, "--drain --retries 1 --silent-after 2s --task-timeout 5s", script).wait().exited(0);

    for (id, cause) in [(silent, "was silent"), (chatty, "timed out")] {
        let task = alone.task(id);
        assert!(task["status"] == "failed" && text(&task["reason"]).contains(cause), "{task}");
        assert_eq!(world.sh(&format!("cat alone/work.tasks/task-{id}/half")).ok().out, "1\n2\n");
    }
    let pids: Vec<u32> = world.sh("cat alone/pids").ok().out.lines().map(|pid| pid.parse().unwrap()).collect();
    assert!(pids.len() == 2 && !pids.iter().any(|pid| is_running(*pid)), "{pids:?}");
}

#[test]
fn what_a_crashed_worker_has_started_is_gone_before_the_next_attempt() {
    let world = World::new();
    let Some(()) = needs(&world, &["setsid"]) else { return };
    let alone = world.node("alone");
    let id = alone.add_task("one");
    let script = r#"if [ "$MESH_ATTEMPT" = 1 ]; then setsid sleep 100 & echo $! > "$HOME/pid"; sleep 0.2; exit 1; fi
        kill -0 "$(cat "$HOME/pid")" || meshctl task close 1"#;
    supervise(&alone, "--drain --retries 1", script).wait().exited(0);
    assert_eq!(alone.task(id)["status"], "closed");
}

#[test]
fn file_changes_hook_events_and_time_in_the_merge_queue_are_not_silence() {
    let Night { world: _world, alone } = Night::with_check("sleep 5");
    let ids = ["files", "hooks", "queue"].map(|title| alone.add_task(title));
    let script = r#"exec >/dev/null 2>&1; case $MESH_TASK_TITLE in
        queue) touch f; git add f; git commit -qm f; meshctl land; exit;;
        files) beat='date > .out; sleep 0.5';;
        hooks) beat='echo "{\"hook_event_name\":\"UserPromptSubmit\",\"session_id\":\"s\"}" | meshctl hook claude; sleep 0.5';;
        esac
        for round in 1 2 3 4 5 6 7 8 9 10; do eval "$beat"; done; rm -f .out; meshctl task close "$MESH_TASK""#;
    supervise(&alone, "--drain --retries 0 --silent-after 4s", script).wait().exited(0);
    assert_eq!(ids.map(|id| text(&alone.task(id)["state"])), ["closed"; 3]);
}

#[test]
fn in_tmux_a_headless_client_gets_its_brief_and_an_interactive_worker_is_ended_and_both_have_a_log() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let alone = world.node("alone");
    let finish = r#"meshctl task close "$MESH_TASK""#;
    alone.write("../bin/claude", format!("#!/bin/sh\ngrep 'Task 1: one' && {finish}\n"));
    alone.write("../bin/chat", format!("#!/bin/sh\ntest -t 0 && echo at-a-terminal && {finish} && sleep 1000\n"));
    alone.sh("chmod +x ../bin/*").ok();
    let terminal = tmux::Tmux::start(&alone, "bash --norc");

    for (title, command, logged) in [("one", "claude -p", "# Task 1: one"), ("two", "chat", "at-a-terminal")] {
        let id = alone.add_task(title);
        terminal.enter(&format!("meshctl supervise --tmux --drain -- ../bin/{command}; echo ended-{title}-$?"));
        terminal.shows(&format!("ended-{title}-0"));
        assert_eq!(alone.task(id)["status"], "closed");
        world.sh(&format!("cat alone/mesh/tasks/{id}/log")).ok().says(logged);
    }
}

#[test]
fn a_worker_that_always_drops_its_task_is_not_started_for_ever() {
    let alone = World::new().node("alone");
    let id = alone.add_task("one");
    supervise(&alone, "--drain --retries 1", "meshctl task drop 1 -m impossible").wait().exited(0);
    let task = alone.task(id);
    assert!(task["status"] == "failed" && text(&task["reason"]).contains("gave it back 2 times"), "{task}");
}
