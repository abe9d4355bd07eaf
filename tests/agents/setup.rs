use std::fs;

use serde_json::{Value, json};

use super::client::*;
use crate::support::*;

/// Each client, its file of hooks, and its event before an edit with a tool that edits.
const CLIENTS: [(&str, &str, &str, &str); 4] = [
    ("claude", ".claude/settings.json", "PreToolUse", "Write"),
    ("codex", ".codex/hooks.json", "PreToolUse", "apply_patch"),
    ("gemini", ".gemini/settings.json", "BeforeTool", "write_file"),
    ("cursor", ".cursor/hooks.json", "preToolUse", "Write"),
];

const THEIR_SETTINGS: &str = r#"{
  // ours, not meshctl's
  "permissions": { "allow": ["Bash(ls:*)"], "limit": 1.50, "note": "caf\u00e9" },
  "hooks": {
    "PreToolUse": [
      {
        "matcher": "Bash",
        "hooks": [{ "type": "command", "command": "lint && meshctl hook claude" }]
      }
    ]
  },
  "mcpServers": {
    "other": { "command": "other", "env": { "KEY": "secret" } }
  }
}
"#;

fn read(machine: &Machine, file: &str) -> String {
    fs::read_to_string(machine.work.join(file)).unwrap()
}

#[test]
fn setup_installs_commands_that_work_repeats_and_removes_every_trace() {
    let studio = World::new().node("studio");
    studio.claim("rival", "-x src/");
    let changes = || studio.sh("git status --porcelain --ignored; ls -A").ok().out;
    let clean = changes();
    for (client, file, event, tool) in CLIENTS {
        studio
            .ctl(&format!("setup {client} --dry-run"))
            .ok()
            .says("would create")
            .says(&format!("meshctl hook {client}"));
        assert_eq!(changes(), clean);
        assert_eq!(studio.ctl(&format!("setup {client}")).dir("src").json()["changed"], true);
        assert_eq!(studio.ctl(&format!("setup {client}")).json()["changed"], false);

        let entry = serde_json::from_str::<Value>(&read(&studio, file)).unwrap()["hooks"][event][0].clone();
        let command = text(if client == "cursor" { &entry["command"] } else { &entry["hooks"][0]["command"] });
        let input = json!({ "file_path": "src/lib.rs", "command": "*** Update File: src/lib.rs" });
        let edit = json!({ "hook_event_name": event, "session_id": "s", "tool_name": tool, "tool_input": input });
        let run = || studio.call(&["/bin/sh", "-c", &command]).input(edit.to_string());
        eventually(|| run().ok().out, |answer| answer.contains("\"deny\"") && answer.contains("held by rival"));

        let harmless = if client == "cursor" { "{}\n" } else { "" };
        studio.sh(r#"mkdir -p ../bare && ln -sf "$(command -v cat)" ../bare && rm -f ../bare/meshctl"#).ok();
        let teammate = || run().env("PATH", studio.work.join("../bare")).ok();
        assert_eq!((teammate().out.as_str(), teammate().err.as_str()), (harmless, ""));
        studio.sh(r"printf '#!/bin/sh\nexit 2\n' > ../bare/meshctl && chmod +x ../bare/meshctl").ok();
        assert_eq!(teammate().out, harmless, "a meshctl that lacks the command blocks nothing");

        studio.ctl(&format!("setup {client} --remove")).ok();
        assert_eq!(changes(), clean);
        studio.ctl(&format!("setup {client} --remove")).ok().says("nothing to remove");
    }
}

#[test]
fn settings_keep_their_comments_line_ends_and_indentation_and_come_back_byte_for_byte() {
    let studio = World::new().machine("studio");
    let saved = [
        THEIR_SETTINGS.to_owned(),
        THEIR_SETTINGS.replace('\n', "\r\n"),
        format!("\u{feff}{THEIR_SETTINGS}"),
        THEIR_SETTINGS.replace("  ", "\t"),
        THEIR_SETTINGS.replace("  }\n}\n", "  },\n}"),
    ];
    for (client, file, ..) in [CLIENTS[0], CLIENTS[2]] {
        for before in &saved {
            studio.write(file, before);
            let shown = studio.ctl(&format!("setup {client} --dry-run")).ok().out;
            assert!(client == "gemini" || !shown.contains("permissions"), "{shown}");
            studio.ctl(&format!("setup {client}")).ok();
            let after = read(&studio, file);
            assert_holds(&after, &["// ours", "1.50", "caf\\u00e9", "lint && meshctl", "SessionStart"]);
            assert_eq!(after.matches("\r\n").count() == after.matches('\n').count(), before.contains('\r'));
            studio.ctl(&format!("setup {client} --remove")).ok();
            assert_eq!(read(&studio, file), *before);
        }
    }
    let config = "# mine\nmodel = \"m\" # fast\n\n[mcp_servers.other]\ncommand = \"other\"\n\n[tui]\nx = 1\n# last\n";
    for before in [config, &config.replace('\n', "\r\n"), &format!("\u{feff}{config}"), "model = \"m\"\n", "# empty\n"]
    {
        studio.write(".codex/config.toml", before);
        studio.ctl("setup codex").ok();
        assert_holds(&read(&studio, ".codex/config.toml"), &["[mcp_servers.mesh]", "args = [\"mcp\"]"]);
        studio.ctl("setup codex --remove").ok();
        assert_eq!(read(&studio, ".codex/config.toml"), before);
    }
}

#[test]
fn a_file_that_cannot_be_edited_is_named_and_no_file_changes() {
    let studio = World::new().machine("studio");
    let faults: [(&[u8], &str); 6] = [
        (b"{\n\"mcpServers\": {\n", "line"),
        (b"[]", "does not hold a JSON object"),
        (b"{\"mcpServers\": []}", "`mcpServers` is not an object"),
        (b"{\"mcpServers\": {}, \"mcpServers\": {}}", "twice"),
        (b"{\"mcpServers\": {\"mesh\": {\"command\": \"blender\"}}}", "that is not meshctl"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
    ];
    for (content, cause) in faults {
        studio.write(".mcp.json", content);
        studio.ctl("setup claude").exits(1).says(".mcp.json").says(cause);
        assert_eq!(fs::read(studio.work.join(".mcp.json")).unwrap(), content);
        assert!(!studio.work.join(".claude").exists());
    }
    studio.write(".codex/config.toml", "a = 1\nb = \n");
    studio.ctl("setup codex").exits(1).says("line 2");
    studio.ctl("setup claude").dir("..").exits(1).says("--user");
}

#[test]
fn user_settings_keep_their_links_and_modes_and_what_was_written_by_hand_is_respected() {
    let studio = World::new().machine("studio");
    let by_hand =
        json!({ "hooks": { "PreToolUse": [{ "matcher": "Edit", "hooks": [{ "command": "meshctl hook claude" }] }] } });
    let server = json!({ "mcpServers": { "team": { "command": "/opt/meshctl", "args": ["mcp"] } } }).to_string();
    studio.write("../dotfiles/settings.json", by_hand.to_string());
    studio.write("../.claude.json", &server);
    studio.sh("cd .. && mkdir .claude && ln -s ../dotfiles/settings.json .claude && chmod 640 dotfiles/*").ok();
    studio.ctl("setup claude --user").dir("..").ok();
    let settings: Value = serde_json::from_str(&read(&studio, "../dotfiles/settings.json")).unwrap();
    assert_eq!(list(&settings["hooks"]["PreToolUse"]).len(), 1);
    assert!(settings["hooks"]["PreToolUse"][0]["matcher"].is_null() && settings["permissions"].is_null());
    assert_eq!(read(&studio, "../.claude.json"), server);
    studio.ctl("setup claude --user --remove").ok();
    studio.sh("test -L ../.claude/settings.json && ls -l ../dotfiles").ok().says("-rw-r-----");
    assert_eq!(read(&studio, "../dotfiles/settings.json"), "{}\n");

    studio.ctl("setup codex --user").env("CODEX_HOME", studio.work.join("../elsewhere")).ok().says("/hooks");
    assert_holds(&read(&studio, "../elsewhere/config.toml"), &["[mcp_servers.mesh]"]);
    assert_eq!(studio.sh("git status --porcelain").ok().out, "");
}

#[test]
fn what_a_user_added_to_meshctls_own_entries_is_kept_in_a_copy() {
    let studio = World::new().machine("studio");
    studio.sh("meshctl setup claude && meshctl setup codex && meshctl setup cursor").ok();
    studio.ctl("setup cursor --remove").ok();
    assert!(!studio.home.join("replaced").exists(), "entries as setup wrote them need no copy");

    let edits = [
        ("claude", ".mcp.json", r#""command""#, r#""env": { "MESH_HOME": "precious" }, "command""#),
        ("claude", ".claude/settings.json", r#""timeout""#, r#"/* precious */ "timeout""#),
        ("codex", ".codex/config.toml", "args =", "cwd = \"precious\"\nargs ="),
    ];
    for (client, file, ours, edited) in edits {
        studio.ctl(&format!("setup {client}")).ok();
        let before = read(&studio, file).replacen(ours, edited, 1);
        studio.write(file, &before);

        let notes = studio.ctl(&format!("setup {client} --remove")).json()["notes"].clone();
        let note = text(&notes[0]);
        let (_, copy) = note.split_once("is kept in ").unwrap();
        assert_eq!(fs::read_to_string(copy).unwrap(), before);
    }
}
