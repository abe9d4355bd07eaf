//! What a node takes from one ledger to the next, how that is entered there, and naming whatever is not.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::event::Event;
use mesh_core::ledger::{Carry, Command, Grant, Ledger, Outcome};

use crate::life::Life;
use crate::node::Node;
use crate::{Result, refusals};

/// A warning names this many dropped things. The history names them all.
const NAMED_IN_WARNING: usize = 10;

pub struct Packed {
    pub carry: Carry,
    /// The open tasks that do not come along.
    pub dropped: Vec<String>,
}

/// What the ledger made of a node's carry.
#[derive(Default)]
pub struct Entered {
    pub lost: Vec<Arc<Grant>>,
    pub repeated: Vec<String>,
    pub dropped: Vec<String>,
}

/// Every number of `ledger`, which is all that `old` had, comes along. `into` is the one that is joined, if any.
pub fn pack(old: &Life, unentered: Option<Carry>, into: Option<&Ledger>, mut ledger: Ledger) -> Packed {
    let unentered = unentered.unwrap_or_default();
    // A copy that is merely stale has nothing new, and would bring back tasks that were closed and forgotten since.
    if into.is_some_and(|into| into.contains(&ledger)) {
        return Packed { carry: unentered, dropped: Vec::new() };
    }
    ledger.absorb_numbers(&unentered.numbers);
    let mut carry = ledger.salvage(&old.me);

    if old.is_alone() && !old.has_void_claims() {
        carry.claims = ledger.carry(&old.me).claims;
        old.ledger.read(|_, holdings| carry.claims.retain(|ask| !holdings.releasing.contains_key(&ask.claim.id)));
    }
    carry.claims.extend(unentered.claims);

    // Tasks that one mesh still hands out must not be handed out by another too.
    let mut dropped = Vec::new();
    if !old.is_alone() && into.is_none_or(|into| into.mesh().id != ledger.mesh().id) {
        let open = carry.tasks.drain(..).filter(|task| !task.is_closed());
        dropped.extend(open.map(|task| task.label()));
    }
    carry.tasks.extend(unentered.tasks);
    Packed { carry, dropped }
}

impl Node {
    /// All that `life` has of its ledger, with what was acknowledged just before a crash.
    pub(super) fn whole_ledger(&self, life: &Life) -> Result<Ledger> {
        life.ledger.with_whole_log().map_err(|error| self.store.unreadable(error))
    }

    /// Enters what this node brought along, if it has not. The answer is left in [`Life::entered`].
    pub async fn enter_carry(&self, patience: Duration) -> Result<()> {
        let life = self.life();
        if life.carry.lock().is_none() {
            return Ok(());
        }
        let _alone = tokio::time::timeout(patience, life.entering.lock()).await.map_err(|_| self.no_leader())?;
        let Some(brought) = life.carry.lock().clone() else { return Ok(()) };

        // It is safe to repeat, so no answer is no more than a missing leader.
        let import = Command::Import(Box::new(brought.clone()));
        let (lost, repeated) = match life.ledger.propose(import, patience).await.map_err(|_| self.no_leader())? {
            Outcome::Imported { lost, repeated } => (lost, repeated),
            Outcome::Denied(denial) => return Err(refusals::denied(denial)),
            other => return Err(refusals::unexpected(&other)),
        };
        let dropped = life.ledger.ledger().lacks(&brought.tasks);
        self.record_dropped(&dropped);
        *life.entered.lock() = Entered { lost, repeated, dropped };

        life.ledger.forget_carry().await.map_err(|error| self.store.unwritable(error))?;
        *life.carry.lock() = None;
        Ok(())
    }

    pub(super) fn record_dropped(&self, dropped: &[String]) {
        for what in dropped {
            self.record(Event::new(mesh_os::wall_time(), "not_brought", format!("{what} was not brought along")));
        }
    }
}

/// `former` is the backup that still holds what was dropped.
pub fn dropped_warning(dropped: &[String], former: Option<&Path>) -> Option<String> {
    if dropped.is_empty() {
        return None;
    }
    let mut warning = format!("not brought along: {}", dropped[..dropped.len().min(NAMED_IN_WARNING)].join(", "));
    if let Some(more) = dropped.len().checked_sub(NAMED_IN_WARNING).filter(|more| *more > 0) {
        warning += &format!(", and {more} more in `meshctl events`");
    }
    if let Some(former) = former {
        warning += &format!("; this node's former ledger is saved as {}", former.display());
    }
    Some(warning)
}
