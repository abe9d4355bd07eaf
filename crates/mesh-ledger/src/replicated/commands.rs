//! What a node asks of the leader. An error means that no answer came in time, never that nothing happened.

use std::io;
use std::time::Duration;

use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Command, Grant, GrantRequest, Outcome, TakeRequest};
use mesh_core::level::Level;

use super::Replicated;
use crate::holder::{self, Reason, Released};
use crate::proposer::NoLeader;
use crate::raising::NotRaised;

impl Replicated {
    /// Commits `command`. On `Ok`, the local ledger already shows it. On `Err`, it may still commit.
    pub async fn propose(&self, command: Command, timeout: Duration) -> Result<Outcome, NoLeader> {
        self.shared.propose(command, timeout).await
    }

    /// The same for a large command. It fails only once `timeout` has passed with no piece sent or received.
    pub async fn propose_large(&self, command: Command, timeout: Duration) -> Result<Outcome, NoLeader> {
        self.shared.propose_large(command, timeout).await
    }

    /// Brings the local ledger up to everything that was committed before the call.
    pub async fn sync(&self, timeout: Duration) -> Result<(), NoLeader> {
        self.shared.sync(timeout).await
    }

    /// Asks for an exclusive claim. Unless an answer is returned, whatever it may yet be granted is released.
    pub async fn claim(&self, request: GrantRequest, timeout: Duration) -> Result<Outcome, NoLeader> {
        let id = request.claim.id.clone();
        holder::claim(&self.shared, id, Command::Claim(Box::new(request)), timeout).await
    }

    /// The same for a task and its claim.
    pub async fn take(&self, request: TakeRequest, timeout: Duration) -> Result<Outcome, NoLeader> {
        let id = request.ask.claim.id.clone();
        holder::claim(&self.shared, id, Command::TakeTask(Box::new(request)), timeout).await
    }

    /// Stops treating this node's `claims` as held, and ends them in the ledger now or when a leader is back.
    pub async fn release(&self, claims: Vec<ClaimId>, why: &str, timeout: Duration) -> io::Result<Released> {
        self.release_for(Reason::Stated(why.to_owned()), claims, timeout).await
    }

    /// The same for claims whose clients never heard of them. A task that came with one is given back.
    pub async fn abandon(&self, claims: Vec<ClaimId>, timeout: Duration) -> io::Result<Released> {
        self.release_for(Reason::Abandoned, claims, timeout).await
    }

    /// Releases this node's `grants`, except any that is asked for again since it was read.
    ///
    /// This is for a release that rests on what the grant said, such as the process that it ends with.
    pub async fn release_unchanged(&self, grants: Vec<Grant>, why: &str, timeout: Duration) -> io::Result<Released> {
        let reason = Reason::Stated(why.to_owned());
        tokio::spawn(holder::release_unchanged(self.shared.clone(), grants, reason, timeout)).await?
    }

    async fn release_for(&self, reason: Reason, claims: Vec<ClaimId>, timeout: Duration) -> io::Result<Released> {
        // On a task of its own, so that a client that hangs up cannot leave it half done.
        tokio::spawn(holder::release(self.shared.clone(), claims, reason, timeout)).await?
    }

    /// Raises the mesh's rule level, even if that leaves some members behind.
    pub async fn raise(&self, level: Level, timeout: Duration) -> Result<(), NotRaised> {
        self.shared.raise(level, timeout).await
    }
}
