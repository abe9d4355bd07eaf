//! Entering what a node brought from its former ledger into its new one, and naming whatever did not fit.
//!
//! It is stored with the new ledger and forgotten only once all its batches have committed. Until then the node grants nothing.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::carryover::{Carryover, Departure};
use mesh_core::event::Event;
use mesh_core::ledger::{Command, DuplicateNumber, Grant, Import, Ledger, Outcome};
use mesh_core::problem::{Code, Problem};
use parking_lot::Mutex;

use super::Mesh;
use super::incarnation::Incarnation;
use crate::changes::Topic;
use crate::{Result, refusals};

/// A warning names this many dropped things. The history names them all.
const NAMED_IN_WARNING: usize = 10;

pub(super) struct PendingImport {
    import: Mutex<Option<Import>>,
    batches: Mutex<VecDeque<Import>>,
    batch_count: usize,
    /// Held while it is being proposed.
    proposing: tokio::sync::Mutex<()>,
    result: Mutex<Imported>,
}

/// What the ledger made of an import.
#[derive(Default)]
pub(super) struct Imported {
    pub lost: Vec<Arc<Grant>>,
    pub repeated: Vec<String>,
    pub dropped: Vec<String>,
}

impl PendingImport {
    pub fn new(import: Option<Import>) -> Self {
        let batches: VecDeque<_> = import.iter().flat_map(Import::batches).collect();
        Self {
            import: Mutex::new(import),
            batch_count: batches.len(),
            batches: Mutex::new(batches),
            proposing: tokio::sync::Mutex::default(),
            result: Mutex::default(),
        }
    }

    /// How many batches have been entered, and how many there are, while some are left.
    pub fn progress(&self) -> Option<(usize, usize)> {
        let left = self.batches.lock().len();
        (left > 0).then_some((self.batch_count - left, self.batch_count))
    }

    pub fn is_pending(&self) -> bool {
        self.import.lock().is_some()
    }

    /// What has not been entered, once any attempt to enter it has ended.
    pub async fn remainder(&self) -> Import {
        let _proposing = self.proposing.lock().await;
        self.import.lock().clone().unwrap_or_default()
    }

    pub fn take_result(&self) -> Imported {
        std::mem::take(&mut self.result.lock())
    }
}

impl Incarnation {
    /// All that it has of its ledger, with what was acknowledged just before a crash.
    pub fn whole_ledger(&self) -> Result<Ledger> {
        self.ledger.with_whole_log().map_err(|error| self.base.store.unreadable(error))
    }

    /// What comes along from `whole_ledger` to `destination`, or with none to a new mesh of one.
    pub fn carryover(&self, whole_ledger: &Ledger, unentered: Import, destination: Option<&Ledger>) -> Carryover {
        let departure = Departure {
            node: self.me,
            ledger: whole_ledger,
            holdings: &self.ledger.snapshot().holdings,
            unentered,
            was_alone: self.is_alone(),
            claims_are_void: self.has_void_claims(),
        };
        #[cfg(test)]
        if crate::planted::Bug::JoinDropsTasks.is_planted() {
            let mut carryover = departure.carryover(destination);
            carryover.import.tasks.clear();
            return carryover;
        }
        departure.carryover(destination)
    }
}

impl Mesh {
    /// Enters what this node brought along, if it has not yet. It fails once `timeout` has passed with no progress.
    pub(super) async fn import_pending(&self, timeout: Duration) -> Result<()> {
        let incarnation = self.incarnation();
        let pending = &incarnation.import;
        if !pending.is_pending() {
            return Ok(());
        }
        // Whoever has the lock gives up in the same way.
        let _proposing = pending.proposing.lock().await;
        let Some(import) = pending.import.lock().clone() else { return Ok(()) };

        let next_batch = || pending.batches.lock().front().cloned();
        while let Some(batch) = next_batch() {
            // It is safe to repeat, so no answer is no more than a missing leader.
            let answer = incarnation.ledger.propose_large(Command::Import(Box::new(batch)), timeout).await;
            let (lost, repeated) = match answer.map_err(|_| self.no_leader())? {
                Outcome::Imported { lost, repeated } => (lost, repeated),
                Outcome::Denied(denial) => return Err(refusals::denied(denial)),
                other => return Err(refusals::unexpected(&other)),
            };
            pending.batches.lock().pop_front();
            let mut result = pending.result.lock();
            result.lost.extend(lost);
            result.repeated.extend(repeated);
        }
        let dropped = incarnation.ledger.ledger().lacks(&import.tasks);
        self.record_dropped(&dropped);
        pending.result.lock().dropped = dropped;

        incarnation.ledger.forget_carry().await.map_err(|error| self.base.store.unwritable(error))?;
        *pending.import.lock() = None;
        self.publish(Topic::Ledger);
        Ok(())
    }

    /// For a request that could not wait until all was entered.
    pub(super) fn still_importing(&self) -> Problem {
        match self.incarnation().import.progress().filter(|_| self.is_current()) {
            Some((done, total)) if total > 1 => {
                let message = format!("what this node brought is still being entered: {done} of {total} batches");
                Problem::of(Code::NoLeader, message, "try again when `meshctl board` is complete")
            }
            _ => self.no_leader(),
        }
    }

    /// Tells the holders of numbers that were given twice, where no ledger will.
    pub(super) fn record_duplicates(&self, duplicates: &[DuplicateNumber]) {
        for event in duplicates.iter().flat_map(|duplicate| &duplicate.events) {
            self.record(Event { at: self.base.clock.wall_time(), ..event.clone() });
        }
    }

    pub(super) fn record_dropped(&self, dropped: &[String]) {
        for what in dropped {
            let text = format!("{what} was not brought along");
            self.record(Event::new(self.base.clock.wall_time(), "not_brought", text));
        }
    }
}

/// `former` is the backup that still holds what was dropped.
pub(super) fn dropped_warning(dropped: &[String], former: Option<&Path>) -> Option<String> {
    if dropped.is_empty() {
        return None;
    }
    let (named, unnamed) = dropped.split_at(dropped.len().min(NAMED_IN_WARNING));
    let mut warning = format!("not brought along: {}", named.join(", "));
    if !unnamed.is_empty() {
        warning += &format!(", and {} more in `meshctl events`", unnamed.len());
    }
    if let Some(former) = former {
        warning += &format!("; this node's former ledger is saved as {}", former.display());
    }
    Some(warning)
}
