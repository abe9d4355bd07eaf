//! Inputs that are too large, and systems that have too little.

use crate::support::*;

#[test]
fn an_endless_file_or_input_is_read_only_up_to_its_limit() {
    let alone = World::new().node("alone");
    alone.ctl("task add title --body-file /dev/zero").exits(1).says("limit of 64 KiB");
    alone.sh("meshctl task add title --body-file - < /dev/zero").exits(1).says("limit of 64 KiB");
    alone.ctl("restore /dev/zero --yes").exits(1).says("limit of 512 MiB");
    alone.sh("meshctl recover < /dev/zero").exits(1).says("not confirmed");
    alone.sh("ln -sf /dev/zero .mesh.toml; meshctl number list").exits(4).says("limit of 16 MiB");
}

#[test]
fn globs_that_would_take_too_long_to_compare_are_refused_before_anything_is_proposed() {
    let alone = World::new().node("alone");
    let files = alone.claim("a", &format!("-x '{}{{0,1,2,3,4,5,6,7}}.rs'", "a".repeat(3_990)));
    let globs = format!("'*{}b{{0,1,2,3,4,5,6,7}}*.rs'", "a".repeat(1_990));
    alone.by("b", &format!("claim -x {globs}")).exits(1).says("limit of 20 million steps");
    assert_eq!(each(&alone.board()["claims"], "id"), [files]);
}

#[test]
fn with_too_few_watches_changes_are_polled_and_the_board_names_the_remedy() {
    let world = World::new();
    let Some(()) = needs_root(&world) else { return };
    for (name, limit) in [("few", "max_inotify_watches"), ("none", "max_inotify_instances")] {
        let machine = world.machine(name);
        machine.sh("mkdir -p $(seq -f 'many/%g' 40)").ok();
        // The limit is that of a user namespace of its own.
        let count = if name == "few" { 30 } else { 0 };
        let start = format!("echo {count} > /proc/sys/user/{limit}; meshctl up --name {name}");
        machine.call(&["unshare", "--user", "--map-root-user", "sh", "-ec", &start]).ok();

        let warnings = machine.complete_board()["warnings"].to_string();
        assert!(warnings.contains("are polled") && warnings.contains("fs.inotify.max_user_watches"), "{warnings}");
        machine.write("many/7/new.rs", "");
        eventually(|| machine.complete_board()["footprints"].to_string(), |listed| listed.contains("many/7/new.rs"));
        machine.ctl("doctor").run().says("too few file watches");
    }
}
