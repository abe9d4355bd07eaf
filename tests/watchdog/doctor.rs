use crate::support::lan::Lan;
use crate::support::*;

fn failures(machine: &Machine) -> Vec<String> {
    let checks = machine.ctl("doctor --json").run().json()["checks"].clone();
    list(&checks).iter().filter(|check| check["status"] == "failed").map(|check| text(&check["name"])).collect()
}

#[test]
fn doctor_names_an_open_folder_a_bad_repository_and_a_lost_majority_each_with_its_remedy() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.ctl("doctor").ok().says("studio on UDP: it answers").says("it can lose 0 voters").says("--anchor");
    laptop.sh("chmod 755 \"$MESH_HOME\"; echo 'bsae = 1' > .mesh.toml").ok();
    studio.kill();
    laptop
        .ctl("doctor")
        .exits(1)
        .says("chmod 700")
        .says("line 1")
        .says("meshctl nodes remove studio")
        .says("meshctl recover");
}

#[test]
fn doctor_tells_a_blocked_tcp_port_from_a_blocked_udp_port() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b"].map(|name| lan.node(name));
    join_all(&machines);
    let [a, b] = &machines;
    for (protocol, expected) in [("tcp", "b on TCP"), ("udp", "b on UDP")] {
        lan.drop_at(b, &format!("{protocol} dport 7468"));
        eventually(|| failures(a), |names| names == &[expected]);
        lan.heal(b);
        eventually(|| failures(a), Vec::is_empty);
    }
}
