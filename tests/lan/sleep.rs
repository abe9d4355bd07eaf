//! Laptops whose lids close, each with a stand-in for logind.

use std::time::Instant;

use crate::support::lan::Lan;
use crate::support::logind::Logind;
use crate::support::*;

struct Laptop {
    machine: Machine,
    logind: Logind,
}

impl Laptop {
    fn close_lid(&self, lan: &Lan) {
        self.logind.sees_locks("delay", 1);
        self.logind.prepare_for_sleep(true);
        self.logind.sees_locks("delay", 0);
        lan.set_link(&self.machine, "down");
        self.machine.freeze();
    }

    fn open_lid(&self, lan: &Lan, link: &str) {
        lan.set_link(&self.machine, link);
        self.machine.thaw();
        self.logind.prepare_for_sleep(false);
        self.logind.sees_locks("delay", 1);
    }

    fn sees_plan(&self, plan: &str) {
        eventually(|| self.machine.status()["on_sleep"].to_string(), |seen| seen.contains(plan));
    }
}

/// The first has the only vote.
fn two_laptops() -> Option<(Lan, [Laptop; 2])> {
    let world = World::new();
    let lan = Lan::new(&world)?;
    let [first, second] = ["first", "second"].map(|name| {
        let logind = Logind::start(&world, &format!("{name}.bus"))?;
        let mut machine = lan.machine(name);
        machine.environment.push(("DBUS_SYSTEM_BUS_ADDRESS".into(), logind.address.clone()));
        Some(Laptop { machine: machine.started(""), logind })
    });
    let laptops = [first?, second?];
    laptops[1].machine.join(&laptops[0].machine);
    Some((lan, laptops))
}

#[test]
fn the_other_laptop_grants_once_the_voter_sleeps_and_a_lone_waker_is_told_whom_it_needs() {
    let Some((lan, [first, second])) = two_laptops() else { return };
    let (sleeper, other) = (&first.machine, &second.machine);
    let kept = sleeper.claim("a", "-x src --ttl 10m");
    other.claim("b", "docs");
    first.sees_plan("passes on its vote");

    first.close_lid(&lan);
    other.claim("b", "-x tests");
    other.by("b", "claim -x src").exits(3).says(&kept);
    other.ctl("nodes").ok().says("asleep");
    assert_eq!(other.board()["gaps"][0], "first is asleep");
    other.ctl("doctor").ok().says("first: it is asleep");

    second.close_lid(&lan);
    first.open_lid(&lan, "up");
    let refusal = || sleeper.ctl("claim -x other --timeout 1s").json_exits(5)["error"]["hint"].to_string();
    assert!(refusal().contains("wake second: it has the only vote, which this machine passed on"));

    second.open_lid(&lan, "up");
    sleeper.claim("a", "-x other --timeout 30s");
    for machine in [sleeper, other] {
        machine.sees(&kept, "held");
        eventually(|| machine.ctl("nodes").ok().out, |nodes| !nodes.contains("asleep"));
    }
}

#[test]
fn the_voter_keeps_its_vote_for_an_idle_laptop_and_with_keep_vote() {
    let Some((lan, [first, second])) = two_laptops() else { return };
    let (sleeper, other) = (&first.machine, &second.machine);
    first.sees_plan("until another machine has work");
    first.close_lid(&lan);
    first.open_lid(&lan, "down");
    sleeper.claim("a", "-x elsewhere");

    lan.set_link(sleeper, "up");
    sleeper.sees(&other.claim("b", "docs"), "held");
    assert_eq!(sleeper.ctl("up --keep-vote").json()["keep_vote"], true);
    first.sees_plan("by --keep-vote");
    first.close_lid(&lan);

    let error = &other.ctl("claim -x src --timeout 1s").json_exits(5)["error"];
    assert_eq!(error["message"], "no leader within reach; asleep: first");
    let hint = text(&error["hint"]);
    let steps = ["wake first", "--provisional", "without --exclusive", "--anchor", "meshctl recover", "twice"];
    assert!(steps.map(|step| hint.find(step).unwrap()).is_sorted(), "{hint}");
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_bus_the_voter_says_that_it_keeps_its_vote() {
    let [studio, _laptop] = World::new().mesh(["studio", "laptop"]);
    eventually(|| studio.ctl("status").ok().out, |status| status.contains("the system gives no notice of sleep"));
}

#[test]
#[ignore = "a measurement"]
fn measure_the_time_from_a_notice_to_the_other_laptops_grant() {
    let Some((lan, mut laptops)) = two_laptops() else { return };
    laptops.iter().for_each(|laptop| drop(laptop.machine.claim("s", &laptop.machine.name)));
    for round in 0..10 {
        let [sleeper, other] = &laptops;
        sleeper.sees_plan("passes on its vote");
        std::thread::sleep(std::time::Duration::from_secs(1));
        let noticed = Instant::now();
        sleeper.close_lid(&lan);
        other.machine.claim("s", &format!("-x round-{round}"));
        let granted = noticed.elapsed();

        std::thread::sleep(std::time::Duration::from_secs(6));
        let woke = Instant::now();
        sleeper.open_lid(&lan, "up");
        sleeper.machine.claim("s", &format!("-x back-{round}"));
        sleeper.machine.complete_board();
        println!("granted {granted:.0?} after the notice; complete again {:.0?} after waking", woke.elapsed());
        laptops.reverse();
    }
}
