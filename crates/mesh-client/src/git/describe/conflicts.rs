//! Conflicts by line, in words.

use mesh_core::conflict::{Verdict, describe_lines};
use mesh_core::text::shell_word;

use crate::describe::gaps;
use crate::git::{Conflict, Conflicts};

/// Such as `conflict: src/db.rs, lines 10-12, with api on studio, branch pool`.
pub fn conflict(conflict: &Conflict) -> String {
    let Conflict { path, other_paths, verdict, lines, reason, .. } = conflict;
    let moved =
        if other_paths.is_empty() { String::new() } else { format!(" (elsewhere {})", other_paths.join(" and ")) };
    let label = if *verdict == Verdict::SameFile { "same file" } else { verdict.as_str() };
    let lines = if lines.is_empty() { String::new() } else { format!(", {},", describe_lines(lines)) };
    format!("{label}: {path}{moved}{lines} with {} ({})", party(conflict), reason.describe())
}

fn party(Conflict { node, branch, session, checkout, .. }: &Conflict) -> String {
    let Some(node) = node else { return format!("the base, {branch}") };
    let who = session.as_ref().or(checkout.as_ref()).map(|who| format!("{who} on {node}, "));
    match (who, branch.is_empty()) {
        (Some(who), true) => format!("{who}a detached HEAD"),
        (Some(who), false) => format!("{who}branch {branch}"),
        (None, _) => format!("branch {branch} on {node}"),
    }
}

pub fn conflicts(found: &Conflicts) -> Vec<String> {
    let mut lines: Vec<String> = found.conflicts.iter().map(conflict).collect();
    if !found.has(Verdict::Conflict) && !found.has(Verdict::Unknown) {
        lines.push(if found.complete { "no conflicts" } else { "no conflicts are known" }.into());
    }
    lines.extend(found.base_moved.then(|| format!("note: {} has moved since this checkout left it", found.base)));
    let fetch =
        "note: others have started from a base that this clone lacks, and may have moved files; run `git fetch`";
    lines.extend(found.needs_fetch.then(|| fetch.to_owned()));
    lines.extend(gaps(&found.gaps));
    lines
}

/// What to do about the conflicts.
pub fn conflict_steps(found: &Conflicts) -> Vec<String> {
    let grave = || found.conflicts.iter().filter(|conflict| conflict.verdict == Verdict::Conflict);
    let with_base = grave().find(|conflict| conflict.node.is_none()).map(|conflict| {
        format!("commit, and then `git merge {}` shows the conflicts with the base", shell_word(&conflict.branch))
    });
    let address = grave().find_map(|one| Some(format!("{}@{}", one.session.as_ref()?, one.node.as_ref()?)));
    let with_session =
        address.map(|address| format!("agree on who goes first: `meshctl send {} \"...\"`", shell_word(&address)));
    with_base.into_iter().chain(with_session).collect()
}
