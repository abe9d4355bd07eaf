//! What must be true of the nodes' ledgers themselves.

use std::collections::BTreeMap;

use mesh_core::ids::MeshId;
use mesh_core::ledger::Ledger;

use super::{Broken, Promise};
use crate::simulation::machine::Machine;
use crate::simulation::world::World;

/// Ledgers that differ stay so, and a look at every step would find no more.
const CHECKED_EVERY_MS: u64 = 50;

#[derive(Default)]
pub struct Replicas {
    /// By mesh and number of entries.
    summaries: BTreeMap<(u64, u64), Summary>,
    /// Since when each machine has been seen in its present epoch.
    epochs: BTreeMap<usize, (MeshId, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Summary {
    events: u64,
    sum_of_fences: u64,
}

impl Replicas {
    pub fn check(&mut self, world: &World) -> Result<(), Broken> {
        if !world.now().is_multiple_of(CHECKED_EVERY_MS) {
            return Ok(());
        }
        for machine in &world.machines {
            let Some(ledger) = machine.ledger() else { continue };
            if self.epochs.get(&machine.index).is_none_or(|(mesh, _)| *mesh != ledger.mesh()) {
                self.epochs.insert(machine.index, (ledger.mesh(), world.now()));
            }
            let describe = || format!("n{} after {} entries", machine.index, ledger.applied());
            Promise::LevelIsUnderstood.require(ledger.level() <= machine.installed_level.get(), describe)?;

            if world.history.borrow().first_disaster.is_none() {
                let sum_of_fences = ledger.grants().iter().map(|grant| grant.fence).sum();
                let summary = Summary { events: ledger.event_count(), sum_of_fences };
                let first_seen = self.summaries.entry((ledger.mesh().id, ledger.applied())).or_insert(summary);
                Promise::OneLedger.require(*first_seen == summary, describe)?;
            }
        }
        Ok(())
    }

    /// Nothing is asked of a node that has started beside any fault, since its question may have been lost.
    pub fn check_may_grant(&self, machine: &Machine, mesh: MeshId, world: &World) -> Result<(), Broken> {
        let Some(started) = machine.started_at().filter(|started| *started > world.calm_from.get()) else {
            return Ok(());
        };
        let own = machine.inside(|inside| inside.is_sole_voter().then(|| inside.ledger())).flatten();
        let Some(own) = own.filter(|own| own.mesh() == mesh) else { return Ok(()) };

        let could_have_told = |peer: &&Machine| {
            let is_later = |(theirs, since): &(MeshId, u64)| supersedes(*theirs, mesh) && *since < started;
            let is_known = peer.inside(|inside| !inside.is_shut_out() && own.members().contains_key(&inside.me()));
            let was_up = peer.started_at().is_some_and(|since| since + 1_000 < started);
            was_up
                && peer.is_listening()
                && is_known == Some(true)
                && self.epochs.get(&peer.index).is_some_and(is_later)
        };
        world.machines.iter().find(could_have_told).map_or(Ok(()), |peer| {
            Err(Promise::SoleVoterAsksFirst.broken(format!("n{} granted beside n{}", machine.index, peer.index)))
        })
    }
}

fn supersedes(later: MeshId, earlier: MeshId) -> bool {
    later.id == earlier.id && later.epoch > earlier.epoch
}

/// Two nodes that list each other, and of which neither has stopped although one should have.
pub fn unsettled_fork(world: &World) -> Option<String> {
    let active = |machine: &Machine| Some((machine.inside(|inside| inside.me())?, machine.ledger_if_active()?));
    let sides: Vec<_> = world.machines.iter().filter(|machine| machine.is_listening()).filter_map(active).collect();
    let have_forked = |one: &Ledger, other: &Ledger| one.mesh() == other.mesh() && !one.shares_history_with(other);

    for (node, own) in &sides {
        for (peer, theirs) in sides.iter().filter(|(peer, _)| own.members().contains_key(peer)) {
            if supersedes(theirs.mesh(), own.mesh())
                || (theirs.members().contains_key(node) && have_forked(own, theirs))
            {
                return Some(format!("{} goes on beside {}", own.node_name(node), own.node_name(peer)));
            }
        }
    }
    None
}
