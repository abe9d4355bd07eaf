//! A node under a low limit on open files, beside clients that connect and say nothing.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::support::*;

/// A node with its peer and metrics ports open, started under `limits`, which are `SOFT:HARD`.
fn node_under(world: &World, limits: &str) -> Option<Machine> {
    needs(world, &["prlimit"])?;
    // The test holds the other end of every connection.
    mesh_os::descriptors::raise_limit().unwrap();
    let machine = world.machine("studio");
    machine.sh(&format!("prlimit --nofile={limits} meshctl up --name studio --listen 127.0.0.1:0 --metrics 0")).ok();
    machine.token("");
    Some(machine)
}

fn idle_tcp(machine: &Machine, port: &str, count: usize) -> Vec<TcpStream> {
    let address = text(&machine.status()[port]);
    (0..count).map(|_| TcpStream::connect(&address).unwrap()).collect()
}

fn idle_local(machine: &Machine, count: usize) -> Vec<UnixStream> {
    (0..count).map(|_| UnixStream::connect(machine.home.join("node.sock")).unwrap()).collect()
}

fn open_files(machine: &Machine) -> usize {
    fs::read_dir(format!("/proc/{}/fd", machine.pid().unwrap())).unwrap().count()
}

#[test]
fn the_node_raises_its_soft_limit_to_the_hard_one() {
    let world = World::new();
    let Some(studio) = node_under(&world, "256:1000") else { return };
    let read = format!("prlimit --pid {} --nofile --raw --noheadings --output SOFT", studio.pid().unwrap());
    assert_eq!(world.sh(&read).ok().out.trim(), "1000");
}

#[test]
fn a_command_that_the_node_starts_gets_the_original_limit() {
    let world = World::new();
    let Some(studio) = node_under(&world, "256:1000") else { return };
    studio.ctl("duty add limit --seat nobody --idle-after 1s --run 'ulimit -Sn >> ../limit'").ok();
    let written = || fs::read_to_string(world.path("studio/limit")).unwrap_or_default();
    assert_eq!(eventually(written, |text| text.contains('\n')).lines().next(), Some("256"));
}

#[test]
fn claims_go_on_beside_250_idle_connections_to_each_port_and_to_the_socket() {
    for limits in ["256:1000", "256:256"] {
        let world = World::new();
        let Some(studio) = node_under(&world, limits) else { return };
        let holder = studio.call(&["sleep", "600"]).spawn();

        let _to_peer_port = idle_tcp(&studio, "listen", 250);
        studio.claim("a", "-x docs");
        let _to_metrics = idle_tcp(&studio, "metrics", 250);
        let _to_socket = idle_local(&studio, 250);
        let tied = studio.claim("a", &format!("-x src --pid {}", holder.pid()));

        let laptop = world.node("laptop");
        laptop.join(&studio);
        laptop.claim("b", "-x tests");
        laptop.sees(&tied, "held");
        if limits == "256:256" {
            assert!(open_files(&studio) < 224, "too little is left for the node itself");
        }
    }
}

#[test]
fn a_connection_that_says_nothing_is_closed_in_time() {
    let world = World::new();
    let Some(studio) = node_under(&world, "256:256") else { return };
    let local = idle_local(&studio, 1).remove(0);
    let ports = ["listen", "metrics"].map(|port| idle_tcp(&studio, port, 1).remove(0));

    local.set_read_timeout(Some(TIMEOUT)).unwrap();
    (&local).read_to_end(&mut Vec::new()).expect("the socket stayed open");
    for mut port in ports {
        port.set_read_timeout(Some(TIMEOUT)).unwrap();
        port.read_to_end(&mut Vec::new()).expect("the port stayed open");
    }
}

#[test]
fn clients_that_rest_between_calls_make_room_and_connect_again_for_their_next_call() {
    let world = World::new();
    let Some(studio) = node_under(&world, "128:128") else { return };
    studio.ctl("task add 'Parse dates' --ready").ok();
    studio.ctl("task take 1").ok();
    let push = "git clone -q origin.git other; cd other; git commit -q --allow-empty -m work; git push -q";
    let commit = world.sh(&format!("{push}; git rev-parse HEAD")).ok().out;

    // `task done` asks the node, fetches, and asks again. This holds it in the fetch.
    let [fetching, go] = ["fetching", "go"].map(|name| world.path(name));
    let wait = format!("for n in $(seq 1200); do [ -e {} ] || sleep 0.1; done", go.display());
    let upload = format!("touch {}; {wait}; git-upload-pack", fetching.display());
    studio.call(&["git", "config", "remote.origin.uploadpack", &upload]).ok();
    let done = studio.ctl(&format!("task done 1 --commit {commit}")).spawn();
    until(|| fetching.exists());

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let endpoint = tonic::transport::Endpoint::from_shared(format!("unix://{}/node.sock", studio.home.display()));
    let endpoint = endpoint.unwrap().timeout(TIMEOUT);
    let call_once = async || {
        let mut client = HealthClient::new(endpoint.connect().await.unwrap());
        client.check(HealthCheckRequest::default()).await.unwrap();
        client
    };
    let _resting: Vec<_> = (0..130).map(|_| runtime.block_on(call_once())).collect();

    fs::write(go, "").unwrap();
    done.wait().exited(0);
    assert_eq!(studio.ctl("task show 1").json()["task"]["state"], "closed");
}

#[test]
fn waiters_cannot_take_the_room_that_a_release_needs() {
    let world = World::new();
    let Some(studio) = node_under(&world, "96:96") else { return };
    studio.claim("holder", "-x --seat deploy");

    let mut waiters = Vec::new();
    let refused = loop {
        assert!(waiters.len() < 48, "the waiters have every connection");
        let waiter = studio.by(&format!("w{}", waiters.len()), "claim -x --seat deploy --wait").spawn();
        if !eventually(|| waiter.output(), |output| output.contains('\n')).starts_with("waiting") {
            break waiter;
        }
        waiters.push(waiter);
    };
    refused.wait().exited(1).says("too many commands are waiting").says("ulimit");

    studio.by("holder", "release --all").ok();
    waiters.remove(0).wait().exited(0);
}

#[test]
fn a_node_keeps_no_pipe_of_the_command_that_started_it() {
    let work = World::new().machine("studio");
    work.sh("meshctl claim src 7>&1 >/dev/null | cat").ok();
    assert!(work.pid().is_some());
}
