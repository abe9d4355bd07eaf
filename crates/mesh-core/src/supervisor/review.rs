//! Reading a reviewer's verdict, and how much care to ask of it.

use crate::text::{fold, plain};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Approve,
    /// With the findings, which go to the worker.
    Changes(String),
}

impl Verdict {
    /// The first line must be the one word, so that "approve, once the test is mended" is no pass.
    pub fn read(file: &str) -> Option<Self> {
        let text = plain(file);
        let (first, rest) = text.trim_start().split_once('\n').unwrap_or((&text, ""));
        let is_decoration = |c: char| c.is_whitespace() || "#*`.:".contains(c);
        match fold(first.trim_matches(is_decoration)).as_str() {
            "approve" => Some(Self::Approve),
            "changes" => Some(Self::Changes(rest.trim().to_owned())),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Care {
    Light,
    Usual,
    Thorough,
}

impl Care {
    /// A task's difficulty is free text: a word, or a number from 1 to 5.
    pub fn for_difficulty(difficulty: &str) -> Self {
        let text = fold(difficulty);
        let has = |words: &[&str]| text.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
        match text.trim().parse::<u32>() {
            Ok(..=1) => Self::Light,
            Ok(2..=3) => Self::Usual,
            Ok(_) => Self::Thorough,
            _ if has(&["hard", "high", "difficult", "complex", "large", "expert", "critical"]) => Self::Thorough,
            _ if has(&["trivial", "easy", "low", "simple", "small"]) => Self::Light,
            _ => Self::Usual,
        }
    }
}
