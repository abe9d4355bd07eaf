//! What `land` and `--fetch` do not delete.

use crate::support::*;

fn land(work: &Machine, check: &str) -> Call {
    work.ctl("land topic --check").arg(check)
}

/// In the one scratch worktree that is no longer locked for landings.
fn in_scratch(work: &Machine, line: &str) -> Call {
    let is_kept = r#"[ ! -e "$(git rev-parse --git-dir)/locked" ]"#;
    work.sh(&format!("for folder in $MESH_HOME/worktrees/*; do cd $folder; if {is_kept}; then {line}; fi; done"))
}

fn scratch_worktrees(work: &Machine) -> usize {
    work.git("worktree list").lines().count() - 1
}

/// With a branch `topic` that needs a merge commit to land.
fn diverged(world: &World) -> Machine {
    let work = world.node("studio");
    work.branch_with("topic", &["ours.rs"]);
    work.lands(&[(".gitignore", "ignored/\n")]);
    work
}

#[test]
fn a_scratch_worktree_with_a_commit_or_a_worktree_of_its_own_is_kept() {
    let submodule = r#"git -c protocol.file.allow=always submodule -q add "$HOME/../origin.git" library"#;
    let cases = [
        ("git commit -q --allow-empty -m precious".to_owned(), "git log -1"),
        ("git worktree add -q --detach ignored/a && echo precious > ignored/a/notes".to_owned(), "cat ignored/a/notes"),
        (format!("{submodule} && git -C library commit -q --allow-empty -m precious"), "git -C library log -1"),
    ];
    for (check, finding) in cases {
        let work = diverged(&World::new());
        land(&work, &check).ok().says("landed: topic").says("kept: the scratch worktree");
        land(&work, "true").ok();
        in_scratch(&work, finding).ok().says("precious");
    }
}

#[test]
fn what_a_check_built_or_fetched_is_nobodys_work() {
    let work = diverged(&World::new());
    let check = r#"touch output && git clone -q "$HOME/../origin.git" ignored/dependency &&
        git -c protocol.file.allow=always submodule -q add "$HOME/../origin.git" library &&
        touch library/built.o ignored/dependency/built.o &&
        git clone -q --depth 1 "file://$HOME/../origin.git" ignored/shallow &&
        git clone -q --bare "$HOME/../origin.git" ignored/bare.git &&
        git init -q ignored/fixture && git -C ignored/fixture commit -q --allow-empty -m fixture &&
        mkdir ignored/cache && touch ignored/cache/.git"#;
    assert!(!land(&work, check).ok().err.contains("kept"));
    work.ctl("uninstall").ok();
    assert_eq!(scratch_worktrees(&work), 0);
}

#[test]
fn a_killed_landings_worktree_is_used_again_unless_someone_has_worked_in_it() {
    let work = diverged(&World::new());
    // The check's parent is the process that would clean up.
    let killed = || land(&work, "kill -9 $PPID").exits(1).says("killed");
    killed();
    assert_eq!(scratch_worktrees(&work), 1);
    land(&work, "false").exits(3);
    assert_eq!(scratch_worktrees(&work), 1);

    killed();
    work.sh("cd $MESH_HOME/worktrees/*; echo precious >> ours.rs").ok();
    land(&work, "true").ok().says("an uncommitted version of ours.rs");
    in_scratch(&work, "cat ours.rs").ok().says("precious");
}

#[test]
fn a_fetch_prunes_no_local_branch_or_tag() {
    let work = World::new().machine("studio");
    work.sh("git branch copies/precious; git tag precious; git config fetch.pruneTags true").ok();
    work.ctl("collisions --fetch src").ok();
    work.sh("git config --add remote.origin.fetch '+refs/heads/*:refs/heads/copies/*'").ok();
    work.ctl("collisions --fetch src").ok();
    work.sh("git rev-parse copies/precious tags/precious").ok();
}
