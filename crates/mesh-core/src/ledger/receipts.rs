//! Deduplicates requests: a retried one applies once, and one that its node has stopped waiting for not at all.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Denial, Outcome, Request};

/// The answers that one node may still be waiting for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Receipts {
    boot: u64,
    settled: u64,
    outcomes: OrdMap<u64, Arc<Outcome>>,
}

impl Receipts {
    /// The answer to give without executing `request`, if there is one.
    pub(super) fn open(&mut self, request: &Request) -> Option<Outcome> {
        if request.id.boot > self.boot {
            *self = Self { boot: request.id.boot, ..Self::default() };
        }
        if request.id.boot < self.boot || request.id.seq < self.settled {
            return Some(Outcome::Denied(Denial::Outdated { boot: self.boot }));
        }
        if request.settled > self.settled {
            self.settled = request.settled;
            while let Some(&(oldest, _)) = self.outcomes.get_min()
                && oldest < request.settled
            {
                self.outcomes.remove(&oldest);
            }
        }
        self.outcomes.get(&request.id.seq).map(|outcome| Outcome::clone(outcome))
    }

    pub(super) fn close(&mut self, request: &Request, outcome: &Outcome) {
        self.outcomes.insert(request.id.seq, Arc::new(outcome.clone()));
    }
}
