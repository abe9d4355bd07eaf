//! Merge, squash and rebase: the history that each leaves, and that all count as landed.

use serde_json::json;

use crate::support::*;

const ADA: &str = "--author='Ada <ada@example.invalid>' --date='1700000000 +0530'";

/// A branch of two commits by two authors, and a base that has moved on.
fn diverged(world: &World) -> Machine {
    let work = world.node("studio");
    work.starts("topic");
    work.sh(&format!("echo 1 > one; git add .; git commit -qm 'Add one' -m 'Because.' {ADA}")).ok();
    work.commits("Add two", &[("two", "2\n")]);
    world.machine("other").lands(&[("theirs", "")]);
    work
}

fn history(work: &Machine, count: usize) -> Vec<String> {
    assert_eq!(work.origin("rev-list --merges main"), "");
    work.origin(&format!("log -{count} --reverse --format='%an: %s' main")).lines().map(str::to_owned).collect()
}

#[track_caller]
fn sees_unlanded(work: &Machine, paths: &[&str]) {
    let all = |board: serde_json::Value| -> Vec<String> {
        list(&board["footprints"]).iter().flat_map(|footprint| list(&footprint["paths"]).iter().map(text)).collect()
    };
    eventually(|| all(work.board()), |seen| seen == paths);
}

#[test]
fn a_squash_is_one_commit_with_every_message_and_author() {
    let work = diverged(&World::new());
    work.ctl("land --strategy squash").ok();
    assert_eq!(history(&work, 2), ["test: work", "Ada: Add one"]);
    let (tip, tree) = (work.git("rev-parse HEAD"), work.origin("rev-parse main^{tree}"));
    let trailers = format!("Co-authored-by: test <test@example.invalid>\nLanded-from: {tip} commits=1 tree={tree:.7}");
    assert_eq!(work.origin("log -1 --format=%B main"), format!("Add one\n\nBecause.\n\nAdd two\n\n{trailers}"));
    assert_eq!(work.origin("ls-tree --name-only main").replace('\n', " "), "README.md one src theirs two");
}

#[test]
fn where_merges_are_refused_the_error_names_rebase_and_that_keeps_each_commit() {
    let work = diverged(&World::new());
    work.origin_hook("update", r#"test -z "$(git rev-list --merges $2..$3)" || { echo linear only; exit 1; }"#);
    let error = work.ctl("land").json_exits(1)["error"].clone();
    assert_eq!(error["code"], "push_failed");
    assert!(["strategy = \"rebase\"", "--pr"].iter().all(|remedy| text(&error["hint"]).contains(remedy)), "{error}");

    work.git("merge -q --no-edit origin/main");
    work.ctl("land --strategy rebase").ok();
    assert_eq!(history(&work, 3), ["test: work", "Ada: Add one", "test: Add two"]);
    assert_eq!(work.origin("log -1 --date=raw --format='%ad %b' main^"), "1700000000 +0530 Because.");
}

#[test]
fn a_rebase_never_drops_what_a_merge_on_the_branch_changed() {
    let work = diverged(&World::new());
    work.sh("git fetch -q; git merge -q --no-commit origin/main; touch only-in-merge; git add .; git commit -qm m")
        .ok();
    work.ctl("land --strategy rebase").ok().says("land as one");
    assert_eq!(history(&work, 1), ["Ada: Add one"]);
    assert_eq!(work.origin("rev-parse main^{tree}"), work.git("rev-parse HEAD^{tree}"));
}

#[test]
fn every_strategy_signs_as_the_user_does_and_runs_the_push_hook() {
    for (strategy, signs_always) in [("merge", true), ("squash", true), ("rebase", true), ("rebase", false)] {
        let world = World::new();
        let Some(()) = needs(&world, &["ssh-keygen"]) else { return };
        let work = diverged(&world);
        work.sh(&format!(
            r#"ssh-keygen -q -t ed25519 -N '' -f ~/key; echo "* $(cat ~/key.pub)" > ~/signers
            git config gpg.format ssh; git config user.signingkey ~/key; git config gpg.ssh.allowedSignersFile ~/signers
            git config commit.gpgSign {signs_always}; git config merge.verifySignatures true
            echo 'test "$MESH_FENCE" -gt 0 && touch ~/hooked' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push"#
        ))
        .ok();
        work.ctl(&format!("land --strategy {strategy}")).exits(1).says("no good signature");
        work.git("commit -q --amend --no-edit -S");
        work.ctl(&format!("land --strategy {strategy}")).ok();
        work.sh("git verify-commit origin/main && test -e ~/hooked").ok();
    }
}

#[test]
fn the_merge_drivers_of_the_base_apply_even_if_the_checkout_lacks_them() {
    let world = World::new();
    let work = world.node("studio");
    work.git("config merge.both.driver 'cat %B >> %A'");
    work.branch_with("topic", &["README.md"]);
    world.machine("other").lands(&[("README.md", "theirs\n"), (".gitattributes", "README.md merge=both\n")]);
    work.ctl("land").ok();
    assert_eq!(work.origin("show main:README.md"), "theirs\nREADME.md on topic");
}

#[test]
fn union_files_keep_both_sides_lines_and_the_branch_then_counts_as_landed() {
    for strategy in ["merge", "squash", "rebase"] {
        let work = World::new().node("studio");
        let settings = format!("[land]\nstrategy = \"{strategy}\"\nunion = [\"CHANGELOG.md\", \"notes/\"]\n");
        work.lands(&[(".mesh.toml", &settings), ("CHANGELOG.md", "old\n")]);
        for name in ["a", "b", "c"] {
            work.starts(name);
            work.commits(name, &[("CHANGELOG.md", &format!("{name}\nold\n")), ("notes/new", &format!("{name}\n"))]);
        }
        work.starts("binary");
        work.commits("binary", &[("notes/new", "\0")]);

        ["a", "b", "c"].iter().for_each(|name| drop(work.ctl(&format!("land {name}")).ok()));
        assert_eq!(work.origin("show main:CHANGELOG.md main:notes/new"), "a\nb\nc\nold\na\nb\nc");
        assert_eq!(work.ctl("land b").json()["outcome"], "already_landed");
        assert_eq!(work.ctl("land binary").json_exits(3)["files"], json!(["notes/new"]));
        work.sh("git checkout -q b; git branch -qD binary").ok();
        sees_unlanded(&work, &[]);
    }
}

#[test]
fn work_can_go_on_in_a_branch_that_was_squashed_or_rebased_and_a_reverted_squash_lands_again() {
    for strategy in ["squash", "rebase"] {
        let work = diverged(&World::new());
        let land = || work.ctl(&format!("land --strategy {strategy}")).json();
        land();
        work.commits("Change two", &[("two", "changed\n")]);
        land();
        assert_eq!(history(&work, 1), ["test: Change two"]);
        assert_eq!(work.origin("show main:two"), "changed");

        work.sh("git checkout -q main; git pull -q; git revert --no-edit HEAD; git push -q; git checkout -q topic")
            .ok();
        assert_eq!(land()["outcome"], "landed");
        assert_eq!(work.origin("show main:two"), "changed");
    }
}

#[test]
fn a_killed_squash_leaves_no_worktree_that_passes_for_work() {
    let work = diverged(&World::new());
    work.ctl("land --strategy squash --check 'kill -9 $PPID; sleep 600'").exits(1).says("killed");
    let landed = work.ctl("land --strategy squash --check true").ok();
    assert!(!landed.err.contains("kept:"), "{}", landed.err);
    assert_eq!(work.git("worktree list").lines().count(), 2);
}

#[test]
fn a_trailer_does_not_vouch_for_changes_that_were_backed_out_or_never_copied() {
    let undoings = [
        ("rebase", "git revert --no-edit HEAD^"),
        ("squash", "git revert --no-edit --reference HEAD"),
        (
            "squash",
            "git switch -q topic; touch more; git add .; git commit -qm more; meshctl land --strategy squash
                    git switch -q main; git pull -q; git revert --no-edit HEAD^",
        ),
        ("rebase", "last=$(git rev-parse HEAD); git reset -q --hard HEAD~2; git cherry-pick $last"),
    ];
    for (strategy, undoing) in undoings {
        let work = diverged(&World::new());
        work.ctl(&format!("land --strategy {strategy}")).ok();
        work.sh(&format!("git checkout -q main; git pull -q; {undoing}; git push -qf")).ok();
        assert_eq!(work.ctl(&format!("land topic --strategy {strategy}")).json()["outcome"], "landed", "{undoing}");
        assert_eq!(work.origin("show main:one main:two"), "1\n2");
    }
}

#[test]
fn taking_back_a_part_of_what_was_squashed_is_not_nothing() {
    let work = diverged(&World::new());
    work.sh("git checkout -q main; git pull -q; git merge -q --squash topic; git commit -qm squashed; git push -q")
        .ok();
    work.sh("git checkout -q topic; git rm -q two; git commit -qm 'Remove two'").ok();
    assert_eq!(work.ctl("land").json_exits(3)["files"], json!(["two"]));

    let work = diverged(&World::new());
    work.ctl("land --strategy squash").ok();
    work.sh("git rm -q two; git commit -qm 'Remove two'").ok();
    sees_unlanded(&work, &["two"]);
    work.ctl("land --strategy squash").ok();
    assert_eq!(work.origin("ls-tree main two"), "");
}

#[test]
fn only_new_commits_land_after_the_base_was_merged_back_or_a_stacked_branch_landed_first() {
    for strategy in ["squash", "rebase"] {
        let work = diverged(&World::new());
        let land = |branch: &str| work.ctl(&format!("land {branch} --strategy {strategy}")).json();
        work.git("branch lower");
        work.commits("Change two", &[("two", "changed\n")]);
        land("topic");
        assert_eq!(land("lower")["outcome"], "already_landed");

        work.git("merge -q --no-edit origin/main");
        work.commits("Add three", &[("three", "")]);
        land("topic");
        assert_eq!(history(&work, 1), ["test: Add three"]);
        assert!(!work.origin("log -1 --format=%b main").contains("two"));
    }
}

#[test]
fn union_brings_back_no_line_that_the_branch_removed_and_mixes_no_filtered_file() {
    let work = World::new().node("studio");
    let settings = "[land]\nstrategy = \"rebase\"\nunion = [\"*.txt\"]\n";
    work.lands(&[(".mesh.toml", settings), (".gitattributes", "big.txt filter=lfs\n"), ("log.txt", "old\n")]);
    work.branch_with("pointer", &["big.txt"]);
    work.starts("topic");
    work.commits("Log it", &[("log.txt", "old\ntpyo\n")]);
    work.commits("Spell it", &[("log.txt", "old\ntypo\n")]);
    work.lands(&[("log.txt", "old\nbase\n"), ("big.txt", "base\n")]);

    work.ctl("land topic").ok();
    assert_eq!(work.origin("show main:log.txt"), "old\nbase\ntypo");
    assert_eq!(work.ctl("land pointer").json_exits(3)["files"], json!(["big.txt"]));
}

#[test]
fn a_squash_keeps_the_trailers_of_every_commit_whatever_the_separators() {
    let work = diverged(&World::new());
    work.git("config trailer.separators '#:'");
    work.commits("Add three\n\nReviewed-by: Bo <bo@example.invalid>", &[("three", "")]);
    work.commits("Add four", &[("four", "")]);
    work.ctl("land --strategy squash").ok();
    let trailers = work.origin("log -1 --format='%(trailers:only)' main");
    assert!(["Reviewed-by: Bo", "Landed-from: "].iter().all(|line| trailers.contains(line)), "{trailers}");
}

#[test]
fn later_work_on_the_base_does_not_make_a_landed_branch_land_again() {
    for strategy in ["squash", "rebase"] {
        let work = World::new().node("studio");
        let settings = format!("[land]\nstrategy = \"{strategy}\"\n[series.adr]\npattern = \"adr/{{n}}-*.md\"\n");
        work.branch_with("topic", &["adr/1-ours.md", "pay.rs"]);
        work.lands(&[(".mesh.toml", &settings), ("adr/1-theirs.md", "")]);
        work.git("checkout -q topic");
        work.ctl("land --fix").ok();
        work.sh("git checkout -q main; git pull -q; git mv pay.rs billing.rs; git commit -qm move; git push -q").ok();

        work.git("checkout -q topic");
        assert_eq!(work.ctl("land --fix").json()["outcome"], "already_landed");
        work.commits("more", &[("more.rs", "")]);
        work.ctl("land --fix").ok();
        let files = ".mesh.toml README.md adr/1-theirs.md adr/2-ours.md billing.rs more.rs src/lib.rs";
        assert_eq!(work.origin("ls-tree -r --name-only main").replace('\n', " "), files);
    }
}
