//! What goes wrong by itself, and how it ends.

use std::rc::Rc;

use super::edges::packets::Weather;
use super::machine::{Halt, Machine};
use super::setup::{one_in, pick};
use super::world::World;
use crate::edges::SleepNotice;

/// How long the system waits for a node before it sleeps anyway.
const LONGEST_DELAY_MS: u64 = 2_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Isolate,
    Partition,
    OneWayCut,
    ScatteredCuts,
    Storm,
    KillNode,
    PowerCut,
    PowerCutEverywhere,
    /// `down`, and then `up`.
    Shutdown,
    Freeze,
    /// With no notice.
    Suspend,
    /// With notices that may come late or twice, and a link that may drop during the hand-over.
    CloseLid,
    StallDisk,
    FillDisk,
    /// The node can check no process.
    UnknownProcesses,
}

impl Fault {
    pub const USUAL: &[Self] = &[
        Self::Isolate,
        Self::Isolate,
        Self::Isolate,
        Self::Partition,
        Self::OneWayCut,
        Self::ScatteredCuts,
        Self::Storm,
        Self::Storm,
        Self::KillNode,
        Self::KillNode,
        Self::PowerCut,
        Self::PowerCutEverywhere,
        Self::Shutdown,
        Self::Freeze,
        Self::Suspend,
        Self::CloseLid,
        Self::CloseLid,
        Self::StallDisk,
        Self::FillDisk,
        Self::UnknownProcesses,
    ];

    /// Strikes `victim`, and returns once it is over.
    pub async fn strike(self, world: &World, victim: usize, lasts_ms: u64) {
        world.trace(|| format!("fault {self:?} on n{victim} for {lasts_ms} ms\n{}", world.describe()));
        world.count(format_args!("fault {self:?}"));
        world.expect_trouble_for(lasts_ms);

        let machine = &world.machines[victim];
        let sides = fastrand::u8(..);
        let switch = async |set: &dyn Fn(bool)| {
            set(true);
            world.sleep(lasts_ms).await;
            set(false);
        };
        match self {
            Self::Isolate => cut(world, lasts_ms, |from, to| from == victim || to == victim).await,
            Self::Partition => cut(world, lasts_ms, |from, to| (sides >> from ^ sides >> to) & 1 == 1).await,
            Self::OneWayCut => cut(world, lasts_ms, |from, to| victim == if sides & 1 == 1 { from } else { to }).await,
            Self::ScatteredCuts => cut(world, lasts_ms, |_, _| one_in(3)).await,
            Self::Storm => {
                switch(&|on| world.wires.borrow_mut().weather = if on { storm() } else { Weather::default() }).await;
            }
            Self::KillNode => keep_down(world, &[machine], lasts_ms, kill).await,
            Self::PowerCut => keep_down(world, &[machine], lasts_ms, cut_power).await,
            Self::PowerCutEverywhere => keep_down(world, &Vec::from_iter(&world.machines), lasts_ms, cut_power).await,
            Self::Shutdown => keep_down(world, &[machine], lasts_ms, shut_down).await,
            Self::Freeze => switch(&|on| halt(machine, on.then_some(Halt::Frozen))).await,
            Self::Suspend => switch(&|on| halt(machine, on.then_some(Halt::Suspended))).await,
            Self::CloseLid => close_lid(world, machine, lasts_ms).await,
            Self::StallDisk => switch(&|on| machine.drive.lock().is_stalled = on).await,
            Self::FillDisk => switch(&|on| machine.drive.lock().is_full = on).await,
            Self::UnknownProcesses => switch(&|on| machine.processes.set_blind(on)).await,
        }
    }
}

/// Faults overlap, and half of them strike the leader.
pub async fn keep_striking(world: Rc<World>, until: u64) {
    while !world.setup.faults.is_empty() && world.rest(4_000).await && world.now() < until {
        let fault = pick(&world.setup.faults);
        let victim = world.leader().filter(|_| fastrand::bool()).unwrap_or_else(|| fastrand::usize(world.indexes()));
        let lasts_ms = fastrand::u64(50..6_000).min(until - world.now());
        world.spawn(async move |world| fault.strike(&world, victim, lasts_ms).await);
    }
}

pub async fn cut(world: &World, lasts_ms: u64, is_cut: impl Fn(usize, usize) -> bool) {
    let all = world.indexes().flat_map(|from| world.indexes().map(move |to| (from, to)));
    let links: Vec<_> = all.filter(|(from, to)| from != to && is_cut(*from, *to)).collect();

    world.expect_trouble_for(lasts_ms);
    world.wires.borrow_mut().cuts.extend(&links);
    world.sleep(lasts_ms).await;
    world.wires.borrow_mut().cuts.retain(|link| !links.contains(link));
}

async fn close_lid(world: &World, machine: &Machine, lasts_ms: u64) {
    let ends = world.now() + lasts_ms;
    let left = || ends.saturating_sub(world.now());
    let is_late = one_in(5);
    if !is_late {
        (0..pick(&[1, 1, 2])).for_each(|_| machine.tell(SleepNotice::Sleep));
    }

    let drop_link = async {
        if fastrand::bool() {
            world.sleep(fastrand::u64(..80).min(left())).await;
            cut(world, left(), |from, to| from == machine.index || to == machine.index).await;
        }
    };
    let suspend = async {
        let stops_waiting = (world.now() + LONGEST_DELAY_MS).min(ends);
        while !is_late && machine.delays_sleep() && world.now() < stops_waiting {
            world.sleep(10).await;
        }
        halt(machine, Some(Halt::Suspended));
        world.sleep(left()).await;
        halt(machine, None);
    };
    futures_util::future::join(drop_link, suspend).await;

    if is_late {
        machine.tell(SleepNotice::Sleep);
        world.sleep(fastrand::u64(..60)).await;
    }
    (0..pick(&[0, 1, 1, 1, 2])).for_each(|_| machine.tell(SleepNotice::Wake));
}

fn storm() -> Weather {
    Weather {
        delay_ms: 0..fastrand::u64(20..200),
        lost: fastrand::f64() * 0.2,
        repeated: fastrand::f64() * 0.2,
        straggling: fastrand::f64() * 0.1,
    }
}

/// A machine that is halted already stays so in the same way.
fn halt(machine: &Machine, halt: Option<Halt>) {
    machine.halt.set(halt.map(|halt| machine.halt.get().unwrap_or(halt)));
}

async fn keep_down(world: &World, machines: &[&Machine], lasts_ms: u64, stop: impl Fn(&World, &Machine)) {
    for machine in machines {
        stop(world, machine);
        machine.kept_down.update(|count| count + 1);
    }
    world.sleep(lasts_ms).await;
    for machine in machines {
        machine.kept_down.update(|count| count - 1);
    }
}

pub fn kill(world: &World, machine: &Machine) {
    world.history.borrow_mut().note_may_forget(machine.index);
    machine.kill_node();
}

pub fn cut_power(world: &World, machine: &Machine) {
    world.history.borrow_mut().note_power_cut(machine.index);
    machine.lose_power();
}

/// The node stops in its own time.
pub fn shut_down(world: &World, machine: &Machine) {
    world.history.borrow_mut().note_may_forget(machine.index);
    machine.look(|node| node.stopping.cancel());
}
