//! Numbers this node's requests, and tracks which of them somebody still waits for.
//!
//! Ids only grow. The ledger keeps the answers of the open ones, so a retry applies once and an abandoned request
//! that arrives late does not apply at all.

use std::collections::BTreeSet;

use mesh_core::ids::RequestId;
use parking_lot::Mutex;

pub(crate) struct Requests(Mutex<State>);

struct State {
    next: RequestId,
    open: BTreeSet<RequestId>,
}

/// Keeps a request open until it is dropped.
pub(crate) struct OpenRequest<'a> {
    requests: &'a Requests,
    pub id: RequestId,
}

impl Requests {
    pub fn new(boot: u64) -> Self {
        Self(Mutex::new(State { next: RequestId { boot, seq: 1 }, open: BTreeSet::new() }))
    }

    pub fn open(&self) -> OpenRequest<'_> {
        let mut state = self.0.lock();
        let id = state.next;
        state.next.seq += 1;
        state.open.insert(id);
        OpenRequest { requests: self, id }
    }

    /// Above every request made so far.
    pub fn next_id(&self) -> RequestId {
        self.0.lock().next
    }

    /// Every request below this is answered or given up.
    pub fn settled(&self) -> RequestId {
        let state = self.0.lock();
        state.open.first().copied().unwrap_or(state.next)
    }

    /// Makes later ids greater than any from `boot`.
    pub fn skip_past(&self, boot: u64) {
        let mut state = self.0.lock();
        state.next.boot = state.next.boot.max(boot.saturating_add(1));
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.requests.0.lock().open.remove(&self.id);
    }
}
