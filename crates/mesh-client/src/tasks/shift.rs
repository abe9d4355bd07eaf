//! What all workers of one repository share on one machine: their slots, a pause and the budget.
//!
//! Tasks' processes outlive their supervisor, so this lives in files. Slots are locks, which a crash frees.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use mesh_core::supervisor::{LimitMet, Pause};
use mesh_core::time::WallTime;
use serde::{Deserialize, Serialize};

use super::{Policy, job, unwritable};
use crate::{Client, Result};

/// In US dollars. No model answers for less.
const SMALLEST_ALLOWANCE: f64 = 0.01;

#[derive(Clone)]
pub(super) struct Shift {
    pub folder: PathBuf,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub pause: Option<Pause>,
    /// In US dollars, since the supervisor started.
    pub spent: f64,
    /// What the worker in each slot may still spend.
    allowances: BTreeMap<usize, f64>,
}

pub(super) enum Entry {
    Go(Pass),
    Paused(Pause),
    /// Every slot, or what is left of the budget, is in use.
    Busy,
    Halted(Halt),
}

/// Why no more workers are started.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Halt {
    /// With what was spent.
    OverBudget(f64),
    /// With the client's words.
    Account(String),
}

impl Halt {
    pub fn describe(&self) -> String {
        match self {
            Self::OverBudget(_) => "the supervisor's budget is spent".to_owned(),
            Self::Account(why) => format!("the agent's account cannot be used: {why}"),
        }
    }
}

/// Lets one worker or reviewer run.
pub(super) struct Pass {
    pub started: WallTime,
    /// Its share of the budget.
    pub allowance: Option<f64>,
    slot: usize,
    _locks: Vec<File>,
}

impl State {
    pub fn halt(&self, budget: Option<f64>) -> Option<Halt> {
        if budget.is_some_and(|budget| self.spent > 0.0 && budget - self.spent < SMALLEST_ALLOWANCE) {
            return Some(Halt::OverBudget(self.spent));
        }
        self.pause.as_ref().filter(|pause| pause.is_hopeless()).map(|pause| Halt::Account(pause.why.clone()))
    }
}

impl Shift {
    pub fn of(client: &Client) -> Result<Self> {
        Ok(Self { folder: client.home()?.path().join("tasks").join(client.caller()?.repo) })
    }

    pub fn state(&self) -> State {
        job::load_or_default(&self.folder.join("shift"))
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let lock = job::open_lock(&self.folder, "shift.lock")?;
        lock.lock().map_err(unwritable(&self.folder))?;

        let before = self.state();
        let mut state = before.clone();
        let result = change(&mut state)?;
        if state != before {
            job::save(&self.folder.join("shift"), &state)?;
        }
        Ok(result)
    }

    /// A supervisor starts, with a budget of its own.
    pub fn begin(&self, policy: &Policy) -> Result<()> {
        self.update(|state| {
            state.spent = 0.0;
            state.pause.take_if(|pause| policy.unpause || pause.is_hopeless());
            Ok(())
        })
    }

    /// With no number of `slots`, there is always one free.
    pub fn try_enter(&self, slots: Option<usize>, budget: Option<f64>) -> Result<Entry> {
        self.update(|state| {
            let now = mesh_os::wall_time();
            if let Some(halt) = state.halt(budget) {
                return Ok(Entry::Halted(halt));
            }

            let mut locks = Vec::new();
            if let Some(pause) = &state.pause {
                // After a pause one worker tries first, and holds this lock meanwhile.
                match job::try_lock(&self.folder, "first-after-pause")?.filter(|_| !pause.is_on(now)) {
                    Some(lock) => locks.push(lock),
                    None => return Ok(Entry::Paused(pause.clone())),
                }
            }

            let mut free = Vec::new();
            for slot in 0..slots.unwrap_or(0) {
                if let Some(lock) = job::try_lock(&self.folder, &format!("slot-{slot}"))? {
                    state.allowances.remove(&slot);
                    free.push((slot, lock));
                }
            }
            state.allowances.retain(|slot, _| Some(*slot) < slots);
            let unreserved = budget.map(|budget| budget - state.spent - state.allowances.values().sum::<f64>());
            let is_all_reserved =
                !state.allowances.is_empty() && unreserved.is_some_and(|left| left < SMALLEST_ALLOWANCE);
            if (slots.is_some() && free.is_empty()) || is_all_reserved {
                return Ok(Entry::Busy);
            }

            let allowance = unreserved.map(|left| (left / free.len().max(1) as f64).max(SMALLEST_ALLOWANCE));
            let (slot, lock) = free.into_iter().next().unzip();
            let slot = slot.unwrap_or_default();
            locks.extend(lock);
            state.allowances.extend(allowance.map(|allowance| (slot, allowance)));
            Ok(Entry::Go(Pass { started: now, allowance, slot, _locks: locks }))
        })
    }

    /// The model has answered a worker that started at `started`, so others may follow.
    pub fn got_through(&self, started: WallTime) -> Result<()> {
        self.update(|state| {
            state.pause.take_if(|pause| pause.is_ended_by(started));
            Ok(())
        })
    }

    /// Books what a run cost, and pauses all workers if it met a limit.
    pub fn leave(&self, pass: Pass, cost: f64, limit: Option<LimitMet>, policy: &Policy) -> Result<()> {
        self.update(|state| {
            state.spent += cost;
            state.allowances.remove(&pass.slot);
            if let Some(limit) = limit {
                let now = mesh_os::wall_time();
                state.pause = Some(Pause::after(state.pause.take(), limit, policy.first_backoff(), now));
            }
            Ok(())
        })
    }
}
