use serde_json::json;

use super::*;
use crate::agents::client::{Claude, assert_holds, context, hook};

const NOTIFY: &str = r#"--notify 'echo "$MESH_STALL $MESH_WATCHED" >> "$PWD/../notified"'"#;

#[test]
fn the_night_that_stood_still_is_told_apart_and_acted_on_the_orchestrator_first() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let machines = ["a", "b", "c"].map(|name| world.machine(name).started("--nudge"));
    join_all(&machines);
    let [a, b, c] = &machines;
    let terminals = machines.each_ref().map(|machine| Tmux::start(machine, "sleep 600"));
    let lead = Agent::start(a, &terminals[0], "lead", "");
    let idler = Agent::start(b, &terminals[1], "idler", "lead");
    let [victim, builder] = ["victim", "builder"].map(|name| Agent::start(c, &terminals[2], name, "lead"));
    for agent in [&lead, &idler, &victim, &builder] {
        let state = if agent.name == "builder" { "in_tool" } else { "working" };
        agent.enter(if agent.name == "builder" { "tool" } else { "work" });
        b.ctl(&format!("wait {}@{} --until {state}", agent.name, agent.machine.name)).ok();
    }
    let night = b.ctl(&format!("night --for 9h --idle-after 3s -m 'keep the workers busy' {NOTIFY}")).json();
    assert_eq!((list(&night["watched"]).len(), &night["warnings"]), (4, &json!([])));
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!((events(b, "duty_fired"), lines_of(b, "notified")), (vec![], vec![]), "a healthy run fires nothing");

    lead.enter("end");
    lead.enter("compact");
    eventually(|| lead.log("told"), |told| told.contains("> keep the workers busy"));
    until(|| listed(b, "lead")["state"] == "idle" || lead.nudges() > 0);
    victim.kill();
    idler.enter("end");
    until(|| lead.nudges() == 1 && idler.nudges() == 1);
    for machine in &machines {
        machine.ctl("wait victim@c --until dead").ok();
    }
    let mut fired: Vec<_> = events(b, "duty_fired").iter().map(|event| text(&event["session"])).collect();
    assert_eq!(fired[0], "lead");
    fired.sort();
    fired.dedup();
    assert_eq!(fired, ["idler", "lead", "victim"]);
    eventually(
        || lines_of(b, "notified"),
        |lines| !lines.is_empty() && lines.iter().all(|line| line == "dead victim@c"),
    );
    lead.is("working");
    lead.enter("end");
    lead.enter("work");
    eventually(
        || lead.log("told"),
        |told| told.contains("victim@c is dead (its process is gone)") && told.contains("idler@b has been idle"),
    );
    assert_eq!((builder.log("typed"), builder.is("in_tool")["silent"].clone()), ("tool\n".into(), json!(false)));

    let ending = |report: &Value, session: &str, state: &str| {
        let stalls =
            list(&report["stalls"]).iter().filter(|stall| stall["session"] == session && stall["state"] == state);
        stalls.map(|stall| stall["ended_by"].clone()).collect::<Vec<_>>()
    };
    let report = eventually(
        || c.ctl("report --since 1h").json(),
        |report| ending(report, "idler", "idle").contains(&json!("duty night")),
    );
    assert_eq!(
        (&report["sessions"][0]["session"], ending(&report, "victim", "dead")),
        (&json!("lead"), vec![Value::Null])
    );
    let spent = list(&report["sessions"]).iter().find(|spent| spent["session"] == "builder").unwrap();
    assert!(spent["in_tool_seconds"].as_u64() >= Some(6), "{report}");
    println!("{}", c.ctl("report").ok().out);
}

#[test]
fn the_stop_hook_sends_a_session_back_40_times_at_most_and_lets_a_finished_one_rest() {
    let alone = World::new().node("alone");
    let agent = Claude::start(&alone, "s-1");
    let stop = |is_active: bool| agent.event("Stop", json!({ "stop_hook_active": is_active }));
    assert_eq!(stop(false), Value::Null, "there is no night yet");
    alone.ctl("night --for 9h").ok().says(&format!("{}@alone cannot be woken: it does not run in tmux", agent.name));
    assert_eq!(stop(false), Value::Null, "there is nothing to go back to");
    alone.by("lead", &format!("send {} 'one more thing'", agent.name)).ok();
    assert_holds(&text(&stop(false)["reason"]), &["> one more thing"]);
    alone.ctl("task add 'Parse dates' --ready").ok();
    agent.shell("task take").ok();
    assert_holds(&text(&stop(false)["reason"]), &["task 1 (\"Parse dates\") is still open"]);

    alone.ctl("night --for 9h -m 'drain the queue'").ok();
    assert_holds(
        &context(&agent.event("SessionStart", json!({ "source": "compact" }))),
        &["> drain the queue", "has taken task 1"],
    );
    assert_eq!((stop(true), &listed(&alone, &agent.name)["state"]), (Value::Null, &json!("idle")));
    agent.event("UserPromptSubmit", json!({}));
    agent.shell("session --finished").ok();
    assert_eq!(stop(false), Value::Null);
    agent.event("UserPromptSubmit", json!({}));
    let pushes: Vec<_> = (0..42).map(|_| stop(false)).take_while(|answer| answer["decision"] == "block").collect();
    assert_eq!(pushes.len(), 40);
    assert_holds(&text(&pushes[0]["reason"]), &["> drain the queue", "session --finished"]);

    let gemini = hook(&alone, "gemini", json!({ "hook_event_name": "AfterAgent", "session_id": "g" }));
    let cursor = |loops| {
        hook(
            &alone,
            "cursor",
            json!({ "hook_event_name": "stop", "conversation_id": "c", "status": "completed", "loop_count": loops }),
        )
    };
    assert_eq!(
        (&gemini["decision"], cursor(0)["followup_message"].is_string(), cursor(1)),
        (&json!("deny"), true, json!({}))
    );
    alone.ctl("night --off").ok();
    assert_eq!(cursor(0), json!({}));
    alone.ctl("doctor").ok().says("duty night on alone was removed");
}

#[test]
fn a_night_notifies_of_what_it_cannot_mend_and_not_of_a_session_that_was_closed_and_ends_by_itself() {
    let alone = World::new().node("alone");
    let [limited, asking, closed] = ["s-1", "s-2", "s-3"].map(|id| Claude::start(&alone, id));
    limited.event("StopFailure", json!({ "error": "rate_limit" }));
    limited.event("Notification", json!({ "notification_type": "idle_prompt" }));
    asking.event("Notification", json!({ "notification_type": "permission_prompt" }));
    closed.event("UserPromptSubmit", json!({}));
    alone.ctl(&format!("night --for 9h --idle-after 1s {NOTIFY}")).ok().says("will only be reported");
    closed.event("SessionEnd", json!({ "reason": "logout" }));
    let notified = || lines_of(&alone, "notified").into_iter().collect::<std::collections::BTreeSet<_>>();
    let expected = [format!("idle {}@alone", limited.name), format!("waiting {}@alone", asking.name)];
    eventually(notified, |lines| lines.iter().eq(&expected));
    alone.ctl("events").ok().says("(error rate_limit)");
    assert_eq!(asking.shell("inbox").json()["messages"], json!([]), "it is never pushed");
    alone.ctl("night --for 1s").ok();
    eventually(|| alone.board(), |board| board["duties"] == json!([]) && board["warnings"] == json!([]));
}
