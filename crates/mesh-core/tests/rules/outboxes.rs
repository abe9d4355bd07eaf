//! Where notifications go, in what form, and at what pace.

use std::time::Duration;

use mesh_core::limits;
use mesh_core::notification::{
    Kind, MESSAGE_BYTES, Message, Next, Notification, Outbox, SENT_SINGLY, Target, for_slack,
};
use mesh_core::time::{Moment, WallTime};

fn failure(task: u64) -> Notification {
    Notification {
        kind: Kind::TaskFailed,
        repository: "app".into(),
        task: Some(task),
        text: format!("task {task} failed: {}\nnext: retry", "é".repeat(400)),
        noticed: WallTime(0),
        dropped_before: 0,
    }
}

/// Delivers all that is due before `until`.
fn deliver(outbox: &mut Outbox, now: &mut Moment, until: Moment) -> Vec<Message> {
    let mut sent = Vec::new();
    loop {
        match outbox.next(*now, WallTime(0)) {
            Next::Send { message, numbers } => {
                outbox.note_delivery(&numbers, *now);
                sent.push(message);
            }
            Next::Wait(span) if *now + span < until => *now = *now + span,
            _ => return sent,
        }
    }
}

fn tasks_in(messages: &[Message]) -> Vec<u64> {
    messages.iter().flat_map(|message| message.tasks.clone()).collect()
}

#[test]
fn a_burst_goes_singly_at_first_and_then_in_digests_that_name_every_task() {
    let mut outbox = Outbox::default();
    (1..=1_000).for_each(|task| drop(outbox.push(failure(task))));
    outbox.push(Notification { kind: Kind::QueueStuck, task: None, ..failure(0) });
    let sent = deliver(&mut outbox, &mut Moment(0), Moment(u64::MAX));

    let (singles, rest) = sent.split_at(SENT_SINGLY as usize);
    assert!(singles.iter().all(|message| message.task().is_some() && message.text.ends_with("next: retry")));
    let kinds: Vec<_> = rest.iter().map(|message| message.kind.as_str()).collect();
    assert_eq!(kinds, ["task_failed", "task_failed", "task_failed", "task_failed", "queue_stuck"]);
    assert_eq!(tasks_in(&sent), Vec::from_iter(1..=1_000));
    for digest in &rest[..4] {
        let (_, named) = digest.text.lines().next().unwrap().split_once("tasks failed: ").unwrap();
        assert_eq!(named.split(", ").map(|id| id.parse().unwrap()).collect::<Vec<u64>>(), digest.tasks);
        assert!(digest.text.len() <= MESSAGE_BYTES);
    }
}

#[test]
fn a_failure_every_second_for_an_hour_makes_a_message_a_minute_and_quiet_restores_single_ones() {
    let (mut outbox, mut now, mut sent) = (Outbox::default(), Moment(0), Vec::new());
    for second in 0..3_600 {
        now = Moment(second * 1_000);
        outbox.push(failure(second));
        sent.extend(deliver(&mut outbox, &mut now, Moment((second + 1) * 1_000)));
    }
    sent.extend(deliver(&mut outbox, &mut now, Moment(u64::MAX)));
    assert!(sent.len() <= 60 + SENT_SINGLY as usize + 5, "{} messages", sent.len());
    assert_eq!(tasks_in(&sent), Vec::from_iter(0..3_600));

    now = now + Duration::from_secs(15 * 60);
    (1..=3).for_each(|task| drop(outbox.push(failure(task))));
    let at_once = now;
    assert_eq!(deliver(&mut outbox, &mut now, at_once).len(), 3);
}

#[test]
fn a_failed_delivery_is_repeated_ever_later_and_a_late_one_says_so() {
    let mut outbox = Outbox::default();
    outbox.push(failure(1));
    let waits = [(); 11].map(|()| {
        outbox.note_failure(Moment(0));
        let Next::Wait(span) = outbox.next(Moment(0), WallTime(0)) else { panic!("it does not wait") };
        span.as_secs()
    });
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);

    outbox.retry_now();
    let Next::Send { message, .. } = outbox.next(Moment(0), WallTime(3 * 3_600_000)) else { panic!("it waits") };
    assert!(message.text.ends_with("This has waited 3 h to be delivered."), "{}", message.text);
}

#[test]
fn a_full_outbox_drops_the_oldest_and_says_how_many() {
    let mut outbox = Outbox::default();
    (0..limits::UNDELIVERED_PER_TARGET as u64 + 3).for_each(|task| drop(outbox.push(failure(task))));
    assert_eq!(outbox.waiting().len(), limits::UNDELIVERED_PER_TARGET);

    let first = deliver(&mut Outbox::restore(outbox.waiting().clone()), &mut Moment(0), Moment(0)).remove(0);
    assert_eq!(first.task(), Some(3));
    assert!(first.text.ends_with("dropped 3 earlier notifications."), "{}", first.text);
}

#[test]
fn a_targets_format_follows_its_host_or_its_prefix_and_no_secret_is_shown() {
    let cases = [
        ("https://hooks.slack.com/services/SECRET", "a Slack webhook at slack.com"),
        ("HTTPS://NTFY.sh/SECRET\n", "an ntfy webhook at ntfy.sh"),
        ("json+https://ntfy.sh/SECRET", "a JSON webhook at ntfy.sh"),
        ("ntfy+http://ada:SECRET@192.0.2.1:8080/topic", "an ntfy webhook at 192.0.2.1"),
        ("slack+https://[::1]/hooks/SECRET", "a Slack webhook at [::1]"),
        ("https://hooks.slack.com@SECRET.example.org?key=SECRET", "a JSON webhook at example.org"),
        ("curl -d \"$MESH_REPORT\" https://example.org/SECRET", "a command"),
        ("./bin.d/SECRET", "a command"),
    ];
    for (typed, shown) in cases {
        assert_eq!(format!("{:?}", Target::parse_all(&[typed.into(), typed.into()]).unwrap()), format!("[{shown}]"));
    }
}

#[test]
fn a_mistyped_url_is_refused_and_neither_run_nor_quoted() {
    let mistakes = [
        " ",
        "htps://example.org/SECRET",
        "teams+https://example.org/SECRET",
        "ntfy.sh/SECRET",
        "localhost:8080/SECRET",
        "https:///SECRET",
        "https://example.org:80a/SECRET",
        "https://example.org/SECRET\r\nTitle: x",
    ];
    for typed in mistakes {
        let problem = Target::parse_all(&["true".into(), typed.into()]).expect_err(typed);
        assert!(
            problem.message.starts_with("target 2 of --notify") && !problem.message.contains("SECRET"),
            "{problem}"
        );
    }
    assert_eq!(Target::parse_all(&vec!["true".into(); limits::NOTIFY_TARGETS + 1]).unwrap_err().code, "limit");
}

#[test]
fn slack_gets_no_mention_and_no_link() {
    let escaped = for_slack("<!channel> &lt; @here <https://a.example|b> [c](//d) www.e.example");
    let shown = "&lt;!channel&gt; &amp;lt; @_here &lt;https:_//a.example|b&gt; [c]_(//d) www_.e.example";
    assert_eq!(escaped.replace('\u{200b}', "_"), shown);
}
