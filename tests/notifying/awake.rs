//! The real `systemd-inhibit`, against a stand-in for logind on the world's own bus.

use crate::support::*;

const BUS_CONFIG: &str = r#"<busconfig>
  <listen>ADDRESS</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"#;

/// The bus and logind, which end with the test.
fn start_logind(world: &World) -> Option<[Background; 2]> {
    needs(world, &["systemd-inhibit", "dbus-daemon"])?;
    if world.sh("/usr/bin/python3 -c 'import dbusmock'").run().code != 0 {
        return skip("python3-dbusmock is not installed");
    }

    let address = format!("unix:path={}", world.path("bus").display());
    std::fs::write(world.path("bus.conf"), BUS_CONFIG.replace("ADDRESS", &address)).unwrap();
    let bus = world.sh("exec dbus-daemon --config-file bus.conf --print-address").spawn().until_it_says(&address);
    let logind = world.sh("exec /usr/bin/python3 -m dbusmock --system --template logind").spawn();
    until(|| world.sh("systemd-inhibit --list").run().code == 0);
    Some([logind, bus])
}

/// Waits until logind has so many locks against sleep from meshctl.
#[track_caller]
fn sees_locks(world: &World, count: usize) {
    let is_ours = |line: &&str| line.starts_with("meshctl") && line.contains(" sleep ") && line.contains(" block");
    eventually(|| world.sh("systemd-inhibit --list").ok().out, |list| list.lines().filter(is_ours).count() == count);
}

#[test]
fn a_night_keeps_the_machine_awake_until_it_ends_or_its_node_is_killed() {
    let world = World::new();
    let Some(_logind) = start_logind(&world) else { return };
    let alone = world.node("alone");
    sees_locks(&world, 0);

    alone.ctl("night --for 1h").ok();
    sees_locks(&world, 1);
    until(|| alone.status()["awake"] == "this node keeps a night");
    alone.kill();
    sees_locks(&world, 0);

    alone.ctl("up").ok();
    sees_locks(&world, 1);
    alone.ctl("duty remove night --why morning").ok();
    sees_locks(&world, 0);
}

#[test]
fn a_worker_keeps_the_machine_awake_until_it_ends() {
    let world = World::new();
    let Some(_logind) = start_logind(&world) else { return };
    let alone = world.node("alone");
    alone.add_task("Parse");
    let script =
        r#"while test -d "$HOME" && ! test -e "$HOME/end"; do sleep 0.1; done; meshctl task close "$MESH_TASK""#;
    let supervisor = alone.ctl("supervise --drain -- sh -c").arg(script).spawn();
    sees_locks(&world, 1);

    alone.write("../end", "");
    supervisor.wait().exited(0);
    sees_locks(&world, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn without_logind_the_node_goes_on_and_warns_while_it_matters() {
    let alone = World::new().node("alone");
    let warnings = || alone.status()["warnings"].to_string();
    assert_eq!(warnings(), "[]");

    alone.ctl("night --for 1h").ok();
    eventually(warnings, |warnings| {
        warnings.contains("keeps a night, and nothing keeps this machine awake: systemd-inhibit")
    });
    assert!(alone.status()["awake"].is_null());
    alone.ctl("duty remove night --why morning").ok();
    assert_eq!(warnings(), "[]");
}
