//! The exclusive claims, with the indexes that keep every lookup independent of their number.

use std::sync::Arc;
use std::time::Duration;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Grant, GrantState};
use crate::claim::{ClaimIndex, Targets};
use crate::ids::{ClaimId, NodeId};
use crate::target::Budget;

#[derive(Debug, Clone, Default)]
pub struct GrantTable {
    by_id: OrdMap<ClaimId, Arc<Grant>>,
    by_target: ClaimIndex<ClaimId>,
    by_node: OrdMap<NodeId, NodeGrants>,
}

#[derive(Debug, Clone, Default)]
struct NodeGrants {
    all: OrdSet<ClaimId>,
    by_expiry: OrdSet<(Duration, ClaimId)>,
    /// Those that are not simply granted, and so need something done.
    unsettled: OrdMap<ClaimId, Arc<Grant>>,
}

impl GrantTable {
    pub(super) fn put(&mut self, grant: Grant) -> Arc<Grant> {
        self.take(grant.id());
        let id = grant.id().clone();
        let grant = Arc::new(grant);
        self.by_target.insert(&id, &grant.claim.targets);
        let node = self.by_node.entry(grant.node()).or_default();
        node.all.insert(id.clone());
        if grant.is_leased() {
            node.by_expiry.insert((grant.expires_after(), id.clone()));
        }
        if !grant.is_granted() || grant.former_ttl.is_some() {
            node.unsettled.insert(id.clone(), grant.clone());
        }
        self.by_id.insert(id, grant.clone());
        grant
    }

    pub(super) fn take(&mut self, id: &ClaimId) -> Option<Arc<Grant>> {
        let grant = self.by_id.remove(id)?;
        self.by_target.remove(id, &grant.claim.targets);
        if let Some(node) = self.by_node.get_mut(&grant.node()) {
            node.all.remove(id);
            node.by_expiry.remove(&(grant.expires_after(), id.clone()));
            node.unsettled.remove(id);
            if node.all.is_empty() {
                self.by_node.remove(&grant.node());
            }
        }
        Some(grant)
    }

    pub(super) fn set_state(&mut self, grant: &Grant, standing: GrantState) -> Arc<Grant> {
        self.put(Grant { standing, ..grant.clone() })
    }

    pub fn get(&self, id: &ClaimId) -> Option<&Arc<Grant>> {
        self.by_id.get(id)
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Grant>> {
        self.by_id.values()
    }

    pub fn overlapping(&self, targets: &Targets) -> impl Iterator<Item = &Arc<Grant>> + use<'_> {
        self.by_target.overlapping(targets).into_iter().filter_map(|id| self.by_id.get(&id))
    }

    pub(super) fn charge(&self, targets: &Targets, budget: &Budget) {
        self.by_target.charge(targets, budget);
    }

    pub fn of_node(&self, node: &NodeId) -> impl Iterator<Item = &Arc<Grant>> + use<'_> {
        self.by_node.get(node).into_iter().flat_map(|node| &node.all).filter_map(|id| self.by_id.get(id))
    }

    /// The node's claims that are waiting, revoking, lapsed, lost, or have had their TTL shortened.
    pub fn unsettled(&self, node: &NodeId) -> impl Iterator<Item = &Arc<Grant>> + use<'_> {
        self.by_node.get(node).into_iter().flat_map(|node| node.unsettled.values())
    }

    /// The node's leased claims, the first to expire first.
    pub fn by_expiry(&self, node: &NodeId) -> impl Iterator<Item = &Arc<Grant>> + use<'_> {
        self.by_node.get(node).into_iter().flat_map(|node| &node.by_expiry).filter_map(|(_, id)| self.by_id.get(id))
    }
}

impl Serialize for GrantTable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.by_id.values())
    }
}

impl<'de> Deserialize<'de> for GrantTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut table = Self::default();
        for grant in Vec::<Grant>::deserialize(deserializer)? {
            table.put(grant);
        }
        Ok(table)
    }
}
