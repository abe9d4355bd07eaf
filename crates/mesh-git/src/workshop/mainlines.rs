//! The branches on which finished work counts.

use std::time::Duration;

use crate::absorbed::has_changes_of;
use crate::land::destination::Destination;
use crate::land::target::{self, Target};
use crate::refs::{Refs, short};
use crate::rewritten::Trailers;
use crate::worktree::root_checkout;
use crate::{Base, GitError, Oid, Repo, Result};

/// A take must not hang on a remote that is out of reach.
const PEEK_LIMIT: Duration = Duration::from_secs(5);

/// The branches on which finished work counts, the base first.
pub struct Mainlines<'a> {
    pub(super) repo: &'a Repo,
    pub base: Base,
    pub(super) destination: Option<Destination>,
    /// Full names of refs.
    names: Vec<String>,
}

impl<'a> Mainlines<'a> {
    /// With `root_counts`, so does the branch of the root checkout.
    pub fn of(repo: &'a Repo, root_counts: bool) -> Result<Self> {
        let refs = Refs::read(repo)?;
        let asked = target::ask_remote(repo, &refs, None, None).unwrap_or_else(|error| {
            tracing::warn!(%error, "the base is this clone's own guess");
            None
        });
        let (base, destination) = match asked {
            Some(Target { base, destination }) => (base, Some(destination)),
            None => {
                let base = refs.base(repo, &repo.config()?, None)?;
                let destination = Destination::of(repo, &refs, &base).ok();
                (base, destination)
            }
        };
        let root = root_checkout(repo).filter(|_| root_counts).and_then(|_| repo.branch_in(repo.common_dir()));
        let mut names = vec![destination.as_ref().map_or_else(|| base.commit.to_string(), |to| to.tracked_by().into())];
        names.extend(root.map(|branch| format!("refs/heads/{branch}")));
        Ok(Self { repo, base, destination, names })
    }

    pub fn fetch(&self) -> Result<()> {
        self.destination.as_ref().map_or(Ok(()), |destination| destination.fetch(self.repo))
    }

    /// Where each of them stands in this clone.
    pub fn tips(&self) -> Result<Vec<Oid>> {
        self.names.iter().filter_map(|name| self.repo.resolve(name).transpose()).collect()
    }

    /// Where the base stands in this clone.
    pub fn base_tip(&self) -> Result<Oid> {
        Ok(self.tips()?.into_iter().next().unwrap_or(self.base.commit))
    }

    /// The same as [`Self::tips`], but the base as its remote has it, if that answers soon.
    pub fn latest_tips(&self) -> Result<Vec<Oid>> {
        let mut tips = self.tips()?;
        match (self.destination.as_ref().map(|destination| destination.peek(self.repo, PEEK_LIMIT)), tips.first_mut()) {
            (Some(Ok(Some(latest))), Some(base)) => *base = latest,
            (Some(Err(error)), _) => tracing::warn!(%error, "the base is taken as it was last fetched"),
            _ => {}
        }
        Ok(tips)
    }

    /// The name and tip of the first that contains every one of `commits`.
    pub fn containing(&self, commits: &[&str]) -> Result<Option<(String, Oid)>> {
        let resolved = commits.iter().map(|commit| self.repo.resolve(commit)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(commits) = resolved else { return Ok(None) };
        for name in &self.names {
            let Some(tip) = self.repo.resolve(name)? else { continue };
            if commits
                .iter()
                .try_fold(true, |all, commit| Ok::<_, GitError>(all && self.repo.is_ancestor(*commit, tip)?))?
            {
                return Ok(Some((short(name).to_owned(), tip)));
            }
        }
        self.repo.require_full_history().map(|()| None)
    }

    /// Whether `name`, as [`Self::containing`] gives it, is the base rather than the root checkout's branch.
    pub(super) fn is_the_base(&self, name: &str) -> bool {
        self.names.first().is_some_and(|base| short(base) == name)
    }

    pub fn contain(&self, commit: Oid) -> Result<bool> {
        Ok(self.containing(&[&commit.to_string()])?.is_some())
    }

    /// Whether this clone may have had `commit` on one of them by the end of that second.
    pub(super) fn contained_at(&self, commit: Oid, unix_time: u64) -> Result<bool> {
        for name in &self.names {
            let then = self.repo.git("rev-parse").args(["-q", "--verify", &format!("{name}@{{{unix_time}}}")]);
            // Git fails for a ref that has no log. Such a ref may always have stood where it does now.
            let tip = match Oid::from_hex(then.finish()?.stdout.trim_ascii()) {
                Some(tip) => Some(tip),
                None => self.repo.resolve(name)?,
            };
            if let Some(tip) = tip
                && self.repo.is_ancestor(commit, tip)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A commit on one of them that holds the work of `commit`, which may be known only to another clone.
    pub fn landing_of(&self, commit: Oid) -> Result<Option<Oid>> {
        if self.repo.resolve(&commit.to_string())?.is_some() {
            return self.holder_of(commit);
        }
        let base = self.base_tip()?;
        Ok(Trailers::read(self.repo, base, None)?.vouch_for(commit).then_some(base))
    }

    /// Whether one of them has `commit`, or all its changes.
    pub(super) fn have(&self, commit: Oid) -> Result<bool> {
        Ok(self.holder_of(commit)?.is_some())
    }

    /// `commit` if one of them has it, or else the tip of one that has all its changes.
    pub(super) fn holder_of(&self, commit: Oid) -> Result<Option<Oid>> {
        Ok(if self.contain(commit)? { Some(commit) } else { self.with_changes_of(commit)?.map(|(_, tip)| tip) })
    }

    /// The name and tip of the first that has all the changes of the unmerged `commit`, as after a squash or a rebase.
    pub(super) fn with_changes_of(&self, commit: Oid) -> Result<Option<(String, Oid)>> {
        for name in &self.names {
            if let Some(tip) = self.repo.resolve(name)?
                && has_changes_of(self.repo, tip, commit)?
            {
                return Ok(Some((short(name).to_owned(), tip)));
            }
        }
        Ok(None)
    }
}
