//! Who is at work on each path, and whom they overlap, by the same rule that claims are judged by.

use std::collections::BTreeSet;

use mesh_client::describe;
use mesh_client::git::{self, Conflict, Pairing};
use mesh_core::conflict::Verdict;
use mesh_core::target::{Target, TargetIndex};
use mesh_proto::{BoardReply, Claim, Footprint, Path, Session};
use serde::Serialize;

const RIVALS_NAMED: usize = 8;

/// One path of a claim or of a footprint.
#[derive(Debug, Serialize)]
pub struct Mark<'a> {
    path: String,
    /// The same for every spelling of the path.
    key: String,
    is_folder: bool,
    holder: String,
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

enum Work<'a> {
    Claimed(&'a Claim),
    /// With whose it is.
    Changed(&'a Footprint, String),
}

impl Work<'_> {
    fn targets(&self) -> Vec<Target> {
        match self {
            Self::Claimed(claim) => Path::read_all(claim.targets.clone()),
            Self::Changed(footprint, _) => footprint.paths.iter().map(|path| Target::changed(path)).collect(),
        }
    }

    fn holder(&self) -> String {
        match self {
            Self::Claimed(claim) => describe::address(claim),
            Self::Changed(_, author) => author.clone(),
        }
    }

    /// The verdicts on a change to `target`, the gravest first.
    fn conflicts_at<'p>(&self, target: &Target, pairings: &'p [Pairing]) -> Vec<&'p Conflict> {
        let Self::Changed(footprint, _) = self else { return Vec::new() };
        let is_this = |ours: &Footprint| {
            (&ours.node, &ours.checkout, &ours.branch) == (&footprint.node, &footprint.checkout, &footprint.branch)
        };
        let own = pairings.iter().filter(|pairing| is_this(&pairing.ours)).flat_map(|pairing| &pairing.conflicts);
        let mut found: Vec<_> = own.filter(|conflict| conflict.path == target.path()).collect();
        found.sort_by_key(|conflict| conflict.verdict);
        found
    }

    fn is_same_worker(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Claimed(a), Self::Claimed(b)) => (&a.node, &a.session) == (&b.node, &b.session),
            (Self::Changed(a, _), Self::Changed(b, _)) => std::ptr::eq(*a, *b),
            (Self::Claimed(claim), Self::Changed(changes, _)) | (Self::Changed(changes, _), Self::Claimed(claim)) => {
                claim.node == changes.node
                    && (claim.branch == changes.branch || changes.sessions.contains(&claim.session))
            }
        }
    }
}

/// The one session that has reported edits there, else the one that stands in that checkout, else the branch.
fn author(footprint: &Footprint, sessions: &[Session]) -> String {
    let Footprint { node, branch, checkout, .. } = footprint;
    let present = sessions.iter().filter(|one| one.node == *node && one.checkout == *checkout && !checkout.is_empty());
    let present: Vec<_> = present.map(|session| &session.name).collect();
    match (&footprint.sessions[..], &present[..]) {
        ([session], _) | ([], &[session]) => format!("{session}@{node}"),
        _ if branch.is_empty() => format!("a detached HEAD on {node}"),
        _ => format!("{branch} on {node}"),
    }
}

/// The marks in `repo`. Nothing inside a `shared` path counts as an overlap.
pub fn of<'a>(board: &'a BoardReply, repo: &str, shared: &[Target], pairings: &[Pairing]) -> Vec<Mark<'a>> {
    let holds = |claim: &&Claim| claim.repo == repo && !matches!(&*claim.state, "waiting" | "lost");
    let claims = board.claims.iter().filter(holds).map(Work::Claimed);
    let all: Vec<_> = claims
        .chain(board.footprints.iter().map(|changes| Work::Changed(changes, author(changes, &board.sessions))))
        .map(|work| (work.targets(), work))
        .collect();
    let counts = |target: &Target| !shared.iter().any(|shared| shared.contains(target));
    let mut index = TargetIndex::default();
    for (at, (targets, _)) in all.iter().enumerate() {
        targets.iter().filter(|target| counts(target)).for_each(|target| index.insert(at, target));
    }
    let rivals = |work: &Work<'a>, target: &Target| -> Vec<&Work<'a>> {
        let others = index.overlapping(std::slice::from_ref(target)).into_iter().map(|at| &all[at].1);
        others.filter(|other| counts(target) && !other.is_same_worker(work)).collect()
    };

    let mark = |work: &Work<'a>, target: &Target| {
        let (kind, state, about) = match *work {
            Work::Claimed(claim) => (&*claim.mode, &*claim.state, &*claim.intent),
            Work::Changed(footprint, _) => ("changed", "", &*footprint.branch),
        };
        let rivals = rivals(work, target);
        let conflicts = if rivals.is_empty() { Vec::new() } else { work.conflicts_at(target, pairings) };
        let merges = |rival: &&Work<'a>| match rival {
            Work::Changed(theirs, _) => {
                conflicts.iter().any(|one| one.verdict == Verdict::SameFile && one.is_with(theirs))
            }
            Work::Claimed(_) => false,
        };
        let names: BTreeSet<String> = rivals.iter().take(RIVALS_NAMED).map(|rival| rival.holder()).collect();
        Mark {
            path: target.path().into(),
            key: target.key().into(),
            is_folder: target.covers_beneath() && !target.is_glob(),
            holder: work.holder(),
            kind,
            state,
            about,
            rivals: names.into_iter().collect(),
            is_contested: !rivals.iter().all(merges),
            verdict: conflicts.first().map(|conflict| conflict.verdict),
            verdicts: conflicts.into_iter().take(RIVALS_NAMED).map(git::describe::conflict).collect(),
        }
    };
    all.iter().flat_map(|(targets, work)| targets.iter().map(|target| mark(work, target))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(session: &str, path: &str, beneath: bool) -> Claim {
        let targets = vec![Path { path: path.into(), beneath, literal: false }];
        let node = "n".into();
        let branch = session.into();
        Claim { session: session.into(), node, branch, state: "held".into(), targets, ..Claim::default() }
    }

    fn changes(branch: &str, paths: &[&str]) -> Footprint {
        let paths = paths.iter().map(|path| (*path).into()).collect();
        Footprint { node: "n".into(), branch: branch.into(), paths, ..Footprint::default() }
    }

    fn rivals(claims: Vec<Claim>, footprints: Vec<Footprint>) -> Vec<String> {
        let board = BoardReply { claims, footprints, ..BoardReply::default() };
        of(&board, "", &[Target::file("Cargo.lock")], &[]).iter().map(|mark| mark.rivals.join(", ")).collect()
    }

    #[test]
    fn a_glob_overlaps_a_folder_in_any_letter_case_but_not_a_file_that_it_cannot_match() {
        let claims = vec![claim("a", "**/*.rs", false), claim("b", "SRC", true), claim("c", "Makefile", false)];
        assert_eq!(rivals(claims, vec![]), ["b@n", "a@n", ""]);
    }

    #[test]
    fn nobody_overlaps_their_own_claims_or_changes() {
        let claims = vec![claim("a", "src", true), claim("a", "src/a.rs", false)];
        assert_eq!(rivals(claims, vec![changes("a", &["src/a.rs"])]), ["", "", ""]);
    }

    #[test]
    fn two_branches_overlap_on_a_file_unless_it_is_shared() {
        let both = ["a", "b"].map(|branch| changes(branch, &["x.rs", "Cargo.lock"]));
        assert_eq!(rivals(vec![], both.into()), ["b on n", "", "a on n", ""]);
    }

    #[test]
    fn changes_are_put_down_to_a_session_only_if_it_is_alone_in_their_checkout() {
        let footprint = Footprint { checkout: "/w".into(), ..changes("main", &[]) };
        let at = |name: &str, node: &str| Session {
            name: name.into(),
            node: node.into(),
            checkout: "/w".into(),
            ..Session::default()
        };
        assert_eq!(author(&footprint, &[at("a", "n"), at("b", "other")]), "a@n");
        assert_eq!(author(&footprint, &[at("a", "n"), at("b", "n")]), "main on n");
    }

    #[test]
    fn a_claim_that_waits_or_was_lost_marks_nothing() {
        let gone = ["waiting", "lost"].map(|state| Claim { state: state.into(), ..claim("b", "src", true) });
        assert_eq!(rivals([claim("a", "src", true)].into_iter().chain(gone).collect(), vec![]), [""]);
    }
}
