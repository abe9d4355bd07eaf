use crate::support::lan::Lan;
use crate::support::*;

#[test]
fn with_ipv6_alone_nodes_join_grant_and_find_each_other_after_both_have_moved() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let readdress = |machine: &Machine, host: u8| {
        let flush = "ip -4 addr flush dev eth0; ip -6 addr flush dev eth0 scope global";
        machine.sh(&format!("{flush}; ip addr add 2001:db8::{host}/64 dev eth0 nodad")).ok();
    };
    let machines = [("a", 1), ("b", 2)].map(|(name, host)| {
        let machine = lan.machine(name);
        readdress(&machine, host);
        machine.started("")
    });
    join_all(&machines);
    let [a, b] = &machines;
    a.sees(&b.claim("s", "-x src"), "held");
    a.ctl("nodes").ok().says("[2001:db8::2]:7468");

    machines.iter().for_each(Machine::kill);
    readdress(a, 11);
    readdress(b, 12);
    a.ctl("up").ok();
    a.sees(&b.claim("s", "-x docs --timeout 50s"), "held");
    b.complete_board();
}

#[test]
fn an_invite_from_a_machine_with_many_bridges_carries_its_lan_address() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    // By its name where there is no default route, and by that route where the names say nothing.
    for (name, bridge, route) in [("a", "br-", "true"), ("b", "net", "ip route add default via 192.0.2.254")] {
        let [host, joiner] = [name, &format!("{name}2")].map(|name| lan.machine(name).started("--no-mdns"));
        let add = format!("ip link add {bridge}$n type bridge; ip addr add 172.$n.0.1/16 dev {bridge}$n");
        host.sh(&format!("for n in $(seq 17 28); do {add}; ip link set {bridge}$n up; done; {route}")).ok();

        let joined = joiner.ctl(&format!("join {}", host.token(""))).json();
        assert_eq!(joined["nodes"][0]["addresses"][0], format!("{}:7468", lan.address(&host)));
    }
}

#[test]
fn a_join_with_default_settings_succeeds_when_the_inviters_interface_comes_up_late() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let [host, joiner] = ["host", "joiner"].map(|name| lan.node(name));
    host.sh("ip -4 addr flush dev eth0; ip link set eth0 down").ok();
    let joining = joiner.ctl(&format!("join {}", host.token(""))).spawn();
    std::thread::sleep(std::time::Duration::from_secs(1));
    host.sh("ip link set eth0 up").ok();
    lan.readdress(&host, &lan.address(&host));
    joining.wait().exited(0);
}
