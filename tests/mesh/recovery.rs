use serde_json::json;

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

#[test]
fn two_survivors_that_each_recovered_become_one_mesh_when_one_joins_the_other() {
    let [a, b, c] = World::new().mesh(["a", "b", "c"]);
    [&a, &b].into_iter().for_each(Machine::declare_adrs);
    [&b, &c].into_iter().for_each(Machine::kill);
    a.ctl("recover --yes").ok();
    a.ctl("down").ok();
    b.ctl("recover --yes").ok();
    b.add_task("'only on b'");
    assert_eq!([a.next_adr(), b.next_adr()], ["0001", "0001"]);
    a.claim("ada", "-x src --timeout 30s");

    assert_eq!(b.join(&a)["repeated_numbers"], json!(["adr 0001 of work@b was also given to work@a"]));
    b.by("bo", "claim -x src").exits(3);
    assert_eq!([a.next_adr(), b.next_adr()], ["0002", "0003"]);
    assert_eq!(each(&a.complete_board()["tasks"], "title"), ["only on b"]);
}

#[test]
fn a_superseded_sole_voter_asks_before_it_grants_and_brings_its_tasks_and_notes_when_it_joins_again() {
    let [old, new] = World::new().mesh(["old", "new"]);
    let [noted, closed, edited] = ["noted", "closed", "edited"].map(|title| old.add_task(title));
    eventually(|| new.board(), |board| list(&board["tasks"]).len() == 3);
    new.ctl("down").ok();
    old.add_task("'only on old'");
    old.ctl(&format!("task note {noted} 'a late note'")).ok();
    old.ctl(&format!("task close {closed} -m 'not needed'")).ok();
    old.ctl(&format!("task edit {edited} --body 'a late body'")).ok();
    old.kill();
    new.ctl("recover --yes").ok();
    new.add_task("'only on new'");

    old.ctl("claim -x src --timeout 30s").exits(5).says("recovered into a new epoch");
    let joined = old.join(&new);
    assert_eq!(each(&new.ctl("task list").json()["tasks"], "title"), ["edited", "noted", "only on new", "only on old"]);
    new.ctl(&format!("task show {noted}")).ok().says("a late note");
    assert_eq!(joined["dropped"], json!(["another wording of task 3 (edited)"]));

    let warning = text(&joined["warnings"][0]);
    let spare = World::new().node("spare");
    spare.ctl("restore --yes").arg(warning.split_once("saved as ").unwrap().1).ok();
    spare.ctl(&format!("task show {edited}")).dir(&old.work).ok().says("a late body");
}

#[test]
fn a_node_that_learns_that_it_is_superseded_holds_nothing_and_stops_its_commands() {
    let [old, new] = World::new().mesh(["old", "new"]);
    let held = old.claim("ada", "-x docs --ttl 1h");
    let start = |seat: &str| {
        let run = old.ctl(&format!("run -x --seat {seat} --ttl 1h -- sh -c 'echo $$ going; exec sleep 300'"));
        let run = run.spawn().until_it_says("going");
        let command: u32 = run.output().split(' ').next().unwrap().parse().unwrap();
        (run, command)
    };
    let [(awake, first), (frozen, second)] = ["one", "two"].map(start);
    frozen.signal(Signal::STOP);

    new.ctl("recover --yes --force").ok();
    awake.wait().exited(6).says("shut out");
    until(|| !is_running(first) && !is_running(second));
    assert_eq!(old.state_of(&held), "lost");
    old.is_told("ada", "docs is no longer held");
    old.ctl("down").ok();
    assert!(!each(&old.board()["claims"], "state").contains(&"held".into()));
}

#[test]
fn a_second_restore_does_not_open_what_was_closed_since_the_first() {
    let alone = World::new().node("alone");
    let id = alone.add_task("once");
    alone.ctl("backup ../saved").ok();
    alone.ctl("restore ../saved --yes").ok();
    alone.ctl(&format!("task close {id} -m 'done by hand'")).ok();
    assert_eq!(alone.ctl("restore ../saved --yes").json()["epoch"], 2);
    assert_eq!(alone.ctl(&format!("task show {id}")).json()["task"]["state"], "closed");
    alone.ctl(&format!("task show {id}")).ok().says("done by hand");
}

#[test]
fn a_later_backup_of_the_same_mesh_is_merged_with_what_only_this_node_has() {
    let world = World::new();
    let [first, second] = ["first", "second"].map(|name| world.node(name));
    let id = first.add_task("shared");
    first.ctl("backup ../../early").ok();
    second.ctl("restore ../../early --yes").ok();
    second.ctl("restore ../../early --yes").ok();
    second.ctl(&format!("task note {id} 'from the second'")).ok();
    second.ctl("backup ../../late").ok();
    first.ctl(&format!("task close {id} -m 'from the first'")).ok();

    first.ctl("restore ../../late --yes").ok();
    first.ctl(&format!("task show {id}")).ok().says("closed").says("from the first").says("from the second");
}

#[test]
fn a_recovery_keeps_what_was_acknowledged_just_before_the_survivor_was_killed() {
    let [leader, survivor, third] = leader_first(World::new().mesh(["a", "b", "c"]));
    [&leader, &survivor].into_iter().for_each(Machine::declare_adrs);
    third.kill();
    assert_eq!([leader.next_adr(), leader.next_adr()], ["0001", "0002"]);
    leader.add_task("last");
    [&survivor, &leader].into_iter().for_each(Machine::kill);

    survivor.ctl("recover --yes").ok();
    assert_eq!(survivor.next_adr(), "0003");
    assert_eq!(each(&survivor.board()["tasks"], "title"), ["last"]);
}

#[test]
fn a_survivor_joins_the_new_machine_that_restored_a_backup_and_brings_what_came_after_it() {
    let world = World::new();
    let [lost, survivor] = world.mesh(["lost", "survivor"]);
    let first = lost.add_task("saved");
    lost.ctl("backup ../../mesh.backup").ok();
    survivor.add_task("later");
    survivor.ctl(&format!("task note {first} 'a late note'")).ok();
    lost.kill();

    let replacement = world.node("replacement");
    replacement.ctl("restore ../../mesh.backup --yes").ok();
    assert_eq!(survivor.join(&replacement)["dropped"], json!([]));
    assert_eq!(each(&replacement.board()["tasks"], "title"), ["later", "saved"]);
    replacement.ctl(&format!("task show {first}")).ok().says("a late note");
}

#[test]
fn a_sole_voter_that_was_superseded_while_it_slept_asks_before_it_grants_and_keeps_its_takes() {
    let [old, new] = World::new().mesh(["old", "new"]);
    let id = old.add_task("work --path docs/");
    eventually(|| new.board(), |board| list(&board["tasks"]).len() == 1);
    new.ctl("down").ok();
    old.by("ada", "task take").ok();
    old.freeze();
    // It waits 3 s for a leader, which makes the pause long enough to notice.
    new.ctl("recover --yes").ok();

    let claims: Vec<_> = (0..4).map(|n| old.ctl(&format!("claim -x --seat s{n} --timeout 30s")).spawn()).collect();
    new.claim("bo", "-x --seat s0 --timeout 30s");
    old.thaw();
    claims.into_iter().for_each(|claim| drop(claim.wait().exited(5).says("recovered into a new epoch")));

    assert_eq!(old.join(&new)["dropped"], json!([]));
    let task = &new.ctl(&format!("task show {id}")).json()["task"];
    assert_eq!([&task["state"], &task["session"]], ["taken", "ada"]);
    new.by("bo", "claim -x docs/").exits(3);
}

#[test]
fn a_stale_node_that_joins_again_brings_nothing_back() {
    let [host, stale] = World::new().mesh(["host", "stale"]);
    let id = stale.add_task("'first wording'");
    stale.ctl("down").ok();
    host.ctl("nodes remove stale").ok();
    host.ctl(&format!("task edit {id} --body 'second wording'")).ok();
    stale.is_shut_out("removed");
    assert_eq!(stale.join(&host)["dropped"], json!([]));
}
