//! Passing candidates to those behind in the queue, through refs on the repository's own remote.
//!
//! Gossip names a commit, but only the remote can vouch for it. So a machine builds on nothing that was not put there
//! by someone who may push, even if it has that commit already.

use mesh_core::ids::ClaimId;

use super::Plan;
use crate::git::text;
use crate::{GitError, Oid, Result};

const NAMESPACE: &str = "refs/meshctl/queue/";
/// The most refs that one landing removes.
const MOST_REMOVED: usize = 500;

fn ref_of(claim: &ClaimId, commit: Oid) -> String {
    format!("{NAMESPACE}{claim}/{commit}")
}

impl Plan {
    /// With no remote, the landers of one clone share through that.
    fn exchange(&self) -> &str {
        self.remote().unwrap_or(".")
    }

    /// The user's hooks run, since the commits leave this machine and LFS uploads from one.
    pub fn share(&self, claim: &ClaimId, commit: Oid) -> Result<()> {
        let git = self.repo.git_as_user("push").env("MESH_LANDING", "1").args(["--quiet", "--no-follow-tags"]);
        let git = git.args(self.remote().is_none().then_some("--no-verify"));
        let mut finished =
            git.args(["--", self.exchange(), &format!("{commit}:{}", ref_of(claim, commit))]).finish()?;
        // A hook may give its reason on standard output.
        finished.stderr.insert_str(0, &text(&finished.stdout));
        match finished.status.success() {
            true => Ok(()),
            false => Err(GitError::Push { remote: self.exchange().to_owned(), message: finished.complaint() }),
        }
    }

    /// Gets `commit` from the ref of `publisher`, or else from the base. False if neither has it.
    pub fn fetch_shared(&self, publisher: Option<&ClaimId>, commit: Oid) -> Result<bool> {
        if let Some(claim) = publisher {
            let name = ref_of(claim, commit);
            match self.repo.fetch_objects(self.exchange(), &name) {
                Ok(()) => return Ok(self.repo.resolve(&commit.to_string())?.is_some()),
                Err(error) => tracing::debug!(%error, "the candidate was not fetched; it may have landed"),
            }
        }
        self.fetch()?;
        self.repo.includes(self.base_commit()?, commit)
    }

    /// Removes the candidates of those who have left the queue, such as landers that were killed.
    ///
    /// `queue` is asked after the remote, so that it lists everyone who had published by then.
    pub fn remove_shared<E: From<GitError>>(&self, queue: impl FnOnce() -> Result<Vec<String>, E>) -> Result<(), E> {
        let listing = self.repo.git_as_user("ls-remote").args(["--", self.exchange(), &format!("{NAMESPACE}*")]);
        let listing = text(&listing.output()?);
        let queue = queue()?;

        let names = listing.lines().filter_map(|line| line.split_once('\t')).map(|(_, name)| name);
        let has_left = |name: &&str| {
            let claim = name.strip_prefix(NAMESPACE).and_then(|rest| rest.split_once('/'));
            claim.is_some_and(|(claim, _)| queue.iter().all(|queued| queued != claim))
        };
        let deletions: Vec<String> = names.filter(has_left).take(MOST_REMOVED).map(|name| format!(":{name}")).collect();
        if !deletions.is_empty() {
            let flags = ["--quiet", "--no-verify", "--no-follow-tags", "--", self.exchange()];
            self.repo.git_as_user("push").args(flags).args(deletions).output()?;
        }
        Ok(())
    }
}
