//! The git commands that move or remove files, and those that wipe uncommitted changes.

use std::path::{Path, PathBuf};

use mesh_git::{Repo, linked_roots};

use super::arguments::{Arguments, Flags};
use super::words::{Scope, UNKNOWN};
use super::{files, programs};
use crate::tool::{ToolCall, Wipe, WipeKind};

/// How many wipes of one command are checked.
const MOST_WIPES: usize = 32;
/// Those that change a checkout's index, branch or files, and are not looked at more closely.
const CHANGING: [&str; 10] =
    ["add", "am", "apply", "cherry-pick", "commit", "merge", "pull", "rebase", "revert", "switch"];

pub fn run(words: &[String], scope: &Scope, call: &mut ToolCall) {
    let global = Flags { come_first: true, ..Flags::with_value(&["-C", "-c", "--git-dir", "--work-tree"]) }.read(words);
    let Some((command, words)) = global.operands.split_first() else { return };
    let mut scope = scope.clone();
    global.values(&["-C", "--work-tree"]).into_iter().for_each(|folder| scope.change_folder(folder));

    let read = Flags::with_value(match command.as_str() {
        "checkout" => &["-b", "-B", "--orphan"],
        "clean" => &["-e", "--exclude"],
        "restore" => &["-s", "--source"],
        "stash" => &["-m", "--message"],
        "switch" => &["-c", "-C", "--create", "--force-create", "--orphan"],
        _ => &[],
    })
    .read(words);
    if read.has(&["-n", "--dry-run", "-h", "--help"]) {
        return;
    }

    if CHANGING.contains(&command.as_str()) && call.git_changes.len() < MOST_WIPES {
        call.git_changes.extend(scope.path("."));
    }
    match command.as_str() {
        "mv" => programs::transfer(&read, true, &scope, call),
        "rm" if !read.has(&["--cached"]) => {
            read.operands.iter().for_each(|word| files::remove(call, &scope, word, read.has(&["-r"])));
        }
        _ if call.wipes.len() < MOST_WIPES => call.wipes.extend(wipe(command, words, &read, &scope)),
        _ => {}
    }
}

fn wipe(command: &str, words: &[String], read: &Arguments, scope: &Scope) -> Option<Wipe> {
    let is_forced = read.has(&["-f", "--force", "--discard-changes"]);
    let operands: Vec<&str> = read.operands.iter().map(String::as_str).collect();
    // After a `cd` to somewhere unknown, it most likely still runs in the checkout where it began.
    let known_folder = scope.path(".");
    let mut folder = known_folder.clone().unwrap_or_else(|| scope.start.clone());

    let (kind, mut pathspecs) = match (command, &operands[..]) {
        ("reset", _) if read.has(&["--hard", "--merge"]) => (WipeKind::Reset, Vec::new()),
        ("read-tree", _) if read.has(&["-u"]) && read.has(&["--reset"]) => (WipeKind::Reset, Vec::new()),
        ("checkout-index", paths) if is_forced => (WipeKind::Restore, paths.to_vec()),
        ("rebase" | "am", _) if read.has(&["--abort", "--skip"]) => (WipeKind::Abort, Vec::new()),
        ("switch", _) if is_forced => (WipeKind::ForcedSwitch, Vec::new()),
        ("checkout", _) => match checked_out_paths(words, read, scope) {
            paths if !paths.is_empty() || read.has(&["--pathspec-from-file"]) => (WipeKind::Restore, paths),
            _ if is_forced => (WipeKind::ForcedSwitch, Vec::new()),
            _ => return None,
        },
        // With `--staged` alone, the files stay as they are.
        ("restore", paths) if !read.has(&["-S", "--staged"]) || read.has(&["-W", "--worktree"]) => {
            (WipeKind::Restore, paths.to_vec())
        }
        ("clean", []) => (WipeKind::Clean, vec!["."]),
        ("clean", paths) => (WipeKind::Clean, paths.to_vec()),
        ("stash", ["save", ..]) => (WipeKind::Stash, Vec::new()),
        ("stash", ["push", paths @ ..]) => (WipeKind::Stash, paths.to_vec()),
        ("stash", paths) if paths.is_empty() || words.first().is_some_and(|word| word.starts_with('-')) => {
            (WipeKind::Stash, paths.to_vec())
        }
        ("worktree", ["remove", worktree]) if is_forced => {
            folder = find_worktree(&folder, worktree)?;
            (WipeKind::RemoveWorktree, Vec::new())
        }
        _ => return None,
    };

    // A path that is not known may be anyone's.
    if known_folder.is_none() || pathspecs.iter().any(|path| path.contains(UNKNOWN)) {
        pathspecs.clear();
    }
    let takes_untracked = matches!(kind, WipeKind::Clean | WipeKind::RemoveWorktree)
        || (kind == WipeKind::Stash && read.has(&["-u", "--include-untracked", "-a", "--all"]));
    Some(Wipe { kind, folder, pathspecs: pathspecs.into_iter().map(str::to_owned).collect(), takes_untracked })
}

/// The operands of `git checkout` that may be paths. One that is really a branch matches no changed file.
fn checked_out_paths<'a>(words: &'a [String], read: &'a Arguments, scope: &Scope) -> Vec<&'a str> {
    if let Some(dashes) = words.iter().position(|word| word == "--") {
        return words[dashes + 1..].iter().map(String::as_str).collect();
    }
    let is_on_disk = |word: &String| scope.path(word).is_some_and(|path| path.exists());
    let paths = match &read.operands[..] {
        _ if read.has(&["-b", "-B", "--orphan", "--detach", "-t", "--track"]) => &[],
        [only] if read.has(&["-f", "--force"]) && !is_on_disk(only) => &[],
        [revision, paths @ ..] if !paths.is_empty() && !is_on_disk(revision) => paths,
        paths => paths,
    };
    paths.iter().map(String::as_str).collect()
}

/// Git knows a worktree by its path, or by the end of that.
fn find_worktree(folder: &Path, name: &str) -> Option<PathBuf> {
    let by_path = Some(folder.join(name)).filter(|root| root.join(".git").is_file());
    by_path.or_else(|| {
        linked_roots(Repo::discover(folder).ok()?.common_dir()).ok()?.into_iter().find(|root| root.ends_with(name))
    })
}
