//! The holder's side of exclusive claims: this node's lease, and the claims that it is releasing.
//!
//! A claim stops counting as held here before its release is proposed, and the release is proposed only once nothing
//! runs under it. Each release names a request id, and ends the claim only if it was asked for before that request.
//! So a late release never ends a claim that was asked for again.

mod claiming;
mod pending;
mod releasing;
mod renewing;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use mesh_core::board::HolderState;
use mesh_core::ids::{ClaimId, RequestId};
use mesh_core::lease::HolderLease;
use mesh_core::time::Moment;
use parking_lot::{Mutex, RwLock};

pub(crate) use self::claiming::claim;
use self::pending::Pending;
pub(crate) use self::pending::{Reason, erase_pending};
pub use self::releasing::Released;
pub(crate) use self::releasing::{finish_releases, release, release_unchanged};
pub(crate) use self::renewing::renew_lease;
use crate::disk::Disk;

pub(crate) struct Holder {
    /// Copy-on-write, like the ledger. It is locked before `deferred`.
    holdings: RwLock<Arc<HolderState>>,
    /// Those of the releases in `holdings` that no caller waits for any more, with their reasons.
    deferred: Mutex<BTreeMap<ClaimId, Reason>>,
    /// What is on disk. It orders the writes, so that an older list never overwrites a newer.
    stored: tokio::sync::Mutex<Pending>,
}

impl Holder {
    pub fn load(disk: &dyn Disk, lease: HolderLease) -> io::Result<Self> {
        let pending = pending::load(disk)?;
        let releasing = pending.iter().map(|(id, (before, _))| (id.clone(), *before)).collect();
        let deferred = pending.iter().map(|(id, (_, reason))| (id.clone(), reason.clone())).collect();
        Ok(Self {
            holdings: RwLock::new(Arc::new(HolderState { lease, releasing })),
            deferred: Mutex::new(deferred),
            stored: pending.into(),
        })
    }

    pub fn holdings(&self) -> Arc<HolderState> {
        self.holdings.read().clone()
    }

    /// Extends the lease from when a renewal was `sent`. The replica must have applied that renewal.
    pub fn confirm_renewal(&self, sent: Moment) {
        Arc::make_mut(&mut self.holdings.write()).lease.confirm(sent);
    }

    pub fn renounce(&self) {
        Arc::make_mut(&mut self.holdings.write()).lease.renounce();
    }

    /// Stops counting each claim as held, as far as it was asked for before the request beside it.
    fn begin_release(&self, claims: &[(ClaimId, RequestId)]) {
        let mut holdings = self.holdings.write();
        let releasing = &mut Arc::make_mut(&mut holdings).releasing;
        for (id, before) in claims {
            let latest = releasing.entry(id.clone()).or_default();
            *latest = *before.max(latest);
        }
    }

    /// Forgets the release of `id`, unless it was begun after `request`. Returns whether it did.
    fn end_release(&self, id: &ClaimId, request: RequestId) -> bool {
        let mut holdings = self.holdings.write();
        let ends = holdings.releasing.get(id).is_some_and(|before| *before <= request);
        if ends {
            Arc::make_mut(&mut holdings).releasing.remove(id);
            self.deferred.lock().remove(id);
        }
        ends
    }

    /// Leaves the release of `id` to [`finish_releases`], unless it has ended meanwhile.
    fn defer_release(&self, id: &ClaimId, reason: &Reason) {
        let holdings = self.holdings.read();
        if holdings.releasing.contains_key(id) {
            self.deferred.lock().insert(id.clone(), reason.clone());
        }
    }

    fn pending(&self) -> Pending {
        let holdings = self.holdings.read();
        let deferred = self.deferred.lock();
        let with_request = |(id, reason): (&ClaimId, &Reason)| {
            let before = *holdings.releasing.get(id)?;
            Some((id.clone(), (before, reason.clone())))
        };
        deferred.iter().filter_map(with_request).collect()
    }

    /// Writes the deferred releases, if they have changed.
    async fn store_pending(&self, disk: &dyn Disk) -> io::Result<()> {
        let mut stored = self.stored.lock().await;
        let pending = self.pending();
        if pending != *stored {
            disk.commit(pending::store(&pending)).await?;
            *stored = pending;
        }
        Ok(())
    }
}

fn request_after(request: RequestId) -> RequestId {
    RequestId { seq: request.seq + 1, ..request }
}
