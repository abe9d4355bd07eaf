//! Typing a line into a session's tmux pane, and each case in which that would reach someone else.

use std::process::Stdio;
use std::time::Duration;

use mesh_core::ids::Process;
use mesh_core::lifetime::Liveness;
use mesh_core::watchdog::prompt;
use mesh_os::process;
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

const FACTS: &str =
    "#{pane_pid} #{pane_in_mode} #{pane_synchronized} #{pane_input_off} #{cursor_flag} #{cursor_x} #{cursor_y}";
/// Judged by tmux in the same step as the keys are sent.
const IS_PLAIN: &str = "#{==:#{pane_in_mode}#{pane_synchronized},00}";
/// Clients take an Enter that comes right behind text for part of a paste.
const BEFORE_ENTER: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    socket: String,
    id: String,
    /// Where the session found its programs; a service manager gives the node few.
    path: String,
}

impl Pane {
    /// From the `TMUX`, `TMUX_PANE` and `PATH` of a session on this machine.
    pub fn read(terminal: &mesh_proto::Terminal) -> Option<Self> {
        let socket = terminal.tmux.rsplitn(3, ',').nth(2)?.to_owned();
        terminal.pane.strip_prefix('%')?.parse::<u32>().ok()?;
        Some(Self { socket, id: terminal.pane.clone(), path: terminal.path.clone() })
    }

    async fn tmux(&self, words: &[&str]) -> Result<String, String> {
        let mut command = Command::new("tmux");
        mesh_os::descriptors::restore_limit_in(command.as_std_mut());
        command
            .env("PATH", &self.path)
            .args(["-u", "-S", &self.socket])
            .args(words)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = timeout(Duration::from_secs(3), command.output()).await.map_err(|_| "tmux did not answer")?;
        let output = output.map_err(|error| format!("tmux could not be started: {error}"))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(format!("its pane is gone ({})", String::from_utf8_lossy(&output.stderr).trim())),
        }
    }

    /// Types `line`, which must hold no quote, and Enter. The prompt has `patience` to become empty.
    pub async fn enter(
        &self,
        line: &'static str,
        owner: &Process,
        others: &[Process],
        patience: Duration,
    ) -> Result<(), String> {
        let deadline = Instant::now() + patience;
        while !self.has_empty_prompt(owner, others).await? {
            if Instant::now() >= deadline {
                return Err("its prompt is not empty, so someone may be typing there".into());
            }
            sleep(BEFORE_ENTER).await;
        }
        self.send(&format!("-l '{line}'")).await?;
        sleep(BEFORE_ENTER).await;
        self.has_empty_prompt(owner, others).await?;
        self.send("Enter").await
    }

    async fn send(&self, keys: &str) -> Result<(), String> {
        let send = format!("send-keys -t {} {keys}", self.id);
        let said =
            self.tmux(&["if-shell", "-F", "-t", &self.id, IS_PLAIN, &send, "display-message -p refused"]).await?;
        if said.is_empty() { Ok(()) } else { Err("someone began to use its pane".into()) }
    }

    /// An error if the pane is not `owner`'s to type in.
    async fn has_empty_prompt(&self, owner: &Process, others: &[Process]) -> Result<bool, String> {
        let shown = self
            .tmux(&["display-message", "-p", "-t", &self.id, FACTS, ";", "capture-pane", "-p", "-e", "-t", &self.id])
            .await?;
        let (facts, screen) = shown.split_once('\n').unwrap_or_default();
        let facts: Vec<usize> = facts.split(' ').map_while(|fact| fact.parse().ok()).collect();
        let [shell, in_mode, synchronized, input_off, has_cursor, column, row] = facts[..] else {
            return Err("its pane is gone".into());
        };
        let lineage: Vec<_> = process::lineage(owner.pid).map(|(pid, _)| pid).collect();
        let inside = lineage.iter().position(|pid| *pid as usize == shell).map(|end| &lineage[..=end]);
        // A session that another one started shares that one's pane, but not its prompt.
        let is_alone =
            |inside: &[u32]| !others.iter().any(|other| inside.contains(&other.pid) && process::is_alive(other));
        let refusal = match () {
            () if process::liveness(owner) != Liveness::Alive || !inside.is_some_and(is_alone) => {
                "its pane no longer belongs to it alone"
            }
            () if !process::is_in_foreground(owner.pid) => "it is not in the foreground of its pane",
            () if in_mode != 0 => "its pane is in copy mode",
            () if synchronized != 0 => "its pane is synchronized with others",
            () if input_off != 0 => "its pane takes no input",
            () => return Ok(prompt::is_empty(screen, (has_cursor != 0).then_some((column, row)))),
        };
        Err(refusal.into())
    }
}
