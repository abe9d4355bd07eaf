use rustix::process::Signal;
use serde_json::json;

use super::ADRS;
use crate::support::*;

/// A check that says when it has begun, and lasts until the file `go` exists.
const HELD_CHECK: &str = "--check 'echo begun; until [ -e ~/go ]; do sleep 0.05; done'";

/// All that a failed landing must leave as it was.
fn state(work: &Machine) -> String {
    let git = work.sh("git ls-remote origin; git for-each-ref refs/heads; git status --short").ok();
    git.out + &work.board()["claims"].to_string()
}

fn files_on_base(work: &Machine) -> String {
    work.git("-C ../../origin.git ls-tree --name-only main").replace('\n', " ")
}

#[test]
fn land_fetches_merges_checks_and_pushes_without_touching_the_checkout() {
    let world = World::new();
    let work = world.node("studio");
    work.lands(&[(".mesh.toml", "check = \"test -e theirs.rs -a -e ours.rs -a ! -e unsaved.rs && echo passed\"\n")]);
    work.ctl("setup git").ok();
    work.claim("author", "-x ours.rs");
    work.branch_with("topic", &["ours.rs"]);
    work.write("unsaved.rs", "");
    world.machine("other").lands(&[("theirs.rs", "")]);
    let landed = work.by("integrator", "land --json").ok().says("passed").json();
    assert_eq!(json!([landed["outcome"], landed["branch"], landed["base"]]), json!(["landed", "topic", "origin/main"]));
    assert_eq!(landed["commit"], work.git("-C ../../origin.git rev-parse main"));
    assert_eq!(files_on_base(&work), ".mesh.toml README.md ours.rs src theirs.rs");
    assert_eq!(work.git("status --short --branch"), "## topic\n?? unsaved.rs");
    work.ctl("land topic").ok().says("nothing to land");
    assert_eq!(each(&work.board()["claims"], "session"), ["author"]);
}

#[test]
fn a_conflict_a_duplicate_number_a_failed_check_or_an_interruption_changes_nothing() {
    let work = World::new().node("studio");
    work.branch_with("conflicting", &["README.md"]);
    work.branch_with("numbered", &["docs/adr/0001-ours.md"]);
    work.branch_with("fine", &["fine.rs"]);
    work.lands(&[("README.md", "base"), (".mesh.toml", ADRS), ("docs/adr/0001-first.md", "")]);
    let before = state(&work);
    assert_eq!(work.ctl("land conflicting").json_exits(3)["files"], json!(["README.md"]));
    work.ctl("land numbered").exits(3).says("0001-ours.md shares adr 0001");
    work.ctl("land fine --check 'touch litter; exit 7'").exits(3).says("exited 7");
    work.ctl("land no-such-branch").exits(4);
    let interrupted = work.ctl(&format!("land fine {HELD_CHECK}")).spawn().until_it_says("begun\n");
    interrupted.signal(Signal::TERM);
    interrupted.wait().exited(1).says("interrupted");
    assert_eq!(state(&work), before);
}

#[test]
fn landings_take_turns_and_merge_again_when_someone_pushes_past_the_seat() {
    let world = World::new();
    let work = world.node("studio");
    ["first", "second"].iter().for_each(|branch| work.branch_with(branch, &[branch]));
    let first = work.ctl(&format!("land first {HELD_CHECK}")).spawn().until_it_says("begun\n");
    assert_eq!(work.ctl("land second --timeout 2s").json_exits(3)["blockers"][0]["intent"], "landing first");
    let second = work.ctl("land second --check 'test -e first'").spawn().until_it_says("waiting: seat integration");
    world.machine("other").lands(&[("outsider", "")]);
    work.write("../go", "");
    first.wait().exited(0).says("someone outside the seat pushed");
    second.wait().exited(0);
    assert_eq!(files_on_base(&work), "README.md first outsider second src");
}

#[test]
fn a_landing_that_loses_its_seat_or_its_leader_pushes_nothing() {
    let [studio, laptop] = leader_first(World::new().mesh(["studio", "laptop"]));
    laptop.branch_with("topic", &["ours.rs"]);
    let begin = || laptop.ctl(&format!("land {HELD_CHECK}")).spawn().until_it_says("begun\n");
    let ousted = begin();
    let seat = eventually(|| each(&studio.board()["claims"], "id"), |ids| ids.len() == 1);
    studio.ctl(&format!("release {} --force -m hotfix", seat[0])).ok();
    ousted.wait().exited(6).says("hotfix");

    let unconfirmed = begin();
    studio.kill();
    laptop.write("../go", "");
    unconfirmed.wait().exited(5);
    laptop.ctl("land --timeout 200ms").exits(5);
    assert_eq!(files_on_base(&laptop), "README.md src");
}

#[test]
fn with_no_remote_land_advances_the_local_base() {
    let work = World::new().node("studio");
    work.sh("git remote remove origin && git worktree add -q ../topic && cd ../topic && touch ours.rs").ok();
    work.commit().dir("../topic").ok();
    work.ctl("-C ../topic land").ok().says("landed: topic on main");
    assert_eq!(work.git("rev-parse main"), work.git("rev-parse topic"));
    assert!(work.work.join("ours.rs").exists());
}

#[test]
fn the_lock_of_a_killed_fetch_is_cleared_only_once_it_is_old() {
    let world = World::new();
    let work = world.node("studio");
    work.branch_with("topic", &["ours.rs"]);
    world.machine("other").lands(&[("theirs.rs", "")]);
    work.write(".git/refs/remotes/origin/main.lock", "");
    work.ctl("land").exits(4).says("main.lock");
    work.sh("touch -t 202001010000 .git/refs/remotes/origin/main.lock").ok();
    work.ctl("land").ok();
}

#[test]
fn a_generator_that_hangs_is_stopped() {
    let work = World::new().node("studio");
    let settings = "worktree.timeout = \"1s\"\n[series.db]\npattern = \"db/{n}_*\"\nregenerate = \"sleep 600\"\n";
    work.branch_with("topic", &["db/1_ours"]);
    work.lands(&[(".mesh.toml", settings), ("db/1_theirs", "")]);
    work.ctl("land topic --fix").exits(3).says("was stopped after 1 s");
}
