//! The two ends of a holder's lease. The holder counts from before the voters do, and stops sooner.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::ids::NodeId;
use crate::ledger::{Grant, Ledger};
use crate::time::Moment;

/// The share of a TTL that a holder trusts. The rest covers clocks that run at different rates.
pub const TRUSTED_SHARE: f64 = 0.9;

/// What a node knows about its own lease.
#[derive(Debug, Clone)]
pub struct HolderLease {
    trusted_share: f64,
    renewal_sent: Option<Moment>,
    is_renounced: bool,
}

impl HolderLease {
    pub fn new(trusted_share: f64) -> Self {
        Self { trusted_share, renewal_sent: None, is_renounced: false }
    }

    /// From now on nothing is held, whatever was confirmed. For a node that learns that it is out of its mesh.
    pub fn renounce(&mut self) {
        self.is_renounced = true;
    }

    pub fn is_renounced(&self) -> bool {
        self.is_renounced
    }

    /// Notes a committed renewal. The caller must have applied it, so that it knows what lapsed before.
    pub fn confirm(&mut self, sent: Moment) {
        self.renewal_sent = self.renewal_sent.max(Some(sent));
    }

    /// Until when this node's own `grant` is held, if it ever was.
    pub fn held_until(&self, grant: &Grant) -> Option<Moment> {
        let sent = self.renewal_sent.filter(|_| grant.is_granted() && !self.is_renounced)?;
        Some(sent + grant.ttl.mul_f64(self.trusted_share))
    }

    /// When `node` should renew next. A node with nothing to keep or regain never does.
    pub fn next_renewal(&self, ledger: &Ledger, node: &NodeId) -> Option<Moment> {
        let grants = ledger.grants();
        let lapsed_or_shortened =
            grants.unsettled(node).filter(|grant| grant.is_regainable() || grant.former_ttl.is_some());
        let pause = |grant: &Grant| if grant.is_regainable() { Duration::from_millis(250) } else { grant.ttl / 3 };
        let pause = grants.by_expiry(node).take(1).chain(lapsed_or_shortened).map(|grant| pause(grant)).min()?;
        Some(self.renewal_sent.map_or(Moment::default(), |sent| sent + pause))
    }
}

/// A lease whose time is up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Overdue {
    pub node: NodeId,
    pub renewal: u64,
    pub elapsed: Duration,
}

/// When one voter first saw each node's latest renewal. Every voter keeps its own, so elections extend nothing.
#[derive(Debug, Clone, Default)]
pub struct LeaseTimers(BTreeMap<NodeId, (u64, Moment)>);

impl LeaseTimers {
    /// The overdue leases, and when the next one falls due.
    pub fn review(&mut self, ledger: &Ledger, now: Moment) -> (Vec<Overdue>, Option<Moment>) {
        let mut overdue = Vec::new();
        let mut next = None::<Moment>;
        let earlier = std::mem::take(&mut self.0);
        for (node, renewal, ttl) in ledger.leases() {
            let seen = earlier.get(&node).filter(|(timed, _)| *timed == renewal).map_or(now, |(_, seen)| *seen);
            self.0.insert(node, (renewal, seen));
            if now >= seen + ttl {
                overdue.push(Overdue { node, renewal, elapsed: now.since(seen) });
            } else {
                next = Some(next.map_or(seen + ttl, |next| next.min(seen + ttl)));
            }
        }
        (overdue, next)
    }
}
