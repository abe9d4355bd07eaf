//! Which of the root checkout's ignored files are copied: those that `copy` or `.worktreeinclude` names.

use std::io;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mesh_core::build_output;
use mesh_core::text::plain;
use walkdir::{DirEntry, WalkDir};

use crate::status::Status;
use crate::{GitError, Repo, Result, WorktreeSettings, file};

const INCLUDE_FILE: &str = ".worktreeinclude";
const MOST_ENTRIES: usize = 2_000_000;

/// The selected files at or beneath one path that an ignore rule names.
pub(super) struct Group {
    /// Ends in `/` for a folder.
    pub ignored: String,
    pub files: Vec<String>,
}

pub(super) struct Selection<'a> {
    source: &'a Repo,
    links: &'a [String],
    lines: Vec<String>,
    matcher: Gitignore,
}

impl<'a> Selection<'a> {
    pub fn new(source: &'a Repo, worktree: &Repo, settings: &'a WorktreeSettings) -> Result<Self> {
        let mut builder = GitignoreBuilder::new("");
        let mut lines = Vec::new();
        // A branch may name more files. The root checkout's lines come later, so that they win.
        for checkout in [worktree, source] {
            let path = checkout.root().join(INCLUDE_FILE);
            for (index, line) in plain(&file::read_start_or_empty(&path)?).lines().enumerate() {
                if line.contains('\0') {
                    return Err(mistake(&path, index + 1, "this is not UTF-8 text"));
                }
                builder.add_line(None, line).map_err(|error| mistake(&path, index + 1, error))?;
                lines.push(line.to_owned());
            }
        }

        // `copy` comes last, so that no line of a file takes back what it names.
        for glob in &settings.copy {
            let line = glob.strip_prefix('!').map_or_else(|| format!("/{glob}"), |exception| format!("!/{exception}"));
            builder.add_line(None, &line).map_err(|error| mistake(&source.config_path(), 1, error))?;
            lines.push(line);
        }
        let matcher = builder.build().map_err(|error| mistake(&source.root().join(INCLUDE_FILE), 1, error))?;
        Ok(Self { source, links: &settings.link, lines, matcher })
    }

    pub fn groups(&self) -> Result<Vec<Group>> {
        if self.matcher.is_empty() {
            return Ok(Vec::new());
        }
        let mut groups = Vec::new();
        for ignored in Status::read(self.source, ["--ignored=matching".to_owned()])?.ignored {
            let files = self.files_at(&ignored)?;
            groups.extend((!files.is_empty()).then_some(Group { ignored, files }));
        }
        Ok(groups)
    }

    fn files_at(&self, ignored: &str) -> Result<Vec<String>> {
        let top = self.source.root().join(ignored.trim_end_matches('/'));
        let walk = WalkDir::new(&top).follow_root_links(false).sort_by_file_name();
        let mut files = Vec::new();
        for (count, entry) in walk.into_iter().filter_entry(|entry| self.is_worth_a_look(entry)).enumerate() {
            if count == MOST_ENTRIES {
                return Err(GitError::reading(&top)(io::Error::other(format!("it has over {MOST_ENTRIES} files"))));
            }
            match entry {
                // A socket or a pipe cannot be copied.
                Ok(entry) if entry.file_type().is_file() || entry.file_type().is_symlink() => {
                    files.extend(self.relative(entry.path()).to_str().map(str::to_owned));
                }
                Ok(_) => {}
                Err(error) if error.path().is_some_and(|path| self.selects(self.relative(path), true)) => {
                    return Err(GitError::reading(&top)(error.into()));
                }
                // Such as a database's folder that belongs to a container's user.
                Err(error) => tracing::debug!(%error, "an ignored folder was not searched for files to copy"),
            }
        }
        Ok(files)
    }

    fn is_worth_a_look(&self, entry: &DirEntry) -> bool {
        let path = self.relative(entry.path());
        if self.links.iter().any(|link| path.starts_with(link)) {
            return false;
        }
        if !entry.file_type().is_dir() {
            return self.selects(path, false);
        }

        // Another worktree holds copies of the same files, and would be broken if it were copied.
        let git = entry.path().join(".git");
        if self.selects(path, true) {
            return !git.is_file();
        }
        // A line such as `.env` does not mean those in `node_modules` or in another clone.
        let name = entry.file_name().to_string_lossy();
        let is_named = self.lines.iter().any(|line| line.split('/').any(|part| part == name));
        is_named || !(build_output::is_folder_name(&name) || git.exists())
    }

    fn selects(&self, path: &Path, is_folder: bool) -> bool {
        self.matcher.matched_path_or_any_parents(path, is_folder).is_ignore()
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.source.root()).unwrap_or(Path::new(""))
    }
}

fn mistake(path: &Path, line: usize, message: impl ToString) -> GitError {
    let hint = "write it as a line of .gitignore, with a backslash before any brace, and save the file as UTF-8";
    GitError::Config { path: path.to_owned(), line, message: message.to_string(), hint: hint.to_owned() }
}
