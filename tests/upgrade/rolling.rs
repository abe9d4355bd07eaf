use std::collections::BTreeSet;
use std::fs;

use super::*;

/// Takes a number and commits under an exclusive claim, over and over. A command may fail while its node restarts.
const LOAD: &str = r#"
    while [ ! -e ../../stop ]; do
        meshctl run --exclusive src/ --wait --timeout 20s --ttl 30s -- sh -ec '
            echo "$MESH_FENCE" >> ../../fences
            git commit -q --allow-empty -m "under fence $MESH_FENCE"
            echo "$MESH_FENCE" >> ../../fences' || { sleep 0.1; continue; }
        number=$(meshctl number next adr) || continue
        echo "$number" >> ../../numbers
        echo >> ../rounds
    done"#;

fn lines(path: &Path) -> Vec<String> {
    fs::read_to_string(path).unwrap_or_default().lines().map(Into::into).collect()
}

fn until_each_has_worked(machines: &[Machine]) {
    let rounds = |machine: &Machine| lines(&machine.work.join("../rounds")).len();
    let before: Vec<_> = machines.iter().map(rounds).collect();
    until(|| machines.iter().zip(&before).all(|(machine, before)| rounds(machine) >= before + 5));
}

/// `upgrades_next` picks among the machines that are still to be upgraded, given whether one leads just then.
fn upgrade_under_load(upgrades_next: impl Fn(bool) -> bool) {
    let world = World::new();
    let machines = released_mesh(&world, ["a", "b", "c"]);
    let kept = machines[1].by("keeper", "claim -x docs/kept --ttl 5m").json()["claim"].clone();
    let task = machines[1].add_task("'from before'");
    let loads: Vec<_> = machines.iter().map(|machine| machine.sh(LOAD).env("MESH_AUTOSTART", "0").spawn()).collect();

    let mut waiting: Vec<_> = machines.iter().collect();
    while !waiting.is_empty() {
        until_each_has_worked(&machines);
        for machine in &machines {
            machine.complete_board();
            assert_ne!(machine.status()["level"], 2, "the level rose before every machine had it");
        }
        let leader = eventually(|| waiting[0].status()["leader"].clone(), serde_json::Value::is_string);
        let next = waiting.iter().position(|machine| upgrades_next(leader == machine.name.as_str()));
        waiting.remove(next.unwrap_or(0)).upgrade();
    }
    machines.iter().for_each(|machine| machine.sees_level(2));
    until_each_has_worked(&machines);
    fs::write(world.path("stop"), "").unwrap();
    loads.into_iter().for_each(|load| drop(load.wait().exited(0)));

    let fences: Vec<u64> = lines(&world.path("fences")).iter().map(|line| line.parse().unwrap()).collect();
    assert!(fences.is_sorted(), "two commands overlapped: {fences:?}");
    let numbers = lines(&world.path("numbers"));
    assert_eq!(BTreeSet::from_iter(&numbers).len(), numbers.len(), "a number was given twice: {numbers:?}");
    for machine in &machines {
        let board = machine.complete_board();
        let reserved = each(&board["numbers"], "number");
        assert!(numbers.iter().all(|number| reserved.contains(number)), "{numbers:?} are not all in {reserved:?}");
        machine.ctl(&format!("check --claim {} --fence {}", text(&kept["id"]), kept["fence"])).ok();
        machine.ctl(&format!("task show {task}")).ok().says("from before");
        machine.sees_voters(&["a", "b", "c"]);
    }
    println!("{} commands ran under the claim, and {} numbers were given", fences.len() / 2, numbers.len());
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_mesh_is_upgraded_under_load_with_its_leader_first() {
    upgrade_under_load(|leads| leads);
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_mesh_is_upgraded_under_load_with_its_leader_last() {
    upgrade_under_load(|leads| !leads);
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn below_the_new_level_a_users_reason_does_not_undo_a_take_on_either_binary() {
    let [old, new] = released_mesh(&World::new(), ["old", "new"]);
    new.upgrade();
    let id = new.add_task("work --path src/");
    let claim = text(&new.by("ada", "task take --timeout 30s").json()["claim"]["id"]);
    new.by("ada", &format!("release {claim} -m 'its client had given up'")).ok();
    for machine in [&old, &new] {
        assert_eq!(machine.ctl(&format!("task show {id}")).json()["task"]["state"], "taken");
    }
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_release_that_was_pending_under_the_released_binary_is_sent_after_the_upgrade() {
    let [voter, laptop] = released_mesh(&World::new(), ["voter", "laptop"]);
    let held = laptop.claim("ada", "-x src --ttl 1h");
    voter.kill();
    assert_eq!(laptop.by("ada", &format!("release {held} -m 'all done' --timeout 1s")).json()["pending"], true);
    laptop.upgrade();
    voter.sees(&held, "gone");
    voter.ctl("events").ok().says("released: all done");
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_node_of_today_joins_a_released_mesh_with_its_claims_numbers_and_tasks() {
    let world = World::new();
    let (old, new) = (released(&world, "old"), world.node("new"));
    new.declare_adrs();
    let (held, number) = (new.claim("ada", "-x src"), new.next_adr());
    new.add_task("brought");

    assert_eq!(new.join(&old)["level"], 1);
    old.sees(&held, "held");
    assert_eq!([number, old.next_adr()], ["0001", "0002"]);
    assert_eq!(each(&old.complete_board()["tasks"], "title"), ["brought"]);
    new.write(".mesh.toml", "[worktree]\nsetup = 'make'\n");
    new.ctl("doctor").run().says("old runs 0.1.0 (rule level 1)").says("the meshctl on old stops at worktree");
}
