//! Why a node stops taking part in the ledger. It then holds nothing, and answers only about a fork.

use std::sync::Arc;

use mesh_core::ledger::Numbers;

use crate::shared::Shared;

#[derive(Debug, Clone)]
pub enum Halt {
    /// The mesh has moved to a rule level that this build does not have.
    TooOld,
    /// The ledger forked, and the other side goes on. These are the numbers that it gave out.
    Outvoted(Arc<Numbers>),
    /// The ledger forked, and neither side has shown a majority.
    Deadlocked(Arc<Numbers>),
    /// The node learnt in some other way that it is out of its mesh.
    Renounced,
}

impl Shared {
    /// Gives up the lease and stops the replica. A later reason does not replace the first.
    pub fn halt(&self, reason: Halt) {
        self.holder.renounce();
        self.replica.halt(reason);
    }
}

/// The replica halts by itself at an entry that is too new, and the lease must then go too.
pub(crate) async fn renounce_when_halted(shared: Arc<Shared>) {
    shared.replica.until_halted().await;
    shared.halt(Halt::Renounced);
}
