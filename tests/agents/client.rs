//! Stand-ins for an agent client: its hooks, its shell and its MCP server.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// A hook gives up within a second, which a loaded machine would turn into chance.
pub const LONG_TIMEOUT: &str = "--timeout 50s";

/// What the hook of `client` prints for `event`, or null.
#[track_caller]
pub fn hook(machine: &Machine, client: &str, event: Value) -> Value {
    answer(machine.ctl(&format!("hook {client} {LONG_TIMEOUT}")), machine, event)
}

#[track_caller]
fn answer(call: Call, machine: &Machine, mut event: Value) -> Value {
    event.as_object_mut().unwrap().entry("cwd").or_insert(json!(machine.work));
    let ran = call.input(event.to_string()).ok();
    assert_eq!(ran.err, "");
    if ran.out.is_empty() { Value::Null } else { ran.json() }
}

pub fn context(answer: &Value) -> String {
    answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into()
}

#[track_caller]
pub fn assert_holds(text: &str, words: &[&str]) {
    words.iter().for_each(|words| assert!(text.contains(words), "`{words}` is missing from:\n{text}"));
}

/// The board's entry for a session.
#[track_caller]
pub fn listed(machine: &Machine, name: &str) -> Value {
    list(&machine.board()["sessions"]).iter().find(|session| session["name"] == name).cloned().unwrap_or_default()
}

/// The name that a briefing gives its session.
#[track_caller]
pub fn name_in(briefing: &str) -> String {
    let (_, rest) = briefing.split_once("This session is ").unwrap_or_else(|| panic!("no briefing: {briefing}"));
    rest.split('@').next().unwrap().into()
}

/// A session of Claude Code, with a process of its own.
pub struct Claude<'a> {
    machine: &'a Machine,
    pub id: String,
    pub process: Background,
    pub name: String,
    pub briefing: String,
    /// Where it works.
    pub folder: PathBuf,
    /// Its events come from this subagent, unless it is empty.
    pub subagent: &'static str,
}

/// What came of a tool, with all that the model was told.
#[derive(Debug, PartialEq)]
pub enum Used {
    Refused(String),
    Done(String),
}

impl Used {
    #[track_caller]
    pub fn was_refused(self, words: &[&str]) {
        let Self::Refused(told) = self else { panic!("it was not refused: {self:?}") };
        assert_holds(&told, words);
    }

    #[track_caller]
    pub fn was_done(self, words: &[&str]) -> String {
        let Self::Done(told) = self else { panic!("it was refused: {self:?}") };
        assert_holds(&told, words);
        told
    }

    #[track_caller]
    pub fn was_silent(self) {
        assert_eq!(self, Self::Done(String::new()));
    }
}

impl<'a> Claude<'a> {
    #[track_caller]
    pub fn start(machine: &'a Machine, id: &str) -> Self {
        Self::begin(machine, id, "startup")
    }

    #[track_caller]
    pub fn begin(machine: &'a Machine, id: &str, source: &str) -> Self {
        let process = machine.call(&["sleep", "600"]).spawn();
        let (name, briefing, folder) = (String::new(), String::new(), machine.work.clone());
        let mut claude = Self { machine, id: id.into(), process, name, briefing, folder, subagent: "" };
        claude.briefing = context(&claude.event("SessionStart", json!({ "source": source })));
        claude.name = name_in(&claude.briefing);
        claude
    }

    /// `meshctl`, as its shell tool or its hook runs it.
    pub fn shell(&self, line: &str) -> Call {
        let call = self.machine.ctl(line).env("CLAUDE_CODE_SESSION_ID", &self.id);
        call.env("CLAUDE_PID", self.process.pid().to_string())
    }

    #[track_caller]
    pub fn event(&self, name: &str, mut fields: Value) -> Value {
        (fields["hook_event_name"], fields["session_id"]) = (name.into(), self.id.as_str().into());
        fields.as_object_mut().unwrap().entry("cwd").or_insert(json!(self.folder));
        if !self.subagent.is_empty() {
            fields["agent_id"] = self.subagent.into();
        }
        answer(self.shell(&format!("hook claude {LONG_TIMEOUT}")), self.machine, fields)
    }

    #[track_caller]
    pub fn before_write(&self, path: impl AsRef<std::path::Path>) -> Value {
        let input = json!({ "file_path": self.machine.work.join(path), "content": "x" });
        self.event("PreToolUse", json!({ "tool_name": "Write", "tool_input": input }))
    }

    /// The warnings before an edit that goes ahead, without the notices that the node sends in its own time.
    #[track_caller]
    pub fn warnings(&self, path: &str) -> String {
        let answer = self.before_write(path);
        assert!(answer["hookSpecificOutput"]["permissionDecision"].is_null(), "{answer}");
        context(&answer).lines().filter(|line| line.starts_with("meshctl warning: ")).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn refusal(&self, path: impl AsRef<std::path::Path>) -> String {
        let answer = self.before_write(path);
        assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny", "{answer}");
        text(&answer["hookSpecificOutput"]["permissionDecisionReason"])
    }

    /// Uses a tool as the client would: `act` does its work, unless the hook refuses it.
    #[track_caller]
    pub fn tool(&self, mut fields: Value, act: impl FnOnce()) -> Used {
        fields["tool_use_id"] = fastrand::u64(..).to_string().into();
        let before = self.event("PreToolUse", fields.clone());
        if let Some(refusal) = before["hookSpecificOutput"]["permissionDecisionReason"].as_str() {
            return Used::Refused(refusal.to_owned());
        }
        act();
        Used::Done(context(&before) + &context(&self.event("PostToolUse", fields)))
    }

    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Used {
        let file = self.folder.join(path);
        let input = json!({ "file_path": file, "old_string": old, "new_string": new });
        let act = || std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replacen(old, new, 1)).unwrap();
        self.tool(json!({ "tool_name": "Edit", "tool_input": input }), act)
    }

    #[track_caller]
    pub fn bash(&self, command: &str) -> Used {
        let act = || drop(self.machine.sh(command).dir(&self.folder).ok());
        self.tool(json!({ "tool_name": "Bash", "tool_input": { "command": command } }), act)
    }

    #[track_caller]
    pub fn after_tool(&self) -> String {
        context(&self.event("PostToolUse", json!({ "tool_name": "Read" })))
    }
}

/// `meshctl mcp`, spoken to line by line.
pub struct Server {
    child: Child,
    answers: BufReader<ChildStdout>,
    asked: u64,
    /// Sent with each call.
    pub meta: Value,
}

impl Server {
    pub fn start(call: Call, client: &str) -> Self {
        let mut child = call.into_command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut server = Self { child, answers, asked: 0, meta: json!({}) };
        let client = json!({ "name": client, "version": "1" });
        server.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        server.tell(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    pub fn tell(&mut self, message: Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.asked += 1;
        self.tell(json!({ "jsonrpc": "2.0", "id": self.asked, "method": method, "params": params }));
        let mut answers =
            (&mut self.answers).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let answer = answers.find(|answer| answer["id"] == self.asked).unwrap();
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].clone()
    }

    #[track_caller]
    fn outcome(&mut self, tool: &str, arguments: Value, is_error: bool) -> String {
        let result = self.ask("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": self.meta }));
        assert_eq!(result["isError"] == true, is_error, "{result}");
        text(&result["content"][0]["text"])
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.outcome(tool, arguments, false)
    }

    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value) -> String {
        self.outcome(tool, arguments, true)
    }

    /// Closes its input, and returns its exit code.
    pub fn close(mut self) -> Option<i32> {
        self.child.stdin.take();
        eventually(|| self.child.try_wait().unwrap(), Option::is_some).unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
