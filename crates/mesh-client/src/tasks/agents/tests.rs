//! The samples are what Claude Code 2.1.358, Codex 0.177.3 and Gemini CLI 0.72.0 printed, with fields left out.

use std::ffi::OsString;
use std::path::Path;

use mesh_core::time::WallTime;
use mesh_core::usage_limit::{Kind, Reset};

use super::{Agent, Transcript, Turn, headless};

/// The transcript of `output`, and its log.
fn read(output: &str) -> (Transcript, String) {
    let mut transcript = Transcript::default();
    let log: Vec<String> = output.lines().filter_map(|line| transcript.read_line(line)).collect();
    (transcript, log.join("\n"))
}

fn sample(name: &str) -> (Transcript, String) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/tasks/agents/samples/{name}.txt"));
    read(&std::fs::read_to_string(file).expect("the sample exists"))
}

fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

fn turn() -> Turn<'static> {
    let (worktree, outbox) = (Path::new("/project/work"), Path::new("/project/outbox"));
    Turn { worktree, outbox, is_review: false, model: None, resume: None, budget_left: None, check: None, extra: &[] }
}

#[test]
fn a_finished_turn_has_its_conversation_its_last_words_and_a_readable_log() {
    for (name, call) in [
        ("claude-edits", "> Write /project/wt/held"),
        ("codex-edits", "> apply_patch /project/wt/held"),
        ("gemini-edits", "> write_file /project/wt/held"),
    ] {
        let (transcript, log) = sample(name);

        assert_eq!(transcript.conversation().map(str::len), Some(36), "{name}");
        assert_eq!(transcript.last_words(), "done", "{name}");
        assert!(transcript.has_answered(), "{name}");
        assert!(log.lines().any(|line| line == call) && !log.contains("{\""), "{log}");
        assert_eq!(log.lines().filter(|line| *line == "done").count(), 1, "{log}");
    }
}

#[test]
fn only_a_run_that_ended_on_a_limit_has_one() {
    for (name, exit_code, kind) in [
        ("claude-subscription-limit", 1, Some(Kind::Usage)),
        ("claude-subscription-limit", 0, Some(Kind::Usage)),
        ("claude-overloaded", 1, Some(Kind::Outage)),
        ("claude-unreachable", 1, Some(Kind::Outage)),
        ("claude-no-credit", 1, Some(Kind::Account)),
        ("claude-bad-request", 1, None),
        ("claude-budget", 1, None),
        ("claude-retried", 0, None),
        ("claude-retried", 1, None),
        ("codex-limit", 1, Some(Kind::Usage)),
        ("codex-limit-plain", 1, Some(Kind::Usage)),
        ("codex-overloaded", 1, Some(Kind::Outage)),
        ("codex-offline", 143, Some(Kind::Outage)),
        ("gemini-overloaded", 247, Some(Kind::Outage)),
        ("gemini-limit-document", 173, Some(Kind::Usage)),
        ("gemini-limit-plain", 1, Some(Kind::Usage)),
        ("gemini-retried", 0, None),
        ("gemini-edits", 173, None),
    ] {
        assert_eq!(sample(name).0.limit(exit_code).map(|limit| limit.kind), kind, "{name}, exit code {exit_code}");
    }
}

#[test]
fn claude_s_limit_has_its_exact_reset_and_is_no_answer() {
    let (transcript, _) = sample("claude-subscription-limit");
    let limit = transcript.limit(1).expect("the run ended on a limit");

    assert_eq!(limit.reset, Some(Reset::At(WallTime(1_798_615_877_000))));
    assert_eq!(limit.message, "You've hit your 5-hour limit · resets 7:31am (UTC)");
    assert!(!transcript.has_answered());
}

#[test]
fn a_plain_message_counts_only_as_the_last_thing_said() {
    let message = "You've hit your limit · resets 9am";
    let kind = |output: &str, exit_code| read(output).0.limit(exit_code).map(|limit| limit.kind);

    assert_eq!(kind(&format!("working\n{message}\r\n\n"), 0), Some(Kind::Usage));
    assert_eq!(kind(&format!("{message}\ntest result: FAILED"), 1), None);
    assert_eq!(kind("", 75), Some(Kind::Usage));
    assert_eq!(kind(&format!(r#"{{"type":"result","is_error":false,"result":"{message}"}}"#), 0), None);
}

#[test]
fn a_conversation_that_was_not_found_is_not_resumed_again() {
    for (name, words) in [
        ("claude-no-conversation", "No conversation found"),
        ("codex-no-conversation", "no rollout found"),
        ("gemini-no-conversation", "Invalid session identifier"),
    ] {
        let (transcript, _) = sample(name);

        assert_eq!((transcript.conversation(), transcript.cost_usd(), transcript.limit(1)), (None, None, None));
        assert!(transcript.has_lost_conversation() && transcript.last_words().contains(words), "{name}");
    }

    let (unanswered, _) = sample("gemini-overloaded");
    assert!(unanswered.conversation().is_none() && !unanswered.has_lost_conversation());
}

#[test]
fn denials_are_listed_but_a_hook_s_refusal_is_none() {
    assert_eq!(sample("claude-denied-document").0.denied_tools(), ["Write"]);
    assert_eq!(sample("codex-edits").0.denied_tools(), ["apply_patch"]);
    assert_eq!(sample("gemini-limit-plain").0.denied_tools(), ["write_file"]);

    let (refused, _) = read(concat!(
        r#"{"type":"user","message":{"content":[{"content":"PreToolUse:Write no","is_error":true,"tool_use_id":"a"}]}}"#,
        "\n",
        r#"{"type":"result","is_error":false,"permission_denials":[{"tool_name":"Write","tool_use_id":"a"}]}"#,
    ));
    assert!(refused.denied_tools().is_empty());
}

#[test]
fn a_spent_budget_is_reported_with_the_cost() {
    let (transcript, _) = sample("claude-budget");

    assert!(transcript.is_over_budget());
    assert_eq!(transcript.cost_usd(), Some(0.012));
}

#[test]
fn another_program_s_output_is_logged_unchanged() {
    let output = "one\n\n  two \n[]\n7\n{\"type\":\"result\",\"passed\":3}\n{\n  \"a\": 1\n}\n{\"cut";
    let (transcript, log) = read(output);

    assert_eq!(log, output);
    assert!(!transcript.has_answered());
}

#[test]
fn last_words_are_short_and_keep_the_end_of_a_flood() {
    let (transcript, _) = read(&format!("{{\n{}the end", format!("{}\n", "é".repeat(5_000)).repeat(500)));
    let last_words = transcript.last_words();

    assert_eq!(last_words.chars().count(), 1_000);
    assert!(last_words.ends_with("\nthe end"));
}

#[test]
fn a_model_s_name_never_becomes_a_flag() {
    for agent in Agent::ALL {
        let plain = agent.arguments(&turn());
        let mut with_model = agent.arguments(&Turn { model: Some("--yolo x"), ..turn() });

        with_model.retain(|word| !plain.contains(word));
        assert_eq!(with_model, ["--model=--yolo x"]);
    }
}

#[test]
fn the_user_s_flags_come_before_codex_s_subcommand() {
    let arguments = Agent::Codex.arguments(&Turn { resume: Some("id"), extra: &words("--add-dir /cache"), ..turn() });

    assert!(arguments.ends_with(&words("--add-dir /cache resume -- id -")), "{arguments:?}");
}

#[test]
fn each_step_of_the_check_is_allowed_and_nothing_else_of_it() {
    let allowed = |check| {
        let plain = Agent::Gemini.arguments(&turn());
        let mut with_check = Agent::Gemini.arguments(&Turn { check: Some(check), ..turn() });
        with_check.retain(|word| !plain.contains(word));
        with_check
    };
    let rule = |command: &str| OsString::from(format!("--allowed-tools=run_shell_command({command})"));

    assert_eq!(allowed("make lint && make test\n"), [rule("make lint"), rule("make test")]);
    assert_eq!(allowed("sh -c 'a; rm x; b'"), [rule("sh -c 'a; rm x; b'")]);
    assert_eq!(allowed("tox -e a,run_shell_command"), [rule("tox -e")]);
}

#[test]
fn a_typed_command_is_headless_only_in_a_client_s_own_mode() {
    for line in ["codex exec -", "codex -m x exec", "gemini --prompt=go", "claude -p --output-format json"] {
        assert_eq!(headless(&words(line)), Some(words(line)));
    }
    for line in ["claude", "claude -- -p", "codex -p profile", "gemini -i go", "mkdir -p x"] {
        assert_eq!(headless(&words(line)), None, "{line}");
    }
    assert_eq!(
        headless(&words("/bin/claude -p --allowedTools Edit")),
        Some(words("/bin/claude --output-format=stream-json --verbose -p --allowedTools Edit"))
    );
}
