//! Who is at work on each path, and whom they overlap.

use std::collections::BTreeSet;

use mesh_client::git::{self, Conflict, Pairing};
use mesh_core::conflict::Verdict;
use mesh_core::target::{Target, TargetIndex};
use mesh_proto::Footprint;
use serde::Serialize;

use crate::conflicts::location;
use crate::work::{Source, Work};

const RIVALS_NAMED: usize = 8;

/// One path of a claim or of a footprint.
#[derive(Debug, Serialize)]
pub struct Mark<'a> {
    path: String,
    /// The same for every spelling of the path.
    key: String,
    is_folder: bool,
    holder: String,
    node: &'a str,
    /// `exclusive`, `advisory` or `changed`.
    kind: &'a str,
    /// A claim's state; empty for a change.
    state: &'a str,
    /// A claim's intent, or the branch of a change.
    about: &'a str,
    /// Others whose claims or changes reach into the path.
    rivals: Vec<String>,
    /// Whether one of those is more than a change that git would merge with this one.
    is_contested: bool,
    /// For a change, the gravest verdict on it.
    verdict: Option<Verdict>,
    /// The verdicts in words, the gravest first.
    verdicts: Vec<String>,
}

/// As for the guard, an overlap inside a `shared` path counts only if the change would be refused.
pub fn of<'a>(all: &[Work<'a>], shared: &[Target], pairings: &[Pairing]) -> Vec<Mark<'a>> {
    let is_shared = |target: &Target| shared.iter().any(|shared| shared.contains(target));
    let (mut in_shared, mut elsewhere) = (TargetIndex::default(), TargetIndex::default());
    for (at, work) in all.iter().enumerate() {
        for target in &work.targets {
            let index = if is_shared(target) { &mut in_shared } else { &mut elsewhere };
            index.insert(at, target);
        }
    }

    let mut marks = Vec::new();
    for work in all {
        for target in &work.targets {
            let is_refusal = |at: &usize| work.refuses(&all[*at]) || all[*at].refuses(work);
            let mut met = elsewhere.overlapping(std::slice::from_ref(target));
            met.retain(|at| !is_shared(target) || is_refusal(at));
            met.extend(in_shared.overlapping(std::slice::from_ref(target)).into_iter().filter(is_refusal));

            let rivals: Vec<_> =
                met.into_iter().map(|at| &all[at]).filter(|other| !other.is_same_worker(work)).collect();
            marks.push(mark(work, target, &rivals, pairings));
        }
    }
    marks
}

fn mark<'a>(work: &Work<'a>, target: &Target, rivals: &[&Work<'a>], pairings: &[Pairing]) -> Mark<'a> {
    let (kind, state, about) = match work.source {
        Source::Claim(claim) => (&*claim.mode, &*claim.state, &*claim.intent),
        Source::Changes(footprint) => ("changed", "", &*footprint.branch),
    };
    let conflicts = match work.source {
        Source::Changes(footprint) if !rivals.is_empty() => conflicts_at(footprint, target, pairings),
        _ => Vec::new(),
    };
    let merges = |rival: &&Work<'a>| match (work.source, rival.source) {
        // Two sessions in one checkout share one version of the file.
        (Source::Changes(ours), Source::Changes(theirs)) if std::ptr::eq(ours, theirs) => true,
        (_, Source::Changes(theirs)) => {
            conflicts.iter().any(|one| one.verdict == Verdict::SameFile && one.is_with(theirs))
        }
        (_, Source::Claim(_)) => false,
    };

    let names: BTreeSet<String> = rivals.iter().take(RIVALS_NAMED).map(|rival| rival.holder()).collect();
    Mark {
        path: target.path().into(),
        key: target.key().into(),
        is_folder: target.covers_beneath() && !target.is_glob(),
        holder: work.holder(),
        node: work.node,
        kind,
        state,
        about,
        rivals: names.into_iter().collect(),
        is_contested: !rivals.iter().all(merges),
        verdict: conflicts.first().map(|conflict| conflict.verdict),
        verdicts: conflicts.into_iter().take(RIVALS_NAMED).map(git::describe::conflict).collect(),
    }
}

/// The verdicts on the change of `footprint` to `target`, the gravest first.
fn conflicts_at<'p>(footprint: &Footprint, target: &Target, pairings: &'p [Pairing]) -> Vec<&'p Conflict> {
    let own = pairings.iter().filter(|pairing| location(&pairing.ours) == location(footprint));
    let mut found: Vec<_> =
        own.flat_map(|pairing| &pairing.conflicts).filter(|conflict| conflict.path == target.path()).collect();
    found.sort_by_key(|conflict| conflict.verdict);
    found
}

#[cfg(test)]
mod tests {
    use mesh_proto::{BoardReply, Claim, LineFootprint, Path, SessionPaths, Task};

    use super::*;

    /// Each session has a checkout of its own name, on `main`.
    fn claim(session: &str, path: &str, beneath: bool) -> Claim {
        Claim {
            session: session.into(),
            node: "n".into(),
            checkout: session.into(),
            branch: "main".into(),
            state: "held".into(),
            targets: vec![Path { path: path.into(), beneath, literal: false }],
            ..Claim::default()
        }
    }

    fn changes(checkout: &str, paths: &[&str]) -> LineFootprint {
        let paths = paths.iter().map(|path| (*path).into()).collect();
        let footprint = Footprint {
            node: "n".into(),
            checkout: checkout.into(),
            branch: "main".into(),
            paths,
            ..Footprint::default()
        };
        LineFootprint { footprint: Some(footprint), ..LineFootprint::default() }
    }

    fn edited(checkout: &str, edits: &[(&str, &str)]) -> LineFootprint {
        let editor = |(session, path): &(&str, &str)| SessionPaths {
            session: (*session).into(),
            paths: Path::all(&[Target::changed(path)]),
        };
        let paths: Vec<_> = edits.iter().map(|(_, path)| *path).collect();
        LineFootprint { editors: edits.iter().map(editor).collect(), ..changes(checkout, &paths) }
    }

    fn rivals(claims: Vec<Claim>, footprints: &[LineFootprint]) -> Vec<String> {
        let board = BoardReply { claims, ..BoardReply::default() };
        let marks = of(&crate::work::all(&board, footprints, ""), &[Target::file("Cargo.lock")], &[]);
        marks.iter().map(|mark| mark.rivals.join(", ")).collect()
    }

    #[test]
    fn a_glob_overlaps_a_folder_in_any_letter_case_but_not_a_file_that_it_cannot_match() {
        let claims = vec![claim("a", "**/*.rs", false), claim("b", "SRC", true), claim("c", "Makefile", false)];
        assert_eq!(rivals(claims, &[]), ["b@n", "a@n", ""]);
    }

    #[test]
    fn nobody_overlaps_their_own_claims_or_changes() {
        let claims = || vec![claim("a", "src", true), claim("a", "src/a.rs", false)];
        assert_eq!(rivals(claims(), &[changes("a", &["src/a.rs"])]), ["", "", ""]);
        assert_eq!(rivals(claims(), &[edited("elsewhere", &[("a", "src/a.rs")])]), ["", "", ""]);
        assert_eq!(rivals(claims(), &[changes("", &["src/a.rs"])]), ["", "", ""]);
    }

    #[test]
    fn a_change_in_another_checkout_overlaps_a_claim_although_the_branch_is_the_same() {
        assert_eq!(rivals(vec![claim("a", "x.rs", false)], &[changes("b", &["x.rs"])]), ["main on n", "a@n"]);
    }

    #[test]
    fn in_one_checkout_each_file_goes_by_its_editor_unless_the_claim_is_the_whole_checkouts() {
        let edits = [edited("a", &[("a", "src/a.rs"), ("b", "src/b.rs")])];
        let named = claim("a", "src", true);
        assert_eq!(rivals(vec![named.clone()], &edits), ["b@n", "", "a@n"]);
        assert_eq!(rivals(vec![Claim { whole_checkout: true, ..named }], &edits), ["", "", ""]);
    }

    #[test]
    fn two_checkouts_overlap_on_a_file_unless_it_is_shared() {
        let both = ["a", "b"].map(|session| edited(session, &[(session, "x.rs"), (session, "Cargo.lock")]));
        assert_eq!(rivals(vec![], &both), ["b@n", "", "a@n", ""]);
    }

    #[test]
    fn a_change_to_a_shared_file_overlaps_only_an_exclusive_claim() {
        let change = [edited("b", &[("b", "Cargo.lock")])];
        let advisory = claim("a", "Cargo.lock", false);
        assert_eq!(rivals(vec![advisory.clone()], &change), ["", ""]);
        assert_eq!(rivals(vec![Claim { mode: "exclusive".into(), ..advisory }], &change), ["b@n", "a@n"]);
    }

    #[test]
    fn the_changes_in_a_tasks_worktree_are_its_holders() {
        let task = Task {
            session: Some("task-1".into()),
            node: Some("n".into()),
            worktree: Some("tree".into()),
            ..Task::default()
        };
        let board =
            BoardReply { claims: vec![claim("task-1", "src", true)], tasks: vec![task], ..BoardReply::default() };
        let footprints = [changes("tree", &["src/a.rs"])];
        let marks = of(&crate::work::all(&board, &footprints, ""), &[], &[]);
        assert_eq!(
            Vec::from_iter(marks.iter().map(|mark| (&*mark.holder, mark.is_contested))),
            [("task-1@n", false); 2]
        );
    }

    #[test]
    fn a_claim_that_waits_or_was_lost_marks_nothing() {
        let gone = ["waiting", "lost"].map(|state| Claim { state: state.into(), ..claim("b", "src", true) });
        assert_eq!(rivals([claim("a", "src", true)].into_iter().chain(gone).collect(), &[]), [""]);
    }
}
