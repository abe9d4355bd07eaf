//! The steps of `land`: fetch, make a candidate, check it out if a command needs its files, and publish it.
//!
//! Until the last, no branch moves.

mod candidate;
mod commits;
pub(crate) mod destination;
mod leftovers;
mod output;
mod pool;
mod proposal;
mod scratch;
mod sharing;
pub(crate) mod target;
mod trees;

use std::path::{Path, PathBuf};

use mesh_core::text::shell_word;
use serde::Serialize;

pub use self::candidate::{Candidate, Recipe, Trial};
use self::destination::Destination;
pub use self::leftovers::Kept;
use self::leftovers::KeptList;
pub use self::pool::Abandoned;
use self::pool::Pool;
pub use self::proposal::Proposal;
pub use self::scratch::Change;
use self::scratch::Scratch;
use self::target::Target;
use crate::prepare::submodules;
use crate::refs::{Refs, short};
use crate::workshop::tips;
use crate::{GitError, Oid, Repo, Result, worktrees};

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
    /// The branch's full name, or its commit if it has none.
    revision: String,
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

/// A candidate in its scratch worktree, which is removed or put back when this is dropped.
#[derive(Debug)]
pub struct Landing<'a> {
    plan: &'a Plan,
    scratch: Box<Scratch>,
    /// The base's commit before, and after.
    pub onto: Oid,
    pub commit: Oid,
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
        let revision = name.unwrap_or_else(|| commit.to_string());
        Ok(Self {
            repo: repo.clone(),
            pool: Pool { folder, spares: 0, kept: KeptList::default() },
            branch: short(&revision).to_owned(),
            revision,
            base: short(destination.tracked_by()).to_owned(),
            destination,
            task_notes: None,
        })
    }

    /// For a task's worker: what it lands is also noted in `file`, for [`Repo::adopt_landings`].
    pub fn noting_in(self, file: Option<PathBuf>) -> Self {
        Self { task_notes: file, ..self }
    }

    /// Keeps up to `count` scratch worktrees for later landings, with their ignored files.
    pub fn keeping_worktrees(mut self, count: usize) -> Self {
        self.pool.spares = count;
        self
    }

    /// The base, as every clone of its remote would name it.
    pub fn base_on_remote(&self) -> &str {
        self.destination.branch()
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

    /// Where this clone has the base now.
    pub fn base_commit(&self) -> Result<Oid> {
        self.repo.resolve(self.destination.tracked_by())?.ok_or_else(|| GitError::UnknownBase(self.base.clone()))
    }

    /// Where the branch is now.
    pub fn tip(&self) -> Result<Oid> {
        self.repo.resolve(&self.revision)?.ok_or_else(|| GitError::UnknownRevision(self.branch.clone()))
    }

    /// Merges the branch, as it is now, onto the base, as it is now. It fast-forwards where it can.
    pub fn merge(&self) -> Result<Merge<'_>> {
        self.tidy()?;
        let onto = self.base_commit()?;
        Ok(match self.try_onto(self.tip()?, onto, Recipe::default())? {
            Trial::AlreadyLanded => Merge::AlreadyLanded { base_commit: onto },
            Trial::Conflict { files } => Merge::Conflict { files },
            Trial::Ready(candidate) => Merge::Ready(self.check_out(&candidate)?),
        })
    }

    /// Puts the branch's commit `tip` on top of `onto`.
    pub fn try_onto(&self, tip: Oid, onto: Oid, recipe: Recipe<'_>) -> Result<Trial> {
        if self.repo.is_ancestor(tip, onto)? {
            return Ok(Trial::AlreadyLanded);
        }
        tips::note_landing(&self.repo, &self.branch, tip, onto, self.task_notes.as_deref())?;
        candidate::make(&self.repo, &self.branch, tip, onto, recipe)
    }

    /// The paths that landing `candidate` would change.
    pub fn changes(&self, candidate: &Candidate) -> Result<Vec<Change>> {
        scratch::changes(&self.repo, candidate.onto, candidate.commit)
    }

    /// The scratch worktrees of killed landings whose `teardown` is still due.
    pub fn abandoned_worktrees(&self) -> Result<Vec<Abandoned>> {
        self.pool.abandoned(&self.repo)
    }

    /// Removes what killed landings have left.
    pub fn tidy(&self) -> Result<()> {
        self.pool.tidy(&self.repo)
    }

    pub fn check_out(&self, candidate: &Candidate) -> Result<Landing<'_>> {
        let scratch = Box::new(self.pool.acquire(&self.repo, candidate, self.base_commit()?)?);
        Ok(Landing { plan: self, scratch, onto: candidate.onto, commit: candidate.commit })
    }

    /// Moves the base from `onto` to `commit`, or not at all. The user's hooks also get the variables in `env`.
    pub fn publish(&self, onto: Oid, commit: Oid, env: &[(&str, String)]) -> Result<Published> {
        let repo = env.iter().fold(self.repo.clone(), |repo, (name, value)| repo.with_env(name, value));
        Ok(match self.destination.advance(&repo, onto, commit)? {
            true => Published::Landed { commit, remote: self.remote().map(str::to_owned) },
            false => Published::BaseMoved,
        })
    }

    /// The shell line that brings the local branch of the base's name up to date, if that lacks `landed`.
    pub fn update_command(&self, landed: Oid) -> Result<Option<String>> {
        let local = self.base_on_remote();
        let Some(commit) = self.repo.resolve(&format!("refs/heads/{local}"))? else { return Ok(None) };
        let is_behind = self.repo.is_ancestor(commit, landed)?;
        if commit == landed || (!is_behind && self.repo.is_ancestor(landed, commit)?) {
            return Ok(None);
        }

        let (base, name) = (shell_word(&self.base), shell_word(local));
        let holder = worktrees(&self.repo)?.into_iter().find(|worktree| worktree.branch.as_deref() == Some(local));
        let git = match &holder {
            Some(holder) if holder.root != self.repo.root() => {
                format!("git -C {}", shell_word(&holder.root.to_string_lossy()))
            }
            _ => "git".to_owned(),
        };
        Ok(Some(match (is_behind, holder) {
            (true, Some(_)) => format!("{git} merge --ff-only {base}"),
            (true, None) => format!("git fetch . {}", shell_word(&format!("{}:{local}", self.base))),
            (false, _) => format!("{git} rebase {base} {name}"),
        }))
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

    /// Notes that what is written here from now on is the output of this candidate's commands.
    pub fn note_build(&self) -> Result<()> {
        output::note_build(self.worktree())
    }

    /// Checks out each submodule that the landing moves, which fails unless its remote has the commit.
    pub fn fetch_changed_submodules(&self) -> Result<()> {
        let mut changes = scratch::changes(self.worktree(), self.onto, self.commit)?;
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

    /// Makes what is staged in the folder a part of `candidate`, and adds `note` to its message.
    pub fn include_staged(&mut self, candidate: &mut Candidate, note: &str) -> Result<()> {
        let tree = self.worktree().git_in_scratch("write-tree").id()?;
        candidate.amend(&self.plan.repo, tree, note)?;
        self.commit = candidate.commit;
        self.scratch.adopt(candidate)
    }

    /// Moves the base from `onto` to `commit`, or not at all. Whatever the check did in the folder is not published.
    pub fn publish(self) -> Result<Published> {
        self.plan.publish(self.onto, self.commit, &[])
    }
}

impl Repo {
    /// Removes this clone's scratch worktrees in `folder` that no landing is using, and returns those that hold work.
    pub fn remove_scratch_worktrees(&self, folder: &Path) -> Result<Vec<Kept>> {
        let pool = Pool { folder: folder.to_owned(), spares: 0, kept: KeptList::default() };
        pool.tidy(self)?;
        Ok(pool.kept.take())
    }
}
