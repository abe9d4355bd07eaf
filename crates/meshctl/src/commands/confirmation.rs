//! Asking before a step that cannot be taken back.

use std::io::{IsTerminal, stdin};

use mesh_client::Result;
use mesh_core::problem::{Code, Problem};

use super::Context;

/// Shows `consequences`, and fails unless the answer is yes.
pub fn confirm(cx: &Context, what: &str, consequences: &[&str]) -> Result<()> {
    cx.out.note(|text| {
        text.lines(consequences);
        text.lines(stdin().is_terminal().then_some("Type `yes` to go on:"));
    });
    let mut answer = String::new();
    if stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        return Ok(());
    }
    let message = format!("nothing was changed, as {what} was not confirmed");
    Err(Problem::of(Code::NotConfirmed, message, "answer `yes` when asked, or add --yes"))
}
