use serde_json::json;

use super::client::*;
use crate::support::*;

fn changed_paths(machine: &Machine) -> Vec<String> {
    list(&machine.board()["footprints"]).iter().flat_map(|changes| list(&changes["paths"]).iter().map(text)).collect()
}

#[test]
fn of_two_silent_agents_on_two_machines_the_second_is_told_before_its_first_write_in_the_same_new_folder() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let (first, second) = (Claude::start(&studio, "s-1"), Claude::start(&laptop, "s-2"));
    assert_holds(&second.briefing, &["Nobody else has claimed or changed anything here."]);
    assert_eq!(first.warnings("src/release/command.rs"), "");
    studio.write("src/release/command.rs", "fn main() {}");
    eventually(|| changed_paths(&laptop), |paths| paths == &["src/release/command.rs"]);

    let told = second.warnings("src/release/changelog.rs");
    assert_holds(&told, &["src/release/ is new here", "src/release/command.rs changed by", &first.name, "on studio"]);
    assert!(!laptop.work.join("src/release").exists());
    assert_eq!(laptop.board()["claims"], json!([]), "neither announced anything");
    assert_eq!(second.warnings("src/release/changelog.rs"), "", "it is told once");

    let third = Claude::start(&laptop, "s-3");
    assert_holds(&third.briefing, &["src/release/command.rs changed by", &format!("{}@studio", first.name)]);
    laptop.sh("mkdir -p src/release/notes").ok();
    assert_holds(&third.warnings("src/release/notes/a.md"), &["src/release/ is new here", &first.name]);
}

#[test]
fn an_exclusive_claim_on_another_machine_refuses_an_edit_until_it_is_released() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let (holder, other) = (Claude::start(&studio, "s-1"), Claude::start(&laptop, "s-2"));
    let id = text(&holder.shell("claim -x src/ -m rewrite").json()["claim"]["id"]);
    laptop.sees(&id, "held");
    assert_holds(&other.refusal("src/lib.rs"), &[&format!("held by {} on studio", holder.name), "\"rewrite\""]);
    assert_eq!(changed_paths(&laptop), [""; 0], "a refused edit is in no footprint");
    holder.shell("release src/").ok();
    laptop.sees(&id, "gone");
    assert_eq!(other.warnings("src/lib.rs"), "");

    studio.kill();
    eventually(|| laptop.board(), |board| list(&board["gaps"]).len() == 2);
    assert_holds(&other.warnings("README.md"), &["the board is incomplete", "studio has not been heard from"]);
    assert_eq!(other.warnings("README.md"), "");
}

#[test]
fn no_spelling_of_a_held_path_gets_past_the_hook_nor_does_one_that_was_changed_before_the_grant() {
    let studio = World::new().node("studio");
    studio.write("src/a [id].rs", "");
    studio.sh("ln -s src/lib.rs link.rs && ln -s work ../door && git worktree add -q ../tree -b tree").ok();
    let claude = Claude::start(&studio, "s-1");
    until(|| changed_paths(&studio).contains(&"src/a [id].rs".into()));
    studio.claim("rival", "-x src/lib.rs 'src/a [id].rs' new/ café.md");
    let spellings = [
        "SRC/LIB.RS",
        "link.rs",
        "../door/src/lib.rs",
        "../tree/src/lib.rs",
        "missing/../src/./lib.rs",
        "src/a [id].rs",
        "new/deep/er.rs",
        "cafe\u{301}.md",
    ];
    spellings.iter().for_each(|path| assert_holds(&claude.refusal(path), &["held by rival"]));
    for path in ["src/*.rs", "../outside.rs", ".git/info/exclude"] {
        assert_eq!(claude.warnings(path), "", "{path}");
    }
}

#[test]
fn claims_inside_a_new_folder_warn_and_do_not_refuse_its_other_files() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    studio.claim("rival", "-x src/release/theirs.rs");
    claude.shell("claim src/release/ours.rs").ok();
    let told = claude.warnings("src/release/notes/a.md");
    assert_holds(&told, &["src/release/ is new here", "src/release/theirs.rs is held by rival"]);
    assert_eq!(told.lines().count(), 1, "{told}");
}

#[test]
fn an_edit_outside_a_scope_is_refused_with_the_command_that_widens_it() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    claude.shell("claim --scope src/").ok();
    assert_eq!(claude.warnings("src/new.rs"), "");
    let refusal = claude.refusal("it's.md");
    claude.shell(refusal.split("`meshctl ").nth(1).unwrap().split('`').next().unwrap()).ok();
    assert_eq!(claude.warnings("it's.md"), "");
}

#[test]
fn an_edit_is_its_sessions_until_it_is_undone_or_lands() {
    let studio = World::new().node("studio");
    let (first, second) = (Claude::start(&studio, "s-1"), Claude::start(&studio, "s-2"));
    let edit = |path: &str, witness: &str| {
        first.warnings(path);
        studio.write(path, "changed");
        // Only git reports this one, so once it is listed git has seen the edit too.
        studio.write(witness, "");
        until(|| changed_paths(&studio).contains(&witness.into()));
    };
    edit("src/lib.rs", "one");
    second.warnings("one");
    assert_holds(&second.refusal("src/lib.rs"), &[&format!("src/lib.rs, line 1: written by {}", first.name)]);
    studio.sh("git checkout -q src/lib.rs && rm one").ok();
    eventually(|| changed_paths(&studio), Vec::is_empty);
    edit("README.md", "two");
    studio.sh("git add . && git commit -qm work && git push -q").ok();
    eventually(|| changed_paths(&studio), Vec::is_empty);
    assert_eq!(second.warnings("README.md"), "");

    second.event("PostToolUse", json!({ "tool_name": "Edit", "tool_input": { "file_path": "README.md" } }));
    assert_eq!(changed_paths(&studio), ["README.md"]);
    // That edit left the file as it was, so git never reports it.
    eventually(|| changed_paths(&studio), Vec::is_empty);
}

#[test]
fn a_branch_that_carries_a_new_path_is_named_once_even_if_it_was_fetched_a_moment_ago() {
    let world = World::new();
    let studio = world.node("studio");
    let claude = Claude::start(&studio, "s-1");
    assert_eq!(claude.warnings("tools/first.rs"), "");
    let branch =
        "git checkout -qb topic/release && mkdir src/release && echo a > src/release/a.rs && echo b > src/b.rs";
    world
        .sh(&format!("cd seed && {branch} && git add . && git commit -qm work && git push -q ../origin.git HEAD"))
        .ok();
    studio.sh("git fetch -q").ok();
    assert_holds(&claude.warnings("src/release/other.rs"), &["origin/topic/release already carries src/release/a.rs"]);
    assert_eq!(claude.warnings("src/release/other.rs"), "");
    assert_holds(&claude.warnings("src/B.rs"), &["origin/topic/release already carries src/b.rs"]);

    let write = json!({ "tool_name": "write_file", "tool_input": { "file_path": "src/release/a.rs" } });
    let event = |name: &str| {
        let mut event = write.clone();
        (event["hook_event_name"], event["session_id"]) = (name.into(), "g-1".into());
        hook(&studio, "gemini", event)
    };
    event("BeforeTool");
    assert_holds(&context(&event("AfterTool")), &["already carries src/release/a.rs"]);
}

#[test]
fn a_scan_that_outlasts_the_hook_delivers_its_warning_at_a_later_event() {
    let studio = World::new().node("studio");
    let branch = "git checkout -qb topic && echo a > new.rs && git add . && git commit -qm work";
    studio.sh(&format!("{branch} && git checkout -q main")).ok();
    let claude = Claude::start(&studio, "s-1");
    // This git waits until it is let go, or its world is gone.
    let wait = r#"#!/bin/sh
while [ -e "$HOME/wait" ]; do sleep 0.1; done
PATH=${PATH#*:} exec git "$@"
"#;
    studio.write("../slow/git", wait);
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s-1", "tool_name": "Write",
        "tool_input": { "file_path": "new.rs" },
    });
    let line = "touch ../wait && chmod +x ../slow/git && PATH=$HOME/slow:$PATH meshctl hook claude --timeout 8s";
    let answer = studio.sh(line).input(event.to_string()).ok();
    assert!(answer.err.is_empty() && !answer.out.contains("already carries"), "{answer:?}");
    studio.sh("rm ../wait").ok();
    eventually(|| claude.after_tool(), |told| told.contains("topic already carries new.rs"));
}

#[test]
fn a_number_that_is_someone_elses_is_a_warning() {
    let studio = World::new().node("studio");
    studio.declare_adrs();
    studio.write("docs/adr/0001-old.md", "");
    studio.sh("git add . && git commit -qm adr && git push -q && git worktree add -q ../tree -b tree").ok();
    studio.sh("touch docs/adr/0002-branch.md && git add . && git commit -qm adr").dir("../tree").ok();
    assert_eq!(studio.by("rival", "number next adr").dir("../tree").ok().out, "0003\n");
    let claude = Claude::start(&studio, "s-1");
    assert_eq!(claude.shell("number next adr").ok().out, "0004\n");
    for (file, other) in
        [("0001", "0001-old.md on the base"), ("0002", "0002-branch.md on tree"), ("0003", "rival on studio")]
    {
        let path = format!("docs/adr/{file}-ours.md");
        assert_holds(&claude.warnings(&path), &[&format!("would share adr {file}"), other, "meshctl number next adr"]);
        assert_eq!(claude.warnings(&path), "");
    }
    assert_eq!(claude.warnings("docs/adr/0004-ours.md") + &claude.warnings("docs/adr/0001-old.md"), "");
    assert_holds(
        &Claude::begin(&studio, "s-1", "resume").briefing,
        &["adr number 0004, reserved; claude-", "reserved it in this checkout\n", "0003, reserved for rival"],
    );
}

#[test]
fn once_the_repository_is_known_the_edit_hook_needs_no_git() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    studio.claim("rival", "-x docs/");
    let without_git = |path: &str| {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "s-1", "cwd": studio.work,
            "tool_name": "Write", "tool_input": { "file_path": path },
        });
        let only_meshctl = studio.work.join("../../bin");
        claude.shell(&format!("hook claude {LONG_TIMEOUT}")).env("PATH", only_meshctl).input(event.to_string()).ok().out
    };
    assert_eq!(without_git("src/lib.rs"), "");
    assert_holds(&without_git("docs/a.md"), &["held by rival"]);
    let cached = || std::fs::read_dir(studio.home.join("cache")).unwrap().map(|file| file.unwrap().file_name());
    until(|| cached().any(|name| name.to_string_lossy().starts_with("git-additions")));
    assert_eq!(without_git("src/brand/new.rs"), "");
    studio.sh("git branch moved; git commit -q --allow-empty -m own").ok();
    assert_eq!(without_git("src/newer.rs"), "");
}
