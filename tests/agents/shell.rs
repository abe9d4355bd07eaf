//! What agents do through the shell: writes that are seen before or after, and commands that wipe others' work.

use serde_json::json;

use super::client::*;
use super::conflicts::{sees_change, world_with};

#[test]
fn a_command_that_writes_a_held_file_is_refused_and_one_that_reads_it_is_not() {
    let studio = world_with("").node("studio");
    let claude = Claude::start(&studio, "s-1");
    studio.claim("rival", "-x src/lib.rs '**/*.sql' 'src/cache/*' 'src/*.orig'");
    studio.sh("ln -s src/lib.rs link; mkdir build src/cache; touch build/a.o src/cache/a; echo cache >> .git/info/exclude").ok();

    for command in [
        "sed -i s/b/c/ src/lib.rs",
        "cd src && cat > lib.rs <<'EOF'\nnew\nEOF",
        "true; echo x | tee -a link",
        "git mv src lib",
        "cp README.md src/lib.rs",
        "rm -rf ../work/src",
    ] {
        claude.bash(command).was_refused(&["src/lib.rs: ", "is held by rival"]);
    }
    for command in [
        "cat src/lib.rs > copy",
        "sed -n 1p src/lib.rs",
        "cp src/lib.rs copy",
        "rm link",
        "rm -r build",
        "rm -rf src/cache src/*.orig",
    ] {
        claude.bash(command).was_silent();
    }
    assert_eq!(studio.sh("cat src/lib.rs").ok().out, "b\n");
}

#[test]
fn a_scope_keeps_a_command_from_other_files_but_not_from_ignored_ones() {
    let studio = world_with("").node("studio");
    studio.sh("printf '*.log\\ntarget/\\n' >> .git/info/exclude; mkdir target; cd target; touch $(seq 300)").ok();
    let claude = Claude::start(&studio, "s-1");
    claude.shell("claim --scope src/").ok();

    claude.bash("echo x > test.log; echo x > src/new.rs; rm -rf target").was_silent();
    claude.bash("echo x > test.log; echo x > README.md").was_refused(&["README.md: outside this session's scope"]);
}

#[test]
fn what_a_command_turns_out_to_write_is_named_right_after_it_and_only_once() {
    let world = world_with("");
    let studio = world.node("studio");
    studio.sh("git worktree add -q ../tree; sed -i 's/line 10;/theirs/' ../tree/f.txt").ok();
    sees_change(&studio, 10);
    studio.claim("rival", "-x src/ docs/");
    let claude = Claude::start(&studio, "s-1");
    let hidden = |script: &str| {
        studio.write("../script", script);
        claude.bash("sh ../script")
    };

    hidden("echo x >> README.md").was_silent();
    hidden("echo x >> src/lib.rs").was_done(&["src/lib.rs changed while that command ran", "held by rival"]);
    hidden("echo y >> src/lib.rs").was_silent();
    hidden("mkdir -p docs/new; echo x > docs/new/a.md").was_done(&["docs/new/a.md changed while"]);
    hidden("sed -i 's/line 10;/ours/' f.txt").was_done(&["conflict: f.txt, line 10, with"]);

    // What a pull brings is not the session's change.
    world.sh("cd seed; echo x > src/pulled.rs; git add .; git commit -qm more; git push -q ../origin.git main").ok();
    claude.bash("git pull -q").was_silent();

    // A command that fails has an event of its own.
    let failing = json!({ "tool_name": "Bash", "tool_input": { "command": "make" }, "tool_use_id": "t" });
    claude.event("PreToolUse", failing.clone());
    studio.write("src/half.rs", "x");
    assert_holds(&context(&claude.event("PostToolUseFailure", failing)), &["src/half.rs changed while"]);
}

#[test]
fn a_neighbours_edit_during_a_command_is_not_put_down_to_that_command() {
    let studio = world_with("").node("studio");
    let (holder, other) = (Claude::start(&studio, "s-1"), Claude::start(&studio, "s-2"));
    holder.shell("claim -x f.txt").ok();
    let command = json!({ "tool_name": "Bash", "tool_input": { "command": "make test" } });
    other.tool(command, || holder.edit("f.txt", "line 1;", "mine").was_silent()).was_silent();

    studio.write("../script", "echo more >> f.txt");
    let command = json!({ "tool_name": "Bash", "tool_input": { "command": "make test" } });
    other.tool(command, || holder.bash("sh ../script").was_silent()).was_silent();
    holder.bash("git restore f.txt").was_silent();
}

#[test]
fn a_command_that_writes_very_many_files_is_remarked_on_only_if_someone_could_be_in_its_way() {
    let studio = world_with("").node("studio");
    let claude = Claude::start(&studio, "s-1");
    studio.write("../script", "for n in $(seq 1100); do echo $1 > src/$n; done");
    claude.bash("sh ../script a").was_silent();
    studio.claim("rival", "docs/");
    claude.bash("sh ../script b").was_done(&["more files than were followed"]);
}

#[test]
fn no_session_wipes_what_another_has_not_committed() {
    let studio = world_with("").node("studio");
    let (owner, other) = (Claude::start(&studio, "s-1"), Claude::start(&studio, "s-2"));
    owner.edit("f.txt", "line 1;", "precious").was_silent();
    studio.write("../script", "echo precious > src/new.rs");
    owner.bash("sh ../script").was_silent();

    studio.sh("echo build >> .git/info/exclude; mkdir src/build; cd src/build; touch $(seq 300)").ok();
    other.bash("git checkout -q main").was_silent();

    let whose = format!("{} has uncommitted changes in this checkout", owner.name);
    for (command, safe_form) in [
        ("git reset --hard", "git restore -- FILE"),
        ("git checkout -- .", "git restore -- FILE"),
        ("git restore f.txt", "git restore -- FILE"),
        ("cd src && git clean -fd", "git clean -f -- FILE"),
        ("git stash && git pull", "git stash push -- FILE"),
        ("git switch -f main", "git switch BRANCH"),
        ("git checkout $(git diff --name-only)", "git restore -- FILE"),
        ("rm -r src", "removed by name"),
    ] {
        other.bash(command).was_refused(&[&whose, safe_form]);
        other.bash(command).was_refused(&[&whose]);
    }
    for safe in ["git restore -- README.md", "git stash push -q -- README.md", "git checkout -q README.md"] {
        other.edit("README.md", "a", "mine").was_silent();
        other.bash(safe).was_silent();
    }

    // Once it is committed, there is nothing of its to lose.
    owner.bash("git add . && git commit -qm precious").was_silent();
    other.edit("README.md", "a", "mine").was_silent();
    other.bash("git reset -q --hard").was_silent();

    studio.write("src/lib.rs", "by nobody that is known");
    other.bash("git reset --hard").was_refused(&[&owner.name, "it is not known who changed src/lib.rs"]);
    other.bash("git restore src/lib.rs").was_silent();

    owner.edit("f.txt", "line 2;", "left behind").was_silent();
    owner.event("SessionEnd", json!({}));
    other.bash("git reset -q --hard").was_done(&[]);
}

#[test]
fn a_worker_is_refused_outside_its_worktree_and_any_other_session_in_one_is_stopped_once() {
    let studio = world_with("").node("studio");
    studio
        .sh("git worktree add -q ../tree; git worktree add -q ../sibling; mkdir data; ln -s ../work/data ../tree/data; echo data >> .git/info/exclude")
        .ok();
    let tree = studio.work.join("../tree").canonicalize().unwrap();
    let own = format!("own worktree is {}", tree.display());

    let as_worker = |command: &str| {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "w", "cwd": studio.work,
            "tool_name": "Bash", "tool_input": { "command": command },
        });
        studio.ctl(&format!("hook claude {LONG_TIMEOUT}")).env("MESH_WORKTREE", &tree).input(event.to_string()).ok().out
    };
    for command in ["echo x > f.txt", "echo x > f.txt", "rm ../sibling/f.txt", "git reset --hard", "git commit -am x"] {
        assert_holds(&as_worker(command), &["deny", &own]);
    }
    for command in ["cat f.txt > ../tree/copy", "echo x > ../tree/data/shared", "echo x > ../elsewhere"] {
        assert_eq!(as_worker(command), "", "{command}");
    }

    let mut claude = Claude::start(&studio, "s-1");
    claude.edit("../tree/README.md", "a", "from the root").was_silent();
    claude.folder = tree;
    claude.edit("../work/f.txt", "line 1;", "x").was_refused(&["stopped this edit once", &own]);
    claude.edit("../work/f.txt", "line 1;", "x").was_silent();

    studio.write("../script", "echo x > stray.txt; echo x > data/ignored");
    claude.bash("cd ../work && cat f.txt").was_silent();
    let told =
        claude.bash("cd ../work && sh ../script").was_done(&["work/stray.txt changed while that command ran", &own]);
    assert!(!told.contains("ignored"), "{told}");
}
