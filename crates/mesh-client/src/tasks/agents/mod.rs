//! The agent clients that a supervisor can start by name: how each is started, and how its output is read.
//!
//! `docs/workers.md` gives the reasons for the flags.

mod claude;
mod codex;
mod gemini;
mod permissions;
#[cfg(test)]
mod tests;
mod transcript;

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(super) use self::transcript::Transcript;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

/// One run of a client. Its prompt comes on standard input.
#[derive(Debug, Clone, Copy)]
pub(super) struct Turn<'a> {
    /// The client's working directory, as an absolute path. Codex runs a project's hooks only if told to trust it.
    pub worktree: &'a Path,
    pub is_review: bool,
    pub model: Option<&'a str>,
    /// The conversation to continue.
    pub resume: Option<&'a str>,
    /// A folder outside the worktree in which the client may write, as an absolute path. It must exist.
    pub outbox: &'a Path,
    /// What this run may cost, in dollars, apart from what a resumed conversation has cost so far.
    pub budget_left: Option<f64>,
    /// The repository's check, as a shell line.
    pub check: Option<&'a str>,
    /// The user's own flags for the client.
    pub extra: &'a [OsString],
}

impl Agent {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// Also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|agent| agent.name() == name)
    }

    /// What follows the program's name.
    pub(super) fn arguments(self, turn: &Turn) -> Vec<OsString> {
        match self {
            Self::Claude => claude::arguments(turn),
            Self::Codex => codex::arguments(turn),
            Self::Gemini => gemini::arguments(turn),
        }
    }

    /// The variables to set as well. Without them Gemini CLI refuses to start in a task's worktree.
    pub(super) fn environment(self, turn: &Turn) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Claude | Self::Codex => &[],
            Self::Gemini => gemini::environment(turn),
        }
    }
}

/// `Some` if a typed `command` runs a client in its non-interactive mode, in which it needs the brief on standard input.
///
/// Claude Code is asked for its events, unless the user chose a format.
pub(super) fn headless(command: &[OsString]) -> Option<Vec<OsString>> {
    let (program, arguments) = command.split_first()?;
    let agent = Agent::named(Path::new(program).file_name()?.to_str()?)?;
    let words: Vec<&str> = arguments.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--").collect();

    let added = match agent {
        Agent::Claude => claude::headless_flags(&words)?,
        Agent::Codex => codex::is_headless(&words).then_some(&[][..])?,
        Agent::Gemini => gemini::is_headless(&words).then_some(&[][..])?,
    };

    // They go first, since a flag of the user's may take all the words after it.
    let mut whole = vec![program.clone()];
    whole.extend(added.iter().map(OsString::from));
    whole.extend_from_slice(arguments);
    Some(whole)
}

/// Whether `flag` is among `words`, alone or as `flag=value`.
fn has_flag(words: &[&str], flag: &str) -> bool {
    words.iter().any(|word| word.split('=').next() == Some(flag))
}

/// `flag=value` as one word, so that a value which starts with a dash cannot pass for a flag.
fn option(flag: &str, value: impl Into<OsString>) -> OsString {
    let mut word = OsString::from(format!("{flag}="));
    word.push(value.into());
    word
}

/// `path` as a client sees it, which is with its symbolic links resolved.
fn resolved(path: &Path) -> String {
    path.canonicalize().as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
