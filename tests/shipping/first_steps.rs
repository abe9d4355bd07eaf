//! `meshctl init`, and `meshctl` alone.

use std::fs;

use serde_json::{Value, json};

use super::fake_program;
use crate::support::tmux::Tmux;
use crate::support::*;

/// A JavaScript project with secrets and a series, on a machine that has Claude Code and Codex.
fn project(world: &World) -> Machine {
    let mut machine = world.machine("alone");
    machine.environment.push(("PATH".into(), world.path_without_agent_clients()));
    ["claude", "codex"].iter().for_each(|client| fake_program(world, client, "exit 64"));
    let files = [
        ("package.json", "\u{feff}{\r\n\"scripts\": {\"test\": \"vitest run\"}\r\n}\r\n"),
        ("package-lock.json", "{}"),
        (".gitignore", ".env*\nnode_modules/\n"),
        (".env", ""),
        (".env.PROD", ""),
        ("deploy/production/README", ""),
        ("deploy/production/.env", ""),
        ("web/index.js", ""),
        ("web/.env.local", ""),
        ("node_modules/x/.env", ""),
        ("docs/adr/0001-a.md", ""),
    ];
    files.iter().for_each(|(path, content)| machine.write(path, content));
    machine
}

fn settings(machine: &Machine) -> String {
    fs::read_to_string(machine.work.join(".mesh.toml")).unwrap_or_default()
}

const TOOLING: [&str; 2] =
    ["check = \"npm test\"\n", "[worktree]\ncopy = [\".env\", \"web/.env.local\"]\nsetup = \"npm ci\"\n"];

#[test]
fn without_a_terminal_init_writes_no_guess_and_installs_nothing() {
    let alone = project(&World::new());
    let preview = alone.ctl("init --dry-run").ok().says("would write:").says("npm test");
    assert_eq!(settings(&alone), "", "{preview:?}");

    alone
        .ctl("init")
        .input("y\ny\ny\n")
        .ok()
        .says(r#"add: check = "npm test""#)
        .says(r#"under [worktree], add: copy = [".env","web/.env.local"]"#)
        .says("`meshctl setup git`")
        .says("`meshctl setup codex`");
    let written = settings(&alone);
    assert!(
        written.contains("[series.adr]") && !written.contains("check") && !written.contains("worktree"),
        "{written}"
    );
    assert_eq!(alone.ctl("init").json()["hooks_missing"], json!(["git", "claude", "codex"]));
    assert_eq!(alone.pid(), None);
}

#[test]
fn on_a_terminal_init_shows_what_it_would_add_and_does_only_what_is_accepted() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux"]) else { return };
    let alone = project(&world);
    let terminal = Tmux::start(
        &alone,
        "meshctl init; echo \"stopped with $?\"; meshctl init; echo 'first ended'; meshctl init; echo 'second ended'; read x",
    );

    assert!(terminal.shows("Write it?").contains("npm ci"));
    terminal.enter("y");
    terminal.shows("Install git hooks");
    terminal.press("C-d");
    terminal.shows("stopped with 1");
    // The terminal keeps each line until it is asked for.
    ["n", "n", "n", "n"].iter().for_each(|answer| terminal.enter(answer));
    terminal.shows("first ended");
    assert_eq!(settings(&alone), "");

    ["", "what?", "y", "Yes", "no"].iter().for_each(|answer| terminal.enter(answer));
    terminal.shows("second ended");
    let written = settings(&alone);
    assert!(TOOLING.iter().all(|lines| written.contains(lines)), "{written}");
    let again = alone.ctl("init").json();
    assert_eq!((&again["changed"], &again["hooks_missing"]), (&json!(false), &json!(["codex"])));
}

#[test]
fn init_with_yes_keeps_the_users_settings_and_goes_on_past_a_client_that_fails() {
    let alone = project(&World::new());
    alone.write(".mesh.toml", "# ours\ncheck = \"make ci\"\nworktree = { link = [\"data\"] }\n");
    alone.write(".claude/settings.json", "{ broken");

    let done = alone.ctl("init --yes").json_exits(1);
    assert_eq!((&done["hooks_installed"], &done["hooks_missing"]), (&json!(["git", "codex"]), &json!(["claude"])));
    assert_eq!(each(&done["errors"], "code"), ["bad_settings"]);
    let written = settings(&alone);
    assert!(
        ["# ours\ncheck = \"make ci\"\n", "[\"data\"]", "\"npm ci\""].iter().all(|kept| written.contains(kept)),
        "{written}"
    );
    assert_eq!(alone.ctl("init").json()["tooling"], json!({ "check": null, "setup": null, "copy": [] }));
}

#[test]
fn the_check_and_the_setup_follow_the_projects_own_tools() {
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let tested = r#"{"scripts": {"test": "jest"}}"#;
    let cases: [(&[(&str, &str)], Value); 10] = [
        (&[], json!([null, null])),
        (&[("package.json", placeholder), ("yarn.lock", "")], json!([null, "yarn install --frozen-lockfile"])),
        (&[("package.json", "not JSON"), ("go.mod", "")], json!(["go test ./...", null])),
        (
            &[("pyproject.toml", "[tool.pytest]"), ("uv.lock", "")],
            json!(["uv run python -m pytest", "uv sync --locked"]),
        ),
        (&[("Makefile", "test := 1\n.PHONY: check\nlint check: all\r\n"), ("go.mod", "")], json!(["make check", null])),
        (&[("manage.py", "")], json!(["python3 manage.py test", null])),
        (
            &[("requirements.txt", "pytest")],
            json!([
                ".venv/bin/python -m pytest",
                "python3 -m venv .venv && .venv/bin/pip install -q -r requirements.txt"
            ]),
        ),
        (&[("justfile", "# test: no\nlint test:\ncheck *args:\n")], json!(["just check", null])),
        (
            &[("package.json", tested), ("package-lock.json", ""), (".gitignore", "*-lock.json")],
            json!(["npm test", "npm install --no-package-lock"]),
        ),
        (
            &[("package.json", tested), ("pnpm-lock.yaml", ""), ("Cargo.toml", "")],
            json!(["pnpm test && cargo test --workspace", "pnpm install --frozen-lockfile"]),
        ),
    ];
    let alone = World::new().machine("alone");
    alone.sh("git remote remove origin; git switch -qc feature").ok();
    alone.ctl("init --dry-run").ok().says("no check was found").says("if work lands on main");
    for (files, expected) in cases {
        files.iter().for_each(|(path, content)| alone.write(path, content));
        let tooling = &alone.ctl("init --dry-run").json()["tooling"];
        assert_eq!(json!([tooling["check"], tooling["setup"]]), expected, "{files:?}");
        alone.sh("git clean -qfdx").ok();
    }
}

#[test]
fn meshctl_alone_leads_from_an_empty_folder_to_the_morning_and_starts_no_node() {
    let world = World::new();
    let alone = project(&world);
    let next = |machine: &Machine| text(&machine.ctl("").json()["next"]["command"]);
    alone.ctl("").dir("..").ok().says("repository  none here").says("next: meshctl demo");
    alone.ctl("").ok().says("work, on branch main; not set up").says("next: meshctl init");
    alone.ctl("init").ok();
    assert_eq!(next(&alone), "meshctl setup claude");
    alone.ctl("init --yes").ok();
    assert_eq!(next(&alone), "git add .mesh.toml && git commit && git push");
    alone.sh("git add .; git commit -qm all; git push -q; meshctl down").ok();
    assert_eq!(next(&alone), "meshctl board");
    assert_eq!(alone.pid(), None);

    let alone = alone.started("");
    alone.sh("git worktree add -q ../other; echo ours >README.md; echo theirs >../other/README.md").ok();
    eventually(|| alone.ctl("").ok().out, |said| said.contains("git would not merge your changes to README.md"));
    alone.sh("git worktree remove --force ../other").ok();
    eventually(|| next(&alone), |next| next == "meshctl land");
    alone.sh("git checkout -q .").ok();
    eventually(|| next(&alone), |next| next.starts_with("meshctl task add"));
    alone.add_task("Parse");
    assert_eq!(next(&alone), "meshctl supervise --agent claude --land");
    alone.ctl("task ask 1 why").ok();
    alone.ctl("").ok().says("1 open, 1 waiting for you").says("next: meshctl report");
}

#[test]
fn meshctl_alone_says_when_its_view_is_incomplete() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.ctl("down").ok();
    let said = eventually(|| studio.ctl("").ok(), |said| said.out.contains("next: meshctl doctor"));
    said.says("INCOMPLETE 1/2 up").says("incomplete: laptop has not been heard from");
}
