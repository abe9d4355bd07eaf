//! Pushing a branch for a pull request.

use super::Plan;
use super::commits::originals;
use super::destination::push_complaint;
use crate::git::text;
use crate::{GitError, Oid, Result};

/// The most commits that a pull request's text lists.
const MOST_LISTED: usize = 100;

/// A branch, and where its pull request goes.
#[derive(Debug, Clone)]
pub struct Proposal {
    /// Both as their remotes name them.
    pub branch: String,
    pub base: String,
    /// Where the branch is pushed, which may be a fork.
    pub head_remote: String,
    pub base_remote: String,
}

impl Plan {
    pub fn proposal(&self) -> Result<Proposal> {
        let base_remote = self.remote().ok_or_else(|| GitError::NoRemote(self.base.clone()))?.to_owned();
        let base = self.base_on_remote().to_owned();
        let is_local_branch = self.repo.resolve(&format!("refs/heads/{}", self.branch))?.is_some();
        // Pushing it would move the base itself.
        if !is_local_branch || self.branch == base {
            return Err(GitError::NoBranchToPropose(self.branch.clone()));
        }

        let setting = |key: &str| self.repo.git("config").arg(key).answer();
        let own_remote = setting(&format!("branch.{}.pushRemote", self.branch))?;
        let head_remote = own_remote.or(setting("remote.pushDefault")?).unwrap_or_else(|| base_remote.clone());
        Ok(Proposal { branch: self.branch.clone(), base, head_remote, base_remote })
    }

    /// Pushes `tip` as the branch. It overwrites only commits that the branch once had, as after a rebase.
    pub fn push_branch(&self, Proposal { branch, head_remote, .. }: &Proposal, tip: Oid) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let push = || self.repo.git_as_user("push").args(["--porcelain", "--no-follow-tags"]);
        let mut finished = push().args(["--", head_remote, &format!("{tip}:{name}")]).finish()?;
        // A hook that refuses the push leaves no such line, and need not run twice.
        let is_ref_rejected = text(&finished.stdout).lines().any(|line| line.starts_with('!'));
        if is_ref_rejected && self.tip()? == tip {
            let safely = [&format!("--force-with-lease={name}"), "--force-if-includes"];
            finished = push().args(safely).args(["--", head_remote, &format!("{name}:{name}")]).finish()?;
        }

        if finished.status.success() {
            return Ok(());
        }
        let message = push_complaint(finished);
        Err(GitError::BranchPush { branch: branch.clone(), remote: head_remote.clone(), message })
    }

    /// The messages of the commits that `tip` adds to `onto`, oldest first, without merges.
    pub fn messages(&self, tip: Oid, onto: Oid) -> Result<Vec<String>> {
        let range = ["--no-merges".to_owned(), tip.to_string(), format!("^{onto}")];
        Ok(originals(&self.repo, &range, MOST_LISTED)?.into_iter().map(|original| original.message).collect())
    }

    pub fn url_of(&self, remote: &str) -> Result<String> {
        Ok(text(self.repo.git("remote").args(["get-url", "--", remote]).output()?.trim_ascii()))
    }

    /// Whether the commit that the forge calls `head` contains `tip`. It is fetched if need be.
    pub fn is_included_in(&self, tip: Oid, head: Oid, pull_request: u64) -> Result<bool> {
        if let (Some(remote), None) = (self.remote(), self.repo.resolve(&head.to_string())?) {
            let name = format!("refs/pull/{pull_request}/head");
            self.repo.fetch_objects(remote, &name)?;
        }
        Ok(self.repo.resolve(&head.to_string())?.is_some() && self.repo.is_ancestor(tip, head)?)
    }
}
