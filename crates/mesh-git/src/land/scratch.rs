//! The worktree in which a candidate is repaired and checked.
//!
//! It may be kept for the next landing, with its ignored files, so that builds stay warm. All else is put back.

use std::fs::{self, File};
use std::path::Path;

use super::leftovers::{CANDIDATE_FILE, KeptList, remove_unless, work_in_nested};
use super::{Candidate, output};
use crate::cache::digest;
use crate::git::{fields, text};
use crate::prepare::record::Record;
use crate::prepare::{checkout, submodules};
use crate::{GitError, Oid, Repo, Result, Unique, file, unique};

/// In the git folder of a kept worktree between landings: its commit, and a digest of how its files were written.
pub(super) const IDLE_FILE: &str = "meshctl-idle";
const SUBMODULE_MODE: &str = "160000";

#[derive(Debug)]
pub(super) struct Scratch {
    pub repo: Repo,
    /// The commit that the landing itself put there.
    commit: Oid,
    /// Whether it can serve another landing.
    pub is_reusable: bool,
    kept: KeptList,
    /// Locked for as long as this process lives, which tells a landing under way from a killed one.
    _folder: File,
}

impl Scratch {
    /// `folder` must be locked.
    pub fn new(repo: Repo, commit: Oid, is_reusable: bool, kept: &KeptList, folder: File) -> Self {
        Self { repo, commit, is_reusable, kept: kept.clone(), _folder: folder }
    }

    /// Moves to a candidate whose files are staged here already.
    pub fn adopt(&mut self, candidate: &Candidate) -> Result<()> {
        self.note(candidate)?;
        self.repo.git_in_scratch("update-ref").args(["--no-deref", "HEAD", &candidate.commit.to_string()]).output()?;
        self.moved_to(candidate.commit)
    }

    /// If the landing is killed, this tells its commits from someone's work.
    pub fn note(&self, Candidate { commit, tip, .. }: &Candidate) -> Result<()> {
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

    /// Moves a kept worktree to `candidate`, while the base is at `base`.
    pub fn wake_at(&mut self, candidate: &Candidate, base: Oid) -> Result<()> {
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
            output::drop_if_stale(&self.repo, self.commit, commit, base)?;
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
