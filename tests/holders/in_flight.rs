//! Claims that the leader grants while their own node is being killed.

use std::fs;

use crate::support::*;

/// Has the leader `studio` grant what `line` asks for, and kills `laptop`'s node before it can pass that on.
#[track_caller]
fn kill_in_flight(studio: &Machine, laptop: &Machine, line: &str) -> String {
    let earlier = each(&studio.board()["claims"], "id");
    let marks = || fs::read(laptop.home.join("in-flight")).unwrap();
    let earlier_marks = marks();
    studio.freeze();
    let client = laptop.by("a", &format!("{line} --timeout 50s")).env("MESH_AUTOSTART", "0").spawn();
    until(|| marks() != earlier_marks);
    // By the end of another command, the request has left.
    laptop.status();
    laptop.freeze();

    studio.thaw();
    let is_new = |id: &String| !earlier.contains(id);
    let granted = eventually(|| each(&studio.board()["claims"], "id").into_iter().find(is_new), Option::is_some);
    laptop.kill();
    client.wait().exited(1).says("went away before it answered");
    granted.unwrap()
}

#[test]
fn a_claim_in_flight_is_released_when_its_node_returns_and_an_answered_one_is_kept() {
    for line in ["claim -x src", "claim -x src --wait"] {
        let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
        let answered = laptop.claim("a", "-x docs");
        let unheard = kill_in_flight(&studio, &laptop, line);

        laptop.ctl("up").ok();
        studio.sees(&unheard, "gone");
        laptop.sees(&answered, "held");
    }
}

#[test]
fn a_task_whose_take_was_in_flight_is_ready_again_when_its_node_returns() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.by("a", "task add 'Parse dates' --path src --ready").ok();
    let unheard = kill_in_flight(&studio, &laptop, "task take 1");

    laptop.ctl("up").ok();
    studio.sees(&unheard, "gone");
    assert_eq!(each(&studio.board()["tasks"], "state"), ["ready"]);
}

#[test]
fn a_claim_in_flight_that_is_asked_for_again_is_kept_across_further_restarts() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.claim("a", "-x docs");
    kill_in_flight(&studio, &laptop, "claim -x src");
    let repeated = laptop.claim("a", "-x src");

    laptop.kill();
    // A release that was due would be committed before this one.
    laptop.by("a", "release docs").ok();
    studio.by("b", "claim -x docs --wait").ok();
    laptop.sees(&repeated, "held");
    studio.by("b", "claim -x src").exits(3);
}

#[test]
fn a_copy_of_the_marks_releases_nothing_since_the_claim_may_have_been_answered_after_it() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.claim("a", "-x docs");
    let id = kill_in_flight(&studio, &laptop, "claim -x src");
    laptop.sh(r#"cd "$MESH_HOME"; mv in-flight original; cp -a original in-flight"#).ok();

    laptop.ctl("up").ok();
    laptop.sees(&id, "held");
    studio.by("b", "claim -x src").exits(3);
}
