//! The old names of public items. Each forwards to its replacement, and nothing in the workspace uses them.

use crate::problem::{Exit, Problem};

impl Problem {
    #[deprecated(note = "use `Problem::of`")]
    pub fn new(code: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { exit: Exit::Error, code: code.to_owned(), message: message.into(), hint: hint.into() }
    }
}
