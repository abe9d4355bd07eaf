//! `task done` closes a task only on work that landed since it was taken, in its paths.

use super::clean_up::drain;
use crate::support::*;

#[test]
fn a_commit_from_before_the_first_take_or_outside_the_paths_does_not_close_a_task() {
    let world = World::new();
    let (alone, other) = (world.node("alone"), world.machine("other"));
    let done = |commit: &str| alone.by("ada", &format!("task done 1 --commit {commit}"));
    alone.add_task("one --path src/");
    // This clone has not fetched it.
    other.lands(&[("src/old.rs", "")]);
    let old = other.git("rev-parse HEAD");
    alone.by("ada", "task take 1").ok();
    done("HEAD").exits(3).says("before the task was taken");
    done(&old).exits(3).says("before the task was taken");

    other.lands(&[("README.md", "elsewhere")]);
    done(&other.git("rev-parse HEAD")).exits(3).says("touches its paths").says("task close 1");
    other.lands(&[("src/new.rs", "")]);
    other.lands(&[("README.md", "later")]);
    alone.by("ada", "task drop 1").ok();
    alone.by("bo", "task take 1").ok();
    done(&other.git("rev-parse HEAD")).ok();

    alone.add_task("never-taken --path docs/");
    alone.ctl(&format!("task done 2 --commit {old}")).ok();
}

#[test]
fn a_branch_that_was_squashed_on_the_server_closes_its_task_and_is_cleaned_up() {
    let world = World::new();
    let (alone, other) = (world.node("alone"), world.machine("other"));
    alone.add_task("one --path src/");
    let commits = "for n in 1 2; do echo $n >> src/lib.rs; git commit -qam $n; done";
    drain(&alone, &format!("{commits}; git push -q origin HEAD")).ok();
    alone.ctl("task done 1 --commit task/1-one").exits(3).says("is not on origin/main");

    other.sh("git pull -q --squash origin task/1-one; git commit -qm squashed; git push -q; git push -q origin :task/1-one").ok();
    assert_eq!(alone.ctl("task done 1 --commit task/1-one").json()["task"]["commit"], other.git("rev-parse HEAD"));
    other.lands(&[("src/lib.rs", "rewritten")]);
    alone.git("fetch -q --prune");
    alone.ctl("task done 1 --commit task/1-one").ok();

    // That squash is no proof for a task that is taken later.
    alone.add_task("two --path src/");
    alone.ctl("task take 2").ok();
    alone.ctl("task done 2 --commit task/1-one").exits(3).says("before the task was taken");

    assert_eq!(alone.ctl("task clean").json()["removed"][0]["branch"], "task/1-one");
    assert!(!world.path("alone/work.tasks/task-1").exists());
}

#[test]
fn a_supervised_task_that_lands_by_squash_or_rebase_is_closed_and_cleaned_up() {
    for strategy in ["squash", "rebase"] {
        let world = World::new();
        let alone = world.node("alone");
        world.machine("other");
        alone.lands(&[(".mesh.toml", &format!("[land]\nstrategy = \"{strategy}\"\nunion = [\"README.md\"]\n"))]);
        alone.add_task("one --path src/");
        let meanwhile =
            r#"(cd "$HOME/../other/work"; git pull -q; echo theirs >> README.md; git commit -qam t; git push -q)"#;
        let commits = "for file in src/lib.rs README.md; do echo ours >> $file; git commit -qam $file; done";
        drain(&alone, &format!("{commits}; {meanwhile}; meshctl land")).ok().says("is closed");

        assert_eq!(alone.task(1)["commit"], alone.origin("rev-parse main"));
        assert_eq!(
            (alone.git("worktree list").lines().count(), alone.git("branch --list 'task/*'")),
            (1, String::new())
        );
    }
}

#[test]
fn a_supervised_task_whose_landed_work_misses_its_paths_goes_to_a_person() {
    let alone = World::new().node("alone");
    alone.add_task("one --path docs/");
    drain(&alone, "echo x >> src/lib.rs; git commit -qam x; meshctl land").ok();
    assert_eq!(alone.task(1)["state"], "taken");
    alone.ctl("task show 1").ok().says("touches its paths");
}

#[test]
fn a_commit_that_takes_back_landed_work_is_not_cleaned_up_as_landed() {
    let commit = r#"c() { echo $2 > $1; git add .; git commit -qm "$1 $2"; }"#;
    let by_the_server = r#"land() { git push -q origin HEAD:topic
        (cd "$HOME/../other/work"; git pull -q --no-rebase --squash -Xtheirs origin topic; git commit -qm squashed; git push -q); }"#;
    let follow_ups = [
        "c feature 1; c debug 1; land; git rm -q debug; git commit -qm tidy",
        "c feature 1; c README.md debug; land; c README.md a",
        "c feature 1; touch secret; c y 1; land; git rm -q secret; git commit -q --amend --no-edit",
        r#"c feature 1; c debug 1; land; git rm -q debug; git commit -qm tidy
        (cd "$HOME/../other/work"; git pull -q --no-rebase; c debug 2; git push -q)"#,
        "c x first; c x good; land; c x bad; c y 1; land; c x good",
    ];
    for land in ["land() { meshctl land --strategy squash; }", by_the_server] {
        for follow_up in follow_ups {
            let world = World::new();
            let alone = world.node("alone");
            world.machine("other");
            alone.add_task("one");
            drain(&alone, &format!("{commit}\n{land}\n{follow_up}; touch ~/finished")).ok();

            assert!(world.path("alone/finished").exists());
            alone.ctl("task done 1 --commit task/1-one").exits(3);
            alone.ctl("task close 1").ok();
            assert_eq!(
                alone.ctl("task clean --json").run().json()["kept"][0]["branch"].as_str(),
                Some("task/1-one"),
                "{follow_up}"
            );
        }
    }
}

#[test]
fn work_that_was_begun_before_the_take_counts_unless_it_had_landed_by_then() {
    for strategy in ["merge", "squash"] {
        let alone = World::new().node("alone");
        let land = format!("land --strategy {strategy}");
        alone.branch_with("topic", &["src/a.rs"]);
        alone.sh("touch src/b.rs; git add .; git commit -qm b").ok();
        alone.add_task("one --path src/");
        alone.ctl("task take 1").ok();
        alone.ctl(&land).ok();
        alone.ctl("task done 1 --commit HEAD").ok();

        alone.add_task("two --path src/");
        alone.ctl("task take 2").ok();
        alone.sh("echo more >> README.md; git commit -qam more").ok();
        alone.ctl(&land).ok();
        alone.ctl("task done 2 --commit HEAD").exits(3).says("touches its paths");
    }
}
