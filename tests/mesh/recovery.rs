use crate::support::*;

#[test]
fn recovery_asks_first_voids_claims_keeps_numbers_and_shuts_out_the_old_mesh() {
    let [a, b, c] = World::new().mesh(["a", "b", "c"]);
    a.declare_adrs();
    a.ctl("recover --yes").exits(1).says("still has a leader");
    let old = a.by("s", "claim -x src --ttl 8s").json();
    assert_eq!(a.next_adr(), "0001");
    b.kill();
    c.kill();
    a.ctl("recover").input("no\n").exits(1).says("nothing was changed");
    assert_eq!(a.status()["epoch"], 0);
    a.ctl("recover").input("yes\n").ok().says("may repeat");
    a.by("t", "claim -x docs").exits(5).says("grants nothing");
    a.is_told("s", "voided by a recovery");
    assert_eq!(a.next_adr(), "0002");
    let new = a.by("t", "claim -x src --wait").json();
    assert!(new["claim"]["fence"].as_u64() > old["claim"]["fence"].as_u64());
    b.ctl("up").ok();
    eventually(
        || b.ctl("claim -x src --timeout 1s").exits(5).err,
        |complaint| complaint.contains("recovered into a new epoch"),
    );
    assert_eq!(each(&a.status()["nodes"], "name"), ["a"]);
    assert_eq!(b.join(&a)["epoch"], 1);
    b.ctl("claim -x src").exits(3);
}

#[test]
fn a_backup_restores_the_counters_on_another_machine_and_damage_is_noticed() {
    let world = World::new();
    let [old, new] = ["old", "new"].map(|name| world.node(name));
    [&old, &new].into_iter().for_each(Machine::declare_adrs);
    old.ctl("number next adr --count 5").ok();
    assert_eq!(old.ctl("backup ../../mesh.backup").json()["confirmed"], true);
    let whole = std::fs::read(world.path("mesh.backup")).unwrap();
    let mut flipped = whole.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for damaged in [&whole[..whole.len() - 1], &whole[..20], &flipped] {
        new.write("../damaged", damaged);
        new.ctl("restore ../damaged --yes").exits(1).says("cut short or damaged");
    }
    let status = new.ctl("restore ../../mesh.backup --yes").json();
    assert_eq!((&status["mesh"], &status["epoch"]), (&old.status()["mesh"], &1.into()));
    assert_eq!(new.next_adr(), "0006");
}

#[test]
fn a_restore_keeps_the_tasks_that_the_backup_lacks() {
    let world = World::new();
    let [old, new] = ["old", "new"].map(|name| world.node(name));
    old.add_task("saved");
    old.ctl("backup ../../mesh.backup").ok();
    old.ctl("task close 1 -m 'not needed'").ok();
    old.add_task("later");
    new.add_task("own");
    for (machine, titles) in [(&old, &["later"][..]), (&new, &["own", "saved"])] {
        machine.ctl("restore ../../mesh.backup --yes").ok();
        eventually(|| each(&machine.ctl("task list").json()["tasks"], "title"), |open| open == titles);
    }
}
