//! The released binary and today's in one mesh. `.ci/upgrade` builds the former from git history, and runs these.

mod footprints;
mod landing;
mod raising;
mod rolling;

use std::path::Path;

use crate::support::*;

impl Machine {
    /// Its node is not restarted.
    fn install(&self, binary: &Path) {
        self.sh(r#"ln -s "$BINARY" ../bin/next && mv ../bin/next ../bin/meshctl"#).env("BINARY", binary).ok();
    }

    /// As the manual says: install the new binary, then restart the node.
    fn upgrade(&self) {
        self.install(&self.work.join("../../bin/meshctl"));
        self.ctl("down").ok();
        assert_eq!(self.ctl("up").json()["node_level"], 2);
    }

    #[track_caller]
    fn sees_level(&self, level: u32) {
        eventually(|| self.status(), |status| status["level"] == level);
    }
}

/// A machine whose node runs alone on the released binary.
fn released(world: &World, name: &str) -> Machine {
    let binary = std::env::var_os("MESH_RELEASED_BINARY").expect("run these tests with .ci/upgrade");
    let mut machine = world.machine(name);
    let bin = world.path(&format!("{name}/bin"));
    std::fs::create_dir(&bin).unwrap();
    let (_, path) = machine.environment.iter_mut().find(|(name, _)| name == "PATH").unwrap();
    *path = format!("{}:{path}", bin.display());

    machine.install(Path::new(&binary));
    machine.declare_adrs();
    let machine = machine.started("");
    assert!(machine.status()["node_level"].is_null(), "that is not the released binary");
    machine
}

/// The leader comes first.
fn released_mesh<const N: usize>(world: &World, names: [&str; N]) -> [Machine; N] {
    let machines = names.map(|name| released(world, name));
    join_all(&machines);
    leader_first(machines)
}
