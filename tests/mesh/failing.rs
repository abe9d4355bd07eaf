//! A command that fails has changed nothing, or says that its outcome is unknown.

use crate::support::*;

#[test]
fn a_sole_voter_whose_peer_is_off_fails_to_leave_and_nothing_has_changed() {
    let [voter, peer] = World::new().mesh(["voter", "peer"]);
    let held = voter.claim("ada", "-x src");
    peer.kill();
    voter.ctl("leave").exits(5).says("nothing was changed").says("peer must be awake");
    assert_eq!(voter.state_of(&held), "held");

    peer.ctl("up").ok();
    peer.by("bo", "claim -x src --timeout 30s").exits(3);
    assert_eq!(each(&voter.complete_board()["nodes"], "name"), ["peer", "voter"]);
    assert!(!voter.ctl("events").ok().out.contains("voter left"));
}

#[test]
fn a_waiter_whose_node_leaves_is_not_granted_what_another_machine_holds() {
    for leave in ["leave --force", "leave --timeout 30s"] {
        let [holder, leaver] = World::new().mesh(["holder", "leaver"]);
        holder.claim("ada", "-x src");
        let waiter = leaver.by("bo", "claim -x src --wait").spawn();
        eventually(|| each(&holder.board()["claims"], "state"), |states| states == &["held", "waiting"]);
        leaver.ctl(leave).ok();
        waiter.wait().exited(5);
        assert!(list(&leaver.board()["claims"]).is_empty());
    }
}

#[test]
fn a_node_joins_on_its_own_port_straight_after_it_left_or_was_removed() {
    let [host, guest] = World::new().mesh(["host", "guest"]);
    let address = text(&guest.status()["listen"]);
    guest.ctl(&format!("up --listen {address}")).ok();
    let token = host.token("--uses 9");
    let join = || assert_eq!(guest.ctl(&format!("join --timeout 30s {token}")).json()["listen"], address);

    for _ in 0..2 {
        guest.ctl("leave --timeout 30s").ok();
        join();
        host.ctl("nodes remove guest").ok();
        join();
        host.ctl("nodes remove guest").ok();
        guest.is_shut_out("removed");
        join();
    }
    guest.claim("bo", "-x src");
}

#[test]
fn with_no_leader_a_transfer_or_a_forced_release_changes_nothing_then_or_later() {
    let [leader, second, third] = leader_first(World::new().mesh(["a", "b", "c"]));
    let held = leader.claim("ada", "-x src");
    let advisory = leader.claim("cy", "src/lib.rs");
    leader.by("bo", "board").ok();
    [&second, &third].into_iter().for_each(Machine::freeze);
    leader.by("ada", &format!("transfer {held} bo --timeout 1s")).exits(5);
    eventually(|| leader.status(), |status| status["leader"].is_null());
    leader.by("bo", "release src --force -m mine --timeout 1s").exits(5);

    [&second, &third].into_iter().for_each(Machine::thaw);
    leader.by("bo", "claim -x src --timeout 30s").exits(3).says("held by ada");
    assert_eq!(leader.state_of(&advisory), "held");
    leader.sees(&held, "held");
}

#[test]
fn a_request_that_gets_no_answer_says_that_its_outcome_is_unknown() {
    let [leader, second, third] = leader_first(World::new().mesh(["a", "b", "c"]));
    [&second, &third].into_iter().for_each(Machine::freeze);
    leader.ctl("task add late --timeout 1s").exits(5).says("is unknown").says("meshctl events");
}

#[test]
fn messages_that_are_undelivered_at_leave_go_back_to_their_sender_whole() {
    let [_host, leaver, away] = World::new().mesh(["host", "leaver", "away"]);
    away.by("reader", "board").ok();
    eventually(|| each(&leaver.board()["sessions"], "name"), |names| names.contains(&"reader".into()));
    away.ctl("down").ok();
    let letter = "a long letter. ".repeat(100) + "The end.";
    leaver.by("writer", "send reader@away").arg(&letter).ok();

    leaver.ctl("leave --force").ok().says("1 message could not be delivered");
    leaver.is_told("writer", &letter);
}

#[test]
fn the_tasks_that_stay_with_the_mesh_are_named_at_leave() {
    let [_host, leaver] = World::new().mesh(["host", "leaver"]);
    leaver.add_task("'stays behind'");
    leaver.ctl("leave --timeout 30s").ok().says("not brought along: task 1 (stays behind)");
}
