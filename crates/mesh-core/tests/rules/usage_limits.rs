//! Reading the clients' messages about limits, outages and accounts.

use std::time::Duration;

use mesh_core::time::WallTime;
use mesh_core::usage_limit::{ClockTime, Date, Kind, Reset, read};
use proptest::prelude::*;

fn clock(hour: i8, minute: i8, date: Option<Date>, zone: Option<&str>) -> Option<Reset> {
    Some(Reset::Clock(ClockTime { hour, minute, date, zone: zone.map(str::to_owned) }))
}

#[test]
fn each_client_s_message_has_its_kind() {
    for (message, kind) in [
        ("You've hit your weekly limit", Kind::Usage),
        ("API Error: Request rejected (429) · Slow down", Kind::Usage),
        ("ERROR: exceeded retry limit, last status: 429 Too Many Requests", Kind::Usage),
        ("[API Error: You have exhausted your daily quota on this model.]", Kind::Usage),
        ("API Error: Repeated 529 Overloaded errors. The API is at capacity", Kind::Outage),
        (r#"API Error: 500 {"type":"error","error":{"type":"api_error"}}"#, Kind::Outage),
        ("We’re currently experiencing high demand, which may cause temporary errors.", Kind::Outage),
        ("[API Error: exception TypeError: fetch failed sending request]", Kind::Outage),
        ("An unexpected critical error occurred: Overloaded (Status: 503)", Kind::Outage),
        ("Credit balance is too low", Kind::Account),
        ("Not logged in · Please run /login", Kind::Account),
        ("unexpected status 401 Unauthorized: Bad key, url: http://127.0.0.1:1/v1/responses", Kind::Account),
    ] {
        assert_eq!(read(message).map(|limit| limit.kind), Some(kind), "{message}");
    }
}

#[test]
fn the_reset_is_read_as_each_client_writes_it() {
    let january = |year| Some(Date { year, month: 1, day: 3 });
    for (message, reset) in [
        ("You've hit your limit · resets 11:30am (UTC)", clock(11, 30, None, Some("UTC"))),
        ("You've hit your limit · resets 12am (UTC)", clock(0, 0, None, Some("UTC"))),
        ("You've hit your limit · resets Jan 3, 9am (Europe/Paris)", clock(9, 0, january(None), Some("Europe/Paris"))),
        ("You've hit your limit · resets Jan 3 at 12:05pm", clock(12, 5, january(None), None)),
        ("You’ve hit your usage limit. Try again at 11:30\u{202f}PM.", clock(23, 30, None, None)),
        ("You’ve hit your usage limit. Try again at Jan 3rd, 2027 9:00 AM.", clock(9, 0, january(Some(2027)), None)),
        ("■ You’ve hit your usage limit. Buy credits or try\nagain at 1:05 PM.\n\n›", clock(13, 5, None, None)),
        ("│ Usage limit reached for pro. │\n│ Access resets at 3:10 PM GMT+1. │", clock(15, 10, None, None)),
        ("Claude AI usage limit reached|1800000000", Some(Reset::At(WallTime(1_800_000_000_000)))),
        (
            "[API Error: You have exhausted your capacity on this model. Your quota will reset after 1h2m3s.]",
            Some(Reset::After(Duration::from_secs(3_723))),
        ),
        ("You’ve hit your usage limit. Try again later.", None),
        ("You've hit your limit · resets 25:61", None),
    ] {
        assert_eq!(read(message).unwrap().reset, reset, "{message}");
    }
}

#[test]
fn the_last_message_on_a_screen_counts() {
    let limit = read("Credit balance is too low\n> go on\n  ⎿  You've hit your limit · resets 9am\n\n>").unwrap();

    assert_eq!((limit.kind, limit.message.as_str()), (Kind::Usage, "You've hit your limit · resets 9am"));
}

#[test]
fn talk_about_limits_is_no_limit() {
    for text in [
        "test rate_limit::returns_429_when_the_usage_limit_is_reached ... FAILED",
        "HTTP/1.1 429 Too Many Requests",
        "ERROR: rate limit exceeded, try again at 11:30 AM.",
        "API Error: 429 Too Many Requests",
        "API Error: 500 Internal Server Error",
        "unexpected status 503",
        "I added a rate limiter. It answers \"You've hit your limit · resets 9am\" with a 429.",
        "- You've hit your limit is now shown to users",
        "+    \"Credit balance is too low\",",
        "You've hit your stride",
    ] {
        assert_eq!(read(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_text_after_an_opening_gives_a_short_message(rest in "(resets |Jan |in |[0-9:]{1,5}|[ap]m|\\PC| ){0,200}") {
        let limit = read(&format!("You've hit your limit · resets {rest}")).unwrap();
        prop_assert!(limit.message.chars().count() <= 301);
    }
}
