//! A ledger of large tasks over a throttled link. `MESH_SLOW_LINK=MEGABITS,TASKS` chooses other sizes.

use std::time::Instant;

use crate::support::lan::Lan;
use crate::support::*;

const TASK_BYTES: usize = 64_000;

struct Load {
    megabits: u32,
    tasks: usize,
}

impl Load {
    fn chosen() -> Self {
        let chosen = std::env::var("MESH_SLOW_LINK").unwrap_or("1,10".into());
        let (megabits, tasks) = chosen.split_once(',').unwrap();
        Self { megabits: megabits.parse().unwrap(), tasks: tasks.parse().unwrap() }
    }

    /// Each waits for the one before.
    fn add_to(&self, machine: &Machine) {
        machine.write("../body", "x".repeat(TASK_BYTES));
        for n in 0..self.tasks {
            let after = if n == 0 { String::new() } else { format!("--after {n}") };
            machine.ctl(&format!("task add large-{n} --body-file ../body {after} --timeout 30s")).ok();
        }
    }

    fn report(&self, what: &str, began: Instant, bytes: usize) {
        let data = (self.tasks * TASK_BYTES) as f64;
        let needed = data * 8.0 / f64::from(self.megabits * 1_000_000);
        let took = began.elapsed().as_secs_f64();
        println!(
            "{what}: {took:.1} s where the link needs {needed:.1}, with {:.2} times the data",
            bytes as f64 / data
        );
    }
}

fn bytes_received(machine: &Machine) -> usize {
    machine.sh("cat /sys/class/net/eth0/statistics/rx_bytes").ok().out.trim().parse().unwrap()
}

fn task_count(machine: &Machine) -> usize {
    list(&machine.ctl("task list").json()["tasks"]).len()
}

#[test]
fn a_voter_that_is_far_behind_catches_up_under_a_new_leader_and_gets_the_data_once() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let machines = ["a", "b", "c"].map(|name| lan.node(name));
    join_all(&machines);
    let [leader, other, behind] = leader_first(machines);
    let load = Load::chosen();
    behind.kill();
    load.add_to(&leader);
    leader.kill();

    lan.throttle(&behind, load.megabits);
    let (before, began) = (bytes_received(&behind), Instant::now());
    behind.ctl("up").ok();
    other.claim("s", "-x src --timeout 50s");
    let received = bytes_received(&behind) - before;
    load.report("catching up", began, received);
    assert!(received < 2 * load.tasks * TASK_BYTES, "{received} bytes");
    eventually(|| task_count(&behind), |count| *count == load.tasks);
}

#[test]
fn a_join_fetches_a_large_ledger_and_a_follower_catches_up_again() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let [host, joiner] = ["host", "joiner"].map(|name| lan.node(name));
    let load = Load::chosen();
    load.add_to(&host);
    lan.throttle(&joiner, load.megabits);

    let began = Instant::now();
    joiner.ctl(&format!("join {}", host.token(""))).ok().says("receiving the mesh's ledger: ").says("joined host");
    load.report("joining", began, bytes_received(&joiner));
    assert_eq!(task_count(&joiner), load.tasks);

    joiner.kill();
    load.add_to(&host);
    let (before, began) = (bytes_received(&joiner), Instant::now());
    joiner.claim("s", "-x src --timeout 50s");
    load.report("following", began, bytes_received(&joiner) - before);
    assert_eq!(task_count(&joiner), 2 * load.tasks);
}

#[test]
fn a_join_that_brings_large_tasks_returns_once_they_have_arrived() {
    let world = World::new();
    let Some(lan) = Lan::new(&world) else { return };
    let [host, joiner] = ["host", "joiner"].map(|name| lan.node(name));
    let load = Load::chosen();
    host.ctl("task add first").ok();
    load.add_to(&joiner);
    lan.throttle(&joiner, load.megabits);

    let began = Instant::now();
    let joined = joiner.ctl(&format!("join --json {}", host.token(""))).ok().says("entering what this node brings: ");
    load.report("bringing", began, bytes_received(&host));
    assert_eq!(joined.json()["warnings"].to_string(), "[]");
    let last = &host.ctl(&format!("task show {}", load.tasks + 1)).json()["task"];
    assert_eq!((text(&last["body"]).len(), &last["after"][0]), (TASK_BYTES, &load.tasks.into()));
}
