use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::supervise;
use crate::support::*;

const COMMIT: &str = r#"echo "$MESH_TASK" > "t$MESH_TASK.txt"; git add .; git commit -qm "task $MESH_TASK""#;

#[test]
fn a_worker_gets_its_brief_and_a_fresh_base_with_its_dependencies_and_leaves_nothing_behind() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    let first = studio.add_task("first --path t1.txt");
    supervise(&studio, "--drain", &format!("{COMMIT}; meshctl land")).wait().exited(0).says("is closed, done in");
    studio.add_task(&format!(
        "'$(touch ../pwned);' --path t2.txt --after {first} --model small --body '`touch ../pwned`'"
    ));
    let script = format!(
        r#"cat > "$HOME/input"; cmp "$HOME/input" "$MESH_BRIEF"; test -e t1.txt; echo "$MESH_TASK_MODEL $MESH_TASK_TITLE" >> "$HOME/input"
        {COMMIT}; meshctl land; meshctl task done "$MESH_TASK" --commit HEAD"#
    );
    supervise(&laptop, "--drain --retries 0", &script).wait().exited(0);
    let input = std::fs::read_to_string(world.path("laptop/input")).unwrap();
    for words in ["`touch ../pwned`", "- t2.txt", &text(&studio.task(first)["commit"]), "small $(touch ../pwned);"] {
        assert!(input.contains(words), "{words} is missing from {input}");
    }
    assert_eq!(
        world.sh("git -C origin.git log --format=%s main; ls laptop/work.tasks").ok().out,
        "task 2\ntask 1\nstart\n"
    );
    assert_eq!(laptop.sh("git branch --list 'task/*'").ok().out, "");
    eventually(
        || each(&laptop.board()["sessions"], "name"),
        |names| names.iter().all(|name| !name.starts_with("task-")),
    );
}

#[test]
fn retries_are_bounded_and_unmerged_work_is_never_removed() {
    let world = World::new();
    let alone = world.node("alone");
    let [idle, dirty, unlanded] = ["idle", "dirty", "unlanded"].map(|title| alone.add_task(title));
    let script = format!(
        r#"echo "$MESH_TASK_TITLE $MESH_ATTEMPT" >> "$HOME/attempts"
        case $MESH_TASK_TITLE in idle) exit 7;; dirty) echo half >> half.txt; kill -9 $$;; *) {COMMIT};; esac"#
    );
    supervise(&alone, "--drain --retries 1", &script)
        .wait()
        .exited(0)
        .says("it failed in 2 attempts")
        .says("is not on the base");
    assert_eq!(world.sh("sort alone/attempts").ok().out, "dirty 1\ndirty 2\nidle 1\nidle 2\nunlanded 1\n");
    assert_eq!([idle, dirty, unlanded].map(|id| text(&alone.task(id)["state"])), ["draft", "taken", "taken"]);
    alone.ctl("task show 1").ok().says("attempt 2 failed: its worker exited with 7");
    alone.ctl("task close 2").ok();
    supervise(&alone, "--drain", "true").wait().exited(0);
    assert_eq!(world.sh("cd alone/work.tasks; ls; cat task-2/half.txt").ok().out, "task-2\ntask-3\nhalf\nhalf\n");
}

#[test]
fn a_command_that_always_fails_does_not_use_up_the_queue() {
    let alone = World::new().node("alone");
    let ids = [(); 5].map(|()| alone.add_task("t"));
    supervise(&alone, "--max 1 --retries 0", "false").wait().exited(1).says("3 tasks in a row");
    assert_eq!(ids.map(|id| text(&alone.task(id)["state"])), ["draft", "draft", "draft", "ready", "ready"]);
}

#[test]
fn a_task_whose_own_process_keeps_failing_is_left_to_a_person() {
    let alone = World::new().node("alone");
    let id = alone.add_task("one");
    let ran = supervise(&alone, "--drain --retries 0", "echo 'bsae = 1' > .mesh.toml; false").wait();
    ran.exited(0).says("its process keeps failing");
    assert_eq!((&alone.task(id)["state"], &alone.task(id)["supervised"]), (&"taken".into(), &false.into()));
}

#[test]
fn workers_outlive_their_supervisor_which_picks_them_up_and_a_drop_stops_one() {
    let world = World::new();
    let alone = world.node("alone");
    let script = format!(
        r#"echo $$ >> "$HOME/started"; until [ -e "$HOME/go" ] || [ ! -d "$HOME" ]; do sleep 0.1; done; {COMMIT}; meshctl land"#
    );
    let started = || std::fs::read_to_string(world.path("alone/started")).unwrap_or_default();
    let first = supervise(&alone, "--max 1", &script);
    let dropped = alone.add_task("dropped");
    let worker = eventually(started, |pids| pids.ends_with('\n')).trim().parse().unwrap();
    supervise(&alone, "", "true").wait().exited(1).says("already runs");
    let [kept, last] = ["kept", "last"].map(|title| alone.add_task(title));
    alone.ctl(&format!("task drop {dropped} --draft")).ok();
    until(|| !is_running(worker) && started().lines().count() == 2);
    drop(first);
    let second = supervise(&alone, "--max 1 --drain", &script).until_it_says("picked up: task 2");
    assert_eq!(alone.task(last)["state"], "ready");
    std::fs::write(world.path("alone/go"), "").unwrap();
    second.wait().exited(0);
    assert_eq!(
        (started().lines().count(), [kept, last].map(|id| alone.task(id)["commit"].is_string())),
        (3, [true; 2])
    );
}

#[test]
fn with_tmux_each_worker_has_a_window_and_a_terminal() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let alone = world.node("alone");
    let id = alone.add_task("one");
    alone.write(
        "../worker",
        format!("echo \"$SECRET $1\"; read answer; [ \"$answer\" = yes ] && {COMMIT}; meshctl land"),
    );
    let terminal = tmux::Tmux::start(&alone, "bash --norc");
    terminal.enter(r#"SECRET=kept meshctl supervise --tmux --drain -- sh -e "$HOME/worker" 'kill-server;'"#);
    eventually(
        || terminal.call(&["capture-pane", "-p", "-t", ":task-1"]).run().out,
        |shown| shown.contains("kept kill-server;"),
    );
    terminal.call(&["send-keys", "-t", ":task-1", "yes", "Enter"]).ok();
    alone.sees_task(id, "state", "closed");
    terminal.shows("is closed, done in");
}

/// It commits once, whatever attempt it is, and logs its life so that overlaps show.
const WORKER: &str = r#"
    echo $$ > "$WORLD/pids/$MESH_TASK"
    beat() { for area in $MESH_TASK_TITLE; do echo "$MESH_FENCE" >> "$WORLD/beats/$area"; done; }
    for earlier in $MESH_TASK_MODEL; do git log --format=%s | grep -qx "task $earlier" || touch "$WORLD/early"; done
    beat; sleep 0.2; beat
    if [ -z "$(git log --format=%h --grep "^task $MESH_TASK\$")" ]; then
        git reset -q --hard; git clean -qfd
        for area in $MESH_TASK_TITLE; do mkdir -p "$area"; echo "$MESH_TASK" >> "$area/log"; done
        git add .; git commit -qm "task $MESH_TASK"
    fi
    beat; meshctl land; beat
    meshctl task done "$MESH_TASK" --commit HEAD"#;

#[test]
fn three_supervisors_land_60_overlapping_tasks_once_each_while_workers_and_a_node_are_killed() {
    let world = World::new();
    let machines = world.mesh(["a", "b", "c"]);
    world.sh("mkdir pids beats").ok();
    let (mut random, mut expected) = (fastrand::Rng::with_seed(6), BTreeMap::<String, Vec<u64>>::new());
    for id in 1..=60 {
        let mut areas: Vec<_> = (0..random.usize(1..=2)).map(|_| format!("area{}", random.u8(..12))).collect();
        areas.dedup();
        let paths: String =
            areas.iter().map(|area| format!(" --path {area}/{}", if random.bool() { "log" } else { "" })).collect();
        let after =
            (id % 3 == 0).then(|| random.u64(1..id)).map(|earlier| format!("--after {earlier} --model {earlier}"));
        machines[id as usize % 3].add_task(&format!("'{}' {paths} {}", areas.join(" "), after.unwrap_or_default()));
        areas.into_iter().for_each(|area| expected.entry(area).or_default().push(id));
    }
    let start = |machine: &Machine| {
        machine.ctl("supervise --max 2 --retries 20 --drain -- sh -ec").arg(WORKER).env("WORLD", world.path("")).spawn()
    };
    let mut supervisors = machines.each_ref().map(start);
    let (mut open, mut progressed, mut kills, mut has_crashed) = (60, Instant::now(), 0, false);
    while open > 0 {
        std::thread::sleep(Duration::from_millis(400));
        let tasks = machines[0].ctl("task list").json()["tasks"].clone();
        assert!(
            progressed.elapsed() < TIMEOUT * 2,
            "it stalled: {tasks}\n{:?}\n{}",
            supervisors.each_ref().map(Background::output),
            world.sh("tail -n 5 ./*/mesh/tasks/*/log").run().out
        );
        // A git that is killed while it moves a ref leaves its lock, which stops every landing until a person removes it.
        if progressed.elapsed() > TIMEOUT / 6 {
            world.sh("find origin.git ./*/work/.git -name '*.lock' -mmin +0.15 -delete").run();
        }
        if std::mem::replace(&mut open, list(&tasks).len()) > open {
            progressed = Instant::now();
        }
        let pid_of = |task: &serde_json::Value| {
            std::fs::read_to_string(world.path(&format!("pids/{}", task["id"]))).ok()?.trim().parse().ok()
        };
        let running: Vec<u32> = list(&tasks).iter().filter_map(pid_of).filter(|pid| is_running(*pid)).collect();
        if let Some(pid) = random.choice(running).filter(|_| kills * 4 <= 60 - open) {
            signal(pid, Signal::KILL);
            kills += 1;
        }
        if open <= 30 && !std::mem::replace(&mut has_crashed, true) {
            supervisors[2].signal(Signal::KILL);
            machines[2].kill();
            std::thread::sleep(Duration::from_secs(2));
            supervisors[2] = start(&machines[2]);
        }
    }
    supervisors.into_iter().for_each(|supervisor| drop(supervisor.wait().exited(0)));

    let numbers =
        |line: String| world.sh(&line).ok().out.lines().map(|line| line.parse().unwrap()).collect::<Vec<u64>>();
    for (area, ids) in expected {
        assert_eq!(numbers(format!("git -C origin.git show main:{area}/log | sort -n")), ids, "{area}");
        assert!(numbers(format!("cat beats/{area}")).is_sorted(), "two workers were in {area} at once");
    }
    let tasks = machines[1].ctl("task list --all").json()["tasks"].clone();
    assert_eq!(list(&tasks).iter().filter(|task| task["commit"].is_string()).count(), 60);
    let retried = list(&tasks).iter().filter(|task| task["attempts"].as_u64() > Some(1)).count();
    assert!(retried > 0 && !world.path("early").exists());
    assert_eq!(each(&tasks, "node").into_iter().collect::<std::collections::BTreeSet<_>>().len(), 3);
    assert_eq!(world.sh("find ./*/work.tasks -mindepth 1").ok().out, "");
    println!("{kills} workers were killed, and {retried} tasks needed another attempt");
}

#[test]
fn a_worker_that_fails_while_its_node_is_down_is_started_again() {
    let world = World::new();
    let alone = world.node("alone");
    let id = alone.add_task("t");
    let script = format!(
        r#"if [ "$MESH_ATTEMPT" = 1 ]; then echo $$ > "$HOME/pid"; exec sleep 100; fi; {COMMIT}; meshctl land"#
    );
    let supervisor = supervise(&alone, "--drain", &script);
    let pid = || std::fs::read_to_string(world.path("alone/pid")).ok()?.trim().parse::<u32>().ok();
    let pid = eventually(pid, Option::is_some).unwrap();
    let warden = rustix::process::getpgid(rustix::process::Pid::from_raw(pid.cast_signed())).unwrap();
    alone.ctl("down").ok();
    signal(pid, Signal::KILL);
    until(|| !is_running(warden.as_raw_pid().unsigned_abs()));
    alone.ctl("up").ok();
    supervisor.wait().exited(0);
    assert_eq!(alone.sees_task(id, "state", "closed")["attempts"], 2);
}

#[test]
fn a_node_that_a_failed_worker_started_outlives_it() {
    let alone = World::new().machine("alone");
    let worker = "meshctl up; sleep 100 & echo $! > ../left; exit 7";
    alone.ctl("task-keeper sh -ec").arg(worker).exits(7);
    assert!(!is_running(alone.sh("cat ../left").ok().out.trim().parse().unwrap()));
    assert!(alone.pid().is_some(), "the node was stopped with the worker's other processes");
}

#[test]
fn a_drain_says_what_it_waits_for_and_what_it_leaves() {
    let alone = World::new().node("alone");
    let held = alone.claim("a", "-x t1.txt");
    alone.add_task("blocked --path t1.txt");
    alone.add_task("later --after 1");
    alone.ctl("task add forgotten").ok();
    assert!(text(&alone.board()["tasks"][0]["blocked"]).contains(&held));
    let supervisor = supervise(&alone, "--drain", &format!("{COMMIT}; meshctl land"))
        .until_it_says("waiting: task 1 (blocked) is ready; it overlaps t1.txt, held by a@alone");
    alone.by("a", "release --all").ok();
    let said = supervisor.wait().exited(0).says("left: task 3 (forgotten) is a draft").out;
    let (closed, next) =
        (said.find("task 1 (blocked) is closed").unwrap(), said.find("task 2 (later) is taken").unwrap());
    assert!(closed < next, "{said}");
}
