//! Making and ending this node's own claims, whoever they are for. It knows nothing of sessions or requests.
//!
//! An advisory claim is synced before anyone sees it. An exclusive one never outlives a client that was not told of it.

mod in_flight;
mod waiters;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::claim::{Claim, Targets};
use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Denial, GrantRequest, Outcome, TakeRequest};
use mesh_core::limits;
use mesh_ledger::Released;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::waiters::Waiters;
use crate::keyed_lock::KeyedLock;
use crate::membership::{Mesh, Snapshot};
use crate::records::{Batch, Records};
use crate::store::Store;
use crate::{Result, random, refusals};

pub(crate) struct LocalClaims {
    /// Held from looking for an advisory claim until the change to it is synced.
    advisory_writes: KeyedLock<String>,
    waiters: Waiters,
    /// The claims of failed requests that are still marked as in flight.
    failed_flights: Mutex<Vec<ClaimId>>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    store: Arc<Store>,
    stopping: CancellationToken,
}

/// What a withdrawal does to an advisory claim that has been refreshed since it was chosen.
#[derive(Clone, Copy, PartialEq)]
enum Refreshed {
    EndsToo,
    IsKept,
}

pub(crate) fn new_claim_id() -> ClaimId {
    ClaimId::from_random(random::number())
}

impl LocalClaims {
    pub fn load(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        store: &Arc<Store>,
        stopping: &CancellationToken,
    ) -> Result<Self> {
        Ok(Self {
            advisory_writes: KeyedLock::new(),
            waiters: Waiters::load(store)?,
            failed_flights: Mutex::default(),
            mesh: mesh.clone(),
            records: records.clone(),
            store: store.clone(),
            stopping: stopping.clone(),
        })
    }

    /// Stores and gossips an advisory claim, or refreshes the one that it repeats.
    pub async fn announce(self: &Arc<Self>, wanted: Claim) -> Result<Claim> {
        let this = self.clone();
        run_to_completion(async move {
            let _writing = this.advisory_writes.lock(lock_key(&wanted.targets)).await;
            let claim = this.new_or_refreshed(wanted)?;
            this.records.commit(Batch::put(Record::Claim(claim.clone()))).await?;
            Ok(claim)
        })
        .await
    }

    /// Asks the leader for a new exclusive claim, without waiting in the queue.
    pub async fn acquire(&self, request: GrantRequest, timeout: Duration) -> Result<Outcome> {
        let flight = self.begin_flight(&request.claim.id);
        let outcome = self.mesh.claim(request, timeout).await?;
        flight.before_answering(&outcome)?;
        Ok(outcome)
    }

    /// The same for a task and its claim.
    pub async fn take_task(&self, request: TakeRequest, timeout: Duration) -> Result<Outcome> {
        let flight = self.begin_flight(&request.ask.claim.id);
        let outcome = self.mesh.take(request, timeout).await?;
        flight.before_answering(&outcome)?;
        Ok(outcome)
    }

    /// Ends claims of either mode.
    pub async fn release(self: &Arc<Self>, ids: Vec<ClaimId>, why: &str, timeout: Duration) -> Result<Released> {
        let mut exclusive = Vec::new();
        let mut advisory = Vec::new();
        for id in ids {
            match self.records.own(&Record::claim_key(&id)).as_deref() {
                Some(Record::Claim(claim)) => advisory.push(claim.clone()),
                _ => exclusive.push(id),
            }
        }

        // Side by side. After a wait for the disk, an exclusive claim might be someone's anew under the same id.
        let (withdrawn, released) =
            tokio::join!(self.withdraw(advisory, Refreshed::EndsToo), self.mesh.release(exclusive, why, timeout));
        withdrawn.and(released)
    }

    /// Ends claims for what `seen` says of them. One that is repeated meanwhile, perhaps by a new process, is kept.
    pub async fn release_as_seen(self: &Arc<Self>, seen: &Snapshot, ids: &[ClaimId], why: &str) -> Result<()> {
        let mut exclusive = Vec::new();
        let mut advisory = Vec::new();
        seen.view(None, |view| {
            for listed in ids.iter().filter_map(|id| view.board.claim(id)) {
                match listed.grant {
                    Some(grant) => exclusive.push(grant.clone()),
                    None => advisory.push(listed.claim.clone()),
                }
            }
        });

        let (withdrawn, released) = tokio::join!(
            self.withdraw(advisory, Refreshed::IsKept),
            self.mesh.release_unchanged(exclusive, why, Duration::ZERO)
        );
        withdrawn.and(released).map(drop)
    }

    async fn withdraw(self: &Arc<Self>, claims: Vec<Claim>, refreshed: Refreshed) -> Result<()> {
        if claims.is_empty() {
            return Ok(());
        }
        let this = self.clone();
        run_to_completion(async move {
            let locks: BTreeSet<_> = claims.iter().map(|claim| lock_key(&claim.targets)).collect();
            let mut writing = Vec::new();
            for lock in locks {
                writing.push(this.advisory_writes.lock(lock).await);
            }

            let bulletin = this.records.bulletin();
            let ends = |claim: &&Claim| refreshed == Refreshed::EndsToo || bulletin.claim(&claim.id) == Some(claim);
            let keys = claims.iter().filter(ends).map(|claim| Record::claim_key(&claim.id)).collect();
            this.records.commit(Batch::delete(keys)).await
        })
        .await
    }

    fn new_or_refreshed(&self, wanted: Claim) -> Result<Claim> {
        let bulletin = self.records.bulletin();
        if let Some(earlier) =
            bulletin.claims_over(&wanted.targets.first()).find(|earlier| earlier.is_repeated_by(&wanted))
        {
            return Ok(earlier.refreshed(&wanted));
        }
        if bulletin.claim_count() + self.mesh.ledger().grants().len() >= limits::LIVE_CLAIMS {
            return Err(refusals::denied(Denial::TooManyClaims));
        }
        Ok(wanted)
    }
}

/// The same for any two claims of which one repeats the other.
fn lock_key(targets: &Targets) -> String {
    let paths = targets.paths.iter().map(|path| path.key());
    let seats = targets.seats.iter().map(|seat| seat.key());
    paths.chain(seats).min().unwrap_or_default().to_owned()
}

/// Runs `work` on a task of its own, so that a client that hangs up cannot leave a record stored but not gossiped.
async fn run_to_completion<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(|_| refusals::node_stopping())?
}
