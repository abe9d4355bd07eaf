//! Fetching, and how old this clone's view of its remotes is.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::worktree::linked_git_dirs;
use crate::{GitError, Repo, Result};

/// Agents push within minutes, so an older view may well miss a branch.
const OLD_AFTER: Duration = Duration::from_secs(3_600);

/// Fetches and pushes in one clone take the same locks, and the loser fails at once.
const RACE_PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(500), Duration::from_secs(2)];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Freshness {
    /// Since the last fetch or the clone; `None` with no remote.
    pub last_fetch_seconds: Option<u64>,
    pub fetch_is_old: bool,
    /// Whether the clone fetches only named branches, so that others cannot be seen.
    pub single_branch: bool,
}

impl Freshness {
    /// Why no fetch would bring every branch.
    pub fn gap(&self) -> Option<String> {
        let narrow = "this clone fetches only some branches; widen it with `git remote set-branches origin '*'`";
        self.single_branch.then(|| narrow.to_owned())
    }
}

impl Repo {
    /// Fetches every remote, and forgets the branches that were deleted there.
    pub fn fetch_all(&self) -> Result<()> {
        // A local branch or tag that a remote lacks may be the only copy.
        let prune = if self.fetches_into_local_refs()? { "--no-prune" } else { "--prune" };
        self.fetch(&["--all", prune, "--no-prune-tags"])
    }

    /// Whether a remote's refspec writes local branches or tags, as a mirror's does.
    fn fetches_into_local_refs(&self) -> Result<bool> {
        let settings = self.git("config").args(["--get-regexp", r"^remote\..*\.fetch$"]).answer()?.unwrap_or_default();
        let mut destinations = settings.lines().filter_map(|line| line.rsplit_once(':')).map(|(_, to)| to);
        let local = ["refs/heads/", "refs/tags/", "refs/*"];
        Ok(destinations.any(|to| !to.starts_with("refs/") || local.iter().any(|prefix| to.starts_with(prefix))))
    }

    /// Gets the commits of the ref `name`, and moves no ref here.
    pub(crate) fn fetch_objects(&self, remote: &str, name: &str) -> Result<()> {
        self.fetch(&["--no-write-fetch-head", "--no-tags", "--refmap=", "--", remote, name])
    }

    pub(crate) fn fetch(&self, args: &[&str]) -> Result<()> {
        let fetch = || self.git_as_user("fetch").args(["--quiet", "--no-recurse-submodules"]).args(args).finish();
        let mut finished = fetch()?;
        for pause in RACE_PAUSES {
            // Git exits with 128 if the remote fails, and with 1 if a ref here could not be written.
            if finished.status.code() == Some(1) {
                std::thread::sleep(pause);
                finished = fetch()?;
            }
        }
        if finished.status.success() { Ok(()) } else { Err(GitError::Fetch(finished.complaint())) }
    }

    /// Starts no process.
    pub fn freshness(&self) -> Freshness {
        let config = std::fs::read_to_string(self.common_dir().join("config")).unwrap_or_default();
        let refspecs: Vec<&str> = config.lines().filter_map(|line| line.trim().strip_prefix("fetch = ")).collect();
        if refspecs.is_empty() {
            return Freshness::default();
        }
        let git_dirs = linked_git_dirs(self).unwrap_or_default().into_iter().chain([self.common_dir().to_owned()]);
        let fetched = git_dirs.filter_map(|git_dir| written(git_dir.join("FETCH_HEAD"))).max();
        // A clone writes no FETCH_HEAD, but these files date from it.
        let cloned =
            || ["refs/remotes/origin/HEAD", "config"].into_iter().find_map(|f| written(self.common_dir().join(f)));
        let age = fetched.or_else(cloned).map(|time| time.elapsed().unwrap_or_default());
        Freshness {
            last_fetch_seconds: age.map(|age| age.as_secs()),
            fetch_is_old: age.is_some_and(|age| age > OLD_AFTER),
            single_branch: !refspecs.iter().any(|refspec| refspec.contains('*')),
        }
    }
}

/// A failed fetch leaves FETCH_HEAD empty.
fn written(file: PathBuf) -> Option<SystemTime> {
    file.metadata().ok().filter(|file| file.len() > 0)?.modified().ok()
}
