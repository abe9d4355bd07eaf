//! A scratch world of machines and repositories. Nothing in it touches the real home, and no node outlives it.

pub mod certificates;
pub mod clients;
pub mod lan;
pub mod logind;
mod machine;
mod process;
pub mod tmux;

use std::fmt::Debug;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use self::machine::Machine;
pub use self::process::{Background, Call, Ran, Signal, is_running, signal};

/// Generous, since it is only ever reached by a test that fails.
pub const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct World(Rc<TempDir>);

impl World {
    /// With a bare `origin.git`, whose `main` holds `README.md` and `src/lib.rs`.
    pub fn new() -> Self {
        let world = Self::empty();
        let seed = "git init -q -b main seed && cd seed && mkdir src && echo a > README.md && echo b > src/lib.rs";
        world.sh(&format!("{seed} && git add . && git commit -qm start && git clone -q --bare . ../origin.git")).ok();
        world
    }

    /// With Dokploy's history as `origin.git`, or `None` where the fixture is absent.
    pub fn with_fixture() -> Option<Self> {
        let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/fixtures/dokploy.fi.xz");
        let archive = std::env::var_os("DOKPLOY_HISTORY").map_or_else(beside, PathBuf::from);
        if !archive.exists() {
            // It is no part of the project, so no run can require it.
            return report_skip("no DOKPLOY_HISTORY");
        }
        let world = Self::empty();
        let import =
            r#"git init -q --bare -b canary origin.git && xz -dc "$ARCHIVE" | git -C origin.git fast-import --quiet"#;
        // On a busy machine the import outlasts the time that a command of the product gets.
        assert!(world.sh(import).env("ARCHIVE", archive).into_command().status().unwrap().success());
        Some(world)
    }

    fn empty() -> Self {
        let world = Self(Rc::new(tempfile::Builder::new().prefix("meshctl-test-").tempdir().unwrap()));
        std::fs::create_dir(world.path("bin")).unwrap();
        // Long runs are better made with a release build.
        let binary = std::env::var("MESH_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_meshctl").into());
        std::os::unix::fs::symlink(binary, world.path("bin/meshctl")).unwrap();
        let git = "[user]\nname = test\nemail = test@example.invalid\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        std::fs::write(world.path("gitconfig"), git).unwrap();
        world
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    /// All that a process in this world inherits.
    fn environment(&self) -> Vec<(String, String)> {
        let text = |relative| self.path(relative).display().to_string();
        let path = format!("{}:{}:/usr/sbin:/sbin", text("bin"), std::env::var("PATH").unwrap());
        let all = [
            ("PATH", path),
            ("HOME", text("")),
            ("GIT_CONFIG_GLOBAL", text("gitconfig")),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            // A node with work to do asks logind to keep the machine awake. Only a test's own bus listens here.
            ("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}", text("bus"))),
        ];
        all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// A `PATH` with the world's own programs and the system's, but with none of the developer's agent clients.
    pub fn path_without_agent_clients(&self) -> String {
        let system = self.path("system");
        std::fs::create_dir(&system).unwrap();
        let folders = std::env::var("PATH").unwrap();
        for program in std::env::split_paths(&folders).flat_map(std::fs::read_dir).flatten().flatten() {
            let link = system.join(program.file_name());
            let is_client =
                ["claude", "codex", "gemini", "cursor", "cursor-agent"].iter().any(|name| link.ends_with(name));
            if !is_client && !link.is_symlink() {
                std::os::unix::fs::symlink(program.path(), link).unwrap();
            }
        }
        format!("{}:{}", self.path("bin").display(), system.display())
    }

    /// A shell line in the world's own folder.
    pub fn sh(&self, line: &str) -> Call {
        Call::new(&["sh", "-ec", line], &self.environment(), &self.path(""))
    }

    /// A machine with a clone of the origin, whose node is not yet running.
    pub fn machine(&self, name: &str) -> Machine {
        Machine::new(self, name, None)
    }

    /// A machine whose node runs alone, and will listen on loopback.
    pub fn node(&self, name: &str) -> Machine {
        self.machine(name).started("")
    }

    /// One mesh on loopback, once all of its voters have been added.
    pub fn mesh<const N: usize>(&self, names: [&str; N]) -> [Machine; N] {
        let machines = names.map(|name| self.node(name));
        join_all(&machines);
        machines
    }
}

pub fn in_project(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

/// Joins the rest to the first, and waits until every board is complete.
pub fn join_all(machines: &[Machine]) {
    machines[1..].iter().for_each(|machine| drop(machine.join(&machines[0])));
    let voters = if machines.len() >= 3 { 3 } else { 1 };
    for machine in machines {
        eventually(
            || machine.status(),
            |status| list(&status["voters"]).len() == voters && list(&status["nodes"]).len() == machines.len(),
        );
        machine.complete_board();
    }
}

/// The machine that leads, and the others.
pub fn leader_first<const N: usize>(mut machines: [Machine; N]) -> [Machine; N] {
    let leader = eventually(|| machines[0].status()["leader"].clone(), Value::is_string);
    machines.sort_by_key(|machine| leader != machine.name.as_str());
    machines
}

/// Looks until what it sees is `wanted`, and returns that.
#[track_caller]
pub fn eventually<T: Debug>(mut look: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let seen = look();
        if wanted(&seen) {
            return seen;
        }
        assert!(began.elapsed() < TIMEOUT, "it never came true; last seen: {seen:?}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn until(condition: impl FnMut() -> bool) {
    eventually(condition, |holds| *holds);
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// The text of `field` in each item of a list, sorted.
#[track_caller]
pub fn each(items: &Value, field: &str) -> Vec<String> {
    let mut all: Vec<_> = list(items).iter().map(|item| text(&item[field])).collect();
    all.sort();
    all
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}

/// Skips a test that lacks a tool or a privilege. Under `.ci/run`, which provides them all, the test fails instead.
#[track_caller]
pub fn skip<T>(why: &str) -> Option<T> {
    assert!(std::env::var_os("MESH_TEST_NO_SKIP").is_none(), "{why}, and MESH_TEST_NO_SKIP forbids skipping");
    report_skip(why)
}

/// Says so even while the test's output is captured.
#[allow(clippy::explicit_write)]
fn report_skip<T>(why: &str) -> Option<T> {
    writeln!(std::io::stderr(), "skipped {}: {why}", std::thread::current().name().unwrap_or_default()).unwrap();
    None
}

/// `Some` if every one of `programs` is installed.
pub fn needs(world: &World, programs: &[&str]) -> Option<()> {
    let missing = programs.iter().find(|program| world.sh(&format!("command -v {program}")).run().code != 0);
    missing.map_or(Some(()), |program| skip(&format!("{program} is not installed")))
}

/// `Some` if the test may make PID and mount namespaces and become other users.
pub fn needs_root(world: &World) -> Option<()> {
    needs(world, &["setpriv", "unshare"])?;
    let probe = "unshare --pid --fork --mount-proc setpriv --reuid 65534 true";
    if world.sh(probe).run().code == 0 { Some(()) } else { skip("namespaces and other users need root") }
}

/// The path of libfaketime, if it is installed.
pub fn faketime(world: &World) -> Option<String> {
    let found = world.sh("ls /usr/lib/*/faketime/libfaketimeMT.so.1").run();
    found.out.lines().next().map(str::to_owned).or_else(|| skip("libfaketime is not installed"))
}
