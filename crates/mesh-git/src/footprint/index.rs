//! The status of a few paths, at a cost that does not grow with the repository.
//!
//! Git reads the whole index to say anything of one file. But nearly everywhere the index is the same as HEAD, and
//! there an index that holds only those paths gives the same answer.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::git::{fields, literal_pathspec, text};
use crate::sandbox::Sandbox;
use crate::status::{Entry, Status};
use crate::{GitError, Oid, Repo, Result};

/// About 10,000 files. A smaller index is read in less time than it takes to make another.
const LARGE: u64 = 768 << 10;

pub(super) fn is_large(git_dir: &Path) -> bool {
    git_dir.join("index").metadata().is_ok_and(|index| index.len() >= LARGE)
}

/// Where a worktree's index is more than a copy of HEAD. It holds until either changes.
#[derive(Debug, Default)]
pub(super) struct IndexState {
    staged: HashSet<PathBuf>,
    /// The hashes of the paths that are staged, skipped or assumed unchanged, and of the folders above them. In a sparse
    /// checkout that is most paths. `None` until it is needed.
    unusual: Option<HashSet<u64>>,
}

impl IndexState {
    /// `status` is of the whole worktree.
    pub fn of(status: &Status) -> Self {
        let staged = status.entries.iter().filter(|entry| entry.is_staged);
        Self { staged: staged.map(|entry| PathBuf::from(&entry.path)).collect(), unusual: None }
    }

    pub fn is_staged(&self, path: &Path) -> bool {
        self.staged.contains(path)
    }

    /// With what is ignored there. `paths` start from the root.
    pub fn status_of(&mut self, repo: &Repo, head: Option<Oid>, paths: &[&Path]) -> Result<Status> {
        let pathspecs: Vec<_> = paths.iter().map(|path| literal_pathspec(&path.to_string_lossy())).collect();
        let args = ["--ignored=matching", "--"].map(str::to_owned).into_iter().chain(pathspecs.clone());
        match head {
            Some(head) if is_large(repo.git_dir()) && self.is_as_committed(repo, paths)? => {
                let sandbox = Sandbox::new(repo)?;
                sandbox.stage_from_commit(head, &pathspecs)?;
                if paths.iter().any(|path| repo.root().join(path).is_dir()) {
                    return Status::read_through(repo, &sandbox, args);
                }
                status_of_files(repo, &sandbox, paths, &pathspecs)
            }
            _ => Status::read(repo, args),
        }
    }

    fn is_as_committed(&mut self, repo: &Repo, paths: &[&Path]) -> Result<bool> {
        let unusual = match self.unusual.take() {
            Some(known) => known,
            None => self.find_unusual(repo)?,
        };
        let unusual = self.unusual.insert(unusual);
        Ok(!paths.iter().any(|path| unusual.contains(&hash(path))))
    }

    fn find_unusual(&self, repo: &Repo) -> Result<HashSet<u64>> {
        // The root is listed too, since an index of everything would save nothing.
        let above_staged = self.staged.iter().flat_map(|path| path.ancestors());
        let mut unusual: HashSet<u64> = above_staged.chain([Path::new("")]).map(hash).collect();
        repo.git("ls-files").args(["-v", "-z"]).stream_fields(|line| {
            // `H` is the tag of an ordinary file.
            if let [tag, b' ', path @ ..] = line
                && *tag != b'H'
            {
                unusual.extend(Path::new(&text(path)).ancestors().map(hash));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(unusual)
    }
}

/// `git status` would walk every tree of HEAD, to compare them with an index that is known to be the same.
fn status_of_files(repo: &Repo, sandbox: &Sandbox<'_>, paths: &[&Path], pathspecs: &[String]) -> Result<Status> {
    let kinds = ["-z", "-t", "--cached", "--modified", "--others", "--exclude-standard", "--"];
    let listing = sandbox.git("ls-files").args(kinds).args(pathspecs).output()?;
    let mut status = Status { head: repo.resolve("HEAD")?, ..Status::default() };

    for line in fields(&listing) {
        let (path, is_untracked) = match line.split_once(' ') {
            Some(("H", _)) => continue,
            Some(("C", path)) => (path, false),
            Some(("?", path)) => (path, true),
            _ => return Err(GitError::garbled("ls-files")),
        };
        status.entries.push(Entry { path: path.to_owned(), is_untracked, is_only_staged: false, is_staged: false });
    }
    // Git may spell a name otherwise than the watcher, so only an empty listing shows that a file is ignored.
    if listing.is_empty() {
        let present = paths.iter().filter(|path| repo.root().join(path).is_file());
        status.ignored = present.map(|path| path.to_string_lossy().into_owned()).collect();
    }
    Ok(status)
}

fn hash(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    hasher.finish()
}
