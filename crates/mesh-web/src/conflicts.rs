//! The files that two footprints have both changed, with the verdict and each side's lines.

use std::collections::BTreeMap;

use mesh_client::git::{Conflict, Pairing};
use mesh_core::conflict::{Verdict, describe_lines};
use mesh_core::target::Target;
use mesh_proto::Footprint;
use serde::Serialize;

use crate::work::author;

const MOST_FILES: usize = 1_000;

#[derive(Serialize)]
pub struct Conflicts<'a> {
    /// The gravest first.
    files: Vec<FileConflict<'a>>,
    left_out: usize,
}

#[derive(Serialize)]
struct FileConflict<'a> {
    path: &'a str,
    verdict: Verdict,
    /// As the first side sees it.
    reason: &'static str,
    sides: [Side<'a>; 2],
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

/// What tells one footprint from another.
pub fn location(footprint: &Footprint) -> [&str; 3] {
    [&footprint.node, &footprint.checkout, &footprint.branch]
}

/// `pairings` has each pair twice, once from each side. Here the two views are joined.
pub fn of<'a>(pairings: &'a [Pairing], shared: &[Target]) -> Conflicts<'a> {
    let mut views = BTreeMap::new();
    for Pairing { ours, theirs, conflicts } in pairings {
        views.extend(conflicts.iter().map(|conflict| ((location(ours), location(theirs), &conflict.path), conflict)));
    }

    // A conflict in a shared file still stops a merge, but that two have changed it is no news.
    let is_shared = |path: &str| shared.iter().any(|shared| shared.contains(&Target::changed(path)));
    let is_news = |conflict: &&Conflict| conflict.verdict == Verdict::Conflict || !is_shared(&conflict.path);

    let mut files = Vec::new();
    for Pairing { ours, theirs, conflicts } in pairings.iter().filter(|one| location(&one.ours) < location(&one.theirs))
    {
        for our_view in conflicts.iter().filter(is_news) {
            let mut their_paths = [&our_view.path].into_iter().chain(&our_view.other_paths);
            let their_view = their_paths.find_map(|path| views.get(&(location(theirs), location(ours), path))).copied();
            files.push(FileConflict {
                path: &our_view.path,
                verdict: our_view.verdict,
                reason: our_view.reason.describe(),
                sides: [side(ours, Some(our_view), their_view), side(theirs, their_view, Some(our_view))],
            });
        }
    }

    files.sort_by_key(|file| (file.verdict, file.path));
    let left_out = files.drain(MOST_FILES.min(files.len())..).count();
    Conflicts { files, left_out }
}

/// A view has its own side's lines, and names the other side's session.
fn side<'a>(footprint: &'a Footprint, own_view: Option<&Conflict>, other_view: Option<&Conflict>) -> Side<'a> {
    let lines = own_view.map(|view| &view.lines).filter(|lines| !lines.is_empty());
    Side {
        holder: author(footprint, other_view.and_then(|view| view.session.as_deref())),
        node: &footprint.node,
        branch: &footprint.branch,
        checkout: &footprint.checkout,
        lines: lines.map(|lines| describe_lines(lines)).unwrap_or_default(),
    }
}
