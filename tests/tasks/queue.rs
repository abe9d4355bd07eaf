use serde_json::json;

use crate::support::*;

#[test]
fn a_task_goes_from_draft_to_a_verified_commit() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let added = studio.ctl("task add 'Parse dates' --path src/dates/ --body 'ISO only' --priority high").json();
    assert_eq!([&added["task"]["id"], &added["task"]["state"]], [&json!(1), &json!("draft")]);
    let next = studio.add_task("'Use them' --after 1");
    laptop.by("ada", "task take").exits(3).says("task 1 (Parse dates) is a draft").says("waits for task 1");
    studio.ctl("task ready 1").ok();
    laptop.sh("git worktree add -q -b dates ../dates").ok();
    let in_worktree = |line| laptop.by("ada", line).dir("../dates");
    let taken = in_worktree("task take").json();
    assert_eq!([&taken["task"]["place"], &taken["task"]["session"], &taken["claim"]["state"]], ["at", "ada", "held"]);
    in_worktree("check README.md").exits(3).says("scope");
    studio.ctl("claim -x src").exits(3).says("task 1: Parse dates").says("meshctl task show 1");
    eventually(|| studio.ctl("board").ok().out, |board| board.contains("taken, ") && !board.contains("(fresh)"));
    let waiter = studio.by("bo", "task take --wait --json").spawn();

    laptop.sh("mkdir src/dates && echo a > src/dates/a.rs && git add . && git commit -qm dates").dir("../dates").ok();
    in_worktree("task done 1 --commit HEAD").exits(3).says("HEAD is not on origin/main");
    in_worktree("task done 1 --commit 0123abc").exits(3);
    let commit = laptop.sh("git push -q ../../origin.git dates:main && git rev-parse dates").ok().out;
    in_worktree("task done 1 --commit HEAD").ok().says("left behind").says("git worktree remove");
    assert_eq!(waiter.wait().exited(0).json()["task"]["id"], next);
    assert_eq!(studio.task(1)["commit"], commit.trim());
    studio.ctl("claim -x src/dates").ok();
    studio.ctl("task close 2 -m 'not needed'").ok();
    studio.is_told("bo", "closed with no commit: not needed");
    let events = studio.ctl("events --json").ok().out;
    let kinds = events.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let of_first: Vec<_> = kinds.filter(|event| event["subject"] == "1").map(|event| text(&event["kind"])).collect();
    assert_eq!(of_first, ["task_added", "task_ready", "task_taken", "task_done"]);
}

#[test]
fn the_root_checkouts_branch_counts_only_on_a_mesh_of_one() {
    let world = World::new();
    let [alone, other] = ["alone", "other"].map(|name| world.node(name));
    let (first, second) = (alone.add_task("one"), alone.add_task("two"));
    alone.sh("git commit -q --allow-empty -m local").ok();
    alone.ctl(&format!("task done {first} --commit HEAD")).ok();
    other.add_task("theirs");
    other.join(&alone);
    alone.ctl(&format!("task done {second} --commit HEAD")).exits(3);
    assert_eq!(alone.task(3)["title"], "theirs");
}

#[test]
fn sessions_that_race_for_tasks_get_different_ones_that_do_not_overlap() {
    let machines = World::new().mesh(["a", "b", "c"]);
    for n in 0..8 {
        machines[0].add_task(&format!("t{n} --path part{}/{}", n % 4, if n < 4 { "" } else { "inner" }));
    }
    let racers: Vec<_> =
        (0..12).map(|n| machines[n % 3].by(&format!("s{n}"), "task take --json --timeout 30s").spawn()).collect();
    let mut won: Vec<_> = racers.into_iter().filter_map(|racer| racer.wait().json()["task"]["id"].as_u64()).collect();
    won.sort();
    assert_eq!(won, [1, 2, 3, 4]);
}

#[test]
fn a_task_on_an_unreachable_machine_is_unknown_and_is_not_handed_out() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let (id, _overlapping) = (studio.add_task("one --path src"), studio.add_task("two --path src/lib.rs"));
    let taken = laptop.by("ada", "task take --ttl 2s").json();
    assert_eq!(taken["task"]["place"], "fresh");
    laptop.freeze();
    studio.sees(&text(&taken["claim"]["id"]), "lapsed");
    studio.sees_task(id, "place", "unknown");
    studio.by("bo", "task take").exits(3).says("is taken by ada@laptop (unknown)").says("overlaps task 1");
    studio.by("bo", "claim -x src --take-over").exits(3).says("while task 1 is taken");
    laptop.thaw();
    studio.sees_task(id, "place", "fresh");
}

#[test]
fn a_dead_sessions_worktree_is_resumed_in_place_and_once_it_is_gone_the_task_goes_first() {
    let alone = World::new().node("alone");
    let id = alone.add_task("old --path src --priority low");
    let first = alone.sh("exec sleep 600").spawn();
    alone.by("ada", &format!("task take --pid {}", first.pid())).ok();
    alone.sh("git worktree add -q -b task/1-old ../old").ok();
    alone.sees_task(id, "branch", "task/1-old");
    alone.by("ada", "task note 1 'half way'").ok();
    alone.write(".mesh.toml", "[series.adr]\npattern = \"docs/adr/{n}-*.md\"\n");
    alone.by("ada", "number next adr").ok();
    drop(first);
    assert_eq!(alone.sees_task(id, "remark", "its session died; its work remains")["place"], "at");
    alone.by("bo", "task take").exits(3);

    let second = alone.sh("exec sleep 600").spawn();
    let resumed = alone.by("bo", &format!("task take --wait --pid {}", second.pid())).dir("../old").json();
    assert_eq!((&resumed["task"]["id"], &resumed["task"]["session"]), (&json!(id), &json!("bo")));
    drop(second);
    alone.sh("mv ../old/.git ../link").ok();
    alone.sees_task(id, "place", "unknown");
    alone.sh("mv ../link ../old/.git && git worktree remove ../old").ok();
    alone.sees_task(id, "place", "lost");
    alone.add_task("new --priority high");
    alone.by("cy", "task take").ok().says("task 1 (old)").says("half way").says("on branch task/1-old");
    assert_eq!(each(&alone.board()["numbers"], "session"), ["cy"], "a number goes with its task");
}

#[test]
fn an_offer_reaches_only_an_idle_session_that_has_not_declined() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let id = studio.add_task("'Parse dates' --path src --body 'ISO only'");
    studio.ctl("task offer 1 --any-idle").exits(3).says("no agent session");
    let hook = |event: &str| {
        let input = json!({ "session_id": "s-1", "cwd": laptop.work, "hook_event_name": event });
        laptop.by("ada", "hook claude").env("CLAUDE_PID", std::process::id().to_string()).input(input.to_string()).ok()
    };
    hook("UserPromptSubmit");
    eventually(|| studio.ctl("task offer 1 ada").run().out, |said| said.contains("ada@laptop is working"));
    hook("Stop");
    eventually(|| studio.ctl("task offer 1 --any-idle").run().out, |said| said.contains("offered to ada@laptop"));
    laptop.is_told("ada", "ISO only");
    laptop.by("ada", &format!("task decline {id} -m 'not my area'")).ok();
    studio.ctl("task offer 1 ada").exits(3).says("has declined it");
    laptop.by("ada", "task take").exits(3).says("was declined by this session");
}

#[test]
fn bad_tasks_and_templates_are_refused_with_their_cause() {
    let alone = World::new().node("alone");
    let (first, _) = (alone.add_task("one"), alone.add_task("two --after 1"));
    alone.write("../utf16.txt", b"\xff\xfea\0");
    alone.write(".mesh/briefs/typo.md", "# {{title}}\r\n{{bodyy}}");
    alone.write(".mesh/briefs/blank.md", "\r\n");
    let cases = [
        ("task add x --role blank".into(), 1, "blank.md is empty"),
        ("task add ' '".to_owned(), 2, "no title"),
        ("task add x --after 9".into(), 1, "no task 9"),
        ("task add x --path ../out".into(), 1, "outside the repository"),
        ("task add x --priority urgent".into(), 2, "urgent"),
        ("task add x --role poet".into(), 1, "no brief for the role `poet`"),
        ("task add x --role typo".into(), 1, "typo.md, line 2"),
        ("task add x --body-file ../utf16.txt".into(), 1, "UTF-8"),
        (format!("task add x --body {}", "x".repeat(65_537)), 1, "64 KiB"),
        ("task edit 1 --after 2".into(), 1, "each would wait for the other"),
        ("task drop 1".into(), 1, "is ready"),
        ("task take 9".into(), 1, "no task 9"),
        ("task note 1 ''".into(), 2, "empty"),
        ("supervise -- no-such-program".into(), 1, "no-such-program"),
    ];
    let before = each(&alone.ctl("task list").json()["tasks"], "state");
    for (line, code, cause) in cases {
        let error = &alone.ctl(&format!("--json {line}")).exits(code).json()["error"];
        assert!(text(&error["message"]).contains(cause) && error["hint"] != "", "{line:.60}: {error}");
    }
    assert_eq!(each(&alone.ctl("task list").json()["tasks"], "state"), before);
    alone.write(".mesh/briefs/implementer.md", "\u{feff}Do {{ title }}.\r\n{{body}}\r\n");
    alone.ctl(&format!("task edit {first} --body-file -")).input("\u{feff}{{id}} \x1b[2J\r\n").ok();
    assert_eq!(alone.ctl("task show 1 --brief").ok().out, "Do one.\n{{id}} \\u{1b}[2J\n");
}

#[test]
fn a_taken_task_keeps_edits_out_after_its_claim_is_released() {
    let studio = World::new().node("studio");
    let task = studio.add_task("'Parse dates' --path src/dates/");
    studio.by("ada", "task take").ok();
    studio.by("ada", "release --all").ok();
    studio.by("bo", "check src/dates/a.rs").exits(3).says("task 1: Parse dates");
    studio.by("bo", "who src/dates/a.rs").ok().says("task 1: Parse dates");
    studio.by("ada", "check src/dates/a.rs").ok();
    studio.by("ada", &format!("task drop {task}")).ok();
    studio.by("bo", "check src/dates/a.rs").ok();
}

#[test]
fn no_reason_for_a_release_undoes_a_take() {
    let studio = World::new().node("studio");
    let id = studio.add_task("work --path src/");
    let claim = text(&studio.by("ada", "task take").json()["claim"]["id"]);
    studio.by("ada", &format!("release {claim} -m 'its client had given up'")).ok();
    assert_eq!((studio.state_of(&claim), &studio.task(id)["state"]), ("gone".into(), &"taken".into()));
    studio.ctl("events").ok().says("released: its client had given up");
}

#[test]
fn a_waiting_take_ends_when_its_node_leaves_or_is_removed() {
    for is_removed in [false, true] {
        let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
        let waiter = laptop.by("bo", "task take --wait").spawn();
        until(|| each(&studio.board()["sessions"], "name").contains(&"bo".to_owned()));

        if is_removed { studio.ctl("nodes remove laptop") } else { laptop.ctl("leave") }.ok();
        waiter.wait().exited(5);
    }
}
