//! The files that several footprints have changed, each with its gravest verdict and with each side's lines.

use std::collections::{BTreeMap, BTreeSet};

use mesh_client::git::{Conflict, Pairing};
use mesh_core::conflict::{Lines, Verdict, describe_lines};
use mesh_core::target::Target;
use mesh_proto::Footprint;
use serde::Serialize;

use crate::work::author;

const MOST_FILES: usize = 1_000;

#[derive(Serialize)]
pub struct Conflicts<'a> {
    /// The gravest first.
    files: Vec<FileConflict<'a>>,
    /// Why there may be more.
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
struct FileConflict<'a> {
    path: &'a str,
    verdict: Verdict,
    /// As the first side sees it.
    reason: &'static str,
    /// Those that have that verdict with another.
    sides: Vec<Side<'a>>,
}

#[derive(Serialize)]
struct Side<'a> {
    holder: String,
    node: &'a str,
    branch: &'a str,
    checkout: &'a str,
    /// In this side's version of the file. Empty unless they conflict.
    lines: String,
}

/// One file of one pairing. It has our lines, and names their session.
type View<'a> = (&'a Pairing, &'a Conflict);

/// What the views of one file say of one footprint.
struct Party<'a> {
    footprint: &'a Footprint,
    session: Option<&'a str>,
    lines: BTreeSet<Lines>,
}

/// What tells one footprint from another.
pub fn location(footprint: &Footprint) -> [&str; 3] {
    [&footprint.node, &footprint.checkout, &footprint.branch]
}

pub fn of<'a>(pairings: &'a [Pairing], shared: &[Target]) -> Conflicts<'a> {
    // A conflict in a shared file still stops a merge, but that two have changed it is no news.
    let is_shared = |path: &str| shared.iter().any(|shared| shared.contains(&Target::changed(path)));
    let is_news = |conflict: &&Conflict| conflict.verdict == Verdict::Conflict || !is_shared(&conflict.path);
    let mut by_path = BTreeMap::<_, Vec<View<'a>>>::new();
    for pairing in pairings {
        for conflict in pairing.conflicts.iter().filter(is_news) {
            by_path.entry(&conflict.path).or_default().push((pairing, conflict));
        }
    }

    let mut files: Vec<_> = by_path.values().filter_map(|views| file(views)).collect();
    files.sort_by_key(|file| file.verdict);
    let mut gaps = Vec::new();
    if files.len() > MOST_FILES {
        gaps.push(format!("only {MOST_FILES} of {} files are listed", files.len()));
        files.truncate(MOST_FILES);
    }
    if pairings.iter().any(|pairing| pairing.is_rough) {
        gaps.push("there are too many checkouts to compare them all exactly; run `meshctl conflicts` in each".into());
    }
    Conflicts { files, gaps }
}

fn file<'a>(views: &[View<'a>]) -> Option<FileConflict<'a>> {
    let (first_pairing, first) = views.iter().min_by_key(|(_, conflict)| conflict.verdict)?;
    let party = |footprint| Party { footprint, session: None, lines: BTreeSet::new() };
    let mut parties = BTreeMap::new();
    for (Pairing { ours, theirs, .. }, conflict) in views.iter().filter(|(_, one)| one.verdict == first.verdict) {
        parties.entry(location(ours)).or_insert_with(|| party(ours)).lines.extend(&conflict.lines);
        parties.entry(location(theirs)).or_insert_with(|| party(theirs)).session = conflict.session.as_deref();
    }

    let first_party = parties.remove(&location(&first_pairing.ours));
    let sides = first_party.into_iter().chain(parties.into_values()).map(|Party { footprint, session, lines }| Side {
        holder: author(footprint, session),
        node: &footprint.node,
        branch: &footprint.branch,
        checkout: &footprint.checkout,
        lines: if lines.is_empty() { String::new() } else { describe_lines(&Vec::from_iter(lines)) },
    });
    Some(FileConflict {
        path: &first.path,
        verdict: first.verdict,
        reason: first.reason.describe(),
        sides: sides.collect(),
    })
}
