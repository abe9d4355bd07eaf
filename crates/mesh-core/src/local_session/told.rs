//! What an agent's context has been given already, and what still waits for it.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::WallTime;

const KEYS_REMEMBERED: usize = 512;
const WARNINGS_KEPT: usize = 32;
/// Gemini CLI announces a compaction before each request, whether or not one follows.
const DOUBTFUL_COMPACTIONS_APART: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    /// Each with the subagent that was told, or nothing for the session itself.
    keys: VecDeque<(String, String)>,
    /// Warnings that wait for an event that can carry them, each with its subagent.
    kept: Vec<(String, String)>,
    pub is_owed_briefing: bool,
    doubted: Option<WallTime>,
}

impl Told {
    /// Whether `subagent` has yet to hear of `key`, which from now on it has.
    pub fn is_news(&mut self, subagent: &str, key: &str) -> bool {
        if self.keys.iter().any(|(told, known)| known == key && told == subagent) {
            return false;
        }
        if self.keys.len() == KEYS_REMEMBERED {
            self.keys.pop_front();
        }
        self.keys.push_back((subagent.into(), key.into()));
        true
    }

    /// Makes every key that begins with `prefix` news again.
    pub fn forget(&mut self, prefix: &str) {
        self.keys.retain(|(_, key)| !key.starts_with(prefix));
    }

    /// The context has lost what it was told.
    pub fn begin_afresh(&mut self) {
        self.keys.clear();
        self.is_owed_briefing = true;
    }

    /// A context that has just begun is too short to have been compacted.
    pub fn begin(&mut self, now: WallTime) {
        self.begin_afresh();
        self.doubted = Some(now);
    }

    pub fn may_have_compacted(&mut self, now: WallTime) {
        if self.doubted.is_none_or(|last| now.since(last) >= DOUBTFUL_COMPACTIONS_APART) {
            self.doubted = Some(now);
            self.is_owed_briefing = true;
        }
    }

    pub fn keep(&mut self, subagent: &str, warnings: Vec<String>) {
        for warning in warnings.into_iter().take(WARNINGS_KEPT) {
            if self.is_news(subagent, &warning) {
                self.kept.push((subagent.into(), warning));
            }
        }
        self.kept.drain(..self.kept.len().saturating_sub(WARNINGS_KEPT));
    }

    pub fn take_kept(&mut self, subagent: &str) -> Vec<String> {
        self.kept.extract_if(.., |(waits_for, _)| waits_for == subagent).map(|(_, warning)| warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubtful_compactions_earn_a_briefing_once_in_half_an_hour() {
        let mut told = Told::default();
        let earns = [0, 1, 29, 30, 31].map(|minutes| {
            told.may_have_compacted(WallTime(minutes * 60_000));
            std::mem::take(&mut told.is_owed_briefing)
        });
        assert_eq!(earns, [true, false, false, true, false]);
    }

    #[test]
    fn a_doubtful_compaction_just_after_the_start_earns_none() {
        let mut told = Told::default();
        told.begin(WallTime(0));
        assert!(std::mem::take(&mut told.is_owed_briefing));
        told.may_have_compacted(WallTime(500));
        assert!(!told.is_owed_briefing);
    }
}
