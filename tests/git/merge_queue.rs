//! Checks in parallel, landings in order.

use serde_json::{Value, json};

use crate::support::*;

/// It notes its commit, lasts until the file `go` exists, and fails beside a file named `bad`.
const CHECK: &str = r#"
check = """
world=$HOME/..
git rev-parse HEAD >> $world/begun
until [ -e $world/go ]; do sleep 0.05; done
test ! -e bad
git rev-parse HEAD >> $world/passed
"""
"#;

fn settings(land: &str) -> String {
    format!("{}[land]\n{land}\n", CHECK.replace("world=", "set -e; world="))
}

/// The origin logs each commit at which its base rests.
fn prepare(machines: &[Machine], land: &str) {
    machines[0].lands(&[(".mesh.toml", &settings(land))]);
    machines[0].origin("config core.logAllRefUpdates true");
    machines.iter().for_each(|machine| drop(machine.git("pull -q")));
}

fn queue(machine: &Machine) -> Value {
    machine.ctl("land --queue").json()["queue"].clone()
}

/// Waits until the queue is these `BRANCH STATE` pairs.
#[track_caller]
fn sees_queue(machine: &Machine, wanted: &[&str]) {
    let entry = |entry: &Value| {
        let state = if entry["failing"] == true { "failing".to_owned() } else { text(&entry["state"]) };
        format!("{} {state}", text(&entry["branch"]))
    };
    eventually(|| list(&queue(machine)).iter().map(entry).collect::<Vec<_>>(), |seen| seen == wanted);
}

/// Lands a new branch with `file`, and returns once that has its place.
#[track_caller]
fn enqueue(machine: &Machine, branch: &str, file: &str, flags: &str) -> Background {
    machine.branch_with(branch, &[file]);
    let landing = machine.by(branch, &format!("land {branch} {flags}")).spawn();
    eventually(|| each(&queue(machine), "session"), |sessions| sessions.iter().any(|session| session == branch));
    landing
}

fn lines(world: &World, file: &str) -> Vec<String> {
    std::fs::read_to_string(world.path(file)).unwrap_or_default().lines().map(str::to_owned).collect()
}

fn go(world: &World) {
    world.sh("touch go").ok();
}

/// The base has these files, rested only where the check passed, and the remote has no other ref.
#[track_caller]
fn assert_green(world: &World, machine: &Machine, files: &str) {
    assert_eq!(
        machine.origin("ls-tree --name-only main").replace('\n', " "),
        format!(".mesh.toml README.md {files} src")
    );
    let passed = lines(world, "passed");
    for commit in machine.origin("reflog --format=%H main").lines() {
        assert!(passed.iter().any(|one| one == commit), "{commit} was not checked");
    }
    assert_eq!(machine.origin("for-each-ref --format='%(refname)'"), "refs/heads/main");
}

#[test]
fn the_first_few_check_together_on_their_own_machines_and_land_in_order_with_no_second_check() {
    let world = World::new();
    let machines = world.mesh(["studio", "laptop", "rack"]);
    prepare(&machines, "parallel = 3");
    let names = ["a", "b", "c", "d"];
    let landings: Vec<_> =
        names.iter().zip(machines.iter().cycle()).map(|(name, at)| enqueue(at, name, name, "")).collect();

    sees_queue(&machines[2], &["a checking", "b checking", "c checking", "d waiting"]);
    assert_eq!(queue(&machines[0])[1]["node"], "laptop");
    machines[1].ctl("board").ok().says("Merge queue").says("checking");
    eventually(|| lines(&world, "begun").len(), |begun| *begun == 3);
    go(&world);

    landings.into_iter().for_each(|landing| drop(landing.wait().exited(0).says("landed:")));
    assert_eq!(lines(&world, "begun").len(), 4);
    let merges = machines[0].origin("log --first-parent --reverse --format=%s -3 main");
    assert_eq!(merges, "Merge branch 'b'\nMerge branch 'c'\nMerge branch 'd'");
    assert_green(&world, &machines[0], "a b c d");
    machines[0].ctl("land --queue").ok().says("nobody is landing");
}

#[test]
fn those_behind_a_failure_start_again_without_it_and_only_it_is_blamed() {
    let world = World::new();
    let machines = world.mesh(["studio", "laptop"]);
    let [studio, laptop] = &machines;
    prepare(&machines, "parallel = 4");
    let first = enqueue(
        studio,
        "a",
        "a",
        "--check 'until [ -e ~/last ]; do sleep 0.05; done; git rev-parse HEAD >> ~/../passed'",
    );
    let [broken, third, fourth] = [(laptop, "b", "bad"), (studio, "c", "c"), (laptop, "d", "d")]
        .map(|(at, name, file)| enqueue(at, name, file, "--json"));
    sees_queue(studio, &["a checking", "b checking", "c checking", "d checking"]);

    go(&world);
    sees_queue(studio, &["a checking", "b failing", "c passed", "d passed"]);
    studio.ctl("land --queue").ok().says("failing").says("its check failed");
    let begun = lines(&world, "begun").len();
    studio.write("../last", "");

    assert_eq!(broken.wait().exited(3).json()["outcome"], "check_failed");
    [first, third, fourth].into_iter().for_each(|landing| drop(landing.wait().exited(0)));
    assert_eq!(lines(&world, "begun").len(), begun);
    assert_green(&world, studio, "a c d");
}

#[test]
fn a_conflict_with_the_base_is_said_at_once_and_one_with_an_entry_ahead_waits_for_that() {
    for ahead_lands in [true, false] {
        let world = World::new();
        let machines = [world.node("studio")];
        let [studio] = &machines;
        studio.branch_with("stale", &[".mesh.toml"]);
        prepare(&machines, "parallel = 2");
        let ahead = enqueue(studio, "a", "same", "");
        let behind = enqueue(studio, "b", "same", "");
        sees_queue(studio, &["a checking", "b failing"]);
        studio.git("checkout -q main");
        assert_eq!(studio.ctl("land stale").json_exits(3)["outcome"], "conflict");

        if ahead_lands {
            go(&world);
            ahead.wait().exited(0);
            behind.wait().exited(3).says("conflicts with origin/main in same");
        } else {
            ahead.signal(Signal::KILL);
            sees_queue(studio, &["b checking"]);
            go(&world);
            behind.wait().exited(0);
        }
        assert_green(&world, studio, "same");
    }
}

#[test]
fn a_lander_that_is_frozen_or_whose_machine_sleeps_holds_nobody_beyond_its_ttl() {
    let world = World::new();
    let machines = leader_first(world.mesh(["studio", "laptop"]));
    let [studio, laptop] = &machines;
    prepare(&machines, "parallel = 3");
    let asleep = enqueue(laptop, "a", "a", "--ttl 8s");
    let frozen = enqueue(studio, "b", "b", "--ttl 8s");
    let awake = enqueue(studio, "c", "c", "");
    sees_queue(studio, &["a checking", "b checking", "c checking"]);

    laptop.freeze();
    frozen.signal(Signal::STOP);
    sees_queue(studio, &["c checking"]);
    go(&world);
    awake.wait().exited(0);

    frozen.signal(Signal::CONT);
    frozen.wait().exited(0).says("queues again");
    laptop.thaw();
    asleep.wait().exited(6);
    assert_green(&world, studio, "b c");
}

#[test]
fn a_hung_check_is_stopped_at_the_timeout_with_its_children_and_its_output_is_kept() {
    let world = World::new();
    let studio = world.node("studio");
    studio.lands(&[(".mesh.toml", "[land]\ntimeout = \"2s\"\n")]);
    studio.branch_with("a", &["a"]);

    let hung = studio.ctl("land --check 'seq 100; sleep 600 & echo $! > ~/pid; wait'").json_exits(3);
    assert_eq!(json!([hung["outcome"], hung["seconds"], hung["output"][19]]), json!(["check_timed_out", 2, "100"]));
    assert_eq!(std::fs::read_to_string(text(&hung["log"])).unwrap().lines().count(), 100);
    until(|| !is_running(lines(&world, "studio/pid")[0].parse().unwrap()));

    let failed = studio.ctl(r#"land --check 'printf "\033[2Jboom\n"; exit 1'"#).exits(3).says("log: ");
    assert!(failed.out.contains("boom") && !failed.out.contains('\x1b'), "{}", failed.out);
}

#[test]
fn nobody_checks_past_a_run_in_the_seat_and_a_push_from_outside_is_checked_too() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    prepare(&machines, "parallel = 3");
    let hold = "run -x --seat integration -- sh -c 'echo held; until [ -e ~/done ]; do sleep 0.05; done'";
    let run = studio.by("runner", hold).spawn().until_it_says("held");
    let landings = ["a", "b"].map(|name| enqueue(studio, name, name, ""));
    sees_queue(studio, &["main checking", "a waiting", "b waiting"]);
    assert_eq!(lines(&world, "begun"), [""; 0]);

    studio.write("../done", "");
    run.wait().exited(0);
    sees_queue(studio, &["a checking", "b checking"]);
    let other = world.machine("other");
    other.lands(&[("outside", "")]);
    other.sh("git rev-parse HEAD >> ../../passed").ok();
    go(&world);
    landings.into_iter().for_each(|landing| drop(landing.wait().exited(0)));
    assert_green(&world, studio, "a b outside");
}

#[test]
fn where_the_remote_refuses_candidates_it_lands_one_at_a_time_and_says_why() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    prepare(&machines, "parallel = 2");
    studio.origin_hook("update", r#"case $1 in refs/heads/*) ;; *) echo only branches; exit 1; esac"#);
    let first = enqueue(studio, "a", "a", "").until_it_says("checking");
    let second = enqueue(studio, "b", "b", "");
    sees_queue(studio, &["a checking", "b waiting"]);
    studio.ctl("land --queue").ok().says("one at a time");

    go(&world);
    first.wait().exited(0).says("one at a time").says("only branches");
    second.wait().exited(0);
    assert_green(&world, studio, "a b");
}

#[test]
fn a_candidate_that_the_remote_does_not_vouch_for_is_not_built_on() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    prepare(&machines, "parallel = 2");
    let first = enqueue(studio, "a", "a", "").until_it_says("checking");
    // This clone has the commit, and gossip names it.
    studio.origin(&format!("update-ref -d {}", studio.origin("for-each-ref --format='%(refname)' refs/meshctl")));
    let second = enqueue(studio, "b", "b", "").until_it_says("cannot be built on");
    sees_queue(studio, &["a checking", "b waiting"]);

    go(&world);
    [first, second].into_iter().for_each(|landing| drop(landing.wait().exited(0)));
}

#[test]
fn landers_keep_their_places_and_checks_through_a_crash_of_their_node() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    prepare(&machines, "parallel = 2");
    let landings = ["a", "b"].map(|name| enqueue(studio, name, name, ""));
    sees_queue(studio, &["a checking", "b checking"]);

    signal(studio.pid().unwrap(), Signal::KILL);
    eventually(|| studio.ctl("land --queue").run(), |ran| ran.out.matches("checking").count() == 2);
    go(&world);
    landings.into_iter().for_each(|landing| drop(landing.wait().exited(0)));
    assert_eq!(lines(&world, "begun").len(), 2);
    assert_green(&world, studio, "a b");
}

#[test]
fn with_no_remote_the_landers_of_one_clone_check_together() {
    let world = World::new();
    let studio = world.node("studio");
    studio.lands(&[(".mesh.toml", &format!("base = \"main\"\n{}", settings("parallel = 2")))]);
    ["a", "b"].iter().for_each(|name| studio.branch_with(name, &[name]));
    studio.sh("git checkout -q main && git remote remove origin").ok();
    let landings = ["a", "b"].map(|name| studio.by(name, &format!("land {name}")).spawn().until_it_says("checking"));

    go(&world);
    landings.into_iter().for_each(|landing| drop(landing.wait().exited(0)));
    studio.sh("test -e a -a -e b").ok();
    assert_eq!((lines(&world, "begun").len(), studio.git("for-each-ref refs/meshctl")), (2, String::new()));
}

#[test]
fn numbers_are_repaired_on_top_of_those_ahead_and_a_waiter_that_gives_up_leaves_nothing() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    prepare(&machines, "parallel = 3\nstrategy = \"squash\"\n[series.db]\npattern = \"db/{n}_*.sql\"\nordered = true");
    let landings = ["a", "b"].map(|name| enqueue(studio, name, &format!("db/1_{name}.sql"), "--fix"));
    sees_queue(studio, &["a checking", "b checking"]);
    studio.branch_with("c", &["db/1_c.sql"]);
    assert_eq!(studio.ctl("land --fix --timeout 3s").json_exits(3)["outcome"], "refused");

    go(&world);
    landings.into_iter().for_each(|landing| drop(landing.wait().exited(0)));
    assert_eq!(studio.origin("ls-tree --name-only main db/"), "db/1_a.sql\ndb/2_b.sql");
    assert_eq!(each(&studio.board()["numbers"], "session").iter().filter(|session| *session != "b").count(), 0);
    assert_green(&world, studio, "db");
}

#[test]
fn the_build_output_of_a_candidate_that_did_not_land_decides_nobodys_check() {
    let studio = World::new().node("studio");
    let settings = "check = 'test ! -e out/broken && { test ! -e src/needy || test -e out/helper; }'
        [worktree]
        setup = 'test -e deps/installed || { mkdir -p deps out; touch deps/helper deps/installed; }; cp src/* out'";
    studio.lands(&[(".gitignore", "out/\ndeps/\n.env\n"), (".worktreeinclude", ".env"), (".mesh.toml", settings)]);
    studio.write(".env", "");

    for (branch, code) in [("good", 0), ("needy", 3)] {
        studio.branch_with("broken", &["src/broken", "src/helper"]);
        studio.ctl("land").exits(3);
        studio.branch_with(branch, &[&format!("src/{branch}")]);
        studio.ctl("land").exits(code);
    }
    studio.branch_with("whole", &["src/whole"]);
    studio.ctl("land --check 'test -e deps/helper -a -e .env'").ok();
}

#[test]
fn a_failed_check_is_reported_even_if_the_remote_has_gone_meanwhile() {
    let studio = World::new().node("studio");
    studio.branch_with("a", &["a"]);
    let failed = studio.ctl("land --check 'mv ~/../origin.git ~/gone; false'").json_exits(3);
    assert_eq!(failed["outcome"], "check_failed");
}

#[test]
fn a_setup_that_hangs_on_anothers_commits_stops_when_that_one_leaves_and_every_setup_is_torn_down() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    let setup = "echo $MESH_SLOT >> ~/../up; test ! -e slow || sleep 600";
    prepare(
        &machines,
        &format!("parallel = 3\n[worktree]\nsetup = '{setup}'\nteardown = 'echo $MESH_SLOT >> ~/../down'"),
    );
    let slow = enqueue(studio, "a", "slow", "");
    let behind = enqueue(studio, "b", "b", "");
    eventually(|| lines(&world, "up").len(), |started| *started == 2);
    studio.branch_with("c", &["c"]);
    studio.ctl("land --timeout 3s").exits(3);

    slow.signal(Signal::TERM);
    slow.wait().exited(1);
    go(&world);
    behind.wait().exited(0);
    studio.ctl("land c --check 'kill -9 $PPID; sleep 600'").exits(1);
    assert_eq!(lines(&world, "up").len(), lines(&world, "down").len());
}

#[test]
fn what_lands_and_the_settings_on_disk_are_those_from_when_it_was_queued() {
    let world = World::new();
    let studio = world.node("studio");
    studio.lands(&[(".mesh.toml", "[land]\nparallel = 2\n")]);
    let seat = studio.claim("holder", "-x --seat integration");
    studio.ctl("land --timeout 0s --base origin/main").ok().says("nothing to land");
    studio.starts("a");
    studio.commits("work", &[("a", "")]);
    assert_eq!(studio.ctl("land --timeout 0s").json_exits(3)["blockers"][0]["id"], seat);
    studio.write(".mesh.toml", "check = \"touch ~/checked\"\n");
    let landing = studio.ctl("land").spawn().until_it_says("waiting");

    studio.commits("not yet", &[("unfinished", ""), (".mesh.toml", "<<<<<<< HEAD\n")]);
    studio.by("holder", "-C .. release").arg(&seat).ok();
    landing.wait().exited(0).says("a has moved since");
    assert_eq!(studio.origin("ls-tree --name-only main a unfinished"), "a");
    assert!(world.path("studio/checked").exists());
}

#[test]
fn a_failure_that_the_base_caused_is_tried_again_if_the_base_was_mended_meanwhile() {
    let world = World::new();
    let machines = [world.node("studio")];
    let [studio] = &machines;
    prepare(&machines, "");
    let other = world.machine("other");
    other.lands(&[("bad", "")]);
    let landing = enqueue(studio, "a", "a", "").until_it_says("checking");

    other.sh("git revert --no-edit HEAD; git push -q").ok();
    go(&world);
    landing.wait().exited(0).says("starting again");
}
