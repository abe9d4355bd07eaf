//! The dialog that Gemini CLI opens at a limit. It sends no event and records nothing, so only its screen tells.

use crate::usage_limit::{self, Kind, Limit};

const RETRY: &str = "Keep trying";
const STOP: &str = "Stop";
/// The choices that change the model or the plan. They are a person's to make.
const OTHER_CHOICES: [&str; 2] = ["Switch to ", "Upgrade "];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LimitDialog {
    pub limit: Limit,
    pub exit: Exit,
}

/// How to leave the dialog, with the digit that chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The turn goes on where it stopped.
    Retry(char),
    /// The turn ends, and the prompt comes back.
    Stop(char),
}

/// The dialog, if it is the last thing on `screen` and offers only known choices. `screen` holds no escapes.
///
/// That is strict because a digit would also answer a permission prompt.
pub fn read(screen: &str) -> Option<LimitDialog> {
    let mut upwards = screen.trim_end().lines().rev().map(str::trim);
    if !upwards.next()?.starts_with('╰') {
        return None;
    }
    let boxed = upwards.map_while(|line| Some(line.strip_prefix('│')?.strip_suffix('│')?.trim()));
    let mut lines: Vec<_> = boxed.skip_while(|line| line.is_empty()).collect();

    let choices: Vec<_> = lines.iter().map_while(|line| choice(line)).collect();
    let is_known =
        |label: &str| [RETRY, STOP].contains(&label) || OTHER_CHOICES.iter().any(|other| label.starts_with(other));
    if !choices.iter().all(|(_, label)| is_known(label)) {
        return None;
    }
    let digit_for = |wanted| choices.iter().find(|(_, label)| *label == wanted).map(|(digit, _)| *digit);
    let stop = digit_for(STOP)?;
    let retry = digit_for(RETRY);

    lines.reverse();
    let message = lines[..lines.len() - choices.len()].join("\n");
    // It offers to keep trying only where waiting may help.
    let limit = usage_limit::read(&message).or_else(|| retry.map(|_| Limit::new(Kind::Outage, &message)))?;
    Some(LimitDialog { limit, exit: retry.map_or(Exit::Stop(stop), Exit::Retry) })
}

/// Reads `● 1. Keep trying`.
fn choice(line: &str) -> Option<(char, &str)> {
    let (number, label) = line.trim_start_matches(['●', ' ']).split_once(". ")?;
    Some((number.parse().ok().filter(char::is_ascii_digit)?, label))
}
