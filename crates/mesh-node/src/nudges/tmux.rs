//! Typing a line into a session's tmux pane, and each case in which that would reach someone else.

use std::process::Stdio;
use std::time::Duration;

use mesh_core::ids::Process;
use mesh_core::lifetime::Liveness;
use mesh_core::local_session::Pane;
use mesh_core::watchdog::dialog::{self, LimitDialog};
use mesh_core::watchdog::prompt;
use mesh_os::process;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use super::Typed;

const FACTS: &str =
    "#{pane_pid} #{pane_in_mode} #{pane_synchronized} #{pane_input_off} #{cursor_flag} #{cursor_x} #{cursor_y}";
/// Judged by tmux in the same step as the keys are sent.
const IS_PLAIN: &str = "#{==:#{pane_in_mode}#{pane_synchronized},00}";
/// Clients take an Enter that comes right behind text for part of a paste.
const BEFORE_ENTER: Duration = Duration::from_millis(250);
const TMUX_TIMEOUT: Duration = Duration::from_secs(3);

/// The way to type at one session.
pub(super) struct Keyboard {
    pub pane: Pane,
    /// The session's process.
    pub owner: Process,
    /// The processes of the other sessions on this machine.
    pub others: Vec<Process>,
}

impl Keyboard {
    /// Types `line`, which must hold no quote, and Enter. The prompt has `prompt_timeout` to become empty.
    pub async fn enter(&self, line: &'static str, prompt_timeout: Duration) -> Typed {
        let deadline = Instant::now() + prompt_timeout;
        while !self.has_empty_prompt().await? {
            if Instant::now() >= deadline {
                return Err("its prompt is not empty, so someone may be typing there".into());
            }
            sleep(BEFORE_ENTER).await;
        }

        self.send(&format!("-l '{line}'")).await?;
        sleep(BEFORE_ENTER).await;
        // The prompt now holds the line, but the pane must still be the session's.
        self.has_empty_prompt().await?;
        self.send("Enter").await
    }

    /// Presses the digit of a dialog's choice. No Enter follows, so at a prompt it would send nothing.
    pub async fn choose(&self, digit: char) -> Typed {
        self.has_empty_prompt().await?;
        self.send(&format!("-l {digit}")).await
    }

    /// The dialog about a limit that the session shows, if it does.
    pub async fn limit_dialog(&self) -> Result<Option<LimitDialog>, String> {
        let id = &self.pane.id;
        let shown =
            self.tmux(&["display-message", "-p", "-t", id, "#{pane_pid}", ";", "capture-pane", "-p", "-t", id]).await?;
        let (shell, screen) = shown.split_once('\n').unwrap_or_default();
        Ok(dialog::read(screen).filter(|_| shell.parse().is_ok_and(|shell| self.owns_pane_of(shell))))
    }

    async fn send(&self, keys: &str) -> Typed {
        let id = &self.pane.id;
        let send = format!("send-keys -t {id} {keys}");
        let said = self.tmux(&["if-shell", "-F", "-t", id, IS_PLAIN, &send, "display-message -p refused"]).await?;
        if said.is_empty() { Ok(()) } else { Err("someone began to use its pane".into()) }
    }

    /// An error if the pane is not the owner's to type in.
    async fn has_empty_prompt(&self) -> Result<bool, String> {
        let id = &self.pane.id;
        let words = ["display-message", "-p", "-t", id, FACTS, ";", "capture-pane", "-p", "-e", "-t", id];
        let shown = self.tmux(&words).await?;
        let (facts, screen) = shown.split_once('\n').unwrap_or_default();
        let facts: Vec<usize> = facts.split(' ').map_while(|fact| fact.parse().ok()).collect();
        let [shell, in_mode, synchronized, input_off, has_cursor, column, row] = facts[..] else {
            return Err("its pane is gone".into());
        };

        let refusal = if !self.owns_pane_of(shell) {
            "its pane no longer belongs to it alone"
        } else if !process::is_in_foreground(self.owner.pid) {
            "it is not in the foreground of its pane"
        } else if in_mode != 0 {
            "its pane is in copy mode"
        } else if synchronized != 0 {
            "its pane is synchronized with others"
        } else if input_off != 0 {
            "its pane takes no input"
        } else {
            return Ok(prompt::is_empty(screen, (has_cursor != 0).then_some((column, row))));
        };
        Err(refusal.into())
    }

    /// A session that another one started shares that one's pane, but not its prompt.
    fn owns_pane_of(&self, shell: usize) -> bool {
        let lineage: Vec<_> = process::lineage(self.owner.pid).map(|(pid, _)| pid).collect();
        let Some(top) = lineage.iter().position(|pid| *pid as usize == shell) else { return false };
        let is_in_between = |other: &Process| lineage[..=top].contains(&other.pid) && process::is_alive(other);
        process::liveness(&self.owner) == Liveness::Alive && !self.others.iter().any(is_in_between)
    }

    async fn tmux(&self, words: &[&str]) -> Result<String, String> {
        let mut command = Command::new("tmux");
        mesh_os::descriptors::restore_limit_in(command.as_std_mut());
        command.env("PATH", &self.pane.path);
        command.args(["-u", "-S", &self.pane.socket]).args(words);
        command.stdin(Stdio::null()).kill_on_drop(true);

        let output = timeout(TMUX_TIMEOUT, command.output()).await.map_err(|_| "tmux did not answer")?;
        let output = output.map_err(|error| format!("tmux could not be started: {error}"))?;
        if !output.status.success() {
            return Err(format!("its pane is gone ({})", String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
