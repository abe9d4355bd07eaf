//! Making a claim, advisory or exclusive.

mod following;
mod in_flight;
mod marks;
mod release;
mod transfer;
mod unanswered;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::bulletin::Record;
use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::ids::{ClaimId, Process};
use mesh_core::ledger::{Ask, Outcome};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::text::rough;
use mesh_os::process;
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, ClaimReply, ClaimRequest};

pub use self::unanswered::Unanswered;
use crate::node::Node;
use crate::service::Outlet;
use crate::{Result, caller_ids, clock, refusals};

pub fn new_id() -> ClaimId {
    ClaimId::from_random(rand::random())
}

fn parse_id(text: &str) -> Result<ClaimId> {
    let bad = || Problem::new("no_such_claim", format!("`{text}` is not a claim's id"), "ids are on `meshctl board`");
    ClaimId::parse(text).ok_or_else(bad)
}

/// The process that a claim is to end with. Zero means none.
pub fn running(pid: u32) -> Result<Option<Process>> {
    if pid == 0 {
        return Ok(None);
    }
    let found = process::find(pid).map_err(|doubt| caller_ids::cannot_check(pid, doubt))?;
    found.map(Some).ok_or_else(|| caller_ids::no_such_process(pid))
}

pub fn ttl_of(ttl_ms: u64) -> Result<Duration> {
    let ttl = if ttl_ms == 0 { limits::DEFAULT_TTL } else { Duration::from_millis(ttl_ms) };
    if (limits::SHORTEST_TTL..=limits::LONGEST_TTL).contains(&ttl) {
        return Ok(ttl);
    }
    let message = format!("a TTL must lie between {} and {}", rough(limits::SHORTEST_TTL), rough(limits::LONGEST_TTL));
    Err(Problem::usage(message, "leave out --ttl for 2m; to limit how long the claim lasts, use --for"))
}

impl Node {
    /// With `progress`, a waiter is told what it waits for.
    pub async fn claim(
        self: &Arc<Self>,
        request: ClaimRequest,
        progress: Option<&Outlet<ClaimReply>>,
    ) -> Result<ClaimReply> {
        let caller = request.caller.clone().unwrap_or_default();
        let targets = request.targets.clone().unwrap_or_default().read(&caller.repo)?;
        if targets.is_empty() {
            return Err(Problem::usage("there is nothing to claim", "name a path, or a seat with --seat NAME"));
        }
        Problem::check_length("the intent", &request.intent, limits::INTENT_BYTES)?;
        let (ttl, process, run) = (ttl_of(request.ttl_ms)?, running(request.pid)?, running(request.group)?);
        let lasts = request.for_ms.map(Duration::from_millis);
        if request.exclusive {
            self.check_may_grant(&caller).await?;
        }
        let owner = self.enter(&caller).await?;
        let claim = Claim {
            intent: request.intent,
            scope: request.scope,
            process: process.or_else(|| self.agent_process(&caller, &owner)),
            ends_at: lasts.map(|span| clock::steady() + span),
            run,
            inside: caller.inside.iter().filter_map(|id| ClaimId::parse(id)).collect(),
            ..Claim::new(new_id(), owner.clone(), targets.clone(), mesh_os::wall_time())
        };
        let lost = self.view(Some(&owner), |view| {
            let mut earlier = view.board.claims_over(&targets).into_iter();
            let lost = earlier.find(|listed| listed.state == ClaimState::Lost && listed.claim.is_repeated_by(&claim));
            lost.map(|listed| view.claim(listed))
        });
        let reply = if request.exclusive {
            self.life().wire.runs.note_nesting(&claim);
            let waiter = (request.wait && caller.pid != 0).then(|| process::identify(caller.pid)).flatten();
            let ask = Ask { claim, ttl, wait: request.wait, take_over: request.take_over, waiter };
            let outcome = match request.wait {
                true => self.wait_for(&caller, ask, Duration::from_millis(request.wait_ms), lasts, progress).await?,
                false => self.ask_once(ask, caller.patience()).await?,
            };
            if let Outcome::Granted(grant) = &outcome {
                self.forget_unanswered(grant.id()).await?;
            }
            self.reply_to(&owner, outcome)?
        } else {
            let claim = tokio::spawn(self.clone().announce(claim))
                .await
                .map_err(|stopped| self.store.unwritable(stopped.into()))??;
            self.settle().await;
            let claim = self.view(Some(&owner), |view| view.claim(view.board.advisory(&claim)));
            ClaimReply { outcome: "granted".into(), claim: Some(claim), ..ClaimReply::default() }
        };
        Ok(self.with_neighbours(ClaimReply { lost, ..reply }, &caller, &owner, &targets))
    }

    /// Asks the leader for a new exclusive claim, without waiting in the queue.
    pub async fn ask_once(&self, ask: Ask, patience: Duration) -> Result<Outcome> {
        let flight = self.begin_flight(&ask.claim.id);
        let outcome = self.life().ledger.claim(ask, patience).await.map_err(|_| self.no_leader())?;
        flight.finish(&outcome)?;
        Ok(outcome)
    }

    /// Stores and gossips an advisory claim, or refreshes the one that it repeats.
    pub async fn announce(self: Arc<Self>, wanted: Claim) -> Result<Claim> {
        let _alone = self.amending.lock().await;
        let claim = {
            let granted = self.life().ledger.ledger().grants().len();
            let bulletin = self.records.bulletin();
            match bulletin.claims_over(&wanted.targets).find(|earlier| earlier.is_repeated_by(&wanted)) {
                Some(earlier) => earlier.refreshed(&wanted),
                None if bulletin.claim_count() + granted >= limits::LIVE_CLAIMS => {
                    return Err(refusals::too_many_claims());
                }
                None => wanted,
            }
        };
        self.records.commit(vec![Record::Claim(claim.clone())], Vec::new(), Vec::new()).await?;
        Ok(claim)
    }

    fn reply_to(&self, owner: &Owner, outcome: Outcome) -> Result<ClaimReply> {
        self.view(Some(owner), |view| {
            let reply = |outcome: &str| ClaimReply { outcome: outcome.into(), ..ClaimReply::default() };
            match outcome {
                Outcome::Granted(grant) => {
                    let lease = Some(self.lease_of(view, grant.id()));
                    Ok(ClaimReply { claim: view.grants([&grant]).pop(), lease, ..reply("granted") })
                }
                Outcome::Queued { place, blockers } => Ok(ClaimReply {
                    claim: view.grants([&place]).pop(),
                    blockers: view.grants(&blockers),
                    ..reply("queued")
                }),
                Outcome::Refused { blockers, cycle } => {
                    Ok(ClaimReply { blockers: view.grants(&blockers), cycle: view.grants(&cycle), ..reply("refused") })
                }
                Outcome::Denied(denial) => Err(refusals::denied(denial)),
                other => Err(refusals::unexpected(&other)),
            }
        })
    }

    /// Adds who else is at work there without being in the way.
    fn with_neighbours(&self, mut reply: ClaimReply, caller: &Caller, owner: &Owner, targets: &Targets) -> ClaimReply {
        let fill = |view: &Viewer<'_>| {
            let is_blocker = |id: &ClaimId| reply.blockers.iter().any(|blocker| blocker.id == id.as_str());
            let others = view.board.claims_over(targets).into_iter().filter(|listed| {
                listed.state != ClaimState::Lost && !view.is_ours(&listed.claim.owner) && !is_blocker(&listed.claim.id)
            });
            reply.overlaps = others.map(|listed| view.claim(listed)).collect();
            reply.footprints = view.footprints_over(targets).into_iter().filter(|footprint| !footprint.ours).collect();
        };
        self.view(Some(owner), fill);
        ClaimReply { gaps: self.gaps(caller, false), ..reply }
    }
}
