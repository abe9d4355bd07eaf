use serde_json::json;

use super::*;

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn after_a_raise_a_released_node_is_not_fed_seated_or_admitted_until_it_is_upgraded() {
    let world = World::new();
    let [old, first, second] = released_mesh(&world, ["a", "b", "c"]);
    let lapsing = old.claim("olga", "-x docs --ttl 10s");
    first.upgrade();
    second.upgrade();
    second.complete_board();

    first.ctl("nodes raise").input("no\n").exits(1).says(&format!("leaves behind: {}", old.name));
    assert_eq!(first.status()["level"], 1);
    // The one that is left behind leads, so it must first be replaced.
    assert_eq!(first.status()["leader"], old.name.as_str());
    assert_eq!(first.ctl("nodes raise --yes --timeout 30s").json(), json!({ "level": 2, "left_behind": [old.name] }));
    first.ctl("status").ok().says(&format!("granted nothing until upgraded: {}", old.name));

    let held = first.claim("ada", "-x src --timeout 30s");
    eventually(|| first.status()["voters"].clone(), |voters| list(voters).len() == 1 && voters[0] != old.name.as_str());
    first.by("ada", "claim -x docs --wait").ok();
    assert_ne!(old.state_of(&lapsing), "held");
    old.ctl("claim -x other --timeout 3s").exits(5);
    old.ctl("down").ok();
    old.ctl("number next adr --timeout 3s").exits(5);
    assert_eq!((old.state_of(&held), &old.board()["complete"]), ("gone".into(), &json!(false)));

    let stranger = released(&world, "stranger");
    stranger.ctl(&format!("join {}", first.token(""))).exits(1);
    first.ctl("events").ok().says("stranger was not admitted: upgrade meshctl there");
    assert_eq!(list(&first.status()["nodes"]).len(), 3);

    old.upgrade();
    old.sees(&held, "held");
    old.sees(&lapsing, "lost");
    old.sees_voters(&["a", "b", "c"]);
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_raise_that_the_voters_could_not_commit_is_refused_and_the_mesh_goes_on() {
    let [voter, laptop] = released_mesh(&World::new(), ["voter", "laptop"]);
    laptop.upgrade();
    laptop.ctl("nodes raise --yes --timeout 30s").exits(3).says("upgrade or wake voter");
    voter.sees(&laptop.claim("ada", "-x src"), "held");
    assert_eq!(laptop.status()["level"], 1);
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_sleeping_member_holds_the_raise_up_and_an_ephemeral_one_does_not() {
    let world = World::new();
    let [voter, sleeper] = released_mesh(&world, ["voter", "sleeper"]);
    let container = released(&world, "container");
    container.ctl(&format!("join --ephemeral --timeout 30s {}", voter.token(""))).ok();
    sleeper.ctl("down").ok();
    voter.upgrade();
    voter.claim("ada", "-x src --timeout 30s");
    assert_eq!(voter.status()["level"], 1);

    sleeper.upgrade();
    voter.sees_level(2);
    container.ctl("claim -x docs --timeout 2s").exits(5);
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_released_node_is_still_told_that_it_was_superseded() {
    let [old, new] = released_mesh(&World::new(), ["old", "new"]);
    new.upgrade();
    assert_eq!(new.ctl("recover --yes --force").json()["level"], 2);
    old.is_shut_out("superseded");
}

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_sole_voter_that_is_rolled_back_to_its_released_folder_grants_nothing() {
    let [voter, other] = released_mesh(&World::new(), ["voter", "other"]);
    let released_binary = std::fs::read_link(voter.work.join("../bin/meshctl")).unwrap();
    voter.copy_folder();
    other.ctl("down").ok();
    voter.upgrade();
    other.upgrade();
    other.sees_level(2);
    other.claim("bo", "-x src");

    voter.put_folder_back();
    voter.install(&released_binary);
    voter.ctl("claim -x src").exits(5);
}
