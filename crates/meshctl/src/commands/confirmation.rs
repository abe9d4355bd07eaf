//! Asking before a step that cannot be taken back.

use std::io::{BufRead, IsTerminal, Read, stdin};

use mesh_client::Result;
use mesh_core::problem::{Code, Problem};

use super::Context;

const LONGEST_ANSWER: u64 = 1_024;

/// Shows `consequences`, and fails unless the answer is yes.
pub fn confirm(cx: &Context, what: &str, consequences: &[&str]) -> Result<()> {
    cx.out.note(|text| {
        text.lines(consequences);
        text.lines(stdin().is_terminal().then_some("Type `yes` to go on:"));
    });
    let mut answer = String::new();
    let read = stdin().lock().take(LONGEST_ANSWER).read_line(&mut answer);
    if read.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        return Ok(());
    }
    let message = format!("nothing was changed, as {what} was not confirmed");
    Err(Problem::of(Code::NotConfirmed, message, "answer `yes` when asked, or add --yes"))
}
