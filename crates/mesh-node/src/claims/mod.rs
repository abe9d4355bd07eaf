//! Clients' requests about claims: making, awaiting, following, releasing and handing over.
//!
//! A client hears "granted" only for a claim that this node holds at that moment, and that a restart would keep.

mod following;
mod queue_watch;
mod release;
mod transfer;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::ids::{ClaimId, Process};
use mesh_core::ledger::{Denial, GrantRequest, GrantState, Outcome};
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::text::rough;
use mesh_proto::{Caller, ClaimReply, ClaimRequest};
use tokio_util::sync::CancellationToken;

use self::queue_watch::QueueWatch;
use self::waiting::Wait;
use crate::changes::longest_wait;
use crate::edges::{Clock, Processes};
use crate::local_claims::{LocalClaims, new_claim_id};
use crate::membership::Mesh;
use crate::reply_stream::ReplyStream;
use crate::runs::Runs;
use crate::sessions::Sessions;
use crate::views::off_workers;
use crate::{Result, refusals};

/// So few are looked up in less time than it takes to change threads.
const FEW_PATHS: usize = 16;

pub(crate) struct Claims {
    queue_watch: QueueWatch,
    mesh: Arc<Mesh>,
    sessions: Arc<Sessions>,
    local: Arc<LocalClaims>,
    runs: Arc<Runs>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
    stopping: CancellationToken,
}

impl Claims {
    pub fn new(
        mesh: &Arc<Mesh>,
        sessions: &Arc<Sessions>,
        local: &Arc<LocalClaims>,
        runs: &Arc<Runs>,
        clock: &Arc<dyn Clock>,
        processes: &Arc<dyn Processes>,
        stopping: &CancellationToken,
    ) -> Self {
        Self {
            queue_watch: QueueWatch::default(),
            mesh: mesh.clone(),
            sessions: sessions.clone(),
            local: local.clone(),
            runs: runs.clone(),
            clock: clock.clone(),
            processes: processes.clone(),
            stopping: stopping.clone(),
        }
    }

    pub async fn run(self: Arc<Self>) {
        self.queue_watch.run(&self.mesh).await;
    }

    /// With `progress`, a waiter is told what it waits for.
    pub async fn claim(
        &self,
        mut request: ClaimRequest,
        progress: Option<&ReplyStream<ClaimReply>>,
    ) -> Result<ClaimReply> {
        let caller = request.caller.take().unwrap_or_default();
        let targets = request.targets.take().unwrap_or_default().read(&caller.repo)?;
        if targets.is_empty() {
            return Err(Problem::usage("there is nothing to claim", "name a path, or a seat with --seat NAME"));
        }
        Problem::check_length("the intent", &request.intent, limits::INTENT_BYTES)?;
        let ttl = ttl_of(request.ttl_ms)?;
        let process = required_process(&*self.processes, request.pid)?;
        let run = required_process(&*self.processes, request.group)?;
        if request.exclusive {
            if comparing(&targets, || self.mesh.ledger().is_too_costly(&targets)) {
                return Err(refusals::denied(Denial::TooCostly));
            }
            self.mesh.check_may_grant(&caller).await?;
        }

        let owner = self.sessions.enter(&caller).await?;
        let lasts = request.for_ms.map(Duration::from_millis);
        let claim = Claim {
            intent: request.intent,
            scope: request.scope,
            process: process.or_else(|| self.sessions.agent_process(&caller, &owner)),
            ends_at: lasts.map(|span| self.clock.steady() + span),
            run,
            inside: caller.inside.iter().filter_map(|id| ClaimId::parse(id)).collect(),
            ..Claim::new(new_claim_id(), owner.clone(), targets.clone(), self.clock.wall_time())
        };
        let lost = self.lost_predecessor(&claim);

        let reply = if request.exclusive {
            let wait = request.wait.then(|| Wait { longest: longest_wait(request.wait_ms), lasts, progress });
            let waiter = (request.wait && caller.pid != 0).then(|| self.processes.identify(caller.pid)).flatten();
            let request = GrantRequest { claim, ttl, wait: request.wait, take_over: request.take_over, waiter };
            self.claim_exclusive(&caller, request, wait).await?
        } else {
            self.claim_advisory(claim).await?
        };
        Ok(comparing(&targets, || self.with_neighbours(ClaimReply { lost, ..reply }, &caller, &owner, &targets)))
    }

    async fn claim_exclusive(
        &self,
        caller: &Caller,
        request: GrantRequest,
        wait: Option<Wait<'_>>,
    ) -> Result<ClaimReply> {
        let owner = request.claim.owner.clone();
        self.runs.note_nesting(&request.claim);
        let outcome = match wait {
            Some(wait) => self.wait_for_grant(caller, request, wait).await?,
            None => self.local.acquire(request, caller.timeout()).await?,
        };
        self.local.forget_waiter_if_granted(&outcome).await?;
        self.reply_to(&owner, outcome)
    }

    async fn claim_advisory(&self, wanted: Claim) -> Result<ClaimReply> {
        let owner = wanted.owner.clone();
        let claim = self.local.announce(wanted).await?;
        self.mesh.settle().await;
        let shown = self.mesh.view(Some(&owner), |view| view.claim(view.board.advisory(&claim)));
        Ok(ClaimReply { claim: Some(shown), ..reply("granted") })
    }

    /// The claim that `claim` repeats, if that was lost. Its holder may not know yet.
    fn lost_predecessor(&self, claim: &Claim) -> Option<mesh_proto::Claim> {
        let ledger = self.mesh.ledger();
        let mut unsettled = ledger.grants().unsettled(&claim.owner.session.node);
        if !self.mesh.is_excluded() && !unsettled.any(|grant| matches!(grant.standing, GrantState::Lost { .. })) {
            return None;
        }
        self.mesh.view(Some(&claim.owner), |view| {
            let mut earlier = view.board.claims_over(&claim.targets.first()).into_iter();
            let lost = earlier.find(|listed| listed.state == ClaimState::Lost && listed.claim.is_repeated_by(claim))?;
            Some(view.claim(lost))
        })
    }

    fn reply_to(&self, owner: &Owner, outcome: Outcome) -> Result<ClaimReply> {
        self.mesh.view(Some(owner), |view| match outcome {
            Outcome::Granted(grant) => Ok(ClaimReply {
                claim: view.grants([&grant]).pop(),
                lease: Some(self.lease_of(view, grant.id())),
                ..reply("granted")
            }),
            Outcome::Queued { place: queued, blockers } => Ok(ClaimReply {
                claim: view.grants([&queued]).pop(),
                blockers: view.grants(&blockers),
                ..reply("queued")
            }),
            Outcome::Refused { blockers, cycle } => {
                Ok(ClaimReply { blockers: view.grants(&blockers), cycle: view.grants(&cycle), ..reply("refused") })
            }
            Outcome::Denied(denial) => Err(refusals::denied(denial)),
            other => Err(refusals::unexpected(&other)),
        })
    }

    /// Adds who else is at work there without being in the way.
    fn with_neighbours(&self, mut reply: ClaimReply, caller: &Caller, owner: &Owner, targets: &Targets) -> ClaimReply {
        let snapshot = self.mesh.snapshot();
        reply.gaps = self.mesh.gaps_in(&snapshot, caller, false);
        snapshot.view(Some(owner), |view| {
            if view.board.is_too_costly(targets) {
                reply.gaps.push("there are too many paths and globs to say who else is at work there".into());
                return;
            }
            let is_blocker = |id: &ClaimId| reply.blockers.iter().any(|blocker| blocker.id == id.as_str());
            let others = view.board.claims_over(targets).into_iter().filter(|listed| {
                listed.state != ClaimState::Lost && !view.is_ours(&listed.claim.owner) && !is_blocker(&listed.claim.id)
            });
            reply.overlaps = others.map(|listed| view.claim(listed)).collect();
            reply.footprints = view.footprints_over(targets).into_iter().filter(|footprint| !footprint.ours).collect();
        });
        reply
    }
}

/// Runs `lookup`, off the runtime's workers if `targets` are many.
fn comparing<T>(targets: &Targets, lookup: impl FnOnce() -> T) -> T {
    if targets.paths.len() > FEW_PATHS { off_workers(lookup) } else { lookup() }
}

/// The process that a claim is to end with. Zero means none.
pub(crate) fn required_process(processes: &dyn Processes, pid: u32) -> Result<Option<Process>> {
    if pid == 0 {
        return Ok(None);
    }
    let found = processes.find(pid).map_err(|doubt| refusals::cannot_check(pid, doubt))?;
    found.map(Some).ok_or_else(|| refusals::no_such_process(pid))
}

/// Zero means the default.
pub(crate) fn ttl_of(ttl_ms: u64) -> Result<Duration> {
    let ttl = if ttl_ms == 0 { limits::DEFAULT_TTL } else { Duration::from_millis(ttl_ms) };
    if (limits::SHORTEST_TTL..=limits::LONGEST_TTL).contains(&ttl) {
        return Ok(ttl);
    }
    let message = format!("a TTL must lie between {} and {}", rough(limits::SHORTEST_TTL), rough(limits::LONGEST_TTL));
    Err(Problem::usage(message, "leave out --ttl for 2m; to limit how long the claim lasts, use --for"))
}

fn parse_id(text: &str) -> Result<ClaimId> {
    let bad = || Problem::of(Code::NoSuchClaim, format!("`{text}` is not a claim's id"), "ids are on `meshctl board`");
    ClaimId::parse(text).ok_or_else(bad)
}

fn reply(outcome: &str) -> ClaimReply {
    ClaimReply { outcome: outcome.into(), ..ClaimReply::default() }
}
