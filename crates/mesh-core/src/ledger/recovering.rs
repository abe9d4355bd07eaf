//! Builds the first ledger of a new epoch from the local ledger and a backup. No number, task or note that either holds
//! may be dropped without a report.

use std::time::Duration;

use super::{Import, Ledger, Profile};
use crate::claim::Claim;
use crate::ids::NodeId;
use crate::level;
use crate::time::WallTime;

/// What a node has to recover from.
pub struct RecoverySources<'a> {
    pub local: &'a Ledger,
    pub backup: Option<&'a Ledger>,
    /// What the node brought along when it joined, and had not yet imported into the ledger.
    pub unentered: &'a Import,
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
    /// A description of each thing that a source had and the new ledger lacks.
    pub dropped: Vec<String>,
    /// The survivor's voided claims for which the new ledger has no event. The node must report these itself.
    pub untold: Vec<Claim>,
}

impl RecoverySources<'_> {
    /// The ledger to build on, and the other one if it may hold something that the first lacks.
    ///
    /// A restore must not roll anything back, so of two ledgers of one mesh the later is the base.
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

    /// A ledger with every number, task and note of the sources, and no exclusive claim.
    pub fn recover(&self, survivor: &Survivor) -> Recovery {
        let (base, other) = self.base_and_other();
        let epoch = base.mesh.epoch.max(self.local.mesh.epoch).saturating_add(1);
        let also_wait = other.map_or(Duration::ZERO, Ledger::longest_ttl);
        let mut ledger = base.recovered(epoch, survivor.node, survivor.profile.clone(), also_wait, survivor.at);

        let from_other = other.map(|other| other.salvage(&survivor.node));
        let mut dropped = Vec::new();
        for import in from_other.iter().chain([self.unentered]) {
            ledger.reconcile_numbers(&import.numbers);
            ledger.import_tasks(survivor.node, &import.tasks, level::HIGHEST);
            dropped.extend(ledger.lacks(&import.tasks));
        }
        ledger.unblocked.clear();

        let asks = self.local.export(&survivor.node).claims.into_iter().chain(self.unentered.claims.clone());
        let untold = asks.map(|ask| ask.claim).filter(|claim| base.grants.get(&claim.id).is_none()).collect();
        Recovery { ledger: ledger.at_highest_level(survivor.origin), dropped, untold }
    }
}

impl Ledger {
    /// Every number and task, for `node` to import into a later epoch. Tasks taken on other nodes become lost.
    pub fn salvage(&self, node: &NodeId) -> Import {
        let mut copy = self.clone();
        copy.lose_tasks(|holder| holder != node);
        Import { claims: Vec::new(), ..copy.export(node) }
    }
}
