use serde_json::json;

use super::client::*;
use crate::support::*;

fn holders(machine: &Machine) -> Vec<String> {
    each(&machine.board()["claims"], "session")
}

#[test]
fn the_shell_the_hooks_and_the_server_stay_one_session_through_a_clear() {
    let studio = World::new().node("studio");
    let (mut claude, neighbour) = (Claude::start(&studio, "s-1"), Claude::start(&studio, "s-2"));
    // Its parent is not the client's process, as under a wrapper.
    let mut server = Server::start(studio.ctl("mcp").env("CLAUDE_CODE_SESSION_ID", "s-1"), "claude-code");
    server.call("claim", json!({ "paths": ["src/"], "exclusive": true }));
    claude.event("SessionEnd", json!({ "reason": "clear" }));
    claude.id = "s-3".into();
    let briefing = context(&claude.event("SessionStart", json!({ "source": "clear" })));
    assert_holds(&briefing, &[&format!("This session is {}@studio", claude.name), "This session has:\n- src/ (claim"]);
    claude.shell("claim -x docs/").ok();
    server.call("claim", json!({ "paths": ["README.md"], "exclusive": true }));
    assert_eq!(holders(&studio), [claude.name.as_str(); 3]);
    assert_eq!(claude.warnings("README.md"), "");
    neighbour.refusal("README.md");
    assert_holds(&server.call("release", json!({ "paths": ["docs/"] })), &["released: docs/"]);
    drop(claude);
    eventually(|| holders(&studio), Vec::is_empty);
}

#[test]
fn a_server_that_was_given_another_id_is_known_by_its_clients_process() {
    let studio = World::new().node("studio");
    let mut server = Server::start(studio.ctl("mcp").env("CLAUDE_CODE_SESSION_ID", "unused"), "claude-code");
    let start = json!({ "hook_event_name": "SessionStart", "session_id": "s-1", "source": "resume" }).to_string();
    let hook = studio.ctl(&format!("hook claude {LONG_TIMEOUT}")).env("CLAUDE_PID", std::process::id().to_string());
    let name = name_in(&context(&hook.input(start).ok().json()));
    server.call("claim", json!({ "paths": ["src/"] }));
    assert_eq!(holders(&studio), [name]);
}

#[test]
fn the_other_clients_shells_and_servers_find_the_session_of_their_hooks() {
    let studio = World::new().node("studio");
    let start = |client: &str, id: &str| {
        let event = json!({ "hook_event_name": "SessionStart", "session_id": id, "source": "startup" });
        name_in(&hook(&studio, client, event).to_string())
    };
    let claimant = |call: Call| text(&call.json()["claim"]["session"]);
    let served = |server: &mut Server| name_in(&server.call("board", json!({})));

    let (first, second) = (start("codex", "x-1"), start("codex", "x-2"));
    assert_ne!(first, second, "one process of Codex hosts several sessions");
    hook(&studio, "codex", json!({ "hook_event_name": "SubagentStart", "session_id": "x-1", "agent_id": "x-9" }));
    for (thread, name) in [("x-1", &first), ("x-2", &second), ("x-9", &first)] {
        assert_eq!(claimant(studio.ctl("claim a").env("CODEX_THREAD_ID", thread)), *name);
    }
    let mut server = Server::start(studio.ctl("mcp"), "codex-mcp-client");
    server.meta = json!({ "x-codex-turn-metadata": { "session_id": "x-2" } });
    assert_eq!(served(&mut server), second);

    let gemini = start("gemini", "g-1");
    assert_eq!(served(&mut Server::start(studio.ctl("mcp"), "gemini-cli-mcp-client")), gemini);
    let through_a_program = studio.sh("echo b | xargs meshctl claim --json").env("GEMINI_CLI", "1");
    assert_eq!(through_a_program.ok().json()["claim"]["session"], gemini.as_str());

    let mut server = Server::start(studio.ctl("mcp"), "cursor-vscode");
    for conversation in ["c-1", "c-2", "c-1"] {
        let name = start("cursor", conversation);
        assert_eq!(claimant(studio.ctl("claim c").env("CURSOR_AGENT", "1")), name);
        assert_eq!(served(&mut server), name);
    }
    assert_eq!(list(&studio.board()["sessions"]).len(), 5);
}

#[test]
fn a_session_releases_at_its_end_and_a_resumed_one_gets_back_what_is_still_free() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    for words in ["-x src/ -m parser", "-x docs/", "tests/"] {
        claude.shell(&format!("claim {words}")).ok();
    }
    claude.event("SessionEnd", json!({ "reason": "prompt_input_exit" }));
    assert_eq!(listed(&studio, &claude.name)["state"], "dead");
    eventually(|| holders(&studio), Vec::is_empty);
    studio.claim("rival", "-x docs/");

    let resumed = Claude::begin(&studio, "s-1", "resume");
    assert_eq!(resumed.name, claude.name);
    assert_holds(
        &resumed.briefing,
        &["exclusive, held), intent \"parser\"", "- tests/ (claim", "is now held by rival@studio"],
    );
    assert_eq!(holders(&studio), [&claude.name, &claude.name, "rival"]);
    drop(claude);
    studio.by("rival", "claim -x src/").exits(3);
    assert_ne!(Claude::begin(&studio, "s-1", "resume").name, resumed.name, "a second process is a second worker");
}

#[test]
fn a_session_that_died_with_its_machine_resumes_with_its_claims() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    claude.shell("claim -x src/").ok();
    studio.ctl("down").ok();
    let name = claude.name.clone();
    drop(claude);
    let resumed = Claude::begin(&studio, "s-1", "resume");
    assert_eq!(resumed.name, name);
    assert_holds(&resumed.briefing, &["This session has:\n- src/ (claim"]);
    eventually(|| each(&studio.board()["claims"], "state"), |states| states == &["held"]);
    studio.by("rival", "claim -x src/").exits(3);
}

#[test]
fn an_agent_that_acts_once_as_another_session_does_not_take_it_along_when_it_ends() {
    let studio = World::new().node("studio");
    let (visitor, neighbour) = (Claude::start(&studio, "s-1"), Claude::start(&studio, "s-2"));
    studio.claim("person", "-x src/");
    neighbour.shell("claim -x docs/").ok();
    for session in ["person", &neighbour.name] {
        visitor.shell("board").session(session).ok();
    }
    visitor.shell("claim -x its-own/").session("chosen").ok();
    drop(visitor);
    eventually(|| holders(&studio), |holders| !holders.contains(&"chosen".into()));
    assert_eq!(holders(&studio), [&neighbour.name, "person"]);
}

#[test]
fn a_claim_that_was_taken_away_is_news_at_the_next_event() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    claude.shell("claim -x src/").ok();
    studio.by("rival", "release src/ --force -m 'it blocks the release'").ok();
    let told = eventually(|| claude.after_tool(), |told| !told.is_empty());
    assert_holds(&told, &["from meshctl", "src/", "rival@studio", "it blocks the release"]);
    assert_eq!(claude.after_tool(), "");
}

#[test]
fn a_briefing_keeps_its_size_and_begins_with_the_nearest_work() {
    let studio = World::new().node("studio");
    let claude = Claude::start(&studio, "s-1");
    claude.shell("claim src/db/pool.rs").ok();
    studio.claim("near", "src/db/schema.rs");
    let intent = "é".repeat(2_000);
    for n in 0..20 {
        studio.claim(&format!("far-{n}"), &format!("--no-scan far/{n} -m {intent}"));
        studio.by("near", &format!("send {} {}", claude.name, "ü".repeat(200))).ok();
    }
    let briefing = context(&claude.event("SessionStart", json!({ "source": "compact" })));
    assert!(briefing.len() <= 6_000, "{}", briefing.len());
    assert_holds(
        &briefing,
        &["nearest first:\n- src/db/schema.rs", "more; see `meshctl board`", "> üü", "did not fit"],
    );
}
