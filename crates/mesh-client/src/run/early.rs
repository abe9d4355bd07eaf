//! A run whose command starts as soon as its claim is queued, so that it can prepare while it waits.
//!
//! The command reads one [`Standing`] a line from its standard input. It hears of the grant only once the warden has the
//! lease's deadline. The end of its input means that the claim has left the queue.
//!
//! While it waits, the warden's deadline is kept one TTL ahead. So a waiter that is frozen loses its place, and is not
//! granted a claim that it would hold for ever.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use mesh_core::deadline::Deadline;
use mesh_proto::{Claim, ClaimReply, ClaimRequest};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::child::Child;
use super::warden::Warden;
use super::{Ran, first_deadline, monitor, system, ttl_of};
use crate::{Client, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// It changes if the claim loses its place and queues again.
    pub claim: String,
    /// Set once it is granted.
    pub fence: Option<u64>,
}

pub(crate) enum Ended {
    Ran(Ran),
    /// This process was frozen or asleep for longer than the TTL, so the command was stopped before its turn.
    Overslept,
}

struct EarlyRun {
    warden: Warden,
    ttl: Duration,
    /// Until it is started.
    command: Option<Command>,
    child: Option<Child>,
    /// The latest claim that the command was told of.
    claim: Option<String>,
}

impl Client {
    /// Also returns the id that the claim last had.
    pub(crate) fn run_early(
        &self,
        mut request: ClaimRequest,
        mut command: Command,
        on_queued: impl FnMut(&ClaimReply),
    ) -> (Result<Ended>, Option<String>) {
        let warden = match self.spawn_warden_for(&mut request) {
            Ok(warden) => warden,
            Err(problem) => return (Err(problem), None),
        };
        command.stdin(Stdio::piped());
        let caller = request.caller.clone();
        let mut run = EarlyRun { warden, ttl: ttl_of(&request), command: Some(command), child: None, claim: None };

        let ended = self.wait(Duration::MAX, run.see_through(self, request, on_queued)).flatten();
        self.runtime.block_on(run.warden.dismiss());
        if let Some(id) = run.claim.clone() {
            self.release_run(caller, id, ended.is_ok());
        }
        (ended, run.claim)
    }
}

impl EarlyRun {
    async fn see_through(
        &mut self,
        client: &Client,
        request: ClaimRequest,
        mut on_queued: impl FnMut(&ClaimReply),
    ) -> Result<Ended> {
        let (place, mut places) = watch::channel(Claim::default());
        let mut asking = Box::pin(client.await_claim(request, |queued| {
            on_queued(queued);
            queued.claim.clone().map(|claim| place.send_replace(claim));
        }));
        let reply = loop {
            tokio::select! {
                reply = &mut asking => break reply,
                Ok(()) = places.changed() => {
                    let claim = places.borrow_and_update().clone();
                    self.tell(&claim, self.waiting_deadline(), None).await?;
                }
                code = self.keep_alive() => return Ok(self.ended_before_its_turn(code?)),
            }
        };

        let granted = reply.as_ref().ok().filter(|reply| reply.outcome == "granted");
        let granted = granted.and_then(|reply| Some((reply.claim.clone()?, reply.lease.clone()?)));
        if self.warden.is_due() {
            return Ok(Ended::Overslept);
        }
        let Some((claim, lease)) = granted else {
            self.wind_down().await?;
            return Ok(Ended::Ran(Ran::Refused(Box::new(reply?))));
        };

        let (lease, leases) = watch::channel(lease);
        tokio::select! {
            biased;
            code = self.hold(&claim, leases) => Ok(Ended::Ran(Ran::Exited(code?))),
            never = client.follow_lease(&claim.id, lease) => match never {},
        }
    }

    async fn hold(&mut self, claim: &Claim, mut leases: watch::Receiver<mesh_proto::Lease>) -> Result<u8> {
        self.claim = Some(claim.id.clone());
        let deadline = first_deadline(claim, self.ttl, &mut leases).await?;
        self.tell(claim, deadline, Some(claim.fence)).await?;
        let child = self.child.as_mut().ok_or_else(|| system(std::io::ErrorKind::NotFound))?;
        monitor(&mut self.warden, child, claim, self.ttl, leases).await
    }

    fn waiting_deadline(&self) -> Deadline {
        Deadline::before(mesh_os::now() + self.ttl, self.ttl)
    }

    /// Gives the warden `deadline`, starts the command if need be, and tells it where it stands.
    async fn tell(&mut self, claim: &Claim, deadline: Deadline, fence: Option<u64>) -> Result<()> {
        self.claim = Some(claim.id.clone());
        match self.command.take() {
            Some(command) => {
                self.warden.arm(deadline).await.map_err(system)?;
                self.child = Some(Child::start(command, claim, &self.warden)?);
            }
            None => self.warden.extend(deadline).await,
        }

        let line = serde_json::to_string(&Standing { claim: claim.id.clone(), fence }).map_err(system)?;
        if let Some(input) = self.child.as_mut().and_then(|child| child.stdin.as_mut())
            && let Err(error) = writeln!(input, "{line}")
        {
            tracing::debug!(%error, "the command has exited, and was not told where it stands");
        }
        Ok(())
    }

    /// Keeps the deadline ahead until the command exits. With no command it never returns.
    async fn keep_alive(&mut self) -> Result<u8> {
        loop {
            let Some(child) = &mut self.child else { return std::future::pending().await };
            if let Ok(code) = tokio::time::timeout(self.ttl / 4, child.exited(&mut self.warden)).await {
                return code;
            }
            self.warden.extend(self.waiting_deadline()).await;
        }
    }

    fn ended_before_its_turn(&self, code: u8) -> Ended {
        if self.warden.is_due() { Ended::Overslept } else { Ended::Ran(Ran::Exited(code)) }
    }

    /// Ends the command's input, and gives it time to tidy up.
    async fn wind_down(&mut self) -> Result<()> {
        let Some(child) = &mut self.child else { return Ok(()) };
        child.stdin = None;
        self.keep_alive().await.map(drop)
    }
}
