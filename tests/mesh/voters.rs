use crate::support::*;

#[test]
fn voters_grow_from_one_to_three_and_an_absent_one_is_replaced() {
    let world = World::new();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| world.node(name));
    assert_eq!(b.join(&a)["role"], "follower");
    b.ctl("status").ok().says("grants depend on a");
    c.join(&b);
    a.sees_voters(&["a", "b", "c"]);
    assert_eq!(d.join(&a)["role"], "follower");
    a.kill();
    d.claim("s", "-x src --timeout 30s");
    d.sees_voters(&["b", "c", "d"]);
    b.kill();
    d.claim("s", "-x docs --timeout 30s");
}

#[test]
fn down_hands_over_the_only_vote_of_two_machines() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let id = studio.claim("a", "-x src");
    studio.ctl("down").ok();
    laptop.sees_voters(&["laptop"]);
    laptop.by("b", "claim -x src").exits(3);
    studio.sees(&id, "held");
}

#[test]
fn down_hands_over_leadership_before_it_returns() {
    let [leader, second, third] = leader_first(World::new().mesh(["a", "b", "c"]));
    leader.ctl("down").ok();
    let heirs = [&second, &third].map(|machine| machine.status()["role"] == "leader");
    assert!(heirs.contains(&true));
}

#[test]
fn an_anchored_desktop_keeps_granting_when_the_lid_closes_on_a_laptop_and_its_container() {
    let world = World::new();
    let (laptop, desktop, container) =
        (world.node("laptop"), world.machine("desktop").started("--anchor"), world.node("container"));
    desktop.join(&laptop);
    container.ctl(&format!("join --ephemeral {}", laptop.token(""))).ok();
    desktop.sees_voters(&["desktop"]);
    laptop.freeze();
    container.freeze();
    eventually(|| each(&desktop.board()["nodes"], "state"), |states| states == &["unreachable", "unreachable", "up"]);
    desktop.claim("night", "-x src");
}

#[test]
fn a_node_that_starts_from_an_old_copy_of_its_folder_forgets_nothing_and_votes_again() {
    let world = World::new();
    let [a, b, c] = world.mesh(["a", "b", "c"]);
    c.ctl("down").ok();
    world.sh("cp -a c/mesh c/old").ok();
    c.complete_board();
    b.ctl("down").ok();
    let id = c.claim("s", "-x src --timeout 30s");
    c.kill();
    world.sh("rm -r c/mesh && mv c/old c/mesh").ok();
    b.ctl("up").ok();
    c.sees(&id, "held");
    until(|| std::fs::read_to_string(c.home.join("logs/node.log")).unwrap().contains("rejoins under a new id"));
    c.sees_voters(&["a", "b", "c"]);
    a.kill();
    b.by("t", "claim -x src --timeout 30s").exits(3);
}

#[test]
fn wall_clocks_that_jump_and_differ_by_days_touch_neither_leases_nor_tls() {
    let world = World::new();
    let Some(library) = faketime(&world) else { return };
    let set_clock = |name: &str, offset: &str| {
        drop(world.sh(&format!("echo {offset} > clock.new && mv clock.new {name}.clock")).ok())
    };
    let machines = [("ahead", "+1d"), ("behind", "-1d")].map(|(name, offset)| {
        let mut machine = world.machine(name);
        set_clock(name, offset);
        machine.read_clock_from(&library, &world.path(&format!("{name}.clock")));
        machine.started("")
    });
    join_all(&machines);
    let [ahead, behind] = &machines;
    let id = behind.claim("a", "-x src --ttl 5s");
    eventually(|| ahead.board()["claims"][0]["age_seconds"].as_u64(), |age| *age > Some(86_400));
    for (of_ahead, of_behind) in [("+9d", "-9d"), ("-9d", "+9d")] {
        set_clock("ahead", of_ahead);
        set_clock("behind", of_behind);
        ahead.by("b", "claim -x src --wait --timeout 3s").exits(3);
    }
    behind.ctl(&format!("check --claim {id}")).ok();
    assert!(!ahead.ctl("events").ok().out.contains("lapsed"));
    behind.freeze();
    ahead.by("b", "claim -x src --wait").ok();
}
