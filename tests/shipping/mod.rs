//! What comes with the binary: its help, its manual, its service and its metrics.

mod bundle;
mod demo;
mod examples;
mod first_steps;
mod help;
mod metrics;
mod readme;
#[cfg(target_os = "linux")]
mod service;
mod service_edits;
mod uninstall;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::{World, in_project};

/// Every page of the manual.
fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = std::fs::read_dir(in_project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|page| page.extension().is_some_and(|kind| kind == "md"));
    docs.chain(["README.md", "CONTRIBUTING.md", "certs/README.md"].map(in_project))
}

/// Puts a shell script first on every machine's `PATH`.
fn fake_program(world: &World, program: &str, script: &str) {
    let path = world.path(&format!("bin/{program}"));
    // A file that this process wrote may still be open in another test's fork, and so be too busy to run.
    world.sh(r#"cat > "$FILE""#).env("FILE", &path).input(format!("#!/bin/sh -e\n{script}\n")).ok();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}
