//! Updating the mentions of an entry that gets a new number. Only what can mean nothing else is changed.

use std::ops::Range;

/// Replaces each whole mention of an `old` name by its `new` one. It goes once through the text, so no result is
/// replaced again.
pub fn replace_names(text: &str, names: &[(String, String)]) -> String {
    let continues = |c: char| c.is_alphanumeric() || c == '_';
    let mut edits = Vec::new();
    for (old, new) in names {
        for (start, _) in text.match_indices(old.as_str()) {
            let end = start + old.len();
            let is_whole =
                !text[..start].ends_with(continues) && !text[end..].starts_with(|c| continues(c) || c == '-');
            edits.extend(is_whole.then(|| (start..end, new.clone())));
        }
    }
    apply(text, edits)
}

/// Puts each text in the place of its range. Of two that overlap, the earlier counts.
pub fn apply(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let mut edited = String::new();
    let mut done = 0;
    for (range, replacement) in edits {
        if range.start >= done {
            edited.extend([&text[done..range.start], &replacement]);
            done = range.end;
        }
    }
    edited + &text[done..]
}

/// Changes the number in the first Markdown heading, as in `# 7. Retry` or `# ADR-0007: Retry`.
pub fn renumber_heading(text: &str, old: u64, new_digits: &str) -> String {
    let edit = || {
        let (start, _) =
            text.match_indices("# ").find(|(at, _)| *at == 0 || text[..*at].ends_with(['\n', '\u{feff}']))?;
        let heading = text[start..].lines().next()?;
        let offset = heading.find(|c: char| c.is_ascii_digit())?;
        let digits = heading[offset..].split(|c: char| !c.is_ascii_digit()).next()?;

        // In `# Support IPv6` or `# Keep 7 days`, the number is a part of the title.
        let label = heading[..offset].trim_matches(|c: char| !c.is_alphanumeric());
        let is_label = label.chars().all(|c| c.is_ascii_uppercase()) || label.eq_ignore_ascii_case("decision");
        if !is_label || digits.parse() != Ok(old) {
            return None;
        }
        let new = if digits.starts_with('0') { new_digits } else { new_digits.trim_start_matches('0') };
        Some((start + offset..start + offset + digits.len(), new.to_owned()))
    };
    apply(text, Vec::from_iter(edit()))
}

/// Sets the version in Rails' `schema.rb`, which must be that of the last migration.
pub fn set_schema_version(text: &str, digits: &str) -> String {
    const KEY: &str = ".define(version: ";
    let edit = || {
        let start = text.find(KEY)? + KEY.len();
        let old = text[start..].split(|c: char| !c.is_ascii_digit() && c != '_').next()?;
        let new = match old.contains('_') && digits.len() == 14 {
            true => [&digits[..4], &digits[4..6], &digits[6..8], &digits[8..]].join("_"),
            false => digits.trim_start_matches('0').to_owned(),
        };
        Some((start..start + old.len(), new))
    };
    apply(text, Vec::from_iter(edit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_are_replaced_and_only_once() {
        let names = [("2_a".to_owned(), "3_a".to_owned()), ("3_a".to_owned(), "4_a".to_owned())];
        assert_eq!(replace_names("db/2_a.sql 12_a 2_ab 2_a-b '3_a'", &names), "db/3_a.sql 12_a 2_ab 2_a-b '4_a'");
    }

    #[test]
    fn a_headings_own_number_is_changed_and_no_other() {
        let cases = [
            ("# 7. Retry 7 times\n", "# 12. Retry 7 times\n"),
            ("---\nstatus: new\n---\n# ADR-0007: Retry\r\n", "---\nstatus: new\n---\n# ADR-0012: Retry\r\n"),
            ("# Keep 7 days\n", "# Keep 7 days\n"),
            ("# 70. Retry\n", "# 70. Retry\n"),
        ];
        for (before, after) in cases {
            assert_eq!(renumber_heading(before, 7, "0012"), after);
        }
    }

    #[test]
    fn the_schemas_version_is_spelt_as_rails_spells_it() {
        let schema = "ActiveRecord::Schema[7.1].define(version: 2024_01_01_120000) do";
        assert!(set_schema_version(schema, "20260203040506").ends_with("(version: 2026_02_03_040506) do"));
    }
}
