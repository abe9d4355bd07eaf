//! Fitting any number of files into a bounded list.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use mesh_core::target::Target;

pub const MOST_TARGETS: usize = 500;

/// A folder, empty or ending in `/`, with the sorted files beneath it. Those with fewer files order first.
type Folder<'a> = (usize, &'a str, &'a [&'a str]);

/// Lists `files` within the limit by naming folders in place of their files. The smallest folders are expanded first,
/// so that a few edits stay exact beside a huge import.
pub(super) fn fold<'a>(sorted_files: impl IntoIterator<Item = &'a String>) -> Vec<Target> {
    let files: Vec<&str> = sorted_files.into_iter().map(String::as_str).collect();
    let mut targets = Vec::new();
    let mut closed: BinaryHeap<Reverse<Folder>> = BinaryHeap::from([Reverse((files.len(), "", files.as_slice()))]);
    while let Some(Reverse((_, folder, beneath))) = closed.pop() {
        let children: Vec<&[&str]> = beneath.chunk_by(|a, b| child(folder, a) == child(folder, b)).collect();
        if targets.len() + closed.len() + children.len() > MOST_TARGETS {
            targets.push(Target::folder(folder));
            continue;
        }
        for group in children {
            match group {
                [file] => targets.push(Target::file(file)),
                _ => closed.push(Reverse((group.len(), child(folder, group[0]), group))),
            }
        }
    }
    targets.sort();
    targets
}

/// `file` itself, or the folder directly inside `folder` that holds it.
fn child<'a>(folder: &str, file: &'a str) -> &'a str {
    file[folder.len()..].find('/').map_or(file, |slash| &file[..=folder.len() + slash])
}
