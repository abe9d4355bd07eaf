//! The commit graph of a real repository, kept outside the project.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;

use super::Dir;

pub const MIGRATIONS: &str = "[series.migration]\npattern = \"apps/dokploy/drizzle/{n}_*.sql\"\n";

/// A fresh clone with the migration series declared, or `None` where the fixture is absent.
pub fn fresh_clone() -> Option<Dir> {
    static ORIGIN: OnceLock<Option<PathBuf>> = OnceLock::new();
    let Some(origin) = ORIGIN.get_or_init(import) else {
        eprintln!("skipped: no DOKPLOY_HISTORY");
        return None;
    };
    let home = Dir::home();
    home.run(&["clone", "-q", origin.to_str().unwrap(), "work"]);
    let work = home.beside("work");
    work.write(".mesh.toml", MIGRATIONS);
    Some(work)
}

/// Imports into cargo's scratch folder, where later runs find it.
fn import() -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/fixtures/dokploy.fi.xz");
    let archive = std::env::var_os("DOKPLOY_HISTORY").map_or_else(beside, PathBuf::from);
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let origin = scratch.join(format!("dokploy-{}.git", archive.metadata().ok()?.len()));
    if !origin.exists() {
        let (home, partial) = (Dir::home(), tempfile::tempdir_in(scratch).unwrap());
        home.run(&["init", "-q", "--bare", "-b", "canary", partial.path().to_str().unwrap()]);
        let mut xz = home.command("xz").arg("-dc").arg(&archive).stdout(Stdio::piped()).spawn().unwrap();
        let mut git = home.command("git");
        git.current_dir(&partial).args(["fast-import", "--quiet"]).stdin(xz.stdout.take().unwrap());
        assert!(git.status().unwrap().success() && xz.wait().unwrap().success());
        // Another test process may have got there first.
        assert!(std::fs::rename(&partial, &origin).is_ok() || origin.exists());
    }
    Some(origin)
}
