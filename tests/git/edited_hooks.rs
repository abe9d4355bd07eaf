//! `setup git` and `--remove` keep what a user or another tool wrote into meshctl's hooks.

use crate::support::*;

const IN_PLACE: &str = ".git/hooks/pre-push";
const IN_OWN_FOLDER: &str = ".git/meshctl-hooks/pre-push";
/// Logs the ref that git names on the hook's input.
const USERS_LINE: &str = "cut -d' ' -f3 >> \"$HOME/ran\"\n";

/// As the first release installed it.
const FIRST_RELEASE: &str = r#"#!/bin/sh
# Written by `meshctl setup git`, and removed by `meshctl setup git --remove`.
previous="${0%/*}/pre-push.before-meshctl"
[ -n "$PRE_COMMIT_RUNNING_LEGACY" ] && grep -qs pre-commit.com "$previous" && previous=
input=$(cat)
replay() { [ -z "$input" ] || printf '%s\n' "$input"; }
if [ -x "$previous" ]; then replay | "$previous" "$@" || exit; fi
command -v meshctl >/dev/null 2>&1 || { echo "warning: meshctl is not on PATH, so claims were not checked" >&2; exit 0; }
replay | meshctl git-hook pre-push "$@"
"#;

fn read(work: &Machine, file: &str) -> String {
    std::fs::read_to_string(work.work.join(file)).unwrap()
}

fn append(work: &Machine, file: &str, line: &str) {
    work.write(file, read(work, file) + line);
}

/// Pushes to a new branch, and returns what the user's hooks logged.
#[track_caller]
fn push(work: &Machine, branch: &str) -> String {
    work.sh(&format!(": > ../ran; git push -q origin HEAD:{branch}; cat ../ran")).ok().out
}

#[track_caller]
fn refuses_a_held_path(work: &Machine) {
    work.claim("api", "-x src");
    let push = "echo more >> src/lib.rs; git commit -qam held --no-verify; git push -q origin HEAD:held";
    work.sh(push).session("ui").exits(1).says("held by api");
    work.sh("git reset -q --hard HEAD~").ok();
}

#[test]
fn a_line_appended_to_pre_push_survives_setup_and_removal_and_runs_throughout() {
    let work = World::new().node("studio");
    work.ctl("setup git").ok();
    append(&work, IN_PLACE, USERS_LINE);
    refuses_a_held_path(&work);

    work.ctl("setup git").ok().says("nothing to do");
    assert_eq!(push(&work, "a"), "refs/heads/a\n");

    work.ctl("setup git --remove").ok().says("kept: the lines");
    assert_eq!(read(&work, IN_PLACE), format!("#!/bin/sh\n{USERS_LINE}"));
    assert_eq!(push(&work, "b"), "refs/heads/b\n");
}

#[test]
fn added_lines_and_the_earlier_hook_both_run_after_removal() {
    let work = World::new().node("studio");
    work.write(IN_PLACE, "#!/bin/sh\ncat > /dev/null; echo earlier >> \"$HOME/ran\"\n");
    work.sh(&format!("chmod +x {IN_PLACE}; meshctl setup git")).ok();
    let with_first_line = read(&work, IN_PLACE).replacen('\n', "\necho first >> \"$HOME/ran\"\n", 1);
    work.write(IN_PLACE, with_first_line + USERS_LINE);

    for (branch, command) in [("a", "setup git --remove"), ("b", "setup git"), ("c", "setup git --remove")] {
        work.ctl(command).ok();
        assert_eq!(push(&work, branch), format!("first\nearlier\nrefs/heads/{branch}\n"), "after {command}");
    }
    assert!(!read(&work, IN_PLACE).contains("meshctl git-hook"));
}

#[test]
fn the_first_releases_hook_still_counts_and_is_renewed_around_a_users_line() {
    let work = World::new().node("studio");
    work.ctl("setup git").ok();
    work.write(IN_PLACE, FIRST_RELEASE);
    work.ctl("doctor").run().says("commits and pushes are checked");

    // In that hook, the appended line's exit code hides the guard's.
    append(&work, IN_PLACE, USERS_LINE);
    work.ctl("doctor").run().says("out of date");
    work.ctl("setup git").ok();
    refuses_a_held_path(&work);
    assert_eq!(push(&work, "a"), "refs/heads/a\n");

    work.write(IN_PLACE, FIRST_RELEASE);
    work.ctl("setup git --remove").ok();
    assert!(!work.work.join(IN_PLACE).exists());
}

#[test]
fn a_hook_whose_own_lines_were_edited_is_left_alone() {
    let work = World::new().machine("studio");
    work.ctl("setup git").ok();
    work.write(IN_PLACE, read(&work, IN_PLACE).replace("| meshctl git-hook", "| nice meshctl git-hook"));
    let hooks = || work.sh("cat .git/hooks/*").ok().out;
    let before = hooks();

    work.ctl("setup git").ok();
    work.ctl("setup git --remove").exits(1).says("pre-push were edited").says("delete it");
    assert_eq!(hooks(), before);
}

#[test]
fn lines_and_other_tools_hooks_in_meshctls_own_folder_are_kept() {
    let work = World::new().node("studio");
    work.sh("git config core.hooksPath .husky/_; meshctl setup git").ok();
    append(&work, IN_OWN_FOLDER, USERS_LINE);
    work.ctl("setup git").ok();
    assert_eq!(push(&work, "a"), "refs/heads/a\n");
    work.ctl("setup git --remove").ok().says("git no longer runs that file");

    // What is left is now a hook of someone else's, as when a tool has written its own over meshctl's.
    assert_eq!(read(&work, IN_OWN_FOLDER), format!("#!/bin/sh\n{USERS_LINE}"));
    work.ctl("setup git").ok();
    refuses_a_held_path(&work);
    assert_eq!(push(&work, "b"), "refs/heads/b\n");

    let in_python = "#!/usr/bin/env python3\n";
    work.write(IN_OWN_FOLDER, in_python);
    work.ctl("setup git").exits(1).says("did not write").says(".husky/_");
    work.ctl("setup git --remove").ok();
    assert_eq!(read(&work, IN_OWN_FOLDER), in_python);
}

#[test]
fn a_users_git_settings_beside_meshctls_are_kept() {
    let work = World::new().machine("studio");
    let key = format!("includeIf.gitdir:{}/.git.path", work.work.display());
    work.sh(&format!("git config core.hooksPath .husky/_; git config {key} mine; meshctl setup git")).ok();

    let included = ".git/meshctl-hooks/config";
    let unedited = read(&work, included);
    append(&work, included, "[user]\n\tname = precious\n");
    work.ctl("setup git --remove").exits(1).says("were edited");
    assert_eq!(work.git("config user.name"), "precious");

    work.write(included, unedited);
    work.ctl("setup git --remove").ok();
    assert_eq!(work.git(&format!("config --get-all {key}")), "mine");
}
