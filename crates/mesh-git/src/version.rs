//! Which git is installed, and whether it is recent enough.

use std::process::Command;
use std::sync::OnceLock;

use crate::git::text;
use crate::{GitError, Result};

/// The first with `merge-tree --stdin`.
const OLDEST: (u32, u32) = (2, 39);

/// What `git --version` prints.
pub fn version() -> Result<String> {
    let output = Command::new("git").arg("--version").output().map_err(GitError::NoGit)?;
    if !output.status.success() {
        return Err(GitError::Git { command: "--version".to_owned(), message: output.status.to_string() });
    }
    Ok(text(output.stdout.trim_ascii()))
}

/// Fails if git is known to be too old.
pub fn require_recent() -> Result<()> {
    match printed() {
        Some(printed) if is_too_old(printed) => Err(GitError::OldGit(printed.to_owned())),
        _ => Ok(()),
    }
}

pub(crate) fn is_at_least(wanted: (u32, u32)) -> bool {
    printed().and_then(numbers).is_some_and(|found| found >= wanted)
}

/// It asks git once in a process. A git that cannot be started is reported by whatever needs it.
fn printed() -> Option<&'static str> {
    static PRINTED: OnceLock<Option<String>> = OnceLock::new();
    PRINTED.get_or_init(|| version().ok()).as_deref()
}

fn is_too_old(printed: &str) -> bool {
    numbers(printed).is_some_and(|found| found < OLDEST)
}

fn numbers(printed: &str) -> Option<(u32, u32)> {
    let mut numbers = printed.trim_start_matches("git version ").split('.').map_while(|part| part.parse().ok());
    numbers.next().zip(numbers.next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        let printed = ["2.9.5", "2.34.1", "2.39.3 (Apple Git-146)", "2.100.0", "3.0.0", "unknown"];
        assert_eq!(
            printed.map(|end| is_too_old(&format!("git version {end}"))),
            [true, true, false, false, false, false]
        );
    }
}
