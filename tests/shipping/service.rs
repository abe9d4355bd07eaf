//! No systemd runs in a test, so a script stands in for it, and starts what the unit says.

use super::fake_program;
use crate::support::*;

const UNIT: &str = ".config/systemd/user/meshctl.service";
const SYSTEMCTL: &str = r#"
cd "$HOME"
case "$*" in
"--user daemon-reload") ;;
"--user enable meshctl.service") touch enabled ;;
"--user is-enabled meshctl.service") test -e enabled ;;
"--user restart meshctl.service")
    eval "exec env -i $(sed -n 's/^Environment=//p; s/^ExecStart=//p' .config/systemd/user/meshctl.service | tr '\n' ' ')" \
        >/dev/null 2>&1 &
    echo $! > started ;;
"--user disable --now meshctl.service") rm enabled; meshctl down ;;
*) exit 64 ;;
esac"#;
const LOGINCTL: &str = r#"[ "$1" = show-user ] && if [ -e "$HOME/lingers" ]; then echo yes; else echo no; fi"#;

#[test]
fn an_anchor_is_warned_until_a_service_would_bring_it_back() {
    let world = World::new();
    fake_program(&world, "systemctl", SYSTEMCTL);
    fake_program(&world, "loginctl", LOGINCTL);
    let desk = world.node("desk");
    let (id, warnings) = (desk.claim("a", "-x src"), || desk.status()["warnings"].to_string());
    assert_eq!(warnings(), "[]");
    desk.ctl("up --anchor").ok().says("this anchor would not survive a reboot").says("meshctl service install");
    desk.ctl("doctor").run().says("warning service: this anchor would not survive a reboot");

    desk.ctl("service install").ok().says("sudo loginctl enable-linger");
    assert_eq!(desk.status()["pid"], desk.sh("cat ../started").ok().json());
    desk.sees(&id, "held");
    assert!(warnings().contains("only while you are logged in"));
    desk.write("../lingers", "");
    assert_eq!(warnings(), "[]");
    desk.sh("rm ../enabled").ok();
    assert!(warnings().contains("not enabled"));
    desk.ctl("service install").ok().says("starts at boot");

    for action in ["install", "remove"] {
        desk.ctl("service").arg(action).env("MESH_HOME", world.path("other")).exits(1).says("another folder");
    }
    desk.ctl("service remove").ok().says(UNIT);
    assert_eq!(desk.pid(), None);
    desk.ctl("service remove").ok().says("no service was installed");
    assert!(warnings().contains("no service starts it"));
    desk.ctl("down").ok();
    assert_eq!(desk.ctl("up").env("MESH_SERVICE", "1").json()["warnings"].to_string(), "[]");
}

#[test]
fn with_no_service_manager_the_node_keeps_running_and_no_file_is_left() {
    let world = World::new();
    fake_program(&world, "systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let desk = world.node("desk");
    let pid = desk.pid();
    desk.ctl("service install").exits(1).says("Failed to connect to bus").says("meshctl up --foreground");
    assert_eq!(desk.pid(), pid);
    assert!(!world.path("desk").join(UNIT).exists());
}

#[test]
fn systemd_accepts_every_unit() {
    let world = World::new();
    let Some(()) = needs(&world, &["systemd-analyze"]) else { return };
    // It checks that the program exists, so each unit is pointed at the one under test.
    let script = r#"
        mkdir -p .cargo/bin run user system written; ln -s "$HOME/bin/meshctl" .cargo/bin/
        cp "$DEPLOY/user/meshctl.service" user/
        sed "s|/usr/local/bin|$HOME/bin|" "$DEPLOY/system/meshctl.service" > system/meshctl.service
        MESH_HOME='/a b/100%/"c"' meshctl service install --dry-run > written/meshctl.service
        export XDG_RUNTIME_DIR="$HOME/run"
        for unit in user written; do systemd-analyze --user verify "$unit/meshctl.service"; done
        systemd-analyze verify system/meshctl.service"#;
    let ran = world.sh(script).env("DEPLOY", in_project("deploy/systemd")).ok();
    // A misspelt key is only a warning.
    assert!(!ran.err.contains("meshctl.service"), "{}", ran.err);
}

#[test]
fn installing_again_passes_on_the_log_level_and_says_where_the_earlier_file_went() {
    let world = World::new();
    fake_program(&world, "systemctl", SYSTEMCTL);
    fake_program(&world, "loginctl", LOGINCTL);
    let desk = world.node("desk");
    let first = desk.ctl("service install").ok();
    assert!(!first.err.contains("replaced/"), "{first:?}");

    desk.ctl("service install").env("MESH_LOG", "mesh_net=debug").ok().says("replaced/");
    assert!(node_environment(&desk).contains(&"MESH_LOG=mesh_net=debug".to_owned()));
}

#[test]
fn a_node_that_a_command_starts_gets_its_log_level() {
    let desk = World::new().machine("desk");
    desk.ctl("status").env("MESH_LOG", "debug").ok();
    assert!(node_environment(&desk).contains(&"MESH_LOG=debug".to_owned()));

    desk.ctl("status").env("MESH_LOG", "mesh_net=loud").ok().says("MESH_LOG is not valid");
}

fn node_environment(machine: &Machine) -> Vec<String> {
    let environment = std::fs::read_to_string(format!("/proc/{}/environ", machine.pid().unwrap())).unwrap();
    environment.split('\0').map(str::to_owned).collect()
}
