//! A clone's scratch worktrees: handing one out, and removing those that are not needed.

use std::fs::{self, File};
use std::path::PathBuf;

use super::Candidate;
use super::leftovers::{self, KeptList, Unused, remove_unless};
use super::scratch::{IDLE_FILE, Scratch};
use crate::prepare::checkout;
use crate::prepare::record::{Stage, Stamp};
use crate::status::Status;
use crate::worktree::{SCRATCH_PREFIX, SCRATCH_REASON};
use crate::{GitError, Oid, Repo, Result, Unique, file, unique};

/// A scratch worktree whose landing was killed. No other landing takes it while this lives.
pub struct Abandoned {
    pub worktree: Repo,
    _folder: File,
}

/// Where scratch worktrees are made, and whether they outlast their landing.
#[derive(Debug, Clone)]
pub(super) struct Pool {
    pub folder: PathBuf,
    /// How many are kept between landings.
    pub spares: usize,
    pub kept: KeptList,
}

impl Pool {
    /// Removes the unused scratch worktrees that cannot serve again, or are too many.
    pub fn tidy(&self, repo: &Repo) -> Result<()> {
        let _alone = self.lock()?;
        self.sort_out(repo, false).map(drop)
    }

    /// A worktree with the candidate's files: a kept one if that can be moved there, else a new one.
    pub fn acquire(&self, repo: &Repo, candidate: &Candidate, base: Oid) -> Result<Scratch> {
        let spare = {
            let _alone = self.lock()?;
            self.sort_out(repo, true)?
        };
        if let Some(mut scratch) = spare {
            match scratch.wake_at(candidate, base) {
                Ok(()) => return Ok(scratch),
                Err(error) => {
                    tracing::warn!(%error, "the kept worktree cannot be used again, so a new one is made");
                    scratch.is_reusable = false;
                }
            }
        }

        let mut scratch = self.add_worktree(repo, candidate.commit)?;
        scratch.note(candidate)?;
        checkout::fill(&scratch.repo)?;
        scratch.is_reusable = self.spares > 0;
        Ok(scratch)
    }

    /// Those that are unused and whose `teardown` is due.
    pub fn abandoned(&self, repo: &Repo) -> Result<Vec<Abandoned>> {
        let _alone = self.lock()?;
        let if_due = |Unused { root, folder, .. }| {
            let worktree = repo.sibling(&root).ok()?;
            worktree.stage().is_ok_and(|stage| stage != Stage::Idle).then_some(Abandoned { worktree, _folder: folder })
        };
        Ok(leftovers::unused(repo, &KeptList::default())?.into_iter().filter_map(if_due).collect())
    }

    /// Landers that look at the worktrees together would each take the other's look for use.
    fn lock(&self) -> Result<File> {
        let lock = || {
            fs::create_dir_all(&self.folder)?;
            let folder = File::open(&self.folder)?;
            folder.lock().map(|()| folder)
        };
        lock().map_err(GitError::writing(&self.folder))
    }

    /// Tidies, and with `wants_one` returns a worktree that can serve again.
    fn sort_out(&self, repo: &Repo, wants_one: bool) -> Result<Option<Scratch>> {
        let mut spare = None;
        let mut room = self.spares;
        for unused in leftovers::unused(repo, &self.kept)? {
            let is_in_pool = self.folder.canonicalize().is_ok_and(|folder| unused.root.parent() == Some(&folder));
            let is_idle = unused.git_dir.join(IDLE_FILE).exists();
            // The pool of another node's folder is that one's to tidy.
            if is_idle && !is_in_pool {
                continue;
            }
            let may_stay = room > 0 && is_in_pool && unused.git_dir.join("index").exists();
            let is_wanted = wants_one && spare.is_none();
            // It is searched for work when it is next used.
            if may_stay && is_idle && !is_wanted {
                room -= 1;
                continue;
            }

            let judged = judge(repo, &unused);
            let Unused { root, git_dir, folder } = unused;
            let reusable = repo.sibling(&root).and_then(|worktree| Ok((worktree.head()?, worktree)));
            match (judged, reusable) {
                (Ok(None), Ok((commit, repo))) if may_stay => {
                    room -= 1;
                    let scratch = Scratch::new(repo, commit, true, &self.kept, folder);
                    // One that is not wanted is put back as it is dropped.
                    spare = spare.or(is_wanted.then_some(scratch));
                }
                (judged, _) => self.kept.add(remove_unless(judged, &root, &git_dir)),
            }
        }
        Ok(spare)
    }

    /// A new worktree at `commit`, with no files yet.
    fn add_worktree(&self, repo: &Repo, commit: Oid) -> Result<Scratch> {
        // Git fails at another worktree that is half made.
        let _alone = self.lock()?;
        let make = || {
            let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(self.folder.canonicalize()?)?;
            let handle = File::open(folder.path())?;
            handle.lock()?;
            Ok((folder, handle))
        };
        let (folder, handle) = make().map_err(GitError::writing(&self.folder))?;
        let flags = ["add", "--quiet", "--detach", "--no-checkout", "--lock", "--reason", SCRATCH_REASON];
        repo.git_in_scratch("worktree").args(flags).arg(folder.path()).arg(commit.to_string()).output()?;
        let repo = repo.sibling(folder.path())?;
        let _removed_on_drop_of_scratch = folder.keep();
        Ok(Scratch::new(repo, commit, false, &self.kept, handle))
    }
}

/// What an unused worktree holds. One that is still as its landing left it needs no deep search.
fn judge(repo: &Repo, Unused { root, git_dir, .. }: &Unused) -> Result<Option<Unique>> {
    let idle = file::read_start_or_empty(&git_dir.join(IDLE_FILE))?;
    if let Some(commit) = idle.lines().next().and_then(Oid::from_hex)
        && let Ok(worktree) = repo.sibling(root)
        && worktree.head()? == commit
        && (unique::uncommitted(&worktree)?.is_none() || only_filters_changed(&worktree)?)
    {
        return Ok(None);
    }
    leftovers::unique_in_leftover(repo, root, git_dir)
}

/// After `git-crypt unlock` or the like, git takes files for changed that nobody has written since the landing.
fn only_filters_changed(worktree: &Repo) -> Result<bool> {
    let has_staged = !worktree.git("diff-index").args(["--cached", "--name-only", "HEAD"]).output()?.is_empty();
    let idle = Stamp::of(&worktree.git_dir().join(IDLE_FILE));
    let is_untouched = |path: &str| {
        Stamp::of(&worktree.root().join(path)).zip(idle).is_some_and(|(file, idle)| !file.has_changed_since(&idle))
    };
    let changed = Status::read(worktree, [])?.entries;
    Ok(!has_staged && !changed.is_empty() && changed.iter().all(|entry| is_untouched(&entry.path)))
}
