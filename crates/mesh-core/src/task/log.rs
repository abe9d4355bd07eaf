//! The end of a task's log, as it travels between nodes.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogEnd {
    pub text: String,
    /// Whether the log holds more before `text`.
    pub is_truncated: bool,
}

impl LogEnd {
    /// From the last bytes of a file. If they are not all of it, the line that was cut is left out, unless it is the
    /// only one.
    pub fn of(bytes: &[u8], is_truncated: bool) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let whole_lines = match text.split_once('\n') {
            Some((_, rest)) if is_truncated && !rest.trim().is_empty() => rest,
            _ => &text,
        };
        Self { text: whole_lines.to_owned(), is_truncated }
    }

    /// Only its last `count` lines. Zero keeps them all.
    pub fn last_lines(self, count: usize) -> Self {
        let lines: Vec<_> = self.text.split_inclusive('\n').collect();
        if count == 0 || lines.len() <= count {
            return self;
        }
        Self { text: lines[lines.len() - count..].concat(), is_truncated: true }
    }
}
