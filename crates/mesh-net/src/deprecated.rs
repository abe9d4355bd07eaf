//! Former names of public items.

#![allow(deprecated)]

use std::collections::BTreeMap;

use mesh_core::ids::NodeId;

use crate::{DiscoveredNode, Discovery, ExpectedPeer};

#[deprecated(note = "use `DiscoveredNode`")]
pub type Sighting = DiscoveredNode;

#[deprecated(note = "use `ExpectedPeer`")]
pub type Expected = ExpectedPeer;

impl Discovery {
    #[deprecated(note = "use `nodes`")]
    pub fn sightings(&self) -> BTreeMap<NodeId, DiscoveredNode> {
        self.nodes()
    }
}
