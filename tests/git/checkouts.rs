//! Worktrees of repositories that are sparse or encrypted, or have LFS files or submodules.

use crate::support::*;

/// Runs `check` in a landing, in a task's worktree, and in a worktree of the user's that `add` makes.
fn passes_everywhere(work: &Machine, add: &str, check: &str) {
    work.sh("git checkout -q -b topic && git commit -q --allow-empty -m topic && git checkout -q main").ok();
    work.ctl("land topic --check").arg(check).ok().says("landed");

    work.add_task("one");
    let worker = format!("{check}; touch result; git add result; git commit -qm result; meshctl land");
    work.ctl("supervise --drain --retries 0 -- sh -ec").arg(worker).ok().says("is closed");
    assert_eq!(work.sh("ls ../work.tasks").ok().out, "");

    work.sh(&format!("{add}; meshctl worktree prepare ../own; cd ../own; {check}; test -z \"$(git status -s)\"")).ok();
}

#[test]
fn a_sparse_clone_gives_whole_worktrees_and_stays_sparse() {
    let work = World::new().node("studio");
    work.lands(&[("outside/data", "1")]);
    work.git("sparse-checkout set --sparse-index src");
    let add = "git worktree add -q --detach ../own; git -C ../own sparse-checkout disable";
    passes_everywhere(&work, add, "test -e outside/data");
    work.sh("git pull -q; test ! -e outside").ok();
}

#[test]
fn files_that_git_crypt_has_unlocked_are_decrypted() {
    let world = World::new();
    let Some(()) = needs(&world, &["git-crypt"]) else { return };
    let work = world.node("studio");
    work.sh("git-crypt init").ok();
    work.lands(&[(".gitattributes", "secret filter=git-crypt diff=git-crypt\n"), ("secret", "plain\n")]);
    work.sh("! git cat-file blob HEAD:secret | grep -q plain").ok();
    passes_everywhere(&work, "git worktree add -q --detach --no-checkout ../own", "grep -q plain secret");
}

#[test]
fn lfs_installed_after_the_hooks_uploads_and_its_files_reach_every_worktree() {
    let world = World::new();
    let Some(()) = needs(&world, &["git-lfs"]) else { return };
    let author = world.machine("author");
    author.ctl("setup git").ok();
    // It fails at the hook that stands in its way, and sets its filters all the same.
    author.sh("git lfs install --skip-smudge").run();
    author.lands(&[(".gitattributes", "*.bin filter=lfs -text\n"), ("model.bin", "weights\n")]);
    world.sh("grep -rq weights origin.git/lfs/objects").ok();

    let work = world.node("studio");
    work.sh("grep -q ^oid model.bin").ok();
    passes_everywhere(&work, "git worktree add -q --detach ../own", "grep -q weights model.bin");
}

#[test]
fn nested_submodules_are_checked_out_and_one_that_cannot_be_had_is_only_noted() {
    let world = World::new();
    let add = "git -c protocol.file.allow=always submodule -q add";
    world.sh("git clone -q --bare origin.git inner.git; git clone -q --bare origin.git outer.git").ok();
    world
        .sh(&format!("git clone -q outer.git outer; cd outer; {add} ../inner.git inner; git commit -qm a; git push -q"))
        .ok();
    let work = world.node("studio");
    work.sh(&format!("{add} ../outer.git 'vendor/a b'; {add} ../inner.git private; git commit -qm both; git push -q"))
        .ok();
    work.sh(
        "git -c protocol.file.allow=always submodule -q update --init --recursive; git submodule -q deinit private",
    )
    .ok();

    passes_everywhere(&work, "git worktree add -q --detach ../own", "test -e 'vendor/a b/inner/README.md'");
    work.ctl("worktree prepare ../own").ok().says("note: the submodule private could not be checked out");
    assert_eq!(work.sh("ls private; git config --get-regexp submodule.private || true").ok().out, "");
}

#[test]
fn lfs_still_uploads_once_the_hooks_are_removed() {
    let world = World::new();
    let Some(()) = needs(&world, &["git-lfs"]) else { return };
    let work = world.machine("studio");
    work.sh("meshctl setup git; git lfs install || true; git lfs track '*.bin'; echo weights > model.bin").ok();
    work.sh("git add -A; git commit -qm model; meshctl setup git --remove; git push -q").ok();
    world.sh("grep -rq weights origin.git/lfs/objects").ok();
}

#[test]
fn a_submodules_commit_must_be_where_the_merge_says() {
    let world = World::new();
    world.sh("git clone -q --bare origin.git lib.git; git clone -q --bare origin.git fork.git").ok();
    world.sh("git config --global protocol.file.allow always").ok();
    let work = world.node("studio");
    work.sh("git submodule -q add ../lib.git lib; git commit -qm lib; git push -q; git checkout -q -b topic").ok();
    let fork = world.path("fork.git");
    work.sh(
        "cd lib; git remote set-url origin $FORK; git commit -q --allow-empty -m more; git push -q origin HEAD:main",
    )
    .env("FORK", &fork)
    .ok();
    work.commit().ok();
    assert_eq!(work.ctl("land").json_exits(3)["outcome"], "submodule_not_pushed");

    work.sh("git config -f .gitmodules submodule.lib.url $FORK; git commit -qam fork; git checkout -q main")
        .env("FORK", &fork)
        .ok();
    work.ctl("land topic").ok();
}
