//! The patches of Codex's `apply_patch`.

use super::{Change, Write};

/// Lines to find, and what takes their place.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chunk {
    /// A line above them, as named after `@@`.
    anchor: String,
    old: Vec<String>,
    new: Vec<String>,
}

/// The files that `patch` names. A line of content begins with a space, `+` or `-`, so it cannot pass for a heading.
pub fn writes(patch: &str) -> Vec<Write> {
    let mut writes: Vec<Write> = Vec::new();
    for line in patch.lines() {
        let heading = |words: &str| line.strip_prefix(words).map(str::trim);
        if let Some(path) = heading("*** Add File:") {
            writes.push(Write::new(path, Change::Content(String::new())));
        } else if let Some(path) = heading("*** Update File:") {
            writes.push(Write::new(path, Change::Patch(vec![Chunk::default()])));
        } else if let Some(path) = heading("*** Delete File:") {
            writes.push(Write::new(path, Change::Delete));
        } else if let Some(path) = heading("*** Move to:") {
            // The chunks that follow still change the lines of the file that moves.
            writes.insert(writes.len().saturating_sub(1), Write::new(path, Change::Unknown));
        } else if let Some(last) = writes.last_mut() {
            add_line(&mut last.change, line);
        }
    }
    writes
}

fn add_line(change: &mut Change, line: &str) {
    let (mark, text) = line.split_at_checked(1).unwrap_or((" ", ""));
    match (change, mark) {
        (Change::Content(content), "+") => content.extend([text, "\n"]),
        (Change::Patch(chunks), "@") => {
            chunks.push(Chunk { anchor: line.trim_start_matches('@').trim().to_owned(), ..Chunk::default() });
        }
        (Change::Patch(chunks), _) => {
            let Some(chunk) = chunks.last_mut() else { return };
            chunk.old.extend(matches!(mark, " " | "-").then(|| text.to_owned()));
            chunk.new.extend(matches!(mark, " " | "+").then(|| text.to_owned()));
        }
        _ => {}
    }
}

/// `None` if a chunk's lines are not found.
pub(super) fn apply(chunks: &[Chunk], before: &str) -> Option<String> {
    let mut lines: Vec<&str> = before.lines().collect();
    let mut position = 0;
    for Chunk { anchor, old, new } in chunks {
        if !anchor.is_empty() {
            position += lines[position..].iter().position(|line| line.trim() == anchor)? + 1;
        }
        let new = new.iter().map(String::as_str);
        if old.is_empty() {
            lines.extend(new);
            continue;
        }

        let is_old = |window: &[&str]| window.iter().zip(old).all(|(line, old)| line.trim_end() == old.trim_end());
        let start = position + lines[position..].windows(old.len()).position(is_old)?;
        position = start + new.len();
        lines.splice(start..start + old.len(), new);
    }
    Some(lines.iter().flat_map(|line| [line, "\n"]).collect())
}
