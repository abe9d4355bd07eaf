//! A task's worktree is prepared before its worker starts, and cleaned up without loss.

use serde_json::json;

use super::clean_up::{COMMIT, drain, in_worktree, with_task};
use crate::support::*;

fn with_settings(world: &World, settings: &str) -> Machine {
    let alone = with_task(world);
    alone.lands(&[
        (".gitignore", ".env\n*.db\n*.log\nnode_modules/\n"),
        (".mesh.toml", &format!("[worktree]\n{settings}")),
    ]);
    alone.write(".env", "SECRET=1\n");
    alone
}

#[test]
fn a_worker_gets_its_files_and_slot_and_nothing_that_preparation_made_keeps_the_worktree() {
    let settings = r#"copy = [".env"]
        link = ["node_modules"]
        setup = "echo PORT=$MESH_PORT >> .env; touch seed.db"
        teardown = "echo $MESH_SLOT > $MESH_ROOT/../torn-down; touch last.db"
        disposable = ["*.log"]"#;
    let alone = with_settings(&World::new(), settings);
    alone.write("node_modules/left-pad/index.js", "");

    let worker = "grep SECRET .env; grep PORT=$MESH_PORT .env; test -e node_modules/left-pad/index.js; touch a.log
        test -z \"$(git status --short)\"; echo $MESH_SLOT > ~/slot";
    drain(&alone, &format!("{worker}; {COMMIT}; meshctl land")).ok().says("is closed");
    assert_eq!(
        alone.sh("ls ../work.tasks; cat ../slot ../torn-down .env; ls node_modules").ok().out,
        "1\n1\nSECRET=1\nleft-pad\n"
    );
}

#[test]
fn an_ignored_file_of_the_workers_is_kept_until_it_is_given_up() {
    let alone = with_settings(&World::new(), "copy = [\".env\"]\nteardown = \"touch ~/torn-down\"");
    let worker = format!("echo precious > results.db; echo MORE=2 >> .env; {COMMIT}; meshctl land");
    drain(&alone, &worker).ok().says("is closed").says("2 ignored files: .env, results.db");

    let kept = &alone.ctl("task clean").json()["kept"][0];
    assert_eq!(json!([kept["task"], kept["files"]]), json!([1, [".env", "results.db"]]));
    in_worktree(&alone, "grep precious results.db; test ! -e ~/torn-down; echo unsaved > notes.txt").ok();

    alone.ctl("task clean 1 --force").ok().says("removed: task 1").says("git stash list");
    assert_eq!(alone.sh("ls ../work.tasks; git branch --list 'task/*'; rm ~/torn-down").ok().out, "");
    assert_eq!(alone.git("show stash^3:notes.txt"), "unsaved");
}

#[test]
fn cleaning_by_force_keeps_an_unmerged_commit_and_a_taken_task() {
    let alone = with_task(&World::new());
    drain(&alone, COMMIT).ok();
    alone.ctl("task clean 1 --force").exits(1).says("is taken");
    alone.ctl("task close 1").ok();
    alone.ctl("task clean --force").ok().says("the unmerged commit");

    alone.git("worktree remove ../work.tasks/task-1");
    assert_eq!(alone.ctl("task clean --force").json()["kept"][0]["branch"], "task/1-one");
    alone.git("push -q origin task/1-one:main");
    assert_eq!(alone.ctl("task clean").json()["removed"][0]["branch"], "task/1-one");
}

#[test]
fn a_setup_that_fails_or_hangs_is_reported_and_uses_no_attempt() {
    let cases = [
        ("setup = \"echo no such package >&2; exit 7\"", "exited with 7"),
        ("setup = \"echo no such package; sleep 600 & echo $! > ~/pid; wait\"\ntimeout = \"1s\"", "was stopped after"),
    ];
    for (settings, how) in cases {
        let alone = with_settings(&World::new(), settings);
        drain(&alone, "touch ~/worked").exits(1).says("no more tasks are taken").says(how).says("no such package");
        let task = alone.task(1);
        assert_eq!(json!([task["state"], task["attempts"]]), json!(["ready", 0]));
        alone.sh("test ! -e ~/worked").ok();
        if let Ok(pid) = alone.sh("cat ~/pid").run().out.trim().parse() {
            until(|| !is_running(pid));
        }

        alone.lands(&[(".mesh.toml", "")]);
        drain(&alone, &format!("{COMMIT}; meshctl land")).ok().says("is closed");
    }
}

#[test]
fn a_commit_in_a_submodule_is_refused_until_it_is_pushed_and_is_never_deleted() {
    let world = World::new();
    let alone = with_task(&world);
    world.sh("git clone -q --bare origin.git library.git").ok();
    alone.sh("git -c protocol.file.allow=always submodule -q add ../library.git library").ok();
    alone.sh("git commit -qm library && git push -q").ok();

    let worker = "test -e library/README.md; git -C library commit -q --allow-empty -m precious; git commit -qam bump";
    drain(&alone, &format!("{worker}; meshctl land")).ok();
    assert_eq!(in_worktree(&alone, "meshctl land --json").json_exits(3)["outcome"], "submodule_not_pushed");

    // Now only the submodule's reflog leads to the commit.
    in_worktree(&alone, "git tag bumped; git reset -q --hard origin/main; git submodule -q update").ok();
    alone.ctl("task close 1").ok();
    alone.ctl("task clean --force").ok().says("another repository");

    in_worktree(&alone, "git -C library push -q origin 'HEAD@{1}:refs/heads/main'; meshctl land bumped").ok();
    alone.ctl("task clean").ok().says("removed: task 1");
}
