//! What a node takes along when it joins or leaves a mesh. Every number comes along, and any task that does not is named.

use std::collections::BTreeSet;

use crate::board::HolderState;
use crate::ids::NodeId;
use crate::ledger::{DuplicateNumber, Import, Ledger};

/// All that a node has as it gives up its ledger.
pub struct Departure<'a> {
    pub node: NodeId,
    pub ledger: &'a Ledger,
    pub holdings: &'a HolderState,
    /// What it brought to that ledger and had yet to enter there.
    pub unentered: Import,
    /// It was the only member.
    pub was_alone: bool,
    /// It has been shut out, and its holders have been told that their claims are lost.
    pub claims_are_void: bool,
}

pub struct Carryover {
    pub import: Import,
    /// The open tasks that do not come along.
    pub dropped: Vec<String>,
    /// Numbers that it had yet to enter, and that the ledger which it gives up gave out too.
    ///
    /// `import` has room for one holder of each, so no later ledger could report them.
    pub duplicates: Vec<DuplicateNumber>,
}

impl Departure<'_> {
    /// `destination` is the ledger that it joins, if any.
    pub fn carryover(self, destination: Option<&Ledger>) -> Carryover {
        // A copy that is merely stale has nothing new, and would bring back tasks that were closed and forgotten since.
        if destination.is_some_and(|destination| destination.contains(self.ledger)) {
            return Carryover { import: self.unentered, dropped: Vec::new(), duplicates: Vec::new() };
        }

        let duplicates = self.ledger.duplicate_numbers(&self.unentered.numbers);
        let mut ledger = self.ledger.clone();
        ledger.absorb_numbers(&self.unentered.numbers);
        let mut import = ledger.salvage(&self.node);

        if self.was_alone && !self.claims_are_void {
            import.claims = ledger.export(&self.node).claims;
            import.claims.retain(|ask| !self.holdings.releasing.contains_key(&ask.claim.id));
        }
        import.claims.extend(self.unentered.claims);

        // Tasks that one mesh still hands out must not be handed out by another too.
        let stays_in_mesh = destination.is_some_and(|destination| destination.mesh().id == ledger.mesh().id);
        let mut dropped = Vec::new();
        if !self.was_alone && !stays_in_mesh {
            let open = import.tasks.drain(..).filter(|task| !task.is_closed());
            dropped.extend(open.map(|task| task.label()));
        }
        // A move that was cut short has entered some of them, and those now count as this ledger's.
        let entered: BTreeSet<_> = ledger.tasks().iter().map(|task| task.key).collect();
        import.tasks.extend(self.unentered.tasks.into_iter().filter(|task| !entered.contains(&task.key)));
        Carryover { import, dropped, duplicates }
    }
}
