use serde_json::json;

use crate::agents::client::{Claude, assert_holds};
use crate::support::*;

const MARKUP: &str = "`x` **b** @everyone <!channel> [a](https://a.example) www.a.example\n# #7";

#[test]
fn the_report_opens_with_what_landed_what_failed_and_what_waits() {
    let alone = World::new().node("alone");
    for words in ["easy", "hard", "later --after 2"] {
        alone.add_task(words);
    }
    let script = r#"test "$MESH_TASK" = 1 || { echo 'I am stuck'; exit 1; }
        echo a > a.txt; git add .; git commit -qm a; meshctl land"#;
    alone.ctl("supervise --drain --retries 0 -- sh -ec").arg(script).run();
    alone.add_task("unclear");
    alone.ctl("task ask 4 'which one?'").ok();

    let report = alone.ctl("report").ok().out;
    let in_order = [
        "The last 12 h: 1 task landed, 1 failed, 1 waiting for a person, 1 blocked",
        &format!("task 1 (easy) in {:.10}", text(&alone.task(1)["commit"])),
        &format!("task 2 (hard): {}", text(&alone.task(2)["reason"])),
        "I am stuck”",
        "next: `meshctl task retry 2`",
        "task 4 (unclear) asks: which one?",
        "next: `meshctl task answer 4 TEXT`",
        "task 3 (later) is blocked behind task 2",
        "lost to usage limits and outages: none",
        "cost: no worker reported one",
        "Sessions",
    ];
    assert_holds(&report, &in_order);
    assert!(in_order.map(|words| report.find(words)).is_sorted(), "{report}");

    let json = alone.ctl("report --since 1ms").json();
    assert_eq!([&json["complete"], &json["stalls"], &json["tasks"]["landed"]], [&json!(true), &json!([]), &json!([])]);
    assert_eq!(json["tasks"]["failed"][0]["next"], "meshctl task retry 2");
    alone.ctl("report --since 4d --markdown").ok().says("**incomplete:** `only the last 3 days");
}

#[test]
fn in_markdown_nobodys_text_becomes_markup_a_link_or_a_mention() {
    let alone = World::new().node("alone");
    alone.ctl("task add --ready").arg(MARKUP).ok();
    alone.ctl("task ask 1").arg(MARKUP).ok();
    let report = alone.ctl("report --markdown").ok().out;

    let inert =
        "`'x' **b** @|everyone <|!channel> [a]|(https:/|/a.example) www|.a.example # #7`".replace('|', "\u{200b}");
    assert_holds(&report, &[&format!("\n\n**Waiting for a person**\n- task 1 ({inert}) asks: {inert}\n  - next: ")]);
}

#[test]
fn a_session_that_has_finished_is_no_stall_even_after_it_gets_more_work() {
    let alone = World::new().node("alone");
    let [rested, idler] = ["one", "two"].map(|id| Claude::start(&alone, id));
    for agent in [&rested, &idler] {
        agent.event("UserPromptSubmit", json!({}));
    }
    rested.shell("session --finished").ok();
    for agent in [&rested, &idler] {
        agent.event("Stop", json!({}));
    }
    let long_stalls = || {
        let report = alone.ctl("report").json();
        let long = list(&report["stalls"]).iter().filter(|stall| stall["seconds"].as_u64() >= Some(2));
        // The pause between a session's start and its first prompt may be long on a busy machine.
        long.filter(|stall| stall["ended_by"].is_null()).map(|stall| text(&stall["session"])).collect::<Vec<_>>()
    };
    assert_eq!(eventually(long_stalls, |sessions| !sessions.is_empty()), [idler.name.as_str()]);

    let stalls_of_rested =
        || each(&alone.ctl("report").json()["stalls"], "session").iter().filter(|name| **name == rested.name).count();
    let before = stalls_of_rested();
    rested.event("UserPromptSubmit", json!({}));
    assert_eq!(stalls_of_rested(), before);
}
