use crate::support::lan::Lan;
use crate::support::*;

fn failures(machine: &Machine) -> Vec<String> {
    let checks = machine.ctl("doctor --json").run().json()["checks"].clone();
    list(&checks).iter().filter(|check| check["status"] == "failed").map(|check| text(&check["name"])).collect()
}

#[test]
fn doctor_names_an_open_folder_a_bad_repository_and_a_lost_majority_each_with_its_remedy() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.ctl("doctor").ok().says("studio on UDP: it answers").says("it can lose 0 voters").says("--anchor");
    laptop.sh("chmod 755 \"$MESH_HOME\"; echo 'bsae = 1' > .mesh.toml").ok();
    studio.kill();
    laptop
        .ctl("doctor")
        .exits(1)
        .says("chmod 700")
        .says("line 1")
        .says("meshctl nodes remove studio")
        .says("Connection refused")
        .says("meshctl recover");
}

#[test]
fn doctor_warns_that_two_anchors_make_one_voter() {
    let world = World::new();
    let machines =
        [("a", "--anchor"), ("b", "--anchor"), ("c", "")].map(|(name, flags)| world.machine(name).started(flags));
    machines[1..].iter().for_each(|machine| drop(machine.join(&machines[0])));
    machines[2].ctl("doctor").ok().says("two anchors make one voter: grants depend on a").says("--no-anchor");
}

#[test]
fn doctor_tells_a_blocked_tcp_port_from_a_blocked_udp_port() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b"].map(|name| lan.node(name));
    join_all(&machines);
    let [a, b] = &machines;
    for (protocol, expected) in [("tcp", "b on TCP"), ("udp", "b on UDP")] {
        lan.drop_at(b, &format!("{protocol} dport 7468"));
        eventually(|| failures(a), |names| names == &[expected]);
        lan.heal(b);
        eventually(|| failures(a), Vec::is_empty);
    }
}

#[test]
fn doctor_names_the_hooks_that_codex_has_not_been_told_to_trust() {
    let alone = World::new().node("alone");
    let check = |folder: &str| {
        let checks = alone.ctl(&format!("-C {folder} doctor --json")).run().json()["checks"].clone();
        list(&checks).iter().find(|check| check["name"] == "codex hooks").cloned().unwrap_or_default()
    };
    alone.ctl("setup codex").ok();
    assert!(check(".").is_null(), "this user has no Codex");

    alone.write("../.codex/config.toml", "model = 'any'\n");
    alone.ctl("doctor").ok().says("Codex skips 9 hooks").says("not trusted").says("/hooks");

    let file = alone.work.join(".codex/hooks.json");
    let entry = |event| format!("[hooks.state.\"{}:{event}:0:0\"]\ntrusted_hash = \"sha256:0\"\n", file.display());
    let events = "session_start user_prompt_submit pre_tool_use permission_request post_tool_use subagent_start \
                  pre_compact stop session_end";
    let trusted: String = events.split(' ').map(entry).collect();
    alone.write("../.codex/config.toml", &trusted);
    alone.sh("git worktree add -q ../linked").ok();
    assert_eq!([".", "../linked"].map(|folder| text(&check(folder)["status"])), ["ok", "ok"]);

    alone.write("../.codex/config.toml", trusted + "enabled = false\n");
    alone.ctl("doctor").ok().says("Codex skips 1 hook in");
    alone.write("../.codex/config.toml", "[hooks");
    alone.ctl("doctor").ok().says("config.toml says which are trusted, and cannot be read");
}
