//! After the faults: making the machines one mesh again by the remedies of `docs/recovery.md`.
//!
//! A remedy is used only where something was done that calls for it. Otherwise the mesh must heal by itself.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::level;
use mesh_core::problem::Code;

use super::checks::Promise;
use super::checks::history::NEVER;
use super::checks::replicas::unsettled_fork;
use super::machine::Machine;
use super::operator::{Operator, are_together};
use super::world::LONGEST_WAIT_MS;
use crate::node::Node;

/// Two sides that have not shown a majority give up after 8 s. One may first have to settle with a third.
const FORK_SETTLED_WITHIN_MS: u64 = 25_000;
/// After this long without a leader, the operator takes the majority for gone.
const RECOVERS_AFTER_MS: u64 = 6_000;
const ROUND_MS: u64 = 250;

impl Operator {
    pub async fn mend(&self) {
        let world = &self.world;
        for machine in world.machines.iter().filter(|machine| machine.installed_level.get() < level::HIGHEST) {
            self.upgrade(machine);
        }
        let is_up = |machine: &Machine| machine.look(|node| !node.stopping.is_cancelled()) == Some(true);
        world.until("every node is up", || world.machines.iter().all(is_up)).await;
        // Without a notice of waking, a node takes a while to find that it did not sleep.
        let is_awake = |node: &Arc<Node>| node.membership.mesh().board(|board| !board.bulletin.is_asleep(&board.me));
        let all_are_awake = || world.machines.iter().all(|machine| machine.look(is_awake) != Some(false));
        world.until("every node knows that it is awake", all_are_awake).await;
        self.await_end_of_forks().await;

        let deadline = world.now() + LONGEST_WAIT_MS;
        let mut led_at = world.now();
        loop {
            world.machines.iter().for_each(|machine| self.check_shut_out_has_cause(machine));
            match self.led_member().await {
                Some(member) if self.gather_around(member).await => return,
                Some(_) => led_at = world.now(),
                None if world.history.borrow().may_need_recovery && world.now() > led_at + RECOVERS_AFTER_MS => {
                    self.recover_latest().await;
                    led_at = world.now();
                }
                None => {}
            }
            if world.now() > deadline {
                world.fail(Promise::Progress.broken("the machines did not become one mesh".into()));
            }
            world.sleep(ROUND_MS).await;
        }
    }

    async fn await_end_of_forks(&self) {
        let deadline = self.world.now() + FORK_SETTLED_WITHIN_MS;
        while let Some(fork) = unsettled_fork(&self.world) {
            self.world.require(Promise::ForkIsSeen.require(self.world.now() < deadline, || fork));
            self.world.sleep(ROUND_MS).await;
        }
    }

    fn check_shut_out_has_cause(&self, machine: &Machine) {
        let history = self.world.history.borrow();
        let has_cause = history.first_disaster.is_some() || history.has_moved(machine.index, 0, NEVER);
        let is_shut_out = machine.inside(|inside| inside.is_shut_out()) == Some(true);
        let describe = || format!("n{} is shut out", machine.index);
        self.world.require(Promise::FailureChangesNothing.require(has_cause || !is_shut_out, describe));
    }

    /// A member of the latest epoch for which a leader answers. The inviter is then never the one that is behind.
    async fn led_member(&self) -> Option<&Machine> {
        let epoch_of = |machine: &Machine| machine.ledger().map(|ledger| ledger.mesh().epoch);
        let members: Vec<_> = self.world.machines.iter().filter(|machine| self.is_member(machine)).collect();
        let latest = members.iter().map(|machine| epoch_of(machine)).max()?;

        let is_led = |machine: &Machine| machine.inside(|inside| inside.is_current()) == Some(true);
        let member = members.into_iter().find(|machine| epoch_of(machine) == latest && is_led(machine))?;
        let synced = member.ask_ledger(|inside| async move { inside.sync(Duration::from_secs(1)).await });
        matches!(synced.await, Ok(Ok(()))).then_some(member)
    }

    async fn recover_latest(&self) {
        let progress = |machine: &&Machine| {
            machine.ledger().map(|ledger| (ledger.mesh().id == self.mesh.get(), ledger.mesh().epoch, ledger.applied()))
        };
        let latest = self.world.machines.iter().max_by_key(progress).unwrap();
        // Every machine may have left the first mesh, or been put back to before it.
        latest.ledger().inspect(|ledger| self.mesh.set(ledger.mesh().id));
        let recovered = self.recover(latest, None).await;
        self.world.trace(|| format!("mending: n{} recovers: {recovered:?}", latest.index));
    }

    /// Returns whether there was nothing left to do.
    async fn gather_around(&self, member: &Machine) -> bool {
        let world = &self.world;
        let apart: Vec<_> = world.machines.iter().filter(|machine| !are_together(machine, member)).collect();
        for machine in apart.iter().filter(|machine| machine.index != member.index) {
            let joined = self.join(machine, member).await;
            world.trace(|| {
                format!("mending: n{} joins n{}: {joined:?}\n{}", machine.index, member.index, world.describe())
            });
            match joined {
                Err(failure) if failure.is(Code::InAMesh) => drop(self.leave(machine, true).await),
                // A node that was still starting when it was upgraded runs at level 1, and is refused in these words.
                Err(failure) if failure.is(Code::BadInvite) => self.upgrade(machine),
                _ => {}
            }
        }

        // A node that left by force is still listed, under a key that no machine has any more.
        let Some(ledger) = member.ledger() else { return false };
        let keys: Vec<_> = world.machines.iter().filter_map(|machine| machine.inside(|inside| inside.me())).collect();
        let stale: Vec<_> = ledger.members().keys().filter(|node| !keys.contains(node)).collect();
        for node in stale.iter().filter(|_| keys.len() == world.machines.len()) {
            let removed = self.remove_name(member, ledger.node_name(node)).await;
            world.trace(|| format!("mending: {} is removed: {removed:?}", ledger.node_name(node)));
        }
        apart.is_empty() && stale.is_empty() && ledger.members().values().all(|member| !member.leaving)
    }
}
