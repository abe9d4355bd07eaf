//! Five real nodes under partitions, crashes and freezes, with constant `run` and `number next` load.
//!
//! Every command appends its fence to one file for as long as it runs, so two that overlap leave a fence after a
//! greater one. `MESH_FAULT_SECONDS` and `MESH_FAULT_SEED` choose the length and the order of faults.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::support::lan::Lan;
use crate::support::*;

/// Mostly brief, and now and then longer than the TTL, so that faults land on commands that are running.
const WORK: &str = r#"
    turns=$((MESH_FENCE % 5 == 0 ? 70 : 3))
    while [ $turns -gt 0 ] && [ ! -e ../../stop ]; do echo "$MESH_FENCE" >> ../../fences; sleep 0.05; turns=$((turns - 1)); done"#;
const TARGETS: [&str; 5] = ["src", "src/net/tls.rs", "'src/**/*.rs'", "'src/net/*'", "'**/tls.*'"];

fn read_numbers(world: &World, file: &str) -> Vec<u64> {
    std::fs::read_to_string(world.path(file)).unwrap_or_default().lines().map(|line| line.parse().unwrap()).collect()
}

fn first_overlap(fences: &[u64]) -> Option<&[u64]> {
    fences.windows(2).find(|pair| pair[0] > pair[1])
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Brings about one fault, and returns what it was.
fn strike(lan: &Lan, machines: &[Machine], random: &mut fastrand::Rng) -> String {
    let mut order: Vec<_> = machines.iter().collect();
    random.shuffle(&mut order);
    // Half of the faults are aimed at the leader.
    let leader = order[0].status()["leader"].clone();
    if random.bool() {
        order.sort_by_key(|machine| leader != machine.name.as_str());
    }
    let (few, rest) = order.split_at(random.usize(1..=2));
    let pairs = || few.iter().flat_map(|one| rest.iter().map(move |other| (*one, *other)));
    let kind = ["split", "mute", "deafen", "kill", "freeze", "bridge", "kill all"][random.usize(..7)];
    match kind {
        "split" => pairs().for_each(|(one, other)| lan.split(one, other)),
        "mute" => pairs().for_each(|(one, other)| lan.mute(one, other)),
        "deafen" => pairs().for_each(|(one, other)| lan.mute(other, one)),
        "bridge" => {
            pairs().filter(|(_, other)| other.name != rest[0].name).for_each(|(one, other)| lan.split(one, other))
        }
        "kill" => few.iter().for_each(|machine| machine.kill()),
        "freeze" => few.iter().for_each(|machine| machine.freeze()),
        _ => machines.iter().for_each(Machine::kill),
    }
    format!("{kind} {:?}", few.iter().map(|machine| &machine.name).collect::<Vec<_>>())
}

fn mend(lan: &Lan, machines: &[Machine]) {
    for machine in machines {
        lan.heal(machine);
        if machine.pid().is_some() { machine.thaw() } else { drop(machine.ctl("up").ok()) }
    }
}

#[test]
fn under_faults_no_two_commands_overlap_and_no_number_repeats() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b", "c", "d", "e"].map(|name| lan.node(name));
    join_all(&machines);
    let repeat = |machine: &Machine, line: &str| {
        let script = format!("while [ ! -e ../../stop ]; do {line}; done");
        machine.sh(&script).env("WORK", WORK).env("MESH_AUTOSTART", "0").spawn()
    };
    let mut load = Vec::new();
    for (machine, target) in machines.iter().zip(TARGETS) {
        machine.declare_adrs();
        let run = format!(r#"meshctl run -x {target} --ttl 2s --wait --timeout 5s -- sh -c "$WORK" 2>/dev/null"#);
        load.push(repeat(machine, &format!("{run} || {{ echo $? >> ../../exits; sleep 0.2; }}")));
        load.push(repeat(machine, "meshctl number next adr >> ../../numbers 2>/dev/null || true; sleep 0.5"));
    }

    let seed = setting("MESH_FAULT_SEED", 1);
    let (mut random, mut faults) = (fastrand::Rng::with_seed(seed), Vec::new());
    let end = Instant::now() + Duration::from_secs(setting("MESH_FAULT_SECONDS", 45));
    let progress = || ["fences", "numbers"].map(|file| read_numbers(&world, file).into_iter().max());
    while Instant::now() < end {
        faults.push(strike(&lan, &machines, &mut random));
        std::thread::sleep(Duration::from_millis(random.u64(500..5_000)));
        mend(&lan, &machines);
        let before = progress();
        eventually(|| (progress(), faults.last()), |(now, _)| now[0] > before[0] && now[1] > before[1]);
    }
    std::fs::write(world.path("stop"), "").unwrap();
    load.into_iter().for_each(|script| drop(script.wait()));

    let (fences, numbers) = (read_numbers(&world, "fences"), read_numbers(&world, "numbers"));
    assert_eq!(first_overlap(&fences), None, "seed {seed}: {faults:?}");
    assert_eq!(numbers.iter().collect::<BTreeSet<_>>().len(), numbers.len(), "seed {seed}: a number was repeated");
    for machine in &machines {
        let listed: BTreeSet<u64> =
            each(&machine.complete_board()["numbers"], "number").iter().map(|n| n.parse().unwrap()).collect();
        let forgotten = numbers.iter().find(|number| Some(*number) > listed.first() && !listed.contains(number));
        assert_eq!((forgotten, listed.last() >= numbers.iter().max()), (None, true), "on {}", machine.name);
    }
    let stopped = read_numbers(&world, "exits").into_iter().filter(|code| *code == 6).count();
    let runs = fences.iter().collect::<BTreeSet<_>>().len();
    println!("{} faults, {runs} runs of which {stopped} were stopped, {} numbers", faults.len(), numbers.len());
}

#[test]
fn the_check_fails_on_a_run_that_ignores_its_deadline() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b"].map(|name| lan.node(name));
    join_all(&machines);
    let [a, b] = &machines;
    // It takes the same claim as `run` does, and then never looks at the lease.
    let fence = b.ctl("claim -x src --ttl 2s").json()["claim"]["fence"].to_string();
    let _careless = b.sh(r#"while :; do eval "$WORK"; done"#).env("WORK", WORK).env("MESH_FENCE", fence).spawn();
    lan.split(a, b);
    a.ctl("run -x src --wait -- sh -c").arg(WORK).ok();
    until(|| first_overlap(&read_numbers(&world, "fences")).is_some());
}
