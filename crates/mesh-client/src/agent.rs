//! Which agent client, if any, this process works for.

use mesh_os::process::ancestors;
use mesh_proto::Agent;

use crate::client::variable;

/// Shells and other wrappers that may lie between an agent client and the command that it runs.
const WRAPPER_PROGRAMS: [&str; 12] =
    ["sh", "bash", "dash", "zsh", "fish", "env", "timeout", "nice", "git", "meshctl", "sandbox-exec", "bwrap"];

/// The agent whose shell tool this is.
pub fn from_env() -> Option<Agent> {
    let claude = variable("CLAUDE_CODE_SESSION_ID").or_else(|| claude_pid().map(|_| String::new()));
    let claude = claude.map(|id| Agent { pid: claude_pid().unwrap_or(0), ..without_process("claude", id) });
    let other = codex_id()
        .map(|id| without_process("codex", id))
        .or_else(|| variable("GEMINI_SESSION_ID").map(|id| without_process("gemini", id)))
        .or_else(|| variable("GEMINI_CLI").map(|_| started_by("gemini", String::new())))
        .or_else(|| variable("CURSOR_AGENT").map(|_| without_process("cursor", String::new())));
    match (claude, other) {
        (Some(claude), Some(other)) => Some(if runs_inside(&other, &claude) { other } else { claude }),
        (claude, other) => claude.or(other),
    }
}

/// When one agent client runs another, the inner one inherits both sets of variables. Only the process tree tells which
/// is inner.
fn runs_inside(other: &Agent, claude: &Agent) -> bool {
    let mut between = ancestors().take_while(|(pid, _)| *pid != claude.pid);
    claude.pid != 0 && between.any(|(_, name)| name.starts_with(&other.client) || name == "node")
}

/// The agent whose hook this is, given the id in its event.
pub fn of_hook(client: &str, id: String) -> Agent {
    match claude_pid().filter(|_| client == "claude") {
        Some(pid) => Agent { pid, ..without_process(client, id) },
        None => started_by(client, id),
    }
}

/// The agent whose MCP server this is, given what the client calls itself and the session id in its request.
pub fn of_server(introduced_as: &str, stated_id: Option<String>) -> Agent {
    let is = |client| introduced_as.to_lowercase().contains(client);
    let claude_id = variable("CLAUDE_CODE_SESSION_ID");
    if is("codex") || stated_id.is_some() {
        started_by("codex", stated_id.or_else(codex_id).unwrap_or_default())
    } else if is("gemini") {
        started_by("gemini", String::new())
    } else if is("cursor") {
        // The editor starts its servers and its hooks from different processes.
        without_process("cursor", String::new())
    } else if is("claude") || claude_id.is_some() {
        // `CLAUDE_PID` is not set for servers, so one that is found here belongs to an outer session.
        started_by("claude", claude_id.unwrap_or_default())
    } else if let Some(agent) = from_env() {
        agent
    } else {
        let started = mesh_os::process::identify(std::process::id()).map_or(0, |server| server.started);
        started_by("agent", format!("{}/{started}", std::process::id()))
    }
}

/// A subagent of Codex has a thread of its own, within its parent's session.
fn codex_id() -> Option<String> {
    variable("CODEX_SESSION_ID").or_else(|| variable("CODEX_THREAD_ID"))
}

fn claude_pid() -> Option<u32> {
    variable("CLAUDE_PID")?.parse().ok()
}

fn without_process(client: &str, id: String) -> Agent {
    Agent { client: client.into(), id, ..Agent::default() }
}

/// The agent that started this process, where the client does not say which process it is.
fn started_by(client: &str, id: String) -> Agent {
    let mut above = ancestors().filter(|(_, name)| !WRAPPER_PROGRAMS.contains(&name.as_str())).map(|(pid, _)| pid);
    let pid = above.next().unwrap_or(0);
    let ancestors = if id.is_empty() { above.collect() } else { Vec::new() };
    Agent { pid, ancestors, shared_process: true, ..without_process(client, id) }
}
