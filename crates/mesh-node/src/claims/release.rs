//! Ending claims: one's own, in whole or in part, and others' by force. One that fails says what it had done by then.

use std::time::Duration;

use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::event::Event;
use mesh_core::ledger::{Command, Denial, GrantRequest, Outcome};
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::release::Release;
use mesh_core::text::clip;
use mesh_ledger::{NoLeader, Released};
use mesh_proto::{Caller, ReleaseReply, ReleaseRequest};

use super::{Claims, parse_id};
use crate::changes::Topic;
use crate::local_claims::new_claim_id;
use crate::{Result, refusals};

const REASON_BYTES: usize = limits::INTENT_BYTES / 4;

/// A claim to end, as it stood when it was chosen.
struct Ending {
    claim: Claim,
    shown: mesh_proto::Claim,
    /// Its TTL, if it is exclusive.
    ttl: Option<Duration>,
    /// The targets that stay claimed.
    rest: Option<Targets>,
    needs_revoking: bool,
}

/// One `release` under way.
struct Releasing<'a> {
    claims: &'a Claims,
    caller: &'a Caller,
    by: &'a Owner,
    why: &'a str,
    done: ReleaseReply,
}

impl Claims {
    pub async fn release(&self, request: ReleaseRequest) -> Result<ReleaseReply> {
        let caller = request.caller.unwrap_or_default();
        let ids = request.ids.iter().map(|id| parse_id(id)).collect::<Result<Vec<_>>>()?;
        let targets = request.targets.unwrap_or_default().read(&caller.repo)?;
        let why = clip(&request.why, REASON_BYTES);
        if request.force && why.trim().is_empty() {
            return Err(Problem::usage("--force needs a reason", "add -m WHY; it is recorded, and the holder is told"));
        }
        let owner = self.sessions.enter_unless_looking(&caller).await?;
        self.mesh.settle().await;

        let release = Release { by: &owner, ids: &ids, targets: &targets, all: request.all, force: request.force };
        let mut chosen = self.choose(&release);
        // Forcing needs a leader, and with none it fails here, having changed nothing.
        let needs_leader = chosen.as_ref().is_ok_and(|chosen| chosen.iter().any(|ending| ending.needs_revoking));
        if needs_leader || (request.force && self.mesh.is_current()) {
            self.mesh.sync(caller.timeout()).await?;
            chosen = self.choose(&release);
        }

        let releasing =
            Releasing { claims: self, caller: &caller, by: &owner, why: &why, done: ReleaseReply::default() };
        releasing.run(chosen?).await
    }

    fn choose(&self, release: &Release<'_>) -> Result<Vec<Ending>> {
        self.mesh.view(Some(release.by), |view| {
            let endings = release.choose(&view.board)?.into_iter().map(|chosen| Ending {
                claim: chosen.listed.claim.clone(),
                shown: view.claim(chosen.listed),
                ttl: chosen.listed.grant.map(|grant| grant.ttl),
                rest: chosen.rest,
                needs_revoking: chosen.needs_revoking,
            });
            Ok(endings.collect())
        })
    }
}

impl Releasing<'_> {
    async fn run(mut self, endings: Vec<Ending>) -> Result<ReleaseReply> {
        let (revoked, local): (Vec<_>, Vec<_>) = endings.into_iter().partition(|ending| ending.needs_revoking);
        self.revoke(revoked).await.map_err(|problem| self.with_what_was_done(problem))?;
        self.release_local(local).await.map_err(|problem| self.with_what_was_done(problem))?;

        self.done.released.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(self.done)
    }

    async fn revoke(&mut self, endings: Vec<Ending>) -> Result<()> {
        let mesh = &self.claims.mesh;
        let timeout = self.caller.timeout();
        for Ending { claim, shown, .. } in &endings {
            let force = Command::Force { claim: claim.id.clone(), by: self.by.session.clone(), why: self.why.into() };
            match mesh.try_propose(force, timeout).await {
                // One that has ended meanwhile is as good as forced.
                Ok(Outcome::Denied(denial)) if denial != Denial::NoSuchClaim => return Err(refusals::denied(denial)),
                Ok(_) => self.done.released.push(shown.clone()),
                Err(NoLeader) => {
                    let what = format!("claim {} is forced", claim.id);
                    return Err(mesh.outcome_unknown(&what, "`meshctl board` shows its state"));
                }
            }
        }

        let have_ended = || endings.iter().all(|ending| mesh.ledger().grants().get(&ending.claim.id).is_none());
        self.done.pending |= !mesh.subscribe(&[Topic::Ledger]).within(timeout / 2, have_ended).await;
        Ok(())
    }

    /// Ends claims of this node's sessions that need no revocation.
    async fn release_local(&mut self, endings: Vec<Ending>) -> Result<()> {
        for Ending { claim, ttl, rest, .. } in &endings {
            if let Some(rest) = rest {
                let rest = Claim { id: new_claim_id(), targets: rest.clone(), ..claim.clone() };
                let kept = self.keep(rest, *ttl).await?;
                self.done.kept.extend(kept);
            }
        }

        let Claims { mesh, sessions, local, clock, .. } = self.claims;
        // With no leader, a session that has ended still shows its claims, and it may be resuming.
        for Ending { claim, .. } in &endings {
            sessions.forget_suspended(&claim.owner.session.name, &claim.id);
        }

        // With no leader in sight the release is stored for later, and its client need not wait long for that.
        let timeout = if mesh.is_current() { self.caller.timeout() } else { self.caller.timeout() / 4 };
        let ids = endings.iter().map(|ending| ending.claim.id.clone()).collect();
        self.done.pending |= local.release(ids, self.why, timeout).await? == Released::Pending;

        for Ending { claim, shown, .. } in endings {
            if !shown.ours {
                let what = format!("was forced by {}: {}", mesh.address(&self.by.session), self.why);
                mesh.record(Event::about_claim(clock.wall_time(), "claim_forced", &claim, &what).told());
            }
            self.done.released.push(shown);
        }
        Ok(())
    }

    /// Claims what is left of a claim before that one ends, so that it is never free in between.
    async fn keep(&self, rest: Claim, ttl: Option<Duration>) -> Result<Option<mesh_proto::Claim>> {
        let Claims { mesh, local, .. } = self.claims;
        let owner = rest.owner.clone();
        let Some(ttl) = ttl else {
            let kept = local.announce(rest).await?;
            return Ok(Some(mesh.view(Some(&owner), |view| view.claim(view.board.advisory(&kept)))));
        };

        mesh.check_may_grant(self.caller).await?;
        let outcome = local.acquire(GrantRequest::at_once(rest, ttl), self.caller.timeout()).await?;
        if !matches!(outcome, Outcome::Granted(_)) {
            let hint = "release all of it by its id";
            return Err(Problem::of(Code::NotHeld, "the rest of that claim could not be kept", hint));
        }
        Ok(self.claims.reply_to(&owner, outcome)?.claim)
    }

    fn with_what_was_done(&self, mut problem: Problem) -> Problem {
        for (claims, what) in [(&self.done.released, "ended"), (&self.done.kept, "made for what was to be kept")] {
            let ids: Vec<_> = claims.iter().map(|claim| claim.id.as_str()).collect();
            if !ids.is_empty() {
                problem.message += &format!("; these claims were already {what}: {}", ids.join(", "));
            }
        }
        problem
    }
}
