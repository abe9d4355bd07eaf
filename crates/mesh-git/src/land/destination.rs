//! The branch that a landing moves, and moving it without overwriting anything.

use std::time::Duration;

use crate::git::{Finished, text};
use crate::refs::{Refs, short};
use crate::{Base, GitError, Oid, Repo, Result, worktrees};

/// Git holds a ref's lock for milliseconds.
const LOCK_ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// All names are full ref names.
#[derive(Debug)]
pub(crate) enum Destination {
    Local {
        branch: String,
    },
    Remote {
        remote: String,
        /// As the remote names it.
        branch: String,
        tracking: String,
        /// The local branch, where that is what the settings call the base.
        follower: Option<String>,
    },
}

impl Destination {
    pub fn of(repo: &Repo, refs: &Refs, base: &Base) -> Result<Self> {
        let not_a_branch = || GitError::BaseNotABranch(base.name.clone());
        let full_name = base.full_name.clone().ok_or_else(not_a_branch)?;
        let (tracking, follower) = match full_name.strip_prefix("refs/heads/") {
            None => (full_name, None),
            Some(name) => {
                let upstream = repo.git("for-each-ref").args(["--format=%(upstream)", &full_name]).answer()?;
                let twins = upstream.into_iter().chain([format!("refs/remotes/origin/{name}")]);
                match twins.into_iter().find(|twin| twin.starts_with("refs/remotes/") && refs.get(twin).is_some()) {
                    Some(twin) => (twin, Some(full_name)),
                    None => return Ok(Self::Local { branch: full_name }),
                }
            }
        };
        let remotes = repo.remotes()?;
        let split = |remote| Some((remote, tracking.strip_prefix(&format!("refs/remotes/{remote}/"))?));
        let (remote, name): (&str, &str) =
            remotes.iter().map(String::as_str).filter_map(split).max().ok_or_else(not_a_branch)?;
        Ok(Self::Remote {
            remote: remote.to_owned(),
            branch: format!("refs/heads/{name}"),
            tracking: tracking.clone(),
            follower,
        })
    }

    /// The ref in this clone that shows where it stands.
    pub fn tracked_by(&self) -> &str {
        match self {
            Self::Local { branch } => branch,
            Self::Remote { tracking, .. } => tracking,
        }
    }

    /// Its short name where it lives.
    pub fn branch(&self) -> &str {
        let (Self::Local { branch } | Self::Remote { branch, .. }) = self;
        short(branch)
    }

    /// Where it stands on its remote, without a fetch. It never prompts, and gives up after `limit`.
    pub fn peek(&self, repo: &Repo, limit: Duration) -> Result<Option<Oid>> {
        let Self::Remote { remote, branch, .. } = self else { return Ok(None) };
        let git = repo.git_as_user("ls-remote").env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        Ok(tip_in(&git.args(["--", remote, branch]).output_within(limit)?, branch))
    }

    pub fn remote(&self) -> Option<&str> {
        match self {
            Self::Local { .. } => None,
            Self::Remote { remote, .. } => Some(remote),
        }
    }

    pub fn fetch(&self, repo: &Repo) -> Result<()> {
        let Self::Remote { remote, branch, tracking, .. } = self else { return Ok(()) };
        clear_abandoned_lock(repo, tracking);
        if is_fetched_by_default(repo, remote, tracking)? {
            return repo.fetch(&["--", remote]);
        }
        // Without --refmap=, the settings of a mirror would also overwrite the local branch.
        repo.fetch(&["--refmap=", "--", remote, &format!("+{branch}:{tracking}")])
    }

    /// Moves it to `to`, a descendant of `from`. Returns false, changing nothing, if it no longer stands at `from`.
    pub fn advance(&self, repo: &Repo, from: Oid, to: Oid) -> Result<bool> {
        match self {
            Self::Local { branch } => advance_local(repo, branch, from, to),
            Self::Remote { remote, branch, tracking, follower } => {
                let pushed = push(repo, remote, branch, from, to)?;
                if pushed && let Err(error) = track(repo, remote, tracking, to) {
                    tracing::warn!(%tracking, %error, "the work landed, but this clone learns of it only at the next fetch");
                }
                if pushed
                    && let Some(local) = follower
                    && let Err(error) = follow(repo, local, to)
                {
                    tracing::warn!(branch = %local, %error, "the work landed, but the local branch needs a pull");
                }
                Ok(pushed)
            }
        }
    }
}

/// A git that was killed as it moved `tracking` leaves a lock, which would stop every later landing. It holds no work.
fn clear_abandoned_lock(repo: &Repo, tracking: &str) {
    let lock = repo.common_dir().join(format!("{tracking}.lock"));
    let age = lock.metadata().and_then(|lock| lock.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_some_and(|age| age > LOCK_ABANDONED_AFTER) {
        crate::file::remove_or_log(&lock);
    }
}

/// The refs into which a plain fetch of `remote` writes. Each may end in `*`.
fn fetch_destinations(repo: &Repo, remote: &str) -> Result<Vec<String>> {
    let refspecs = repo.git("config").args(["--get-all", &format!("remote.{remote}.fetch")]).answer()?;
    let destinations = refspecs.iter().flat_map(|all| all.lines()).filter_map(|refspec| refspec.split_once(':'));
    Ok(destinations.map(|(_, to)| to.to_owned()).collect())
}

pub(super) fn is_fetched_by_default(repo: &Repo, remote: &str, tracking: &str) -> Result<bool> {
    let covers = |to: &String| to.strip_suffix('*').map_or(to == tracking, |start| tracking.starts_with(start));
    Ok(fetch_destinations(repo, remote)?.iter().filter(|to| to.starts_with("refs/remotes/")).any(covers))
}

/// Records a push in `tracking`, which git does only for a branch that it fetches by default.
fn track(repo: &Repo, remote: &str, tracking: &str, to: Oid) -> Result<()> {
    if !is_fetched_by_default(repo, remote, tracking)? {
        repo.git_as_user("update-ref").args(["-m", "meshctl land", tracking, &to.to_string()]).output()?;
    }
    Ok(())
}

/// Pushes with `--force-with-lease`, so that it fails unless the remote is exactly at `from`. A plain push would
/// restore commits that were removed there on purpose.
fn push(repo: &Repo, remote: &str, branch: &str, from: Oid, to: Oid) -> Result<bool> {
    let lease = format!("--force-with-lease={branch}:{from}");
    let git = repo.git_as_user("push").env("MESH_LANDING", "1").args(["--porcelain", "--no-follow-tags", &lease]);
    let mut finished = git.args(["--", remote, &format!("{to}:{branch}")]).finish()?;
    if finished.status.success() {
        return Ok(true);
    }

    // Only the remote can tell why. A push may also have arrived although its answer did not.
    match remote_tip(repo, remote, branch) {
        Ok(tip) if tip == Some(to) => return Ok(true),
        Ok(None) => return Err(GitError::BaseGone { remote: remote.to_owned(), branch: short(branch).to_owned() }),
        Ok(tip) if tip != Some(from) => return Ok(false),
        Ok(_) => {}
        Err(_) => finished.stderr.push_str("\nthe remote could not be asked whether the push arrived\n"),
    }
    Err(GitError::Push { remote: remote.to_owned(), message: push_complaint(finished) })
}

/// Why `git push --porcelain` failed. It gives each ref's reason on standard output.
pub(crate) fn push_complaint(mut finished: Finished) -> String {
    let report = text(&finished.stdout);
    let rejections = report.lines().filter(|line| line.starts_with('!'));
    finished.stderr.extend(rejections.filter_map(|line| line.rsplit('\t').next()));
    finished.complaint()
}

/// Where `branch` stands on the remote now.
pub(crate) fn remote_tip(repo: &Repo, remote: &str, branch: &str) -> Result<Option<Oid>> {
    Ok(tip_in(&repo.git_as_user("ls-remote").args(["--", remote, branch]).output()?, branch))
}

fn tip_in(listing: &[u8], branch: &str) -> Option<Oid> {
    let listing = text(listing);
    let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
    refs.find(|(_, name)| *name == branch).and_then(|(id, _)| Oid::from_hex(id))
}

fn follow(repo: &Repo, branch: &str, to: Oid) -> Result<bool> {
    match repo.resolve(branch)? {
        Some(from) if repo.is_ancestor(from, to)? => advance_local(repo, branch, from, to),
        _ => Ok(false),
    }
}

fn advance_local(repo: &Repo, branch: &str, from: Oid, to: Oid) -> Result<bool> {
    let has_moved = || Ok::<_, GitError>(repo.resolve(branch)? != Some(from));
    if has_moved()? {
        return Ok(false);
    }
    let holder = worktrees(repo)?.into_iter().find(|worktree| worktree.branch.as_deref() == Some(short(branch)));
    let moved = match holder {
        Some(worktree) => fast_forward(&worktree.open(repo)?, branch, to),
        None => {
            let git = repo.git_as_user("update-ref").args(["-m", "meshctl land", branch]);
            git.args([to.to_string(), from.to_string()]).output().map(drop)
        }
    };
    match moved {
        Err(_) if has_moved()? => Ok(false),
        moved => moved.map(|()| true),
    }
}

/// Moves a branch together with its checkout's files. Git keeps uncommitted changes, or refuses.
fn fast_forward(checkout: &Repo, branch: &str, to: Oid) -> Result<()> {
    let in_the_way = |message| GitError::CheckoutInTheWay {
        base: short(branch).to_owned(),
        checkout: checkout.root().to_owned(),
        message,
    };
    if checkout.symbolic_ref(checkout.git_dir(), "HEAD").as_deref() != Some(branch) {
        return Err(in_the_way("it is being rebased".to_owned()));
    }
    let flags = ["--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"];
    let git = checkout.git_as_user("merge").env("GIT_REFLOG_ACTION", "meshctl land");
    let finished = git.args(flags).arg(to.to_string()).finish()?;
    if finished.status.success() { Ok(()) } else { Err(in_the_way(finished.complaint())) }
}
