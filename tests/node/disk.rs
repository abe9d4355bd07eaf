//! A disk that is damaged, full or failing.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_flipped_bit_in_the_last_acknowledged_number_is_refused_as_damage() {
    let alone = World::new().node("alone");
    alone.declare_adrs();
    alone.ctl("number next adr -m the-last-record").ok();
    alone.kill();

    let state = alone.home.join("state.redb");
    let mut bytes = fs::read(&state).unwrap();
    let offsets: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"the-last-record")).collect();
    assert!(!offsets.is_empty());
    offsets.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(&state, &bytes).unwrap();
    assert_eq!(alone.ctl("number next adr").json_exits(1)["error"]["code"], "unreadable_state");
}

#[test]
fn a_store_that_is_older_than_the_last_answer_is_refused_as_damage() {
    let alone = World::new().node("alone");
    alone.declare_adrs();
    alone.ctl("down").ok();
    let state = alone.home.join("state.redb");
    let earlier = fs::read(&state).unwrap();
    alone.ctl("up").ok();
    assert_eq!(alone.next_adr(), "0001");
    alone.kill();

    // This is also what a flip of the bit that marks redb's latest commit comes to.
    fs::write(&state, earlier).unwrap();
    alone.ctl("number next adr").exits(1).says("lacks the last things that this node acknowledged");
}

#[test]
fn a_store_that_is_zeroed_after_its_first_page_is_refused_as_damage() {
    let alone = World::new().node("alone");
    alone.add_task("kept");
    alone.ctl("down").ok();

    let state = alone.home.join("state.redb");
    let mut bytes = fs::read(&state).unwrap();
    bytes[4_096..].fill(0);
    fs::write(&state, &bytes).unwrap();
    assert_eq!(alone.ctl("task list").json_exits(1)["error"]["code"], "unreadable_state");
    assert!(fs::read(&state).unwrap() == bytes);
}

/// Runs `script` with the node's folder on a small disk, which `fill` fills. The disk goes with the script.
fn on_a_small_disk(machine: &Machine, script: &str) -> Call {
    let prelude = r#"
        mkdir "$MESH_HOME"; mount -t tmpfs -o size=12m none "$MESH_HOME"; trap 'meshctl down' EXIT
        long=$(head -c 4000 /dev/zero | tr '\0' x)
        fill() { cat /dev/zero >> "$MESH_HOME/filler" 2>/dev/null || true; }
        # The store has free pages of its own, which must be used up too.
        fill_store() {
            n=0; while meshctl claim $1 --no-scan --timeout 1s "full$1-$n" -m "$long" >/dev/null; do
                echo "acknowledged full$1-$n"; n=$((n + 1)); [ $n -lt 2000 ]
            done
        }"#;
    machine.call(&["unshare", "-m", "sh", "-ec", &format!("{prelude}\n{script}")])
}

#[test]
fn a_full_disk_acknowledges_nothing_and_recovers_when_there_is_room() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let script = r#"
        meshctl claim -x before >/dev/null
        fill; fill_store -x; fill_store --scope
        rm "$MESH_HOME/filler"
        meshctl claim -x --timeout 30s after >/dev/null
        kill -9 "$(cat "$MESH_HOME/node.lock")"
        until meshctl board --complete --json > ../board.json; do sleep 0.1; done"#;
    let ran = on_a_small_disk(&world.machine("alone"), script).ok().says("make room on that disk");
    let board: serde_json::Value = serde_json::from_slice(&fs::read(world.path("alone/board.json")).unwrap()).unwrap();
    for path in ran.out.lines().filter_map(|line| line.strip_prefix("acknowledged ")).chain(["before", "after"]) {
        assert!(list(&board["claims"]).iter().any(|claim| claim["paths"][0] == path), "{path} was lost");
    }
    assert_eq!(ran.err.matches("whether the change was stored is unknown").count(), 2, "{}", ran.err);
}

#[test]
fn on_a_full_disk_a_new_sessions_edit_of_a_held_path_is_refused_and_up_names_the_cause() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    let alone = world.machine("alone");
    let edit = json!({
        "hook_event_name": "PreToolUse", "session_id": "s-1", "cwd": alone.work,
        "tool_name": "Write", "tool_input": { "file_path": "src/lib.rs" },
    });
    let script = r#"
        meshctl --session rival claim -x src >/dev/null
        fill; fill_store --scope >/dev/null 2>&1
        echo "$EDIT" | meshctl hook claude --timeout 50s
        meshctl --session another check src/lib.rs >/dev/null || echo "check exits $?"
        meshctl down; fill
        # The store may have just enough free pages for a start. An emptied lock file has none.
        meshctl up && { meshctl down; : > "$MESH_HOME/node.lock"; fill; meshctl up; } || echo "up exits $?""#;
    let ran = on_a_small_disk(&alone, script).env("EDIT", edit.to_string()).ok();
    ran.says(r#""permissionDecision":"deny""#).says("check exits 3").says("up exits 1").says("No space left on device");
}
