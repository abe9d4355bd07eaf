//! `{a,b}` expansion, stopped as soon as it passes a limit.

use super::{TargetError, quoted};
use crate::limits;

/// Every spelling that `text` stands for, in order. Braces without a comma are plain characters.
pub fn expand(text: &str) -> Result<Vec<String>, TargetError> {
    if text.len() > limits::TARGET_BYTES {
        return Err(TargetError::TooLong(quoted(text)));
    }
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(next) = pending.pop() {
        let Some(cuts) = outermost_group(&next).map_err(|Unclosed| TargetError::UnclosedBrace(quoted(text)))? else {
            done.push(next);
            continue;
        };
        if done.len() + pending.len() + cuts.len() - 1 > limits::TARGETS_PER_CLAIM {
            return Err(TargetError::TooMany);
        }
        let before = &next[..cuts[0]];
        let after = &next[cuts[cuts.len() - 1] + 1..];
        pending.extend(cuts.windows(2).rev().map(|cut| format!("{before}{}{after}", &next[cut[0] + 1..cut[1]])));
    }
    Ok(done)
}

struct Unclosed;

/// The offsets of the `{`, the commas and the `}` of the group with commas that opens first.
fn outermost_group(text: &str) -> Result<Option<Vec<usize>>, Unclosed> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => open.push(vec![offset]),
            b',' => open.last_mut().into_iter().for_each(|cuts| cuts.push(offset)),
            b'}' => {
                if let Some(mut cuts) = open.pop()
                    && cuts.len() > 1
                    && first.as_ref().is_none_or(|found| cuts[0] < found[0])
                {
                    cuts.push(offset);
                    first = Some(cuts);
                }
            }
            _ => {}
        }
    }
    if open.is_empty() { Ok(first) } else { Err(Unclosed) }
}
