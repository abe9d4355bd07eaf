//! The board at one instant. It holds no lock, so its reader may take as long as it likes.
//!
//! What vouches for a thing is read before the thing itself: the leader's confirmation before the ledger, and each
//! member's contact before the bulletin. So a snapshot never calls itself more complete than it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, Contact, HolderState};
use mesh_core::bulletin::Bulletin;
use mesh_core::claim::Owner;
use mesh_core::ids::NodeId;
use mesh_core::ledger::Ledger;
use mesh_core::time::{Moment, WallTime};
use mesh_proto::views::Viewer;

use super::hosts::Peers;
use super::incarnation::Incarnation;

#[derive(Clone)]
pub(crate) struct Snapshot {
    me: NodeId,
    leader: Option<NodeId>,
    ledger_is_current: bool,
    pub(super) import_is_pending: bool,
    ledger: Arc<Ledger>,
    holdings: Arc<HolderState>,
    contacts: BTreeMap<NodeId, Contact>,
    /// For the nodes that are not members.
    peers: Arc<Peers>,
    bulletin: Arc<Bulletin>,
    now: Moment,
    wall_time: WallTime,
}

impl Snapshot {
    pub(super) fn take(incarnation: &Incarnation) -> Self {
        let base = &incarnation.base;
        let takes_part = incarnation.exclusion().is_none();
        let leader = incarnation.ledger.leader().filter(|_| takes_part);
        let ledger_is_current = takes_part && incarnation.ledger.is_current();
        let import_is_pending = incarnation.import.is_pending();
        let mesh_ledger::Snapshot { ledger, holdings } = incarnation.ledger.snapshot();

        let members: Vec<_> = ledger.members().keys().copied().collect();
        let mut contacts: BTreeMap<_, _> =
            members.iter().map(|member| (*member, incarnation.peers.contact(member))).collect();
        let lagging = base.records.gossip().lagging(&members);
        let bulletin = base.records.bulletin();
        for (member, contact) in &mut contacts {
            match contact {
                Contact::Silent(_) => {}
                // The failure detector takes seconds to find out what the member has said itself.
                _ if bulletin.is_asleep(member) => *contact = Contact::Silent(Duration::ZERO),
                _ if lagging.contains(member) => *contact = Contact::Behind,
                _ => {}
            }
        }
        contacts.remove(&incarnation.me);

        Self {
            me: incarnation.me,
            leader,
            ledger_is_current,
            import_is_pending,
            ledger,
            holdings,
            contacts,
            peers: incarnation.peers.clone(),
            bulletin,
            now: base.clock.now(),
            wall_time: base.clock.wall_time(),
        }
    }

    /// Looks at the board as `caller` sees it.
    pub fn view<T>(&self, caller: Option<&Owner>, look: impl FnOnce(&Viewer<'_>) -> T) -> T {
        let contact = |node: &NodeId| self.contacts.get(node).copied().unwrap_or_else(|| self.peers.contact(node));
        let board = Board {
            me: self.me,
            ledger: &self.ledger,
            bulletin: &self.bulletin,
            holdings: &self.holdings,
            contact: &contact,
            ledger_is_current: self.ledger_is_current,
            now: self.now,
        };
        look(&Viewer { board, caller, leader: self.leader, wall_time: self.wall_time })
    }

    /// The same snapshot with every silence of length zero. `None` if no member is silent.
    pub fn without_silences(&self) -> Option<Self> {
        let is_any_silent = self.contacts.values().any(|contact| matches!(contact, Contact::Silent(_)));
        is_any_silent.then(|| {
            let contacts = self.contacts.iter().map(|(member, contact)| (*member, contact.ageless()));
            Self { contacts: contacts.collect(), ..self.clone() }
        })
    }
}
