//! What was asked and answered, in one order, and what was done that excuses an answer being undone.

use std::collections::{BTreeMap, BTreeSet};

use super::claims::ClaimHistory;
use super::linearizable::Observed;
use super::numbers::NumberAsked;
use super::tasks::TaskHistory;

/// A place in the order of all beginnings and ends.
pub type Tick = i64;
/// The end of what never ended.
pub const NEVER: Tick = Tick::MAX;

#[derive(Default)]
pub struct History {
    last_tick: Tick,
    pub claims: ClaimHistory,
    pub numbers: Vec<NumberAsked>,
    pub tasks: TaskHistory,
    pub observed: Vec<Observed>,
    /// The text of each message that was accepted and that nobody has read yet, with its two machines.
    pub unread: BTreeMap<String, [usize; 2]>,
    /// When a folder was first put back or a mesh recovered. From then on the ledger may have two histories.
    pub first_disaster: Option<Tick>,
    /// A node has left without telling its mesh, or there was a disaster, so a majority may be gone for good.
    pub may_need_recovery: bool,
    pub put_back: BTreeSet<usize>,
    pub recovered: BTreeSet<usize>,
    /// When each machine last began a `leave`.
    pub last_leave: BTreeMap<usize, Tick>,
    moves: Vec<Move>,
    /// When each machine last had cause to lose what only its own copy of the ledger held.
    may_forget: BTreeMap<usize, Tick>,
    power_cuts: BTreeMap<usize, Tick>,
}

/// A time in which a node may have joined, left or been removed, which can end its claims and its takes.
struct Move {
    machine: usize,
    began: Tick,
    ended: Tick,
}

impl History {
    pub fn tick(&mut self) -> Tick {
        self.last_tick += 1;
        self.last_tick
    }

    pub fn note_disaster(&mut self) {
        let now = self.tick();
        self.first_disaster.get_or_insert(now);
        self.may_need_recovery = true;
    }

    pub fn note_may_forget(&mut self, machine: usize) {
        let now = self.tick();
        self.may_forget.insert(machine, now);
    }

    pub fn note_power_cut(&mut self, machine: usize) {
        self.note_may_forget(machine);
        self.power_cuts.insert(machine, self.last_tick);
    }

    /// Until [`Self::end_move`], it counts as going on for ever, as it must if its outcome is unknown.
    pub fn begin_move(&mut self, machine: usize) {
        let began = self.tick();
        self.moves.push(Move { machine, began, ended: NEVER });
    }

    pub fn end_move(&mut self) {
        self.moves.last_mut().expect("a move has begun").ended = self.tick();
    }

    /// The command failed and did not say that it had changed anything, so it excuses nothing.
    pub fn cancel_move(&mut self) {
        self.moves.pop();
    }

    pub fn has_moved(&self, machine: usize, from: Tick, to: Tick) -> bool {
        self.moves.iter().any(|moved| moved.machine == machine && moved.began <= to && from <= moved.ended)
    }

    pub fn lost_power_since(&self, machine: usize, since: Tick) -> bool {
        self.power_cuts.get(&machine).is_some_and(|cut| *cut > since)
    }

    /// Whether what `machine` asked for at `since` may be gone. After a disaster only its own copy can vouch for it.
    pub fn may_be_forgotten(&self, machine: usize, since: Tick) -> bool {
        self.first_disaster.is_some() && self.was_interrupted_since(machine, since)
    }

    /// Whether its node has been killed or stopped, or has left its mesh.
    pub fn was_interrupted_since(&self, machine: usize, since: Tick) -> bool {
        self.may_forget.get(&machine).is_some_and(|forgot| *forgot > since)
    }
}
