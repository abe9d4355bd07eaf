//! The one way by which the simulation looks into a node, past its parts. Only tests have this.

use std::ops::Deref;
use std::sync::Arc;

use mesh_core::ids::NodeId;
use mesh_core::ledger::Ledger;
use mesh_ledger::Replicated;

use super::Membership;
use super::incarnation::Incarnation;

/// A node's present incarnation, which derefs to its replicated ledger.
pub(crate) struct Inside(Arc<Incarnation>);

impl Membership {
    pub fn inside(&self) -> Inside {
        Inside(self.mesh.incarnation())
    }
}

impl Inside {
    pub fn me(&self) -> NodeId {
        self.0.me
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        self.0.ledger.snapshot().ledger
    }

    pub fn is_shut_out(&self) -> bool {
        self.0.exclusion().is_some()
    }

    pub fn has_pending_import(&self) -> bool {
        self.0.import.is_pending()
    }
}

impl Deref for Inside {
    type Target = Replicated;

    fn deref(&self) -> &Replicated {
        &self.0.ledger
    }
}
