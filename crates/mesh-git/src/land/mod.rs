//! The steps of `land`: fetch, merge in a scratch worktree, publish. Until the last, only remote-tracking refs change.

pub(crate) mod destination;
mod leftovers;
mod scratch;
pub(crate) mod target;

use std::path::{Path, PathBuf};

use mesh_core::series::Series;
use serde::Serialize;

use self::destination::Destination;
pub use self::leftovers::Kept;
use self::leftovers::KeptList;
use self::scratch::{Pool, Scratch};
use self::target::Target;
use crate::git::fields;
use crate::prepare::submodules;
use crate::refs::{Refs, short};
use crate::workshop::tips;
use crate::{GitError, Oid, Repo, Result};

#[derive(Debug, Clone, Default)]
pub struct LandOptions {
    /// With none, what is checked out.
    pub branch: Option<String>,
    pub base: Option<String>,
    /// Where to make the scratch worktree; with none, the system's temporary folder.
    pub scratch_in: Option<PathBuf>,
}

/// A branch and where it will land. Making one changes no branch, so it can precede the wait for the seat.
#[derive(Debug)]
pub struct Plan {
    repo: Repo,
    pool: Pool,
    destination: Destination,
    task_notes: Option<PathBuf>,
    regenerated: Vec<Series>,
    /// In git's short form.
    pub branch: String,
    pub base: String,
}

#[derive(Debug)]
pub enum Merge<'a> {
    /// The base has the branch's commits, or all its changes.
    AlreadyLanded {
        base_commit: Oid,
    },
    Conflict {
        files: Vec<String>,
    },
    Ready(Landing<'a>),
}

/// A merge that waits in its scratch worktree, which is removed or put back when this is dropped.
#[derive(Debug)]
pub struct Landing<'a> {
    plan: &'a Plan,
    scratch: Box<Scratch>,
    /// The base's commit before, and after.
    pub onto: Oid,
    pub commit: Oid,
    /// The branch's commit.
    tip: Oid,
    /// Generated files that were in conflict. The merge has the base's, so it must not land until they are made again.
    pub to_regenerate: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Published {
    /// `remote` is `None` where the local base was advanced instead.
    Landed { commit: Oid, remote: Option<String> },
    /// Someone moved the base since the merge. Nothing has changed; fetch and merge again.
    BaseMoved,
}

impl Plan {
    pub fn new(repo: &Repo, options: &LandOptions) -> Result<Self> {
        let refs = Refs::read(repo)?;
        let typed = options.branch.as_deref().unwrap_or("HEAD");
        let (commit, name) = refs.find(repo, typed)?.ok_or_else(|| GitError::UnknownRevision(typed.to_owned()))?;
        let chosen = options.base.as_deref();
        let Target { base, destination } = match target::ask_remote(repo, &refs, chosen, name.as_deref())? {
            Some(target) => target,
            None => {
                let base = refs.base(repo, &repo.config()?, chosen)?;
                Target { destination: Destination::of(repo, &refs, &base)?, base }
            }
        };
        let folder = options.scratch_in.clone().unwrap_or_else(std::env::temp_dir);
        if destination.remote().is_none() && name == base.full_name {
            return Err(GitError::BranchIsTheBase(base.name));
        }
        Ok(Self {
            repo: repo.clone(),
            pool: Pool { folder, is_reused: false, kept: KeptList::default() },
            branch: name.map_or_else(|| commit.to_string(), |name| short(&name).to_owned()),
            base: short(destination.tracked_by()).to_owned(),
            destination,
            task_notes: None,
            regenerated: Vec::new(),
        })
    }

    /// For a task's worker: what it lands is also noted in `file`, for [`Repo::adopt_landings`].
    pub fn noting_in(self, file: Option<PathBuf>) -> Self {
        Self { task_notes: file, ..self }
    }

    /// A conflict in the files that these series generate leaves a merge, with [`Landing::to_regenerate`].
    pub fn regenerating(self, series: Vec<Series>) -> Self {
        Self { regenerated: series, ..self }
    }

    /// Keeps the scratch worktree for the next landing, with its ignored files.
    pub fn keeping_worktree(mut self) -> Self {
        self.pool.is_reused = true;
        self
    }

    /// The remote that will be pushed to, if any.
    pub fn remote(&self) -> Option<&str> {
        self.destination.remote()
    }

    /// Brings the base up to date. With no remote it does nothing.
    pub fn fetch(&self) -> Result<()> {
        self.destination.fetch(&self.repo)
    }

    /// The scratch worktrees that could not be removed since this was last asked, for the user to hear of.
    pub fn take_kept(&self) -> Vec<Kept> {
        self.pool.kept.take()
    }

    /// Merges the branch, as it is now, onto the base, as it is now. It fast-forwards where it can.
    pub fn merge(&self) -> Result<Merge<'_>> {
        let spare = self.pool.tidy(&self.repo)?;
        let refs = Refs::read(&self.repo)?;
        let onto = refs.get(self.destination.tracked_by()).ok_or_else(|| GitError::UnknownBase(self.base.clone()))?;
        let found = refs.find(&self.repo, &self.branch)?;
        let (tip, _) = found.ok_or_else(|| GitError::UnknownRevision(self.branch.clone()))?;
        if self.repo.is_ancestor(tip, onto)? {
            return Ok(Merge::AlreadyLanded { base_commit: onto });
        }
        tips::note_landing(&self.repo, &self.branch, tip, onto, self.task_notes.as_deref())?;

        let mut scratch = self.pool.acquire(&self.repo, spare, onto)?;
        let worktree = scratch.repo.clone();
        let git = |name| worktree.git_in_scratch(name);
        let message = self.merge_message();
        let merged = git("merge").args(["--quiet", "--ff", "--no-edit", "-m", &message, &tip.to_string()]).finish()?;
        let mut conflicts = Vec::new();
        if !merged.status.success() {
            let unmerged = git("diff-files").args(["-z", "--name-only", "--diff-filter=U"]).output()?;
            conflicts.extend(fields(&unmerged));
            conflicts.dedup();
            if conflicts.is_empty() {
                return Err(GitError::Merge { branch: self.branch.clone(), message: merged.complaint() });
            }
            if !conflicts.iter().all(|path| self.regenerated.iter().any(|series| series.regenerates(path))) {
                return Ok(Merge::Conflict { files: conflicts });
            }
            let paths: Vec<String> = conflicts.iter().map(|path| format!(":(literal){path}")).collect();
            git("restore").args(["--quiet", "--source=HEAD", "--staged", "--worktree", "--"]).args(paths).output()?;
            git("commit").args(["--quiet", "-m", &message]).output()?;
        }

        let tree = |commit: Oid| git("rev-parse").arg(format!("{commit}^{{tree}}")).id();
        let commit = git("rev-parse").arg("HEAD").id()?;
        let changes_nothing = commit != tip && tree(commit)? == tree(onto)?;
        scratch.moved_to(commit)?;
        Ok(match (changes_nothing, conflicts.is_empty()) {
            (true, true) => Merge::AlreadyLanded { base_commit: onto },
            (true, false) => Merge::Conflict { files: conflicts },
            (false, _) => {
                let scratch = Box::new(scratch);
                Merge::Ready(Landing { plan: self, scratch, onto, commit, tip, to_regenerate: conflicts })
            }
        })
    }

    fn merge_message(&self) -> String {
        format!("Merge branch '{}'", self.branch)
    }
}

impl Landing<'_> {
    /// The merged files, in which to run the check.
    pub fn folder(&self) -> &Path {
        self.scratch.repo.root()
    }

    pub fn worktree(&self) -> &Repo {
        &self.scratch.repo
    }

    /// Checks out each submodule that the landing moves, which fails unless its remote has the commit.
    pub fn fetch_changed_submodules(&self) -> Result<()> {
        let mut changes = self.scratch.changes(self.onto, self.commit)?;
        changes.retain(|change| change.is_submodule);
        if changes.is_empty() {
            return Ok(());
        }
        let source = self.plan.repo.source_checkout()?;
        for submodule in submodules::list(self.worktree())? {
            if changes.iter().any(|change| change.path == submodule.path) {
                submodule.check_out(self.worktree(), &source)?;
            }
        }
        Ok(())
    }

    /// Makes what is staged in the folder a part of the merge, and adds `note` to its message.
    ///
    /// It is always a merge commit, so that the base never rests at a commit that lacks these changes.
    pub fn include_staged(&mut self, note: &str) -> Result<()> {
        let git = |name| self.scratch.repo.git_in_scratch(name);
        let message = format!("{}\n\n{note}", self.plan.merge_message());
        let tree = git("write-tree").id()?.to_string();
        let parents = ["-p", &self.onto.to_string(), "-p", &self.tip.to_string()];
        let draft = git("commit-tree").args(parents).args(["-m", &message, &tree]).id()?;
        git("update-ref").args(["--no-deref", "HEAD", &draft.to_string()]).output()?;
        self.scratch.moved_to(draft)?;

        // Only `git commit` signs as the user's settings say.
        let worktree = self.worktree();
        worktree.git_in_scratch("commit").args(["--quiet", "--amend", "--no-edit", "--allow-empty"]).output()?;
        self.commit = worktree.head()?;
        self.scratch.moved_to(self.commit)
    }

    /// Moves the base from `onto` to `commit`, or not at all. Whatever the check did in the folder is not published.
    pub fn publish(self) -> Result<Published> {
        let Plan { repo, destination, .. } = self.plan;
        Ok(match destination.advance(repo, self.onto, self.commit)? {
            true => Published::Landed { commit: self.commit, remote: destination.remote().map(str::to_owned) },
            false => Published::BaseMoved,
        })
    }
}

impl Repo {
    /// Removes this clone's scratch worktrees in `folder` that no landing is using, and returns those that hold work.
    pub fn remove_scratch_worktrees(&self, folder: &Path) -> Result<Vec<Kept>> {
        let pool = Pool { folder: folder.to_owned(), is_reused: false, kept: KeptList::default() };
        pool.tidy(self)?;
        Ok(pool.kept.take())
    }
}
