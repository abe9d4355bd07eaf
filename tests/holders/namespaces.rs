//! Clients and nodes that share a folder across PID namespaces.

use rustix::process::Signal;

use crate::support::*;

/// Runs a command as the first process of a new PID namespace, which ends with this `unshare`.
const UNSHARE: &str = "unshare --pid --fork --mount-proc --kill-child";

/// A machine whose node the test starts and stops itself.
///
/// A machine kills the process that its folder's lock names, and that id must not be one of another namespace.
fn machine_with_own_folder(world: &World) -> Machine {
    let mut machine = world.machine("alone");
    machine.environment.push(("MESH_HOME".into(), world.path("shared").display().to_string()));
    machine.environment.push(("MESH_AUTOSTART".into(), "0".into()));
    machine
}

/// Starts the node after `prefix`, and returns once it answers.
fn start_node(machine: &Machine, prefix: &str) -> Background {
    let node = machine.sh(&format!("exec {prefix} meshctl up --foreground --name alone")).spawn();
    until(|| machine.ctl("status").run().code == 0);
    node
}

fn stop_node(machine: &Machine, node: Background) {
    machine.ctl("down").ok();
    node.wait().exited(0);
}

#[test]
fn a_run_in_another_namespace_harms_no_process_that_has_the_same_id_outside() {
    let world = World::new();
    let Some(()) = needs_root(&world).and_then(|()| needs(&world, &["ps", "setsid"])) else { return };
    let alone = machine_with_own_folder(&world);
    // In a namespace of their own, the bystanders lead the groups with all of the ids that the client's will have.
    let script = format!(
        "n=0; while [ $n -lt 100 ]; do setsid sleep 600 & n=$((n + 1)); done
        meshctl up --name alone >/dev/null
        {UNSHARE} sh -ec 'meshctl run -x src -- echo ran; true'
        meshctl claim -x src --wait --session next >/dev/null
        ps -o stat= -C sleep | grep -cv Z"
    );

    let ran = alone.sh(&format!(r#"exec {UNSHARE} sh -ec "$SCRIPT""#)).env("SCRIPT", script).ok();
    assert_eq!(ran.out, "ran\n100\n");
}

#[test]
fn a_claim_from_another_namespace_ends_with_the_process_that_was_meant() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = world.node("alone");
    let script = "sleep 600 & holder=$!
        meshctl claim -x src --pid $holder; echo going
        until [ -e ../stop ]; do sleep 0.05; done
        kill $holder; exec sleep 600";
    let _inside = alone.sh(&format!("exec {UNSHARE} sh -ec '{script}'")).spawn().until_it_says("going");

    alone.by("next", "claim -x src").exits(3);
    alone.write("../stop", "");
    alone.by("next", "claim -x src --wait").ok();

    // This id is a running process's outside, and nobody's inside.
    let outsider = format!("{UNSHARE} meshctl claim -x docs --pid {}", std::process::id());
    alone.sh(&outsider).exits(1).says("no process");
}

#[test]
fn a_claim_from_an_agents_sandbox_ends_with_the_agent_whether_that_is_inside_or_outside() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = world.node("alone");
    let outside = format!("CLAUDE_PID=$$ {UNSHARE} meshctl claim -x src; echo going; exec sleep 600");
    let inside = format!("exec {UNSHARE} sh -ec 'CLAUDE_PID=$$ meshctl claim -x src; echo going; exec sleep 600'");

    for (id, script) in [("s-1", outside), ("s-2", inside)] {
        let agent = alone.sh(&script).env("CLAUDE_CODE_SESSION_ID", id).spawn().until_it_says("going");
        alone.by("next", "claim -x src").exits(3);
        drop(agent);
        alone.by("next", "claim -x src --wait").ok();
        alone.by("next", "release --all").ok();
    }
}

#[test]
fn a_node_inside_a_namespace_uses_no_id_from_outside() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = machine_with_own_folder(&world);
    let _node = start_node(&alone, UNSHARE);

    // Inside, this is the node's own id.
    assert_eq!(alone.ctl("claim -x src --pid 1").json_exits(1)["error"]["code"], "process_unknown");
    alone.ctl("run -x src -- touch ran").exits(1).says("another PID namespace");
    assert!(!alone.work.join("ran").exists());
    alone.ctl("claim -x src --wait").ok();
}

#[test]
fn a_node_that_restarts_inside_a_namespace_keeps_the_claims_of_processes_outside() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = machine_with_own_folder(&world);
    let node = start_node(&alone, "");
    let holder = alone.call(&["sleep", "600"]).spawn();
    let tied = alone.claim("a", &format!("-x src --pid {}", holder.pid()));
    let run = alone.by("b", "run -x docs --ttl 10s -- sh -c 'echo going; exec sleep 600'");
    let run = run.spawn().until_it_says("going");

    stop_node(&alone, node);
    let node = start_node(&alone, UNSHARE);
    let causes = || list(&alone.board()["claims"]).iter().map(|claim| claim["process_unknown"].clone()).collect();
    eventually(causes, |causes: &Vec<_>| causes == &["other_namespace"; 2]);
    alone.by("next", "claim -x docs").exits(3).says("another PID namespace");

    // The node cannot see this run end, but its warden has stopped it once its lease is over.
    run.signal(Signal::KILL);
    alone.by("next", "claim -x docs --wait").ok();
    alone.sees(&tied, "held");

    stop_node(&alone, node);
    let _node = start_node(&alone, "");
    eventually(|| alone.board()["claims"][0].clone(), |claim| claim["id"] == *tied && claim["note"] == "");
    drop(holder);
    alone.sees(&tied, "gone");
}

#[test]
fn the_same_holds_for_a_folder_whose_last_node_did_not_record_its_namespace() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = machine_with_own_folder(&world);
    let node = start_node(&alone, "");
    let holder = alone.call(&["sleep", "600"]).spawn();
    alone.claim("a", &format!("-x src --pid {}", holder.pid()));
    stop_node(&alone, node);
    std::fs::remove_file(world.path("shared/pid-namespace")).unwrap();

    let _node = start_node(&alone, UNSHARE);
    eventually(|| alone.board()["claims"][0]["process_unknown"].clone(), |cause| cause == "other_namespace");
    alone.by("next", "claim -x src").exits(3).says("release --force");
}
