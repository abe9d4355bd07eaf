use serde_json::json;

use crate::support::certificates::issue;
use crate::support::lan::Lan;
use crate::support::*;

#[test]
fn two_machines_meet_by_mdns_and_share_one_board_on_a_real_history() {
    let Some(world) = World::with_fixture() else { return };
    let Some(lan) = Lan::new(&world) else { return };
    let [studio, laptop] = ["studio", "laptop"].map(|name| lan.node(name));
    for machine in [&studio, &laptop] {
        machine.write(".mesh.toml", "[series.migration]\npattern = \"apps/dokploy/drizzle/{n}_*.sql\"\n");
    }
    let token = studio.token("");
    // The invite's address is now out of date, so only mDNS can find the inviter.
    lan.readdress(&studio, "192.0.2.77");
    laptop.ctl(&format!("join {token}")).ok();

    let held = studio.claim("api", "-x packages/server/src/ -m 'split the setup code'");
    let announced = laptop.claim("ui", "apps/dokploy/components/");
    let refused = laptop.by("ui", "claim -x packages/server/src/setup/").exits(3);
    refused.says(&held).says("held by api on studio").says("split the setup code");
    assert_eq!(studio.by("api", "number next migration").ok().out, "0187\n");
    assert_eq!(laptop.by("ui", "number next migration").ok().out, "0188\n");
    for machine in [&studio, &laptop] {
        machine.sees(&held, "held");
        machine.sees(&announced, "held");
        eventually(|| each(&machine.complete_board()["numbers"], "number"), |numbers| numbers == &["0187", "0188"]);
    }
}

#[test]
fn a_node_that_never_invited_or_joined_has_no_network_socket() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let alone = lan.node("alone");
    alone.claim("a", "-x src");
    assert_eq!(alone.sh("ss -Htuan").ok().out, "");
    alone.token("");
    alone.sh("ss -Htan").ok().says(":7468");
    eventually(|| alone.sh("ss -Huan").ok().out, |sockets| sockets.contains(":7468") && sockets.contains(":5353"));
}

#[test]
fn with_multicast_blocked_nodes_join_by_address_and_reconnect_after_all_restart() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b", "c"].map(|name| lan.node(name));
    machines.iter().for_each(|machine| lan.block_mdns(machine));
    join_all(&machines);
    machines.iter().for_each(Machine::kill);
    machines.iter().for_each(|machine| drop(machine.ctl("up").ok()));
    let id = machines[2].claim("s", "-x src --timeout 30s");
    for machine in &machines {
        // A grant needs only a majority, so another node may hear of it a moment after its holder.
        machine.sees(&id, "held");
        assert_eq!(each(&machine.complete_board()["claims"], "id").len(), 1, "{id}");
    }
}

#[test]
fn a_static_peer_finds_nodes_that_have_both_moved_with_no_mdns() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b"].map(|name| lan.machine(name).started("--no-mdns"));
    join_all(&machines);
    let [a, b] = &machines;
    machines.iter().for_each(Machine::kill);
    lan.readdress(a, "192.0.2.51");
    lan.readdress(b, "192.0.2.52");
    a.ctl("up").ok();
    b.ctl("claim -x src --timeout 1s").exits(5);
    b.ctl("up --peer 192.0.2.51:7468").ok();
    a.sees(&b.claim("s", "-x src --timeout 30s"), "held");
}

#[test]
fn nodes_are_found_again_after_their_links_go_down_and_their_addresses_change() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b"].map(|name| lan.node(name));
    join_all(&machines);
    let [a, b] = &machines;
    for (round, moves) in [false, true].into_iter().enumerate() {
        lan.set_link(b, "down");
        machines.iter().for_each(|machine| drop(eventually(|| machine.board(), |board| board["complete"] == false)));
        let offline = b.claim("s", &format!("offline-{round}"));
        if moves {
            lan.readdress(a, "192.0.2.61");
            lan.readdress(b, "192.0.2.62");
            machines.iter().for_each(|machine| lan.block_mdns(machine));
        }
        lan.set_link(b, "up");
        if moves {
            // Each node notices its new address within 5 s. The announcement that it then sends is lost.
            std::thread::sleep(std::time::Duration::from_secs(6));
            machines.iter().for_each(|machine| lan.heal(machine));
        }
        a.sees(&offline, "held");
        b.claim("s", &format!("-x online-{round} --timeout 30s"));
    }
}

#[test]
fn two_meshes_on_one_lan_never_merge_even_when_an_address_is_reused() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let [ours, theirs] = [["a", "b"], ["x", "y"]].map(|names| names.map(|name| lan.node(name)));
    join_all(&ours);
    join_all(&theirs);
    let ([a, b], [x, y]) = (&ours, &theirs);
    let held = b.claim("s", "-x src");
    a.kill();
    lan.set_link(a, "down");
    lan.readdress(x, &lan.address(a));
    b.sh("ip neigh flush all").ok();
    x.sees(&y.claim("t", "-x src --timeout 30s"), "held");
    b.ctl("claim -x docs --timeout 3s").exits(5);
    assert_eq!(
        (each(&b.board()["claims"], "id"), each(&b.board()["nodes"], "name")),
        (vec![held], vec!["a".into(), "b".into()])
    );
    assert_eq!(each(&x.complete_board()["nodes"], "name"), ["x", "y"]);
}

#[test]
fn gossip_and_grants_are_relayed_where_two_nodes_have_no_link() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines =
        [("hub", "--anchor"), ("left", ""), ("right", "")].map(|(name, flags)| lan.machine(name).started(flags));
    let [hub, left, right] = &machines;
    lan.split(left, right);
    left.join(hub);
    right.join(hub);
    right.sees(&left.claim("s", "src"), "held");
    let doctor = eventually(|| right.ctl("doctor").run(), |doctor| doctor.code == 0).says("left: it is relayed");
    assert!(!doctor.out.contains("nodes remove"));
    right.ctl("nodes").ok().says("relayed");
    lan.heal(left);
    lan.heal(right);
    lan.split(hub, right);
    hub.sees(&right.claim("s", "-x docs --timeout 30s"), "held");
}

#[test]
fn a_fleets_nodes_find_each_other_by_mdns_and_join_without_an_invite() {
    let world = World::new();
    let Some(lan) = needs(&world, &["openssl"]).and_then(|()| Lan::new(&world)) else { return };
    let up = |fleet, name, flags| {
        lan.machine(name).started(&format!("{flags} --fleet {}", issue(&world, fleet, name).display()))
    };
    let early = up("ours", "early", "");
    early.ctl("claim -x src").exits(5);
    let (rival, first, late) =
        (up("theirs", "rival", "--found"), up("ours", "first", "--found"), up("ours", "late", ""));
    first.sees_voters(&["early", "first", "late"]);
    late.claim("a", "-x src --timeout 30s");
    early.ctl("claim -x src --timeout 30s").exits(3);
    assert_eq!(rival.status()["voters"], json!(["rival"]));
}

#[test]
fn with_100_ms_of_delay_and_5_percent_loss_no_claim_lapses() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b", "c"].map(|name| lan.node(name));
    join_all(&machines);
    for machine in &machines {
        let Some(()) = lan.delay(machine, 50) else { return };
        lan.drop_at(machine, "numgen random mod 100 lt 5");
    }
    // A sixth of the default TTL is the harder case, and lets two whole TTLs pass within the test.
    let (ttl, seconds) =
        std::env::var("MESH_LOSSY_SECONDS").map_or(("20s", 45), |seconds| ("2m", seconds.parse().unwrap()));
    let line = |machine: &Machine| format!("run -x {} --ttl {ttl} --wait -- sleep {seconds}", machine.name);
    let runs = machines.each_ref().map(|machine| machine.ctl(&line(machine)).spawn());
    std::thread::sleep(std::time::Duration::from_secs(seconds));
    runs.into_iter().for_each(|run| drop(run.wait().exited(0)));
    assert!(!machines[0].ctl("events").ok().out.contains("lapsed"));
}
