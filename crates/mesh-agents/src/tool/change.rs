//! What a file will hold after a write.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use mesh_core::conflict::LARGEST_FILE;

use super::patch::{self, Chunk};

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Only running the tool would tell.
    Unknown,
    /// The same, but nothing of the old contents is read.
    Overwrite,
    Content(String),
    Append(String),
    Replace(Vec<Replacement>),
    Patch(Vec<Chunk>),
    /// The arguments with which `sed` does the same from its input to its output.
    Sed(Vec<String>),
    Delete,
    /// The file goes elsewhere, where git follows it.
    MoveAway,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    pub is_everywhere: bool,
}

impl Change {
    /// What a command's output does to a file. `text` is that output, if it is known.
    pub fn printed(text: Option<String>, appends: bool) -> Self {
        match text {
            // Whatever is appended, it is known where.
            text if appends => Self::Append(text.unwrap_or_else(|| "\u{fffd}\n".into())),
            Some(text) => Self::Content(text),
            None => Self::Overwrite,
        }
    }

    /// Whether it acts on a symbolic link itself, and leaves no file at its path.
    pub fn unlinks(&self) -> bool {
        matches!(self, Self::Delete | Self::MoveAway)
    }

    /// The text after this change, if that can be told. A deleted file is empty.
    ///
    /// Only [`Self::Sed`] starts a process, which is stopped after `timeout`.
    pub fn apply(&self, before: &str, timeout: Duration) -> Option<String> {
        match self {
            Self::Unknown | Self::Overwrite | Self::MoveAway => None,
            Self::Content(text) => Some(text.replace("\r\n", "\n")),
            Self::Append(text) => Some(format!("{before}{text}")),
            Self::Replace(all) => all.iter().try_fold(before.to_owned(), |text, replacement| replacement.apply(&text)),
            Self::Patch(chunks) => patch::apply(chunks, before),
            Self::Sed(arguments) => run_sed(arguments, before, timeout),
            Self::Delete => Some(String::new()),
        }
    }
}

impl Replacement {
    fn apply(&self, text: &str) -> Option<String> {
        let [old, new] = [&self.old, &self.new].map(|part| part.replace("\r\n", "\n"));
        // An empty `old` is how these tools create a file.
        if old.is_empty() {
            return text.is_empty().then_some(new);
        }
        let times = if self.is_everywhere { text.matches(&old).count() } else { 1 };
        let is_bounded = (times * new.len()) as u64 <= LARGEST_FILE;
        (is_bounded && text.contains(&old)).then(|| text.replacen(&old, &new, times))
    }
}

/// With `--sandbox`, GNU sed refuses a script that would run a command or open a file. Any other sed refuses the flag.
fn run_sed(arguments: &[String], text: &str, timeout: Duration) -> Option<String> {
    let mut command = Command::new("sed");
    command.arg("--sandbox").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut sed = command.spawn().inspect_err(|error| tracing::debug!(%error, "sed's result is not foreseen")).ok()?;

    let (mut input, output) = sed.stdin.take().zip(sed.stdout.take())?;
    let text = text.to_owned();
    std::thread::spawn(move || input.write_all(text.as_bytes()).is_ok());
    let read = mesh_os::within(timeout, move || std::io::read_to_string(output.take(LARGEST_FILE + 1)).ok());
    let result = read.flatten().filter(|result| result.len() as u64 <= LARGEST_FILE);

    if result.is_none()
        && let Err(error) = sed.kill()
    {
        tracing::debug!(%error, "sed was not stopped");
    }
    let has_succeeded = sed.wait().is_ok_and(|status| status.success());
    result.filter(|_| has_succeeded)
}
