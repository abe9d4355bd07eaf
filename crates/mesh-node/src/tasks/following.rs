//! Finding a task's worktree again after `git worktree move`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mesh_core::session::Place;
use mesh_core::task::TaskId;
use mesh_git::{GitError, Repo};
use mesh_ledger::Write;
use tracing::warn;

use crate::store::{self, Store};

/// Where the store keeps the git folder of each task's worktree, by the task's number.
const SHELF: &str = "task-git-folders";

/// What became of a worktree.
pub enum Whereabouts {
    At(Repo),
    /// Missing for the first time. Git moves the folder before it records where to, so this proves nothing yet.
    Unsure,
    Gone,
}

#[derive(Default)]
struct Trail {
    /// The git folder of the worktree as it was last seen, which stays the same through a move.
    git_dir: Option<PathBuf>,
    was_missing: bool,
}

pub struct Follower {
    /// Where repository ids are cached.
    cache: PathBuf,
    /// The common git folder of every clone that this node knows.
    clones: Vec<PathBuf>,
    trails: BTreeMap<TaskId, Trail>,
    unsaved: Vec<Write>,
}

impl Follower {
    /// Takes up the trails where the node left them when it stopped.
    pub fn new(store: &Store) -> Self {
        let saved = store.shelf::<String>(SHELF);
        let saved = saved.inspect_err(|problem| warn!(%problem, "the git folders of tasks were not read"));
        let trails = saved.unwrap_or_default().into_iter().filter_map(|(id, git_dir)| {
            Some((id.parse().ok()?, Trail { git_dir: Some(git_dir.into()), was_missing: false }))
        });
        Self { cache: store.home().cache(), clones: Vec::new(), trails: trails.collect(), unsaved: Vec::new() }
    }

    /// Forgets every task but those that are `held`.
    pub fn begin_round(&mut self, clones: Vec<PathBuf>, held: &[TaskId]) {
        self.clones = clones;
        let ended = self.trails.keys().filter(|id| !held.contains(id));
        self.unsaved.extend(ended.map(|id| store::file::<String>(SHELF, &id.to_string(), None)));
        self.trails.retain(|id, _| held.contains(id));
    }

    /// The writes that bring the store up to date.
    pub fn take_unsaved(&mut self) -> Vec<Write> {
        std::mem::take(&mut self.unsaved)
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
        if let Some(git_dir) = found.as_ref().map(Repo::git_dir)
            && trail.git_dir.as_deref() != Some(git_dir)
        {
            trail.git_dir = Some(git_dir.to_owned());
            self.unsaved.push(store::file(SHELF, &id.to_string(), Some(&git_dir.to_string_lossy())));
        }
        Ok(match found {
            Some(worktree) => Whereabouts::At(worktree),
            None if was_missing => Whereabouts::Gone,
            None => Whereabouts::Unsure,
        })
    }

    /// The worktree that git now lists in the place of the known one.
    fn search(&self, id: TaskId, known: &Place) -> Result<Option<Repo>, GitError> {
        let old_root = Path::new(&*known.checkout);
        let git_dir = self.trails.get(&id).and_then(|trail| trail.git_dir.as_deref());
        // A worktree's git folder is `worktrees/NAME` in its clone's. If it was never seen, any clone may be the one.
        let clone = git_dir.and_then(|git_dir| git_dir.ancestors().nth(2));
        let clones = clone.map_or_else(|| self.clones.clone(), |clone| vec![clone.to_owned()]);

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
                let has_same_record = match git_dir {
                    Some(git_dir) => git_dir == candidate.git_dir(),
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
