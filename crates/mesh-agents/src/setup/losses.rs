//! Whether an edit to a settings file takes out anything that its user wrote.
//!
//! An entry of meshctl's may have gained a variable, a matcher or a comment. Comparing words finds all of these, in
//! JSON and in TOML, however the file is laid out.

use std::collections::{HashMap, HashSet};

/// Whether the edit from `before` to `after` removes a word that is not in `ours`, the text that setup itself writes.
pub fn drops_other_words(before: &str, after: &str, ours: &str) -> bool {
    let ours: HashSet<&str> = words(ours).collect();
    let remaining = counts(after);
    counts(before)
        .into_iter()
        .any(|(word, count)| !ours.contains(word) && remaining.get(word).is_none_or(|left| *left < count))
}

fn counts(text: &str) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    for word in words(text) {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "{}[],:=\"".contains(c)).filter(|word| !word.is_empty())
}
