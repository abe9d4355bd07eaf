//! `doctor --bundle`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::*;

/// Writes a bundle and returns its content.
#[track_caller]
fn bundle(doctor: Call, machine: &Machine) -> Value {
    doctor.arg("--bundle").arg("report.json").ok().says("wrote report.json");
    let file = machine.work.join("report.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let bundle = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    fs::remove_file(file).unwrap();
    bundle
}

#[track_caller]
fn log<'a>(bundle: &'a Value, file: &str) -> &'a Value {
    list(&bundle["logs"]).iter().find(|log| log["file"] == file).unwrap()
}

#[test]
fn a_bundle_describes_the_node_and_holds_none_of_the_secrets_that_passed_through_it() {
    let world = World::new();
    let machines = ["studio", "laptop"].map(|name| {
        let mut machine = world.machine(name);
        machine.environment.push(("MESH_LOG".into(), "trace".into()));
        machine.environment.push(("API_KEY".into(), "PLANTED-variable".into()));
        machine.started("")
    });
    let [studio, laptop] = &machines;
    let token = studio.token("--uses 2");
    laptop.ctl(&format!("join --timeout 30s {token}")).ok();

    // A claim on a global seat is an event of the whole mesh, which a node may log with its intent.
    laptop.claim("bo", "--seat review --global -m PLANTED-advisory");
    let seat = studio.claim("ada", "-x --seat deploy --global -m PLANTED-intent");
    eventually(|| studio.by("ada", "send bo@laptop PLANTED-message").run(), |sent| sent.code == 0);
    laptop.is_told("bo", "PLANTED-message");
    studio.by("ada", &format!("transfer {seat} bo@laptop -m PLANTED-handover")).ok();
    laptop.is_told("bo", "PLANTED-handover");
    studio.ctl("task add Title --body PLANTED-body").ok();
    studio.ctl("task note 1 PLANTED-note").ok();
    studio
        .ctl("duty add guard --seat vacant --idle-after 1s --run 'echo PLANTED-command; exit 1' -m PLANTED-duty")
        .ok();
    until(|| fs::read_to_string(studio.home.join("logs/duties.log")).is_ok_and(|log| log.contains("PLANTED")));

    for machine in &machines {
        // No node logs these, so they are put in its log by hand.
        let leak = format!("an old line with {token} and PLANTED-variable\n");
        fs::write(machine.home.join("logs/node.log.1"), leak).unwrap();

        let bundle = bundle(machine.ctl("doctor"), machine);
        let whole = format!("{bundle:#}");
        for secret in ["PLANTED", &token[5..25], machine.home.to_str().unwrap()] {
            assert!(!whole.contains(secret), "{secret} is in {whole}");
        }

        assert_eq!(bundle["versions"]["meshctl"], env!("CARGO_PKG_VERSION"));
        assert!(text(&bundle["versions"]["git"]).starts_with("git version"));
        assert_eq!(bundle["platform"]["os"], std::env::consts::OS);
        assert_eq!(each(&bundle["status"]["nodes"], "name"), ["laptop", "studio"]);
        assert!(each(&bundle["checks"], "name").contains(&"majority".to_owned()));
        assert!(log(&bundle, "node.log")["lines"].to_string().contains("runs as process"));
        assert_eq!(log(&bundle, "node.log.1")["lines"][0], "an old line with [redacted] and $API_KEY");
    }
}

#[test]
fn the_title_of_a_task_that_stayed_behind_is_in_the_history_and_not_in_the_log() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    laptop.ctl("task add PLANTED-title").ok();
    studio.ctl("nodes remove laptop").ok();
    until(|| laptop.status()["warnings"].to_string().contains("removed"));
    let desk = world.node("desk");
    laptop.join(&desk);

    laptop.ctl("events").ok().says("PLANTED-title) was not brought along");
    assert!(!fs::read_to_string(laptop.home.join("logs/node.log")).unwrap().contains("PLANTED"));
}

#[test]
fn a_bundle_is_written_when_the_node_is_down_or_cannot_start() {
    let desk = World::new().node("desk");
    desk.ctl("down").ok();
    let down = bundle(desk.ctl("doctor").env("MESH_AUTOSTART", "0"), &desk);
    assert_eq!(down["status"]["error"]["code"], "node_down");
    assert!(log(&down, "node.log")["lines"].to_string().contains("stopped"));

    fs::write(desk.home.join("state.redb"), "PLANTED".repeat(1_000)).unwrap();
    fs::write(desk.home.join("logs/start.log"), "the last crash\n").unwrap();
    let damaged = bundle(desk.ctl("doctor"), &desk);
    assert_eq!(damaged["node_was_running"], false);
    assert_eq!(damaged["status"]["error"]["code"], "unreadable_state");
    assert_eq!(log(&damaged, "start.log")["lines"][0], "the last crash");
    assert!(!damaged.to_string().contains("PLANTED"));

    let homeless = bundle(desk.ctl("doctor").env("MESH_HOME", "README.md/mesh"), &desk);
    assert_eq!(homeless["status"]["error"]["code"], "bad_home");
}

#[test]
fn only_the_end_of_a_huge_log_is_read_and_a_pipe_or_a_link_not_at_all() {
    let desk = World::new().node("desk");
    let prepare = r#"cd "$MESH_HOME/logs"
        dd of=node.log.1 bs=1048576 seek=65536 count=0; printf '\nthe end\n' >> node.log.1
        mkfifo node.log.2; ln -s ../state.redb node.log.3"#;
    desk.sh(prepare).ok();

    let bundle = bundle(desk.ctl("doctor"), &desk);
    assert_eq!(log(&bundle, "node.log.1")["truncated"], true);
    assert_eq!(list(&log(&bundle, "node.log.1")["lines"]), ["the end"]);
    for file in ["node.log.2", "node.log.3"] {
        assert_eq!(log(&bundle, file)["error"], "it is not a regular file");
    }
}

#[test]
fn a_bundle_replaces_nothing_and_a_bad_path_is_explained() {
    let desk = World::new().node("desk");
    desk.sh("ln -s nowhere link").ok();
    for existing in ["README.md", "src", "link"] {
        desk.ctl("doctor --bundle").arg(existing).exits(1).says("already exists").says("name a new file");
    }
    desk.ctl("doctor --bundle absent/report.json").exits(1).says("cannot write absent/report.json");
    assert_eq!(desk.sh("git status --porcelain").ok().out, "?? link\n");
}
