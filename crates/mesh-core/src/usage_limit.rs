//! Recognises what Claude Code, Codex and Gemini CLI say when the model's API will not serve them.
//!
//! Only a line that starts with a client's own wording counts, so a test log or a summary that mentions a rate limit
//! does not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::clip;
use crate::time::{WallTime, parse_duration};

/// Why a client could not go on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub kind: Kind,
    pub reset: Option<Reset>,
    /// The client's own words, on one line. They are other people's text.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A quota or a rate limit, which ends by itself.
    Usage,
    /// The API fails, is overloaded or cannot be reached.
    Outage,
    /// There is no credit, or no valid key or login. No retry mends it.
    Account,
}

/// When a limit ends, as the client stated it. `mesh_os::reset_time` turns it into an instant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reset {
    At(WallTime),
    /// Counted from when the client said so.
    After(Duration),
    Clock(ClockTime),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockTime {
    /// From 0 to 23.
    pub hour: i8,
    pub minute: i8,
    pub date: Option<Date>,
    /// A name such as `Europe/Paris`. Without one, the time is in the machine's own zone.
    pub zone: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Date {
    pub year: Option<i16>,
    /// From 1 to 12.
    pub month: i8,
    pub day: i8,
}

const LONGEST_MESSAGE: usize = 300;

/// How many lines a message may take on a narrow screen.
const MOST_LINES: usize = 4;

/// What clients draw before a message, on a screen or in a log.
const MARKERS: [char; 9] = ['⎿', '●', '⏺', '■', '✕', '⚠', '│', '•', '\u{fe0f}'];
const LABELS: [&str; 3] = ["ERROR: ", "TerminalQuotaError: ", "RetryableQuotaError: "];

/// How the clients' messages start. The first that fits decides.
const OPENINGS: &[(&str, Kind)] = &[
    // Claude Code
    ("Claude AI usage limit reached", Kind::Usage),
    ("Claude usage limit reached", Kind::Usage),
    ("5-hour limit reached", Kind::Usage),
    ("Usage limit reached ·", Kind::Usage),
    ("Usage limit reached again", Kind::Usage),
    ("You're out of extra usage", Kind::Usage),
    ("You're out of usage credits", Kind::Usage),
    ("API Error: Request rejected (429)", Kind::Usage),
    ("API Error: Server is temporarily limiting requests", Kind::Usage),
    ("API Error: Repeated 529", Kind::Outage),
    ("API Error: Connection error", Kind::Outage),
    ("API Error: Connection refused", Kind::Outage),
    ("API Error: Request timed out", Kind::Outage),
    ("API Error: Unable to connect to API", Kind::Outage),
    ("Unable to connect to API", Kind::Outage),
    ("Request timed out. Check your internet connection", Kind::Outage),
    ("Credit balance is too low", Kind::Account),
    ("Invalid API key ·", Kind::Account),
    ("Not logged in ·", Kind::Account),
    ("Failed to authenticate. API Error", Kind::Account),
    ("Failed to authenticate: OAuth", Kind::Account),
    ("OAuth token revoked ·", Kind::Account),
    ("Please run /login ·", Kind::Account),
    // Codex
    ("Selected model is at capacity", Kind::Outage),
    ("Policy-restricted capacity is unavailable", Kind::Outage),
    ("We're currently experiencing high demand", Kind::Outage),
    ("stream disconnected before completion", Kind::Outage),
    ("Connection failed: error sending request", Kind::Outage),
    ("Quota exceeded. Check your plan and billing details", Kind::Account),
    ("Your workspace is out of credits", Kind::Account),
    ("You hit your spend cap", Kind::Account),
    ("To use Codex with your ChatGPT plan", Kind::Account),
    ("Your access token could not be refreshed", Kind::Account),
    // Gemini CLI
    ("You have exhausted your daily quota", Kind::Usage),
    ("You have exhausted your capacity", Kind::Usage),
    ("Usage limit reached for ", Kind::Usage),
    ("Please set an Auth method in your", Kind::Account),
    ("When using Gemini API, you must specify the GEMINI_API_KEY", Kind::Account),
];

/// The last message about a limit in `text`, which may be one message, a log or a terminal's screen.
///
/// Whether the client got past the limit afterwards is for the caller to judge.
pub fn read(text: &str) -> Option<Limit> {
    let lines: Vec<&str> = text.lines().map(undecorated).collect();

    lines.iter().enumerate().rev().find_map(|(index, line)| {
        let kind = kind_of(&line.replace('’', "'"))?;
        let wrapped = lines[index..].iter().take(MOST_LINES).take_while(|line| !line.is_empty());
        let paragraph = wrapped.copied().collect::<Vec<_>>().join(" ");
        Some(Limit::new(kind, line).with_reset(reset_in(&paragraph)))
    })
}

impl Limit {
    /// A limit whose kind is known from an event or an exit code. The reset is read from `message`.
    pub fn new(kind: Kind, message: &str) -> Self {
        let one_line = message.split_whitespace().take(LONGEST_MESSAGE).collect::<Vec<_>>().join(" ");
        Self { kind, reset: reset_in(&one_line), message: clip(&one_line, LONGEST_MESSAGE).into_owned() }
    }

    /// Prefers `reset`, if there is one, to what the message says.
    pub fn with_reset(self, reset: Option<Reset>) -> Self {
        Self { reset: reset.or(self.reset), ..self }
    }
}

impl Kind {
    /// What an HTTP status from the model's API means. Others than these are faults of the request.
    pub fn of_status(status: u64) -> Option<Self> {
        match status {
            401..=403 => Some(Self::Account),
            429 => Some(Self::Usage),
            408 | 500..=599 => Some(Self::Outage),
            _ => None,
        }
    }
}

fn undecorated(line: &str) -> &str {
    let bare = line.trim_matches(|c: char| c.is_whitespace() || MARKERS.contains(&c));
    LABELS.iter().find_map(|label| bare.strip_prefix(label)).unwrap_or(bare)
}

fn kind_of(line: &str) -> Option<Kind> {
    if let Some((_, kind)) = OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)) {
        return Some(*kind);
    }
    if let Some(rest) = line.strip_prefix("You've hit your ") {
        // The limit has many names: "limit", "usage limit", "weekly limit", "org's monthly spend limit".
        let is_limit = rest.split_whitespace().take(4).any(|word| word.trim_end_matches('.') == "limit");
        return is_limit.then_some(Kind::Usage);
    }
    if let Some(rest) = line.strip_prefix("API Error: ") {
        return claude_api_error(rest);
    }
    if let Some(rest) = line.strip_prefix("[API Error: ") {
        return gemini_api_error(rest);
    }
    if let Some(rest) = line.strip_prefix("An unexpected critical error occurred:") {
        let by_status = || leading_status(rest.rsplit_once("(Status: ")?.1);
        return gemini_api_error(rest).or_else(by_status);
    }
    if let Some(rest) = line.strip_prefix("exceeded retry limit, last status: ") {
        return leading_status(rest);
    }

    // Codex names the address that it called, which tells this from another program's complaint.
    let rest = line.strip_prefix("unexpected status ")?;
    leading_status(rest).filter(|_| rest.contains(", url: ") && rest.contains("/responses"))
}

/// Many programs print `API Error: 500`, so the rest must be Claude Code's or its server's.
fn claude_api_error(rest: &str) -> Option<Kind> {
    const SIGNS: [&str; 4] = [r#"{"type":"error""#, "server-side issue", "Please run /login", "529 Overloaded"];

    if rest.starts_with("400 ") && rest.contains("API usage limits") {
        return Some(Kind::Usage);
    }
    leading_status(rest).filter(|_| SIGNS.iter().any(|sign| rest.contains(sign)))
}

/// Gemini CLI passes on the server's text, with the status as a name or as a field of JSON.
fn gemini_api_error(rest: &str) -> Option<Kind> {
    const SIGNS: [(&str, Kind); 12] = [
        ("You have exhausted your", Kind::Usage),
        ("You exceeded your current quota", Kind::Usage),
        ("Resource has been exhausted", Kind::Usage),
        ("RESOURCE_EXHAUSTED", Kind::Usage),
        ("API key not valid", Kind::Account),
        ("UNAUTHENTICATED", Kind::Account),
        ("PERMISSION_DENIED", Kind::Account),
        ("The model is overloaded", Kind::Outage),
        ("No capacity available", Kind::Outage),
        ("UNAVAILABLE", Kind::Outage),
        ("INTERNAL", Kind::Outage),
        ("fetch failed", Kind::Outage),
    ];
    SIGNS.iter().find(|(sign, _)| rest.contains(sign)).map(|(_, kind)| *kind)
}

fn leading_status(text: &str) -> Option<Kind> {
    let digits = text.split(|c: char| !c.is_ascii_digit()).next()?;
    Kind::of_status(digits.parse().ok()?)
}

fn reset_in(message: &str) -> Option<Reset> {
    let lower = message.to_ascii_lowercase();
    let after = |phrases: &[&str]| {
        let start = phrases.iter().find_map(|phrase| Some(lower.find(phrase)? + phrase.len()))?;
        message.get(start..)
    };

    if let Some(rest) = after(&["limit reached|"]) {
        let seconds: u64 = rest.split_whitespace().next()?.parse().ok()?;
        return Some(Reset::At(WallTime(seconds.checked_mul(1_000)?)));
    }
    if let Some(rest) = after(&["reset after ", "resets in ", "retry in ", "try again in "]) {
        return leading_duration(rest).map(Reset::After);
    }
    let rest = after(&["resets ", "reset at ", "try again at ", "continuing automatically at "])?;
    clock_time(rest).map(Reset::Clock)
}

/// Reads the longest start of `text` that is a duration: `3h2m1s.` or `2 days 3 hours.`
fn leading_duration(text: &str) -> Option<Duration> {
    let words: Vec<&str> = text.split_whitespace().take(6).collect();
    (1..=words.len()).rev().find_map(|count| parse_duration(words[..count].join(" ").trim_end_matches(['.', ']'])).ok())
}

/// Reads `11:30am (UTC)`, `Jan 3, 9am (Europe/Paris)` or `Jan 3rd, 2027 9:00 AM.`
fn clock_time(text: &str) -> Option<ClockTime> {
    let words = text.split_whitespace().map(|word| word.trim_end_matches([',', '.', ']']));
    let words: Vec<&str> = words.filter(|word| *word != "at").take(8).collect();

    let (date, words) = match leading_date(&words) {
        Some((date, rest)) => (Some(date), rest),
        None => (None, &words[..]),
    };

    let is_half_of_day = |word: &str| word.eq_ignore_ascii_case("am") || word.eq_ignore_ascii_case("pm");
    let (time, words) = match words {
        [digits, half, rest @ ..] if is_half_of_day(half) => (format!("{digits}{half}"), rest),
        [time, rest @ ..] => ((*time).to_owned(), rest),
        [] => return None,
    };
    let (hour, minute) = hour_and_minute(&time.to_ascii_lowercase())?;

    let zone = words.first().and_then(|word| word.strip_prefix('(')?.strip_suffix(')'));
    Some(ClockTime { hour, minute, date, zone: zone.map(str::to_owned) })
}

fn leading_date<'a>(words: &'a [&'a str]) -> Option<(Date, &'a [&'a str])> {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

    let [month, day, rest @ ..] = words else { return None };
    let (month, _) = (1..).zip(MONTHS).find(|(_, name)| month.starts_with(name))?;
    let day = day.trim_end_matches(char::is_alphabetic).parse().ok()?;

    let year = rest.first().filter(|word| word.len() == 4).and_then(|word| word.parse().ok());
    let rest = if year.is_some() { &rest[1..] } else { rest };
    Some((Date { year, month, day }, rest))
}

/// Reads `9am`, `11:30pm` or `23:30`.
fn hour_and_minute(time: &str) -> Option<(i8, i8)> {
    let digits = time.trim_end_matches(char::is_alphabetic);
    let (hour, minute) = digits.split_once(':').unwrap_or((digits, "0"));
    let hour: i8 = hour.parse().ok()?;
    let minute: i8 = minute.parse().ok()?;

    let hour = match (&time[digits.len()..], hour) {
        ("am", 1..=12) => hour % 12,
        ("pm", 1..=12) => hour % 12 + 12,
        ("", 0..=23) if digits.contains(':') => hour,
        _ => return None,
    };
    (0..60).contains(&minute).then_some((hour, minute))
}
