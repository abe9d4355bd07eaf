//! A process that the node cannot check keeps its claim, and the board says so.

use rustix::process::Signal;
use serde_json::Value;

use crate::agents::client::{Claude, listed};
use crate::support::*;

/// Runs a command as an ordinary user. The one capability stands in for sudo, and allows no signal to another user.
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +setuid --ambient-caps +setuid";

/// Waits until the first claim on `board` has `cause` as its `process_unknown`.
#[track_caller]
fn sees_unknown(board: impl Fn() -> Value, cause: Option<&str>) -> Value {
    let claim = || board()["claims"][0].clone();
    eventually(claim, |claim| claim.is_object() && claim["process_unknown"].as_str() == cause)
}

/// The node runs as an ordinary user, with `/proc` mounted with `proc_options`.
fn a_command_that_becomes_another_user_blocks(proc_options: &str) {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = world.machine("alone");
    // The built program may lie in a folder that only root can enter.
    world.sh("cp -L bin/meshctl bin/copy; mv bin/copy bin/meshctl; chown -R 65534:65534 .").ok();
    let start = format!("mount -t proc -o {proc_options} proc /proc; {AS_NOBODY} meshctl up --name alone");
    alone.call(&["unshare", "--mount", "sh", "-ec", &start]).ok();
    let as_nobody = |line: &str| alone.sh(&format!("exec {AS_NOBODY} {line}"));

    let command = "setpriv --reuid 65533 sh -c 'echo $$ going; exec sleep 120'";
    let run = format!("meshctl run -x src --ttl 10s -- {command}");
    let run = as_nobody(&run).spawn().until_it_says("going");
    let pid = run.output().split(' ').next().unwrap().parse().unwrap();
    drop(run);

    let claim = sees_unknown(|| as_nobody("meshctl board --json").ok().json(), Some("other_user"));
    assert_eq!(claim["state"], "revoking");
    as_nobody("meshctl claim -x src").session("next").exits(3).says("it runs as another user");
    assert!(is_running(pid));

    signal(pid, Signal::KILL);
    as_nobody("meshctl claim -x src --wait").session("next").ok();
}

#[test]
fn a_command_that_becomes_another_user_blocks_until_it_has_gone() {
    a_command_that_becomes_another_user_blocks("rw");
}

#[test]
fn a_command_that_becomes_another_user_blocks_also_where_proc_hides_it() {
    a_command_that_becomes_another_user_blocks("hidepid=2");
}

#[test]
fn a_node_without_descriptors_keeps_what_living_processes_hold_and_says_so_on_every_board() {
    let world = World::new();
    let Some(()) = needs(&world, &["prlimit"]) else { return };
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    let [living, dying] = [(); 2].map(|()| laptop.call(&["sleep", "600"]).spawn());
    let kept = laptop.claim("a", &format!("-x src --pid {}", living.pid()));
    let ended = laptop.claim("b", &format!("-x docs --pid {}", dying.pid()));
    let agent = Claude::start(&laptop, "s-1");
    let set_limit = |soft: u32| world.sh(&format!("prlimit --pid {} --nofile={soft}:", laptop.pid().unwrap())).ok();

    set_limit(3);
    sees_unknown(|| studio.board(), Some("no_descriptors"));
    eventually(|| listed(&studio, &agent.name), |session| session["process_unknown"] == "no_descriptors");
    let board = studio.ctl("board").ok().out;
    let remarks = board.matches("its process cannot be checked: the node is out of file descriptors");
    assert!(remarks.count() >= 2, "{board}");

    // "No such process" needs no descriptor.
    drop(dying);
    studio.sees(&ended, "gone");
    assert_eq!(studio.state_of(&kept), "held");
    assert_ne!(listed(&studio, &agent.name)["state"], "dead");

    set_limit(256);
    assert_eq!(sees_unknown(|| studio.board(), None)["id"], kept.as_str());
    drop(living);
    studio.sees(&kept, "gone");
}
