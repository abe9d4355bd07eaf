//! A failure as a user meets it: a stable code, the cause and the next step.

mod code;

use serde::{Deserialize, Serialize};

pub use self::code::Code;
use crate::target::TargetError;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    #[serde(skip)]
    pub exit: Exit,
    /// The string of a [`Code`]. A newer node may send one that this build does not know.
    pub code: String,
    pub message: String,
    pub hint: String,
}

/// How a command ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    #[default]
    Error = 1,
    Usage = 2,
    Refused = 3,
    CannotSee = 4,
    NoLeader = 5,
    Lost = 6,
}

impl Exit {
    pub fn from_code(code: u32) -> Self {
        let known = [Self::Done, Self::Usage, Self::Refused, Self::CannotSee, Self::NoLeader, Self::Lost];
        known.into_iter().find(|exit| *exit as u32 == code).unwrap_or(Self::Error)
    }
}

impl Problem {
    /// A problem that exits as its code usually does.
    pub fn of(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { exit: code.exit(), code: code.as_str().to_owned(), message: message.into(), hint: hint.into() }
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == code.as_str()
    }

    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::of(Code::Usage, message, hint)
    }

    /// Whether the same request may succeed later with no help from the user, as when the node or a leader is back.
    pub fn is_transient(&self) -> bool {
        const TRANSIENT: [Code; 10] = [
            Code::Busy,
            Code::NoLeader,
            Code::Recovering,
            Code::NodeGone,
            Code::NodeDown,
            Code::NodeStopping,
            Code::NodeHung,
            Code::Disk,
            Code::Retry,
            Code::TooManyWaiting,
        ];
        TRANSIENT.into_iter().any(|code| self.is(code))
    }

    /// Overrides the code's usual exit. The code's meaning must then name the case.
    pub fn exiting(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    /// Refuses `text` if it is longer than `limit` bytes.
    pub fn check_length(what: &str, text: &str, limit: usize) -> Result<(), Self> {
        if text.len() <= limit {
            return Ok(());
        }
        let shown =
            if limit.is_multiple_of(1_024) { format!("{} KiB", limit / 1_024) } else { format!("{limit} bytes") };
        let message = format!("{what} is {} bytes, past the limit of {shown}", text.len());
        Err(Self::of(Code::Limit, message, "shorten it; long text can live in a file that it names"))
    }

    /// Refuses a name that could not be typed back or shown on one line.
    pub fn check_name(what: &str, name: &str) -> Result<(), Self> {
        Self::check_length(what, name, crate::limits::NAME_BYTES)?;
        let cause = if name.trim().is_empty() {
            "is empty"
        } else if name.contains('@') {
            "holds `@`, which separates a session from its node"
        } else if name.contains(crate::text::steers_terminal) {
            "holds a control character"
        } else {
            return Ok(());
        };
        Err(Self::of(Code::BadName, format!("{what} `{name}` {cause}"), "use letters, digits, `-`, `_` and `.`"))
    }
}

impl From<TargetError> for Problem {
    fn from(error: TargetError) -> Self {
        let is_limit =
            matches!(error, TargetError::TooLong(_) | TargetError::TooManyWildcards(_) | TargetError::TooMany);
        Self::of(if is_limit { Code::Limit } else { Code::BadPath }, error.to_string(), error.hint())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_leader_passes_but_a_removal_with_the_same_exit_does_not() {
        let no_leader = Problem::of(Code::NoLeader, "", "");
        let removed = Problem::of(Code::Removed, "", "");
        assert_eq!([no_leader.exit, removed.exit], [Exit::NoLeader; 2]);
        assert!(no_leader.is_transient());
        assert!(!removed.is_transient());
    }
}
