//! Living beside lefthook, jj, the user's locale and an old git.

use crate::support::*;

const JOBS: &str = "pre-commit:\n  commands:\n    note:\n      run: echo ran >> ~/lefthook-runs\n";

#[test]
fn the_guard_outlives_lefthooks_own_sync_and_its_loss_to_a_reinstall_is_flagged() {
    let world = World::new();
    let Some(()) = needs(&world, &["lefthook"]) else { return };
    let work = world.node("studio");
    work.lands(&[("lefthook.yml", JOBS)]);
    work.sh("lefthook install").ok();
    work.ctl("setup git").ok();
    work.claim("other", "-x held.rs");
    let is_guarded = || {
        work.sh("rm -f ~/lefthook-runs; touch held.rs; git add held.rs; MESH_SESSION=ours git commit -qm held")
            .exits(1)
            .says("meshctl stopped");
        assert_eq!(work.sh("git rm -qf held.rs; cat ~/lefthook-runs").ok().out, "ran\n");
    };

    // A changed configuration makes lefthook write its hooks again as it runs.
    work.sh("echo 'colors: false' >> lefthook.yml; touch -d '+1 hour' lefthook.yml").ok();
    work.sh("git commit -qam configure").ok().says("sync hooks");
    is_guarded();

    work.sh("lefthook install --force").ok();
    eventually(|| work.board()["warnings"].to_string(), |warnings| warnings.contains("git hooks that were installed"));
    work.ctl("doctor").run().says("missing or out of date");
    work.ctl("setup git").ok();
    is_guarded();
}

#[test]
fn hooks_checks_and_setup_get_the_users_locale() {
    let work = World::new().node("studio");
    work.lands(&[(".mesh.toml", "[worktree]\nsetup = 'echo $LC_ALL >> ~/locales'\n")]);
    work.branch_with("topic", &["ours.rs"]);
    work.write(".git/hooks/pre-push", "#!/bin/sh\necho $LC_ALL >> ~/locales\n");
    work.sh("chmod +x .git/hooks/pre-push; LC_ALL=C.UTF-8 meshctl land --check 'echo $LC_ALL >> ~/locales'").ok();
    assert_eq!(work.sh("cat ~/locales").ok().out, "C.UTF-8\n".repeat(3));
}

#[test]
fn the_board_says_what_it_cannot_see_of_jj() {
    let work = World::new().node("studio");
    work.complete_board();
    work.write(".jj/.gitignore", "/*\n");
    let board = work.board();
    assert_eq!(board["complete"], false);
    assert!(text(&board["gaps"][0]).starts_with("jj manages this clone"));
}

#[test]
fn an_old_git_is_named_as_the_cause() {
    let world = World::new();
    let work = world.node("studio");
    work.branch_with("topic", &["README.md"]);
    let old = "case \"$*\" in --version) echo git version 2.34.1 ;; *) echo usage: git >&2; exit 129 ;; esac";
    work.write("../../bin/git", format!("#!/bin/sh\n{old}\n"));
    world.sh("chmod +x bin/git").ok();
    for command in ["land", "collisions --strict README.md", "worktree prepare", "supervise -- true"] {
        let ran = work.ctl(command).exits(4);
        assert_eq!(ran.err.matches("needs git 2.39").count(), 1, "{command}: {}", ran.err);
    }
    work.ctl("doctor").run().says("needs git 2.39");
}
