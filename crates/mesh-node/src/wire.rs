//! The real network, clock and processes, as the replicated ledger sees them.

use std::sync::Arc;

use async_trait::async_trait;
use mesh_core::board::Contact;
use mesh_core::claim::Claim;
use mesh_core::ids::NodeId;
use mesh_core::level::Level;
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;
use mesh_ledger::{CallError, Lane, Surroundings, Transport};
use mesh_net::Network;
use parking_lot::RwLock;

use crate::records::Records;
use crate::runs::Runs;

pub struct Wire {
    /// `None` while no port is open.
    pub network: RwLock<Option<Arc<Network>>>,
    records: Arc<Records>,
    pub began: Moment,
    pub runs: Runs,
}

impl Wire {
    pub fn new(records: Arc<Records>) -> Self {
        let began = mesh_os::now();
        Self { network: RwLock::default(), records, began, runs: Runs::new(began) }
    }

    pub fn network(&self) -> Option<Arc<Network>> {
        self.network.read().clone()
    }

    pub fn contact(&self, node: &NodeId) -> Contact {
        self.network()
            .map_or_else(|| Contact::Silent(mesh_os::now().since(self.began)), |network| network.contact(node))
    }
}

#[async_trait]
impl Transport for Wire {
    async fn call(&self, to: NodeId, request: Vec<u8>, lane: Lane) -> Result<Vec<u8>, CallError> {
        let network = self.network().ok_or_else(|| CallError("no port is open".into()))?;
        network.call(to, request, lane == Lane::Apart).await.map_err(|error| CallError(error.to_string()))
    }
}

impl Surroundings for Wire {
    fn now(&self) -> Moment {
        mesh_os::now()
    }

    fn wall_time(&self) -> WallTime {
        mesh_os::wall_time()
    }

    fn presence(&self, node: &NodeId) -> Presence {
        match self.contact(node) {
            Contact::Silent(span) => Presence::Away(span),
            Contact::Current | Contact::Behind => Presence::Here,
        }
    }

    fn level_of(&self, node: &NodeId) -> Level {
        self.records.bulletin().level_of(node)
    }

    fn unlanded(&self, claim: &Claim) -> Vec<Target> {
        self.records.bulletin().unlanded(claim)
    }

    fn ensure_stopped(&self, claim: &Claim) -> bool {
        self.runs.ensure_stopped(claim)
    }
}
