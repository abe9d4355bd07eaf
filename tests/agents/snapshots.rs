//! Replays each client's events from `snapshots/`, and compares all that the hook prints. `UPDATE_SNAPSHOTS=1`
//! rewrites the files.
//!
//! In them, `<` begins an event, `$` a command of the session `rival`, and `#` a comment. The rest is the outcome.

use serde_json::Value;

use super::client::LONG_TIMEOUT;
use crate::support::*;

#[test]
fn claude_code_events() {
    replay("claude");
}

#[test]
fn codex_events() {
    replay("codex");
}

#[test]
fn gemini_cli_events() {
    replay("gemini");
}

#[test]
fn cursor_events() {
    replay("cursor");
}

fn replay(client: &str) {
    let file = format!("{}/../../tests/agents/snapshots/{client}.txt", env!("CARGO_MANIFEST_DIR"));
    let (expected, studio) = (std::fs::read_to_string(&file).unwrap(), World::new().node("studio"));
    let root = studio.work.display().to_string();
    let mut ids = vec![studio.claim("rival", "-x src/db/ -m 'new \"pool\"'"), studio.claim("rival", "docs/ -m manual")];
    studio.complete_board();
    let (mut seen, mut name) = (String::new(), String::new());
    for line in expected.lines().filter(|line| !line.starts_with(' ')) {
        seen += &format!("{line}\n");
        if let Some(command) = line.strip_prefix("$ meshctl ") {
            let done = studio.by("rival", &command.replace("AGENT", &name)).json();
            ids.extend(done["claim"]["id"].as_str().map(str::to_owned));
        } else if let Some(event) = line.strip_prefix("< ") {
            let ran = studio.ctl(&format!("hook {client} {LONG_TIMEOUT}")).input(event.replace("/repo", &root)).ok();
            let board = studio.board();
            let agents: Vec<_> = list(&board["sessions"]).iter().filter(|session| session["name"] != "rival").collect();
            assert_eq!(agents.len(), 1, "{line}: {board}");
            name = text(&agents[0]["name"]);
            let mut outcome = String::new();
            if !ran.out.is_empty() {
                flatten("", &ran.json(), &mut outcome);
            }
            outcome += format!("  ({} {}", text(&agents[0]["state"]), text(&agents[0]["reason"])).trim_end();
            let outcome = ids.iter().fold(outcome, |outcome, id| outcome.replace(id, "ID"));
            seen += &(timeless(&outcome.replace(&name, "AGENT").replace(&root, "/repo")) + ")\n");
        }
    }
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        return std::fs::write(file, seen).unwrap();
    }
    let difference = seen.lines().zip(expected.lines()).enumerate().find(|(_, (seen, expected))| seen != expected);
    assert!(seen == expected, "{client}.txt differs: {difference:#?}");
}

/// One line a field, and a long text on lines of its own.
fn flatten(path: &str, value: &Value, lines: &mut String) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, field)| flatten(&format!("{path}.{name}"), field, lines));
        }
        Value::String(text) if text.contains('\n') => {
            *lines += &format!("  {path} =\n");
            lines.extend(text.lines().map(|line| format!("    | {line}\n")));
        }
        _ => *lines += &format!("  {} = {value}\n", if path.is_empty() { "." } else { path }),
    }
}

/// Without ages and times of day.
fn timeless(text: &str) -> String {
    let words: Vec<_> = text.split_inclusive([' ', '\n']).collect();
    let is_unit = |word: &&str| matches!(word.trim_end_matches([')', ',', ' ', '\n']), "s" | "min");
    let shown = words.iter().enumerate().map(|(at, word)| match word.trim_end().parse::<u64>() {
        Ok(_) if words.get(at + 1).is_some_and(is_unit) => "N ",
        _ if word.ends_with("Z\n") && word.contains(':') => "TIME\n",
        _ => word,
    });
    shown.collect::<String>().replace("N min", "N s")
}
