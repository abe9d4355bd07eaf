//! Folders that earlier versions wrote, which `make-fixture` describes. Every later version must open them whole.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// A machine with the fixture's repository, beside the unpacked fixture.
fn beside_format(format: u32, world: &World) -> Machine {
    let unpack = "tar --no-same-owner -xz; rm -rf origin.git; git clone -q --bare origin.bundle origin.git";
    world.sh(unpack).input(fs::read(in_project(&format!("tests/stored/format-{format}.tar.gz"))).unwrap()).ok();
    world.machine("later")
}

fn with_format(format: u32) -> Machine {
    let world = World::new();
    let later = beside_format(format, &world);
    fs::rename(world.path("mesh"), &later.home).unwrap();
    later
}

/// The named fields of the one item whose `key` is `value`.
#[track_caller]
fn fields(items: &Value, key: &str, value: &str, names: &[&str]) -> Value {
    let found: Vec<_> = list(items).iter().filter(|item| item[key] == value).collect();
    assert_eq!(found.len(), 1, "{key} {value} in {items}");
    names.iter().map(|name| found[0][name].clone()).collect()
}

#[track_caller]
fn assert_tasks(machine: &Machine) {
    let tasks = machine.ctl("task list --all").json()["tasks"].clone();
    let task = |title| fields(&tasks, "title", title, &["id", "state", "priority", "paths", "after"]);
    assert_eq!(task("a draft"), json!([1, "draft", "high", [], []]));
    assert_eq!(task("a taken one"), json!([2, "taken", "medium", ["src/taken/"], []]));
    assert_eq!(task("a ready one"), json!([3, "ready", "medium", ["src/ready/"], [2]]));
    assert_eq!(task("a closed one"), json!([4, "closed", "medium", [], []]));
    machine.ctl("task show 1").ok().says("its body");
    machine.ctl("task show 2").ok().says("its note");
}

#[test]
fn a_folder_of_each_format_opens_whole_and_is_then_closed_to_older_versions() {
    for format in 1..=3 {
        let later = with_format(format);
        assert_whole(&later);
        assert_eq!(fs::read_to_string(later.home.join("format")).unwrap(), "3\n");
        assert!(!later.home.join("state.wal").exists());
        assert_eq!(later.status()["level"], 2);
    }
}

/// Where each record of the log's current lap begins, and where the last one ends.
fn record_bounds(wal: &[u8]) -> Vec<usize> {
    let next = |at: &usize| {
        let length = u32::from_be_bytes(wal[at + 8..at + 12].try_into().unwrap()) as usize;
        wal[*at..].starts_with(&wal[..8]).then_some(at + 16 + length)
    };
    std::iter::successors(Some(0), next).collect()
}

#[test]
fn a_damaged_log_of_format_2_is_refused_and_can_still_be_put_right() {
    let later = with_format(2);
    let path = later.home.join("state.wal");
    let whole = fs::read(&path).unwrap();
    let [.., last, end] = record_bounds(&whole)[..] else { panic!("the log holds no record") };

    let flipped = [0, 20, last, last + 11, last + 13, end - 1].map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        bytes
    });
    for damaged in flipped.into_iter().chain([vec![0; whole.len()], whole[..4_096].to_vec()]) {
        fs::write(&path, damaged).unwrap();
        later.ctl("number next adr").exits(1).says("state.wal is damaged");
    }
    fs::remove_file(&path).unwrap();
    later.ctl("number next adr").exits(1).says("state.wal");

    fs::write(&path, whole).unwrap();
    assert_whole(&later);
}

fn assert_whole(later: &Machine) {
    let status = later.status();
    assert_eq!([&status["node"], &status["nudge"], &status["listen"]], [&json!("attic"), &json!(true), &Value::Null]);
    assert_eq!(status["nodes"][0]["anchor"], true);
    assert_eq!(fields(&status["hooks"], "client", "claude", &["event"]), json!(["SessionStart"]));

    let id = fields(&later.complete_board()["claims"], "session", "holder", &["id"]);
    later.sees(&text(&id[0]), "held");
    let board = later.board();
    let claim = |session| fields(&board["claims"], "session", session, &["mode", "paths", "seats", "intent"]);
    assert_eq!(claim("holder"), json!(["exclusive", ["src/held/"], ["deploy"], "held for good"]));
    assert_eq!(claim("adviser"), json!(["advisory", ["docs/**/*.md"], [], "advised: naïve 文字"]));
    assert_eq!(fields(&board["sessions"], "name", "adviser", &["director"]), json!(["holder@attic"]));
    let duty = fields(&board["duties"], "name", "vigil", &["state", "watches", "message", "has_command"]);
    assert_eq!(duty, json!(["on", "holder@attic", "wake up", true]));
    assert_eq!(fields(&board["duties"], "name", "night", &["state", "message"]), json!(["on", "an order"]));
    assert_eq!(fields(&board["sessions"], "name", "agent", &["client"]), json!(["claude"]));
    assert_eq!(each(&board["numbers"], "why"), ["after the snapshot", "before the snapshot"]);
    assert_eq!(later.next_adr(), "0010");
    assert_tasks(later);
    later.is_told("holder", "an unread message");
    later.ctl("events").ok().says("src/held/").says("a closed one");

    // The waiter died in the queue, so the claim goes to whoever asks next, under a higher fence.
    eventually(|| each(&later.board()["claims"], "state"), |states| !states.contains(&"waiting".into()));
    later.by("next", "claim -x src/held/").exits(3);
    later.by("holder", "release --all").ok();
    let next = later.by("next", "claim -x src/held/ --wait").json();
    let old_fence = fields(&board["claims"], "session", "holder", &["fence"])[0].as_u64().unwrap();
    assert!(next["claim"]["fence"].as_u64().unwrap() > old_fence);
}

#[test]
fn a_backup_of_each_format_is_restored() {
    for format in 1..=3 {
        let later = beside_format(format, &World::new()).started("");
        later.ctl("restore --yes ../../mesh.backup").ok();
        assert_eq!(later.next_adr(), "0009");
        assert_tasks(&later);
    }
}

#[test]
fn a_folder_of_a_newer_format_is_refused_untouched() {
    let later = with_format(2);
    fs::write(later.home.join("format"), "999\n").unwrap();
    let contents = || later.sh(r#"cd "$MESH_HOME"; cksum format state.* installed/*"#).ok().out;
    let before = contents();
    for command in ["board", "up --name other", "up --foreground", "claim -x src", "leave --force", "recover --yes"] {
        assert_eq!(later.ctl(command).json_exits(1)["error"]["code"], "newer_format", "{command}");
    }
    assert_eq!(contents(), before);
}
