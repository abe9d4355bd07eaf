//! The writes that removing, copying and moving files and folders amount to.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::words::Scope;
use crate::tool::{Change, ToolCall, Wipe, WipeKind, Write};

/// How many writes of one command are checked beforehand.
const MOST_WRITES: usize = 1_000;
/// A folder with more entries than this is checked as a whole.
const MOST_IN_FOLDER: usize = 200;
const MOST_VISITS: usize = 32;

pub fn write(call: &mut ToolCall, scope: &Scope, word: &str, change: Change) {
    if let Some(path) = scope.path(word).filter(|path| !path.is_dir()) {
        push(call, path, change);
    }
}

pub fn remove(call: &mut ToolCall, scope: &Scope, word: &str, is_recursive: bool) {
    let Some(path) = scope.path(word).filter(|path| is_recursive || !is_folder(path)) else { return };
    // A glob that matched nothing.
    if word.contains(['*', '?']) && !path.exists() {
        return;
    }
    for file in files_in(&path) {
        if is_folder(&file) {
            let pathspecs = vec![".".to_owned()];
            call.wipes.push(Wipe {
                kind: WipeKind::RemoveFolder,
                folder: file.clone(),
                pathspecs,
                takes_untracked: true,
            });
        }
        push(call, file, Change::Delete);
    }
}

/// Puts each of `sources` at `destination`, or inside it if that is a folder. `moves` also takes them away.
pub fn transfer(call: &mut ToolCall, scope: &Scope, sources: &[String], destination: &Destination<'_>, moves: bool) {
    let target = scope.path(destination.word);
    let is_inside = destination.is_folder.unwrap_or_else(|| {
        sources.len() > 1 || destination.word.ends_with('/') || target.as_ref().is_some_and(|path| path.is_dir())
    });

    for word in sources {
        let Some(source) = scope.path(word) else {
            if !is_inside {
                write(call, scope, destination.word, Change::Overwrite);
            }
            continue;
        };
        // `cp -r a/. b` copies what is in `a`.
        let name = source.file_name().filter(|_| is_inside && word != "." && !word.ends_with("/."));
        let arrival = target.as_ref().map(|target| target.join(name.unwrap_or_default()));

        for file in files_in(&source) {
            if let Some((arrival, beneath)) = arrival.as_ref().zip(file.strip_prefix(&source).ok()) {
                push(call, arrival.components().chain(beneath.components()).collect(), Change::Overwrite);
            }
            if moves {
                push(call, file, Change::MoveAway);
            }
        }
    }
}

/// Notes where a program runs, and the places elsewhere that its `arguments` name.
pub fn visit(call: &mut ToolCall, scope: &Scope, arguments: &[String]) {
    let leaves = |word: &&str| word.starts_with('/') || word.starts_with("..");
    let named = arguments.iter().map(|word| word.rsplit('=').next().unwrap_or(word)).filter(leaves);
    for place in named.chain(["."]).filter_map(|word| scope.path(word)) {
        if call.visits.len() < MOST_VISITS && !call.visits.contains(&place) {
            call.visits.push(place);
        }
    }
}

pub struct Destination<'a> {
    pub word: &'a str,
    /// `None` unless a flag says so.
    pub is_folder: Option<bool>,
}

fn push(call: &mut ToolCall, path: PathBuf, change: Change) {
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    if !is_device && call.writes.len() < MOST_WRITES {
        call.writes.push(Write { path, change });
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_dir())
}

/// The files beneath `path`. Anything but a folder of modest size stands for itself.
fn files_in(path: &Path) -> Vec<PathBuf> {
    if !is_folder(path) {
        return vec![path.to_owned()];
    }
    let entries: Vec<_> = WalkDir::new(path).into_iter().flatten().take(MOST_IN_FOLDER + 1).collect();
    if entries.len() > MOST_IN_FOLDER {
        return vec![path.to_owned()];
    }
    entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect()
}
