//! Running a command for exactly as long as an exclusive claim is certain.

mod child;
pub(crate) mod early;
mod terminal;
pub mod warden;

use std::io;
use std::process::Command;
use std::time::Duration;

use mesh_core::deadline::Deadline;
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::time::Moment;
use mesh_proto::{Caller, Claim, ClaimRef, ClaimReply, ClaimRequest, Lease, ReleaseRequest};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::child::Child;
use self::warden::Warden;
use crate::connection;
use crate::{ClaimOptions, Client, Result};

/// Longer than the grace that a task's keeper gives, so that it can finish.
const KILL_AFTER: Duration = Duration::from_secs(15);

pub enum Ran {
    Refused(Box<ClaimReply>),
    /// As a shell reports it: the exit code, or 128 and the signal.
    Exited(u8),
}

fn system(error: impl Into<io::Error>) -> Problem {
    Problem::of(
        Code::System,
        format!("the command cannot be watched: {}", error.into()),
        "close some files or programs",
    )
}

impl Client {
    /// Runs `command` under the claim that `options` describe. An error with exit 6 means that it was stopped.
    pub fn run(&self, options: &ClaimOptions, command: Command, on_queued: impl FnMut(&ClaimReply)) -> Result<Ran> {
        self.run_under(self.claim_request(options)?, command, on_queued, &CancellationToken::new())
    }

    /// Once `stop` is cancelled, the command's group gets SIGTERM, and SIGKILL a while later. Its claim lasts meanwhile.
    pub(crate) fn run_under(
        &self,
        mut request: ClaimRequest,
        command: Command,
        on_queued: impl FnMut(&ClaimReply),
        stop: &CancellationToken,
    ) -> Result<Ran> {
        let ttl = ttl_of(&request);
        let mut warden = self.spawn_warden_for(&mut request)?;
        let caller = request.caller.clone();
        let reply = self.request_claim(request, on_queued)?;
        let Some(claim) = reply.claim.clone().filter(|_| reply.outcome == "granted") else {
            return Ok(Ran::Refused(Box::new(reply)));
        };
        let (lease, leases) = watch::channel(reply.lease.unwrap_or_default());
        let ended = self.runtime.block_on(async {
            let group = warden.group();
            let ended = tokio::select! {
                biased;
                ended = run_and_monitor(&mut warden, command, &claim, ttl, leases) => ended,
                never = self.follow_lease(&claim.id, lease) => match never {},
                never = end_group_on(stop, group) => match never {},
            };
            warden.dismiss().await;
            ended
        });
        self.release_run(caller, claim.id, ended.is_ok());
        ended.map(Ran::Exited)
    }

    /// The group exists before the claim does, so the claim can name what must have stopped before it is free.
    fn spawn_warden_for(&self, request: &mut ClaimRequest) -> Result<Warden> {
        let warden = self.runtime.block_on(async { Warden::spawn() }).map_err(system)?;
        (request.exclusive, request.pid, request.group) = (true, std::process::id(), warden.id());
        Ok(warden)
    }

    /// If the node is away, it finds the warden gone when it is back, and releases the claim itself.
    fn release_run(&self, caller: Option<Caller>, id: String, ended_well: bool) {
        // After a loss the node may be frozen, and the exit code should not wait for it.
        let release_timeout = Duration::from_millis(if ended_well { 5_000 } else { 300 });
        if self.node_is_up() {
            let request = ReleaseRequest { caller, ids: vec![id], ..ReleaseRequest::default() };
            if let Err(problem) = self.ask_within(release_timeout, async |node| node.release(request).await) {
                tracing::warn!(%problem, "the claim was not released; the node releases it once it sees that the command has ended");
            }
        }
    }

    /// Streams the state of the lease from the node into `lease`, and reconnects when the node restarts.
    async fn follow_lease(&self, id: &str, lease: watch::Sender<Lease>) -> std::convert::Infallible {
        let mut has_crashed = true;
        loop {
            let following = async {
                let mut node = match has_crashed {
                    true => self.stub().await.ok()?,
                    false => connection::dial(&self.home().ok()?).await.ok()??,
                };
                let streaming = async {
                    let mut updates =
                        node.follow(ClaimRef { id: id.to_owned(), ..ClaimRef::default() }).await?.into_inner();
                    while let Some(latest) = updates.message().await? {
                        lease.send_replace(latest);
                    }
                    Ok(())
                };
                streaming.await.err().map(|status| self.failure(&status))
            };
            // A node that its user stopped is not started again.
            if let Some(problem) = following.await {
                has_crashed = problem.is(Code::NodeGone);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// The group's warden is not reaped while this runs, so its id cannot have come to mean another group.
async fn end_group_on(stop: &CancellationToken, group: Pid) -> std::convert::Infallible {
    stop.cancelled().await;
    let send = |signal| {
        if let Err(error) = killpg(group, signal) {
            tracing::debug!(%error, "the command's group was not signalled");
        }
    };
    send(Signal::SIGTERM);
    send(Signal::SIGCONT);
    tokio::time::sleep(KILL_AFTER).await;
    send(Signal::SIGKILL);
    std::future::pending().await
}

fn ttl_of(request: &ClaimRequest) -> Duration {
    if request.ttl_ms == 0 { limits::DEFAULT_TTL } else { Duration::from_millis(request.ttl_ms) }
}

async fn run_and_monitor(
    warden: &mut Warden,
    command: Command,
    claim: &Claim,
    ttl: Duration,
    mut leases: watch::Receiver<Lease>,
) -> Result<u8> {
    let first = first_deadline(claim, ttl, &mut leases).await?;
    warden.arm(first).await.map_err(system)?;
    let mut child = Child::start(command, claim, warden)?;
    monitor(warden, &mut child, claim, ttl, leases).await
}

fn deadline_of(lease: &Lease, ttl: Duration) -> Option<Deadline> {
    (lease.state == "held").then(|| Deadline::before(Moment(lease.until_ms), ttl))
}

async fn first_deadline(claim: &Claim, ttl: Duration, leases: &mut watch::Receiver<Lease>) -> Result<Deadline> {
    let is_usable = |lease: &Lease| deadline_of(lease, ttl).is_some_and(|deadline| mesh_os::now() < deadline.stop_at);
    let first = tokio::time::timeout(Duration::from_secs(5), leases.wait_for(is_usable)).await;
    first.ok().and_then(|lease| deadline_of(&*lease.ok()?, ttl)).ok_or_else(|| lost(claim, None, "was not started"))
}

/// Passes each lease on to the warden, until the command exits.
async fn monitor(
    warden: &mut Warden,
    child: &mut Child,
    claim: &Claim,
    ttl: Duration,
    mut leases: watch::Receiver<Lease>,
) -> Result<u8> {
    let mut ending = None;
    loop {
        tokio::select! {
            biased;
            code = child.exited(warden) => {
                let code = code?;
                let was_stopped = ending.is_some() || child.was_stopped_by(warden);
                return if was_stopped { Err(lost(claim, ending.as_ref(), "was stopped")) } else { Ok(code) };
            }
            Ok(()) = leases.changed(), if ending.is_none() => {
                let lease = leases.borrow_and_update().clone();
                match deadline_of(&lease, ttl) {
                    Some(deadline) => warden.extend(deadline).await,
                    None if lease.state == "uncertain" => {}
                    None => {
                        ending = Some(lease);
                        warden.stop_now().await;
                    }
                }
            }
        }
    }
}

fn lost(claim: &Claim, ending: Option<&Lease>, fate: &str) -> Problem {
    let cause = match ending {
        Some(lease) if !lease.note.is_empty() => format!("ended ({})", lease.note),
        Some(lease) if lease.state == "lapsed" => "lapsed".to_owned(),
        Some(_) => "was released".to_owned(),
        None => "could not be confirmed in time".to_owned(),
    };
    let hint = "its work may be half done; see `meshctl status` and `meshctl events`, then run it again";
    Problem::of(Code::ClaimLost, format!("claim {} {cause}, so the command {fate}", claim.id), hint)
}
