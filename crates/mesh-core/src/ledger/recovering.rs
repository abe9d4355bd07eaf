//! The ledger with which a new epoch starts, made from all that its one member still has.

use std::time::Duration;

use super::{Carry, Ledger, Profile};
use crate::claim::Claim;
use crate::ids::NodeId;
use crate::level;
use crate::time::WallTime;

/// What a node has to recover from.
pub struct Remains<'a> {
    pub local: &'a Ledger,
    pub backup: Option<&'a Ledger>,
    /// What it brought to its mesh and had yet to enter there.
    pub unentered: &'a Carry,
}

/// The node that starts the epoch.
pub struct Survivor {
    pub node: NodeId,
    pub profile: Profile,
    /// The epoch's random identity.
    pub origin: u64,
    pub at: WallTime,
}

pub struct Recovery {
    pub ledger: Ledger,
    /// What one of the remains had and the new ledger lacks, in words.
    pub dropped: Vec<String>,
    /// The survivor's void claims of which the new ledger's own events do not tell.
    pub untold: Vec<Claim>,
}

impl Remains<'_> {
    /// The ledger to build on, and the other one if that can hold anything more.
    ///
    /// A restore is no way back in time, so of two ledgers of one mesh the later is the base.
    fn base_and_other(&self) -> (&Ledger, Option<&Ledger>) {
        let Some(backup) = self.backup else { return (self.local, None) };
        let age = |ledger: &Ledger| (ledger.mesh.epoch, ledger.applied);
        let local_is_later = backup.mesh.id == self.local.mesh.id && age(self.local) >= age(backup);

        match local_is_later {
            true if self.local.shares_history_with(backup) => (self.local, None),
            true => (self.local, Some(backup)),
            false => (backup, Some(self.local)),
        }
    }

    /// A ledger with every number, task and note of the remains, and no exclusive claim.
    pub fn recover(&self, survivor: &Survivor) -> Recovery {
        let (base, other) = self.base_and_other();
        let epoch = base.mesh.epoch.max(self.local.mesh.epoch).saturating_add(1);
        let also_wait = other.map_or(Duration::ZERO, Ledger::longest_ttl);
        let mut ledger = base.recovered(epoch, survivor.node, survivor.profile.clone(), also_wait, survivor.at);

        let from_other = other.map(|other| other.salvage(&survivor.node));
        let mut dropped = Vec::new();
        for carry in from_other.iter().chain([self.unentered]) {
            ledger.reconcile_numbers(&carry.numbers);
            ledger.import_tasks(survivor.node, &carry.tasks, level::HIGHEST);
            dropped.extend(ledger.lacks(&carry.tasks));
        }
        ledger.unblocked.clear();

        let asks = self.local.carry(&survivor.node).claims.into_iter().chain(self.unentered.claims.clone());
        let untold = asks.map(|ask| ask.claim).filter(|claim| base.grants.get(&claim.id).is_none()).collect();
        Recovery { ledger: ledger.at_highest_level(survivor.origin), dropped, untold }
    }
}

impl Ledger {
    /// Every number and task, for `node` to bring to a later epoch. Other nodes' takes do not come along.
    pub fn salvage(&self, node: &NodeId) -> Carry {
        let mut copy = self.clone();
        copy.lose_tasks(|holder| holder != node);
        Carry { claims: Vec::new(), ..copy.carry(node) }
    }
}
