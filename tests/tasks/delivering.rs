//! `supervise --land` and `--review`: the worker only does the work.

use super::{Night, supervise};
use crate::support::*;

#[test]
fn what_a_worker_leaves_within_its_paths_lands_and_the_rest_is_kept() {
    let Night { world, alone } = Night::with_check("test -e 'a/new file'");
    let id = alone.add_task("'$(touch pwned) # add' --path a/ --path README.md");
    let script =
        r#"mkdir a; echo x > 'a/new file'; rm README.md; echo mine > stray; echo staged > src/lib.rs; git add src"#;
    supervise(&alone, "--land --drain", script).wait().exited(0).says("is closed, done in");

    assert_eq!(world.on_base("ls-tree -r --name-only main"), ".mesh.toml\na/new file\nsrc/lib.rs\n");
    assert_eq!(world.on_base("show main:src/lib.rs"), "b\n");
    assert_eq!(world.on_base("log -1 --format=%s main"), "$(touch pwned) # add\n");
    assert_eq!(alone.task(id)["status"], "done");
    alone.ctl("task show 1").ok().says("without 2 changes outside its paths");
    assert_eq!(world.sh("cd alone/work.tasks/task-1; cat stray src/lib.rs").ok().out, "mine\nstaged\n");
    alone.ctl("task diff 1").ok().says("+++ b/a/new file");
}

#[test]
fn landing_is_refused_at_the_start_without_a_check_or_a_review() {
    let alone = World::new().node("alone");
    alone.ctl("supervise --land -- true").exits(2).says("needs a check or a review");
    alone.ctl("supervise --land --reviewer true -- true").exits(2);
    alone.ctl("supervise --budget 0 -- true").exits(2).says("US dollars");
}

#[test]
fn a_failed_check_goes_back_to_the_worker_and_its_output_stays_on_the_machine() {
    let Night { world, alone } = Night::with_check("grep -q good f || { cat f; exit 1; }");
    let id = alone.add_task("one");
    let script = r#"echo "$MESH_TASK_MODEL" >> "$HOME/models"
        if grep -q 'private words' "$MESH_BRIEF" && [ "$MESH_ATTEMPT" = 3 ]; then echo good > f; else echo 'private words' > f; fi"#;
    supervise(&alone, "--land --drain --models small,large", script).wait().exited(0);

    assert_eq!(world.on_base("show main:f"), "good\n");
    assert_eq!(world.sh("cat alone/models").ok().out, "small\nlarge\nlarge\n");
    let shown = alone.task(id).to_string();
    assert!(shown.contains("attempt 2 failed: the check") && !shown.contains("private words"), "{shown}");
}

#[test]
fn a_false_claim_of_success_and_work_that_never_passes_end_as_failed_and_can_be_retried() {
    let Night { world, alone } = Night::with_check("test ! -e bad");
    let [idle, bad] = ["idle --path idle", "bad --path bad --path good"].map(|words| alone.add_task(words));
    let script = r#"echo "all done"; [ "$MESH_TASK_TITLE" = idle ] || touch bad"#;
    supervise(&alone, "--land --drain --retries 1", script).wait().exited(3).says("have failed or ask: ");

    let [idle, bad] = [idle, bad].map(|id| alone.task(id));
    assert_eq!([&idle["status"], &idle["state"], &idle["last_words"]], ["failed", "draft", "all done"]);
    assert!(text(&idle["reason"]).contains("2 attempts; in the last, its worker finished with no change"), "{idle}");
    assert_eq!([&bad["status"], &bad["state"]], ["failed", "taken"]);
    assert_eq!(world.on_base("log --format=%s main"), "settings\nstart\n");

    alone.sh("meshctl task retry 1; meshctl task retry 2").ok();
    let mend = r#"if [ -e bad ]; then mv bad good; else touch idle; fi"#;
    supervise(&alone, "--land --drain --retries 0", mend).wait().exited(0);
    assert_eq!(world.on_base("ls-tree --name-only main"), ".mesh.toml\nREADME.md\ngood\nidle\nsrc\n");
}

/// On its first attempt, someone else lands a change to the same files.
const RIVAL: &str = r#"rival() { (cd "$MESH_ROOT"; git pull -q; sh -c "$1"; git commit -qam rival; git push -q); }"#;

#[test]
fn a_conflict_is_left_with_its_markers_and_none_is_ever_committed() {
    let Night { world, alone } = Night::with_check("true");
    let id = alone.add_task("one");
    let script = format!(
        r#"{RIVAL}; case $MESH_ATTEMPT in
        1) echo ours > README.md; rival 'echo theirs > README.md';;
        2) grep -q '^<<<<<<<' README.md; grep -q README.md "$MESH_BRIEF"; sed -i '/^<<<<<<</d' README.md; git add README.md;;
        3) grep -q 'conflict markers' "$MESH_BRIEF"; printf 'ours\ntheirs\n' > README.md;;
        esac"#
    );
    supervise(&alone, "--land --drain", &script).wait().exited(0);
    assert_eq!(world.on_base("show main:README.md"), "ours\ntheirs\n");
    assert_eq!(world.on_base("log --format=%s -m -G^======= main"), "");
    assert_eq!(alone.task(id)["attempts"], 3);
}

#[test]
fn a_conflict_that_has_no_markers_is_not_decided_for_the_worker() {
    let Night { world, alone } = Night::with_check("true");
    let id = alone.add_task("one");
    let script = format!(r#"{RIVAL}; [ "$MESH_ATTEMPT" != 1 ] || {{ echo ours > README.md; rival 'rm README.md'; }}"#);
    supervise(&alone, "--land --drain --retries 1", &script).wait().exited(3);
    assert!(text(&alone.task(id)["reason"]).contains("remain in README.md"), "{}", alone.task(id));
    assert_eq!(world.on_base("log -1 --format=%s main"), "rival\n");
}

#[test]
fn a_hook_that_refuses_the_commit_and_broken_settings_go_back_to_the_worker() {
    let Night { world, alone } = Night::with_check("true");
    alone.write(".git/hooks/pre-commit", "#!/bin/sh\n! grep -s TODO f\n");
    alone.sh("chmod +x .git/hooks/pre-commit").ok();
    alone.add_task("one");
    let script = r#"case $MESH_ATTEMPT in
        1) echo 'TODO later' > f;;
        2) grep -q 'TODO later' "$MESH_BRIEF"; echo now > f; echo 'chekc = 1' > .mesh.toml;;
        3) grep -q chekc "$MESH_BRIEF"; git checkout -q origin/main -- .mesh.toml;;
        esac"#;
    supervise(&alone, "--land --drain", script).wait().exited(0);
    assert_eq!(world.on_base("show main:f"), "now\n");
}

#[test]
fn work_that_changes_what_another_holds_does_not_land() {
    let Night { world, alone } = Night::with_check("true");
    alone.claim("ada", "-x README.md");
    let id = alone.add_task("one");
    supervise(&alone, "--land --drain --retries 0", "echo mine > README.md").wait().exited(3);
    assert!(text(&alone.task(id)["reason"]).contains("what others hold: README.md"), "{}", alone.task(id));
    assert_eq!(world.on_base("show main:README.md"), "a\n");
}

#[test]
fn a_task_that_is_taken_back_during_its_check_is_not_pushed() {
    let Night { world, alone } = Night::with_check("meshctl --session ada task drop 1 --draft");
    alone.add_task("one");
    supervise(&alone, "--land --drain", "touch f").wait().exited(0).says("holds unmerged work");
    assert_eq!(world.on_base("log --format=%s main"), "settings\nstart\n");
}

#[test]
fn a_process_that_is_killed_right_after_its_push_does_not_have_the_task_done_again() {
    let Night { world, alone } = Night::with_check("true");
    // Git may die with the lock of `origin/main` in hand. This one is always there, and old enough to be cleared.
    let [lock, pid] = ["alone/work/.git/refs/remotes/origin/main.lock", "alone/pid"].map(|name| world.path(name));
    let kill =
        format!("#!/bin/sh\ntouch -t 202001010000 {}\nkill -9 $(cat {}) || true\n", lock.display(), pid.display());
    std::fs::write(world.path("origin.git/hooks/post-receive"), kill).unwrap();
    world.sh("chmod +x origin.git/hooks/post-receive").ok();
    let id = alone.add_task("one");
    supervise(&alone, "--land --drain", r#"ps -o ppid= -p $PPID > "$HOME/pid"; echo once >> f"#).wait().exited(0);
    assert_eq!((world.on_base("show main:f").as_str(), &alone.task(id)["status"]), ("once\n", &"done".into()));
    assert!(!lock.exists());
}

#[test]
fn a_reviewer_sees_the_work_and_cannot_change_it_and_its_findings_reach_the_worker() {
    let world = World::new();
    let alone = world.node("alone");
    alone.add_task("one --difficulty hard --body 'say hello'");
    alone.write(
        "../reviewer",
        r#"cat > "$HOME/review-brief"
        if grep -q hello f; then echo approve > "$MESH_REVIEW"; else printf 'changes\nit lacks a greeting\n' > "$MESH_REVIEW"; fi
        echo vandal > f"#,
    );
    let script = r#"if grep -q 'lacks a greeting' "$MESH_BRIEF"; then echo hello >> f; else echo draft > f; fi"#;
    supervise(&alone, r#"--land --drain --review --reviewer 'sh "$HOME/reviewer"'"#, script).wait().exited(0);

    assert_eq!(world.on_base("show main:f"), "draft\nhello\n");
    let brief = std::fs::read_to_string(world.path("alone/review-brief")).unwrap();
    for words in ["say hello", "Difficulty: hard", "extra care", "+hello"] {
        assert!(brief.contains(words), "{words} is missing from {brief}");
    }
    assert_eq!(alone.sh("git worktree list").ok().out.lines().count(), 1);
}

#[test]
fn no_verdict_is_not_a_pass() {
    let world = World::new();
    let alone = world.node("alone");
    let ids = ["silent", "unsure", "crashing"].map(|title| alone.add_task(title));
    let reviewer = r#"case $MESH_TASK_TITLE in unsure) echo "approve, I think" > "$MESH_REVIEW";; crashing) echo approve > "$MESH_REVIEW"; exit 1;; esac"#;
    let script = r#"touch "$MESH_TASK"; echo approve > "$(dirname "$MESH_QUESTION")/review.md""#;
    supervise(&alone, &format!("--land --drain --review --reviewer '{reviewer}'"), script).wait().exited(3);
    for task in ids.map(|id| alone.task(id)) {
        assert!(task["status"] == "failed" && text(&task["reason"]).contains("no verdict"), "{task}");
    }
    assert_eq!(world.on_base("log --format=%s main"), "start\n");
}

#[test]
fn approved_work_waits_for_a_person_without_land_and_is_closed_once_merged() {
    let alone = World::new().node("alone");
    let id = alone.add_task("one");
    let flags = r#"--drain --review --reviewer 'echo approve > "$MESH_REVIEW"'"#;
    supervise(&alone, flags, "touch f").wait().exited(0);
    assert_eq!(alone.task(id)["status"], "in_review");
    alone.ctl("land task/1-one").ok();
    supervise(&alone, flags, "false").wait().exited(0).says("is closed, done in");
}

#[test]
fn a_question_frees_the_slot_and_its_answer_costs_no_attempt() {
    let Night { world, alone } = Night::with_check("true");
    let [by_file, by_command, other] =
        ["file", "command", "other"].map(|name| alone.add_task(&format!("{name} --path {name}")));
    let script = r#"if grep -q 'answer: blue' "$MESH_BRIEF" || [ "$MESH_TASK_TITLE" = other ]; then echo blue >> "$MESH_TASK_TITLE"
        elif [ "$MESH_TASK_TITLE" = file ]; then echo 'which colour?' > "$MESH_QUESTION"
        else echo begun > command; meshctl task ask "$MESH_TASK" 'which shade?'; sleep 1000; fi"#;
    let flags = "--land --drain --max 1 --retries 0";
    supervise(&alone, flags, script).wait().exited(3);

    let tasks = [by_file, by_command, other].map(|id| alone.task(id));
    assert_eq!(tasks.each_ref().map(|task| text(&task["status"])), ["asking", "asking", "done"]);
    assert_eq!(tasks.each_ref().map(|task| text(&task["state"])), ["draft", "taken", "closed"]);
    assert_eq!(tasks[0]["question"], "which colour?");

    alone.sh("meshctl task answer 1 blue; meshctl task answer 2 blue").ok();
    supervise(&alone, flags, script).wait().exited(0);
    assert_eq!(world.on_base("show main:file main:command"), "blue\nbegun\nblue\n");
}

#[test]
fn a_planner_splits_its_task_which_closes_with_the_children_and_a_researcher_needs_no_commit() {
    let Night { world, alone } = Night::with_check("true");
    let parent = alone.add_task("plan --role planner");
    let later = alone.add_task(&format!("later --role researcher --after {parent}"));
    let script = r#"case $MESH_TASK_TITLE in
        plan) grep -qF "$MESH_PLAN" "$MESH_BRIEF"
            printf '%s\n' '{"id":"a","title":"a","paths":["a"]}' '{"title":"b","paths":["b"],"after":["a"]}' > "$MESH_PLAN";;
        a) touch a;;
        b) test -e a; touch b;;
        later) ls a b > "$MESH_FINDINGS";;
        esac"#;
    supervise(&alone, "--land --drain --retries 0", script).wait().exited(0);
    assert_eq!(world.on_base("log --format=%s main"), "b\na\nsettings\nstart\n");
    assert_eq!([parent, later].map(|id| text(&alone.task(id)["status"])), ["done", "closed"]);
    assert_eq!(alone.task(later)["notes"][0]["text"], "a\nb");
}

#[test]
fn markers_do_not_land_from_a_binary_or_renamed_file_or_from_the_workers_own_merge() {
    let own_merge = "git commit -qam ours; git merge origin/main || git commit -qam merged";
    for (first, second) in
        [("echo 'README.md -diff' > .gitattributes", "touch README.md"), (":", "mv README.md moved"), (own_merge, ":")]
    {
        let Night { world, alone } = Night::with_check("true");
        let id = alone.add_task("one");
        let begin = format!("echo ours > README.md; rival 'echo theirs > README.md'; {first}");
        let script = format!(r#"{RIVAL}; if [ "$MESH_ATTEMPT" = 1 ]; then {begin}; else sleep 0.1; {second}; fi"#);
        supervise(&alone, "--land --drain --retries 1", &script).wait().exited(3);
        assert!(text(&alone.task(id)["reason"]).contains("conflict markers"), "{}", alone.task(id));
        assert_eq!(world.on_base("log -1 --format=%s main"), "rival\n");
    }
}

#[test]
fn text_that_looks_like_markers_lands_and_a_stray_change_does_not_keep_a_conflict_from_its_worker() {
    let Night { world, alone } = Night::with_check("true");
    alone.add_task("one --path README.md --path guide");
    let script = format!(
        r#"{RIVAL}; if [ "$MESH_ATTEMPT" = 2 ]; then grep -q '^<<<<<<<' README.md; echo both > README.md; exit; fi
        printf '<<<<<<< HEAD\n=======\n' > guide; echo ours | tee README.md src/lib.rs; rival 'echo theirs | tee README.md src/lib.rs'"#
    );
    supervise(&alone, "--land --drain --retries 1", &script).wait().exited(0);
    assert_eq!(world.on_base("show main:README.md main:guide"), "both\n<<<<<<< HEAD\n=======\n");
    assert_eq!(alone.sh("git show stash:src/lib.rs").ok().out, "ours\n");
}

#[test]
fn neither_what_setup_changes_nor_half_of_a_move_lands_but_a_change_to_a_shared_file_does() {
    let world = World::new();
    let alone = world.node("alone");
    alone.write(
        ".mesh.toml",
        "check = 'true'\nshared = ['NOTES']\n[worktree]\nsetup = 'echo x >> README.md; touch made'\n",
    );
    alone.sh("git add .; git commit -qm settings; git push -q").ok();
    let ids = ["idle", "move --path src/", "shared --path other"].map(|words| alone.add_task(words));
    let script = "test -e made; case $MESH_TASK_TITLE in move) test -e lib.rs || mv src/lib.rs lib.rs;; shared) touch NOTES;; esac";
    supervise(&alone, "--land --drain --retries 1", script).wait().exited(3);

    for (id, reason) in
        ids.into_iter().zip(["finished with no change", "moved files out of its paths, to lib.rs", "on the base"])
    {
        assert!(text(&alone.task(id)["reason"]).contains(reason), "{}", alone.task(id));
    }
    assert_eq!(world.on_base("diff --name-only main~ main"), "NOTES\n");
}

#[test]
fn an_answer_that_comes_at_once_is_read_and_a_question_during_the_check_stops_the_landing() {
    let Night { world, alone } = Night::with_check("meshctl --session ada task ask 1 'really?'");
    let id = alone.add_task("one");
    let script = r#"grep 'answer: blue' "$MESH_BRIEF" >> f || { meshctl task ask 1 'colour?'; meshctl --session ada task answer 1 blue; }"#;
    supervise(&alone, "--land --drain --retries 0", script).wait().exited(3);
    assert_eq!(alone.task(id)["question"], "really?");
    alone.ctl("task diff 1").ok().says("answer: blue");
    assert_eq!(world.on_base("log -1 --format=%s main"), "settings\n");
}

#[test]
fn a_restart_with_review_applies_to_running_tasks_and_a_reviewed_worker_cannot_land() {
    let Night { world, alone } = Night::with_check("true");
    let id = alone.add_task("one");
    let script = r#"touch "$HOME/started"; until [ -e "$HOME/go" ]; do sleep 0.1; done; touch f
        [ "$MESH_ATTEMPT" = 1 ] || { git commit -q --allow-empty -m more; meshctl land; }"#;
    let first = supervise(&alone, "--land", script);
    until(|| world.path("alone/started").exists());
    drop(first);
    let flags = r#"--land --drain --retries 1 --review --reviewer 'echo changes > "$MESH_REVIEW"'"#;
    let second = supervise(&alone, flags, script).until_it_says("picked up");
    world.sh("touch alone/go").ok();

    second.wait().exited(3);
    assert!(text(&alone.task(id)["last_words"]).contains("must be reviewed"), "{}", alone.task(id));
    assert_eq!(world.on_base("log -1 --format=%s main"), "settings\n");
}

#[test]
fn a_task_whose_title_was_edited_finds_its_work_and_a_failed_parent_is_not_closed_by_a_drop() {
    let Night { world, alone } = Night::with_check("test ! -e bad");
    let id = alone.add_task("one --path bad --path good");
    let script =
        r#"if [ "$MESH_TASK" = 1 ]; then touch bad; echo '{"title":"child"}' > "$MESH_PLAN"; else touch child; fi"#;
    supervise(&alone, "--land --drain --retries 0", script).wait().exited(3);
    alone.sh("meshctl task drop 1; meshctl task edit 1 --title another").ok();
    supervise(&alone, "--land --drain --retries 0", "mv bad good").wait().exited(0);
    assert_eq!((world.on_base("show main:good main:child").as_str(), &alone.task(id)["status"]), ("", &"done".into()));
}

#[test]
fn failures_in_a_row_stop_the_night_before_it_uses_up_the_queue() {
    let Night { world: _world, alone } = Night::with_check("false");
    alone.ctl("task import - --ready").input((1..=18).map(|n| format!("- [ ] t{n}\n")).collect::<String>()).ok();
    let ran = supervise(&alone, "--land --drain --max 2 --retries 0", r#"touch "$MESH_TASK""#).wait();
    ran.exited(1).says("10 tasks in a row").says("the check `false` failed");
    let tasks = eventually(
        || alone.ctl("task list").json()["tasks"].clone(),
        |tasks| list(tasks).iter().all(|task| task["supervised"] == false),
    );
    assert!(each(&tasks, "status").contains(&"ready".to_owned()));

    alone.ctl("task retry --failed").ok();
    assert_eq!(each(&alone.ctl("task list").json()["tasks"], "status"), ["ready"; 18]);
}
