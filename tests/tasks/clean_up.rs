//! What a supervisor's clean-up keeps, and what it removes.

use crate::support::*;

pub(super) const COMMIT: &str = "echo done > result.txt; git add result.txt; git commit -qm result";

/// A node whose clone ignores `ignored/`, with one ready task.
pub(super) fn with_task(world: &World) -> Machine {
    let alone = world.node("alone");
    alone.write(".git/info/exclude", "ignored/\n");
    alone.add_task("one");
    alone
}

pub(super) fn drain(machine: &Machine, script: &str) -> Call {
    machine.ctl("supervise --drain --retries 0 -- sh -ec").arg(script)
}

pub(super) fn in_worktree(machine: &Machine, line: &str) -> Call {
    machine.sh(line).dir("../work.tasks/task-1")
}

#[test]
fn uncommitted_work_in_a_nested_worktree_under_an_ignored_folder_is_kept() {
    let alone = with_task(&World::new());
    drain(&alone, "git worktree add -q -b helper ignored/helper; echo precious > ignored/helper/notes; exit 1").ok();

    assert_eq!(alone.task(1)["state"], "taken");
    assert_eq!(in_worktree(&alone, "cat ignored/helper/notes").ok().out, "precious\n");
}

#[test]
fn whatever_exists_only_in_a_landed_tasks_worktree_keeps_it() {
    // What the worker does before it lands, the reason that is given, and a line that finds the work again.
    let cases = [
        (
            "git worktree add -q -b helper ignored/helper; echo precious > ignored/helper/notes",
            "ignored/helper",
            "cat ignored/helper/notes",
        ),
        (
            "git init -q ignored/a/b; git -C ignored/a/b commit -q --allow-empty -m precious",
            "another repository",
            "git -C ignored/a/b log --format=%s",
        ),
        (
            "git init -q --bare ignored/store; git push -q ignored/store HEAD:refs/heads/precious",
            "another repository",
            "git -C ignored/store branch",
        ),
        (
            "git update-index --assume-unchanged README.md; echo precious > README.md",
            "uncommitted version of README.md",
            "cat README.md",
        ),
        (
            "git update-index --skip-worktree README.md; echo precious > README.md",
            "uncommitted version of README.md",
            "cat README.md",
        ),
        (
            "git switch -q --detach; touch idea; git add idea; git commit -qm precious; git switch -q -",
            "the unmerged commit",
            "git reflog",
        ),
        (
            r#"git update-ref refs/worktree/idea "$(git commit-tree -m precious -p HEAD HEAD^{tree})""#,
            "the unmerged commit",
            "git log refs/worktree/idea",
        ),
        (
            "touch a b; git add a; git commit -qm precious; git add b; git commit -qm b; git rebase -q --onto @~2 @~",
            "the unmerged commit",
            "git reflog",
        ),
    ];

    for (work, reason, finding) in cases {
        let alone = with_task(&World::new());
        drain(&alone, &format!("{work}; {COMMIT}; meshctl land")).ok().says("is closed").says(reason);
        in_worktree(&alone, finding).ok().says("precious");
    }
}

/// Commits in a new submodule, and commits a pointer to that commit, which is pushed nowhere.
const COMMIT_IN_SUBMODULE: &str = r#"
    git -c protocol.file.allow=always submodule -q add "$HOME/../origin.git" library
    git -C library commit -q --allow-empty -m precious
    git add .; git commit -qm library"#;

const SUBMODULE_LOG: &str = "git --git-dir=.git/worktrees/task-1/modules/library --work-tree=. log --all --format=%s";

#[test]
fn a_commit_that_lives_only_in_a_submodule_is_kept_even_once_that_is_not_checked_out() {
    let alone = with_task(&World::new());
    let script = format!("{COMMIT_IN_SUBMODULE}; git push -q origin HEAD:main; git submodule -q deinit -f library");
    drain(&alone, &script).ok().says("is closed").says("another repository");
    alone.sh(SUBMODULE_LOG).ok().says("precious");
}

#[test]
fn the_record_of_a_deleted_worktree_is_replaced_only_if_it_holds_nothing() {
    let alone = with_task(&World::new());
    drain(&alone, &format!("{COMMIT_IN_SUBMODULE}; exit 1")).ok();
    alone.sh("rm -r ../work.tasks/task-1").ok();
    alone.sees_task(1, "place", "lost");

    drain(&alone, "meshctl land").ok();
    alone.ctl("task show 1").ok().says("still holds another repository").says("git worktree prune");
    alone.sh(SUBMODULE_LOG).ok().says("precious");

    alone.sh("rm -r .git/worktrees/task-1/modules && meshctl task ready 1").ok();
    drain(&alone, &format!("git rm -q library; {COMMIT}; meshctl land")).ok().says("is closed");
}

#[test]
fn a_half_made_worktree_is_made_again_only_if_nobody_wrote_in_it() {
    let alone = with_task(&World::new());
    let half_made = "git worktree add -q --no-checkout --lock --reason initializing -b task/1-one ../work.tasks/task-1";
    alone.sh(half_made).ok();
    in_worktree(&alone, "echo a > README.md; mkdir ignored; echo precious > ignored/notes").ok();

    drain(&alone, &format!("{COMMIT}; meshctl land")).ok();
    alone.ctl("task show 1").ok().says("was cut short").says("ignored/notes");
    in_worktree(&alone, "grep precious ignored/notes && rm -r ignored").ok();

    alone.ctl("task ready 1").ok();
    drain(&alone, &format!("test -e src/lib.rs; {COMMIT}; meshctl land")).ok().says("is closed");
}

#[test]
fn build_output_and_earlier_versions_of_landed_commits_keep_nothing() {
    let amended = "echo draft > a; git add a; git commit -qm a; echo better > a; git commit -qa --amend --no-edit";
    let squashed = "touch a b; git add a; git commit -qm a; git add b; git commit -qm b
        git reset -q --soft origin/main; git commit -qm both";
    let reworded = "echo draft > a; git add a; git commit -qm a; echo better > a; git commit -qa --amend -m better";

    for work in [amended, squashed, reworded] {
        let alone = with_task(&World::new());
        drain(&alone, &format!("mkdir -p ignored/dist; touch ignored/a.o ignored/dist/a; {work}; meshctl land"))
            .ok()
            .says("is closed");
        assert_eq!(alone.sh("ls ../work.tasks; git branch --list 'task/*'; ls .git/meshctl-tips").ok().out, "");
    }
}
