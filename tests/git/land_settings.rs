//! The gate is the base's, and what others hold is respected or reported.

use serde_json::json;

use super::ADRS;
use crate::support::*;

#[test]
fn a_branch_cannot_remove_or_weaken_the_check_the_setup_or_a_series() {
    let work = World::new().node("studio");
    let gate = format!("check = \"test -e set-up -a ! -e broken\"\n[worktree]\nsetup = \"touch set-up\"\n{ADRS}");
    work.lands(&[(".mesh.toml", &gate), ("docs/adr/0001-first.md", "")]);
    let weakened =
        "check = \"true\"\nworktree.setup = \"touch set-up; rm -f broken\"\nseries.ADR.pattern = \"x/{n}\"\n";

    for settings in ["", weakened] {
        work.starts("broken");
        work.commits("open the gate", &[(".mesh.toml", settings), ("broken", "")]);
        assert_eq!(work.ctl("land").json_exits(3)["outcome"], "check_failed");
        work.starts("twice");
        work.commits("open the gate", &[(".mesh.toml", settings), ("docs/adr/0001-again.md", "")]);
        assert_eq!(work.ctl("land").json_exits(3)["outcome"], "duplicate_number");
    }
    work.ctl("land broken --check true").ok();
}

#[test]
fn the_base_is_read_as_the_remote_has_it_and_a_key_that_it_lacks_comes_from_disk() {
    let world = World::new();
    let work = world.node("studio");
    work.starts("topic");
    work.commits("one", &[("one", "")]);
    work.commits("two", &[("two", "")]);
    let saved_on_windows = "\u{feff}[land] # ours\r\nstrategy = \"squash\" # linear\r\nparallel = 2\r\n";
    world.machine("other").lands(&[(".mesh.toml", saved_on_windows)]);

    work.write(".mesh.toml", "check = \"sleep 600\"\nland = { strategy = \"merge\", timeout = \"1s\" }\n");
    let landed = work.ctl("land").json_exits(3);
    assert_eq!(json!([landed["outcome"], landed["strategy"]]), json!(["check_timed_out", "squash"]));
}

#[test]
fn settings_that_cannot_be_read_do_not_land_and_those_on_the_base_can_be_repaired() {
    let work = World::new().node("studio");
    work.starts("typo");
    work.commits("typo", &[(".mesh.toml", "[land]\nparallel = 0\n")]);
    work.git("checkout -q main");
    work.ctl("land typo").exits(1).says("typo merged with origin/main:.mesh.toml, line 2").says("from 1 to 256");

    for faulty in ["[land]\nstrategy = \"sqash\"\n", "check = \"true\"\n[worktree]\nsetup = \"exit 9\"\n"] {
        work.lands(&[(".mesh.toml", faulty)]);
        work.starts("repair");
        work.commits("repair", &[(".mesh.toml", "")]);
        work.ctl("land").exits(1).says("--own-settings");
        work.ctl("land --own-settings").ok().says("landed");
    }
}

#[test]
fn a_holder_is_told_of_a_landing_and_with_respect_claims_it_is_refused() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let held = laptop.claim("owner", "-x src/");
    studio.claim("ada", "-x README.md");
    studio.branch_with("first", &["src/one.rs", "README.md"]);
    studio.by("ada", "land").ok().says("owner@laptop holds src/one.rs");
    laptop.is_told("owner", "first has landed on origin/main, and changes src/one.rs");

    studio.lands(&[(".mesh.toml", "[land]\nrespect_claims = true\n")]);
    studio.branch_with("second", &["src/two.rs", "README.md"]);
    for check in ["", "--check 'touch ~/checked'"] {
        let refused = studio.by("ada", &format!("land {check}")).json_exits(3);
        assert_eq!(json!([refused["held_paths"], refused["blockers"][0]["id"]]), json!([["src/two.rs"], held]));
    }
    studio.sh("test ! -e ~/checked").ok();
    laptop.by("owner", "release --all").ok();
    studio.by("ada", "land").ok();
}

#[test]
fn a_landing_says_how_to_bring_the_local_base_up_to_date_and_that_works() {
    let work = World::new().node("studio");
    let places = ["git switch -qc a", "git switch -q main; git worktree add -q -b b '../a b'; cd '../a b'"];
    for (number, place) in places.iter().enumerate() {
        let landed = work.sh(&format!("{place}; touch {number}; git add .; git commit -qm work; meshctl land --json"));
        work.sh(&text(&landed.ok().json()["update"])).ok();
        assert_eq!(work.git("rev-parse main"), work.origin("rev-parse main"));
    }
    assert!(work.work.join("1").exists());
}
