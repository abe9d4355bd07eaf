//! Finding a task's worktree again after `git worktree move`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mesh_core::session::Place;
use mesh_core::task::TaskId;
use mesh_git::{GitError, Repo};

/// What became of a worktree.
pub enum Whereabouts {
    At(Repo),
    /// Missing for the first time. Git moves the folder before it records where to, so this proves nothing yet.
    Unsure,
    Gone,
}

#[derive(Default)]
struct Trail {
    /// The worktree as it was last seen. Its git folder stays the same through a move.
    last_seen: Option<Repo>,
    was_missing: bool,
}

pub struct Follower {
    /// Where repository ids are cached.
    cache: PathBuf,
    /// The common git folder of every clone that this node knows.
    clones: Vec<PathBuf>,
    trails: BTreeMap<TaskId, Trail>,
}

impl Follower {
    pub fn new(cache: PathBuf) -> Self {
        Self { cache, clones: Vec::new(), trails: BTreeMap::new() }
    }

    /// Forgets every task but those that are `held`.
    pub fn begin_round(&mut self, clones: Vec<PathBuf>, held: &[TaskId]) {
        self.clones = clones;
        self.trails.retain(|id, _| held.contains(id));
    }

    /// An error says why it cannot be told.
    pub fn find(&mut self, id: TaskId, known: &Place) -> Result<Whereabouts, String> {
        let root = Path::new(&*known.checkout);
        let found = match (open(root), root.try_exists()) {
            (Some(worktree), _) => Some(worktree),
            (None, Ok(false)) => self.search(id, known).map_err(|error| error.to_string())?,
            (None, Ok(true)) => match self.search(id, known) {
                Ok(Some(moved)) => Some(moved),
                _ => return Err(format!("{} is no longer a checkout", known.checkout)),
            },
            (None, Err(error)) => return Err(error.to_string()),
        };

        let trail = self.trails.entry(id).or_default();
        let was_missing = std::mem::replace(&mut trail.was_missing, found.is_none());
        Ok(match found {
            Some(worktree) => Whereabouts::At(trail.last_seen.insert(worktree).clone()),
            None if was_missing => Whereabouts::Gone,
            None => Whereabouts::Unsure,
        })
    }

    /// The worktree that git now lists in the place of the known one.
    fn search(&self, id: TaskId, known: &Place) -> Result<Option<Repo>, GitError> {
        let old_root = Path::new(&*known.checkout);
        let last_seen = self.trails.get(&id).and_then(|trail| trail.last_seen.as_ref());
        // After a restart of the node, any clone may be the one.
        let clones = last_seen.map_or_else(|| self.clones.clone(), |last| vec![last.common_dir().to_owned()]);

        for clone in clones {
            for root in mesh_git::linked_roots(&clone)? {
                let Some(candidate) = open(&root) else {
                    if root == old_root {
                        // Git lists a missing folder only if it is locked, which marks a disk that is away.
                        return Err(GitError::Read { path: root, source: std::io::ErrorKind::NotFound.into() });
                    }
                    continue;
                };
                // Git names a worktree's git folder after the folder in which it was made.
                let has_same_record = match last_seen {
                    Some(last) => last.git_dir() == candidate.git_dir(),
                    None => candidate.git_dir().file_name() == old_root.file_name(),
                };
                let has_same_branch = candidate.branch().is_some_and(|branch| *branch == *known.branch);
                if (has_same_record || has_same_branch) && *candidate.id(&self.cache)? == *known.repo {
                    return Ok(Some(candidate));
                }
            }
        }
        Ok(None)
    }
}

/// The checkout whose top folder is `root`. A mistake in its `.mesh.toml` must not hide it.
pub fn open(root: &Path) -> Option<Repo> {
    Repo::discover(root).ok().filter(|repo| repo.root() == root).map(Repo::lenient)
}
