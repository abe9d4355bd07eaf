//! What comes with the binary: its help, its manual, its service and its metrics.

mod bundle;
mod help;
mod metrics;
mod readme;
#[cfg(target_os = "linux")]
mod service;
mod service_edits;
mod uninstall;

use std::os::unix::fs::PermissionsExt;

use crate::support::World;

/// Puts a shell script first on every machine's `PATH`.
fn fake_program(world: &World, program: &str, script: &str) {
    let path = world.path(&format!("bin/{program}"));
    // A file that this process wrote may still be open in another test's fork, and so be too busy to run.
    world.sh(r#"cat > "$FILE""#).env("FILE", &path).input(format!("#!/bin/sh -e\n{script}\n")).ok();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}
