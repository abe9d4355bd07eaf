//! Folders that are put back from old copies, and the forks that follow.

use serde_json::json;

use crate::support::*;

impl Machine {
    /// Copies the node's folder as a backup tool would, while nothing in it changes.
    pub fn copy_folder(&self) {
        self.freeze();
        self.sh(r#"cp -a "$MESH_HOME" ../copy"#).ok();
        self.thaw();
    }

    pub fn put_folder_back(&self) {
        self.kill();
        self.sh(r#"rm -rf "$MESH_HOME" && cp -a ../copy "$MESH_HOME""#).ok();
    }

    /// Waits until it refuses everything with `code` and has closed its port, and returns the hint.
    #[track_caller]
    pub fn is_shut_out(&self, code: &str) -> String {
        let refusal = |ran: Ran| ran.json()["error"].clone();
        let error = eventually(
            || refusal(self.ctl("check --claim a1aaaaaa --fence 1 --timeout 1s --json").run()),
            |error| error["code"] == code && self.status()["listen"].is_null(),
        );
        text(&error["hint"])
    }
}

fn forked() -> ([Machine; 3], [String; 2]) {
    fork(World::new().mesh(["a", "b", "c"]))
}

/// B has `src` and the numbers 1 and 2, and is down. A and C have since given `src` and the number 1 to A.
fn fork([a, b, c]: [Machine; 3]) -> ([Machine; 3], [String; 2]) {
    [&a, &b, &c].into_iter().for_each(Machine::declare_adrs);
    c.kill();
    a.ctl("run -x --seat probe --timeout 30s -- true").ok();
    a.copy_folder();

    let theirs = b.claim("bo", "-x src --timeout 30s");
    assert_eq!(b.by("bo", "number next adr --count 2").ok().out, "0001\n0002\n");
    b.add_task("'only on b'");
    b.kill();
    a.put_folder_back();

    c.ctl("up").ok();
    let ours = a.claim("ada", "-x src --timeout 30s");
    assert_eq!(a.by("ada", "number next adr").ok().out, "0001\n");
    c.sees(&ours, "held");
    ([a, b, c], [ours, theirs])
}

#[test]
fn a_fork_is_seen_when_the_sides_meet_and_the_minority_is_shut_out_told_and_can_join_again() {
    let ([a, b, _c], [ours, theirs]) = forked();
    b.ctl("up").ok();
    assert_eq!(b.board()["complete"], false);
    assert!(b.is_shut_out("forked").contains("meshctl join"));
    assert_eq!(b.state_of(&theirs), "lost");
    b.ctl("recover --yes").exits(1).says("would shut out the others");
    let told = b.by("bo", "inbox").ok().says("src is no longer held: the ledger forked");
    told.says("adr 0001 of ada@a was also given to bo@b");

    a.is_told("ada", "adr 0001 of bo@b was also given to ada@a");
    a.sees(&ours, "held");
    assert_eq!(a.board()["complete"], false);
    assert_eq!(a.next_adr(), "0003", "a number that only the other side gave is not given again");

    assert_eq!(b.join(&a)["repeated_numbers"], json!(["adr 0001 of bo@b was also given to ada@a"]));
    b.by("bo", "claim -x src").exits(3);
    assert_eq!(each(&a.complete_board()["tasks"], "title"), ["only on b"]);
    a.sees_voters(&["a", "b", "c"]);
}

#[test]
fn with_no_majority_on_either_side_of_a_fork_both_stop_until_one_recovers() {
    let ([a, b, c], [ours, theirs]) = forked();
    c.kill();
    b.ctl("up").ok();
    for (machine, claim) in [(&a, ours), (&b, theirs)] {
        assert!(machine.is_shut_out("forked").contains("meshctl recover"));
        assert_eq!(machine.state_of(&claim), "lost");
    }
    a.ctl("recover --yes").ok();
    b.join(&a);
    assert_eq!(a.next_adr(), "0003");
    assert_eq!(each(&a.complete_board()["tasks"], "title"), ["only on b"]);
}

#[test]
fn a_founder_put_back_from_before_the_others_joined_is_shown_that_it_is_behind_and_joins_again() {
    let world = World::new();
    let machines = ["a", "b", "c"].map(|name| world.node(name));
    machines.iter().for_each(Machine::declare_adrs);
    machines[0].token("");
    machines[0].ctl("down").ok();
    machines[0].ctl("up").ok();
    machines[0].copy_folder();
    join_all(&machines);
    let [a, b, _c] = machines;
    b.claim("bo", "-x src");
    assert_eq!(b.next_adr(), "0001");

    a.put_folder_back();
    a.by("ada", "claim -x src --timeout 30s").exits(5).says("old copy");
    a.ctl("number next adr").exits(5).says("meshctl join");
    assert_eq!(each(&a.join(&b)["nodes"], "name"), ["a", "b", "c"]);
    a.by("ada", "claim -x src").exits(3);
    assert_eq!(a.next_adr(), "0002");
    a.sees_voters(&["a", "b", "c"]);
}

#[test]
fn a_founder_put_back_with_no_port_to_be_found_at_joins_again_and_its_clashes_are_reported() {
    let world = World::new();
    let machines = ["a", "b", "c"].map(|name| world.node(name));
    machines.iter().for_each(Machine::declare_adrs);
    machines[0].copy_folder();
    join_all(&machines);
    let [a, b, _c] = machines;
    b.claim("bo", "-x src");
    assert_eq!(b.next_adr(), "0001");

    // It leaves its port to the system, so nobody can reach it, and it knows of nobody.
    a.put_folder_back();
    let clashing = a.claim("ada", "-x src");
    assert_eq!(a.next_adr(), "0001");
    let joined = a.join(&b);
    assert_eq!(each(&joined["lost"], "id"), [clashing]);
    assert_eq!(joined["repeated_numbers"], json!(["adr 0001 of work@a was also given to work@b"]));
    assert_eq!(each(&a.complete_board()["nodes"], "name"), ["a", "b", "c"]);
}

#[test]
fn a_founder_put_back_from_before_its_first_invite_opens_its_port_to_be_shown_that_it_is_behind() {
    let world = World::new();
    let machines = ["a", "b", "c"].map(|name| world.node(name));
    // Below the range from which the system picks, on an address that no other test uses.
    machines[0].ctl(&format!("up --listen 127.13.0.1:{}", 10_000 + std::process::id() % 20_000)).ok();
    machines[0].claim("ada", "-x docs");
    machines[0].ctl("down").ok();
    assert!(machines[0].status()["listen"].is_null());
    machines[0].copy_folder();
    join_all(&machines);
    let [a, b, _c] = machines;
    b.claim("bo", "-x src");

    a.put_folder_back();
    a.by("ada", "claim -x src --timeout 30s").exits(5).says("old copy");
    a.join(&b);
    a.by("ada", "claim -x src").exits(3);
}

#[test]
fn a_founder_put_back_from_when_it_knew_only_a_member_that_has_left_is_shown_that_it_is_behind() {
    let world = World::new();
    let [a, early] = world.mesh(["a", "early"]);
    a.ctl("down").ok();
    early.ctl("down").ok();
    [&a, &early].into_iter().for_each(|machine| drop(machine.ctl("up").ok()));
    let [voter, early] = leader_first([a, early]);
    voter.copy_folder();
    let later = ["c", "d"].map(|name| world.node(name));
    early.ctl("leave --timeout 30s").ok();
    later.iter().for_each(|machine| drop(machine.join(&voter)));
    eventually(|| later[0].status(), |status| list(&status["voters"]).len() == 3);
    later[0].claim("cy", "-x src");

    voter.put_folder_back();
    voter.by("ada", "claim -x src --timeout 30s").exits(5).says("old copy");
}

#[test]
fn a_sole_voter_that_is_put_back_grants_nothing_and_says_why() {
    let [voter, other] = World::new().mesh(["voter", "other"]);
    voter.copy_folder();
    other.claim("bo", "-x src");
    voter.put_folder_back();
    voter.ctl("claim -x src").exits(5).says("its folder is an old copy").says("recover` on another machine");
}

#[test]
fn claims_from_before_a_fork_that_were_lost_or_released_on_its_losing_side_do_not_come_back() {
    let [a, b, c] = World::new().mesh(["a", "b", "c"]);
    let [lost, released] = ["one", "two"].map(|path| b.claim("bo", &format!("-x {path} --ttl 1h")));
    let ([a, b, _c], _) = fork([a, b, c]);
    b.is_shut_out("forked");
    b.by("bo", &format!("release {released}")).ok();
    b.join(&a);
    [lost, released].iter().for_each(|claim| a.sees(claim, "gone"));
}
