//! Work that has landed is never done again, and a task is never closed on another's work.

use crate::support::*;

/// Each run of it makes a new commit, so a second attempt shows on the base.
const COMMIT: &str = "echo line >> result.txt; git add result.txt; git commit -qm result";
const OTHER_PUSHES: &str =
    r#"git -C "$HOME/../other/work" commit -q --allow-empty -m other; git -C "$HOME/../other/work" push -q"#;

/// Supervises one task whose worker always ends with exit 1. Returns the machine and the number of attempts.
fn fail_after(world: &World, script: &str) -> (Machine, usize) {
    let alone = world.node("alone");
    world.machine("other");
    alone.add_task("one");
    let worker = format!("echo >> \"$HOME/attempts\"\n{script}\ntouch \"$HOME/finished\"; exit 1");
    alone.ctl("supervise --drain --retries 2 -- sh -ec").arg(worker).ok();

    assert!(world.path("alone/finished").exists(), "{}", alone.sh("cat ../mesh/tasks/1/log").ok().out);
    let attempts = std::fs::read_to_string(world.path("alone/attempts")).unwrap().lines().count();
    (alone, attempts)
}

#[track_caller]
fn lands_once(script: &str) {
    let world = World::new();
    let (alone, attempts) = fail_after(&world, script);
    assert_eq!((attempts, text(&alone.task(1)["state"]).as_str()), (1, "closed"), "{script}");
    assert_eq!(world.sh("git -C origin.git show main:result.txt").ok().out, "line\n");
}

#[test]
fn a_worker_that_commits_rebases_lands_and_fails_lands_once() {
    lands_once(&format!("{COMMIT}; {OTHER_PUSHES}; git pull -q --rebase origin main; meshctl land"));
}

#[test]
fn it_lands_once_however_the_commit_was_made() {
    let by_plumbing =
        "echo line > result.txt; git add .; git reset -q $(git commit-tree -p HEAD -m result $(git write-tree))";
    lands_once(&format!("{by_plumbing}; meshctl land"));
    lands_once(&format!("export GIT_REFLOG_ACTION=agent; {COMMIT}; meshctl land"));
    lands_once(&format!("git switch -qc side; {COMMIT}; meshctl land"));
    lands_once(&format!("git switch -q --detach; {COMMIT}; meshctl land"));
    lands_once(&format!("{COMMIT}; meshctl land; git reflog expire --expire=all --all"));
}

#[test]
fn it_lands_once_without_land_too() {
    let push = "git push -q origin HEAD:main";
    lands_once(&format!("{COMMIT}; {push}"));
    lands_once(&format!("{COMMIT}; {OTHER_PUSHES}; git pull -q --rebase origin main; {push}"));

    let squash = r#"cd "$HOME/../other/work"; git pull -q --squash origin topic; git commit -qm squashed; git push -q"#;
    lands_once(&format!("{COMMIT}; git push -q origin HEAD:topic; {squash}"));
}

#[test]
fn it_lands_once_if_the_worker_moves_or_removes_its_worktree() {
    lands_once(&format!("{COMMIT}; meshctl land; git worktree move . ../moved"));
    lands_once(&format!("{COMMIT}; meshctl land; git worktree remove ."));
    let remove_both = r#"cd "$HOME/work"; git worktree remove ../work.tasks/task-1; git branch -qD task/1-one"#;
    lands_once(&format!("{COMMIT}; meshctl land; {remove_both}"));
}

#[test]
fn a_worker_that_only_follows_the_base_has_landed_nothing() {
    for follow in ["git pull -q --rebase origin main", "GIT_REFLOG_ACTION=commit git pull -q origin main; meshctl land"]
    {
        let (alone, attempts) = fail_after(&World::new(), &format!("{OTHER_PUSHES}; {follow}"));
        assert_eq!((attempts, text(&alone.task(1)["state"]).as_str()), (3, "draft"), "{follow}");
    }
}

#[test]
fn landed_work_with_files_left_over_goes_to_a_person() {
    let world = World::new();
    let (alone, attempts) = fail_after(&world, &format!("{COMMIT}; meshctl land; echo half > more.txt"));

    assert_eq!((attempts, text(&alone.task(1)["state"]).as_str()), (1, "taken"));
    alone.ctl("task show 1").ok().says("its commits have landed, but");
    assert!(world.path("alone/work.tasks/task-1/more.txt").exists());
}

#[test]
fn it_lands_once_if_the_worker_catches_up_with_a_squash_of_its_work() {
    let squash =
        r#"(cd "$HOME/../other/work"; git pull -q --squash origin topic; git commit -qm squashed; git push -q)"#;
    for catch_up in ["git pull -q --rebase origin main", "git fetch -q; git reset -q --hard origin/main"] {
        lands_once(&format!("{COMMIT}; git push -q origin HEAD:topic; {squash}; {catch_up}"));
    }
}

/// Makes the worktree `ignored/helper`, on a branch of its own.
const NEST: &str = r#"echo ignored/ > "$HOME/work/.git/info/exclude"; git worktree add -q -b helper ignored/helper"#;

#[test]
fn it_lands_once_from_a_worktree_that_the_worker_made() {
    lands_once(&format!("{NEST}; cd ignored/helper; {COMMIT}; meshctl land"));
    lands_once(&format!("{NEST}; cd ignored/helper; {COMMIT}; git push -q origin HEAD:main"));
    lands_once(&format!("{NEST}; (cd ignored/helper; {COMMIT}); git merge -q helper; meshctl land"));
    lands_once(&format!("git worktree add -q -b helper ../beside; cd ../beside; {COMMIT}; meshctl land"));
}

#[test]
fn a_landed_commit_from_a_worktree_that_is_gone_goes_to_a_person() {
    // The merge is dated after the commit, so it cannot pass for the commit's making.
    let merge = r#"GIT_COMMITTER_DATE="$(($(git log -1 --format=%ct helper) + 1)) +0000" git merge -q helper"#;
    let work = format!("{NEST}; (cd ignored/helper; {COMMIT}); {merge}; git worktree remove ignored/helper");
    let push = r#"GIT_COMMITTER_DATE="$(($(git log -1 --format=%ct) + 1)) +0000" git push -q origin HEAD:main"#;
    let (alone, attempts) = fail_after(&World::new(), &format!("{work}; {push}"));

    assert_eq!((attempts, text(&alone.task(1)["state"]).as_str()), (1, "taken"));
    alone.ctl("task show 1").ok().says("does not show whether its worker made it");
}

#[test]
fn a_worker_that_only_lands_a_colleagues_branch_has_landed_nothing() {
    let here = format!("git worktree add -q -b dep ../dep; (cd ../dep; {COMMIT})");
    let elsewhere = format!(r#"(cd "$HOME/../other/work"; {COMMIT}; git push -q origin HEAD:dep); git fetch -q"#);
    for script in [
        format!("{here}; git merge -q dep; meshctl land"),
        format!("{here}; git merge -q --no-ff --no-edit dep; meshctl land"),
        format!("{here}; meshctl land dep"),
        format!("{elsewhere}; git merge -q origin/dep; meshctl land"),
    ] {
        let world = World::new();
        let (alone, attempts) = fail_after(&world, &format!("if [ $MESH_ATTEMPT = 1 ]; then {script}; fi"));
        assert_eq!((attempts, text(&alone.task(1)["state"]).as_str()), (3, "draft"), "{script}");
        assert_eq!(world.sh("git -C origin.git show main:result.txt").ok().out, "line\n");
    }
}

#[test]
fn a_locked_nested_worktree_whose_folder_is_away_counts_as_unmerged_work() {
    let script = format!("if [ $MESH_ATTEMPT = 1 ]; then {NEST} --lock; rm -r ignored; fi");
    let (alone, attempts) = fail_after(&World::new(), &script);
    assert_eq!((attempts, text(&alone.task(1)["state"]).as_str()), (3, "taken"));
}

#[test]
fn a_rebased_copy_of_a_colleagues_commit_does_not_close_the_task() {
    let colleague = format!("git worktree add -q -b dep ../dep; (cd ../dep; {COMMIT})");
    let copy = format!("git merge -q dep; {OTHER_PUSHES}; git pull -q --rebase origin main");
    let world = World::new();
    let (alone, _) =
        fail_after(&world, &format!("if [ $MESH_ATTEMPT = 1 ]; then {colleague}; {copy}; meshctl land; fi"));

    assert_ne!(alone.task(1)["state"], "closed");
    assert_eq!(world.sh("git -C origin.git show main:result.txt").ok().out, "line\n");
}

#[test]
fn a_rebased_copy_of_the_workers_own_pushed_commit_lands_once() {
    let rebase = format!("{OTHER_PUSHES}; git pull -q --rebase origin main");
    lands_once(&format!("{COMMIT}; git push -q origin HEAD:topic; {rebase}; meshctl land"));
}
