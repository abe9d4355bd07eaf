//! `land` reaches the remote from clones that do not say what its default branch is.

use crate::support::*;

const COMMIT: &str = "touch $NAME; git add $NAME; git commit -qm $NAME";

fn files_on(world: &World, branch: &str) -> String {
    world.sh(&format!("git -C origin.git ls-tree --name-only {branch}")).ok().out.replace('\n', " ")
}

#[test]
fn without_origin_head_a_branch_lands_on_the_remotes_default() {
    for publish in ["true", "git push -qu origin topic"] {
        let world = World::new();
        world.sh("git -C origin.git branch trunk main; git -C origin.git symbolic-ref HEAD refs/heads/trunk").ok();
        let work = world.node("studio");
        work.sh(&format!("git remote set-head origin -d; git checkout -q -b topic; NAME=ours; {COMMIT}; {publish}"))
            .ok();
        assert_eq!(work.ctl("land").json()["base"], "origin/trunk");
        assert_eq!(files_on(&world, "trunk"), "README.md ours src ");
        assert_eq!(work.ctl("init").json()["base"], "origin/trunk");
    }
}

#[test]
fn a_bare_clones_worktree_lands_on_the_remote_each_time() {
    for settings in ["", "base = \"main\"", "base = \"origin/main\""] {
        let world = World::new();
        let work = world.node("studio");
        work.sh(
            "git clone -q --bare ../../origin.git ../bare.git; git -C ../bare.git worktree add -q -b topic ../tree",
        )
        .ok();
        work.write("../tree/.mesh.toml", settings);
        for (ours, theirs) in [("a", "b"), ("c", "d")] {
            work.lands(&[(theirs, "")]);
            work.sh(&format!("NAME={ours}; {COMMIT}; meshctl land"))
                .dir("../tree")
                .ok()
                .says("landed: topic on origin/main");
        }
        assert_eq!(files_on(&world, "main"), "README.md a b c d src ");
        work.ctl("land").dir("../tree").ok().says("nothing to land");
    }
}

#[test]
fn a_remote_that_cannot_be_asked_is_an_error_and_a_local_base_stays_local() {
    let world = World::new();
    let work = world.node("studio");
    work.sh(&format!("git remote set-head origin -d; git branch staging; git checkout -q -b topic; NAME=a; {COMMIT}"))
        .ok();
    world.sh("mv origin.git away.git").ok();
    assert_eq!(work.ctl("land --json").run().json()["error"]["code"], "fetch_failed");
    assert!(work.ctl("land --base staging").json()["remote"].is_null());
}

#[test]
fn a_named_base_that_this_clone_would_not_have_fetched_is_asked_for() {
    let clones = [
        "git clone -q --bare ../../origin.git ../bare.git; git -C ../bare.git worktree add -q -b topic ../tree; \
         git -C ../tree config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'",
        "git push -q origin main:topic; git clone -q --single-branch -b topic ../../origin.git ../tree; \
         git -C ../tree fetch -q origin main:main",
    ];
    for clone in clones {
        let world = World::new();
        let work = world.node("studio");
        work.sh(&format!("{clone}; cd ../tree; NAME=ours; {COMMIT}; meshctl land --base main")).ok();
        assert_eq!(files_on(&world, "main"), "README.md ours src ");
    }
}

#[test]
fn a_base_that_is_unclear_or_gone_is_an_error() {
    let world = World::new();
    let work = world.node("studio");
    work.sh(&format!("git checkout -q -b topic; NAME=a; {COMMIT}; git push -qu origin topic; NAME=b; {COMMIT}")).ok();
    world.sh("git -C origin.git branch -m main develop; git -C origin.git symbolic-ref HEAD refs/heads/none").ok();
    work.ctl("land").exits(4).says("no longer has the base");

    work.git("remote set-head origin -d");
    work.ctl("land").exits(4).says("do not say which branch");
    work.sh("git branch --unset-upstream; git remote rename origin up; git remote add fork ../../origin.git").ok();
    work.ctl("land").exits(4).says("do not say which branch");
    work.sh("git branch staging main; meshctl land --base staging").ok().says("nothing was pushed");
}
