//! The ignored files of a worktree that may be someone's work: all but build output and what preparation put there.

use std::io;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mesh_core::build_output;
use walkdir::{DirEntry, WalkDir};

use crate::prepare::record::Record;
use crate::prepare::submodules;
use crate::status::Status;
use crate::{GitError, Repo, Result, WorktreeSettings};

/// With more than this outside build output, a worktree is not searched to its end, and so is kept.
const MOST_FILES: usize = 2_000_000;

/// Their paths from the root, those in submodules too.
pub(crate) fn files(worktree: &Repo, settings: &WorktreeSettings) -> Result<Vec<String>> {
    let unreadable = |cause: String| GitError::reading(worktree.root())(io::Error::other(cause));
    let disposable = matcher(&settings.disposable).map_err(|error| unreadable(error.to_string()))?;
    let record = Record::load(worktree)?;
    let relative = |path: &Path| path.strip_prefix(worktree.root()).unwrap_or(Path::new("")).to_owned();
    let may_go = |entry: &DirEntry| {
        let is_folder = entry.file_type().is_dir();
        is_build_output(entry) || disposable.matched_path_or_any_parents(relative(entry.path()), is_folder).is_ignore()
    };

    let mut found = Vec::new();
    let mut checkouts = vec![worktree.clone()];
    while let Some(checkout) = checkouts.pop() {
        checkouts.extend(submodules::list(&checkout)?.iter().filter_map(|submodule| submodule.open(&checkout)));
        for ignored in Status::read(&checkout, ["--ignored=matching".to_owned()])?.ignored {
            let top = checkout.root().join(ignored.trim_end_matches('/'));
            // A name that is not UTF-8 was mangled on its way here, so it cannot be looked at.
            if ignored.contains(char::REPLACEMENT_CHARACTER) {
                found.push(relative(&top).to_string_lossy().into_owned());
                continue;
            }
            if lies_in_cache(&checkout, &ignored) {
                continue;
            }

            for entry in WalkDir::new(&top).follow_root_links(false).into_iter().filter_entry(|entry| !may_go(entry)) {
                let entry = entry.map_err(|error| GitError::reading(&top)(error.into()))?;
                let path = relative(entry.path()).to_string_lossy().into_owned();
                if !entry.file_type().is_dir() && !record.has_unchanged(worktree, &path) {
                    found.push(path);
                }
                if found.len() > MOST_FILES {
                    return Err(unreadable(format!("it has over {MOST_FILES} ignored files")));
                }
            }
        }
    }
    found.sort();
    Ok(found)
}

fn matcher(lines: &[String]) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new("");
    for line in lines {
        builder.add_line(None, line)?;
    }
    builder.build()
}

fn is_build_output(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    match entry.file_type().is_dir() {
        true => build_output::is_folder_name(&name) || has_marker(entry.path()),
        false => build_output::is_file_name(&name),
    }
}

/// Tools such as pytest and venv ignore their folder from within, so git names its contents one by one.
fn lies_in_cache(checkout: &Repo, ignored: &str) -> bool {
    let folder = Path::new(ignored).parent().filter(|folder| !folder.as_os_str().is_empty());
    folder.map(|folder| checkout.root().join(folder)).is_some_and(|folder| {
        let has_known_name =
            folder.file_name().is_some_and(|name| build_output::is_folder_name(&name.to_string_lossy()));
        let ignores_itself = || {
            let rules = crate::file::read_start(&folder.join(".gitignore"));
            rules.is_ok_and(|rules| rules.lines().any(|rule| rule == "*"))
        };
        (has_known_name || has_marker(&folder)) && ignores_itself()
    })
}

fn has_marker(folder: &Path) -> bool {
    build_output::FOLDER_MARKERS.iter().any(|marker| folder.join(marker).is_file())
}
