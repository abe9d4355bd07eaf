//! The commits that only a worktree's logs or private refs reach, and whether later versions of them have landed.

use std::collections::{HashMap, HashSet};

use super::Mainlines;
use super::reflog::{self, Entry};
use crate::git::{fields, text};
use crate::sandbox::is_plain_merge;
use crate::{GitError, Oid, Repo, Result, unique};

/// With this many commits left behind, a worktree is kept without judging each.
const MOST_LEFT_BEHIND: usize = 500;
/// How far back in the base a rewritten commit is looked for.
const RECENT_COMMITS: usize = 5_000;

/// The parts of a commit by which a rewritten version is recognised. A rebase changes the parents, and an amend may
/// change the subject.
struct CommitIdentity {
    parents: String,
    author_and_time: String,
    subject: String,
}

/// Finds a commit that would be lost with the worktree. Each is checked, since a rebase may drop one and keep the next.
pub(super) fn find(worktree: &Repo, mainlines: &Mainlines<'_>) -> Result<Option<Oid>> {
    let logs = reflog::logs(worktree)?;
    if let Some(oldest_read) = logs.iter().find_map(|log| log.get(reflog::MOST_ENTRIES - 1)) {
        // The rest of that log is unknown.
        return Ok(Some(oldest_read.commit));
    }
    let private_refs = worktree.git("for-each-ref").args(["--format=%(objectname)", "refs/worktree"]).output()?;
    let mut visited: Vec<Oid> = logs.iter().flatten().map(|entry| entry.commit).collect();
    visited.extend(text(&private_refs).lines().filter_map(Oid::from_hex));

    let left = unique::unreferenced(worktree, &visited, MOST_LEFT_BEHIND)?;
    if left.is_empty() || left.len() == MOST_LEFT_BEHIND {
        return Ok(left.first().copied());
    }

    let known = identities(worktree, "--no-walk", &[visited, left.clone()].concat())?;
    let mut replaced = rebased(worktree, &known)?;
    replaced.extend(logs.first().into_iter().flat_map(|of_head| amended(of_head, &known)));
    let mut doubtful: HashSet<Oid> = left.iter().copied().filter(|commit| !replaced.contains(commit)).collect();

    // Children come first, and a squash of one holds its ancestors' changes too.
    for commit in left {
        let with_ancestors = unique::unreferenced(worktree, &[commit], MOST_LEFT_BEHIND)?;
        if !with_ancestors.iter().any(|commit| doubtful.contains(commit)) {
            continue;
        }
        if mainlines.with_changes_of(commit)?.is_some() {
            doubtful.retain(|commit| !with_ancestors.contains(commit));
        } else if doubtful.contains(&commit) && !is_plain_merge(worktree, commit)? {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

/// Those whose author, time and subject are found again beneath HEAD.
fn rebased(worktree: &Repo, known: &HashMap<Oid, CommitIdentity>) -> Result<HashSet<Oid>> {
    let landed = identities(worktree, &format!("--max-count={RECENT_COMMITS}"), &[worktree.head()?])?;
    let landed: HashSet<_> =
        landed.values().map(|identities| (&identities.author_and_time, &identities.subject)).collect();
    let found =
        known.iter().filter(|(_, identities)| landed.contains(&(&identities.author_and_time, &identities.subject)));
    Ok(found.map(|(commit, _)| *commit).collect())
}

/// Those from which HEAD went straight to a new commit with the same parents, author and time.
fn amended(log: &[Entry], known: &HashMap<Oid, CommitIdentity>) -> Vec<Oid> {
    let kept_by_amend =
        |entry: &Entry| known.get(&entry.commit).map(|identities| (&identities.parents, &identities.author_and_time));
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for step in log.windows(2).rev() {
        let [after, before] = step else { continue };
        seen.insert(before.commit);
        // Going back to an earlier version replaces nothing.
        let is_new = !seen.contains(&after.commit);
        if is_new && kept_by_amend(before).is_some_and(|kept| Some(kept) == kept_by_amend(after)) {
            found.push(before.commit);
        }
    }
    found
}

/// `extent` is the flag that tells `git log` how far to go from `commits`.
fn identities(worktree: &Repo, extent: &str, commits: &[Oid]) -> Result<HashMap<Oid, CommitIdentity>> {
    let input: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
    let flags = ["--no-show-signature", "-z", "--format=%H%n%P%n%ae %at%n%s", extent, "--stdin"];
    let listing = worktree.git("log").args(flags).output_for(input.as_bytes())?;

    let parse = |record: String| {
        let mut lines = record.splitn(4, '\n').map(str::to_owned);
        let commit = Oid::from_hex(lines.next()?)?;
        Some((
            commit,
            CommitIdentity { parents: lines.next()?, author_and_time: lines.next()?, subject: lines.next()? },
        ))
    };
    fields(&listing).map(parse).collect::<Option<_>>().ok_or_else(|| GitError::garbled("log"))
}
