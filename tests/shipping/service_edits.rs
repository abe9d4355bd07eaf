//! A service's definition that its user has edited.

use super::fake_program;
use crate::support::*;

#[test]
fn removing_an_edited_definition_keeps_a_copy() {
    let world = World::new();
    fake_program(&world, "systemctl", "true");
    let desk = world.machine("desk");
    let unit = "../.config/systemd/user/meshctl.service";
    let edited = desk.ctl("service install --dry-run").ok().out + "MemoryMax=1G\n";
    desk.write(unit, &edited);

    let removal = desk.ctl("service remove").ok();
    let copy = desk.sh("ls \"$MESH_HOME\"/replaced/*").ok().out;
    assert!(removal.err.contains(copy.trim()), "{removal:?}");
    assert!(!desk.work.join(unit).exists());
    assert_eq!(desk.sh("cat \"$MESH_HOME\"/replaced/*-meshctl.service").ok().out, edited);
}
