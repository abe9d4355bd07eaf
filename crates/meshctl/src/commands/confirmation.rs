//! Asking a person a question.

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
    if matches!(read_answer().as_deref(), Some("y" | "yes")) {
        return Ok(());
    }
    let message = format!("nothing was changed, as {what} was not confirmed");
    Err(Problem::of(Code::NotConfirmed, message, "answer `yes` when asked, or add --yes"))
}

/// Offers something that can be undone, so Enter alone means yes. The end of the input is an error.
pub fn offer(cx: &Context, question: &str) -> Result<bool> {
    loop {
        cx.out.prompt(&format!("{question} [Y/n]"));
        match read_answer().as_deref() {
            Some("" | "y" | "yes") => return Ok(true),
            Some("n" | "no") => return Ok(false),
            Some(_) => cx.out.note(|text| text.line("Answer y or n.")),
            None => {
                cx.out.note(|text| text.line(""));
                let message = "nothing was changed, as a question was not answered";
                return Err(Problem::of(Code::NotConfirmed, message, "answer y or n, or add --yes"));
            }
        }
    }
}

/// `None` at the end of the input.
fn read_answer() -> Option<String> {
    let mut answer = String::new();
    let length = stdin().lock().take(LONGEST_ANSWER).read_line(&mut answer).ok()?;
    (length > 0).then(|| answer.trim().to_lowercase())
}
