//! The worktree in which a candidate is repaired and checked.
//!
//! It may be kept for the next landing, with its ignored files, so that builds stay warm. All else is put back.

use std::fs::{self, File};
use std::path::Path;

use super::Candidate;
use super::leftovers::{self, CANDIDATE_FILE, KeptList, Unused, remove_unless, work_in_nested};
use crate::cache::digest;
use crate::git::{fields, text};
use crate::prepare::record::{Record, Stamp};
use crate::prepare::{checkout, submodules};
use crate::status::Status;
use crate::unique;
use crate::worktree::{SCRATCH_PREFIX, SCRATCH_REASON};
use crate::{GitError, Oid, Repo, Result, Unique, file};

/// In the git folder of a kept worktree between landings: its commit, and a digest of how its files were written.
const IDLE_FILE: &str = "meshctl-idle";
const SUBMODULE_MODE: &str = "160000";

/// Where scratch worktrees are made, and whether they outlast their landing.
#[derive(Debug, Clone)]
pub(super) struct Pool {
    pub folder: std::path::PathBuf,
    /// How many are kept between landings.
    pub spares: usize,
    pub kept: KeptList,
}

#[derive(Debug)]
pub(super) struct Scratch {
    pub repo: Repo,
    /// The commit that the landing itself put there.
    commit: Oid,
    /// Whether it can serve another landing.
    is_reusable: bool,
    kept: KeptList,
    /// Locked for as long as this process lives, which tells a landing under way from a killed one.
    _folder: File,
}

impl Pool {
    /// Removes the unused scratch worktrees that cannot serve again, or are too many.
    pub fn tidy(&self, repo: &Repo) -> Result<()> {
        let _alone = self.lock()?;
        self.sort_out(repo, false).map(drop)
    }

    /// A worktree with the candidate's files: a kept one if that can be moved there, else a new one.
    pub fn acquire(&self, repo: &Repo, candidate: &Candidate) -> Result<Scratch> {
        let spare = {
            let _alone = self.lock()?;
            self.sort_out(repo, true)?
        };
        if let Some(mut scratch) = spare {
            match scratch.wake_at(candidate) {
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
                    let scratch = Scratch { repo, commit, is_reusable: true, kept: self.kept.clone(), _folder: folder };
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
        Ok(Scratch { repo, commit, is_reusable: false, kept: self.kept.clone(), _folder: handle })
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

impl Scratch {
    /// Moves to a candidate whose files are staged here already.
    pub fn adopt(&mut self, candidate: &Candidate) -> Result<()> {
        self.note(candidate)?;
        self.repo.git_in_scratch("update-ref").args(["--no-deref", "HEAD", &candidate.commit.to_string()]).output()?;
        self.moved_to(candidate.commit)
    }

    /// If the landing is killed, this tells its commits from someone's work.
    fn note(&self, Candidate { commit, tip, .. }: &Candidate) -> Result<()> {
        let file = self.repo.git_dir().join(CANDIDATE_FILE);
        fs::write(&file, format!("{tip}\n{commit}\n{}\n", self.commit)).map_err(GitError::writing(&file))
    }

    /// Takes note of a commit that the landing has put there, and leaves nothing of the one before.
    fn moved_to(&mut self, commit: Oid) -> Result<()> {
        let before = std::mem::replace(&mut self.commit, commit);
        let changes = changes(&self.repo, before, commit)?;
        let changes_file = |name| changes.iter().any(|change| Path::new(&change.path).ends_with(name));
        // Git converts a file only when it writes it.
        if changes_file(".gitattributes") {
            self.rewrite_files()?;
        }
        // Files that are no longer ignored are untracked now, and so is a submodule that was removed.
        if changes_file(".gitignore") || changes.iter().any(|change| change.was_submodule) {
            clean(&self.repo)?;
        }
        Ok(())
    }

    fn wake_at(&mut self, candidate: &Candidate) -> Result<()> {
        let commit = candidate.commit;
        self.note(candidate)?;
        let idle_file = self.repo.git_dir().join(IDLE_FILE);
        let idle = file::read_start_or_empty(&idle_file)?;
        file::remove(&idle_file)?;
        checkout::share_git_crypt_keys(&self.repo)?;
        // Its landing was killed, or a filter such as git-crypt has been set up or taken away since.
        if idle != self.idle_text()? {
            self.put_back()?;
            self.rewrite_files()?;
        }
        if commit != self.commit {
            check_out(&self.repo, commit)?;
            self.moved_to(commit)?;
        }
        Ok(())
    }

    /// Undoes all that a merge or a check did, apart from writing ignored files.
    fn put_back(&self) -> Result<()> {
        Record::load(&self.repo)?.remove_changed_copies(&self.repo)?;
        check_out(&self.repo, self.commit)?;
        let mut checkouts = vec![self.repo.clone()];
        while let Some(checkout) = checkouts.pop() {
            clean(&checkout)?;
            for submodule in submodules::list(&checkout)?.iter().filter_map(|submodule| submodule.open(&checkout)) {
                submodule.git_in_scratch("reset").args(["--quiet", "--hard"]).output()?;
                checkouts.push(submodule);
            }
        }
        Ok(())
    }

    /// Leaves it ready for the next landing. False if something of this one would remain.
    fn rest(&self) -> Result<bool> {
        // It was only looked at.
        let idle_file = self.repo.git_dir().join(IDLE_FILE);
        if idle_file.exists() {
            return Ok(true);
        }
        self.put_back()?;
        // A submodule follows only when a check needs it.
        for submodule in submodules::list(&self.repo)?.iter().filter(|found| found.open(&self.repo).is_some()) {
            submodule.check_out(&self.repo, &self.repo)?;
        }

        // A file that is marked `--skip-worktree` or the like keeps its edits through a checkout.
        let tags = self.repo.git("ls-files").args(["-v", "-z"]).output()?;
        if unique::uncommitted(&self.repo)?.is_some() || !fields(&tags).all(|entry| entry.starts_with("H ")) {
            return Ok(false);
        }
        file::replace(&idle_file, &self.idle_text()?, 0o644).map(|()| true)
    }

    fn idle_text(&self) -> Result<String> {
        let converting = r"^(filter\.|core\.(autocrlf|eol|symlinks)$)";
        let settings = self.repo.git("config").args(["--get-regexp", converting]).finish()?.stdout;
        Ok(format!("{}\n{:x}\n", self.commit, digest(text(&settings))))
    }

    fn rewrite_files(&self) -> Result<()> {
        // Without the times in the index, git takes no file for up to date.
        self.repo.git_in_scratch("read-tree").arg("--empty").output()?;
        self.repo.git_in_scratch("reset").args(["--quiet", "--hard"]).output().map(drop)
    }

    /// Looks for anything that removal would lose. Files and nested repositories do not count, since the merge or the
    /// check made them and would again. Commits added to this clone or to a submodule do.
    fn find_unique(&self) -> Result<Option<Unique>> {
        let moved_head = unique::detached_head(&self.repo, self.repo.git_dir())?.filter(|head| *head != self.commit);
        if let Some(head) = moved_head
            && !unique::unreferenced(&self.repo, &[head], 1)?.is_empty()
        {
            return Ok(Some(Unique::Commit(head)));
        }
        if let Some(nested) = self.repo.nested_worktrees()?.pop() {
            return Ok(Some(Unique::Repository(nested.root)));
        }
        work_in_nested(&self.repo, unique::nested_in(self.repo.git_dir())?)
    }
}

/// A path that differs between two commits.
pub struct Change {
    pub path: String,
    was_submodule: bool,
    pub is_submodule: bool,
}

pub(super) fn changes(repo: &Repo, from: Oid, to: Oid) -> Result<Vec<Change>> {
    let flags = ["-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];
    let listing = repo.git_in_scratch("diff-tree").args(flags).args([from.to_string(), to.to_string()]).output()?;
    let words: Vec<String> = fields(&listing).collect();
    let change = |[details, path]: &[String; 2]| {
        let mut modes = details.trim_start_matches(':').split(' ').map(|mode| mode == SUBMODULE_MODE);
        Change {
            path: path.clone(),
            was_submodule: modes.next() == Some(true),
            is_submodule: modes.next() == Some(true),
        }
    };
    Ok(words.as_chunks().0.iter().map(change).collect())
}

fn check_out(worktree: &Repo, commit: Oid) -> Result<()> {
    worktree.git_in_scratch("checkout").args(["--quiet", "--force", "--detach", &commit.to_string()]).output().map(drop)
}

/// Removes untracked files and repositories, and no ignored ones.
fn clean(worktree: &Repo) -> Result<()> {
    worktree.git_in_scratch("clean").args(["--quiet", "-d", "--force", "--force"]).output().map(drop)
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let unique = self.find_unique();
        if self.is_reusable && matches!(unique, Ok(None)) {
            match self.rest() {
                Ok(true) => return,
                Ok(false) => tracing::debug!("the scratch worktree could not be put back as it was, so it is removed"),
                Err(error) => tracing::warn!(%error, "the scratch worktree was not put back, so it is removed"),
            }
        }
        self.kept.add(remove_unless(unique, self.repo.root(), self.repo.git_dir()));
    }
}
