//! What a node can learn from its own copy. Nothing here sends a message or holds a lock while the caller looks.

use std::collections::BTreeSet;
use std::io;
use std::ops::Deref;

use mesh_core::board::HolderState;
use mesh_core::ids::{NodeId, RaftId};
use mesh_core::ledger::Ledger;
use tokio::sync::watch;

use super::Replicated;
use crate::halt::Halt;
use crate::shared::Snapshot;

impl Replicated {
    /// The ledger as it is now. Later steps do not show in it.
    pub fn ledger(&self) -> impl Deref<Target = Ledger> + '_ {
        self.shared.replica.ledger()
    }

    /// The ledger and this node's holdings at one instant.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.snapshot()
    }

    /// Shows `look` a [`Self::snapshot`].
    pub fn read<T>(&self, look: impl FnOnce(&Ledger, &HolderState) -> T) -> T {
        let Snapshot { ledger, holdings } = self.snapshot();
        look(&ledger, &holdings)
    }

    /// All that this node has of the ledger, for when no leader will ever say how much of its log was committed.
    pub fn with_whole_log(&self) -> io::Result<Ledger> {
        self.shared.replica.with_whole_log()
    }

    /// Wakes when the ledger or this node's holdings change, and when the answer of [`Self::is_current`],
    /// [`Self::leader`], [`Self::rivals`], [`Self::raft_id`], [`Self::disk_failure`] or [`Self::halted`] does, even if
    /// only because time has passed. The heartbeats of an idle mesh do not wake it.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.replica.changes().into_receiver()
    }

    /// Whether a leader has confirmed this copy in the last few seconds.
    pub fn is_current(&self) -> bool {
        self.shared.is_current()
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.shared.known_leader()
    }

    pub fn raft_id(&self) -> RaftId {
        self.shared.raft.id()
    }

    /// Why this node cannot write its log just now.
    pub fn disk_failure(&self) -> Option<String> {
        self.shared.disk_failure()
    }

    /// Whether this node's own copy of the ledger has it as the only voter.
    pub fn is_sole_voter(&self) -> bool {
        self.shared.is_sole_voter()
    }

    /// The size of all the pieces of large transfers that this node has sent or received.
    pub fn bytes_moved(&self) -> u64 {
        self.shared.transfers.bytes_moved()
    }

    /// Whether such a piece has just been sent or received.
    pub fn is_transferring(&self) -> bool {
        self.shared.transfers.is_moving(self.shared.now())
    }

    /// The voters before and after a change that this node's log has begun and not finished. Empty if there is none.
    pub fn joint_voters(&self) -> BTreeSet<NodeId> {
        self.shared.raft.instance().map(|raft| raft.joint_voters()).unwrap_or_default()
    }

    /// Why this node has stopped taking part, once it has.
    pub fn halted(&self) -> watch::Receiver<Option<Halt>> {
        self.shared.replica.halted()
    }

    /// The members that were lately seen with another history.
    pub fn rivals(&self) -> Vec<NodeId> {
        self.shared.forks.rivals(self.shared.now())
    }
}
