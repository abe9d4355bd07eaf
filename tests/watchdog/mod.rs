//! Duties, nudges and nights.

mod doctor;
mod duties;
mod limits;
mod night;
mod nudge;

use serde_json::Value;

use crate::agents::client::listed;
use crate::support::tmux::Tmux;
use crate::support::*;

/// An agent client that shows a prompt, sends Claude Code's events, and logs what is typed and what its model is told.
const AGENT: &str = r#"
    export CLAUDE_PID=$$ CLAUDE_CODE_SESSION_ID=$1 MESH_SESSION=$1
    hook() {
        printf '{"session_id":"%s","hook_event_name":"%s"%s}' "$MESH_SESSION" "$1" "$2" |
            meshctl hook claude --timeout 50s >> "$HOME/$MESH_SESSION.told"
    }
    echo $$ > "$HOME/$1.pid"; : > "$HOME/$1.typed"
    hook SessionStart
    while printf '\n> '; read -r line; do
        echo "$line" >> "$HOME/$1.typed"
        if [ "$line" = /clear ]; then hook SessionStart ',"source":"clear"'; continue; fi
        hook UserPromptSubmit
        case $line in
        tool) hook PreToolUse ',"tool_name":"Bash"'; read -r line; hook PostToolUse ;;
        compact) hook SessionStart ',"source":"compact"' ;;
        ask) hook Notification ',"notification_type":"permission_prompt"'; continue ;;
        limit) hook StopFailure "$(cat "$HOME/failure")"; continue ;;
        meshctl:* | work) read -r line ;;
        esac
        hook Stop ',"stop_hook_active":true'
    done"#;

/// One such agent, in a window of its own. A nudge, or `work`, keeps it working until the next line.
struct Agent<'a> {
    machine: &'a Machine,
    tmux: &'a Tmux<'a>,
    name: &'static str,
}

impl<'a> Agent<'a> {
    fn start(machine: &'a Machine, tmux: &'a Tmux<'a>, name: &'static str, director: &str) -> Self {
        machine.write("../agent", AGENT);
        let line = format!("bash \"$HOME/agent\" {name}");
        tmux.call(&["new-window", "-d", "-n", name, "-e", &format!("MESH_DIRECTOR={director}"), "bash", "--norc"]).ok();
        let agent = Self { machine, tmux, name };
        agent.enter(&line);
        agent.is("idle");
        agent
    }

    fn tmux(&self, command: &str, words: &[&str]) -> String {
        self.tmux.call(&[&[command, "-t", &format!(":{}", self.name)], words].concat()).ok().out
    }

    fn enter(&self, line: &str) {
        self.tmux("send-keys", &[line, "Enter"]);
    }

    /// When idle, also waits for its prompt.
    #[track_caller]
    fn is(&self, state: &str) -> Value {
        let session = eventually(|| listed(self.machine, self.name), |session| session["state"] == state);
        until(|| state != "idle" || self.tmux("capture-pane", &["-p"]).trim_end().ends_with("\n>"));
        session
    }

    fn log(&self, kind: &str) -> String {
        std::fs::read_to_string(self.machine.work.join(format!("../{}.{kind}", self.name))).unwrap()
    }

    fn nudges(&self) -> usize {
        self.log("typed").matches("meshctl: read your messages").count()
    }

    fn kill(&self) {
        signal(self.log("pid").trim().parse().unwrap(), rustix::process::Signal::KILL);
    }
}

/// The events of one kind on a machine, in order.
fn events(machine: &Machine, kind: &str) -> Vec<Value> {
    let all = machine.ctl("events --json").ok().out;
    all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|event| event["kind"] == kind).collect()
}

fn lines_of(machine: &Machine, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(machine.work.join("..").join(file)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}
