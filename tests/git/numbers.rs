use std::collections::BTreeSet;

use serde_json::json;

use super::ADRS;
use crate::support::*;

/// A world whose base holds ADRs 0001 and 0003.
fn with_adrs() -> World {
    let world = World::new();
    world.machine("seeder").lands(&[(".mesh.toml", ADRS), ("docs/adr/0001-a.md", "a"), ("docs/adr/0003-c.md", "c")]);
    world
}

#[test]
fn three_sessions_that_ask_at_once_get_three_numbers() {
    let work = with_adrs().machine("studio");
    let asking = ["a", "b", "c"].map(|session| work.by(session, "number next adr --timeout 30s").spawn());
    let given: BTreeSet<_> = asking.into_iter().map(|asked| asked.wait().exited(0).out).collect();
    assert_eq!(given, ["0004\n", "0005\n", "0006\n"].map(String::from).into());
    assert_eq!(work.ctl("number next ADR --count 2").ok().out, "0007\n0008\n");
}

#[test]
fn next_clears_branches_and_worktrees_but_not_outliers_and_list_shows_them_all() {
    let work = with_adrs().node("studio");
    work.pushes("one", &["docs/adr/0004-one.md", "docs/adr/9999-draft.md"]);
    work.pushes("two", &["docs/adr/0004-two.md"]);
    work.sh("git worktree add -q ../linked && touch ../linked/docs/adr/0006-unsaved.md").ok();
    let next = work.by("api", "number next adr -m 'retry policy'").json();
    assert_eq!(json!([next["series"], next["number"], next["outliers"]]), json!(["adr", "0007", ["9999"]]));
    assert_eq!(each(&next["sources"], "kind"), ["base", "branches", "history", "mesh", "worktree", "worktree"]);

    let shown = work.ctl("number list").ok().out.split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = [
        "the next is 0008",
        "holes: 0002, 0005 ",
        "outliers: 9999 ",
        "0004 0004-two.md origin/two duplicate",
        "/linked reserved: 0007 api@studio",
        "retry policy",
    ];
    expected.iter().for_each(|words| assert!(shown.contains(words), "`{words}` is missing from: {shown}"));

    work.ctl("down").ok();
    assert_eq!(work.ctl("number list").json()["complete"], false);
    assert_eq!(work.pid(), None);
}

#[test]
fn a_number_that_another_machine_used_without_asking_is_not_given() {
    let [studio, laptop] = with_adrs().mesh(["studio", "laptop"]);
    laptop.write("docs/adr/0009-unannounced.md", "");
    eventually(|| studio.board(), |board| each(&board["footprints"], "node") == ["laptop"]);
    studio.ctl("number take adr 9").exits(3).says("0009-unannounced.md in").says("on laptop");
    assert_eq!(studio.next_adr(), "0010");
}

#[test]
fn take_reserves_only_a_number_that_nothing_else_has() {
    let work = with_adrs().node("studio");
    work.pushes("rival", &["docs/adr/0004-rival.md"]);
    work.git("worktree add -q ../linked");
    work.ctl("number take adr 3").exits(3).says("0003-c.md on the base");
    work.ctl("number take adr 0004").exits(3).says("0004-rival.md on origin/rival");
    work.write("docs/adr/0005-generated.md", "");
    for session in ["api", "api", "neighbour"] {
        assert_eq!(work.by(session, "number take adr 5").json()["outcome"], "reserved");
    }
    work.sh("rm docs/adr/0005-generated.md").ok();
    let refused = work.by("ui", "number take adr 5").dir("../linked").json_exits(3);
    assert_eq!(refused["holders"], json!([{ "kind": "reservation", "session": "api", "node": "studio" }]));
    work.ctl("number take adr 20").ok().says("a hole of 14 numbers");
    work.ctl("number take adr 2").ok();
    assert_eq!(work.next_adr(), "0021");
}

#[test]
fn no_number_outside_the_range_is_given() {
    let work = with_adrs().node("studio");
    work.write(".mesh.toml", format!("{ADRS}range = [1, 5]\n"));
    work.ctl("number take adr 6").exits(1).says("1 to 5");
    work.ctl("number next adr --count 3").exits(1).says("range");
    assert_eq!(work.ctl("number next adr --count 2").ok().out, "0004\n0005\n");
    work.ctl("number list").ok().says("its range is used up");
    work.ctl("number next rfc").exits(1).says("declares adr");
    work.ctl("number next adr --count 0").exits(2);
}

#[test]
fn check_refuses_another_sessions_reservation_and_a_landed_one_leaves_the_board() {
    let work = with_adrs().node("studio");
    work.git("worktree add -q ../linked");
    assert_eq!(work.by("api", "number next adr").ok().out, "0004\n");
    work.write("../linked/docs/adr/0004-ui.md", "");
    work.by("ui", "number check").dir("../linked").exits(3).says("a reservation by api on studio");
    work.by("api", "number check").dir("../linked").ok();
    work.lands(&[("docs/adr/0004-api.md", "")]);
    work.ctl("number list").ok();
    eventually(|| work.board(), |board| list(&board["numbers"]).is_empty());
}

#[test]
fn two_flyway_migrations_with_one_number_are_refused_until_baselined() {
    let work = World::new().machine("studio");
    work.write(".mesh.toml", "\u{feff}[series.db]\r\npattern = \"db/V1_{n}__*.sql\"\r\n");
    ["db/V1_252__a.sql", "db/V1_252__b.sql"].iter().for_each(|file| work.write(file, ""));
    work.ctl("number check").exits(3).says("db/V1_252__b.sql shares db 252 with db/V1_252__a.sql");
    work.ctl("number check --accept").ok().says("accepted: db/V1_252__b.sql");
    work.ctl("number baseline").ok();
    work.ctl("number check db").ok();
    work.write("db/V1_252__c.sql", "");
    assert_eq!(each(&work.ctl("number check").json_exits(3)["clashes"], "path"), ["db/V1_252__c.sql"]);
    work.write(".mesh.toml", "[series.db]\npatern = \"db/V1_{n}__*.sql\"\n");
    work.ctl("number check").exits(1).says("line 2").says("`pattern`");
    assert_eq!(work.pid(), None);
}

#[test]
fn list_and_baseline_read_the_revisions_that_they_are_given() {
    let work = with_adrs().machine("studio");
    work.branch_with("gone", &["docs/adr/0003-again.md", "docs/adr/0008-h.md"]);
    let commit = work.git("rev-parse HEAD && git checkout -q main && git branch -qD gone");
    let next = |flags: &str| text(&work.ctl(&format!("number list {flags}")).json()["series"][0]["next"]);
    assert_eq!([next("--accept"), next(&format!("--head {commit}"))], ["0004", "0009"]);
    let recorded =
        |flags: &str| list(&work.ctl(&format!("number baseline {flags}")).json()["baselines"][0]["paths"]).len();
    assert_eq!([recorded(&format!("--base main --head {commit}")), recorded("--base main --accept")], [2, 0]);
}

#[test]
fn provisional_numbers_are_confirmed_or_flagged_once_the_leader_is_back() {
    let [studio, laptop] = leader_first(with_adrs().mesh(["studio", "laptop"]));
    laptop.ctl("down").ok();
    assert_eq!(studio.by("api", "number next adr").ok().out, "0004\n");
    studio.kill();
    laptop.by("ui", "number next adr --timeout 200ms").exits(5).says(&studio.name);
    let given = laptop.by("ui", "number next adr --count 2 --provisional --timeout 200ms").ok().says("may repeat");
    assert_eq!(given.out, "0004\n0005\n");
    assert_eq!(each(&laptop.board()["numbers"], "state"), ["provisional"; 2]);

    studio.ctl("up").ok();
    eventually(|| each(&studio.board()["numbers"], "state"), |states| states == &["clashed", "reserved", "reserved"]);
    laptop.is_told("ui", "0004 was also given");
    for (machine, session, code) in [(&studio, "api", 0), (&laptop, "ui", 3)] {
        machine.write(&format!("docs/adr/0004-{session}.md"), "");
        machine.by(session, "number check").exits(code);
    }
    assert_eq!(studio.next_adr(), "0006");
}

#[test]
fn init_pins_the_mesh_once_it_has_two_nodes() {
    let world = World::new();
    let (studio, laptop, stranger) = (world.node("studio"), world.node("laptop"), world.node("stranger"));
    let alone = studio.ctl("init").json();
    assert_eq!(json!([alone["id"], alone["mesh"]]), json!([studio.git("rev-parse HEAD"), null]));
    laptop.join(&studio);
    studio.ctl("down").ok();
    assert_eq!(studio.ctl("init").json()["mesh"], laptop.status()["mesh"]);
    studio.ctl("init").ok().says("unchanged");
    studio.lands(&[]);
    stranger.git("pull -q");
    stranger.ctl("claim -x src").exits(5).says("meshctl invite");
}

#[test]
fn a_provisional_number_waits_for_the_mesh_that_the_repository_is_pinned_to() {
    let world = with_adrs();
    let ([studio, _laptop], container) = (world.mesh(["studio", "laptop"]), world.node("container"));
    studio.ctl("init").ok();
    studio.lands(&[]);
    container.git("pull -q");
    assert_eq!(studio.next_adr(), "0004");
    assert_eq!(container.by("ui", "number next adr --provisional").ok().out, "0004\n");
    container.by("ui", "inbox --wait --timeout 2500ms").run();
    assert_eq!(each(&container.board()["numbers"], "state"), ["provisional"]);
    container.join(&studio);
    container.is_told("ui", "0004 was also given");
}

#[test]
fn a_clone_of_one_branch_is_never_called_complete() {
    let studio = with_adrs().node("studio");
    assert_eq!(studio.ctl("who src").json()["complete"], true);
    studio.git("remote set-branches origin main");
    for line in ["who src", "number list"] {
        assert_eq!(studio.ctl(line).json()["complete"], false, "{line}");
    }
    for line in ["who src", "claim src/new.rs", "number list", "number next adr", "number check", "collisions src"] {
        studio.ctl(line).ok().says("incomplete: this clone fetches only some branches");
    }
}
