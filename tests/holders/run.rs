use rustix::process::Signal;

use crate::support::*;

/// A run whose command ignores SIGTERM, with the pid of a grandchild that does too.
fn stubborn(machine: &Machine, flags: &str) -> (Background, u32) {
    let script = "trap '' TERM; sleep 600 & echo $! going; wait";
    let run =
        machine.by("a", &format!("run -x --seat deploy {flags} -- sh -c")).arg(script).spawn().until_it_says("going");
    let pid = run.output().split(' ').next().unwrap().parse().unwrap();
    (run, pid)
}

/// Waits for the seat, and fails if `pid` is still running when it is granted.
fn succeed(machine: &Machine, pid: u32) {
    let has_stopped = format!("! ps -o stat= -p {pid} | grep -qv Z");
    machine.by("b", "run -x --seat deploy --wait -- sh -c").arg(has_stopped).ok();
}

#[test]
fn a_run_passes_on_its_claim_its_input_and_its_exit_code() {
    let alone = World::new().node("alone");
    let script =
        r#"cat; echo "$MESH_SESSION"; meshctl check --claim "$MESH_CLAIM" --fence "$MESH_FENCE" >&2 && exit 42"#;
    assert_eq!(alone.ctl("run -x src -- sh -c").arg(script).input("hello\n").exits(42).out, "hello\nwork\n");
    alone.ctl("run -x src -- sh -c 'kill -USR1 $$'").exits(128 + Signal::USR1.as_raw());
    alone.ctl("run -x src -- no-such-program").exits(1).says("could not be started");
    let left_behind = alone.ctl("run -x src -- sh -c 'sleep 600 & echo $!'").ok().out.trim().parse().unwrap();
    assert!(!is_running(left_behind));
    assert_eq!(list(&alone.board()["claims"]).len(), 0);
}

#[test]
fn a_run_passes_on_signals() {
    let alone = World::new().node("alone");
    for (kind, name) in [(Signal::TERM, "TERM"), (Signal::INT, "INT"), (Signal::HUP, "HUP")] {
        let script = format!("trap 'exit 9' {name}; echo going; while :; do sleep 0.1; done");
        let run = alone.ctl("run -x src -- sh -c").arg(script).spawn().until_it_says("going");
        run.signal(kind);
        run.wait().exited(9);
    }
}

#[test]
fn two_terminals_in_one_checkout_run_one_at_a_time_but_a_nested_run_goes_through() {
    let alone = World::new().node("alone");
    let line = "run -x --seat deploy --wait -- sh -ec 'mkdir ../busy; sleep 0.1; rmdir ../busy'";
    let runs: Vec<_> = (0..6).map(|_| alone.ctl(line).spawn()).collect();
    runs.into_iter().for_each(|run| drop(run.wait().exited(0)));
    alone.ctl("run -x --seat deploy -- meshctl run -x --seat deploy -- echo nested").ok().says("nested");
    let _first = stubborn(&alone, "");
    alone.by("a", "run -x --seat deploy -- true").exits(3).says("seat deploy is held by a");
    alone.by("a", "release --all").ok().says("nothing to release");
}

#[test]
fn the_command_stops_in_time_when_its_node_is_frozen() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let (run, pid) = stubborn(&laptop, "--ttl 3s");
    laptop.freeze();
    succeed(&studio, pid);
    run.wait().exited(6).says("could not be confirmed in time");
    laptop.thaw();
    eventually(|| laptop.board(), |board| list(&board["claims"]).is_empty());
}

#[test]
fn the_command_stops_in_time_when_run_and_its_node_are_both_frozen_or_killed() {
    for kind in [Signal::STOP, Signal::KILL] {
        let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
        let (run, pid) = stubborn(&laptop, "--ttl 3s");
        run.signal(kind);
        signal(laptop.pid().unwrap(), kind);
        succeed(&studio, pid);
    }
}

/// The words of a run on another seat, with the default TTL, whose command ignores SIGTERM and prints its pid.
const INNER_RUN: &str = r#"meshctl run -x --seat inner -- sh -c 'trap "" TERM; echo $$ going; exec sleep 600'"#;

fn first_word_as_pid(run: &Background) -> u32 {
    run.output().split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_nested_command_stops_before_the_outer_claim_runs_out_on_a_frozen_node() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let outer = laptop.by("a", &format!("run -x --seat deploy --ttl 2s -- {INNER_RUN}"));
    let outer = outer.spawn().until_it_says("going");

    laptop.freeze();
    succeed(&studio, first_word_as_pid(&outer));
    outer.wait().exited(6);
}

#[test]
fn a_nested_command_is_stopped_before_the_outer_claim_is_released_even_if_its_warden_is_frozen() {
    let alone = World::new().node("alone");
    let outer = alone.by("a", &format!("run -x --seat deploy --ttl 10s -- {INNER_RUN}"));
    let outer = outer.spawn().until_it_says("going");
    let pid = first_word_as_pid(&outer);
    let inner_warden = rustix::process::getpgid(rustix::process::Pid::from_raw(pid.cast_signed())).unwrap();

    signal(inner_warden.as_raw_pid().unsigned_abs(), Signal::STOP);
    alone.by("b", "release --seat deploy --force -m 'wrong branch' --timeout 1s").ok();
    succeed(&alone, pid);
}

#[test]
fn when_run_and_its_warden_are_killed_the_node_stops_the_group_before_it_releases() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let (run, pid) = stubborn(&laptop, "--ttl 1h");
    let warden = rustix::process::getpgid(rustix::process::Pid::from_raw(pid.cast_signed())).unwrap();
    run.signal(Signal::STOP);
    signal(warden.as_raw_pid().unsigned_abs(), Signal::KILL);
    run.signal(Signal::KILL);
    succeed(&studio, pid);
}

#[test]
fn after_a_forced_release_the_next_grant_waits_until_the_command_has_stopped() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let (run, pid) = stubborn(&laptop, "--ttl 20s");
    studio.by("b", "release --seat deploy --force -m 'wrong branch' --timeout 1s").ok();
    succeed(&studio, pid);
    run.wait().exited(6).says("wrong branch");
}

#[test]
fn a_run_outlives_a_crash_of_its_node_and_several_of_its_ttls() {
    let alone = World::new().node("alone");
    let script = r#"kill -9 "$(cat "$MESH_HOME/node.lock")"; sleep 11; meshctl check --claim "$MESH_CLAIM" --fence "$MESH_FENCE""#;
    alone.ctl("run -x src --ttl 5s -- sh -c").arg(script).ok();
}

#[test]
fn on_a_terminal_the_command_can_read_be_suspended_and_be_interrupted() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let alone = world.node("alone");
    let terminal = tmux::Tmux::start(&alone, "bash --norc");
    terminal.enter("meshctl run -x src -- sh -c 'echo ready-$((1+1)); while read line; do echo got-$line; done'");
    terminal.shows("ready-2");
    terminal.enter("one");
    terminal.shows("got-one");
    terminal.press("C-z");
    terminal.shows("Stopped");
    terminal.enter("fg");
    terminal.enter("two");
    terminal.shows("got-two");
    terminal.press("C-c");
    eventually(|| alone.board(), |board| list(&board["claims"]).is_empty());
    terminal.enter("echo code-$?");
    terminal.shows("code-130");
}
