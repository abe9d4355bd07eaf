//! Ending claims: one's own, in whole or in part, and others' by force.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{ClaimState, Listed};
use mesh_core::bulletin::Record;
use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::event::Event;
use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Ask, Command, Denial, Outcome};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::text::shell_word;
use mesh_ledger::Released;
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, ReleaseReply, ReleaseRequest};

use super::{new_id, parse_id};
use crate::node::Node;
use crate::{Result, refusals};

/// A claim to end, as it stood when it was chosen.
struct Chosen {
    claim: Claim,
    shown: mesh_proto::Claim,
    /// Its TTL, if it is exclusive.
    ttl: Option<Duration>,
    /// The targets that were not named, and so stay claimed.
    rest: Option<Targets>,
}

impl Chosen {
    /// Whether it must be revoked through the ledger, so that its holder stops first.
    fn is_forced(&self, force: bool) -> bool {
        self.ttl.is_some() && (!self.shown.ours || (force && self.shown.run))
    }
}

/// Adds what a release had already done when it failed.
fn after_part(mut problem: Problem, done: &ReleaseReply) -> Problem {
    for (claims, what) in [(&done.released, "ended"), (&done.kept, "made for what was to be kept")] {
        let ids: Vec<_> = claims.iter().map(|claim| claim.id.as_str()).collect();
        if !ids.is_empty() {
            problem.message += &format!("; these claims were already {what}: {}", ids.join(", "));
        }
    }
    problem
}

pub(super) fn no_such_claim(id: &ClaimId) -> Problem {
    Problem::new("no_such_claim", format!("there is no claim {id}; it may have ended"), "see `meshctl board`")
}

pub(super) fn not_ours(view: &Viewer<'_>, Listed { claim, grant, .. }: Listed<'_>) -> Problem {
    let session = &claim.owner.session;
    let message = format!(
        "{} is claimed by {} (claim {})",
        claim.targets.summary(),
        view.board.ledger.address(session),
        claim.id
    );
    let hint = match session.node == view.board.me {
        true => {
            format!("act as that session with --session {}, or use --force -m WHY", shell_word(session.name.as_str()))
        }
        false if grant.is_some() => {
            format!("ask its holder, or end it with: meshctl release {} --force -m WHY", claim.id)
        }
        false => "an advisory claim keeps nobody out, and only its own node can release it".to_owned(),
    };
    Problem::new("not_yours", message, hint)
}

impl Node {
    pub async fn release(self: Arc<Self>, request: ReleaseRequest) -> Result<ReleaseReply> {
        let caller = request.caller.clone().unwrap_or_default();
        let ids = request.ids.iter().map(|id| parse_id(id)).collect::<Result<Vec<_>>>()?;
        let named = request.targets.clone().unwrap_or_default().read(&caller.repo)?;
        let why = mesh_core::text::clip(&request.why, limits::INTENT_BYTES / 4);
        if request.force && why.trim().is_empty() {
            return Err(Problem::usage("--force needs a reason", "add -m WHY; it is recorded, and the holder is told"));
        }
        let owner = self.recognise(&caller).await?;
        self.settle().await;
        let choose = || self.view(Some(&owner), |view| choose(view, &request, &ids, &named));
        // Forcing needs a leader, and with none it fails here, having changed nothing.
        let needs_leader = choose().is_ok_and(|chosen| chosen.iter().any(|one| one.is_forced(request.force)));
        if needs_leader || (request.force && self.life().ledger.is_current()) {
            self.sync(caller.patience()).await?;
        }
        let (forced, own): (Vec<_>, Vec<_>) = choose()?.into_iter().partition(|one| one.is_forced(request.force));

        let mut reply = ReleaseReply::default();
        let releasing = async {
            self.force(&caller, &owner, forced, &why, &mut reply).await?;
            self.release_own(&caller, &owner, own, &why, &mut reply).await
        };
        releasing.await.map_err(|problem| after_part(problem, &reply))?;
        reply.released.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(reply)
    }

    async fn force(
        &self,
        caller: &Caller,
        by: &Owner,
        claims: Vec<Chosen>,
        why: &str,
        reply: &mut ReleaseReply,
    ) -> Result<()> {
        let (life, ids) = (self.life(), Vec::from_iter(claims.iter().map(|chosen| chosen.claim.id.clone())));
        for Chosen { claim, shown, .. } in claims {
            let force = Command::Force { claim: claim.id.clone(), by: by.session.clone(), why: why.to_owned() };
            match life.ledger.propose(force, caller.patience()).await {
                // One that has ended meanwhile is as good as forced.
                Ok(Outcome::Denied(denial)) if denial != Denial::NoSuchClaim => return Err(refusals::denied(denial)),
                Ok(_) => reply.released.push(shown),
                Err(_) => {
                    let what = format!("claim {} is forced", claim.id);
                    return Err(self.outcome_unknown(&what, "`meshctl board` shows its state"));
                }
            }
        }
        let have_ended = || ids.iter().all(|id| life.ledger.ledger().grants().get(id).is_none());
        reply.pending |= !self.within(caller.patience() / 2, have_ended).await;
        Ok(())
    }

    /// Ends claims of this node's sessions that need no revocation.
    async fn release_own(
        self: &Arc<Self>,
        caller: &Caller,
        by: &Owner,
        claims: Vec<Chosen>,
        why: &str,
        reply: &mut ReleaseReply,
    ) -> Result<()> {
        for Chosen { claim, ttl, rest, .. } in &claims {
            if let Some(rest) = rest {
                let rest = Claim { id: new_id(), targets: rest.clone(), ..claim.clone() };
                reply.kept.extend(self.keep(caller, rest, *ttl).await?);
            }
        }

        let life = self.life();
        let patience = if life.ledger.is_current() { caller.patience() } else { caller.patience() / 4 };
        let ids = claims.iter().map(|chosen| chosen.claim.id.clone()).collect();
        reply.pending |= self.let_go(ids, why, patience).await? == Released::Pending;

        for Chosen { claim, shown, .. } in claims {
            if !shown.ours {
                let what = format!("was forced by {}: {why}", life.ledger.ledger().address(&by.session));
                self.record(Event::about_claim(mesh_os::wall_time(), "claim_forced", &claim, &what).told());
            }
            reply.released.push(shown);
        }
        Ok(())
    }

    /// Claims what is left of a claim before that one ends, so that it is never free in between.
    async fn keep(
        self: &Arc<Self>,
        caller: &Caller,
        rest: Claim,
        ttl: Option<Duration>,
    ) -> Result<Option<mesh_proto::Claim>> {
        let owner = rest.owner.clone();
        let Some(ttl) = ttl else {
            let kept = self.clone().announce(rest).await?;
            return Ok(Some(self.view(Some(&owner), |view| view.claim(view.board.advisory(&kept)))));
        };
        self.check_may_grant(caller).await?;
        let ask = Ask::at_once(rest, ttl);
        match self.ask_once(ask, caller.patience()).await? {
            granted @ Outcome::Granted(_) => Ok(self.reply_to(&owner, granted)?.claim),
            _ => {
                Err(Problem::new("not_held", "the rest of that claim could not be kept", "release all of it by its id"))
            }
        }
    }

    /// Ends claims of this node's own sessions, of either mode.
    pub async fn let_go(&self, ids: Vec<ClaimId>, why: &str, patience: Duration) -> Result<Released> {
        let alone = self.amending.lock().await;
        let (advisory, exclusive): (Vec<_>, Vec<_>) =
            ids.into_iter().partition(|id| self.records.own(&Record::claim_key(id)).is_some());
        if !advisory.is_empty() {
            self.records.commit(Vec::new(), advisory.iter().map(Record::claim_key).collect(), Vec::new()).await?;
        }
        drop(alone);
        if exclusive.is_empty() {
            return Ok(Released::Now);
        }
        self.life().ledger.release(exclusive, why, patience).await.map_err(|error| self.store.unwritable(error))
    }
}

fn choose(view: &Viewer<'_>, request: &ReleaseRequest, ids: &[ClaimId], named: &Targets) -> Result<Vec<Chosen>> {
    let board = &view.board;
    let is_ours = |listed: &Listed<'_>| view.is_ours(&listed.claim.owner);
    let can_force =
        |listed: &Listed<'_>| request.force && (listed.grant.is_some() || listed.claim.owner.session.node == board.me);
    let chosen = |listed: Listed<'_>, rest| Chosen {
        claim: listed.claim.clone(),
        shown: view.claim(listed),
        ttl: listed.grant.map(|grant| grant.ttl),
        rest,
    };
    let mut all = Vec::new();
    for id in ids {
        match board.claim(id) {
            Some(listed) if is_ours(&listed) || can_force(&listed) => all.push(chosen(listed, None)),
            Some(listed) => return Err(not_ours(view, listed)),
            None => return Err(no_such_claim(id)),
        }
    }
    if request.all {
        let is_here = |listed: &Listed<'_>| named.repo.is_empty() || listed.claim.targets.concerns(&named.repo);
        // A run's claim is its command's, and ends with it.
        let ours =
            board.local_claims().filter(|listed| is_ours(listed) && is_here(listed) && listed.claim.run.is_none());
        all.extend(ours.map(|listed| chosen(listed, None)));
    }
    let overlapping = board.claims_over(named);
    for listed in overlapping.iter().copied() {
        let rest = listed.claim.targets.without(named);
        if is_ours(&listed) && listed.claim.run.is_none() && rest != listed.claim.targets {
            let is_live = matches!(listed.state, ClaimState::Held | ClaimState::Uncertain | ClaimState::Lapsed);
            all.push(chosen(listed, Some(rest).filter(|rest| is_live && !rest.is_empty())));
        } else if can_force(&listed)
            && listed.state != ClaimState::Waiting
            && (!is_ours(&listed) || listed.claim.run.is_some())
        {
            all.push(chosen(listed, None));
        }
    }
    all.sort_by(|a, b| a.claim.id.cmp(&b.claim.id));
    all.dedup_by(|a, b| a.claim.id == b.claim.id);
    if all.is_empty() && !request.all { Err(why_nothing(view, named, &overlapping)) } else { Ok(all) }
}

fn why_nothing(view: &Viewer<'_>, named: &Targets, overlapping: &[Listed<'_>]) -> Problem {
    let nothing = |message, hint: String| Problem::new("nothing_released", message, hint);
    match overlapping.iter().find(|listed| view.is_ours(&listed.claim.owner)).map(|listed| listed.claim) {
        Some(Claim { id, run: Some(_), .. }) => nothing(
            format!("claim {id} belongs to a run"),
            format!("it ends with its command; to stop that: meshctl release {id}"),
        ),
        Some(Claim { id, targets, .. }) => {
            let message = format!("{} is only a part of your claim on {}", named.summary(), targets.summary());
            nothing(message, format!("release all of it with: meshctl release {id}"))
        }
        None if let Some(theirs) = overlapping.first() => not_ours(view, *theirs),
        None => nothing(format!("nobody has a claim on {}", named.summary()), "see `meshctl board`".into()),
    }
}
