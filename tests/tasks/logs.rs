use std::fs;

use crate::support::*;

/// Has a worker that runs `script` fail the one ready task.
fn fail_with(machine: &Machine, script: &str) {
    machine.ctl("supervise --drain --retries 0 -- sh -c").arg(format!("{script}; exit 1")).run();
}

#[track_caller]
fn error_of(machine: &Machine, id: u64, exit: i32) -> String {
    text(&machine.ctl(&format!("task log {id}")).json_exits(exit)["error"]["code"])
}

#[test]
fn a_log_is_read_from_its_holders_node_unless_that_opts_out_or_is_away() {
    let world = World::new();
    let [laptop, studio] = world.mesh(["laptop", "studio"]);
    let id = laptop.add_task("parse");
    assert_eq!(error_of(&laptop, id, 1), "no_log");
    fail_with(&studio, r"printf 'it \033[2J%s\n' broke");

    let shown = laptop.ctl("task log 1").ok().says(r"it \u{1b}[2Jbroke");
    assert!(!shown.out.contains('\x1b'));
    let log = laptop.ctl("task log 1").json();
    assert_eq!((text(&log["node"]), &log["truncated"]), ("studio".into(), &false.into()));
    assert_eq!(text(&log["text"]), fs::read_to_string(studio.home.join("tasks/1/log")).unwrap());

    assert_eq!(studio.ctl("up --no-share-logs").json()["share_logs"], false);
    studio.ctl("down").ok();
    laptop.ctl("task log 1").exits(4).says("studio last held task 1, and does not answer");
    studio.ctl("up").ok();
    laptop.complete_board();
    assert_eq!(error_of(&laptop, id, 1), "log_not_shared");
    studio.ctl("task log 1").ok().says("broke");

    studio.ctl("up --share-logs").ok();
    laptop.ctl("task log 1").ok().says("broke");
}

#[test]
fn only_the_bounded_end_of_a_held_tasks_own_file_is_read() {
    let world = World::new();
    let [laptop, studio] = world.mesh(["laptop", "studio"]);
    let [held, untaken] = ["held", "untaken"].map(|title| laptop.add_task(title));
    studio.by("ada", &format!("task take {held}")).ok();
    assert_eq!(error_of(&laptop, held, 1), "no_log");

    studio.sh(r#"cd "$MESH_HOME"; mkdir -p tasks/1 tasks/2; seq 500000 > tasks/1/log; echo stray > tasks/2/log"#).ok();
    assert_eq!(error_of(&laptop, untaken, 1), "no_log");
    assert_eq!(error_of(&laptop, 3, 1), "no_such_task");
    assert_eq!(laptop.ctl("task log 1 --lines 2").ok().says("earlier lines are in").out, "499999\n500000\n");
    // 64 KiB hold 9,362 whole lines of seven bytes.
    let end = laptop.ctl("task log 1").ok().out;
    assert_eq!((end.lines().count(), end.lines().next()), (9_362, Some("490639")));

    for replacement in ["ln -s ../2/log log", "mkfifo log"] {
        studio.sh(&format!(r#"cd "$MESH_HOME/tasks/1"; rm log; {replacement}"#)).ok();
        laptop.ctl("task log 1").exits(4).says("not a regular file");
    }
}

#[test]
fn a_node_that_does_not_share_logs_keeps_its_workers_last_words_too() {
    let alone = World::new().node("alone");
    let id = alone.add_task("parse");
    fail_with(&alone, "echo public words");
    assert!(text(&alone.task(id)["last_words"]).contains("public words"));

    alone.ctl("up --no-share-logs").ok();
    alone.ctl("task retry 1").ok();
    fail_with(&alone, "echo private words");
    alone.ctl("task log 1").ok().says("private words");
    let shared = alone.sh("meshctl task show 1 --json; meshctl board --json; meshctl backup ../copy; cat ../copy").ok();
    assert!(!shared.out.contains("private"), "{}", shared.out);
}
