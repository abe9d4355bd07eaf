//! Conflicts by line: the command, the edit hook, and every other view of them.

use serde_json::{Value, json};

use super::client::*;
use crate::support::*;

/// A world whose base has `f.txt`, with thirty lines such as `line 7;`, and these settings.
pub fn world_with(settings: &str) -> World {
    let world = World::new();
    std::fs::write(world.path("seed/.mesh.toml"), settings).unwrap();
    world
        .sh("cd seed; seq -f 'line %g;' 30 > f.txt; git add .; git commit -qm lines; git push -q ../origin.git main")
        .ok();
    world
}

/// Waits until `machine` sees that another footprint has changed line `line` of `f.txt`.
#[track_caller]
pub fn sees_change(machine: &Machine, line: u32) {
    // The node watches a clone from the first command in it.
    machine.board();
    // A scratch clone changes the same line, and is asked about it.
    let probe = format!("git clone -q ../../origin.git ../probe; sed -i 's/^line {line};/probe/' ../probe/f.txt");
    machine.sh(&probe).ok();
    eventually(|| machine.ctl("conflicts").dir("../probe").run(), |ran| ran.code == 3);
    machine.sh("rm -rf ../probe").ok();
    eventually(|| machine.board()["footprints"].to_string(), |footprints| !footprints.contains("/probe"));
}

fn conflicts(machine: &Machine, code: i32) -> Value {
    let ran =
        eventually(|| machine.ctl("conflicts --json").run(), |ran| ran.code == code && ran.out.contains("verdict"));
    serde_json::from_str::<Value>(&ran.out).unwrap()["conflicts"].clone()
}

#[test]
fn uncommitted_changes_on_two_machines_get_one_verdict_in_every_view() {
    let world = world_with("");
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    assert_eq!(laptop.ctl("conflicts").ok().out, "no conflicts\n");
    let theirs = Claude::start(&studio, "s-1");
    theirs.bash("git switch -qc pool").was_silent();
    theirs.edit("f.txt", "line 10;", "theirs").was_silent();

    laptop.sh("sed -i '1i new' f.txt").ok();
    assert_eq!(conflicts(&laptop, 0)[0]["verdict"], "same_file");
    laptop.ctl("conflicts").ok().says("same file: f.txt with").says("no conflicts");

    laptop.sh("sed -i 's/line 11;/ours/' f.txt").ok();
    let found = conflicts(&laptop, 3);
    let fields = ["path", "node", "branch", "session", "verdict", "lines"].map(|field| found[0][field].clone());
    assert_eq!(json!(fields), json!(["f.txt", "studio", "pool", theirs.name, "conflict", [[12, 12]]]));

    let verdict = format!("conflict: f.txt, line 12, with {} on studio, branch pool", theirs.name);
    laptop.ctl("conflicts f.txt").exits(3).says(&verdict).says(&format!("meshctl send {}@studio", theirs.name));
    assert_eq!(laptop.ctl("conflicts src/").ok().out, "no conflicts\n");
    laptop.sh("git mv f.txt moved.txt").ok();
    laptop.ctl("conflicts f.txt").exits(3).says("moved.txt (elsewhere f.txt), line 12");
    laptop.sh("git mv moved.txt f.txt").ok();
    laptop.ctl("who f.txt").ok().says(&verdict);
    eventually(|| theirs.after_tool(), |told| told.contains("it conflicts in line 10"));
    assert_holds(&Claude::start(&laptop, "s-2").briefing, &[&verdict]);
    assert_holds(&Server::start(laptop.ctl("mcp"), "codex").call("conflicts", json!({})), &[&verdict]);

    studio.sh("git commit -qam theirs; git push -q origin pool:main").ok();
    eventually(|| laptop.ctl("conflicts").run().code, |code| *code == 0);
    laptop.sh("git fetch -q").ok();
    let found = conflicts(&laptop, 3);
    assert_eq!(json!([found[0]["node"], found[0]["session"], found[0]["branch"]]), json!([null, null, "origin/main"]));
    laptop.ctl("conflicts").exits(3).says("origin/main has moved").says("git merge origin/main");

    laptop.sh("git checkout -q f.txt").ok();
    studio.kill();
    eventually(|| laptop.ctl("conflicts").ok().out, |said| said.contains("no conflicts are known"));
}

#[test]
fn a_repository_that_keeps_its_line_ranges_at_home_gets_unknown_and_no_stop() {
    let studio = world_with("footprints = \"paths\"\n").node("studio");
    studio.sh("git worktree add -q ../tree; echo more >> ../tree/f.txt; echo other >> f.txt").ok();
    assert_eq!(conflicts(&studio, 4)[0]["verdict"], "unknown");
    Claude::start(&studio, "s-1").edit("f.txt", "other", "again").was_done(&[]);
}

#[test]
fn an_edit_to_anothers_lines_is_stopped_once_and_nothing_is_said_twice() {
    let [studio, laptop] = world_with("").mesh(["studio", "laptop"]);
    let theirs = Claude::start(&studio, "s-1");
    theirs.edit("f.txt", "line 10;", "theirs").was_silent();
    theirs.edit("f.txt", "line 20;", "theirs too").was_silent();
    sees_change(&laptop, 20);

    let ours = Claude::start(&laptop, "s-2");
    ours.edit("README.md", "a", "b").was_silent();
    let note = ours.edit("f.txt", "line 2;\n", "one\ntwo\nthree\n").was_done(&["f.txt changed by", "in other lines"]);
    assert_eq!(note.lines().count(), 1, "{note}");
    ours.edit("f.txt", "line 5;", "five").was_silent();

    let who = format!("f.txt, line 12: changed by {}@studio, on branch main", theirs.name);
    ours.edit("f.txt", "line 11;", "ours").was_refused(&["stopped this edit once", &who]);
    assert_eq!(listed(&laptop, &ours.name)["state"], "working");
    ours.edit("f.txt", "line 11;", "ours").was_silent();
    ours.edit("f.txt", "line 20;", "theirs too").was_silent();

    // By the time that the other is told of the conflict, this session would have been too.
    eventually(|| theirs.after_tool(), |told| told.contains("it conflicts in line 10"));
    eventually(|| laptop.ctl("events").ok().out, |events| events.contains("it conflicts in line 13"));
    assert_eq!(ours.after_tool(), "");
}

#[test]
fn each_client_and_each_way_of_writing_is_stopped_at_anothers_lines() {
    let studio = world_with("").node("studio");
    studio.sh("git worktree add -q ../tree; sed -i 's/line 10;/theirs/' ../tree/f.txt").ok();
    sees_change(&studio, 10);

    let patch = "*** Begin Patch\n*** Update File: f.txt\n@@\n line 9;\n-line 10;\n+ours\n*** End Patch";
    let replace = json!({ "file_path": "f.txt", "old_string": "line 10;", "new_string": "ours" });
    let tools = [
        ("claude", "PreToolUse", "MultiEdit", json!({ "file_path": "f.txt", "edits": [replace] })),
        ("claude", "PreToolUse", "Write", json!({ "file_path": "f.txt", "content": "ours\n" })),
        ("claude", "PreToolUse", "Bash", json!({ "command": "cat > f.txt <<EOF\nours\nEOF" })),
        ("claude", "PreToolUse", "Bash", json!({ "command": "git rm f.txt" })),
        ("codex", "PreToolUse", "apply_patch", json!({ "command": patch })),
        ("gemini", "BeforeTool", "replace", replace),
        ("cursor", "preToolUse", "Delete", json!({ "path": "f.txt" })),
        #[cfg(target_os = "linux")]
        ("gemini", "BeforeTool", "run_shell_command", json!({ "command": "sed -i 10d ../f.txt", "dir_path": "src" })),
    ];
    for (number, (client, event, tool, input)) in tools.into_iter().enumerate() {
        let event = json!({ "hook_event_name": event, "session_id": "s", "tool_name": tool, "tool_input": input });
        let call = studio.ctl(&format!("hook {client} {LONG_TIMEOUT}")).env("MESH_SESSION", format!("s{number}"));
        call.input(event.to_string()).ok().says("deny").says("f.txt, line 10: changed by");
    }
}

#[test]
fn shared_and_union_files_are_exempt_and_the_stop_can_be_turned_off() {
    for (settings, warning) in [
        ("shared = [\"*.txt\"]", ""),
        ("[land]\nunion = [\"f.txt\"]", ""),
        ("stop_conflicts = false", "f.txt, line 10: changed by"),
    ] {
        let studio = world_with(settings).node("studio");
        studio.sh("git worktree add -q ../tree; sed -i 's/line 10;/theirs/' ../tree/f.txt").ok();
        eventually(|| studio.board()["footprints"].to_string(), |footprints| footprints.contains("f.txt"));

        let told = Claude::start(&studio, "s-1").edit("f.txt", "line 10;", "ours").was_done(&[warning]);
        assert_eq!(told.lines().count(), usize::from(!warning.is_empty()), "{told}");
    }
}

#[test]
fn in_one_checkout_a_session_is_stopped_at_its_neighbours_lines_and_not_at_its_own() {
    let studio = world_with("").node("studio");
    let (first, second) = (Claude::start(&studio, "s-1"), Claude::start(&studio, "s-2"));
    first.edit("f.txt", "line 10;", "first's").was_silent();
    second.edit("f.txt", "line 11;", "second's").was_done(&["f.txt changed by", &first.name]);
    second.edit("f.txt", "second's", "second's again").was_silent();

    let reason = format!("f.txt, line 10: written by {} in this checkout", first.name);
    second.edit("f.txt", "first's", "overwritten").was_refused(&[&reason]);
    second.edit("f.txt", "first's", "overwritten").was_silent();

    // Lines that a script wrote are not put down to the neighbour.
    studio.write("../script", "sed -i 's/line 20;/by script/' f.txt");
    second.bash("sh ../script").was_silent();
    second.edit("f.txt", "by script", "by hand").was_silent();
    second.bash("git show HEAD:f.txt > f.txt").was_refused(&["stopped this edit once", "All of it would be replaced"]);
    second.bash("git restore ./f.txt").was_refused(&["stopped this edit once", "has written f.txt too"]);
    second.bash("git restore ./f.txt").was_silent();
}

#[test]
fn two_subagents_are_told_of_each_other_and_their_session_of_neither() {
    let studio = world_with("").node("studio");
    let mut claude = Claude::start(&studio, "s-1");
    claude.subagent = "one";
    claude.edit("f.txt", "line 1;", "one").was_silent();
    claude.bash("true || meshctl claim -m parser src/").was_silent();

    claude.subagent = "two";
    claude.edit("f.txt", "line 9;", "two").was_done(&["f.txt was edited by another subagent of this session, one"]);
    claude.edit("f.txt", "line 8;", "two").was_silent();
    let claim = json!({ "tool_name": "mcp__mesh__claim", "tool_input": { "paths": ["src/lib.rs"] } });
    claude.tool(claim, || {}).was_done(&["src/ was claimed by another subagent of this session, one"]);

    claude.subagent = "one";
    claude.edit("f.txt", "line 2;", "one").was_done(&["another subagent of this session, two"]);
    claude.subagent = "";
    claude.edit("f.txt", "line 3;", "itself").was_silent();
}

#[test]
fn a_landing_hears_of_a_conflict_with_one_ahead_of_it_while_it_waits() {
    let world = world_with("check = 'while test -e \"$HOME/../hold\"; do sleep 0.1; done'\n");
    let studio = world.node("studio");
    world.sh("touch hold").ok();
    for name in ["first", "second"] {
        studio
            .sh(&format!(
                "git worktree add -q ../{name}; cd ../{name}; sed -i 's/line 4;/{name}/' f.txt; git commit -qam {name}"
            ))
            .ok();
    }
    eventually(|| list(&studio.board()["footprints"]).len(), |count| *count == 2);

    let first = studio.ctl("land").dir("../first").spawn();
    eventually(|| studio.ctl("land --queue").ok().out, |queue| queue.contains("checking"));
    let second =
        studio.ctl("land").dir("../second").spawn().until_it_says("ahead in the queue, conflict: f.txt, line 4,");
    let queue = eventually(|| studio.ctl("land --queue").json()["queue"].clone(), |queue| list(queue).len() == 2);
    assert_eq!((&queue[0]["conflicts"], &queue[1]["conflicts"][0]["branch"]), (&json!([]), &json!("first")));

    world.sh("rm hold").ok();
    first.wait().exited(0);
    second.wait().exited(3);
}
