//! What branches changed since they forked, less what has landed by squash or rebase.

use std::collections::{BTreeSet, HashMap};

use crate::Result;
use crate::commit_filter::possible_makers;
use crate::diff::{Change, Diffs, Version, whole};
use crate::graph::Node;
use crate::history::History;

/// For each of `tips`, its changes to `wanted` paths that have not been on the base since it forked.
///
/// Versions from before the fork do not count: a branch that brings one back is a revert, which has not landed.
pub(crate) fn changes(
    diffs: &mut Diffs,
    history: &History,
    tips: &[Node],
    mut wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<Vec<Change>>> {
    diffs.compare(tips.iter().map(|&tip| history.since_fork(tip)).chain([whole(history, Some(history.base))]))?;
    let on_base = diffs.files(history, Some(history.base))?;
    let mut differing = |tip| -> Vec<Change> {
        let changes = diffs.between(history.since_fork(tip)).iter();
        changes
            .filter(|change| change.after != on_base.get(&change.path).copied() && wanted(&change.path))
            .cloned()
            .collect()
    };
    let mut carried: Vec<Vec<Change>> = tips.iter().map(|&tip| differing(tip)).collect();

    let carriers = tips.iter().zip(&carried).filter(|(_, changes)| !changes.is_empty());
    let since = base_commits_since(history, carriers.map(|(&tip, _)| history.fork_point(tip)).collect());
    let since = possible_makers(diffs.scan, history, since, carried.iter().flatten())?;
    diffs.compare_commits(history, &since)?;
    let mut makers: HashMap<(&str, Option<Version>), Vec<Node>> = HashMap::new();
    for &commit in &since {
        for change in diffs.made_by(history, commit) {
            makers.entry((&change.path, change.after)).or_default().push(commit);
        }
    }
    for (&tip, changes) in tips.iter().zip(&mut carried) {
        let after_fork =
            |&maker: &Node| !history.fork_point(tip).is_some_and(|fork| history.graph.is_ancestor(maker, fork));
        changes
            .retain(|change| !makers.get(&(&*change.path, change.after)).is_some_and(|all| all.iter().any(after_fork)));
    }
    Ok(carried)
}

/// Newest first, the order in which git reads packed trees fastest.
fn base_commits_since(history: &History, forks: BTreeSet<Option<Node>>) -> Vec<Node> {
    let mut commits = match forks.into_iter().collect::<Option<Vec<Node>>>() {
        Some(forks) => history.graph.since_any(&forks, history.base),
        None => history.base_commits().collect(),
    };
    commits.reverse();
    commits
}
