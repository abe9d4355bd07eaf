//! What a person does to the mesh, one thing at a time, whether or not it is wise.

mod commands;

use std::cell::Cell;
use std::rc::Rc;

use mesh_core::level;

pub use self::commands::all_tasks;
use super::connection::{Failure, Reply};
use super::edges::folder::Contents;
use super::faults;
use super::machine::Machine;
use super::setup::{one_in, pick};
use super::world::World;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    ToggleAnchor,
    /// Installs the latest meshctl, and restarts the node.
    Upgrade,
    Join,
    Leave,
    ForceLeave,
    Remove,
    /// Puts back the folders of one or two machines, from an earlier copy.
    PutBack,
    Recover,
    Restore,
    /// Stops a voter, recovers the mesh without it, and starts it again.
    Supersede,
}

impl Operation {
    pub const WITH_FIXED_MEMBERS: &[Self] = &[Self::ToggleAnchor, Self::Upgrade, Self::Upgrade];
    pub const WITH_CHANGING_MEMBERS: &[Self] =
        &[Self::Join, Self::Join, Self::Leave, Self::Leave, Self::Remove, Self::ToggleAnchor, Self::Upgrade];
    pub const WITH_OLD_COPIES: &[Self] = &[Self::PutBack, Self::PutBack, Self::Join, Self::ForceLeave];
    pub const WITH_RECOVERIES: &[Self] =
        &[Self::Recover, Self::Restore, Self::Supersede, Self::Join, Self::Join, Self::Join, Self::ForceLeave];
}

pub struct Operator {
    pub world: Rc<World>,
    /// The mesh that all machines are to be in. A machine that leaves it stays alone until it joins again.
    pub mesh: Cell<u64>,
    /// Every machine's folder, as it was at one moment.
    copies: Vec<Contents>,
    backup: Option<Vec<u8>>,
}

impl Operator {
    /// The first machine invites each of the others.
    pub async fn form_mesh(world: &Rc<World>) -> Self {
        world.until("the nodes have started", || world.machines.iter().all(|machine| machine.ledger().is_some())).await;
        let mesh = world.machines[0].ledger().unwrap().mesh().id;
        let mut operator = Self { world: world.clone(), mesh: mesh.into(), copies: Vec::new(), backup: None };

        for joiner in &world.machines[1..] {
            if joiner.index == 1 || one_in(6) {
                operator.copy_folders();
            }
            operator.join(joiner, &world.machines[0]).await.expect("a node joins a calm mesh");
        }
        operator
    }

    pub async fn work(&mut self) {
        while !self.world.setup.operations.is_empty() && self.world.rest(4_000).await {
            let operation = pick(&self.world.setup.operations);
            let outcome = self.perform(operation).await;
            let name =
                outcome.as_ref().map_or_else(Failure::name, |done| if done.is_some() { "done" } else { "skipped" });
            self.world.count(format_args!("operation {operation:?}: {name}"));
            self.world.trace(|| format!("operation {operation:?}: {outcome:?}\n{}", self.world.describe()));
        }
    }

    /// `None` if no machine is in a state for it.
    async fn perform(&mut self, operation: Operation) -> Reply<Option<()>> {
        let world = self.world.clone();
        let members: Vec<_> = world.machines.iter().filter(|machine| self.is_member(machine)).collect();
        let anyone = &world.machines[fastrand::usize(world.indexes())];
        let Some(member) = fastrand::choice(members.iter().copied()) else {
            let may_recover = world.history.borrow().may_need_recovery;
            return if may_recover { self.recover(anyone, None).await.map(Some) } else { Ok(None) };
        };
        world.trace(|| format!("operation {operation:?} begins, with member n{} or n{}", member.index, anyone.index));

        match operation {
            Operation::ToggleAnchor => self.set_anchor(member, fastrand::bool()).await?,
            Operation::Upgrade => {
                let outdated = world.machines.iter().filter(|machine| machine.installed_level.get() < level::HIGHEST);
                let Some(machine) = fastrand::choice(Vec::from_iter(outdated)) else { return Ok(None) };
                self.upgrade(machine);
            }
            Operation::Join => {
                let is_apart = |machine: &&Machine| !are_together(machine, member);
                let apart = Vec::from_iter(world.machines.iter().filter(is_apart));
                let Some(joiner) = fastrand::choice(apart) else { return Ok(None) };
                self.join(joiner, member).await?;
            }
            Operation::Leave | Operation::ForceLeave | Operation::Remove if members.len() < 2 || is_alone(member) => {
                return Ok(None);
            }
            Operation::Leave => self.leave(member, false).await?,
            Operation::ForceLeave => self.leave(member, true).await?,
            Operation::Remove => {
                let Some(name) = any_other_member(member) else { return Ok(None) };
                self.remove(member, name).await?;
            }
            Operation::PutBack => self.put_back(anyone).await,
            Operation::Recover => self.recover(member, None).await?,
            Operation::Restore => {
                if self.backup.is_none() || one_in(3) {
                    self.backup = Some(self.back_up(member).await?);
                    world.rest(4_000).await;
                }
                self.recover(anyone, self.backup.clone()).await?;
            }
            Operation::Supersede => return self.supersede(member).await,
        }
        Ok(Some(()))
    }

    /// Whether its node is up, in the mesh, and not shut out.
    pub fn is_member(&self, machine: &Machine) -> bool {
        machine.ledger_if_active().is_some_and(|ledger| ledger.mesh().id == self.mesh.get())
    }

    pub fn upgrade(&self, machine: &Machine) {
        machine.installed_level.set(level::HIGHEST);
        faults::shut_down(&self.world, machine);
    }

    fn copy_folders(&mut self) {
        self.copies = self.world.machines.iter().map(|machine| machine.drive.lock().contents.clone()).collect();
    }

    /// A node that nobody can correct at once goes on from its copy, and so the ledger can fork.
    async fn put_back(&mut self, anyone: &Machine) {
        let world = self.world.clone();
        if !one_in(4) {
            self.copy_folders();
            world.rest(4_000).await;
        }

        let first = world.leader().filter(|_| !one_in(3)).unwrap_or(anyone.index);
        let second = one_in(2).then_some(anyone.index);
        for index in second.into_iter().chain([first]) {
            world.trace(|| format!("the folder of n{index} is put back"));
            faults::cut_power(&world, &world.machines[index]);
            world.machines[index].drive.lock().put_back(self.copies[index].clone(), fastrand::bool());
            world.history.borrow_mut().put_back.insert(index);
        }
        world.history.borrow_mut().note_disaster();

        if !one_in(3) {
            let is_copy = |index| index == first || Some(index) == second;
            faults::cut(&world, fastrand::u64(2_000..7_000), |from, to| is_copy(from) != is_copy(to)).await;
        }
    }

    async fn supersede(&self, survivor: &Machine) -> Reply<Option<()>> {
        let world = &self.world;
        let Some(voter) = world.leader().filter(|leader| *leader != survivor.index) else { return Ok(None) };

        let voter = &world.machines[voter];
        faults::kill(world, voter);
        voter.kept_down.update(|count| count + 1);
        let recovered = self.recover(survivor, None).await;
        world.sleep(100).await;
        voter.kept_down.update(|count| count - 1);
        recovered.map(Some)
    }
}

/// Whether both are active, with one history, and each lists the other.
pub fn are_together(one: &Machine, other: &Machine) -> bool {
    let lists = |own: &Machine, peer: &Machine| {
        let ledger = own.ledger_if_active()?;
        let is_listed = ledger.members().contains_key(&peer.inside(|inside| inside.me())?);
        Some(is_listed && ledger.shares_history_with(&*peer.ledger()?))
    };
    lists(one, other) == Some(true) && lists(other, one) == Some(true)
}

fn is_alone(machine: &Machine) -> bool {
    machine.ledger().is_some_and(|ledger| ledger.members().len() == 1)
}

fn any_other_member(machine: &Machine) -> Option<String> {
    machine.inside(|inside| {
        let ledger = inside.ledger();
        let others = Vec::from_iter(ledger.members().keys().filter(|node| **node != inside.me()));
        fastrand::choice(others).map(|node| ledger.node_name(node))
    })?
}
