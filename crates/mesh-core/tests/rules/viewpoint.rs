//! The board as node 1 sees it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, Contact, HolderState};
use mesh_core::bulletin::{Bulletin, Record};
use mesh_core::ids::NodeId;
use mesh_core::lease::HolderLease;
use mesh_core::session::Session;
use mesh_core::time::{Moment, WallTime};

use crate::mesh::{Mesh, node, owner};

pub struct Viewpoint {
    pub mesh: Mesh,
    pub bulletin: Bulletin,
    pub silent: BTreeSet<NodeId>,
    pub is_current: bool,
    pub now: Moment,
}

impl Viewpoint {
    pub fn of(nodes: u8) -> Self {
        let mesh = Mesh::of(nodes);
        Self { mesh, bulletin: Bulletin::default(), silent: BTreeSet::new(), is_current: true, now: Moment(0) }
    }

    pub fn gossip(&mut self, from: u8, record: Record) {
        self.bulletin.set(node(from), &record.key(), Some(Arc::new(record)));
    }

    /// Puts `worker` on the board.
    pub fn begin(&mut self, worker: &str, change: impl FnOnce(&mut Session)) {
        let id = owner(worker).session;
        let mut session = Session::new(id.name, WallTime(0));
        change(&mut session);
        self.gossip(id.node.0[0], Record::Session(session));
    }

    pub fn look<T>(&self, look: impl FnOnce(&Board<'_>) -> T) -> T {
        let contact = |node: &NodeId| match self.silent.contains(node) {
            true => Contact::Silent(Duration::from_secs(60)),
            false => Contact::Current,
        };
        look(&Board {
            me: node(1),
            ledger: &self.mesh.ledger,
            bulletin: &self.bulletin,
            holdings: &HolderState { lease: HolderLease::new(0.9), releasing: [].into() },
            contact: &contact,
            ledger_is_current: self.is_current,
            now: self.now,
        })
    }
}
