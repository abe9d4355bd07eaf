use std::fs;
use std::path::{Path, PathBuf};

use super::fake_program;
use crate::support::tmux::Tmux;
use crate::support::*;

/// A machine whose temporary folder is its own, and that folder.
fn machine(world: &World) -> (Machine, PathBuf) {
    let (mut machine, temporary) = (world.machine("alone"), world.path("tmp"));
    fs::create_dir(&temporary).unwrap();
    machine.environment.push(("TMPDIR".into(), temporary.display().to_string()));
    (machine, temporary)
}

/// The processes of the demo's three nodes.
fn nodes(machine: &Machine) -> Vec<u32> {
    let locks = machine.sh(r#"for lock in "$TMPDIR"/*/*/mesh/node.lock; do cat "$lock"; echo; done"#).ok().out;
    let pids: Vec<u32> = locks.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    assert!(pids.len() == 3 && pids.iter().all(|pid| is_running(*pid)), "{locks}");
    pids
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn the_demo_tells_its_whole_story_and_leaves_nothing() {
    let world = World::new();
    let (alone, temporary) = machine(&world);
    let demo = alone.by("mine", "demo --fast").spawn().until_it_says("http://127.0.0.1:");
    let nodes = nodes(&alone);

    let demo = demo.until_it_says("3. The merge queue").until_it_says("4. A night's work");
    let told = demo
        .wait()
        .exited(0)
        .says("refused: src/billing/ is held by billing on studio")
        .says("conflict: settings.txt, line 1, with billing on studio")
        .says("landed: checkout on origin/main")
        .says("2 tasks landed, 1 failed, 1 waiting for a person")
        .says("is removed");
    // On a busy machine the supervisor may miss the short pause, or the pause may be over before it is waited for.
    assert!(told.out.contains("The usage limit is reached.") || !told.out.contains("outages: none"), "{told:?}");
    assert!(is_empty(&temporary) && !nodes.into_iter().any(is_running));
    assert!(!alone.home.exists());
}

#[test]
fn on_a_terminal_it_opens_the_page_and_ctrl_c_removes_everything_before_the_prompt_returns() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux"]) else { return };
    let (alone, temporary) = machine(&world);
    for opener in ["xdg-open", "open"] {
        fake_program(&world, opener, r#"echo "$@" >"$HOME/opened""#);
    }
    let terminal = Tmux::start(&alone, "sh");
    terminal.enter("meshctl demo");
    let url =
        eventually(|| fs::read_to_string(world.path("alone/opened")).unwrap_or_default(), |url| url.ends_with('\n'));
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let nodes = nodes(&alone);

    terminal.press("C-c");
    terminal.shows("is removed");
    assert!(is_empty(&temporary) && !nodes.into_iter().any(is_running));
}

#[test]
fn a_demo_that_is_killed_is_removed_too() {
    let world = World::new();
    let (alone, temporary) = machine(&world);
    let demo = alone.ctl("demo").spawn().until_it_says("http://127.0.0.1:");
    let nodes = nodes(&alone);

    demo.signal(Signal::KILL);
    until(|| is_empty(&temporary));
    assert!(!nodes.into_iter().any(is_running));
}

#[test]
fn a_demo_that_cannot_go_on_says_why_and_is_removed() {
    let world = World::new();
    let (alone, temporary) = machine(&world);
    alone.ctl("demo --stage .").exits(1).says("is not empty");

    fake_program(&world, "git", "echo 'git is broken' >&2; exit 7");
    alone.ctl("demo").exits(1).says("the demo could not go on").says("git is broken");
    assert!(is_empty(&temporary));
}
