//! The real `systemd-inhibit`, against a stand-in for logind on the world's own bus.

use crate::support::logind::Logind;
use crate::support::*;

#[test]
fn a_night_keeps_the_machine_awake_until_it_ends_or_its_node_is_killed() {
    let world = World::new();
    let Some(logind) = Logind::start(&world, "bus") else { return };
    let alone = world.node("alone");
    logind.sees_locks("block", 0);

    alone.ctl("night --for 1h").ok();
    logind.sees_locks("block", 1);
    until(|| alone.status()["awake"] == "this node keeps a night");
    alone.kill();
    logind.sees_locks("block", 0);

    alone.ctl("up").ok();
    logind.sees_locks("block", 1);
    alone.ctl("duty remove night --why morning").ok();
    logind.sees_locks("block", 0);
}

#[test]
fn a_worker_keeps_the_machine_awake_until_it_ends() {
    let world = World::new();
    let Some(logind) = Logind::start(&world, "bus") else { return };
    let alone = world.node("alone");
    alone.add_task("Parse");
    let script =
        r#"while test -d "$HOME" && ! test -e "$HOME/end"; do sleep 0.1; done; meshctl task close "$MESH_TASK""#;
    let supervisor = alone.ctl("supervise --drain -- sh -c").arg(script).spawn();
    logind.sees_locks("block", 1);

    alone.write("../end", "");
    supervisor.wait().exited(0);
    logind.sees_locks("block", 0);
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
