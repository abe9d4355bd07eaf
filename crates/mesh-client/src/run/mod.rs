//! Running a command for exactly as long as an exclusive claim is certain.

mod terminal;
pub mod warden;

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use mesh_core::deadline::Deadline;
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::time::Moment;
use mesh_proto::{Claim, ClaimRef, ClaimReply, ClaimRequest, Lease, ReleaseRequest};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::terminal::Terminal;
use self::warden::Warden;
use crate::client::{RUNS_VARIABLE, variable};
use crate::connection;
use crate::{ClaimOptions, Client, Result};

const FORWARDED_SIGNALS: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGTSTP,
];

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
        self.run_under(self.claim_request(options)?, command, on_queued)
    }

    pub(crate) fn run_under(
        &self,
        mut request: ClaimRequest,
        command: Command,
        on_queued: impl FnMut(&ClaimReply),
    ) -> Result<Ran> {
        let ttl = if request.ttl_ms == 0 { limits::DEFAULT_TTL } else { Duration::from_millis(request.ttl_ms) };
        // The group exists before the claim does, so the claim can name what must have stopped before it is free.
        let mut warden = self.runtime.block_on(async { Warden::spawn() }).map_err(system)?;
        (request.exclusive, request.pid, request.group) = (true, std::process::id(), warden.id());
        let caller = request.caller.clone();
        let reply = self.request_claim(request, on_queued)?;
        let Some(claim) = reply.claim.clone().filter(|_| reply.outcome == "granted") else {
            return Ok(Ran::Refused(Box::new(reply)));
        };
        let (lease, leases) = watch::channel(reply.lease.unwrap_or_default());
        let ended = self.runtime.block_on(async {
            let ended = tokio::select! {
                biased;
                ended = run_and_monitor(&mut warden, command, &claim, ttl, leases) => ended,
                never = self.follow_lease(&claim.id, lease) => match never {},
            };
            warden.dismiss().await;
            ended
        });
        // If the node is away, it finds the warden gone when it is back, and releases the claim itself.
        // After a loss it may be frozen, and the exit code should not wait for it.
        let release_timeout = Duration::from_millis(if ended.is_ok() { 5_000 } else { 300 });
        if self.node_is_up() {
            let request = ReleaseRequest { caller, ids: vec![claim.id], ..ReleaseRequest::default() };
            if let Err(problem) = self.ask_within(release_timeout, async |node| node.release(request).await) {
                tracing::warn!(%problem, "the claim was not released; the node releases it once it sees that the command has ended");
            }
        }
        ended.map(Ran::Exited)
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

async fn run_and_monitor(
    warden: &mut Warden,
    mut command: Command,
    claim: &Claim,
    ttl: Duration,
    mut leases: watch::Receiver<Lease>,
) -> Result<u8> {
    let deadline_of = |lease: &Lease| (lease.state == "held").then(|| Deadline::before(Moment(lease.until_ms), ttl));
    let is_usable = |lease: &Lease| deadline_of(lease).is_some_and(|deadline| mesh_os::now() < deadline.stop_at);
    let first = tokio::time::timeout(Duration::from_secs(5), leases.wait_for(is_usable)).await;
    let first =
        first.ok().and_then(|lease| deadline_of(&*lease.ok()?)).ok_or_else(|| lost(claim, None, "was not started"))?;
    warden.arm(first).await.map_err(system)?;

    let listen = |kind: Signal| signal(SignalKind::from_raw(kind as i32)).map(|stream| (kind, stream));
    let mut signals = FORWARDED_SIGNALS.into_iter().map(listen).collect::<io::Result<Vec<_>>>().map_err(system)?;
    let mut children = signal(SignalKind::child()).map_err(system)?;
    let terminal = Terminal::lend_to(warden.group());
    let runs = variable(RUNS_VARIABLE).into_iter().chain([claim.id.clone()]).collect::<Vec<_>>().join(",");
    command.env("MESH_CLAIM", &claim.id).env("MESH_FENCE", claim.fence.to_string());
    command.env("MESH_SESSION", &claim.session).env(RUNS_VARIABLE, runs);
    let child =
        command.process_group(warden.group().as_raw()).spawn().map_err(|error| unstartable(&command, &error))?;
    let child = Pid::from_raw(child.id().cast_signed());

    let mut ending = None;
    let mut has_fired = false;
    loop {
        let code = match waitpid(child, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)).map_err(system)? {
            WaitStatus::Exited(_, code) => Some(code as u8),
            WaitStatus::Signaled(_, signal, _) => Some(128 + signal as u8),
            WaitStatus::Stopped(_, signal) => {
                terminal.follow_stop(signal);
                None
            }
            _ => None,
        };
        if let Some(code) = code {
            let was_stopped = has_fired || ending.is_some() || warden.is_due();
            return if was_stopped { Err(lost(claim, ending.as_ref(), "was stopped")) } else { Ok(code) };
        }
        let signalled = std::future::poll_fn(|context| {
            let ready =
                signals.iter_mut().find_map(|(kind, stream)| stream.poll_recv(context).is_ready().then_some(*kind));
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        tokio::select! {
            _ = children.recv() => {}
            kind = signalled => warden.signal(kind),
            () = warden.exited(), if !has_fired => {
                has_fired = true;
                warden.signal(Signal::SIGKILL);
            }
            Ok(()) = leases.changed(), if ending.is_none() => {
                let lease = leases.borrow_and_update().clone();
                match deadline_of(&lease) {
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

fn unstartable(command: &Command, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        ErrorKind::NotFound => "check its name and PATH; for a shell line, write: -- sh -c '...'",
        _ => "check that it is a program that you may run",
    };
    Problem::of(
        Code::CannotRun,
        format!("`{}` could not be started: {error}", command.get_program().to_string_lossy()),
        hint,
    )
}
