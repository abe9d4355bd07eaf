//! Statuses as people see them: in replies, in lists and on the board.

use rustix::process::Signal;
use serde_json::json;

use crate::agents::client::{Claude, assert_holds};
use crate::support::*;

#[test]
fn a_question_is_never_folded_away_and_its_answer_reaches_the_asker() {
    let alone = World::new().node("alone");
    alone.ctl("task import - --ready").input("- [ ] filler\n".repeat(12)).ok();
    alone.ctl("task ask 12").arg("UTC?\n\x1b[2Jor local").ok().says(r"task 12 (filler) asks: UTC? \u{1b}[2Jor local");
    for view in ["board", "task list"] {
        let shown = alone.ctl(view).ok().out;
        assert_holds(&shown, &["asking", "UTC?", "next: meshctl task answer 12 TEXT", "no supervisor runs for 11"]);
    }
    alone.ctl("task show 12").ok().says("asks:\n  > UTC?\n  > \\u{1b}").says("`meshctl task answer 12 TEXT`");
    alone.ctl("task take 12").exits(3).says("waits for the answer");
    alone.ctl("task answer 12 UTC").ok().says("is ready");
    alone.ctl("task answer 12 UTC").exits(1).says("has its answer");

    alone.by("ada", "task take 1").ok();
    alone.write("half.txt", "half");
    let asked = alone.by("ada", "task ask 1 why").json();
    assert_eq!([&asked["task"]["state"], &asked["task"]["status"]], ["taken", "asking"]);
    alone.by("bo", "task answer 1 because").ok();
    alone.is_told("ada", "has an answer: because");
}

#[test]
fn a_waiting_take_wakes_when_a_deferral_ends() {
    let alone = World::new().node("alone");
    let id = alone.add_task("later");
    alone.ctl("task defer 1 --for 8h").ok().says("task 1 (later) is deferred until 2");
    assert_eq!([&alone.task(id)["state"], &alone.task(id)["status"]], ["ready", "deferred"]);
    alone.ctl("board").ok().says("deferred until 2");
    alone.ctl("task take").exits(3).says("is deferred until");
    alone.ctl("task retry 1").ok().says("is ready");

    alone.ctl("task defer 1 --for 2s").ok();
    assert_eq!(alone.by("ada", "task take --wait --timeout 60s").json()["task"]["id"], id);
}

#[test]
fn a_parent_shows_its_children_and_closes_with_them() {
    let alone = World::new().node("alone");
    let parent = alone.add_task("whole");
    let children = ["one", "two"].map(|title| alone.add_task(&format!("{title} --parent {parent}")));
    alone.ctl("task show 1").ok().says("children: 2, 3").says("status: blocked");
    alone.ctl("task list").ok().says("one · part of task 1").says("closes with its children");
    children.into_iter().for_each(|id| drop(alone.ctl(&format!("task close {id}")).ok()));
    let closed = alone.task(parent);
    assert_eq!([&closed["status"], &closed["reason"]], ["closed", "its children are closed"]);
}

#[test]
fn a_failed_task_does_not_look_like_a_draft_and_can_be_retried() {
    let alone = World::new().node("alone");
    alone.add_task("hard");
    alone.ctl("supervise --drain --retries 0 -- false").run();
    for view in ["board", "task list"] {
        let shown = alone.ctl(view).ok().says("failed").says("next: meshctl task retry 1").out;
        assert!(!shown.contains("draft"), "{shown}");
    }
    alone.ctl("task take").exits(3).says("task 1 (hard) has failed").says("meshctl task retry 1");
    alone.ctl("task retry 1").ok().says("task 1 (hard) is ready");
}

#[test]
fn dead_sessions_with_no_work_share_a_line_of_the_board_and_stay_in_its_json() {
    let alone = World::new().node("alone");
    let agents = ["one", "two", "three"].map(|id| Claude::start(&alone, id));
    alone.add_task("held");
    agents[2].shell("task take").ok();
    agents.iter().for_each(|agent| agent.process.signal(Signal::KILL));
    let dead = || list(&alone.board()["sessions"]).iter().filter(|session| session["state"] == json!("dead")).count();
    eventually(dead, |dead| *dead == 3);

    let board = alone.ctl("board").ok().says("2 sessions").says("no claim, task or unlanded change").out;
    let (_, sessions) = board.split_once("Sessions: 3 dead").unwrap();
    assert_eq!(agents.map(|agent| sessions.contains(&agent.name)), [false, false, true], "{board}");
}

#[test]
fn two_lines_with_one_url_are_not_merged_in_silence() {
    let alone = World::new().node("alone");
    let line = |title: &str| format!("{{\"title\":\"{title}\",\"url\":\"https://example.invalid/spec\"}}\n");
    alone.ctl("task import -").input(line("login") + &line("logout")).exits(1).says("line 2").says("nothing was added");
    alone.ctl("task import -").input(line("login")).ok();
    alone.ctl("task import -").input(line("logout")).ok().says("a task with another title");
}
