use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::support::*;

#[test]
fn twenty_commands_at_once_start_one_node() {
    let alone = World::new().machine("alone");
    let commands: Vec<_> = (0..20).map(|_| alone.ctl("status --json").spawn()).collect();
    for command in commands {
        assert_eq!(command.wait().exited(0).json()["pid"], alone.pid().unwrap());
    }
    assert_eq!(fs::read_to_string(alone.home.join("logs/node.log")).unwrap().matches("runs as process").count(), 1);
}

#[test]
fn a_lone_node_leads_itself_remembers_its_settings_and_opens_no_port() {
    let alone = World::new().node("studio");
    alone.ctl("down").ok().says("stopped studio");
    assert_eq!(alone.pid(), None);
    alone.ctl("down").ok().says("not running");
    alone.ctl("board").env("MESH_AUTOSTART", "0").exits(1).says("meshctl up");
    let status = alone.ctl("up").env("MESH_AUTOSTART", "0").json();
    assert_eq!(
        [&status["node"], &status["role"], &status["leader"], &status["voters"][0]],
        ["studio", "leader", "studio", "studio"]
    );
    assert!(status["listen"].is_null());
    alone.token("");
    let address = text(&alone.status()["listen"]);
    alone.kill();
    assert_eq!(alone.status()["listen"], address);
    std::net::TcpStream::connect(address).unwrap();
}

#[test]
fn a_foreground_node_stops_cleanly_on_sigterm_and_admits_no_second() {
    let alone = World::new().machine("alone");
    let node = alone.ctl("up --foreground --name fore").spawn();
    until(|| alone.home.join("node.sock").exists());
    assert_eq!(alone.status()["pid"], node.pid());
    alone.ctl("up --foreground").exits(1).says("already runs");
    node.signal(Signal::TERM);
    node.wait().exited(0);
    assert!(!alone.home.join("node.sock").exists());
}

#[test]
fn the_socket_is_private_and_serves_health_and_reflection() {
    let alone = World::new().node("alone");
    let mode = |name| fs::metadata(alone.home.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("node.sock"), mode("state.redb")], [0o700, 0o600, 0o600]);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let endpoint = tonic::transport::Endpoint::from_shared(format!("unix://{}/node.sock", alone.home.display()));
        let channel = endpoint.unwrap().connect().await.unwrap();
        let health =
            HealthClient::new(channel.clone()).check(HealthCheckRequest { service: "meshctl.v1.Node".into() }).await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
        let ask = ServerReflectionRequest {
            host: String::new(),
            message_request: Some(MessageRequest::ListServices(String::new())),
        };
        let answers =
            ServerReflectionClient::new(channel).server_reflection_info(tonic::codegen::tokio_stream::once(ask)).await;
        let listed = answers.unwrap().into_inner().message().await.unwrap();
        assert!(format!("{listed:?}").contains("meshctl.v1.Node"));
    });
}

#[test]
fn a_home_too_long_for_a_socket_path_works() {
    let mut alone = World::new().machine("alone");
    alone.home = alone.home.join("deep/".repeat(40));
    alone.environment.push(("MESH_HOME".into(), alone.home.display().to_string()));
    alone.claim("a", "-x src");
    assert!(alone.home.join("node.sock").exists());
}

#[test]
fn unreadable_or_newer_state_is_an_error_and_is_left_untouched() {
    let alone = World::new().node("alone");
    let id = alone.claim("a", "-x src");
    alone.ctl("down").ok();
    let (state, format) = (alone.home.join("state.redb"), alone.home.join("format"));
    let whole = fs::read(&state).unwrap();
    for damaged in [Vec::new(), b"not a database".repeat(999), whole[..whole.len() / 3].to_vec()] {
        fs::write(&state, &damaged).unwrap();
        assert_eq!(alone.ctl("board").json_exits(1)["error"]["code"], "unreadable_state");
        assert!(fs::read(&state).unwrap() == damaged);
    }
    fs::remove_file(&state).unwrap();
    assert_eq!(alone.ctl("board").json_exits(1)["error"]["code"], "unreadable_state");
    fs::write(&state, &whole).and_then(|()| fs::write(&format, "4\n")).unwrap();
    alone.ctl("board").exits(1).says("has format 4");
    assert!(fs::read(&state).unwrap() == whole);
    fs::write(&format, "3\r\n").unwrap();
    alone.sees(&id, "held");
}

#[test]
fn mesh_log_adds_the_peer_and_the_cause_of_what_is_otherwise_routine() {
    let world = World::new();
    let [quiet, mut verbose, gone] = world.mesh(["quiet", "verbose", "gone"]);
    verbose.ctl("down").ok();
    verbose.environment.push(("MESH_LOG".into(), "debug".into()));
    verbose.ctl("up").ok();
    gone.kill();

    let log = |machine: &Machine| fs::read_to_string(machine.home.join("logs/node.log")).unwrap();
    let names_peer_and_cause = |line: &str| ["DEBUG", "peer=", "error="].iter().all(|part| line.contains(part));
    until(|| log(&verbose).lines().any(names_peer_and_cause));
    until(|| log(&quiet).contains("gone is not answering"));
    assert!(!log(&quiet).contains("DEBUG"));
}

#[test]
fn the_usual_log_explains_a_failed_join_a_member_that_is_down_from_the_start_and_a_removal() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    let logs = |machine: &Machine, words: &[&str]| {
        let log = || fs::read_to_string(machine.home.join("logs/node.log")).unwrap();
        eventually(log, |log| log.lines().any(|line| words.iter().all(|word| line.contains(word))));
    };

    let late = world.node("late");
    late.ctl(&format!("join {}", studio.token("--for 1ms"))).exits(1);
    logs(&late, &["join", "bad_invite"]);
    logs(&studio, &["not admitted", "late"]);

    laptop.kill();
    studio.ctl("down").ok();
    studio.ctl("up").ok();
    logs(&studio, &["does not answer", "laptop", "refused"]);
    studio.ctl("nodes remove laptop").ok();
    logs(&studio, &["no longer a member", "laptop"]);
}
