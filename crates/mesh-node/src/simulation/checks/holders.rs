//! Who has reason to act as a holder just now: a client whose lease runs, or a command that runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use mesh_core::ids::{ClaimId, MeshId};
use mesh_core::ledger::Grant;
use mesh_core::target::any_overlap;
use mesh_core::time::Moment;

use super::{Broken, Promise};
use crate::simulation::world::World;

/// A node leaves a command to its warden for 6 s, by a clock that may be slow, and then kills it.
const COMMAND_STOPPED_WITHIN_MS: u64 = 7_000;
/// Clients hear of a change in the step after it.
const HOLDER_TOLD_WITHIN_MS: u64 = 100;

#[derive(Clone)]
pub struct Holder {
    pub machine: usize,
    pub mesh: MeshId,
    pub grant: Arc<Grant>,
    pub evidence: Evidence,
}

#[derive(Clone, Copy)]
pub enum Evidence {
    /// Its node's last word was "held", until this moment on its own clock.
    Lease(Moment),
    /// Its command is in the process table, in the group of this warden.
    Command(u32),
}

#[derive(Default)]
pub struct Holders {
    present: BTreeMap<(usize, ClaimId), Holder>,
    /// An overlap can begin only when a holder does, or its lease is extended.
    unchecked: Vec<Holder>,
    /// One for each fence that was ever held.
    pub ever: Vec<Holder>,
    /// Since when each node has known that it is shut out, and has been able to act on that.
    shut_out_since: BTreeMap<usize, u64>,
}

impl Holder {
    fn is_active(&self, world: &World) -> bool {
        let machine = &world.machines[self.machine];
        let now = machine.clock(world.now());
        match self.evidence {
            Evidence::Lease(until) => now < until,
            // Once its warden is killed, only a node in good order can stop a command, so nothing more is promised.
            Evidence::Command(warden) => machine.processes.deadline(warden).is_some_and(|due| now < due.kill_at),
        }
    }

    /// Judged without the ledger's index or its idea of a holder.
    fn is_rival_of(&self, other: &Self) -> bool {
        let ours = &self.grant.claim;
        let theirs = &other.grant.claim;
        let overlap = ours.targets.seats.iter().any(|seat| theirs.targets.seats.contains(seat))
            || any_overlap(&ours.targets.paths, &theirs.targets.paths);
        let are_two = ours.owner.session != theirs.owner.session || (ours.run.is_some() && theirs.run.is_some());
        self.mesh == other.mesh && overlap && are_two && !self.is_same_grant(other)
    }

    fn is_same_grant(&self, other: &Self) -> bool {
        self.grant.id() == other.grant.id() && self.grant.fence == other.grant.fence
    }

    /// Two holders are admitted only across a fork, or beside a folder that has forgotten what it granted.
    fn may_be_apart_from(&self, other: &Self, world: &World) -> bool {
        let history = world.history.borrow();
        let ledger_of = |holder: &Self| {
            let ledger = world.machines[holder.machine].ledger()?;
            // Two survivors that each recover are two meshes under one name and epoch.
            let was_voided =
                history.recovered.contains(&holder.machine) && ledger.grants().get(holder.grant.id()).is_none();
            let has_forgotten = was_voided || history.put_back.contains(&holder.machine);
            (ledger.mesh() == holder.mesh && !has_forgotten).then_some(ledger)
        };
        let share_history = || Some(ledger_of(self)?.shares_history_with(&*ledger_of(other)?));
        history.first_disaster.is_some() && share_history() != Some(true)
    }

    fn describe(&self) -> String {
        let claim = &self.grant.claim;
        let what = if matches!(self.evidence, Evidence::Command(_)) { "a command under" } else { "claim" };
        let targets = claim.targets.summary();
        format!("{what} {} of {} ({targets}, fence {})", claim.id, claim.owner.session.name, self.grant.fence)
    }
}

impl Holders {
    pub fn insert(&mut self, holder: Holder) {
        self.present.insert((holder.machine, holder.grant.id().clone()), holder.clone());
        self.unchecked.push(holder);
    }

    pub fn remove(&mut self, machine: usize, claim: &ClaimId) {
        self.present.remove(&(machine, claim.clone()));
        self.unchecked.retain(|holder| holder.machine != machine || holder.grant.id() != claim);
    }

    /// For a waiter that was granted in another mesh than the one it queued in. It must not get past those holders.
    pub fn check_alone(&self, holder: &Holder, world: &World) -> Result<(), Broken> {
        let rival = self.present.values().find(|other| {
            holder.is_rival_of(other) && other.is_active(world) && !holder.may_be_apart_from(other, world)
        });
        rival.map_or(Ok(()), |rival| {
            Err(Promise::OneHolder.broken(format!("{} and {}", holder.describe(), rival.describe())))
        })
    }

    pub fn check(&mut self, world: &World) -> Result<(), Broken> {
        for holder in std::mem::take(&mut self.unchecked) {
            if holder.is_active(world) {
                self.check_alone(&holder, world)?;
                self.check_fence(holder, world)?;
            }
        }
        if world.now().is_multiple_of(100) {
            world.indexes().try_for_each(|machine| self.check_shut_out(machine, world))?;
        }
        Ok(())
    }

    fn check_fence(&mut self, holder: Holder, world: &World) -> Result<(), Broken> {
        let outranks = |earlier: &&Holder| earlier.grant.fence >= holder.grant.fence && holder.is_rival_of(earlier);
        if world.history.borrow().first_disaster.is_none()
            && let Some(earlier) = self.ever.iter().find(outranks)
        {
            return Err(Promise::FencesGrow.broken(format!("{} after {}", holder.describe(), earlier.describe())));
        }
        if !self.ever.iter().rev().any(|earlier| earlier.is_same_grant(&holder)) {
            self.ever.push(holder);
        }
        Ok(())
    }

    fn check_shut_out(&mut self, index: usize, world: &World) -> Result<(), Broken> {
        let machine = &world.machines[index];
        let can_act = machine.halt.get().is_none() && !machine.processes.is_blind();
        if !can_act || machine.inside(|inside| inside.is_shut_out()) != Some(true) {
            self.shut_out_since.remove(&index);
            return Ok(());
        }

        let known_for = world.now() - *self.shut_out_since.entry(index).or_insert(world.now());
        for holder in self.present.values().filter(|holder| holder.machine == index && holder.is_active(world)) {
            let (promise, allowed) = match holder.evidence {
                Evidence::Lease(_) => (Promise::ShutOutHoldsNothing, HOLDER_TOLD_WITHIN_MS),
                Evidence::Command(_) => (Promise::ShutOutStopsCommands, COMMAND_STOPPED_WITHIN_MS),
            };
            promise.require(known_for < allowed, || format!("{}, after {known_for} ms", holder.describe()))?;
        }
        Ok(())
    }
}
