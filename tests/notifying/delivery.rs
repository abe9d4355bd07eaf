use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::receiver::Receiver;
use crate::support::*;

fn notify(machine: &Machine, targets: &[&str]) {
    targets.iter().fold(machine.ctl("up --notify"), Call::arg).ok();
}

/// Adds a task that asks `question`.
fn ask(machine: &Machine, question: &str) {
    let id = machine.add_task("Parse");
    machine.ctl(&format!("task ask {id}")).arg(question).ok();
}

fn fail_the_ready_task(machine: &Machine) {
    machine.ctl("supervise --drain --retries 0 -- false").run();
}

fn kinds(bodies: &[Value]) -> Vec<String> {
    bodies.iter().map(|body| text(&body["kind"])).collect()
}

#[track_caller]
fn until_all_is_delivered(machine: &Machine) {
    eventually(|| machine.status(), |status| list(&status["notify"]).iter().all(|target| target["pending"] == 0));
}

#[track_caller]
fn until_it_warns(machine: &Machine, words: &str) {
    eventually(|| machine.status()["warnings"].to_string(), |warnings| warnings.contains(words));
}

#[test]
fn a_node_tells_of_the_whole_mesh_once_with_no_old_history_and_with_what_it_missed() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    let hook = Receiver::start();
    ask(&laptop, "an old question");
    notify(&laptop, &[&hook.url()]);

    let id = studio.add_task("Build");
    fail_the_ready_task(&studio);
    let told = hook.bodies(2);
    assert_eq!(kinds(&told), ["task_failed", "queue_stuck"]);
    assert_eq!(
        (&told[0]["task"], &told[0]["repository"], &told[1]["task"]),
        (&json!(id), &json!("work"), &Value::Null)
    );
    assert!(text(&told[0]["text"]).starts_with("[work] task 2 (Build) failed on studio: "), "{}", told[0]);

    until_all_is_delivered(&laptop);
    laptop.ctl("down").ok();
    studio.ctl("task retry 2").ok();
    fail_the_ready_task(&studio);
    laptop.ctl("up").ok();
    hook.bodies(3);
    [1, 2].into_iter().for_each(|id| drop(studio.ctl(&format!("task close {id}")).ok()));

    // Whether the queue was stuck for long enough in between depends on the machine's speed.
    let told = eventually(|| kinds(&hook.bodies(3)), |told| told.contains(&"queue_done".to_owned()));
    assert_eq!(
        told[2..].iter().filter(|kind| *kind != "queue_stuck").collect::<Vec<_>>(),
        ["task_failed", "queue_done"]
    );
}

#[test]
fn each_kind_of_target_gets_its_own_form_in_which_a_question_stays_text() {
    let world = World::new();
    let alone = world.node("alone");
    let [plain, slack, ntfy] = [(); 3].map(|()| Receiver::start());
    let command =
        r#"printf '%s\n' "$MESH_KIND $MESH_TASK $MESH_REPOSITORY" "$MESH_REPORT" > ../new; mv ../new ../told"#;
    let ntfy_url = format!("ntfy+http://ada:pass@{}/topic", ntfy.address);
    notify(&alone, &[&plain.url(), &format!("slack+{}", slack.url()), &ntfy_url, command]);
    ask(&alone, "<!channel> $(touch ../ran) \"é\"\r\nClick: https://a.example\x1b[2J");

    let report = "[work] task 1 (Parse) asks: <!channel> $(touch ../ran) \"é\" Click: https://a.example\\u{1b}[2J\n\
                  next: meshctl task answer 1 TEXT";
    assert_eq!(plain.first().json(), json!({ "kind": "task_asks", "text": report, "repository": "work", "task": 1 }));
    assert_eq!(plain.first().head[0], "post /hooks/secret http/1.1");

    let for_slack = report.replace("<!channel>", "&lt;!channel&gt;").replace("://", ":\u{200b}//");
    assert_eq!((text(&slack.first().json()["text"]), &slack.first().json()["mrkdwn"]), (for_slack, &json!(false)));

    let request = ntfy.first();
    assert_eq!(request.body, report);
    for header in ["title: meshctl: a task asks", "authorization: basic ywrhonbhc3m="] {
        assert!(request.head.contains(&header.to_owned()), "{request:?}");
    }
    assert!(!request.head.iter().any(|line| line.contains("a.example")));

    until(|| world.path("alone/told").exists());
    assert_eq!(fs::read_to_string(world.path("alone/told")).unwrap(), format!("task_asks 1 work\n{report}\n"));
    assert!(!world.path("alone/ran").exists());
}

#[test]
fn a_failing_target_is_flagged_holds_up_no_other_and_gets_its_news_after_a_crash() {
    let world = World::new();
    let alone = world.node("alone");
    let [failing, sound] = [(); 2].map(|()| Receiver::start());
    failing.answer_with(302);
    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}/SECRET", never_answers.local_addr().unwrap());
    let command = "test -e ../mended # SECRET";
    notify(&alone, &[&silent, &failing.url(), command, &sound.url()]);

    ask(&alone, "UTC?");
    sound.bodies(1);
    until_it_warns(&alone, "target 2, a JSON webhook at 127.0.0.1, keeps failing, and has yet to get 1 notification");
    until_it_warns(&alone, "it exited with 1");
    alone.ctl("doctor --bundle ../bundle.json").run();
    let shown = alone.sh(r#"meshctl status; meshctl status --json; cat ../bundle.json "$MESH_HOME"/logs/*"#).ok().out;
    assert!(shown.contains("it answered 302") && !shown.contains("SECRET"), "{shown}");

    notify(&alone, &[&failing.url(), command, &sound.url()]);
    alone.kill();
    failing.answer_with(200);
    alone.write("../mended", "");
    alone.ctl("up").ok();
    until_all_is_delivered(&alone);
    assert_eq!([failing.accepted().len(), sound.accepted().len()], [1, 1]);
    assert_eq!(alone.status()["warnings"], json!([]));
}

#[test]
fn a_burst_ends_in_a_digest_and_turning_it_off_and_on_replays_nothing() {
    let world = World::new();
    let hook = Receiver::start();
    let alone = world.machine("alone").started(&format!("--notify {}", hook.url()));
    hook.answer_with(503);
    (0..12).for_each(|_| ask(&alone, "UTC?"));
    until(|| alone.status()["notify"][0]["pending"] == 12);
    hook.answer_with(200);
    notify(&alone, &[&hook.url()]);

    let told = hook.bodies(9);
    assert_eq!(told[..8].iter().map(|body| body["task"].clone()).collect::<Value>(), json!([1, 2, 3, 4, 5, 6, 7, 8]));
    assert_eq!((&told[8]["task"], &told[8]["tasks"]), (&Value::Null, &json!([9, 10, 11, 12])));

    assert_eq!(alone.ctl("up --no-notify").json()["notify"], json!([]));
    ask(&alone, "nobody is told");
    alone.ctl("up --name other --notify htps://127.0.0.1/SECRET").exits(2).says("unknown scheme");
    notify(&alone, &[&hook.url()]);
    ask(&alone, "UTC?");
    assert_eq!((&hook.bodies(10)[9]["task"], &alone.status()["node"]), (&json!(14), &json!("alone")));
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    let world = World::new();
    let Some(()) = needs(&world, &["openssl"]) else { return };
    let hook = Receiver::start_tls(&world);
    let alone = world.node("alone");
    notify(&alone, &[&hook.url().replace("http:", "https:")]);
    ask(&alone, "UTC?");
    eventually(|| alone.status()["notify"][0]["error"].to_string(), |error| error.contains("its certificate is not"));

    alone.ctl("down").ok();
    alone.ctl("up").env("SSL_CERT_FILE", world.path("ca.pem")).ok();
    assert_eq!(kinds(&hook.bodies(1)), ["task_asks"]);
}

#[test]
fn a_stall_on_another_machine_that_nothing_mends_is_told() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let hook = Receiver::start();
    notify(&laptop, &[&hook.url()]);
    studio.ctl("duty add lead --seat lead --idle-after 1s").ok();

    let told = hook.first().json();
    assert_eq!(told["kind"], "stall");
    assert!(text(&told["text"]).contains("lead"), "{told}");
}

#[test]
fn a_supervisor_that_is_killed_with_work_left_is_told() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    let hook = Receiver::start();
    notify(&laptop, &[&hook.url()]);
    let id = studio.add_task("Parse");
    studio.ctl(&format!("task defer {id} --for 1h")).ok();
    let supervisor = studio.ctl("supervise -- true").spawn();
    until(|| laptop.board()["supervisors"][0]["state"] == "running");

    supervisor.signal(Signal::KILL);
    let told = hook.first().json();
    assert_eq!(told["kind"], "supervisor_lost");
    assert!(text(&told["text"]).contains("the supervisor on studio is gone, with work left"), "{told}");
}
