//! The holder's side of exclusive claims: renewing them, and letting them go only after they have stopped.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::HolderState;
use mesh_core::ids::{ClaimId, RequestId};
use mesh_core::lease::HolderLease;
use mesh_core::ledger::{Command, Denial, GrantState, Outcome};
use mesh_core::time::Moment;
use parking_lot::{Mutex, RwLock};
use tokio::time::{sleep, timeout};

use crate::disk::Disk;
use crate::proposer::{NoLeader, Ticket};
use crate::releases::{self, Pending, Reason};
use crate::replicated::Shared;

const POLL: Duration = Duration::from_millis(20);
/// tokio's timers stand still during suspend, so no sleep may be trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Released {
    Now,
    /// Stored, and sent as soon as a leader is back.
    Pending,
}

pub(crate) struct Holder {
    holdings: RwLock<Arc<HolderState>>,
    /// The reasons of the releases that are pending. Their conditions are in `holdings`.
    reasons: Mutex<BTreeMap<ClaimId, Reason>>,
    /// Held while storing, so that an older list never overwrites a newer.
    stored: tokio::sync::Mutex<Pending>,
}

impl Holder {
    pub fn load(disk: &dyn Disk, lease: HolderLease) -> io::Result<Self> {
        let pending = releases::load(disk)?;
        let releasing = pending.iter().map(|(id, (before, _))| (id.clone(), *before)).collect();
        Ok(Self {
            holdings: RwLock::new(Arc::new(HolderState { lease, releasing })),
            reasons: Mutex::new(pending.iter().map(|(id, (_, why))| (id.clone(), why.clone())).collect()),
            stored: pending.into(),
        })
    }

    pub fn holdings(&self) -> Arc<HolderState> {
        self.holdings.read().clone()
    }

    pub fn confirm_renewal(&self, sent: Moment) {
        Arc::make_mut(&mut self.holdings.write()).lease.confirm(sent);
    }

    pub fn renounce(&self) {
        Arc::make_mut(&mut self.holdings.write()).lease.renounce();
    }

    fn mark(&self, claims: &[(ClaimId, RequestId)]) {
        let mut holdings = self.holdings.write();
        let holdings = Arc::make_mut(&mut holdings);
        for (id, before) in claims {
            let condition = holdings.releasing.entry(id.clone()).or_default();
            *condition = *before.max(condition);
        }
    }

    /// Forgets the release of `id`, unless it was wanted after `request`.
    fn unmark(&self, id: &ClaimId, request: RequestId) -> bool {
        let mut holdings = self.holdings.write();
        let is_superseded = holdings.releasing.get(id).is_some_and(|before| *before <= request);
        if is_superseded {
            Arc::make_mut(&mut holdings).releasing.remove(id);
            self.reasons.lock().remove(id);
        }
        is_superseded
    }

    fn defer(&self, id: &ClaimId, why: &Reason) {
        let holdings = self.holdings.read();
        if holdings.releasing.contains_key(id) {
            self.reasons.lock().insert(id.clone(), why.clone());
        }
    }

    fn pending(&self) -> Pending {
        let (holdings, reasons) = (self.holdings.read(), self.reasons.lock());
        reasons.iter().filter_map(|(id, why)| Some((id.clone(), (*holdings.releasing.get(id)?, why.clone())))).collect()
    }

    async fn store(&self, disk: &dyn Disk) -> io::Result<()> {
        let mut stored = self.stored.lock().await;
        let pending = self.pending();
        if pending != *stored {
            disk.commit(releases::store(&pending)).await?;
            *stored = pending;
        }
        Ok(())
    }
}

/// Releases whatever an unanswered request may still be granted.
struct Forsaken<'a> {
    shared: &'a Shared,
    claim: Option<ClaimId>,
    ticket: Ticket<'a>,
}

impl Drop for Forsaken<'_> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take() {
            self.shared.holder.mark(&[(claim.clone(), following(self.ticket.id))]);
            self.shared.holder.defer(&claim, &Reason::Abandoned);
            self.shared.replica.notify();
        }
    }
}

pub(crate) async fn claim(
    shared: &Shared,
    id: ClaimId,
    command: Command,
    patience: Duration,
) -> Result<Outcome, NoLeader> {
    let mut forsaken = Forsaken { shared, claim: Some(id), ticket: Ticket::open(shared) };
    let Ok(outcome) = shared.within(patience, shared.commit(command, &mut forsaken.ticket)).await else {
        drop(forsaken);
        drop(shared.holder.store(&*shared.disk).await);
        return Err(NoLeader);
    };
    forsaken.claim = None;
    // Only an answered request takes back an earlier release.
    if let Outcome::Granted(grant) | Outcome::Queued { place: grant, .. } | Outcome::Taken { grant, .. } = &outcome
        && shared.holder.unmark(grant.id(), forsaken.ticket.id)
    {
        shared.replica.notify();
    }
    Ok(outcome)
}

pub(crate) async fn release(
    shared: Arc<Shared>,
    ids: Vec<ClaimId>,
    why: Reason,
    patience: Duration,
) -> io::Result<Released> {
    let before = shared.requests.lock().next();
    let claims: Vec<_> = ids.into_iter().map(|id| (id, before)).collect();
    shared.holder.mark(&claims);
    shared.replica.notify();
    let releasing = async {
        while claims.iter().filter(|(id, _)| !has_stopped(&shared, id)).count() > 0 {
            sleep(POLL).await;
        }
        shared.commit(why.command(claims.clone()), &mut Ticket::open(&shared)).await
    };
    if shared.within(patience, releasing).await.is_ok() {
        finish(&shared, &claims, &why);
        return Ok(Released::Now);
    }
    claims.iter().for_each(|(id, _)| shared.holder.defer(id, &why));
    shared.replica.notify();
    shared.holder.store(&*shared.disk).await?;
    Ok(Released::Pending)
}

fn has_stopped(shared: &Shared, id: &ClaimId) -> bool {
    let grant = shared.replica.ledger().grants().get(id).cloned();
    grant.is_none_or(|grant| shared.world.ensure_stopped(&grant.claim))
}

pub(crate) async fn keep_renewing(shared: Arc<Shared>) {
    let mut changed = shared.replica.changes();
    while !shared.replica.is_halted() {
        changed.mark_unchanged();
        let due = {
            let snapshot = shared.snapshot();
            snapshot.holdings.lease.next_renewal(&snapshot.ledger, &shared.me)
        };
        match due.map(|due| due.since(shared.world.now())) {
            None => drop(changed.changed().await),
            Some(Duration::ZERO) => {
                // A short patience, because the lease counts from the first try of the renewal that succeeds.
                let ttl = shared.replica.ledger().grants().by_expiry(&shared.me).next().map(|grant| grant.ttl);
                let patience = ttl.map_or(PATIENCE, |ttl| (ttl / 3).clamp(Duration::from_secs(1), PATIENCE));
                if let Ok(Outcome::Denied(Denial::NotAMember)) = shared.propose(Command::Renew, patience).await {
                    sleep(LONGEST_SLEEP).await;
                }
            }
            Some(wait) => drop(timeout(wait.min(LONGEST_SLEEP), changed.changed()).await),
        }
    }
}

/// Confirms revocations and sends the stored releases.
pub(crate) async fn keep_letting_go(shared: Arc<Shared>) {
    let mut changed = shared.replica.changes();
    loop {
        changed.mark_unchanged();
        if let Err(error) = shared.holder.store(&*shared.disk).await {
            tracing::warn!("pending releases were not stored: {error}");
        }
        let revoked: Vec<_> = {
            let ledger = shared.replica.ledger();
            let revoking =
                ledger.grants().unsettled(&shared.me).filter(|grant| matches!(grant.standing, GrantState::Revoking(_)));
            revoking.map(|grant| grant.id().clone()).collect()
        };
        if revoked.is_empty() && shared.holder.reasons.lock().is_empty() {
            drop(changed.changed().await);
            continue;
        }
        let stopped: Vec<_> = revoked.into_iter().filter(|id| has_stopped(&shared, id)).collect();
        if !stopped.is_empty() {
            drop(shared.propose(Command::Stopped { claims: stopped }, PATIENCE).await);
        }
        send_pending(&shared).await;
        sleep(POLL).await;
    }
}

async fn send_pending(shared: &Shared) {
    // Sent while an earlier request is open, a release could be overtaken by the very claim that it is meant to end.
    // Read first, so that no request below it can still take a listed release back.
    let settled = shared.requests.lock().settled();
    let mut by_reason: BTreeMap<Reason, Vec<_>> = BTreeMap::new();
    for (id, (before, why)) in shared.holder.pending() {
        let before = asked_again(shared, &id, before).map_or(before, following);
        if has_stopped(shared, &id) && before <= settled && shared.is_current() {
            by_reason.entry(why).or_default().push((id, before));
        }
    }
    for (why, claims) in by_reason {
        shared.holder.mark(&claims);
        if shared.propose(why.command(claims.clone()), PATIENCE).await.is_ok() {
            finish(shared, &claims, &why);
        }
    }
}

/// After a release has committed. One that another request overtook stays pending, in case that is never answered.
fn finish(shared: &Shared, claims: &[(ClaimId, RequestId)], why: &Reason) {
    for (id, before) in claims {
        match asked_again(shared, id, *before) {
            Some(_) => shared.holder.defer(id, why),
            None => _ = shared.holder.unmark(id, *before),
        }
    }
    shared.replica.notify();
}

/// The request from `since` on that asked for `id` again. One from an earlier boot may have been answered, and stands.
fn asked_again(shared: &Shared, id: &ClaimId, since: RequestId) -> Option<RequestId> {
    let boot = shared.requests.lock().next().boot;
    let asked = shared.replica.ledger().grants().get(id).filter(|grant| grant.node() == shared.me)?.asked;
    (asked >= since && asked.boot == boot).then_some(asked)
}

fn following(request: RequestId) -> RequestId {
    RequestId { seq: request.seq + 1, ..request }
}
